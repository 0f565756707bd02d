"""The program's form.

The variables come in blocks (x, s, r) with ‖x‖² ≤ s. Minimise cost·z + Σ xᵀHx/2 subject to rows

    constant + linear·z − κ·(√S − ‖p‖) ≤ 0,    S = s − 2p·x + ‖p‖² in one block.

A row touches one run of neighbouring variables, so the Newton system is banded.
"""

import math
from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.jit import inline, inner, routine

# Columns of `Program.layout`. A row's coefficients start at OFFSET, and its p follows them.
FIRST, WIDTH, OFFSET, ROOT_BLOCK = range(4)
# Columns of `Program.scalars`. SCALE is what the row was divided by, or inf if it cannot bind.
CONSTANT, KAPPA, P_NORM, SCALE = range(4)

# With |z| ≤ 1, a normalised row this slack can never bind.
_NEVER_BINDS = 8.0


class Program(NamedTuple):
    dimension: int
    cost: Floats
    hessians: Floats  # each block's H; empty if the objective is linear
    layout: Ints
    scalars: Floats
    numbers: Floats


class Solution(NamedTuple):
    z: Floats
    multipliers: Floats
    slacks: Floats
    work: float  # an estimate of nanoseconds that does not depend on the machine


@routine
def blank_program(dimension: int, blocks: int, layout: Ints, is_quadratic: bool) -> Program:
    """A program of zeros, from a layout with FIRST, WIDTH and ROOT_BLOCK filled in."""
    size = 0
    for row in range(len(layout)):
        layout[row, OFFSET] = size
        size += layout[row, WIDTH] + (dimension if layout[row, ROOT_BLOCK] >= 0 else 0)
    cost = np.zeros(blocks * (dimension + 2))
    hessians = np.zeros((blocks if is_quadratic else 0, dimension, dimension))
    return Program(dimension, cost, hessians, layout, np.zeros((len(layout), 4)), np.zeros(size))


@inline
def place(layout: Ints, row: int, first: int, stop: int, root_block: int) -> None:
    layout[row, FIRST], layout[row, WIDTH], layout[row, ROOT_BLOCK] = (
        first,
        stop - first,
        root_block,
    )


@inline
def add_linear(program: Program, row: int, variable: int, coefficient: float) -> None:
    at = program.layout[row, OFFSET] + variable - program.layout[row, FIRST]
    program.numbers[at] += coefficient


@inner
def add_square(
    program: Program,
    row: int,
    block: int,
    weight: float,
    point: Floats,
    origin: Floats,
    unit: float,
) -> None:
    """Add weight·‖state − point‖², where state = origin + unit·x. Block −1 is held at x = 0."""
    d, squared = program.dimension, 0.0
    for i in range(d):
        squared += (point[i] - origin[i]) ** 2
        if block >= 0:
            add_linear(
                program, row, block * (d + 2) + i, 2 * weight * unit * (origin[i] - point[i])
            )
    if block >= 0:
        add_linear(program, row, block * (d + 2) + d, weight * unit * unit)
    program.scalars[row, CONSTANT] += weight * squared


@inner
def subtract_distance(
    program: Program, row: int, weight: float, point: Floats, origin: Floats, unit: float
) -> None:
    """Subtract weight·‖state − point‖ in the row's ROOT_BLOCK, as in `add_square`."""
    movable, squared = program.layout[row, ROOT_BLOCK] >= 0, 0.0
    at = program.layout[row, OFFSET] + program.layout[row, WIDTH]
    for i in range(program.dimension):
        squared += (point[i] - origin[i]) ** 2
        if movable:
            program.numbers[at + i] = (point[i] - origin[i]) / unit
    program.scalars[row, CONSTANT] -= weight * math.sqrt(squared)
    if movable:
        program.scalars[row, KAPPA] = weight * unit
        program.scalars[row, P_NORM] = math.sqrt(squared) / unit


@inner
def normalise(program: Program) -> None:
    """Give every row a gradient of about unit length."""
    for row in range(len(program.layout)):
        start, width = program.layout[row, OFFSET], program.layout[row, WIDTH]
        largest = max(program.scalars[row, KAPPA], 1e-300)
        for at in range(start, start + width):
            largest = max(largest, abs(program.numbers[at]))
        squared = (program.scalars[row, KAPPA] / largest) ** 2
        for at in range(start, start + width):
            squared += (program.numbers[at] / largest) ** 2
        scale = largest * math.sqrt(max(squared, 1.0))
        for at in range(start, start + width):
            program.numbers[at] /= scale
        constant = program.scalars[row, CONSTANT] / scale
        program.scalars[row, KAPPA] /= scale
        program.scalars[row, CONSTANT] = max(constant, -_NEVER_BINDS)
        program.scalars[row, SCALE] = scale if constant > -_NEVER_BINDS else math.inf
