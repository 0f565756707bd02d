"""Every question about logged transitions: its path, its shapes, and the service function that
answers it.
"""

from functools import partial
from typing import Any

import numpy as np
import orjson

from cautio.lipschitz.problem import Method
from cautio.operations import answers, requests
from cautio.operations.batch import Batch
from cautio.operations.best_sequence import Choosing, best_sequence, next_measurements
from cautio.operations.bounds import bound_sequence, compare_sequences, full_effort
from cautio.operations.context import require_at_most
from cautio.operations.diagnostics import Diagnostics, diagnostics
from cautio.operations.dispersion import sample_dispersion
from cautio.operations.sensitivity import Decision, SensitivityAnswer, sensitivity
from cautio.operations.verify import verify_certificate
from cautio.questions.call import Call
from cautio.questions.operation import Kind


def _bound(
    method: Method | None, request: requests.BoundRequest, call: Call, **options: Any
) -> Any:
    context, start = call.context(request), request.initial_state
    return bound_sequence(context, start, request.actions, method, upper=request.upper, **options)


def _lagrangian(request: requests.LagrangianRequest, call: Call) -> Any:
    return _bound("lagrangian", request, call, solver=request.solver)


def _exact(request: requests.ExactRequest, call: Call) -> Any:
    return _bound("exact", request, call, effort=full_effort(request.gap))


def _best_sequence(request: requests.BestSequenceRequest, call: Call) -> Any:
    choosing = _choosing(
        request,
        top=request.top,
        certify_regret=request.certify_regret,
        is_patient=request.time_limit is not None,
    )
    return best_sequence(call.context(request), request.initial_state, choosing)


def batch_of(request: requests.BatchRequest, call: Call) -> Batch:
    choosing = _choosing(request, top=request.top, certificates=request.certificates)
    return Batch(call.context(request), request.initial_states, choosing, request.allow_missing)


def _batch(request: requests.BatchRequest, call: Call) -> Any:
    batch = batch_of(request, call)
    results = batch.answer(range(len(batch.starts)), batch.context.deadline)
    return {"results": [*map(orjson.Fragment, results)]}


def _audit(request: requests.AuditRequest, call: Call) -> answers.AuditAnswer:
    context = call.context(request)
    context.open_problem(np.zeros(context.sample.dimension), 1)
    return {"passed": True, "rows": len(context.sample.rows)}


def _choosing(request: requests.RankingQuestion, **options: Any) -> Choosing:
    return Choosing(
        request.horizon, request.method, upper=request.upper, baseline=request.baseline, **options
    )


def _compare(request: requests.CompareRequest, call: Call) -> Any:
    context, start = call.context(request), request.initial_state
    return compare_sequences(context, start, request.actions, request.baseline, request.method)


def _measurements(request: requests.MeasurementsRequest, call: Call) -> Any:
    choosing = Choosing(request.horizon, request.method)
    return next_measurements(call.context(request), request.initial_state, choosing, request.count)


def _dispersion(request: requests.DispersionRequest, call: Call) -> Any:
    box = request.box
    return sample_dispersion(call.context(request), box.low, box.high, request.horizon)


def _diagnostics(request: requests.DiagnosticsRequest, call: Call) -> Any:
    require_at_most(request.horizon, call.settings, "max_horizon", "horizon", "steps")
    sample = call.sample(request, episodes_end=request.episodes_end)
    return diagnostics(sample, request.horizon, call.deadline(request), request.episodes_end)


def _verify(request: requests.VerifyRequest, call: Call) -> Any:
    data = partial(call.sample, request)
    return verify_certificate(data, request.certificate, call.deadline(request), call.settings)


def _sensitivity(request: requests.SensitivityRequest, call: Call) -> Any:
    decision = Decision(
        request.initial_state, request.actions, request.baseline, request.threshold, request.method
    )
    return sensitivity(call.context(request), decision, request.factors, set(request.vary))


# By the path after /v1/.
KINDS = {
    "bounds": Kind(
        "The tightest bound on a sequence that a fixed effort proves",
        requests.BoundRequest,
        answers.BoundAnswer,
        partial(_bound, None),
    ),
    "bounds/cgrl": Kind(
        "The CGRL bound: one chain of transitions",
        requests.BoundRequest,
        answers.BoundAnswer,
        partial(_bound, "cgrl"),
    ),
    "bounds/trust-region": Kind(
        "The trust-region bound: the best chain for each reward",
        requests.BoundRequest,
        answers.BoundAnswer,
        partial(_bound, "trust-region"),
    ),
    "bounds/lagrangian": Kind(
        "The Lagrangian bound: all transitions and steps at once",
        requests.LagrangianRequest,
        answers.BoundAnswer,
        _lagrangian,
    ),
    "bounds/exact": Kind(
        "The exact worst case, as a bracket with a witness",
        requests.ExactRequest,
        answers.BoundAnswer,
        _exact,
        lambda request: True,
    ),
    "bounds/curvature": Kind(
        "The second-order bound: local affine models, with their errors carried along",
        requests.BoundRequest,
        answers.BoundAnswer,
        partial(_bound, "curvature"),
    ),
    "best-sequence": Kind(
        "The sequence whose worst case is best",
        requests.BestSequenceRequest,
        answers.BestSequenceAnswer,
        _best_sequence,
        lambda request: request.time_limit is not None,
    ),
    "best-sequence/batch": Kind(
        "The best sequence from each of many initial states",
        requests.BatchRequest,
        answers.BatchAnswer,
        _batch,
    ),
    "compare": Kind(
        "Whether a sequence is better or worse than a baseline",
        requests.CompareRequest,
        answers.ComparisonAnswer,
        _compare,
    ),
    "sensitivity": Kind(
        "The bounds as the constants are multiplied, and the factor at which a decision fails",
        requests.SensitivityRequest,
        SensitivityAnswer,
        _sensitivity,
    ),
    "next-measurements": Kind(
        "Where new transitions would most help to settle the choice",
        requests.MeasurementsRequest,
        answers.MeasurementsAnswer,
        _measurements,
    ),
    "dispersion": Kind(
        "The largest empty ball in a box, and the worst gap that it implies",
        requests.DispersionRequest,
        answers.DispersionAnswer,
        _dispersion,
    ),
    "diagnostics": Kind(
        "The smallest constants that the data allow, and a proposal for all assumptions",
        requests.DiagnosticsRequest,
        Diagnostics,
        _diagnostics,
    ),
    "audit": Kind(
        "Test assumptions against the data, as every question does first",
        requests.AuditRequest,
        answers.AuditAnswer,
        _audit,
    ),
    "certificates/verify": Kind(
        "Check a certificate exactly, against the data",
        requests.VerifyRequest,
        answers.VerifyAnswer,
        _verify,
    ),
}
