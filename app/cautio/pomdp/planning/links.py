"""A finite process over points, whose values are limits on those of the beliefs.

The first points are the states themselves. A row is a point and an action: point · actions +
action. Its links write each belief that can follow as a sum of points of the next step.
"""

from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats, Ints, with_room
from cautio.numerics.deadlines import Deadline, expired
from cautio.numerics.jit import inner, kernel
from cautio.pomdp.model import Dynamics
from cautio.pomdp.planning.interpolation import Anchors, decompose, workspace_for
from cautio.pomdp.planning.outcomes import branch, outcomes_for


class Links(NamedTuple):
    spans: Ints  # by row, where its links start and stop; empty if it has none
    rewards: Floats  # by row
    points: Ints  # the last link of each observation has ~point
    weights: Floats


@kernel
def link(
    dynamics: Dynamics, beliefs: Floats, rows: Ints, anchors: Anchors, deadline: Deadline
) -> tuple[Links, float]:
    """The links of these rows, or of as many as time allows, and the work done."""
    actions, size = dynamics.rewards.shape
    found, space, one = outcomes_for(dynamics), workspace_for(anchors), np.ones(1)
    spans, rewards = np.empty((len(rows), 2), np.int64), np.empty(len(rows))
    points, weights, count, work, done = np.empty((64, 1), np.int64), np.empty((64, 1)), 0, 0.0, 0
    while done < len(rows) and not (len(anchors.points) and expired(deadline)):
        point, action = rows[done] // actions, rows[done] % actions
        if point < size:
            rewards[done] = branch(dynamics, one, point, action, found)
        else:
            rewards[done] = branch(dynamics, beliefs[point - size], 0, action, found)
        spans[done, 0] = count
        for o in range(dynamics.observations):
            states, masses = (
                found.states[found.starts[o] : found.starts[o + 1]],
                found.masses[found.starts[o] : found.starts[o + 1]],
            )
            used = (
                decompose(anchors, space, states, masses)
                if len(states) > 1 and len(anchors.points)
                else 0
            )
            points, weights = (
                with_room(points, count + used + len(states)),
                with_room(weights, count + used + len(states)),
            )
            for j in range(used):
                points[count, 0], weights[count, 0], count = (
                    size + space.chosen[j],
                    space.scores[j],
                    count + 1,
                )
            for i in range(len(states)):
                if masses[i] > 0.0:
                    points[count, 0], weights[count, 0], count = states[i], masses[i], count + 1
            if len(states):
                points[count - 1, 0] = ~points[count - 1, 0]
                work += 200.0 + (len(states) + 4) * (
                    0.25 * len(anchors.points) + 30.0 * used + 60.0
                )
        spans[done, 1], done = count, done + 1
    return Links(
        spans[:done], rewards[:done], points.ravel()[:count], weights.ravel()[:count]
    ), work


@inner
def _best_next(links: Links, at: int, limits: Floats, sums: Floats) -> tuple[int, int]:
    """The best action after the observation whose links start here, and where those stop."""
    sums.fill(0.0)
    while True:
        point, weight, at = links.points[at], links.weights[at], at + 1
        for action in range(len(sums)):
            sums[action] += weight * limits[max(point, ~point), action]
        if point < 0:
            break
    best = 0
    for action in range(len(sums)):
        best = action if sums[action] > sums[best] else best
    return best, at


@kernel
def lower_limits(
    links: Links,
    discount: float,
    limits: Floats,
    later: Floats,
    enough: float,
    most: float,
    deadline: Deadline,
) -> float:
    """Back up all rows in place, until no limit falls by `enough` or the work is `most`."""
    actions, work, checked = limits.shape[1], 0.0, 0.0
    sums = np.empty(actions)
    while True:
        fall = 0.0
        for row in range(len(links.spans) - 1, -1, -1):
            at, total = links.spans[row, 0], 0.0
            if at < links.spans[row, 1]:
                work += (links.spans[row, 1] - at) * (1.5 + 0.4 * actions)
                while at < links.spans[row, 1]:
                    best, at = _best_next(links, at, later, sums)
                    total += sums[best]
                value, old = (
                    links.rewards[row] + discount * total,
                    limits[row // actions, row % actions],
                )
                limits[row // actions, row % actions], fall = (
                    min(value, old),
                    max(fall, old - value),
                )
            # Every limit holds at every moment, so a sweep can stop anywhere.
            if work > checked + 1e7:
                checked = work
                if expired(deadline):
                    return work
        if fall <= enough or work >= most or expired(deadline):
            return work


@kernel
def spread(
    links: Links, discount: float, later: Floats, waiting: Floats, onward: Floats, rounds: int
) -> Floats:
    """How much each row counts in the limit at the start.

    Mass moves from `waiting` to `onward` along the best actions. They may be one array.
    """
    actions = later.shape[1]
    flows, sums = np.zeros(len(waiting)), np.empty(actions)
    for _ in range(rounds):
        for row in range(len(waiting)):
            mass, at = waiting[row], links.spans[row, 0]
            if mass > 0.01 * flows[row]:
                flows[row], waiting[row] = flows[row] + mass, 0.0
                while at < links.spans[row, 1]:
                    best, stop = _best_next(links, at, later, sums)
                    for j in range(at, stop):
                        point = max(links.points[j], ~links.points[j])
                        onward[point * actions + best] += discount * mass * links.weights[j]
                    at = stop
    return flows


@kernel
def merge(old: Links, rows: Ints, new: Links, size: int) -> Links:
    """Links for `size` rows, with these replaced."""
    sources, total = np.empty(size, np.int64), len(new.points)
    sources.fill(-1)
    for j in range(len(new.spans)):
        sources[rows[j]] = j
    for row in range(len(old.spans)):
        total += old.spans[row, 1] - old.spans[row, 0] if sources[row] < 0 else 0
    links = Links(
        np.zeros((size, 2), np.int64), np.zeros(size), np.empty(total, np.int64), np.empty(total)
    )
    count = 0
    for row in range(size):
        source, j = (new, sources[row]) if sources[row] >= 0 else (old, row)
        if j < len(source.spans):
            links.spans[row, 0], links.rewards[row] = count, source.rewards[j]
            for at in range(source.spans[j, 0], source.spans[j, 1]):
                links.points[count], links.weights[count], count = (
                    source.points[at],
                    source.weights[at],
                    count + 1,
                )
            links.spans[row, 1] = count
    return links
