"""Affine fits of an output over tree nodes, with which the audit passes many pairs at once."""

import math
from typing import NamedTuple

import numpy as np

from cautio.compiled import Floats, Ints
from cautio.jit import kernel
from cautio.transitions.tree import HIGH, LOW, START, STOP, Tree


class Fits(NamedTuple):
    """Over a node, output = level + slope·(x − centre of its box) to within `residual`."""

    slots: Ints  # for each node, its position in the arrays below, or -1 without a fit
    levels: Floats
    slopes: Floats
    norms: Floats  # of the slopes, spectral
    residuals: Floats


def fit_nodes(tree: Tree, root: int, first: int, stop: int, least_rows: int) -> Fits:
    """Fit columns [first, stop) on each node below `root` that has `least_rows` rows."""
    d = tree.table.shape[1] // 2
    starts, stops = tree.nodes[:, START], tree.nodes[:, STOP]
    below = (starts >= starts[root]) & (stops <= stops[root])
    nodes = np.flatnonzero(below & (stops - starts >= least_rows))
    slots = np.full(len(tree.nodes), -1)
    slots[nodes] = np.arange(len(nodes))
    # Starting every node from the root's fit is a step of iterative refinement. An exactly
    # linear system then fits to rounding error, and passes even with no room in its constant.
    maps = _refined(tree, nodes[:1], first, np.zeros((len(nodes[:1]), stop - first, d + 1)))
    maps = _refined(tree, nodes, first, np.repeat(maps, len(nodes), axis=0))
    slopes = np.ascontiguousarray(maps[:, :, :d])
    norms = np.sqrt(np.abs(np.linalg.eigvalsh(slopes @ slopes.mT)[:, -1]))
    residuals = _moments(tree, nodes, first, maps)[2]
    return Fits(slots, np.ascontiguousarray(maps[:, :, d]), slopes, norms, residuals)


def no_fits(tree: Tree) -> Fits:
    slots = np.full(len(tree.nodes), -1)
    return Fits(slots, np.empty((0, 0)), np.empty((0, 0, 0)), np.empty(0), np.empty(0))


def _refined(tree: Tree, nodes: Ints, first: int, maps: Floats) -> Floats:
    gram, cross, _ = _moments(tree, nodes, first, maps)
    # Any map is valid once its residual is measured, so flat directions only need damping.
    diagonal = np.einsum("nii->ni", gram)
    diagonal += 1e-11 * diagonal + 1e-200
    return np.ascontiguousarray(maps + np.linalg.solve(gram, cross).mT)


@kernel
def _moments(tree: Tree, nodes: Ints, first: int, maps: Floats) -> tuple[Floats, Floats, Floats]:
    """The normal equations of what the maps leave unexplained, and its largest norm."""
    table, boxes = tree.table, tree.boxes
    outputs, size = maps.shape[1], maps.shape[2]
    gram, cross = np.zeros((len(nodes), size, size)), np.zeros((len(nodes), size, outputs))
    residuals, x = np.zeros(len(nodes)), np.empty(size)
    x[size - 1] = 1.0
    for slot in range(len(nodes)):
        node, largest = nodes[slot], 0.0
        for row in range(tree.nodes[node, START], tree.nodes[node, STOP]):
            for i in range(size - 1):
                x[i] = table[row, i] - 0.5 * (boxes[node, LOW, i] + boxes[node, HIGH, i])
            for i in range(size):
                for j in range(size):
                    gram[slot, i, j] += x[i] * x[j]
            squared = 0.0
            for j in range(outputs):
                miss = table[row, first + j]
                for i in range(size):
                    miss -= maps[slot, j, i] * x[i]
                for i in range(size):
                    cross[slot, i, j] += x[i] * miss
                squared += miss * miss
            largest = max(largest, squared) if squared < math.inf else math.inf
        residuals[slot] = math.sqrt(largest)
    return gram, cross, residuals
