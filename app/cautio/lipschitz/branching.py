"""Where to split a box, so that the relaxation over each half is closer to the truth."""

import math
from typing import NamedTuple

from cautio.data.tree import HIGH, LOW, squared_distance
from cautio.lipschitz.cgrl import sensitivities
from cautio.lipschitz.leaf import concavity
from cautio.lipschitz.problem import L_F, Problem, constant_at, fixed_steps, repeats_at
from cautio.lipschitz.relaxation import Relaxed
from cautio.numerics.arrays import Floats
from cautio.numerics.jit import inline, inner, routine


class Split(NamedTuple):
    step: int  # −1 if the box cannot be split
    axis: int
    at: float
    loss: float  # an estimate of how far the relaxed path's return is below a real one's


@inline
def _width(box: Floats, t: int, i: int) -> float:
    return float(box[t, HIGH, i] - box[t, LOW, i])


@routine
def choose_split(problem: Problem, box: Floats, relaxed: Relaxed, repeats: bool) -> Split:
    """Split at the step whose height, or whose broken rule between steps, costs most."""
    states, heights = relaxed.path
    strengths, step, loss = concavity(problem, relaxed.cuts), fixed_steps(problem), 0.0
    for t in range(fixed_steps(problem), len(box)):
        loss += strengths[t] * heights[t]
        step = t if strengths[t] * heights[t] > strengths[step] * heights[step] else step
    split = _against_height(box, states, step, loss)
    worst, slopes = strengths[step] * heights[step], sensitivities(problem)
    for later in range(1, len(box) - 1 if repeats else 0):
        for t in range(later):
            if repeats_at(problem, t, later):
                l_f = constant_at(problem, t, L_F)
                before = squared_distance(states[t], states, later, 0) + heights[t] + heights[later]
                after = squared_distance(states[t + 1], states, later + 1, 0)
                cost = slopes[later + 1] * (math.sqrt(after) - l_f * math.sqrt(before))
                if cost > worst:
                    worst, split = cost, _against_repeat(box, t, later, l_f, loss + cost)
    if box[split.step, LOW, split.axis] < split.at < box[split.step, HIGH, split.axis]:
        return split
    return Split(-1, 0, 0.0, split.loss)


@inner
def _against_height(box: Floats, states: Floats, t: int, loss: float) -> Split:
    """The height is at most Σ (x_i − low_i)(high_i − x_i), so split where that is largest."""
    axis, largest = 0, -1.0
    for i in range(box.shape[2]):
        room = (states[t, i] - box[t, LOW, i]) * (box[t, HIGH, i] - states[t, i])
        if room > largest:
            axis, largest = i, room
    low, width = box[t, LOW, axis], _width(box, t, axis)
    return Split(t, axis, low + 0.25 * width + 0.5 * (states[t, axis] - low), loss)


@inner
def _against_repeat(box: Floats, t: int, later: int, l_f: float, loss: float) -> Split:
    """The rule's form on a box is off by products of widths, so halve a side of the largest."""
    step, axis, largest = later + 1, 0, -1.0
    for a, b, weight in ((t + 1, later + 1, 1.0), (t, later, l_f * l_f)):
        for i in range(box.shape[2]):
            if weight * _width(box, a, i) * _width(box, b, i) > largest:
                largest = weight * _width(box, a, i) * _width(box, b, i)
                step, axis = (a if _width(box, a, i) > _width(box, b, i) else b), i
    return Split(step, axis, box[step, LOW, axis] + 0.5 * _width(box, step, axis), loss)
