"""What a tube has shown so far of each constraint, and of the goal."""

import math
from typing import NamedTuple

from cautio.formulas.enclosure import LOW
from cautio.formulas.program import Program
from cautio.reachability.branches import enclosed
from cautio.reachability.plant import Label, Plant
from cautio.reachability.specification import Constraint
from cautio.reachability.zonotope import Zonotope, around

# A checker's sets differ from these by rounding, and so do the lines that it fits to them.
ROOM_FOR_WIDTH, ROOM_FOR_SIZE = 1e-7, 1e-13


class Watch(NamedTuple):
    """The least margin and its step, and the first steps where some runs may break it, and all
    do.
    """

    margin: float = math.inf
    step: int = 0
    doubted: int | None = None
    broken: int | None = None


def margin_of(
    plant: Plant, condition: Program, sets: list[tuple[Label, Zonotope]], step: int
) -> tuple[float, float]:
    """A margin of exactly 0 comes from the ends of intervals, on which a checker agrees."""
    ends = [
        enclosed(condition, plant.coordinates.branches, on, step, label).bounds[0, LOW:].tolist()
        for label, on in sets
    ]
    low, high = min(ends)[0], max(end for _, end in ends)
    room = ROOM_FOR_WIDTH * (high - low) + ROOM_FOR_SIZE * max(-low, high)
    return low and low - room, high and high + room


def watched(
    plant: Plant,
    constraint: Constraint,
    before: Watch,
    sets: list[tuple[Label, Zonotope]],
    step: int,
    has_all_runs: bool,
) -> Watch:
    if not constraint.first <= step <= constraint.last:
        return before
    (low, high), holds = margin_of(plant, constraint.holds, sets, step), constraint.holds.formula
    return Watch(
        *min(before[:2], (low, step)),
        step if before.doubted is None and not holds.must_hold(low) else before.doubted,
        step
        if before.broken is None and has_all_runs and not holds.may_hold(high)
        else before.broken,
    )


def short_of_goal(plant: Plant, goal: Program, state: Zonotope, step: int) -> Zonotope:
    """Without any part beyond the region that is all goal, since those runs have ended."""
    box, states = state.box.copy(), range(plant.coordinates.states)
    for j in states:
        ends = box[:, j].copy()
        for side, edge in enumerate(plant.domain[:, j].tolist()):
            if ends[0] < edge < ends[1]:
                slab = box.copy()
                slab[side, j], slab[1 - side, j] = ends[side], edge
                if goal.formula.must_hold(
                    margin_of(plant, goal, [(None, around(slab, states))], step)[0]
                ):
                    box[side, j] = edge
    return Zonotope(state.forms, box)
