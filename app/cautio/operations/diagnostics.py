"""What the data say about their own constants, and a proposal for all the assumptions."""

from typing import NotRequired

import numpy as np
from typing_extensions import TypedDict

from cautio.assumptions.declared import Action, Region
from cautio.data.lifting import joint
from cautio.data.sample import Sample
from cautio.errors import InvalidInputError, TimeLimitError
from cautio.numerics.cores import single_threaded_blas
from cautio.numerics.deadlines import Deadline, share_of
from cautio.operations.assumed import ActionSpace, box_of_inputs, require_labels
from cautio.operations.proposed import (
    ProposedAngle,
    ProposedAssumptions,
    block_of,
    in_words,
    named_angles,
)
from cautio.operations.requests import DataRequest
from cautio.proposals.back_test import BackTest
from cautio.proposals.constants import MARGINS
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
    action_space: ActionSpace | None = None
    """Propose assumptions for actions that are numbers in this box."""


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


class OrderCandidate(TypedDict):
    order: int
    median_width: float | None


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
    in_words: list[str]
    orders: list[OrderCandidate]


class Diagnostics(TypedDict):
    """`dynamics` is null when no row has a usable successor. `no_proposal` gives the reason.

    `reward` is null if the log has none. `angles` are the pairs that keep to the unit circle.
    """

    note: str
    dynamics: OutputDiagnostics | None
    reward: OutputDiagnostics | None
    angles: list[ProposedAngle]
    proposal: ProposalAnswer | None
    no_proposal: NotRequired[str]


@operation
def diagnostics(request: DiagnosticsRequest, call: Call) -> Diagnostics:
    """The smallest constants that the data allow, and a proposal for all assumptions."""
    call.limits.require(request.horizon, "max_horizon", "horizon", "steps")
    whole, deadline = request.sample(call, None, request.episodes_end), call.deadline(request)
    space = box_of_inputs(request.action_space, None, whole) if request.action_space else None
    # With continuous actions, constants are of the state and the action together.
    sample = joint(whole, space or _logged_space(whole)) if space or whole.continuous else whole
    # The reward is diagnosed on all rows, and the dynamics where successors are usable.
    usable = np.delete(np.arange(len(sample.rows)), sample.terminal)
    moving = sample if sample.has_successors else sample.part(usable) if len(usable) else None
    answer: Diagnostics = {
        "note": _NOTE,
        "dynamics": diagnose(moving, "dynamics", share_of(deadline, 0.3)) if moving else None,
        "reward": diagnose(sample, "reward", share_of(deadline, 0.3)) if whole.has_reward else None,
        "angles": named_angles(whole),
        "proposal": None,
    }
    try:
        if not space:
            require_labels(whole)
        with single_threaded_blas():
            answer["proposal"] = _proposal(whole, request, deadline, space)
    except InvalidInputError as error:
        answer["no_proposal"] = " ".join([error.detail, *_unbounded(sample.unbounded_actions)])
    except TimeLimitError:
        answer["no_proposal"] = (
            "Time ran out before a proposal was ready and audited. Raise time_limit."
        )
    return answer


def _logged_space(whole: Sample) -> Region:
    logged = whole.inputs.values[whole.rows]
    return Region(tuple(logged.min(axis=0).tolist()), tuple(logged.max(axis=0).tolist()))


def _proposal(
    whole: Sample, request: DiagnosticsRequest, deadline: Deadline, space: Region | None
) -> ProposalAnswer:
    horizon, episodes_end = request.horizon, request.episodes_end
    if episodes_end is not None or not whole.has_unexplained_ends:
        answer = _described(propose(whole, horizon, deadline, space), whole, space)
        if episodes_end is not None:
            answer["assumptions"]["episodes_end"] = episodes_end
        return answer
    either = propose_for_either_end(whole, horizon, deadline, space)
    answer = _described(either or propose(whole, horizon, deadline, space), whole, space)
    answer["notes"].insert(0, _DECLARE_ENDS + (_EITHER_END if either else _CUT_OFFS_ONLY))
    return answer


def _named(actions: list[Action]) -> str:
    return ", ".join(map(repr, actions[:_EXAMPLES])) + " and more" * (len(actions) > _EXAMPLES)


def _unbounded(actions: list[Action]) -> list[str]:
    note = f"No bound is possible for an action without a usable successor: {_named(actions)}."
    return [note] if actions else []


def _described(proposal: Proposal, whole: Sample, space: Region | None) -> ProposalAnswer:
    region, tested, limits = proposal.region, proposal.back_test, proposal.derivatives
    notes = _unbounded(proposal.unbounded_actions)
    if region.has_rough_reward and not (
        limits and limits.mode.reward and not limits.mode.reward.disturbance
    ):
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
        "assumptions": block_of(proposal, whole, space),
        "margins": MARGINS,
        "scales": proposal.scales,
        "rough_rows": list(region.rough_rows[:_EXAMPLES]),
        "rough_row_count": len(region.rough_rows),
        "back_test": tested,
        "passes_audit": True,
        "notes": notes,
        "in_words": in_words(limits, whole) if limits else [],
        "orders": [
            {"order": k, "median_width": x} for k, x in (limits.widths if limits else {}).items()
        ],
    }
