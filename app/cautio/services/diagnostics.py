"""What the data say about their own constants, and a proposal for all the assumptions."""

from typing import Any, NotRequired, cast

import numpy as np
from typing_extensions import TypedDict

from cautio.advice.back_test import BackTest
from cautio.advice.constants import MARGINS, roughest
from cautio.advice.proposal import Proposal, ScaleCandidate, propose
from cautio.compiled import Deadline, share_of
from cautio.errors import InvalidInputError, TimeLimitError
from cautio.proofs.format import Bracket, Constants, OpenBox
from cautio.proofs.question import open_box, stated_rules
from cautio.transitions.assumptions import Action, Assumptions, Rules
from cautio.transitions.diagnostics import OutputDiagnostics, diagnose
from cautio.transitions.sample import Sample

_NOTE = (
    "These constants are the smallest that the data allow. They are lower limits on the true "
    "ones, so a bound that uses them as they are can be false."
)
_CAUTION = (
    "Data can refute constants but never confirm them. These are what the log shows, times the "
    "margins, and the true system can be rougher wherever the log has no rows. The region and "
    "reward_range are guesses too. A bound is a guarantee only if you can vouch for all of them."
)
_EXAMPLES = 20


class ProposedConstants(TypedDict):
    lipschitz: Constants
    curvature: NotRequired[Constants]
    disturbance: NotRequired[Constants]


class ProposedForAction(ProposedConstants):
    action: Action


class ProposedAssumptions(ProposedConstants):
    """Fields to paste into any question."""

    scale: list[float]
    region: NotRequired[OpenBox]
    reward_range: Bracket
    by_action: NotRequired[list[ProposedForAction]]


class ProposalAnswer(TypedDict):
    """`scales` is best first. `rough_rows` are some of those at walls or jumps outside the region.

    `passes_audit` is false if the audit of all rows under these assumptions failed or did not end.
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


def diagnostics(sample: Sample, horizon: int, deadline: Deadline) -> Diagnostics:
    """The reward is diagnosed on all of `sample`, and the dynamics where successors are usable."""
    usable = np.delete(np.arange(len(sample.rows)), sample.terminal)
    moving = sample if sample.has_successors else sample.part(usable) if len(usable) else None
    answer: Diagnostics = {
        "note": _NOTE,
        "dynamics": diagnose(moving, "dynamics", share_of(deadline, 0.3)) if moving else None,
        "reward": diagnose(sample, "reward", share_of(deadline, 0.3)),
        "proposal": None,
    }
    try:
        answer["proposal"] = _described(propose(sample, horizon, deadline))
    except InvalidInputError as error:
        answer["no_proposal"] = error.detail
    except TimeLimitError:
        answer["no_proposal"] = "Time ran out before a proposal was ready. Raise time_limit."
    return answer


def _described(proposal: Proposal) -> ProposalAnswer:
    region, tested = proposal.region, proposal.back_test
    notes = [
        f"The {name} has a kink or a jump that no box leaves out, so no curvature is proposed for "
        "it. If it is a jump, no Lipschitz constant is true either."
        for name, is_rough in (
            ("next state", region.has_rough_dynamics),
            ("reward", region.has_rough_reward),
        )
        if is_rough
    ]
    if region.is_ragged:
        notes.append(
            "Episodes do not end at the sides of a box, so the region may hold states at which "
            "they end though no row shows it. Check it against the rule that ends them."
        )
    if (tested["steps_in_region"] or 0.0) < 0.5:
        notes.append(
            "Most steps of the back-test were not proved inside the region, so it says little "
            "about the constants, and bounds will rest on reward_range."
        )
    if tested["misses"]:
        notes.append(
            f"Assumptions proposed in the same way missed in {tested['misses']} of "
            f"{tested['trials']} trials on held-out data. Raise these before you rely on them."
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
        "rough_rows": region.rough_rows[:_EXAMPLES],
        "rough_row_count": len(region.rough_rows),
        "back_test": tested,
        "passes_audit": proposal.is_audited,
        "notes": notes,
    }


def _block(assumptions: Assumptions) -> ProposedAssumptions:
    shared = roughest(list(assumptions.rules.values()))
    (scale, region), (low, high) = assumptions.scope, assumptions.reward_range or (0.0, 0.0)
    block: dict[str, Any] = {"scale": list(scale or ())}
    block |= {"region": open_box(region)} if region else {}
    block |= {"reward_range": {"low": low, "high": high}, **_constants(shared)}
    own = [
        {"action": u, **_constants(rules)}
        for u, rules in assumptions.rules.items()
        if rules != shared
    ]
    return cast(ProposedAssumptions, block | ({"by_action": own} if own else {}))


def _constants(rules: Rules) -> dict[str, Any]:
    return {kind: value for kind, value in stated_rules(0, rules).items() if kind != "action"}
