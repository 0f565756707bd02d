"""Grow a box among balls that it must keep out of."""

from collections.abc import Iterator

import numpy as np

from cautio.numerics.arrays import Floats

# Each side moves in turn, first by this share of a step and then by ever more, so that no
# coordinate takes all the room.
_FIRST_MOVE, _GROWTH, _ROUNDS = 0.1, 1.08, 80


def grown(
    limits: Floats, centres: Floats, radii: Floats, seeds: Floats, steps: Floats
) -> Iterator[Floats]:
    """For each seed that is clear of the balls, a box around it. A box is its two corners."""
    for seed in seeds:
        if (((centres - seed) ** 2).sum(axis=1) >= radii**2).all():
            yield _grown(limits, centres, radii, seed, steps)


def _grown(limits: Floats, centres: Floats, radii: Floats, seed: Floats, steps: Floats) -> Floats:
    box, free = np.array([seed, seed]), list(np.ndindex(2, len(seed)))
    gaps = (centres - seed) ** 2
    clearance = gaps.sum(axis=1) - radii**2
    for turn in range(_ROUNDS):
        for side, i in list(free):
            outwards, wanted = 2 * side - 1, steps[i] * _FIRST_MOVE * _GROWTH**turn
            ahead = outwards * (centres[:, i] - box[side, i])
            near = np.flatnonzero(ahead > 0)
            hit = near[clearance[near] < gaps[near, i]]
            to_ball = ahead[hit] - np.sqrt(gaps[hit, i] - clearance[hit])
            to_limit = outwards * (limits[side, i] - box[side, i])
            move = max(min(to_ball.min(initial=wanted), to_limit), 0.0)
            if move < wanted:
                free.remove((side, i))
            box[side, i] += outwards * move
            left = np.maximum(ahead[near] - move, 0.0) ** 2
            clearance[near] += left - gaps[near, i]
            gaps[near, i] = left
    return box
