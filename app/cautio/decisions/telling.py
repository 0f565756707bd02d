"""Whether what is proved tells sequences apart, or a declared range alone makes them tie."""

import math
from functools import cache

from cautio.decisions.ranking import GLANCE, Entry, Planner, Ranking
from cautio.lipschitz.problem import SOLVED
from cautio.numerics.arrays import TINY, Floats
from cautio.numerics.deadlines import Deadline
from cautio.reachability.guarantee import Guarantee, guarantee

# A return that is known to this share of the rewards' size is known exactly, even from float32.
_EXACT = 1e-6


def can_tell(
    planner: Planner,
    start: Floats,
    ranking: Ranking,
    chosen: Entry,
    magnitude: float,
    deadline: Deadline,
) -> bool:
    """False if `chosen` rests on the range and no sequence is seen to be less safe.

    `magnitude` is that of the logged rewards.
    """
    if not chosen.on_range or ranking.has_ruled_out:
        return True
    horizon = len(chosen.actions)

    def bound(actions: list[int], sign: float) -> Guarantee:
        problem = planner.question(start, actions, sign, deadline)
        return guarantee(problem, planner.system, planner.method, GLANCE)

    @cache
    def doubt(first: int) -> float:
        """All sequences start in one state, so there they may differ only in the nearby rows."""
        if not set(chosen.on_range) >= set(range(1, horizon)):
            return 0.0
        low = bound([first], 1.0)
        if low.trace and low.trace.far_action >= 0:
            # An action that was not logged here is unknown, not worse.
            return math.inf
        return 0.0 if low.on_range else -bound([first], -1.0).value - low.value

    def is_less_safe(first: int, value: float) -> bool:
        lead = chosen.value - value - chosen.tolerance
        return lead > 0 and lead > doubt(first)

    if any(is_less_safe(entry.actions[0], entry.value) for entry in ranking.entries):
        return True
    # A search that was cut short may have seen only ties. One action throughout strays furthest.
    unseen = range(len(planner.problem.roots)) if ranking.status != SOLVED else ()
    if any(is_less_safe(code, bound([code] * horizon, 1.0).value) for code in unseen):
        return True
    if planner.sequences == 1 and len(chosen.on_range) < horizon:
        return True
    # The range may only repeat what the rows prove. The tie is then a true one.
    upper = bound(chosen.actions, -1.0)
    is_inside = upper.trace is not None and upper.trace.counted == horizon
    return is_inside and -upper.value - chosen.value <= horizon * (_EXACT * magnitude + TINY**0.5)
