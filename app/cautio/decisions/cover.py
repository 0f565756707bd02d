"""Upper bounds on sequences and prefixes that together cover all rivals of a choice."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from cautio.decisions.ranking import GLANCE, Planner
from cautio.errors import TimeLimitError
from cautio.lipschitz.methods import ORDINARY_EFFORT
from cautio.lipschitz.problem import TRUST_REGION
from cautio.numerics.arrays import ROUNDOFF, TINY, Floats
from cautio.numerics.deadlines import Deadline, is_overdue
from cautio.reachability.guarantee import Guarantee, guarantee


class Covering(NamedTuple):
    actions: list[int]
    proof: Guarantee
    upper: float  # on every sequence that starts with these actions


def cover(
    planner: Planner, start: Floats, chosen: list[int], target: float, deadline: Deadline
) -> Iterator[Covering]:
    """Each has the shortest prefix, and the cheapest proof, that stays within `target`.

    A whole sequence that cannot gets its tightest bound.
    """
    codes, horizon = range(len(planner.problem.roots)), len(chosen)
    cheap = [(min(planner.method, TRUST_REGION), GLANCE), (planner.method, GLANCE)]
    waiting = [[code] for code in reversed(codes)]
    while waiting:
        if is_overdue(deadline):
            raise TimeLimitError("The regret was not certified in time. Raise time_limit.")
        prefix = waiting.pop()
        rest, best = _most_after(planner, len(prefix)), None
        if prefix != chosen[: len(prefix)] and rest < math.inf:
            problem, is_whole = (
                planner.question(start, prefix, -1.0, deadline),
                len(prefix) == horizon,
            )
            for method, effort in cheap + [(planner.method, ORDINARY_EFFORT)] * is_whole:
                found = guarantee(problem, planner.system, method, effort)
                upper = math.nextafter(rest - found.value, math.inf) if rest else -found.value
                if best is None or upper < best.upper:
                    best = Covering(prefix, found, upper)
                if upper <= target:
                    break
        if best and (best.upper <= target or len(prefix) == horizon):
            yield best
        elif len(prefix) < horizon:
            waiting += ([*prefix, code] for code in reversed(codes))


def _most_after(planner: Planner, first: int) -> float:
    """The most that the range lets the steps from `first` on add, rounded up."""
    system, steps = planner.system, range(first, len(planner.problem.actions))
    if not steps:
        return 0.0
    if system is None or system.highest == math.inf:
        return math.inf
    highest = max(system.highest, 0.0) if system.episodes_end else system.highest
    total = highest * math.fsum(planner.problem.discount**t for t in steps)
    # Each power is within a rounding, or has underflowed.
    return total + 8 * ROUNDOFF * abs(total) + TINY * abs(highest)
