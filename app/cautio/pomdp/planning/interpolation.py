"""Write a belief as a sum of known ones, so that their values limit its own.

The best value is convex and grows in proportion with an unnormalised belief, so any such sum gives
a true limit. The linear program only chooses a good one.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.jit import inner, routine
from cautio.pomdp.simplex import maximise

Singles = NDArray[np.float32]

_MOST_CANDIDATES = 48


class Anchors(NamedTuple):
    """Beliefs whose values are below what the states' own would give."""

    points: Ints  # their positions among all the points
    beliefs: Floats  # of all the points
    columns: Singles  # state × anchor; what is positive stays so
    sizes: Singles  # how many states each can be in
    gains: Singles


class Workspace(NamedTuple):
    scans: Singles
    chosen: Ints
    scores: Floats
    tableau: Floats
    labels: Ints


@routine
def workspace_for(anchors: Anchors) -> Workspace:
    states, count = anchors.columns.shape
    width = _MOST_CANDIDATES + 1
    return Workspace(
        np.empty((2, count), np.float32),
        np.empty(width, np.int64),
        np.empty(width),
        np.empty((states + 1) * width),
        np.empty(states + width, np.int64),
    )


@inner
def decompose(anchors: Anchors, space: Workspace, states: Ints, masses: Floats) -> int:
    """Take anchors out of `masses`, which keeps the rest.

    Returns how many: their points are then in `space.chosen` and their weights in `space.scores`.
    """
    count, height = _shortlist(anchors, space, states, masses), len(states)
    chosen, scores, tableau, labels, width = (
        space.chosen,
        space.scores,
        space.tableau,
        space.labels,
        count + 1,
    )
    for j in range(count):
        belief, largest = anchors.beliefs[anchors.points[chosen[j]]], 0.0
        for i in range(height):
            tableau[i * width + j] = belief[states[i]] / masses[i]
            largest = max(largest, tableau[i * width + j])
        scores[j] = 1.0 / largest
        for i in range(height):
            tableau[i * width + j] *= scores[j]
        tableau[height * width + j], labels[height + j] = -anchors.gains[chosen[j]] * scores[j], j
    for i in range(height + 1):
        tableau[i * width + count] = 1.0 if i < height else 0.0
    labels[:height].fill(-1)
    maximise(tableau, labels, height, width, 2 * min(height, width) + 2, 1e-9)

    for j in range(count):
        tableau[height * width + j] = 0.0
    for i in range(height):
        if labels[i] >= 0:
            tableau[height * width + labels[i]] = tableau[i * width + count]
    used = 0
    for j in range(count):
        weight = tableau[height * width + j] * scores[j]
        if 0.0 < weight < np.inf:
            chosen[used], scores[used], used = anchors.points[chosen[j]], weight, used + 1
    # The pivots' rounding must not take out more than there is.
    fullest = 1.0
    for i in range(height):
        tableau[i] = 0.0
        for j in range(used):
            tableau[i] += scores[j] * anchors.beliefs[chosen[j], states[i]]
        fullest = max(fullest, tableau[i] / masses[i])
    for j in range(used):
        scores[j] /= fullest
    for i in range(height):
        rest = masses[i] - tableau[i] / fullest
        masses[i] = rest if rest > 4e-15 * masses[i] else 0.0
    return used


@inner
def _shortlist(anchors: Anchors, space: Workspace, states: Ints, masses: Floats) -> int:
    """The anchors that would gain most alone, among those that fit inside these states."""
    ratios, overlaps, total = space.scans[0], space.scans[1], 0.0
    space.scans.fill(0.0)
    for mass in masses:
        total += mass
    for i, state in enumerate(states):
        column, inverse = anchors.columns[state], np.float32(min(total / masses[i], 1e30))
        for j in range(len(column)):
            ratio = column[j] * inverse
            ratios[j] = ratio if ratio > ratios[j] else ratios[j]
            overlaps[j] += np.float32(column[j] > 0.0)
    count, most, floor = 0, min(4 * len(states), _MOST_CANDIDATES), 0.0
    for j in range(len(ratios)):
        if (
            anchors.gains[j] > floor * ratios[j]
            and overlaps[j] == anchors.sizes[j]
            and ratios[j] < 1e20
        ):
            score, place = anchors.gains[j] / ratios[j], count
            while place > 0 and space.scores[place - 1] < score:
                space.chosen[place], space.scores[place] = (
                    space.chosen[place - 1],
                    space.scores[place - 1],
                )
                place -= 1
            space.chosen[place], space.scores[place], count = j, score, min(count + 1, most)
            floor = space.scores[most - 1] if count == most else 0.0
    return count
