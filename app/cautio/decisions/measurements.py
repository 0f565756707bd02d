"""Where a new transition would most narrow the intervals that keep a decision open."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from cautio.certificates.enclosures import path_of
from cautio.decisions.choice import Regret
from cautio.decisions.ranking import Entry, Planner
from cautio.lipschitz.cgrl import sensitivities
from cautio.lipschitz.methods import ORDINARY_EFFORT, bound
from cautio.lipschitz.problem import EXACT, Problem
from cautio.lipschitz.scan import distances_to_data
from cautio.numerics.arrays import TINY, Floats
from cautio.numerics.deadlines import Deadline

_MOST_RIVALS = 8
# A locally worst trajectory is enough to aim at.
_WITNESS_EFFORT = ORDINARY_EFFORT._replace(work=0.0)


class Measurement(NamedTuple):
    state: Floats
    action: int
    step: int
    sequence: list[int]
    score: float


def suggest(
    planner: Planner, start: Floats, chosen: Entry, regret: Regret, count: int, deadline: Deadline
) -> list[Measurement]:
    """Pick witness states greedily, counting each pick as data for the next."""
    rivals = [rival for rival in regret.candidates if rival.actions != chosen.actions]
    if regret.value == 0:
        return []
    # The chosen sequence's lower bound counts against every rival, so it has the full weight.
    weighted = [(chosen.actions, 1.0, 1.0)] + [
        (rival.actions, -1.0, (rival.value - chosen.value) / (rivals[0].value - chosen.value or 1))
        for rival in rivals[:_MOST_RIVALS]
    ]
    spots, facts = list[Measurement](), list[tuple[float, float, float]]()
    for actions, sign, weight in weighted:
        problem = planner.question(start, actions, sign, deadline)
        states, doubts = _likely_path(planner, problem)
        stakes = weight * sensitivities(problem)
        spots += [Measurement(x, actions[t], t, actions, 0.0) for t, x in enumerate(states)]
        facts += zip(stakes, distances_to_data(problem, states), doubts, strict=False)
    if not spots:
        return []

    stakes, distances, doubts = np.array(facts).T
    states, taken = np.array([spot.state for spot in spots]), np.array([s.action for s in spots])
    apart = np.where(taken[:, None] == taken, cdist(states, states), math.inf)
    picks: list[Measurement] = []
    for _ in range(count):
        # A sample brings the data nearer to every spot around it. That is worth less where the
        # true state is itself in doubt.
        trust = distances / (distances + doubts + TINY)
        scores = np.maximum(distances - apart, 0.0) @ (stakes * trust)
        best = int(scores.argmax())
        if not scores[best] > 0:
            break
        picks.append(spots[best]._replace(score=float(scores[best])))
        distances = np.minimum(distances, apart[best])
    return picks


def _likely_path(planner: Planner, problem: Problem) -> tuple[Floats, Floats]:
    """The states that set a bound, and how far from each the true state may be."""
    if planner.system is not None:
        found = planner.prove(problem)
        centres, sizes = path_of(found)
        inside = len(found.trace.moves) if found.trace else len(centres)
        return centres[:inside], 2 * sizes[:inside, -1]
    near, far = (
        bound(problem._replace(sign=side), EXACT, _WITNESS_EFFORT).witness.states
        for side in (problem.sign, -problem.sign)
    )
    has_both = len(near) and len(far)
    return near, np.linalg.norm(near - far, axis=1) if has_both else np.zeros(len(near))
