"""Grow a box among obstacles."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cautio.compiled import Floats

# Each side moves in turn, first by this share of a step and then by ever more, so that no
# coordinate takes all the room.
_FIRST_MOVE, _GROWTH, _ROUNDS = 0.1, 1.08, 40


class Obstacles(NamedTuple):
    """A box must keep to normal·x ≤ offset, and out of every ball.

    A ball's centre is NaN in the coordinates along which it extends without end.
    """

    normals: Floats
    offsets: Floats
    centres: Floats
    radii: Floats


def half_spaces(normals: Floats, offsets: Floats) -> Obstacles:
    return Obstacles(normals, offsets, normals[:0], offsets[:0])


def balls(centres: Floats, radii: Floats) -> Obstacles:
    return Obstacles(centres[:0], radii[:0], centres, radii)


def joined(parts: list[Obstacles]) -> Obstacles:
    return Obstacles(*map(np.concatenate, zip(*parts, strict=True)))


def grown(obstacles: Obstacles, seeds: Floats, steps: Floats) -> Iterator[Floats]:
    """For each seed that is clear of the obstacles, a box around it: its low and high corners."""
    normals, offsets, centres, radii = obstacles
    for seed in seeds:
        slack, gaps = offsets - normals @ seed, np.nan_to_num(centres - seed) ** 2
        if slack.min() >= 0 and (gaps.sum(axis=1) >= radii**2).all():
            yield _grown(obstacles, seed, steps, slack, gaps)


def _grown(
    obstacles: Obstacles, seed: Floats, steps: Floats, slack: Floats, gaps: Floats
) -> Floats:
    """`slack` is the room left in each half-space, and `gaps` the squared distances to centres."""
    box, free = np.array([seed, seed]), list(np.ndindex(2, len(seed)))
    clearance = gaps.sum(axis=1) - obstacles.radii**2
    for turn in range(_ROUNDS):
        for side, i in list(free):
            outwards, wanted = 2 * side - 1, steps[i] * _FIRST_MOVE * _GROWTH**turn
            rates = np.maximum(outwards * obstacles.normals[:, i], 0.0)
            ahead = outwards * (obstacles.centres[:, i] - box[side, i])
            near = np.flatnonzero(ahead > 0)
            hit = near[clearance[near] < gaps[near, i]]
            to_ball = ahead[hit] - np.sqrt(gaps[hit, i] - clearance[hit])
            to_plane = slack[rates > 1e-12] / rates[rates > 1e-12]
            move = max(min(to_ball.min(initial=wanted), to_plane.min(initial=wanted)), 0.0)
            if move < wanted:
                free.remove((side, i))
            box[side, i] += outwards * move
            slack -= move * rates
            left = np.maximum(ahead[near] - move, 0.0) ** 2
            clearance[near] += left - gaps[near, i]
            gaps[near, i] = left
    return box
