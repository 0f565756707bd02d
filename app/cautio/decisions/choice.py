"""From rankings to a decision: ties, how sure the choice is, and its regret."""

import math
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal

from cautio.decisions.ranking import Entry, Planner, Ranking
from cautio.numerics.arrays import Floats, excess
from cautio.numerics.deadlines import Deadline

Verdict = Literal["better", "worse", "cannot_tell"]

MOST_CANDIDATES = 32


def tie_groups(entries: list[Entry]) -> list[list[Entry]]:
    """Split entries, best first, into runs within tolerance of their first, in action order.

    The order then depends on neither rounding nor the order of the data.
    """
    groups: list[list[Entry]] = []
    for entry in entries:
        lead = groups[-1][0] if groups else None
        if lead and lead.value - entry.value <= max(lead.tolerance, entry.tolerance):
            groups[-1].append(entry)
        else:
            groups.append([entry])
    return [sorted(group, key=attrgetter("actions")) for group in groups]


def highest_other(ranking: Ranking, chosen: Entry) -> float:
    """No sequence but the chosen one has, or could be given, a bound above this."""
    others = (entry.limit for entry in ranking.entries if entry.actions != chosen.actions)
    return max(ranking.unexplored, max(others, default=-math.inf))


@dataclass
class Regret:
    value: float  # no sequence's true return beats the chosen one's by more
    candidates: list[Entry]  # could still be optimal; their values are upper bounds
    is_complete: bool
    uppers: Ranking


def regret_of(planner: Planner, start: Floats, chosen: Entry, deadline: Deadline) -> Regret:
    """A sequence is out once its upper bound is below the chosen one's lower bound."""
    uppers = planner.rank(start, MOST_CANDIDATES, deadline, sign=-1.0, floor=chosen.value)
    return regret_in(uppers, chosen)


def regret_in(uppers: Ranking, chosen: Entry) -> Regret:
    candidates = [entry for entry in uppers.entries if entry.value >= chosen.value]
    is_complete = uppers.unexplored < chosen.value and len(candidates) <= MOST_CANDIDATES
    value = excess(highest_other(uppers, chosen), chosen.value)
    return Regret(value, candidates[:MOST_CANDIDATES], is_complete, uppers)


def compare(interval: tuple[float, float], baseline: tuple[float, float]) -> Verdict:
    if interval[0] > baseline[1]:
        return "better"
    return "worse" if interval[1] < baseline[0] else "cannot_tell"
