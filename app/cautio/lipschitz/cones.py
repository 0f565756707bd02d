"""The additively weighted nearest neighbour, on which CGRL and the trust region both run."""

import math
from typing import NamedTuple

import numpy as np

from cautio.data.tree import (
    HIGH,
    LOW,
    RIGHT,
    START,
    STOP,
    Tree,
    enclose,
    lay_out,
    squared_distance,
    squared_gap,
    squared_reach,
)
from cautio.lipschitz.core import core_of
from cautio.lipschitz.problem import Problem, best_reward_in, reward_of
from cautio.lipschitz.scan import Score, most_in
from cautio.lipschitz.sweep import by_column, sweep
from cautio.numerics.arrays import Floats, Ints, stack_memory, with_room
from cautio.numerics.deadlines import expired, overdue
from cautio.numerics.jit import inline, inner, routine

_MOST_SWEPT = 4096
_THRIFT = 0.5
# A step on this few numbers is too short to need the clock. A late one keeps no more than these.
_FEW_NUMBERS = 4096
# Coordinates of cones that each visit may go through, summed between two looks at the clock.
_BETWEEN_LOOKS = 2**16


class Cones(NamedTuple):
    """The function x ↦ min_j costs[j] + slope·‖x − p_j‖. The p_j lead the tree's rows."""

    tree: Tree
    costs: Floats
    floors: Floats  # the least cost in each node
    slope: float


class Frontier(NamedTuple):
    """The transitions of one step that can still matter to a later one."""

    rows: Ints
    parents: Ints  # the cone of the step before from which each is best reached
    costs: Floats
    best: int
    work: float


@routine
def cones_over(tree: Tree, costs: Floats, slope: float) -> Cones:
    floors = np.empty(len(tree.nodes))
    for node in range(len(floors) - 1, -1, -1):
        right, floor = tree.nodes[node, RIGHT], math.inf
        if right >= 0:
            floor = min(floors[node + 1], floors[right])
        else:
            for row in range(tree.nodes[node, START], tree.nodes[node, STOP]):
                floor = min(floor, costs[row])
        floors[node] = floor
    return Cones(tree, costs, floors, slope)


@routine
def cones_at(problem: Problem, frontier: Frontier, slope: float) -> Cones:
    """Cones at the frontier's successors. Row −1 stands for the initial state."""
    d, rows = len(problem.start), frontier.rows
    points = np.empty((len(rows), d))
    for j in range(len(rows)):
        for i in range(d):
            points[j, i] = problem.start[i] if rows[j] < 0 else problem.tree.table[rows[j], d + i]
    # The rows come in tree order and the dynamics are continuous, so neighbours are close.
    offsets = np.zeros(2, np.int64)
    offsets[1] = len(rows)
    nodes = lay_out(offsets)[0]
    return cones_over(Tree(points, nodes, enclose(points, nodes)), frontier.costs, slope)


@routine
def first_frontier() -> Frontier:
    rows = np.zeros(1, np.int64)
    rows[0] = -1
    return Frontier(rows, rows, np.zeros(1), 0, 0.0)


@inner
def lowest(
    cones: Cones, root: int, low: Floats, high: Floats, ceiling: float, enough: float
) -> tuple[float, int]:
    """The least value below `ceiling` that a cone takes on a box, and that cone, or −1.

    The search ends early at any value below `enough`.
    """
    table, nodes, boxes = cones.tree
    best, found = ceiling, -1
    stack = stack_memory()
    stack[0], depth = root, 1
    while depth > 0:
        depth -= 1
        node = stack[depth]
        floor = cones.floors[node] + cones.slope * math.sqrt(squared_gap(low, high, boxes, node, 0))
        while floor < best and nodes[node, RIGHT] >= 0:
            node, other = node + 1, nodes[node, RIGHT]
            floor = cones.slope * math.sqrt(squared_gap(low, high, boxes, node, 0))
            other_floor = cones.slope * math.sqrt(squared_gap(low, high, boxes, other, 0))
            floor, other_floor = floor + cones.floors[node], other_floor + cones.floors[other]
            if other_floor < floor:
                node, other, floor, other_floor = other, node, other_floor, floor
            if other_floor < best:
                stack[depth] = other
                depth += 1
        if floor >= best:
            continue
        for row in range(nodes[node, START], nodes[node, STOP]):
            squared = 0.0
            for i in range(len(low)):
                squared += (table[row, i] - min(max(table[row, i], low[i]), high[i])) ** 2
            value = cones.costs[row] + cones.slope * math.sqrt(squared)
            if value < best:
                best, found = value, row
        if best < enough:
            break
    return best, found


class Step(NamedTuple):
    """A transition k costs gain·cones(x_k) − reward_weight·r_k + shift.

    Later costs grow by at most `slope` for each unit that the successor moves.
    """

    gain: float
    reward_weight: float
    shift: float
    slope: float
    most: float  # past this many transitions, or late, only those close to the cheapest are kept


@routine
def advance(problem: Problem, root: int, cones: Cones, step: Step) -> Frontier:
    """Cost one action's transitions, leaving out those that the cheapest one dominates.

    The frontier is empty only if time ran out.
    """
    table, nodes, boxes = problem.tree
    d = len(problem.start)
    links, costs = np.empty((32, 2), np.int64), np.empty((32, 1))
    count, best_cost, best_row = 0, math.inf, 0
    apex, core_cost = core_of(cones.tree.table, cones.costs, cones.slope)
    # Cones that all survived the last step will hardly be pruned in this one either.
    is_crowded = nodes[root, STOP] - nodes[root, START] < 2 * len(cones.costs) <= 2 * _MOST_SWEPT
    columns = by_column(cones.tree.table[: len(cones.costs) if is_crowded else 0])
    stack = stack_memory()
    stack[0], depth, visits, is_late, slope = root, 1, 0, False, step.slope
    period = min(1 + _BETWEEN_LOOKS // (d * len(cones.costs)), 256)
    look = 1 if (nodes[root, STOP] - nodes[root, START]) * d > _FEW_NUMBERS else 256
    while depth > 0:
        depth, visits = depth - 1, visits + 1
        if visits == look:
            # In this order, a deadline without grace never leaves a frontier made in haste.
            is_late, look = expired(problem.deadline), look + period
            if overdue(problem.deadline):
                return _undominated(problem, links[:0], costs, best_row, best_cost, step, 0.0)
        if is_late or count > step.most:
            # In many dimensions no transition dominates another, so thrift alone drops none.
            share = 0.0 if is_late and count * d > _FEW_NUMBERS else _THRIFT
            step = Step(step.gain, step.reward_weight, step.shift, share * slope, step.most)
        node = stack[depth]
        leader = table[best_row, d : 2 * d]
        score = Score(
            step.reward_weight, step.slope, step.gain * cones.slope, apex, 0.0, leader, 0.0
        )
        least = step.gain * core_cost - best_cost
        if most_in(problem, score, node, least) <= least:
            continue
        useless = best_cost + step.slope * math.sqrt(squared_reach(leader, leader, boxes, node, d))
        ceiling = _ceiling(step, useless, best_reward_in(problem, node))
        if lowest(cones, 0, boxes[node, LOW, :d], boxes[node, HIGH, :d], ceiling, ceiling)[1] < 0:
            continue
        if nodes[node, RIGHT] >= 0:
            first, second = node + 1, nodes[node, RIGHT]
            if _promise(problem, cones, step, second) < _promise(problem, cones, step, first):
                first, second = second, first
            stack[depth], stack[depth + 1] = second, first
            depth += 2
            continue
        room = count + nodes[node, STOP] - nodes[node, START]
        links, costs = with_room(links, room), with_room(costs, room)
        count, best_row, best_cost = _cost_leaf(
            problem,
            node,
            cones,
            columns,
            apex,
            core_cost,
            step,
            links,
            costs,
            count,
            best_row,
            best_cost,
        )
    work = 1500.0 + visits * 50.0 * (4 + d) * len(cones.costs) ** 0.25
    return _undominated(problem, links[:count], costs, best_row, best_cost, step, work)


@inline
def _ceiling(step: Step, cost: float, reward: float) -> float:
    """The value of the cones below which a transition with this reward costs less than `cost`."""
    room = cost + step.reward_weight * reward
    if step.gain > 0.0:
        return room / step.gain
    return math.inf if room > 0.0 else -math.inf


@inner
def _promise(problem: Problem, cones: Cones, step: Step, node: int) -> float:
    """A guess at a node's least cost, from the cones' middle. It only orders the search."""
    total = 0.0
    for i in range(len(problem.start)):
        middle = 0.5 * (cones.tree.boxes[0, LOW, i] + cones.tree.boxes[0, HIGH, i])
        low, high = problem.tree.boxes[node, LOW, i], problem.tree.boxes[node, HIGH, i]
        total += max(max(low - middle, middle - high), 0.0) ** 2
    reward = step.reward_weight * best_reward_in(problem, node)
    return step.gain * cones.slope * math.sqrt(total) - 0.5 * reward


@inner
def _cost_leaf(
    problem: Problem,
    node: int,
    cones: Cones,
    columns: Floats,
    apex: Floats,
    core_cost: float,
    step: Step,
    links: Ints,
    costs: Floats,
    count: int,
    best_row: int,
    best_cost: float,
) -> tuple[int, int, float]:
    table, d = problem.tree.table, len(problem.start)
    for row in range(problem.tree.nodes[node, START], problem.tree.nodes[node, STOP]):
        apart = math.sqrt(squared_distance(table[best_row, d : 2 * d], table, row, d))
        reward, state = reward_of(problem, row), table[row, :d]
        ceiling = _ceiling(step, best_cost + step.slope * apart, reward)
        if core_cost + cones.slope * math.sqrt(squared_distance(apex, table, row, 0)) >= ceiling:
            continue
        if columns.shape[1]:
            guess = links[count - 1, 1] if count else 0
            value, parent = sweep(columns, cones.costs, cones.slope, state, ceiling, guess)
        else:
            value, parent = lowest(cones, 0, state, state, ceiling, -math.inf)
        if parent >= 0:
            cost = step.gain * value - step.reward_weight * reward
            links[count, 0], links[count, 1], costs[count, 0] = row, parent, cost
            count += 1
            if cost < best_cost:
                best_row, best_cost = row, cost
    return count, best_row, best_cost


@routine
def _undominated(
    problem: Problem,
    links: Ints,
    costs: Floats,
    best_row: int,
    best_cost: float,
    step: Step,
    work: float,
) -> Frontier:
    table, d = problem.tree.table, len(problem.start)
    rows, parents = np.empty(len(links), np.int64), np.empty(len(links), np.int64)
    kept = np.empty(len(links))
    count, best = 0, 0
    for j in range(len(links)):
        row = links[j, 0]
        apart = math.sqrt(squared_distance(table[best_row, d : 2 * d], table, row, d))
        if row == best_row:
            best = count
        elif costs[j, 0] >= best_cost + step.slope * apart:
            continue
        rows[count], parents[count], kept[count] = row, links[j, 1], costs[j, 0] + step.shift
        count += 1
    return Frontier(rows[:count], parents[:count], kept[:count], best, work)
