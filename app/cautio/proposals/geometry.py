"""Coordinates that keep to a few levels, or to a circle."""

from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats

_MOST_LEVELS, _LEAST_LEVEL_SHARE = 8, 0.02
# How far cosine² + sine² may be from 1, to allow for rounded text.
_OFF_CIRCLE = 2e-3


class Geometry(NamedTuple):
    """Which states can exist at all. The others need not have been seen.

    A `levels` coordinate moves among a few values, as a lagged action does. The `free` ones are
    mapped to the unit cube, where `circles` are the pairs that hold an angle's cosine and sine.
    """

    levels: list[int]
    free: list[int]
    circles: list[tuple[int, int]]  # positions in `free`
    origin: Floats
    span: Floats

    def unit(self, states: Floats) -> Floats:
        return (states[:, self.free] - self.origin) / self.span


def geometry_of(states: Floats, successors: Floats) -> Geometry:
    d = states.shape[1]
    levels = [i for i in range(d) if _has_levels(states[:, i], successors[:, i])]
    free = [i for i in range(d) if i not in levels]
    squares, span = states[:, free] ** 2, np.ptp(states[:, free], axis=0)
    circles: list[tuple[int, int]] = []
    is_small = squares.max(axis=0) <= 1 + _OFF_CIRCLE
    # The first row rules out nearly all pairs at once.
    may_pair = np.outer(is_small, is_small) & (
        np.abs(np.add.outer(squares[0], squares[0]) - 1) <= _OFF_CIRCLE
    )
    for first, second in np.argwhere(np.triu(may_pair, 1)).tolist():
        pair = first, second
        is_new = not any(set(pair) & set(other) for other in circles)
        if is_new and np.abs(squares[:, pair].sum(axis=1) - 1).max() <= _OFF_CIRCLE:
            circles.append(pair)
            span[list(pair)] = span[list(pair)].max()
    return Geometry(levels, free, circles, states[:, free].min(axis=0), span)


def _has_levels(values: Floats, following: Floats) -> bool:
    """A setting that never changes within an episode could also lie between its logged values."""
    levels, counts = np.unique(values, return_counts=True)
    return len(levels) == 1 or bool(
        len(levels) <= _MOST_LEVELS
        and counts.min() >= _LEAST_LEVEL_SHARE * len(values)
        and np.isin(following, levels).all()
        and (values != following).any()
    )
