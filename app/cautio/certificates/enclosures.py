"""Where a guarantee places the state at each step, in the data's own units."""

import numpy as np
from typing_extensions import TypedDict

from cautio.data.sample import Sample
from cautio.lipschitz.problem import Problem
from cautio.lipschitz.scan import distances_to_data
from cautio.numerics.arrays import Floats
from cautio.numerics.jit import kernel
from cautio.reachability.curvature.enclosure import norm_above
from cautio.reachability.guarantee import Guarantee


class Enclosure(TypedDict):
    """The state is between `low` and `high`, and within `radius` (in scaled units) of `centre`."""

    low: list[float]
    high: list[float]
    centre: list[float]
    radius: float
    distance_to_data: float


def path_of(found: Guarantee) -> tuple[Floats, Floats]:
    """The centres of the enclosures, and their half-widths and radii, in scaled units."""
    if trace := found.trace:
        return trace.centres[: len(trace.returns)], trace.sizes[: len(trace.returns)]
    return found.first_order.chain.centres, found.first_order.chain.sizes


def enclosures_of(sample: Sample, problem: Problem, found: Guarantee) -> list[Enclosure]:
    corners, sizes = _unscaled(problem, *path_of(found), np.array(sample.scope.scale or ()))
    return [
        {"low": low, "high": high, "centre": centre, "radius": radius, "distance_to_data": distance}
        for (low, centre, high), (radius, distance) in zip(
            corners.tolist(), sizes.tolist(), strict=True
        )
    ]


@kernel
def _unscaled(
    problem: Problem, centres: Floats, sizes: Floats, scale: Floats
) -> tuple[Floats, Floats]:
    """Each step's low corner, centre and high corner; and its radius and distance to the data."""
    steps, d = centres.shape
    corners, lengths = np.empty((steps, 3, d)), np.empty((steps, 2))
    distances = distances_to_data(problem, centres)
    # Scaling, scaling back and adding the width take four roundoffs, and 1e-15 is nine. A point in
    # its own units is exact.
    extra = 1e-15 if len(scale) else 0.0
    for t in range(steps):
        for i in range(d):
            unit = scale[i] if len(scale) else 1.0
            centre, half = centres[t, i] * unit, sizes[t, i] * unit
            half += (1e-15 if sizes[t, d] else extra) * (half + abs(centre))
            corners[t, 0, i], corners[t, 1, i], corners[t, 2, i] = (
                centre - half,
                centre,
                centre + half,
            )
        lengths[t, 0], lengths[t, 1] = sizes[t, d] + extra * norm_above(centres[t]), distances[t]
    return corners, lengths
