"""Check a certificate against the data that it is about."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, NotRequired, cast

import numpy as np
from pydantic import SkipValidation
from typing_extensions import TypedDict

from cautio import checker
from cautio.assumptions.declared import Action, Assumptions, Scope
from cautio.audit.whole import audit
from cautio.certificates.format import Certificate, CertifiedQuestion, OpenBox
from cautio.certificates.question import assumptions_in
from cautio.data.lookup import Lookup, lookup
from cautio.data.sample import Sample
from cautio.decisions.ranking import GLANCE
from cautio.errors import InvalidInputError, TimeLimitError, TooLargeError, UnboundedGrowthError
from cautio.lipschitz.problem import (
    CURVATURE,
    TIGHTEST,
    TRUST_REGION,
    Problem,
    pose,
    require_finite,
)
from cautio.numerics.deadlines import Deadline, is_cancelled, is_overdue, share_of
from cautio.operations.context import EPISODES_END
from cautio.operations.requests import DataRequest
from cautio.operations.verify_tubes import NO_REWARD, filtering_in, objection
from cautio.questions.call import Call
from cautio.questions.limits import QuestionLimits
from cautio.questions.operation import operation
from cautio.reachability.curvature.arrays import SystemArrays, arrays_of
from cautio.reachability.guarantee import guarantee
from cautio.values import LARGEST_NUMBER


class Claim(TypedDict, total=False):
    """Bounds and verdicts. A regret comes with the chosen sequence's lower bound."""

    lower_bound: float
    upper_bound: float
    steps_on_range: int
    upper_steps_on_range: int
    regret: float
    proved_optimal: bool
    among: list[Action]
    mean_lower_bound: float
    mean_upper_bound: float
    constraints: list[dict[str, Any]]
    goal: dict[str, Any]
    proved_part: list[OpenBox]


class VerifyAnswer(TypedDict):
    """A valid certificate proves `claim` of `question`. See that it is the one you care about."""

    valid: bool
    claim: NotRequired[Claim]
    question: NotRequired[CertifiedQuestion]
    reason: NotRequired[str]


class VerifyRequest(DataRequest):
    certificate: SkipValidation[Certificate]
    """Or a regret certificate. A malformed one is not an error: it is not valid."""

    def has_inputs(self) -> bool:
        question = self.certificate.get("question") if isinstance(self.certificate, dict) else None
        return isinstance(question, dict) and "action_space" in question

    def finish(self, body: bytes, limits: QuestionLimits) -> None:
        try:
            checker.parse(body or b"{}")
        except checker.RepeatedKeyError as error:
            raise InvalidInputError(str(error), field="body") from None
        super().finish(body, limits)


# The data within a scope, given whether episodes are declared to end.
Data = Callable[[Scope | None, bool | None], Sample]


@operation
def verify(request: VerifyRequest, call: Call) -> VerifyAnswer:
    """Check a certificate exactly, against the data."""
    data, deadline = partial(request.sample, call), call.deadline(request)
    certificate: Any = request.certificate

    def tick() -> None:
        if is_overdue(deadline):
            raise TimeLimitError("The check did not end in time. Raise time_limit.")

    cites_going_on = cache(partial(_is_version_3, certificate))

    @cache
    def going_on() -> Lookup:
        rows = cited_from()
        return rows.memo.get("lookup", lambda: _lookup(rows), lambda _: [rows.rows] * 2)

    def cited_from() -> Sample:
        """Only once the checker has passed the question, as it has when it asks for a row."""
        question = certificate.get("chosen", certificate)["question"]
        filtering = filtering_in(question, sample)
        return (
            request.sample(call, None, _declares_ends(certificate), filtering)
            if filtering
            else sample
        )

    def has(action: Any, state: Any, reward: float, next_state: Any) -> bool:
        if isinstance(action, list) or sample.continuous or cites_going_on():
            return going_on()(action, state, reward, next_state)
        return sample.holds(action, np.array([*state, *next_state, reward]))

    sample, usual = data(None, _declares_ends(certificate)), checker.Limits()
    limits = checker.Limits(
        *map(
            max,
            usual,
            (call.limits.max_horizon, call.limits.max_dimensions, call.limits.max_tube_horizon),
        )
    )
    logged = [*sample.actions, *sample.unbounded_actions]
    try:
        verdict = checker.verify(certificate, has, logged_actions=logged, limits=limits, tick=tick)
    except InvalidInputError as error:
        return {"valid": False, "reason": f"The data do not fit the certificate. {error.detail}"}
    if verdict.limit is not None:
        raise TooLargeError(str(verdict.reason), field="certificate", limit=verdict.limit)
    if verdict.reason:
        return {"valid": False, "reason": verdict.reason}
    is_regret = certificate["format"] == checker.REGRET_FORMAT
    for part in [certificate["chosen"], *certificate["cover"]] if is_regret else [certificate]:
        tick()
        try:
            reason = (
                objection(cited_from(), part, deadline)
                if part["version"] == 3
                else _objection(sample, data, part, deadline)
            )
        except InvalidInputError as error:
            reason = f"The data contradict the certificate's assumptions. {error.detail}"
        if reason:
            return {"valid": False, "reason": reason}
    if is_cancelled(deadline):
        tick()
    # A whole number may be longer than the answer's encoder takes.
    proved = json.dumps({"valid": True, "claim": verdict.claim, "question": verdict.question})
    answer: VerifyAnswer = json.loads(
        proved, parse_int=lambda x: int(x) if len(x) < 19 else float(x)
    )
    return answer


def _lookup(sample: Sample) -> Lookup:
    """A terminal row's successor may be invented, so no lemma may cite it."""
    places = np.delete(np.arange(len(sample.rows)), sample.terminal)
    return lookup(sample.tree.table, places, sample.action_at)


def _is_version_3(certificate: Any) -> bool:
    """For a regret, whether any of its parts is."""
    parts = [certificate, certificate.get("chosen"), *certificate.get("cover", ())]
    return any(isinstance(part, dict) and part.get("version") == 3 for part in parts)


def _declares_ends(certificate: Any) -> bool | None:
    """It has not been checked yet, so it may have any shape."""
    found = certificate.get("chosen", certificate) if isinstance(certificate, dict) else None
    for name in ("question", "episodes_end"):
        found = found.get(name) if isinstance(found, dict) else None
    return True if found is True else None


def _objection(
    whole: Sample, data: Data, certificate: Certificate, deadline: Deadline
) -> str | None:
    """A proof cites a few rows. The others can still refute what it rests on."""
    question: Any = certificate["question"]
    if len(question["initial_state"]) != whole.dimension:
        return "The certificate's states have another length than those in the data."
    assumptions = assumptions_in(question)
    if not whole.has_reward and not all(
        m.known and not m.known.logged for m in assumptions.modes.values()
    ):
        return NO_REWARD
    sample, scale = data(assumptions.scope, _declares_ends(certificate)), assumptions.scope.scale
    is_open = whole.has_unexplained_ends or (whole.may_terminate and "region" in question)
    if is_open and len(question["actions"]) > 1 and "episodes_end" not in question:
        return "Episodes may end in these data, and the certificate does not state episodes_end."
    if not whole.has_successors:
        is_one_step = "region" not in question and len(question["actions"]) == 1
        if not (is_one_step or (question.get("episodes_end") and "region" in question)):
            return EPISODES_END
        for j, cited in enumerate(cast(list[Any], certificate["transitions"])):
            row = np.array([*cited["state"], *cited["next_state"], cited["reward"]], np.float64)
            if not sample.holds(cited["action"], row / ((*scale, *scale, 1) if scale else 1)):
                return f"certificate.transitions[{j}] is a terminal row."
    # Whether the last digit is exact is for the certificate's tolerances to say.
    printed = sample.as_printed()
    for action, stated in assumptions.modes.items():
        # Weights can magnify an error without limit, so even rounding must be owned up to.
        for name, assumed in stated.named().items() if stated.is_curved else ():
            if assumed.lipschitz < math.inf and assumed.noise < printed.rounding(
                assumed, printed.output(name)
            ):
                return f"tolerance.{name} of the action {action!r} is below the data's rounding."
    codes = sample.encode(question["actions"], "actions")
    # The other actions are not audited. Kernels only need some constants in their place.
    modes = {
        u: assumptions.modes.get(u) or assumptions.modes[question["actions"][0]]
        for u in sample.actions
    }
    if len({entry.known is None for entry in modes.values()}) > 1:
        return "The certificate has a known_reward for only some of its actions."
    assumptions = replace(assumptions, modes=modes)
    problem = pose(sample, assumptions).asking(np.zeros(whole.dimension), codes, deadline)
    audit(sample, assumptions, problem, set(codes.tolist()))
    return _crossing(sample, assumptions, problem, certificate)


def _limit_of_listed(opposite: Problem, system: SystemArrays, method: int, listed: int) -> float:
    """With only the range after the listed steps.

    A tube may stop because the data do. It then claims nothing of the constants further out.
    """
    head = opposite._replace(actions=opposite.actions[:listed])
    most = system.highest if opposite.sign < 0 else -system.lowest
    most = max(most, 0.0) if system.episodes_end else most
    rest = [opposite.discount**t * most for t in range(listed, len(opposite.actions))]
    return math.fsum(rest) - (guarantee(head, system, method, GLANCE).value if listed else 0.0)


def _crossing(
    sample: Sample, assumptions: Assumptions, problem: Problem, certificate: Certificate
) -> str | None:
    """Where any system fits, no lower bound is above an upper one."""
    question, proof = certificate["question"], certificate["proof"]
    start = np.array(question["initial_state"], np.float64) / (assumptions.scope.scale or 1.0)
    # The solvers take only what a question could have asked.
    if question["discount"] > 1 or np.abs(start).max() > LARGEST_NUMBER:
        return "The certificate's discount or initial state is one that no question may have."
    is_lower = "lower_bound" in certificate
    claim = certificate["lower_bound"] if is_lower else -certificate["upper_bound"]
    opposite = problem._replace(
        start=start,
        discount=float(question["discount"]),
        sign=-1.0 if is_lower else 1.0,
        deadline=share_of(problem.deadline, 0.5),
    )
    try:
        require_finite(sample, opposite)
    except UnboundedGrowthError as error:
        return f"The claim cannot be compared with the data. {error.detail}"
    # About the work that went into the certificate, short of branching.
    is_tube = proof["kind"] == "tube"
    method = TIGHTEST if "nodes" in proof else CURVATURE if is_tube else TRUST_REGION
    system = arrays_of(sample, assumptions) if is_tube or assumptions.reward_range else None
    limit = -guarantee(opposite, system, method, GLANCE).value
    if claim > limit and system and proof["kind"] == "tube":
        limit = max(limit, _limit_of_listed(opposite, system, method, len(proof["steps"])))
    if claim <= limit:
        return None
    other = f"at most {limit}" if is_lower else f"at least {-limit}"
    return (
        f"Under the same assumptions the data prove a return of {other}, so no system fits them "
        "and the claim rests on that contradiction."
    )
