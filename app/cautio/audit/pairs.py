"""The worst pair of one action's transitions, found without visiting most pairs."""

import math
from typing import NamedTuple

import numpy as np

from cautio.audit.prefilter import Prefilter, has_doubts, load, new_prefilter
from cautio.data.fits import Fits
from cautio.data.tree import (
    HIGH,
    LOW,
    RIGHT,
    START,
    STOP,
    Tree,
    half_width,
    middle,
    squared_distance,
    squared_gap,
    squared_reach,
)
from cautio.numerics.arrays import Floats
from cautio.numerics.deadlines import Deadline, overdue
from cautio.numerics.jit import inline, inner, kernel


class PairTest(NamedTuple):
    """‖Δoutput‖ ≤ lipschitz·(‖Δx‖ + state_slack) + slack, for the columns [first, stop)."""

    first: int
    stop: int
    lipschitz: float
    state_slack: float
    slack: float


class WorstPair(NamedTuple):
    test: PairTest  # loosened until every pair passes
    row: int  # with `other`, the pair that loosened it last; -1 if none did
    other: int
    finished: bool


@kernel
def loosen(
    tree: Tree,
    root: int,
    fits: Fits,
    test: PairTest,
    by_constant: bool,
    block_rows: int,
    deadline: Deadline,
) -> WorstPair:
    """Raise the test's constant, or else its slack, just until all pairs below `root` pass."""
    nodes = tree.nodes
    worst = WorstPair(test, -1, -1, True)
    prefilter = new_prefilter(block_rows, tree.table.shape[1] // 2 + test.stop - test.first)
    stack = np.empty((512, 2), np.int64)
    stack[0, 0], stack[0, 1] = root, root
    # A block costs in proportion to the width of a row.
    depth, blocks, period = 1, 0, 1 + 320 // tree.table.shape[1]
    while depth > 0:
        depth -= 1
        a, b = stack[depth, 0], stack[depth, 1]
        if _all_pass(tree, fits, worst.test, a, b):
            continue
        if nodes[a, STOP] - nodes[a, START] < nodes[b, STOP] - nodes[b, START]:
            a, b = b, a
        if nodes[a, STOP] - nodes[a, START] <= block_rows:
            worst = _compare_blocks(tree, a, b, worst, by_constant, prefilter)
            blocks += 1
            if blocks % period == 0 and overdue(deadline):
                return WorstPair(worst.test, worst.row, worst.other, False)
            continue
        left, right = a + 1, nodes[a, RIGHT]
        stack[depth, 0], stack[depth, 1] = left, (right if a == b else b)
        stack[depth + 1, 0], stack[depth + 1, 1] = right, (right if a == b else b)
        depth += 2
        if a == b:
            stack[depth, 0], stack[depth, 1] = left, left
            depth += 1
    return worst


@inline
def _allowed(test: PairTest, distance: float) -> float:
    return test.lipschitz * (distance + test.state_slack) + test.slack


@inner
def _all_pass(tree: Tree, fits: Fits, test: PairTest, a: int, b: int) -> bool:
    boxes, first, stop = tree.boxes, test.first, test.stop
    d = boxes.shape[2] // 2
    low, high = boxes[a, LOW], boxes[a, HIGH]
    nearest = math.sqrt(squared_gap(low[:d], high[:d], boxes, b, 0))
    spread = math.sqrt(squared_reach(low[first:stop], high[first:stop], boxes, b, first))
    if spread <= _allowed(test, nearest):
        return True
    if fits.slots[a] < 0 or fits.slots[b] < 0:
        return False
    gain = 0.5 * (fits.norms[fits.slots[a]] + fits.norms[fits.slots[b]])
    distance = nearest
    if gain > test.lipschitz:
        distance = math.sqrt(squared_reach(low[:d], high[:d], boxes, b, 0))
    if gain * distance + _misfit(boxes, fits, a, b) <= _allowed(test, distance):
        return True
    return nearest > 0.0 and _excess_along(boxes, fits, test, a, b) <= 0.0


@inner
def _excess_along(boxes: Floats, fits: Fits, test: PairTest, a: int, b: int) -> float:
    """A limit on ‖Δoutput‖ − allowed over pairs from two separate nodes.

    It expands both norms along the line between the nodes, so it gains from a system that is
    steep only in other directions.
    """
    p, q, (outputs, d) = fits.slots[a], fits.slots[b], fits.slopes.shape[1:]
    change, apart = math.sqrt(squared_distance(fits.levels[p], fits.levels, q, 0)), 0.0
    for i in range(d):
        apart += (middle(boxes, a, i) - middle(boxes, b, i)) ** 2
    apart, reach = math.sqrt(apart), 0.0
    for node, slot in ((a, p), (b, q)):
        squared = 0.0
        for j in range(outputs):
            sway = 0.0
            for i in range(d):
                sway += abs(fits.slopes[slot, j, i]) * half_width(boxes, node, i)
            squared += sway * sway
        radius = 0.0
        for i in range(d):
            radius += half_width(boxes, node, i) ** 2
        reach += min(math.sqrt(squared), fits.norms[slot] * math.sqrt(radius))
    # ‖z‖ ≤ (‖z‖²/τ + τ)/2 for any τ. One output needs no such limit once its sign is known.
    is_signed = outputs == 1 and change > reach
    tau = change if is_signed else math.sqrt(change**2 + reach**2)
    total = change if is_signed else tau
    for node, slot in ((a, p), (b, q)):
        for i in range(d):
            trend = -test.lipschitz * (middle(boxes, a, i) - middle(boxes, b, i)) / apart
            for j in range(outputs):
                trend += (fits.levels[p, j] - fits.levels[q, j]) * fits.slopes[slot, j, i] / tau
            total += abs(trend) * half_width(boxes, node, i)
    return float(total + fits.residuals[p] + fits.residuals[q] - _allowed(test, apart))


@inner
def _misfit(boxes: Floats, fits: Fits, a: int, b: int) -> float:
    """A limit on ‖Δoutput − AΔx‖ over pairs from two nodes, A being their mean slope."""
    p, q = fits.slots[a], fits.slots[b]
    offset, twist = 0.0, 0.0
    for j in range(fits.slopes.shape[1]):
        miss, bend = fits.levels[p, j] - fits.levels[q, j], 0.0
        for i in range(fits.slopes.shape[2]):
            step = middle(boxes, a, i) - middle(boxes, b, i)
            widths = half_width(boxes, a, i) + half_width(boxes, b, i)
            miss -= 0.5 * (fits.slopes[p, j, i] + fits.slopes[q, j, i]) * step
            bend += 0.5 * abs(fits.slopes[p, j, i] - fits.slopes[q, j, i]) * widths
        offset += miss * miss
        twist += bend * bend
    return float(math.sqrt(offset) + math.sqrt(twist) + fits.residuals[p] + fits.residuals[q])


@inner
def _compare_blocks(
    tree: Tree, a: int, b: int, worst: WorstPair, by_constant: bool, prefilter: Prefilter
) -> WorstPair:
    """Every pair of two small nodes that the prefilter does not clear."""
    table, test, d = tree.table, worst.test, tree.table.shape[1] // 2
    start, others = tree.nodes[a, START], tree.nodes[b, START]
    floor = test.lipschitz * test.state_slack + test.slack
    load(prefilter, tree, a, b, test.first, test.stop, test.lipschitz, floor)
    for i in range(tree.nodes[a, STOP] - start):
        count = i if a == b else tree.nodes[b, STOP] - others
        if not has_doubts(prefilter, i, count):
            continue
        state, output = table[start + i, :d], table[start + i, test.first : test.stop]
        for j in range(count):
            if not prefilter.doubts[j] <= 0.0:
                distance = math.sqrt(squared_distance(state, table, others + j, 0))
                change = math.sqrt(squared_distance(output, table, others + j, test.first))
                if change > _allowed(test, distance):
                    test = _loosened(test, change - _allowed(test, distance), distance, by_constant)
                    worst = WorstPair(test, start + i, others + j, True)
    return worst


@inner
def _loosened(test: PairTest, excess: float, distance: float, by_constant: bool) -> PairTest:
    lipschitz, slack = test.lipschitz, test.slack
    if by_constant:
        lipschitz = min(lipschitz + excess / (distance + test.state_slack), 1e300)
    else:
        slack += excess
    return PairTest(test.first, test.stop, lipschitz, test.state_slack, slack)
