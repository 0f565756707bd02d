"""Mehrotra's predictor–corrector method. Its answer is only a proposal for a certificate."""

import math
from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats, copy_into
from cautio.numerics.conic.banded import add_outer, add_scaled, dot, factorise, substitute
from cautio.numerics.conic.lorentz import (
    DU,
    DV,
    ROWS,
    SPARE,
    TARGET,
    U,
    V,
    add_curvature,
    add_projected,
    aim,
    embed,
    follow,
    product,
    urgency,
)
from cautio.numerics.conic.program import (
    CONSTANT,
    FIRST,
    KAPPA,
    OFFSET,
    P_NORM,
    ROOT_BLOCK,
    WIDTH,
    Program,
    Solution,
)
from cautio.numerics.deadlines import Deadline, expired
from cautio.numerics.jit import inner, routine

_MOST_ITERATIONS = 80
# Columns of `_Iterate.rows`: slack w, multiplier y, their directions, the row's value c, and the
# value that w·y aims for.
_W, _Y, _DW, _DY, _C, _AIM = range(6)


class _Iterate(NamedTuple):
    z: Floats
    dz: Floats
    slope: Floats  # of the objective
    rows: Floats
    cones: Floats
    gradients: Floats  # laid out like Program.numbers
    matrix: Floats
    band: int


@routine
def minimise(program: Program, tolerance: float, cutoff: float, deadline: Deadline) -> Solution:
    """Solve to `tolerance`, or until the minimum is known to pass `cutoff`.

    Short of that it returns the iterate with the best dual value. An infeasible program passes
    any cutoff.
    """
    d, size, count = program.dimension, len(program.cost), len(program.layout)
    band, iteration_work = d + 1, 0.0
    for row in range(count):
        width = program.layout[row, WIDTH]
        band = max(band, width - 1)
        iteration_work += 30.0 + width * (8.0 + 0.15 * width)
    iteration_work += size * (60.0 + band * (6.0 + 0.2 * band))
    it = _Iterate(
        np.zeros(size),
        np.zeros(size),
        np.zeros(size),
        np.zeros((count, 6)),
        np.zeros((size // (d + 2), ROWS, d + 3)),
        np.zeros(len(program.numbers)),
        np.zeros((size + 1) * (band + 1)),
        band,
    )
    z, multipliers, slacks = np.zeros(size), np.zeros(count), np.zeros(count)
    _start(program, it)
    best, iterations = -math.inf, 0
    while iterations < _MOST_ITERATIONS:
        iterations += 1
        _linearise(program, it)
        gap, residual, dual = _progress(program, it)
        converged = gap <= tolerance and residual <= tolerance
        if converged or dual > best:
            best = dual
            copy_into(z, it.z)
            for row in range(count):
                multipliers[row], slacks[row] = it.rows[row, _Y], -it.rows[row, _C]
        if converged or dual >= cutoff or expired(deadline) or not _step(program, it, gap):
            break
    return Solution(z, multipliers, slacks, iterations * iteration_work)


@inner
def _start(program: Program, it: _Iterate) -> None:
    d = program.dimension
    centre = 0.5 / (len(it.rows) + len(it.cones))
    for block in range(len(it.cones)):
        it.z[block * (d + 2) + d], it.z[block * (d + 2) + d + 1] = 0.25, 0.25
        it.cones[block, V, 0], it.cones[block, V, 1] = 2.5 * centre, 1.5 * centre
    for row in range(len(it.rows)):
        it.rows[row, _W] = max(-program.scalars[row, CONSTANT], 0.3)
        it.rows[row, _Y] = centre / it.rows[row, _W]


@inner
def _linearise(program: Program, it: _Iterate) -> None:
    """Evaluate each row and its gradient, and sum the rows' part of the Newton matrix."""
    d, z, numbers = program.dimension, it.z, program.numbers
    it.matrix.fill(0.0)
    copy_into(it.gradients, numbers)
    copy_into(it.slope, program.cost)
    for block in range(len(program.hessians)):
        x = block * (d + 2)
        for i in range(d):
            it.slope[x + i] += dot(program.hessians[block, i], 0, z, x, d)
            add_scaled(
                it.matrix, (x + i + 1) * it.band + x, 1.0, program.hessians[block, i], 0, i + 1
            )
    for block in range(len(it.cones)):
        embed(it.cones[block], U, z, block * (d + 2), 1.0)
    for row in range(len(it.rows)):
        first, width = program.layout[row, FIRST], program.layout[row, WIDTH]
        at, block = program.layout[row, OFFSET], program.layout[row, ROOT_BLOCK]
        value = program.scalars[row, CONSTANT] + dot(numbers, at, z, first, width)
        if block >= 0:
            x, p, spare = block * (d + 2), at + width, it.cones[block, SPARE]
            kappa, p_norm = program.scalars[row, KAPPA], program.scalars[row, P_NORM]
            change = z[x + d] - 2.0 * dot(numbers, p, z, x, d)
            root = math.sqrt(max(change + p_norm * p_norm, 1e-18))
            value -= kappa * change / (root + p_norm)
            for i in range(d):
                spare[i] = -numbers[p + i] / root
            spare[d] = 0.5 / root
            add_scaled(it.gradients, at + x - first, -kappa, spare, 0, d + 1)
            if kappa > 1e-9 * root:
                add_outer(it.matrix, it.band, x, it.rows[row, _Y] * kappa / root, spare, 0, d + 1)
        it.rows[row, _C] = value
        pressure = it.rows[row, _Y] / it.rows[row, _W]
        add_outer(it.matrix, it.band, first, pressure, it.gradients, at, width)


@inner
def _progress(program: Program, it: _Iterate) -> tuple[float, float, float]:
    """The complementarity gap, the largest residual, and a lower estimate of the minimum."""
    stationarity, size = it.dz, len(it.z)
    dual = 0.5 * (dot(program.cost, 0, it.z, 0, size) + dot(it.slope, 0, it.z, 0, size))
    copy_into(stationarity, it.slope)
    gap, residual, priced = 0.0, 0.0, 0.0
    for row in range(len(it.rows)):
        w, y, c = it.rows[row, _W], it.rows[row, _Y], it.rows[row, _C]
        first, width = program.layout[row, FIRST], program.layout[row, WIDTH]
        add_scaled(stationarity, first, y, it.gradients, program.layout[row, OFFSET], width)
        gap, dual, priced = gap + w * y, dual + y * c, priced + y * (c + w)
        residual = max(residual, c)
    for block in range(len(it.cones)):
        add_projected(stationarity, block * (program.dimension + 2), -1.0, it.cones[block], V)
        paired = product(it.cones[block], U, V)
        gap, dual = gap + paired, dual - paired
    doubt = 0.0
    for i in range(len(it.z)):
        doubt += abs(stationarity[i]) * (1.0 + abs(it.z[i]))
    return gap, max(residual, max(doubt, abs(priced))), dual - doubt


@inner
def _step(program: Program, it: _Iterate, gap: float) -> bool:
    """One predictor and one corrector. False when rounding leaves no way forward."""
    rows, cones = it.rows, it.cones
    for block in range(len(cones)):
        add_curvature(cones[block], it.matrix, it.band, block * (program.dimension + 2))
        cones[block, TARGET].fill(0.0)
    factorise(it.matrix, it.band, len(it.z))
    for row in range(len(rows)):
        rows[row, _AIM] = 0.0
    blocked = 1.0 - min(_direction(program, it), 1.0)

    centre = max(blocked**3, 1e-4) * gap / (len(rows) + len(cones))
    for row in range(len(rows)):
        rows[row, _AIM] = centre - rows[row, _DW] * rows[row, _DY]
    for block in range(len(cones)):
        aim(cones[block], centre)
    length = min((0.995 - 0.1 * blocked) * _direction(program, it), 1.0)
    if not (length > 1e-7 and math.isfinite(dot(it.dz, 0, it.dz, 0, len(it.dz)))):
        return False

    add_scaled(it.z, 0, length, it.dz, 0, len(it.z))
    for row in range(len(rows)):
        rows[row, _W] += length * rows[row, _DW]
        rows[row, _Y] += length * rows[row, _DY]
    for block in range(len(cones)):
        add_scaled(cones[block, V], 0, length, cones[block, DV], 0, program.dimension + 2)
    return True


@inner
def _direction(program: Program, it: _Iterate) -> float:
    """Newton's direction towards the aims, and the longest step that stays interior."""
    rows, dz, layout, block_size = it.rows, it.dz, program.layout, program.dimension + 2
    for i in range(len(dz)):
        dz[i] = -it.slope[i]
    for row in range(len(rows)):
        w, y = rows[row, _W], rows[row, _Y]
        pull = -(rows[row, _AIM] + y * (rows[row, _C] + w)) / w
        add_scaled(
            dz, layout[row, FIRST], pull, it.gradients, layout[row, OFFSET], layout[row, WIDTH]
        )
    for block in range(len(it.cones)):
        add_projected(dz, block * block_size, 1.0, it.cones[block], TARGET)
    substitute(it.matrix, it.band, dz)

    most_urgent = 1e-3
    for row in range(len(rows)):
        w, y = rows[row, _W], rows[row, _Y]
        change = dot(it.gradients, layout[row, OFFSET], dz, layout[row, FIRST], layout[row, WIDTH])
        dw = -(rows[row, _C] + w + change)
        dy = (rows[row, _AIM] - y * dw) / w - y
        rows[row, _DW], rows[row, _DY] = dw, dy
        most_urgent = max(most_urgent, max(-dw / w, -dy / y))
    for block in range(len(it.cones)):
        cone = it.cones[block]
        embed(cone, DU, dz, block * block_size, 0.0)
        follow(cone)
        most_urgent = max(most_urgent, max(urgency(cone, U, DU), urgency(cone, V, DV)))
    return 1.0 / most_urgent
