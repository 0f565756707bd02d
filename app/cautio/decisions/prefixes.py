"""A tree of prefixes, and limits on the bounds of all sequences that start with each.

A prefix carries two trails, each extended by one step from its parent's:

- the *ceiling*, a ball around the true state, which limits the true return;
- the *rival*, a trajectory that the rules allow, whose return no method's bound can pass. For
  the chain methods it is a ball inside all of theirs, written with a negative radius.
"""

import math
from typing import NamedTuple

import numpy as np

from cautio.data.tree import squared_distance
from cautio.decisions.tails import Tails, cones_of
from cautio.lipschitz.cones import lowest
from cautio.lipschitz.problem import (
    EPS_F,
    EPS_R,
    EXACT,
    L_F,
    L_R,
    LAGRANGIAN,
    Problem,
    rerouted,
    varied,
    varied_until,
)
from cautio.lipschitz.projection import extend
from cautio.lipschitz.scan import Score, highest, nearness_score, scan_work
from cautio.lipschitz.witness import least_reward
from cautio.numerics.arrays import Floats, Ints, copy_into, with_room
from cautio.numerics.deadlines import Deadline, expired
from cautio.numerics.jit import inner, routine

# Columns of `Prefixes.links`. Node 0 is the empty prefix.
PARENT, ACTION, DEPTH = range(3)
# Columns of a trail: the return so far (inf once the trail is lost), the radius and the worst
# breach of a rule. The state at the prefix's last step follows.
_RETURN, _RADIUS, _SLACK, _STATE = range(4)


class Prefixes(NamedTuple):
    links: Ints
    ceilings: Floats
    dominance: Floats


class Pruning(NamedTuple):
    tails: Tails  # hopeful
    margin: float  # covers the rounding of a ceiling
    method: int  # whose bounds the rival limits; -1 for no rival
    # False when tolerances may keep the true system from continuing a rival trajectory under the
    # rules between steps. The rival then limits only whole sequences.
    rival_continues: bool


@routine
def empty_prefix(problem: Problem) -> Prefixes:
    width = _STATE + len(problem.start)
    prefixes = Prefixes(np.zeros((1, 3), np.int64), np.zeros((1, width)), np.zeros((1, width)))
    prefixes.ceilings[0, _RADIUS] = problem.radius
    return prefixes


@routine
def with_room_for(prefixes: Prefixes, count: int) -> Prefixes:
    links, ceilings, dominance = prefixes
    return Prefixes(
        with_room(links, count), with_room(ceilings, count), with_room(dominance, count)
    )


@inner
def spell(links: Ints, node: int, actions: Ints) -> None:
    """Write a prefix's actions over the start of `actions`."""
    while node > 0:
        actions[links[node, DEPTH] - 1] = links[node, ACTION]
        node = links[node, PARENT]


@inner
def first_best(values: Floats, tolerance: float) -> int:
    best = 0
    for j in range(len(values)):
        best = j if values[j] > values[best] + tolerance else best
    return best


@routine
def grow(
    problem: Problem, pruning: Pruning, prefixes: Prefixes, parent: int, node: int
) -> tuple[float, float]:
    """Fill in a node whose prefix leads `problem.actions`. Returns its limit and the work done."""
    links = prefixes.links
    t = links[parent, DEPTH]
    action, work = problem.actions[t], scan_work(problem)
    links[node, PARENT], links[node, ACTION], links[node, DEPTH] = parent, action, t + 1

    ceiling = prefixes.ceilings[node]
    _follow_nearest(problem, t, prefixes.ceilings[parent], ceiling)
    negated = varied(problem, problem.actions, -1.0)
    _collect(problem, t, ceiling, -least_reward(negated, action, ceiling[_STATE:]))
    limit = _with_tail(problem, pruning.tails, t, ceiling) + pruning.margin
    if pruning.method < 0:
        return limit, work

    rival = prefixes.dominance[node]
    _follow_nearest(problem, t, prefixes.dominance[parent], rival)
    if rival[_RETURN] == math.inf:
        return limit, work
    if t > 0 and pruning.method < LAGRANGIAN:
        _inscribe(problem, t, prefixes.dominance[parent], rival)
    elif t > 0 and expired(problem.deadline):
        rival[_RETURN] = math.inf
    elif t > 0:
        work += _obstruct(problem, pruning, prefixes, node)
    if rival[_RETURN] < math.inf:
        _collect(problem, t, rival, least_reward(problem, action, rival[_STATE:]))
        if pruning.rival_continues or t + 1 == len(problem.actions):
            limit = min(limit, _with_tail(problem, pruning.tails, t, rival))
    return limit, work + scan_work(problem)


@routine
def _follow_nearest(problem: Problem, t: int, before: Floats, trail: Floats) -> None:
    """Step to the ball that the nearest transition gives."""
    copy_into(trail, before)
    if t == 0:
        copy_into(trail[_STATE:], problem.start)
    elif before[_RETURN] < math.inf:
        d, action = len(problem.start), problem.actions[t - 1]
        rows, values = np.empty(1, np.int64), np.empty(1)
        highest(problem, action, nearness_score(before[_STATE:]), -math.inf, rows, values)
        copy_into(trail[_STATE:], problem.tree.table[rows[0], d : 2 * d])
        reach = problem.constants[action, L_F] * (before[_RADIUS] - values[0])
        trail[_RADIUS] = reach + problem.constants[action, EPS_F]


@routine
def _inscribe(problem: Problem, t: int, before: Floats, trail: Floats) -> None:
    action, values = problem.actions[t - 1], np.empty(1)
    l_f, eps_f = problem.constants[action, L_F], problem.constants[action, EPS_F]
    score = Score(0.0, 1.0, l_f, before[_STATE:], 0.0, trail[_STATE:], 0.0)
    highest(problem, action, score, -math.inf, np.empty(1, np.int64), values)
    trail[_RADIUS] = l_f * before[_RADIUS] + values[0] - eps_f


@routine
def _obstruct(problem: Problem, pruning: Pruning, prefixes: Prefixes, node: int) -> float:
    """Move the rival's last state as far downhill as the rules allow."""
    trail, t = prefixes.dominance[node], prefixes.links[node, DEPTH] - 1
    states, earlier = np.empty((t + 1, len(problem.start))), node
    for step in range(t, -1, -1):
        copy_into(states[step], prefixes.dominance[earlier, _STATE:])
        earlier = prefixes.links[earlier, PARENT]
    _move_downhill(problem, pruning.tails, t, states[t], 4.0 * trail[_RADIUS])
    # A rival only prunes, so the grace is left to the proof.
    soft, _, switch = problem.deadline
    prompt = varied_until(problem, problem.actions, problem.sign, Deadline(soft, soft, switch))
    slack, work = extend(prompt, states, t - 1, pruning.method == EXACT, trail[_SLACK])
    copy_into(trail[_STATE:], states[t])
    trail[_RADIUS], trail[_SLACK] = 0.0, slack
    if slack == math.inf:
        trail[_RETURN] = math.inf
    return work


@routine
def _move_downhill(problem: Problem, tails: Tails, t: int, state: Floats, length: float) -> None:
    """Any direction gives a true limit. This one is the trend of the nearest transitions' worth."""
    d, table = len(state), tails.tree.table
    tabulated = rerouted(problem, tails.tree, tails.roots)
    rows, worth = np.empty(3 * d + 3, np.int64), np.empty(3 * d + 3)
    count = highest(tabulated, problem.actions[t], nearness_score(state), -math.inf, rows, worth)
    mean = 0.0
    for j in range(count):
        worth[j] = tails.costs[t, rows[j]] if len(tails.costs) else table[rows[j], -1]
        mean += worth[j] / count
    trend, largest, squared = np.zeros(d), 0.0, 0.0
    for i in range(d):
        for j in range(count):
            trend[i] += (worth[j] - mean) * (table[rows[j], i] - state[i])
        largest = max(largest, abs(trend[i]))
    if 0.0 < largest < math.inf:
        for i in range(d):
            squared += (trend[i] / largest) ** 2
        for i in range(d):
            state[i] -= length * (trend[i] / largest) / math.sqrt(squared)


@inner
def _collect(problem: Problem, t: int, trail: Floats, reward: float) -> None:
    spread = problem.constants[problem.actions[t], L_R] * trail[_RADIUS]
    trail[_RETURN] += problem.discount**t * (reward + spread)


@routine
def _with_tail(problem: Problem, tails: Tails, t: int, trail: Floats) -> float:
    """The trail's return, plus the most that the steps after t can add."""
    if t + 1 == len(problem.actions):
        return float(trail[_RETURN])
    if len(tails.costs) == 0:
        return math.inf
    action, state = problem.actions[t], trail[_STATE:]
    row = lowest(cones_of(tails, t), tails.roots[action], state, state, math.inf, -math.inf)[1]
    if row < 0:
        return math.inf
    reward = tails.tree.table[row, -1] + problem.constants[action, EPS_R]
    change = tails.slopes[t + 1] * math.sqrt(squared_distance(state, tails.tree.table, row, 0))
    change += (tails.slopes if trail[_RADIUS] > 0.0 else tails.gentlest)[t + 1] * trail[_RADIUS]
    later = tails.costs[t, row] - problem.discount**t * reward
    return float(trail[_RETURN] + later + problem.constants[action, L_F] * change)
