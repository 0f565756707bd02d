"""A region in logged coordinates, as a box of a model's variables."""

import math
from itertools import pairwise

import numpy as np

from cautio.assumptions.coordinates import Coordinates
from cautio.assumptions.declared import Region
from cautio.errors import InvalidInputError
from cautio.numerics.arrays import Floats

Arc = tuple[float, float]


def domain_of(
    sides: Floats, space: Region | None, coordinates: Coordinates, states: Floats
) -> Region:
    """`sides` are of the coordinates and angles. A periodic variable is open, or on one arc."""
    found = sides[:, coordinates.variables[: coordinates.states]]
    for j, (start, period) in coordinates.branches.items():
        low, high = np.where(
            np.isfinite(found[:, j]), found[:, j], [start, start + period]
        ).tolist()
        arc = None if high - low > (1 - 1e-6) * period else (low, high)
        if (a := coordinates.variables[j] - coordinates.logged) >= 0:
            pair = [*coordinates.angles[a]]
            logged = np.arctan2(*states[:: len(states) // 2000 + 1, pair[::-1]].T)
            arc = _best_arc(sides[:, pair], arc, logged)
        found[:, j] = arc or (-math.inf, math.inf)
    return Region(
        *((*own, *inputs) for own, inputs in zip(found.tolist(), space or ((), ()), strict=True))
    )


def _best_arc(sides: Floats, within: Arc | None, logged: Floats) -> Arc | None:
    """Of the arcs on which the cosine and the sine are inside their sides, the best logged."""
    cuts = [sign * math.acos(c) for c in sides[:, 0].tolist() if abs(c) < 1 for sign in (-1, 1)]
    cuts += [
        x
        for s in sides[:, 1].tolist()
        if abs(s) < 1
        for x in (math.asin(s), math.pi - math.asin(s))
    ]

    def is_inside(angle: float) -> bool:
        point = math.cos(angle), math.sin(angle)
        return bool(((sides[0] <= point) & (point <= sides[1])).all())

    if not cuts and is_inside(1.0):
        return within
    first, last = within or (min(cuts, default=0.0), min(cuts, default=0.0) + math.tau)
    edges = sorted(
        {first, last, *(x for cut in cuts if (x := first + (cut - first) % math.tau) < last)}
    )
    arcs = [
        (a + 1e-9, b - 1e-9) for a, b in pairwise(edges) if b - a > 1e-8 and is_inside((a + b) / 2)
    ]
    if not arcs:
        raise InvalidInputError("No angle is inside the region.", field="region")
    low, high = max(
        arcs, key=lambda arc: np.count_nonzero((logged - arc[0]) % math.tau <= arc[1] - arc[0])
    )
    turn = math.tau * round((low + high) / 2 / math.tau)
    return low - turn, high - turn
