"""One cone that lies below a whole set of them, and so rules transitions out at a glance.

On an isometry every ball touches the true state, and boxes around the balls prune little. The
true state can then be found from the balls as a position is from satellites.
"""

import math

import numpy as np

from cautio.bounds.conic.banded import add_outer, add_scaled, factorise, substitute
from cautio.compiled import ROUNDOFF, Floats
from cautio.jit import routine
from cautio.transitions.tree import squared_distance


@routine
def core_of(points: Floats, costs: Floats, slope: float) -> tuple[Floats, float]:
    """An apex z and a cost c with c + slope·‖x − z‖ ≤ costs[j] + slope·‖x − points[j]‖ always."""
    d = points.shape[1]
    size, apex = d + 2, points[0].copy()
    if len(costs) < 16 * size or not slope > 0.0:
        return apex, -math.inf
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

    cost, magnitude = math.inf, 0.0
    for j in range(len(costs)):
        drop = slope * math.sqrt(squared_distance(apex, points, j, 0))
        cost, magnitude = min(cost, costs[j] - drop), magnitude + drop / len(costs)
    if not math.isfinite(magnitude):
        return points[0].copy(), -math.inf
    return apex, cost - 4 * size * ROUNDOFF * magnitude
