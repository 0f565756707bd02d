"""Trouble that is tied to no place. A box between its occurrences is no safer than any other."""

import numpy as np
from scipy.spatial import KDTree

from cautio.numerics.arrays import Floats, Ints

_NEIGHBOURS_FOR_EACH_DIMENSION, _MOST_TRIED = 6, 500
# The squared Mahalanobis distance from its neighbours' mean is about 2.5 at the edge of the data.
_AMID = 0.7
_MUCH_FURTHER = 10.0


def lone_end(ends: Floats, states: Floats) -> int | None:
    """An end of an episode amid states from which others went on, with no other end as near."""
    if len(ends) == 0:
        return None
    distances, neighbours = _nearest(states, ends)
    to_other_end = np.asarray(KDTree(ends).query(ends, [2])[0])[:, 0]
    lone = np.flatnonzero(to_other_end > distances[:, distances.shape[1] // 2])
    return next((int(i) for i in lone if _is_amid(states[neighbours[i]] - ends[i])), None)


def lone_shock(suspects: Ints, states: Floats, outputs: Floats) -> int | None:
    """A row that alone is far from the plane through the rows all around it."""
    suspects = suspects[:: len(suspects) // _MOST_TRIED + 1]
    for row, near in zip(suspects.tolist(), _nearest(states, states[suspects])[1], strict=True):
        others = near[near != row]
        offsets, changes = states[others] - states[row], outputs[others] - outputs[row]
        design = np.column_stack([offsets, np.ones(len(others))])
        plane = np.linalg.lstsq(design, changes)[0]
        usual = np.abs(design @ plane - changes).max(axis=0) + 1e-4 * outputs.std(axis=0)
        if (np.abs(plane[-1]) > _MUCH_FURTHER * usual).any() and _is_amid(offsets):
            return int(row)
    return None


def _nearest(states: Floats, places: Floats) -> tuple[Floats, Ints]:
    count = min(_NEIGHBOURS_FOR_EACH_DIMENSION * (states.shape[1] + 1), len(states))
    distances, neighbours = KDTree(states).query(places, count)
    return np.asarray(distances), np.asarray(neighbours, np.int64)


def _is_amid(offsets: Floats) -> bool:
    mean = offsets.mean(axis=0)
    spread = (offsets - mean).T @ (offsets - mean) / len(offsets)
    return bool(mean @ np.linalg.solve(spread + 1e-12 * np.eye(len(mean)), mean) < _AMID)
