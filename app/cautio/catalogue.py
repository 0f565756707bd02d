"""Every question by its path after /v1/. Each is imported when it is first asked."""

import re
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from cautio.errors import InvalidInputError
from cautio.questions.fields import TimedRequest
from cautio.questions.limits import QuestionLimits
from cautio.questions.operation import Operation
from cautio.questions.parsing import parse

_ABOUT_LOGS = {
    "bounds": "bounds.tightest",
    "bounds/cgrl": "bounds.cgrl",
    "bounds/trust-region": "bounds.trust_region",
    "bounds/lagrangian": "bounds.lagrangian",
    "bounds/exact": "bounds.exact",
    "bounds/curvature": "bounds.curvature",
    "bounds/batch": "bound_batch.bounds_from_each",
    "best-sequence": "best_sequence.best_sequence",
    "best-sequence/batch": "batch.best_sequences",
    "design": "design.design",
    "safety-filter": "safety.safety_filter",
    "compare": "compare.compare",
    "sensitivity": "sensitivity.sensitivity",
    "next-measurements": "measurements.next_measurements",
    "dispersion": "dispersion.dispersion",
    "diagnostics": "diagnostics.diagnostics",
    "audit": "audit.audit",
    "certificates/verify": "verify.verify",
}
_ABOUT_HIDDEN_STATE = {
    "models/{id}/psr": "predictions.representation",
    "models/{id}/predict": "predictions.predict",
    "models/{id}/plan": "plans.best_policy",
    "models/{id}/compress": "plans.compressed_policy",
    "models/{id}/evaluate": "acting.evaluate",
    "models/{id}/simulate": "acting.simulation",
    "models/{id}/act": "acting.act_in_model",
    "models/{id}/policy-gradient": "learning.ascend_in_model",
    "episodes/{id}/policy-gradient": "learning.ascend_on_episodes",
    "episodes/{id}/imitation": "learning.imitate",
    "episodes/{id}/departures": "learning.departures",
    "models/{id}/minimise": "apprenticeship.minimisation",
    "models/{id}/soft-homomorphism": "apprenticeship.homomorphism",
    "models/{id}/transfer": "apprenticeship.transferred",
    "models/{id}/inverse-reinforcement": "apprenticeship.inverse",
    "models/{id}/reward-features": "apprenticeship.reward_features",
}
_FUNCTIONS = {
    **{path: f"operations.{name}" for path, name in _ABOUT_LOGS.items()},
    **{path: f"pomdp.operations.{name}" for path, name in _ABOUT_HIDDEN_STATE.items()},
    "policies/act": "acting.act",
    "policies/export": "operations.acting.export",
}
PATHS = tuple(_FUNCTIONS)

_WITH_ID = re.compile(r"(\w+)/([^/]+)/([\w-]+)")


class Path(NamedTuple):
    operation: Operation[Any]
    # The kind of upload that it asks about, and its id.
    subject: tuple[str, str] | None


@cache
def operation_at(path: str) -> Operation[Any]:
    module, name = _FUNCTIONS[path].rsplit(".", 1)
    found: Operation[Any] = getattr(import_module(f"cautio.{module}"), name)
    return found


def resolve(path: str) -> Path:
    parts = _WITH_ID.fullmatch(path)
    pattern = f"{parts[1]}/{{id}}/{parts[3]}" if parts else path
    if pattern not in PATHS:
        close = ", ".join(get_close_matches(pattern, PATHS, 3, 0.0))
        raise InvalidInputError(
            f"kind is not the path of a question, such as {close}.", field="kind"
        )
    return Path(operation_at(pattern), (parts[1], parts[2]) if parts else None)


def request_of(path: str, fields: Any, body: bytes, limits: QuestionLimits) -> TimedRequest:
    """`fields` were read from the JSON `body`."""
    operation, subject = resolve(path)
    request: TimedRequest = parse(operation.request, fields)
    request.path = path
    if subject:
        request.id = subject[1]
    request.finish(body, limits)
    return request
