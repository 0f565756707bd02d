"""What the data say about their own constants, and a proposal for all the assumptions."""

import math
from typing import NotRequired, cast

import numpy as np
from pydantic import Field
from typing_extensions import TypedDict

from cautio.assumptions.coordinates import Coordinates
from cautio.assumptions.declared import Action, Region
from cautio.checker.filters import Exogenous
from cautio.data.lifting import joint
from cautio.data.sample import Sample
from cautio.errors import InvalidInputError, TimeLimitError
from cautio.formulas.names import Names
from cautio.numerics.cores import single_threaded_blas
from cautio.numerics.deadlines import Deadline, share_of
from cautio.operations.assumed import ActionSpace, ExogenousFields, box_of_inputs, require_labels
from cautio.operations.assumed_filters import exogenous_of
from cautio.operations.history import numbers_in
from cautio.operations.proposed import (
    ProposedAngle,
    ProposedAssumptions,
    block_of,
    in_words,
    named_angles,
)
from cautio.operations.proposed_series import series_block, series_in_words, series_notes
from cautio.operations.requests import DataRequest
from cautio.proposals.back_test import BackTest
from cautio.proposals.constants import MARGINS
from cautio.proposals.least_constants import OutputDiagnostics, diagnose
from cautio.proposals.probes import require_time
from cautio.proposals.proposal import (
    USUAL_HORIZON,
    Proposal,
    ScaleCandidate,
    propose,
    propose_for_either_end,
)
from cautio.proposals.series import propose_series, series_of
from cautio.proposals.structures import Series
from cautio.questions.call import Call
from cautio.questions.fields import Choice, Count
from cautio.questions.operation import operation


class DiagnosticsRequest(DataRequest):
    horizon: Count = USUAL_HORIZON
    """The length of the sequences on which the proposal is tuned and back-tested."""
    episodes_end: bool | None = None
    """Whether the system can terminate, where the log does not show it."""
    action_space: ActionSpace | None = None
    """Propose assumptions for actions that are numbers in this box."""
    actions_before: Choice | None = None
    """The inputs that had long been held before each run of the log began."""
    exogenous: list[ExogenousFields] = Field(default_factory=list, max_length=64, fail_fast=True)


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
_SERIES_CAUTION = (
    "Data can refute a model but never confirm it. A bound is a guarantee only if you "
    "can vouch that "
    "the plant stays within this noise of such a model, everywhere in the region and for "
    "as long as you rely on it."
)
_EXAMPLES = 20
# An enclosure in standard deviations that needs no filters, and the factor by which they must
# narrow one.
_NARROW_ENOUGH, _WORTH_A_HISTORY = 0.02, 1.5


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
    call.limits.require(
        request.horizon,
        "max_tube_horizon" if request.action_space else "max_horizon",
        "horizon",
        "steps",
    )
    if not request.action_space and (request.exogenous or request.actions_before is not None):
        raise InvalidInputError(
            "exogenous and actions_before need action_space here.", field="action_space"
        )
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
    exogenous = (
        exogenous_of(request.exogenous, Names(Coordinates(whole.dimension), whole.coordinates))
        if request.exogenous
        else ()
    )
    before = (
        tuple(numbers_in(request.actions_before, len(space.low), "actions_before"))
        if space and request.actions_before is not None
        else None
    )
    try:
        if not space:
            require_labels(whole)
        require_time(deadline)
        with single_threaded_blas():
            series = (
                series_of(whole, space, exogenous, before)
                if space and not answer["angles"]
                else None
            )
            proposal = (
                _narrower(whole, request, deadline, space, series, exogenous)
                if space and series
                else _proposal(whole, request, deadline, space)
            )
        given = request.model_dump(
            include={"exogenous", "actions_before", "episodes_end"}, exclude_defaults=True
        )
        proposal["assumptions"].update(cast(ProposedAssumptions, given))
        answer["proposal"] = proposal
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
        return _described(propose(whole, horizon, deadline, space), whole, space)
    either = propose_for_either_end(whole, horizon, deadline, space)
    answer = _described(either or propose(whole, horizon, deadline, space), whole, space)
    answer["notes"].insert(0, _DECLARE_ENDS + (_EITHER_END if either else _CUT_OFFS_ONLY))
    return answer


def _narrower(
    whole: Sample,
    request: DiagnosticsRequest,
    deadline: Deadline,
    space: Region,
    series: Series,
    exogenous: tuple[Exogenous, ...],
) -> ProposalAnswer:
    """A model of the logged state is kept unless filters do far better, since it needs no
    history.
    """
    try:
        plain: ProposalAnswer | InvalidInputError = _proposal(
            whole, request, share_of(deadline, 0.5), space
        )
    except (InvalidInputError, TimeLimitError) as error:
        plain = (
            error
            if isinstance(error, InvalidInputError)
            else InvalidInputError("Time ran out. Raise time_limit.")
        )
    size = math.inf if isinstance(plain, Exception) else _size(plain["back_test"])
    found = (
        propose_series(whole, series, space, exogenous, request.horizon, deadline)
        if size > _NARROW_ENOUGH
        else None
    )
    if found is None or _WORTH_A_HISTORY * _size(found.back_test) > size:
        if isinstance(plain, Exception):
            raise plain
        return plain
    is_open = request.episodes_end is None and whole.has_unexplained_ends
    return {
        "caution": _SERIES_CAUTION,
        "assumptions": series_block(found, whole, space),
        "margins": {"disturbance": found.margin},
        "scales": [],
        "rough_rows": [],
        "rough_row_count": 0,
        "back_test": found.back_test,
        "passes_audit": True,
        "notes": [_DECLARE_ENDS + "These assumptions are for false."] * is_open
        + series_notes(found, whole),
        "in_words": series_in_words(found, whole),
        "orders": [],
    }


def _size(tested: BackTest) -> float:
    enclosure, counted = tested["median_enclosure"], max(tested["steps_in_region"] or 0.0, 0.01)
    return math.inf if enclosure is None else enclosure / counted**4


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
