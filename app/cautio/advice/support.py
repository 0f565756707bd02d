"""The places that a set of logged states has not seen: beyond its hull, and in its holes."""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull, KDTree, QhullError

from cautio.advice.boxes import Obstacles, balls, half_spaces, joined
from cautio.compiled import Floats

_MOST_LEVELS, _LEAST_LEVEL_SHARE = 8, 0.02
_PROBES = 600
# A hole would hold this many states if they were spread evenly. A thousand evenly spread states
# leave such a gap by chance in under 1% of logs. Its radius is at least this share of the span.
_MISSING_STATES, _LEAST_HOLE = 12, 0.02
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
    for pair in combinations(np.flatnonzero(squares.max(axis=0) <= 1 + _OFF_CIRCLE).tolist(), 2):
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


def has_all_levels(states: Floats, everywhere: Floats, geometry: Geometry) -> bool:
    """Whether these states show each of the log's levels, and each pair of two coordinates'."""
    counts = {i: len(np.unique(everywhere[:, i])) for i in geometry.levels}
    return all(
        len(np.unique(states[:, pair], axis=0)) == math.prod(counts[i] for i in pair)
        for pair in combinations(counts, min(len(counts), 2))
        if pair
    )


def unseen(points: Floats, geometry: Geometry, *, jointly: bool) -> Obstacles | None:
    """`points` are in the unit cube. None if they are flat, and so hold no box.

    Unless `jointly`, each coordinate is judged alone. A box inside the hull is clear of every cliff
    that has all the points on its convex side.
    """
    points, d = np.unique(points, axis=0), points.shape[1]
    plain = [i for i in range(d) if not any(i in pair for pair in geometry.circles)]
    axes = [*((i,) for i in plain), *geometry.circles]
    limits = np.concatenate([points.max(axis=0), -points.min(axis=0)])
    try:
        hulls = [_hull(points, columns) for columns in _views(plain)]
    except QhullError:
        return None
    outside = joined([half_spaces(np.vstack([np.eye(d), -np.eye(d)]), limits), *hulls * jointly])
    views = [[axis] for axis in axes]
    if jointly:
        views += map(list, combinations(axes, 2) if len(axes) <= 8 else ())
        views += [axes] if 2 < len(axes) <= 4 else []
    return joined([outside, *(_holes(points, view, geometry) for view in views)])


def _views(columns: list[int]) -> list[list[int]]:
    """A hull has too many facets beyond four dimensions, so there its shadows stand in for it."""
    size = len(columns) if len(columns) <= 4 else 3 if len(columns) <= 6 else 2
    return list(map(list, combinations(columns, size))) if size > 1 else []


def _hull(points: Floats, columns: list[int]) -> Obstacles:
    facets = ConvexHull(points[:, columns]).equations
    normals = np.zeros((len(facets), points.shape[1]))
    normals[:, columns] = facets[:, :-1]
    return half_spaces(normals, -facets[:, -1])


def _holes(points: Floats, axes: list[tuple[int, ...]], geometry: Geometry) -> Obstacles:
    """Empty balls in these axes. Each reaches to the nearest point, since a cliff may too."""
    rng, columns, k = np.random.default_rng(0), [i for axis in axes for i in axis], len(axes)
    probes = np.full((k * _PROBES, points.shape[1]), math.nan)
    for axis in map(list, axes):
        if len(axis) == 1:
            probes[:, axis] = rng.uniform(0, 1, (len(probes), 1))
        else:
            angles = rng.uniform(-math.pi, math.pi, len(probes))
            on_circle = np.column_stack([np.cos(angles), np.sin(angles)])
            probes[:, axis] = (on_circle - geometry.origin[axis]) / geometry.span[axis]
    seen = np.unique(points[:, columns], axis=0)
    is_among = (probes[:, columns] >= seen.min(axis=0)) & (probes[:, columns] <= seen.max(axis=0))
    probes = probes[is_among.all(axis=1)]
    if 1 < k == len(columns):
        hull = _hull(points, columns)
        probes = probes[(np.nan_to_num(probes) @ hull.normals.T <= hull.offsets).all(axis=1)]
    # A circle is π times as long as its diameter.
    volume = math.pi ** (len(columns) - k) * _MISSING_STATES / len(seen)
    least = (volume * math.gamma(k / 2 + 1)) ** (1 / k) / math.sqrt(math.pi)
    tree = KDTree(seen)
    radii = np.asarray(tree.query(probes[:, columns])[0])
    probes, radii = (found[radii > max(least, _LEAST_HOLE)] for found in (probes, radii))
    # The thin fringe of a cloud is no hole: a shell of twice the ball's volume is nearly empty too.
    around = tree.query_ball_point(probes[:, columns], 3 ** (1 / k) * radii, return_length=True)
    is_hole = np.asarray(around) >= _MISSING_STATES
    return balls(probes[is_hole], radii[is_hole])
