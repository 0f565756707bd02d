"""One-step games of common payoff, in which each agent knows only its own type.

A rule gives every type of every agent an action, agent after agent in one array.
"""

import heapq
from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats, Ints, copy_into
from cautio.numerics.deadlines import Deadline, expired
from cautio.numerics.jit import inner, kernel, routine


class _Game(NamedTuple):
    """The last agent responds to the others, the *front*, whose choices are searched."""

    # Front type × front prefix × (last type, last action): the best over the front's other choices.
    best: Floats
    offsets: Ints  # of the prefixes of each length
    types: Ints
    actions: Ints
    firsts: Ints  # each agent's first place in a rule


@kernel
def best_rules(
    payoffs: Floats, types: Ints, actions: Ints, floor: float, most: int, deadline: Deadline
) -> tuple[Ints, Floats, bool]:
    """Up to `most` rules worth more than `floor`, best first, and whether time sufficed.

    `payoffs` is by joint type and joint action, and already weighted by probability.
    """
    game, last = _game_of(payoffs, types, actions), len(types) - 1
    front, length, widest = game.firsts[last], game.firsts[last + 1], 1
    for count in actions:
        widest = max(widest, count)
    scores, limits = np.zeros((front + 1, game.best.shape[2])), np.empty((length, widest))
    for joint in range(len(game.best)):
        for j in range(scores.shape[1]):
            scores[0, j] += game.best[joint, 0, j]
    rule, rules, kept = (
        np.zeros(length, np.int64),
        np.empty((most, length), np.int64),
        [(0.0, 0)][:0],
    )
    depth, visits, limit, is_new = 0, 0, _response(scores[0], actions[last]), True
    while depth >= 0:
        if is_new:
            _limit_choices(game, rule, depth, limit, scores, limits[depth])
        choice, is_new, visits = 0, False, visits + 1
        for action in range(widest):
            choice = action if limits[depth, action] > limits[depth, choice] else choice
        limit, limits[depth, choice], rule[depth] = limits[depth, choice], -np.inf, choice
        if visits % 1024 == 0 and expired(deadline):
            break
        if not limit > floor:
            depth -= 1
        elif depth + 1 < length:
            if depth < front:
                _assign(game, rule, depth, scores)
            depth, is_new = depth + 1, True
        else:
            slot = heapq.heappop(kept)[1] if len(kept) == most else len(kept)
            copy_into(rules[slot], rule)
            heapq.heappush(kept, (limit, slot))
            floor = kept[0][0] if len(kept) == most else floor
    ranked, values = np.empty((len(kept), length), np.int64), np.empty(len(kept))
    for place in range(len(kept) - 1, -1, -1):
        values[place], slot = heapq.heappop(kept)
        copy_into(ranked[place], rules[slot])
    return ranked, values, depth < 0


@routine
def _game_of(payoffs: Floats, types: Ints, actions: Ints) -> _Game:
    last = len(types) - 1
    offsets, firsts, prefixes = np.zeros(last + 2, np.int64), np.zeros(last + 2, np.int64), 1
    for agent in range(last + 1):
        offsets[agent + 1], prefixes = offsets[agent] + prefixes, prefixes * actions[agent]
        firsts[agent + 1] = firsts[agent] + types[agent]
    best = np.empty((len(payoffs) // types[last], offsets[-1], types[last] * actions[last]))
    best.fill(-np.inf)
    for joint in range(len(payoffs)):
        front, column = joint // types[last], joint % types[last] * actions[last]
        for choice in range(payoffs.shape[1]):
            prefix, j = choice // actions[last], column + choice % actions[last]
            for agent in range(last, -1, -1):
                row = offsets[agent] + prefix
                best[front, row, j] = max(best[front, row, j], payoffs[joint, choice])
                prefix //= actions[agent - 1]
    return _Game(best, offsets, types, actions, firsts)


@inner
def _response(scores: Floats, actions: int) -> float:
    total = 0.0
    for first in range(0, len(scores), actions):
        best = scores[first]
        for j in range(first + 1, first + actions):
            best = max(best, scores[j])
        total += best
    return total


@inner
def _agent_at(game: _Game, depth: int) -> int:
    agent = 0
    while game.firsts[agent + 1] <= depth:
        agent += 1
    return agent


@inner
def _assign(game: _Game, rule: Ints, depth: int, scores: Floats) -> None:
    """The last agent's scores once the front has made its choice at this depth."""
    agent, inside = _agent_at(game, depth), 1
    for other in range(agent + 1, len(game.types) - 1):
        inside *= game.types[other]
    after = scores[depth + 1]
    copy_into(after, scores[depth])
    for earlier in range(len(game.best) // (inside * game.types[agent])):
        prefix, weight, rest = 0, 1, earlier
        for other in range(agent - 1, -1, -1):
            prefix += weight * rule[game.firsts[other] + rest % game.types[other]]
            weight, rest = weight * game.actions[other], rest // game.types[other]
        first = (earlier * game.types[agent] + depth - game.firsts[agent]) * inside
        for joint in range(first, first + inside):
            old = game.best[joint, game.offsets[agent] + prefix]
            new = game.best[
                joint, game.offsets[agent + 1] + prefix * game.actions[agent] + rule[depth]
            ]
            for j in range(len(after)):
                after[j] += new[j] - old[j]


@inner
def _limit_choices(
    game: _Game, rule: Ints, depth: int, limit: float, scores: Floats, limits: Floats
) -> None:
    agent, width = _agent_at(game, depth), game.actions[-1]
    limits.fill(-np.inf)
    if agent + 1 < len(game.types):
        for action in range(game.actions[agent]):
            rule[depth] = action
            _assign(game, rule, depth, scores)
            limits[action] = _response(scores[depth + 1], width)
    else:
        first = (depth - game.firsts[agent]) * width
        best = _response(scores[-1, first : first + width], width)
        for action in range(width):
            limits[action] = limit - (best - scores[-1, first + action])
