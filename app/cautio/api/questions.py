"""Every question: its path, its shapes, and the service function that answers it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cautio.api import requests
from cautio.api.assumptions import assumptions_of, scope_of
from cautio.api.fields import Request
from cautio.bounds.problem import Method
from cautio.compiled import Floats, deadline_in
from cautio.errors import InvalidInputError
from cautio.services import answers
from cautio.services.bounds import bound_sequence, compare_sequences, full_effort
from cautio.services.certificates import verify_certificate
from cautio.services.context import Context, require_at_most
from cautio.services.coverage import sample_dispersion
from cautio.services.diagnostics import Diagnostics, diagnostics
from cautio.services.sensitivity import Decision, SensitivityAnswer, sensitivity
from cautio.services.sequences import Choosing, best_sequence, best_sequences, next_measurements
from cautio.settings import Settings
from cautio.store.datasets import Store
from cautio.transitions.assumptions import Scope
from cautio.transitions.sample import Sample


@dataclass(frozen=True)
class Call:
    """One request's surroundings. Its time counts from `started`, a deadline of zero length."""

    settings: Settings
    store: Store
    started: Floats

    @classmethod
    def now(cls, settings: Settings, store: Store) -> "Call":
        return cls(settings, store, deadline_in(0.0))

    def deadline(self, request: requests.DataRequest) -> Floats:
        require_at_most(
            request.time_limit or 0, self.settings, "max_time_limit", "time_limit", "seconds"
        )
        return self.started + (request.time_limit or self.settings.default_time_limit)

    def sample(self, request: requests.DataRequest) -> Sample:
        rows = request.transitions
        if request.dataset is not None and rows is None:
            if request.precision is not None:
                raise InvalidInputError(
                    "A data set's precision is set when it is uploaded.", field="precision"
                )
            return self.store.sample(request.dataset)
        if request.dataset is not None or rows is None:
            raise InvalidInputError("Give either transitions or dataset.", field="transitions")
        d = len(rows[0]["state"])
        require_at_most(d, self.settings, "max_dimensions", "transitions[0].state", "coordinates")
        numbers: list[float] = []
        for position, row in enumerate(rows):
            if len(row["state"]) != d or len(row["next_state"]) != d:
                raise _ragged(position, row, d)
            numbers += row["state"]
            numbers += row["next_state"]
            numbers.append(row["reward"])
        actions = [row["action"] for row in rows]
        distinct = len(set(actions))
        require_at_most(distinct, self.settings, "max_actions", "transitions", "distinct actions")
        bits = int(request.precision.removeprefix("float")) if request.precision else None
        terminal = np.array([row.get("terminal", False) for row in rows])
        return Sample.from_rows(np.array(numbers).reshape(len(rows), -1), actions, bits, terminal)

    def within(self, request: requests.DataRequest, whole: Sample, scope: Scope) -> Sample:
        return (
            self.store.within(request.dataset, scope)
            if request.dataset and any(scope)
            else whole.within(scope)
        )

    def context(self, request: requests.Question) -> Context:
        deadline, whole = self.deadline(request), self.sample(request)
        sample = self.within(request, whole, scope_of(request, whole.dimension))
        assumptions = assumptions_of(request, sample)
        return Context(sample, assumptions, request.discount, deadline, self.settings)


def _ragged(position: int, row: requests.Transition, d: int) -> InvalidInputError:
    name, length = "state", len(row["state"])
    if length == d:
        name, length = "next_state", len(row["next_state"])
    field = f"transitions[{position}].{name}"
    return InvalidInputError(
        f"{field} has {length} coordinates, but transitions[0].state has {d}.",
        field=field,
        row=position,
    )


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
    choosing = _choosing(request, top=request.top, is_patient=request.time_limit is not None)
    return best_sequence(call.context(request), request.initial_state, choosing)


def _batch(request: requests.BatchRequest, call: Call) -> Any:
    choosing = _choosing(request, top=request.top, certificates=request.certificates)
    return best_sequences(call.context(request), request.initial_states, choosing)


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
    return diagnostics(call.sample(request), request.horizon, call.deadline(request))


def _verify(request: requests.VerifyRequest, call: Call) -> Any:
    whole = call.sample(request)
    within = partial(call.within, request, whole)
    return verify_certificate(whole, within, request.certificate, call.deadline(request))


def _sensitivity(request: requests.SensitivityRequest, call: Call) -> Any:
    decision = Decision(
        request.initial_state, request.actions, request.baseline, request.threshold, request.method
    )
    return sensitivity(call.context(request), decision, request.factors, set(request.vary))


@dataclass(frozen=True)
class Kind:
    summary: str
    request: type[Request]
    answer: type
    ask: Callable[[Any, Call], Any]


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
    "certificates/verify": Kind(
        "Check a certificate exactly, against the data",
        requests.VerifyRequest,
        answers.VerifyAnswer,
        _verify,
    ),
}
