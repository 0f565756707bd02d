"""MDPs for learning from demonstrations, with experts. Nothing here imports Cautio."""

from collections import deque
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

STEPS = (0, 1), (0, -1), (1, 0), (-1, 0)


@dataclass(eq=False)
class Domain:
    moves: sparse.csr_array  # a row for each action and state
    rewards: np.ndarray  # by state
    start: np.ndarray
    features: np.ndarray
    discount: float
    states: list

    @classmethod
    def explored(cls, firsts, actions, outcomes, reward, features, discount):
        """The states that can follow the first ones. `outcomes` gives states with their chances."""
        states, places, entries = [*firsts], {s: i for i, s in enumerate(firsts)}, []
        for i, state in enumerate(states):
            for a, action in enumerate(actions):
                for following, chance in outcomes(state, action):
                    if following not in places:
                        places[following] = len(states)
                        states.append(following)
                    entries.append((a, i, places[following], chance))
        (a, i, j, chances), size = map(np.array, zip(*entries, strict=True)), len(states)
        moves = sparse.csr_array((chances, (a * size + i, j)), (len(actions) * size, size))
        moves.eliminate_zeros()
        start, table = (
            (np.arange(size) < len(firsts)) / len(firsts),
            np.array([*map(features, states)], float).T,
        )
        return cls(moves, np.array([*map(reward, states)], float), start, table, discount, states)

    @property
    def size(self):
        return len(self.start)

    @property
    def actions(self):
        return self.moves.shape[0] // self.size

    def fields(self):
        moves = self.moves.tocoo()
        entries = zip(
            moves.row.tolist(), moves.col.tolist(), moves.data.clip(max=1).tolist(), strict=True
        )
        return {
            "states": self.size,
            "actions": self.actions,
            "discount": self.discount,
            "start": self.start,
            "transitions": [
                {
                    "action": row // self.size,
                    "state": row % self.size,
                    "next_state": to,
                    "probability": p,
                }
                for row, to, p in entries
            ],
            "rewards": np.tile(self.rewards, (self.actions, 1)),
        }

    def chain(self, actions):
        return self.moves[np.asarray(actions) * self.size + np.arange(self.size)]

    def visits(self, actions):
        return spsolve(
            (sparse.eye_array(self.size) - self.discount * self.chain(actions)).T.tocsc(),
            self.start,
        )

    def value(self, actions):
        return self.visits(actions) @ self.rewards

    @cached_property
    def expert(self):
        values = np.zeros(self.size)
        for _ in range(int(25 / (1 - self.discount))):
            worth = self.rewards + self.discount * (self.moves @ values).reshape(-1, self.size)
            values = worth.max(axis=0)
        return worth.round(9).argmax(axis=0)

    def demonstrations(self, count, length, seed):
        rng, chain, rows = np.random.default_rng(seed), self.chain(self.expert), []
        for episode in range(count):
            state = rng.choice(self.size, p=self.start)
            for _ in range(length):
                rows.append((episode, state, self.expert[state]))
                own = slice(*chain.indptr[state : state + 2])
                state = rng.choice(chain.indices[own], p=chain.data[own])
        return dict(zip(("episode", "state", "action"), np.array(rows).T, strict=True))


def counted(domain, shown):
    """Each feature's discounted count, scaled to an endless episode."""
    weights = domain.discount ** (
        np.arange(len(shown["episode"])) - shown["episode"].searchsorted(shown["episode"])
    )
    return domain.features[:, shown["state"]] @ weights / weights.sum() / (1 - domain.discount)


def choices_of(policy):
    """The likeliest actions of a table whose names are positions."""
    return (
        np.array(policy["choices"][0], int)
        if "choices" in policy
        else np.argmax(policy["probabilities"], axis=1)
    )


def grid(side, seed=0, regions=6, slip=0.3):
    """Walled, with a feature for each square region. A few regions are rewarding."""
    rng = np.random.default_rng(seed)
    weights = rng.random(regions**2) * (rng.permutation(regions**2) < max(regions**2 // 10, 1))

    def outcomes(cell, step):
        for other in STEPS:
            yield (
                tuple(min(max(x + d, 0), side - 1) for x, d in zip(cell, other, strict=True)),
                slip / 4 + (1 - slip) * (other == step),
            )

    def features(cell):
        return (
            np.arange(regions**2) == cell[0] * regions // side * regions + cell[1] * regions // side
        )

    return Domain.explored(
        [*product(range(side), repeat=2)],
        STEPS,
        outcomes,
        lambda cell: weights @ features(cell),
        features,
        0.95,
    )


TRACK = """
SSS....######
###...#######
###...###....
###...###....
###...#######
###...#######
###.......###
#######...###
#############
..###########
"""
FINISHED = "finished"


def racetrack(scale=1):
    """A state is place, velocity and whether the car has just left the road, which stops it.

    The features are that, and how much nearer the finish the velocity would take the car.
    """
    drawn = {
        (y * scale + i, x * scale + j): mark
        for y, row in enumerate(TRACK.split())
        for x, mark in enumerate(row)
        for i, j in product(range(scale), repeat=2)
    }
    road, last = {cell for cell, mark in drawn.items() if mark != "."}, max(drawn)[1]
    finish = {(y, last) for y in range(2 * scale)}
    distance, waiting = dict.fromkeys(finish, 0), deque(sorted(finish))
    while waiting:
        y, x = waiting.popleft()
        for near in sorted({(y + dy, x + dx) for dy, dx in STEPS} & road - distance.keys()):
            distance[near] = distance[y, x] + 1
            waiting.append(near)

    def drive(y, x, vy, vx):
        for cell in ((y + int(vy / 2), x + int(vx / 2)), (y + vy, x + vx)):
            if cell in finish:
                return FINISHED
            if cell not in road:
                return y, x, 0, 0, True
        return *cell, vy, vx, False

    def outcomes(state, push):
        if state == FINISHED:
            return [(state, 1.0)]
        pushed = (min(max(v + d, -2), 2) for v, d in zip(state[2:4], push, strict=True))
        return [(drive(*state[:2], *pushed), 0.9), (drive(*state[:4]), 0.1)]

    def features(state):
        if state == FINISHED:
            return 0, 4
        following = drive(*state[:4])
        return state[4], 4 if following == FINISHED else distance[state[:2]] - distance[
            following[:2]
        ]

    firsts = [(*cell, 0, 0, False) for cell, mark in drawn.items() if mark == "S"]
    return Domain.explored(
        firsts,
        [(0, 0), *STEPS],
        outcomes,
        lambda state: 0 if state == FINISHED else -1 - 5 * state[4],
        features,
        0.98,
    )


def lap_of(track, actions, longest=200):
    """The expected steps to the finish, up to `longest`, and the share of them off the road."""
    chances, chain, total = track.start, track.chain(actions), 0
    for _ in range(longest):
        total, chances = total + chances, chances @ chain
    steps = total.sum() - total[track.states.index(FINISHED)]
    return steps, total @ track.features[0] / steps


def driving(tailgating=0.0, sight=4):
    """Three lanes between two verges, each with a slower car some way ahead, or none in sight.

    The features are a collision and each of the five positions. A cost for `tailgating` is not in
    their span: it is for being one step from a collision.
    """

    def outcomes(state, turn):
        lanes = [
            [(gap - 1, 1.0)] if 0 < gap < sight else [(sight - 1, 0.4), (sight, 0.6)]
            for gap in state[1:]
        ]
        for (shift, chance), *cars in product([(turn, 0.9), (0, 0.1)], *lanes):
            yield (
                (min(max(state[0] + shift, 0), 4), *(gap for gap, _ in cars)),
                chance * np.prod([p for _, p in cars]),
            )

    def gap_ahead(state):
        return state[state[0]] if 0 < state[0] < 4 else sight

    def features(state):
        return gap_ahead(state) == 0, *(np.arange(5) == state[0])

    def reward(state):
        return np.dot(features(state), [-1, 0.5, 0.9, 0.95, 1, 0.5]) - tailgating * (
            gap_ahead(state) in (1, 2)
        )

    firsts = [*product(range(1, 4), *[range(1, sight + 1)] * 3)]
    return Domain.explored(firsts, (0, -1, 1), outcomes, reward, features, 0.9)
