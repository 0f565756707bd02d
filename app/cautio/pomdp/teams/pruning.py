"""Remove trees that a mixture of the others matches, whatever the state and the other agents."""

import numpy as np

from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.deadlines import Deadline, expired
from cautio.numerics.jit import kernel, routine
from cautio.pomdp.simplex import maximise

# As a share of the largest difference in value.
_NEGLIGIBLE = 1e-9
_RIVALS_AT_ONCE = 4


@kernel
def prune(values: Floats, deadline: Deadline) -> tuple[Ints, float]:
    """Which rows stay, and the most that losing the others can cost anywhere in the unit box."""
    count, loss, scale = len(values), 0.0, 1e-300
    for tree in range(count):
        for j in range(values.shape[1]):
            scale = max(scale, 2.0 * abs(values[tree, j] - values[0, j]))
    is_kept = np.ones(count, np.int64)
    for tree in range(count - 1, -1, -1):
        if expired(deadline):
            break
        is_kept[tree] = 0
        lead = _lead(values, tree, is_kept, scale)
        if lead <= _NEGLIGIBLE * scale:
            loss += lead
        else:
            is_kept[tree] = 1
    return is_kept, loss


@routine
def _lead(values: Floats, tree: int, is_kept: Ints, scale: float) -> float:
    """How far a tree can be ahead of a mixture of those kept. Rivals join as they prove needed."""
    height = values.shape[1]
    rivals, count, is_open = np.empty(len(values), np.int64), 0, is_kept.copy()
    point, scores = np.empty(height), np.empty(len(values))
    point.fill(1.0 / height)
    while True:
        for other in range(len(values)):
            scores[other] = 0.0
            for j in range(height if is_open[other] else 0):
                scores[other] += (values[other, j] - values[tree, j]) * point[j]
        before = count
        for _ in range(_RIVALS_AT_ONCE):
            best = -1
            for other in range(len(values)):
                if (
                    is_open[other]
                    and scores[other] > -1e-11 * scale
                    and (best < 0 or scores[other] > scores[best])
                ):
                    best = other
            if best >= 0:
                rivals[count], is_open[best], count = best, 0, count + 1
        if count == before:
            return np.inf
        mixture, lead = _play(values, tree, rivals[:count], scale, point), 0.0
        for j in range(height):
            ahead = 0.0
            for k in range(count):
                ahead += mixture[k] * (values[tree, j] - values[rivals[k], j])
            lead += max(ahead, 0.0)
        if lead <= _NEGLIGIBLE * scale:
            return lead


@routine
def _play(values: Floats, tree: int, rivals: Ints, scale: float, point: Floats) -> Floats:
    """The rivals' best mixture in the game against a point, and in `point` the best reply."""
    height, count = len(point), len(rivals)
    width, mixture = count + 1, np.zeros(count)
    tableau, labels = np.ones((height + 1) * width), np.arange(height + count)
    for k in range(count):
        for j in range(height):
            tableau[j * width + k] = 2.0 + (values[tree, j] - values[rivals[k], j]) / scale
        tableau[height * width + k] = -1.0
    tableau[-1], total = 0.0, 0.0
    maximise(tableau, labels, height, width, 20 * count + 20, 1e-13)
    for j in range(height):
        if labels[j] >= height:
            mixture[labels[j] - height] = max(tableau[j * width + count], 0.0)
            total += mixture[labels[j] - height]
    point.fill(0.0)
    for k in range(count):
        mixture[k] = mixture[k] / total if total > 0.0 else 1.0 / count
        if labels[height + k] < height:
            point[labels[height + k]] = tableau[height * width + k] / tableau[-1]
    return mixture
