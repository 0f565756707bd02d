"""What the data say about their own constants, and a proposal for all the assumptions."""

from typing import Any, NotRequired, cast

import numpy as np
from typing_extensions import TypedDict

from cautio.assumptions.declared import Action, Assumptions, Mode
from cautio.certificates.format import Bracket, Constants, OpenBox
from cautio.certificates.question import open_box, stated_mode
from cautio.data.sample import Sample
from cautio.errors import InvalidInputError, TimeLimitError
from cautio.numerics.deadlines import Deadline, share_of
from cautio.operations.requests import DataRequest
from cautio.proposals.back_test import BackTest
from cautio.proposals.constants import MARGINS, roughest
from cautio.proposals.least_constants import OutputDiagnostics, diagnose
from cautio.proposals.proposal import (
    USUAL_HORIZON,
    Proposal,
    ScaleCandidate,
    propose,
    propose_for_either_end,
)
from cautio.questions.call import Call
from cautio.questions.fields import Count
from cautio.questions.operation import operation


class DiagnosticsRequest(DataRequest):
    horizon: Count = USUAL_HORIZON
    """The length of the sequences on which the proposal is tuned and back-tested."""
    episodes_end: bool | None = None
    """Whether the system can terminate, where the log does not show it."""


_NOTE = (
    "These constants are the smallest that the data allow. They are lower limits on the true "
    "ones, so a bound that uses them as they are can be false."
)
_CAUTION = (
    "Data can refute constants but never confirm them. These are what the log shows, times the "
    "margins, and the true system can be rougher between the rows. A bound is a guarantee only if "
    "you can vouch for them, for the region, and that no cliff is within max_distance_to_data "
    "of the rows."
)
_DECLARE_ENDS = (
    "Episodes end at uneven lengths and the log does not say why, so a question of several steps "
    "must declare episodes_end. "
)
_EITHER_END = "These assumptions serve for true and for false."
_CUT_OFFS_ONLY = (
    "These assumptions are for false, since there are none if those ends are terminations."
)
_EXAMPLES = 20


class ProposedForAction(TypedDict):
    action: Action
    max_distance_to_data: NotRequired[float]
    lipschitz: NotRequired[Constants]
    curvature: NotRequired[Constants]
    disturbance: NotRequired[Constants]


class ProposedAssumptions(TypedDict):
    """Fields to paste into any question."""

    scale: list[float]
    region: OpenBox
    max_distance_to_data: float
    lipschitz: Constants
    curvature: NotRequired[Constants]
    disturbance: NotRequired[Constants]
    reward_range: NotRequired[Bracket]
    episodes_end: NotRequired[bool]
    by_action: NotRequired[list[ProposedForAction]]


class ProposalAnswer(TypedDict):
    """`scales` is best first. `rough_rows` are some of those at walls or jumps outside the region.

    `passes_audit` is always true: assumptions that do not pass it in full are not proposed.
    """

    caution: str
    assumptions: ProposedAssumptions
    margins: dict[str, float]
    scales: list[ScaleCandidate]
    rough_rows: list[int]
    rough_row_count: int
    back_test: BackTest
    passes_audit: bool
    notes: list[str]


class Diagnostics(TypedDict):
    """`dynamics` is null when no row has a usable successor. `no_proposal` gives the reason."""

    note: str
    dynamics: OutputDiagnostics | None
    reward: OutputDiagnostics
    proposal: ProposalAnswer | None
    no_proposal: NotRequired[str]


@operation
def diagnostics(request: DiagnosticsRequest, call: Call) -> Diagnostics:
    """The smallest constants that the data allow, and a proposal for all assumptions."""
    call.limits.require(request.horizon, "max_horizon", "horizon", "steps")
    sample, deadline = request.sample(call, None, request.episodes_end), call.deadline(request)
    # The reward is diagnosed on all rows, and the dynamics where successors are usable.
    usable = np.delete(np.arange(len(sample.rows)), sample.terminal)
    moving = sample if sample.has_successors else sample.part(usable) if len(usable) else None
    answer: Diagnostics = {
        "note": _NOTE,
        "dynamics": diagnose(moving, "dynamics", share_of(deadline, 0.3)) if moving else None,
        "reward": diagnose(sample, "reward", share_of(deadline, 0.3)),
        "proposal": None,
    }
    try:
        answer["proposal"] = _proposal(sample, request.horizon, deadline, request.episodes_end)
    except InvalidInputError as error:
        answer["no_proposal"] = " ".join([error.detail, *_unbounded(sample.unbounded_actions)])
    except TimeLimitError:
        answer["no_proposal"] = (
            "Time ran out before a proposal was ready and audited. Raise time_limit."
        )
    return answer


def _proposal(
    sample: Sample, horizon: int, deadline: Deadline, episodes_end: bool | None
) -> ProposalAnswer:
    if episodes_end is not None or not sample.has_unexplained_ends:
        answer = _described(propose(sample, horizon, deadline))
        if episodes_end is not None:
            answer["assumptions"]["episodes_end"] = episodes_end
        return answer
    either = propose_for_either_end(sample, horizon, deadline)
    answer = _described(either or propose(sample, horizon, deadline))
    answer["notes"].insert(0, _DECLARE_ENDS + (_EITHER_END if either else _CUT_OFFS_ONLY))
    return answer


def _named(actions: list[Action]) -> str:
    return ", ".join(map(repr, actions[:_EXAMPLES])) + " and more" * (len(actions) > _EXAMPLES)


def _unbounded(actions: list[Action]) -> list[str]:
    note = f"No bound is possible for an action without a usable successor: {_named(actions)}."
    return [note] if actions else []


def _described(proposal: Proposal) -> ProposalAnswer:
    region, tested = proposal.region, proposal.back_test
    notes = _unbounded(proposal.unbounded_actions)
    if region.has_rough_reward:
        notes.append(
            "The reward has a kink or a jump in the region. Its disturbance covers that, which "
            "widens the bounds."
        )
    if rare := [u for u, distance in proposal.assumptions.max_distances.items() if distance == 0]:
        notes.append(
            "These actions have too few rows in the region, so their max_distance_to_data is 0 and "
            f"no step of theirs is counted: {_named(rare)}."
        )
    if (tested["steps_in_region"] or 0.0) < 0.5:
        notes.append(
            "Most steps of the back-test were not proved inside the region and near the data, so "
            "expect answers only for short sequences, or for those like the logged ones."
        )
    if tested["held_out"] != "episodes":
        notes.append(
            "The log has too few episodes to hold any out whole, which flatters the back-test."
        )
    return {
        "caution": _CAUTION,
        "assumptions": _block(proposal.assumptions),
        "margins": MARGINS,
        "scales": proposal.scales,
        "rough_rows": list(region.rough_rows[:_EXAMPLES]),
        "rough_row_count": len(region.rough_rows),
        "back_test": tested,
        "passes_audit": True,
        "notes": notes,
    }


def _block(assumptions: Assumptions) -> ProposedAssumptions:
    distances, (scale, region) = assumptions.max_distances, assumptions.scope
    assert scale
    assert region
    shared = roughest([mode for u, mode in assumptions.modes.items() if distances[u]])
    least = min(filter(None, distances.values()))
    block: dict[str, Any] = {"scale": list(scale), "region": open_box(region)}
    block |= {"max_distance_to_data": least, **_constants(shared)}
    if assumptions.reward_range:
        block["reward_range"] = dict(zip(("low", "high"), assumptions.reward_range, strict=True))
    own = [
        {"action": u}
        | ({"max_distance_to_data": distances[u]} if distances[u] != least else {})
        | (_constants(mode) if mode != shared else {})
        for u, mode in assumptions.modes.items()
        if mode != shared or distances[u] != least
    ]
    return cast(ProposedAssumptions, block | ({"by_action": own} if own else {}))


def _constants(mode: Mode) -> dict[str, Any]:
    return {kind: value for kind, value in stated_mode(0, mode).items() if kind != "action"}
