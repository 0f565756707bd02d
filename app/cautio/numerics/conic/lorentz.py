"""The cone of one block, with Nesterov–Todd scaling.

‖x‖² ≤ s says that u = ((s + 1)/2, (s − 1)/2, x) has u₀ ≥ ‖u₁…‖. Its multiplier is v. The
scaling W, with W·v = W⁻¹·u = λ, is held as a unit vector w and a factor η. J = diag(1, −1, …).
"""

import math

from cautio.numerics.arrays import Floats
from cautio.numerics.conic.banded import add_outer
from cautio.numerics.jit import inline, inner

# Rows of a block's working array. Its last column holds η, in row W.
U, V, W, LAMBDA, DU, DV, TARGET, SPARE = range(8)
ROWS = 8


@inline
def _tail(cone: Floats, a: int, b: int) -> float:
    total = 0.0
    for i in range(1, cone.shape[1] - 1):
        total += cone[a, i] * cone[b, i]
    return total


@inline
def _lorentz(cone: Floats, a: int, b: int) -> float:
    return float(cone[a, 0] * cone[b, 0] - _tail(cone, a, b))


@inline
def product(cone: Floats, a: int, b: int) -> float:
    return float(cone[a, 0] * cone[b, 0] + _tail(cone, a, b))


@inline
def embed(cone: Floats, row: int, z: Floats, first: int, one: float) -> None:
    """Write a block of z as a cone vector. `one` is 1 for a point and 0 for a direction."""
    d = cone.shape[1] - 3
    cone[row, 0], cone[row, 1] = 0.5 * (z[first + d] + one), 0.5 * (z[first + d] - one)
    for i in range(d):
        cone[row, 2 + i] = z[first + i]


@inline
def add_projected(z: Floats, first: int, factor: float, cone: Floats, row: int) -> None:
    """The transpose of `embed`."""
    d = cone.shape[1] - 3
    z[first + d] += 0.5 * factor * (cone[row, 0] + cone[row, 1])
    for i in range(d):
        z[first + i] += factor * cone[row, 2 + i]


@inner
def _scale(cone: Floats, target: int, source: int, power: float) -> None:
    """Apply W (power 1) or its inverse (power −1)."""
    eta = cone[W, -1] if power > 0 else 1.0 / cone[W, -1]
    along, head = power * _tail(cone, W, source), cone[source, 0]
    shift = power * (head + along / (1.0 + cone[W, 0]))
    cone[target, 0] = eta * (cone[W, 0] * head + along)
    for i in range(1, cone.shape[1] - 1):
        cone[target, i] = eta * (cone[source, i] + shift * cone[W, i])


@inner
def add_curvature(cone: Floats, matrix: Floats, band: int, first: int) -> None:
    """Find the scaling at (u, v) and add W⁻² = (2·Jw·wᵀJ − J)/η² to the Newton matrix."""
    d = cone.shape[1] - 3
    u_size, v_size = math.sqrt(_lorentz(cone, U, U)), math.sqrt(_lorentz(cone, V, V))
    norm = math.sqrt(2.0 + 2.0 * product(cone, U, V) / (u_size * v_size))
    from_u, from_v = 1.0 / (u_size * norm), 1.0 / (v_size * norm)
    cone[W, 0] = from_u * cone[U, 0] + from_v * cone[V, 0]
    for i in range(1, d + 2):
        cone[W, i] = from_u * cone[U, i] - from_v * cone[V, i]
    cone[W, -1] = math.sqrt(u_size / v_size)
    _scale(cone, LAMBDA, V, 1.0)

    for i in range(d):
        cone[SPARE, i] = -cone[W, 2 + i]
        matrix[(first + i + 1) * band + first + i] += v_size / u_size
    cone[SPARE, d] = 0.5 * (cone[W, 0] - cone[W, 1])
    add_outer(matrix, band, first, 2.0 * v_size / u_size, cone[SPARE], 0, d + 1)


@inner
def aim(cone: Floats, centre: float) -> None:
    """Mehrotra's corrector: TARGET = W⁻¹·(λ ∖ (centre·e − W⁻¹du ∘ W·dv)). Spoils DU and DV."""
    _scale(cone, DU, DU, -1.0)
    _scale(cone, DV, DV, 1.0)
    cone[SPARE, 0] = centre - product(cone, DU, DV)
    for i in range(1, cone.shape[1] - 1):
        cone[SPARE, i] = -cone[DU, 0] * cone[DV, i] - cone[DV, 0] * cone[DU, i]
    head = _lorentz(cone, LAMBDA, SPARE) / _lorentz(cone, LAMBDA, LAMBDA)
    cone[SPARE, 0] = head
    for i in range(1, cone.shape[1] - 1):
        cone[SPARE, i] = (cone[SPARE, i] - head * cone[LAMBDA, i]) / cone[LAMBDA, 0]
    _scale(cone, TARGET, SPARE, -1.0)


@inner
def follow(cone: Floats) -> None:
    """The multiplier's direction that goes with DU: dv = TARGET − v − W⁻²·du."""
    inverse, along = 1.0 / cone[W, -1] ** 2, 2.0 * _lorentz(cone, W, DU)
    cone[DV, 0] = cone[TARGET, 0] - cone[V, 0] - inverse * (along * cone[W, 0] - cone[DU, 0])
    for i in range(1, cone.shape[1] - 1):
        cone[DV, i] = cone[TARGET, i] - cone[V, i] - inverse * (cone[DU, i] - along * cone[W, i])


@inner
def urgency(cone: Floats, point: int, direction: int) -> float:
    """The reciprocal of the longest step that stays in the cone; at most 0 if none leaves it."""
    a, b = _lorentz(cone, direction, direction), _lorentz(cone, point, direction)
    c = _lorentz(cone, point, point)
    return (math.sqrt(max(b * b - a * c, 0.0)) - b) / c
