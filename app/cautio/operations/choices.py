"""The answer about the best sequence, and the choice by the methods that start from a ball."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from cautio.assumptions.declared import Action
from cautio.certificates.format import RegretCertificate
from cautio.decisions.choice import Regret, Verdict, compare, highest_other, regret_of, tie_groups
from cautio.decisions.lipschitz_planner import LipschitzPlanner
from cautio.decisions.ranking import SEARCH_WORK, Entry, Planner, Ranking
from cautio.decisions.telling import can_tell
from cautio.decisions.tube_planner import TubePlanner
from cautio.errors import InvalidInputError, TimeLimitError
from cautio.lipschitz.problem import EFFORT_LIMIT, METHODS, STATUSES, TRUST_REGION, Method, Status
from cautio.numerics.arrays import Floats, excess
from cautio.numerics.deadlines import Deadline, share_of
from cautio.operations.context import Context
from cautio.operations.evidence import (
    Evidence,
    MethodUsed,
    evidence,
    method_code,
    require_bound,
    upper_head,
)
from cautio.questions.limits import QuestionLimits
from cautio.reachability.guarantee import Guarantee


class Ranked(TypedDict):
    """Sequences with the same `rank` are tied."""

    rank: int
    actions: list[Action]
    lower_bound: float
    steps_on_range: int
    status: Status
    upper_bound: NotRequired[float]
    versus_baseline: NotRequired[Verdict]


class Interval(TypedDict):
    actions: list[Action]
    lower_bound: float
    steps_on_range: int
    upper_bound: float
    upper_steps_on_range: int


class Candidate(TypedDict):
    actions: list[Action]
    upper_bound: float


class SearchReport(TypedDict):
    """No other sequence's bound is more than `gap` above the chosen one's; null if unknown."""

    status: Status
    proved_best: bool
    gap: float | None
    sequences_bounded: int
    prefixes_visited: int


class RegretAnswer(TypedDict, total=False):
    """No sequence truly returns more than `regret` above the chosen one; null if unknown."""

    regret: float | None
    proved_optimal: bool
    could_be_optimal: list[Candidate]
    could_be_optimal_complete: bool


class ChoiceAnswer(TypedDict):
    verdict: Literal["chosen", "cannot_tell"]
    actions: list[Action] | None
    lower_bound: float
    steps_on_range: int


class BestSequenceAnswer(ChoiceAnswer, Evidence, RegretAnswer):
    """The sequence with the highest lower bound. `ties` lists the others that equal it.

    With `cannot_tell`, `actions` is null, and the bounds are those of an arbitrary sequence.
    """

    status: Status
    method: MethodUsed
    ranking: list[Ranked]
    ties: list[list[Action]]
    search: SearchReport
    baseline: NotRequired[Interval]
    regret_certificate: NotRequired[RegretCertificate | None]


_USUAL_TOP = 10
# A sweep over tubes usually sees every one of this many sequences.
_SWEPT_WHOLE = 5000


@dataclass
class Choosing:
    """How to choose. Without `top`, up to horizon 2 every sequence is ranked."""

    horizon: int = 2
    method: Method | None = None  # the tightest
    top: int | None = None
    upper: bool = False
    baseline: list[Action] | None = None
    certificates: bool = True
    # Search until the deadline, not just for a fixed effort.
    is_patient: bool = False


Spelling = Callable[[list[int]], list[Action]]


def require_baseline_fits(choosing: Choosing, limits: QuestionLimits) -> None:
    limits.require(choosing.top or 0, "max_ranking", "top", "sequences")
    if choosing.baseline is not None and len(choosing.baseline) != choosing.horizon:
        raise InvalidInputError(
            f"baseline has {len(choosing.baseline)} actions, but the horizon is "
            f"{choosing.horizon}.",
            field="baseline",
        )


def planner_for(context: Context, starts: list[Floats], choosing: Choosing) -> Planner:
    context.sample.encode(choosing.baseline or [], "baseline")
    require_baseline_fits(choosing, context.limits)
    furthest = max(starts, key=lambda start: math.hypot(*start.tolist()))
    method, problem = (
        method_code(context, choosing.method),
        context.open_problem(furthest, choosing.horizon),
    )
    work, modes = (
        math.inf if choosing.is_patient else SEARCH_WORK,
        context.assumptions.modes.values(),
    )
    is_known, is_noisy = len(problem.known) > 0, any(entry.dynamics.noise for entry in modes)

    def first_order(method: int, work: float) -> Planner:
        return LipschitzPlanner(
            context.sample, problem, method, is_noisy=is_noisy, searches=len(starts), work=work
        )

    if context.system.arrays_for(method) is None and not is_known:
        return first_order(method, work)
    has_many = len(problem.roots) ** choosing.horizon > _SWEPT_WHOLE
    seeder = first_order(TRUST_REGION, SEARCH_WORK / 10) if has_many and not is_known else None
    has_all_actions = not context.sample.unbounded_actions
    return TubePlanner(problem, context.system.arrays, method, work, seeder, has_all_actions)


def tied_groups(context: Context, ranking: Ranking) -> list[list[Entry]]:
    if proof := ranking.entries[0].proof:
        require_bound(context, proof, "the sequence that gets furthest")
    return tie_groups(ranking.entries)


def ranked_count(sequences: int, choosing: Choosing) -> int:
    usual = sequences if choosing.horizon <= 2 else _USUAL_TOP
    return min(choosing.top or usual, sequences)


def choose(
    context: Context,
    planner: Planner,
    initial_state: list[float],
    choosing: Choosing,
    deadline: Deadline,
) -> BestSequenceAnswer:
    start = context.state(initial_state, "initial_state")
    top, with_upper = (
        ranked_count(planner.sequences, choosing),
        choosing.upper or choosing.baseline is not None,
    )
    ranking = planner.rank(start, top, share_of(deadline, 0.45) if with_upper else deadline)
    groups = tied_groups(context, ranking)
    chosen = groups[0][0]
    actions = context.spelt(chosen.actions)
    is_told = can_tell(planner, start, ranking, chosen, context.sample.reward.magnitude, deadline)
    if choosing.certificates:
        problem = planner.question(start, chosen.actions, 1.0, deadline)
        proof = chosen.proof or planner.prove(problem)
        chosen.adopt(require_bound(context, proof, "the best sequence"), 1.0)
    method = METHODS[chosen.proof.method if chosen.proof else planner.name]
    answer = choice_answer(context.spelt, ranking, groups, top, is_told, method)
    if choosing.certificates and chosen.proof:
        answer = {**answer, **evidence(context, initial_state, problem, actions, chosen.proof)}
    if with_upper:
        answer = _with_upper_bounds(
            context, planner, initial_state, choosing, deadline, chosen, answer
        )
    return answer


def choice_answer(
    spelt: Spelling,
    ranking: Ranking,
    groups: list[list[Entry]],
    top: int,
    is_told: bool,
    method: MethodUsed,
) -> BestSequenceAnswer:
    chosen = groups[0][0]
    return {
        "verdict": "chosen" if is_told else "cannot_tell",
        "actions": spelt(chosen.actions) if is_told else None,
        "lower_bound": chosen.value,
        "steps_on_range": len(chosen.on_range),
        "status": STATUSES[chosen.status],
        "method": method,
        "ties": [spelt(entry.actions) for entry in groups[0][1:] if is_told],
        "ranking": _ranked(spelt, groups if is_told else [], top),
        "search": _search_report(ranking, chosen, is_told),
    }


def _ranked(spelt: Spelling, groups: list[list[Entry]], top: int) -> list[Ranked]:
    ranked: list[Ranked] = []
    value = math.inf
    for group in groups:
        rank = len(ranked) + 1
        for entry in group[: top - len(ranked)]:
            # A tie is put in action order. Reporting the lesser bound keeps the list sorted.
            value = min(value, entry.value)
            ranked.append(
                {
                    "rank": rank,
                    "actions": spelt(entry.actions),
                    "lower_bound": value,
                    "steps_on_range": len(entry.on_range),
                    "status": STATUSES[entry.status],
                }
            )
    return ranked


def _search_report(ranking: Ranking, chosen: Entry, is_told: bool) -> SearchReport:
    gap = excess(highest_other(ranking, chosen), chosen.value)
    # The tie, and the solver's own tolerance on the tied sequence.
    is_proved = gap <= 2 * max(entry.tolerance for entry in ranking.entries[:2])
    return {
        "status": STATUSES[ranking.status],
        "proved_best": is_proved and is_told,
        "gap": gap if gap < math.inf else None,
        "sequences_bounded": len(ranking.entries),
        "prefixes_visited": ranking.prefixes,
    }


def regret_answer(spelt: Spelling, regret: Regret, is_told: bool) -> RegretAnswer:
    return {
        "regret": regret.value if is_told and regret.value < math.inf else None,
        "proved_optimal": is_told and regret.value == 0,
        "could_be_optimal": [
            {"actions": spelt(entry.actions), "upper_bound": entry.value}
            for entry in regret.candidates
        ],
        "could_be_optimal_complete": regret.is_complete,
    }


def _with_upper_bounds(
    context: Context,
    planner: Planner,
    initial_state: list[float],
    choosing: Choosing,
    deadline: Deadline,
    chosen: Entry,
    answer: BestSequenceAnswer,
) -> BestSequenceAnswer:
    start = context.state(initial_state, "initial_state")

    def proved(actions: list[Action], sign: float, subject: str) -> Guarantee:
        codes = context.sample.encode(actions, "actions").tolist()
        found = planner.prove(planner.question(start, codes, sign, deadline))
        return require_bound(context, found, subject)

    def upper_bound(actions: list[Action]) -> float:
        known = deepened.get(tuple(context.sample.encode(actions, "actions").tolist()))
        return -proved(actions, -1.0, "a ranked sequence").value if known is None else known

    negated = planner.question(start, chosen.actions, -1.0, share_of(deadline, 0.3))
    found = require_bound(context, planner.prove(negated), "the best sequence")
    regret = regret_of(planner, start, chosen, share_of(deadline, 0.7))
    deepened = {
        tuple(e.actions): e.value for e in regret.uppers.entries if e.status != EFFORT_LIMIT
    }
    deepened[tuple(chosen.actions)] = -found.value
    is_told = answer["verdict"] == "chosen"
    answer = {**answer, **upper_head(found), **regret_answer(context.spelt, regret, is_told)}
    if choosing.certificates:
        actions = context.spelt(chosen.actions)
        answer = {**answer, **evidence(context, initial_state, negated, actions, found)}
    if choosing.baseline is not None:
        below, above = (proved(choosing.baseline, sign, "the baseline") for sign in (1.0, -1.0))
        low, high = below.value, -above.value
        answer["baseline"] = {
            "actions": choosing.baseline,
            "lower_bound": low,
            "steps_on_range": len(below.on_range),
            "upper_bound": high,
            "upper_steps_on_range": len(above.on_range),
        }
    for entry in answer["ranking"]:
        try:
            entry["upper_bound"] = upper_bound(entry["actions"])
        except TimeLimitError:
            break
        if choosing.baseline is not None:
            entry["versus_baseline"] = compare(
                (entry["lower_bound"], entry["upper_bound"]), (low, high)
            )
    return answer
