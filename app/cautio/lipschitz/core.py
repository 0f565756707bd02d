"""One cone that lies below a whole set of them, and so rules transitions out at a glance.

On an isometry every ball touches the true state, and boxes around the balls prune little. The
true state can then be found from the balls as a position is from satellites.
"""

import math

import numpy as np

from cautio.data.tree import squared_distance
from cautio.numerics.arrays import ROUNDOFF, Floats, copy_into
from cautio.numerics.conic.banded import add_outer, add_scaled, factorise, substitute
from cautio.numerics.jit import inner, routine


@routine
def core_of(points: Floats, costs: Floats, slope: float) -> tuple[Floats, float]:
    """An apex z and a cost c with c + slope·‖x − z‖ ≤ costs[j] + slope·‖x − points[j]‖ always."""
    cheapest = 0
    for j in range(len(costs)):
        cheapest = j if costs[j] < costs[cheapest] else cheapest
    apex = points[cheapest].copy()
    cost = _cost_at(points, costs, slope, apex)
    if len(costs) >= 16 * (len(apex) + 2) and slope > 0.0:
        located = _locate(points, costs, slope)
        located_cost = _cost_at(points, costs, slope, located)
        if located_cost > cost:
            return located, located_cost
    return apex, cost


@routine
def _locate(points: Floats, costs: Floats, slope: float) -> Floats:
    d = points.shape[1]
    size, apex = d + 2, np.empty(d)
    copy_into(apex, points[0])
    # ‖z − p‖² = (radius − c/slope)² is linear in z, c and one more unknown. Any z is valid.
    matrix, unknowns, row = np.zeros((size + 1) * size), np.zeros(size), np.empty(size)
    for j in range(0, len(costs), len(costs) // (8 * size)):
        radius = (costs[j] - costs[0]) / slope
        for i in range(d):
            row[i] = 2.0 * (points[j, i] - apex[i])
        row[d], row[d + 1] = radius, 1.0
        add_outer(matrix, size - 1, 0, 1.0, row, 0, size)
        add_scaled(unknowns, 0, squared_distance(apex, points, j, 0) - radius**2, row, 0, size)
    factorise(matrix, size - 1, size)
    substitute(matrix, size - 1, unknowns)
    add_scaled(apex, 0, 1.0, unknowns, 0, d)
    return apex


@inner
def _cost_at(points: Floats, costs: Floats, slope: float, apex: Floats) -> float:
    cost, magnitude = math.inf, 0.0
    for j in range(len(costs)):
        drop = slope * math.sqrt(squared_distance(apex, points, j, 0))
        cost, magnitude = min(cost, costs[j] - drop), magnitude + drop / len(costs)
    if not math.isfinite(magnitude):
        return -math.inf
    # A drop errs by d/2 + 3 roundoffs, and there is room for drops well above their mean.
    return cost - 4 * (len(apex) + 2) * ROUNDOFF * magnitude
