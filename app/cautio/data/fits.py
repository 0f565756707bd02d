"""Affine fits over tree nodes. They rule out far more rows and pairs at once than boxes do."""

import math
from typing import NamedTuple

import numpy as np

from cautio.data.tree import START, STOP, Tree, middle
from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.cores import map_on_cores
from cautio.numerics.jit import inline, kernel

# Columns of `Planes.numbers` after the slopes.
LEVEL, NORM, RESIDUAL = -3, -2, -1

# Times 2^d. With fewer rows than this, small nodes are too wide to be affine.
_DENSE_ROWS = 4096
_LEAST_PLANE_ROWS = 24
# A fit is made on about this many of a node's rows, and then measured on all.
_FITTED_ROWS_FOR_EACH_COLUMN = 12


class Fits(NamedTuple):
    """Over a node, output = level + slope·(x − centre of its box) to within `residual`."""

    slots: Ints  # for each node, its position in the arrays below, or -1 without a fit
    levels: Floats
    slopes: Floats
    norms: Floats  # of the slopes, spectral
    residuals: Floats


class Planes(NamedTuple):
    """The fits of a whole sample, in few arrays because every kernel is handed them."""

    slots: Ints  # empty if there are none
    numbers: Floats  # slot × (the successor's coordinates, then the reward) × column


NO_PLANES = Planes(np.empty(0, np.int64), np.empty((0, 0, 0)))


def is_dense(tree: Tree, root: int) -> bool:
    rows = tree.nodes[root, STOP] - tree.nodes[root, START]
    return bool(rows > _DENSE_ROWS * 2.0 ** min(tree.table.shape[1] // 2, 64))


def planes_of(tree: Tree, roots: Ints) -> Planes:
    d, dense = tree.table.shape[1] // 2, [root for root in roots.tolist() if is_dense(tree, root)]
    if not dense:
        return NO_PLANES

    def fitted(root: int) -> tuple[Ints, Floats]:
        both = [
            fit_nodes(tree, root, a, b, _LEAST_PLANE_ROWS)
            for a, b in ((d, 2 * d), (2 * d, 2 * d + 1))
        ]
        numbers = np.empty((len(both[0].norms), d + 1, d + 3))
        for fits, part in zip(both, (numbers[:, :d], numbers[:, d:]), strict=True):
            part[..., :d], part[..., LEVEL] = fits.slopes, fits.levels
            part[..., NORM], part[..., RESIDUAL] = fits.norms[:, None], fits.residuals[:, None]
        return np.flatnonzero(both[0].slots >= 0), numbers

    nodes, numbers = map(np.concatenate, zip(*map_on_cores(fitted, dense), strict=True))
    return Planes(_slots(tree, nodes), numbers)


def _slots(tree: Tree, nodes: Ints) -> Ints:
    slots = np.full(len(tree.nodes), -1)
    slots[nodes] = np.arange(len(nodes))
    return slots


def fit_nodes(tree: Tree, root: int, first: int, stop: int, least_rows: int) -> Fits:
    """Fit columns [first, stop) on each node below `root` that has `least_rows` rows."""
    d = tree.table.shape[1] // 2
    starts, stops = tree.nodes[:, START], tree.nodes[:, STOP]
    below = (starts >= starts[root]) & (stops <= stops[root])
    nodes = np.flatnonzero(below & (stops - starts >= least_rows))
    # Starting every node from the root's fit is a step of iterative refinement. An exactly
    # linear system then fits to rounding error, and passes even with no room in its constant.
    maps = _refined(tree, nodes[:1], first, np.zeros((len(nodes[:1]), stop - first, d + 1)))
    maps = _refined(tree, nodes, first, np.repeat(maps, len(nodes), axis=0))
    slopes = np.ascontiguousarray(maps[:, :, :d])
    norms = np.sqrt(np.abs(np.linalg.eigvalsh(slopes @ slopes.mT)[:, -1]))
    residuals = _residuals(tree, nodes, first, maps)
    return Fits(_slots(tree, nodes), np.ascontiguousarray(maps[:, :, d]), slopes, norms, residuals)


def no_fits(tree: Tree) -> Fits:
    slots = np.full(len(tree.nodes), -1)
    return Fits(slots, np.empty((0, 0)), np.empty((0, 0, 0)), np.empty(0), np.empty(0))


def _refined(tree: Tree, nodes: Ints, first: int, maps: Floats) -> Floats:
    gram, cross = _normal_equations(tree, nodes, first, maps)
    # Any map is valid once its residual is measured, so flat directions only need damping.
    diagonal = np.einsum("nii->ni", gram)
    diagonal += 1e-11 * diagonal + 1e-200
    return np.ascontiguousarray(maps + np.linalg.solve(gram, cross).mT)


@inline
def _place(tree: Tree, node: int, row: int, x: Floats) -> None:
    """Write a row's state as seen from the centre of a node's box, and then 1."""
    for i in range(len(x) - 1):
        x[i] = tree.table[row, i] - middle(tree.boxes, node, i)
    x[-1] = 1.0


@inline
def _miss(value: float, maps: Floats, slot: int, output: int, x: Floats) -> float:
    for i in range(len(x)):
        value -= maps[slot, output, i] * x[i]
    return value


@kernel
def _normal_equations(tree: Tree, nodes: Ints, first: int, maps: Floats) -> tuple[Floats, Floats]:
    """For what the maps leave unexplained."""
    outputs, size = maps.shape[1], maps.shape[2]
    gram, cross = np.zeros((len(nodes), size, size)), np.zeros((len(nodes), size, outputs))
    x = np.empty(size)
    for slot, node in enumerate(nodes):
        start, stop = tree.nodes[node, START], tree.nodes[node, STOP]
        for row in range(start, stop, 1 + (stop - start) // (_FITTED_ROWS_FOR_EACH_COLUMN * size)):
            _place(tree, node, row, x)
            for i in range(size):
                for j in range(size):
                    gram[slot, i, j] += x[i] * x[j]
            for j in range(outputs):
                miss = _miss(tree.table[row, first + j], maps, slot, j, x)
                for i in range(size):
                    cross[slot, i, j] += x[i] * miss
    return gram, cross


@kernel
def _residuals(tree: Tree, nodes: Ints, first: int, maps: Floats) -> Floats:
    residuals, x = np.zeros(len(nodes)), np.empty(maps.shape[2])
    for slot, node in enumerate(nodes):
        largest = 0.0
        for row in range(tree.nodes[node, START], tree.nodes[node, STOP]):
            _place(tree, node, row, x)
            squared = 0.0
            for j in range(maps.shape[1]):
                squared += _miss(tree.table[row, first + j], maps, slot, j, x) ** 2
            largest = max(largest, squared) if squared < math.inf else math.inf
        residuals[slot] = math.sqrt(largest)
    return residuals
