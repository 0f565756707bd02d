"""Systems with known Lipschitz constants, for the tests and the benchmarks."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass
class System:
    dimension: int
    actions: int
    dynamics: Callable  # (states, action) -> successors
    reward: Callable  # (states, action) -> rewards
    l_f: float
    l_r: float

    def log(self, rng, rows, noise=0.0, states=None):
        """A table of (state, next state, reward) with `rows` rows per action, and its actions."""
        blocks = []
        for action in range(self.actions):
            x = rng.random((rows, self.dimension)) if states is None else states
            y, r = self.dynamics(x, action), self.reward(x, action)
            y = y + noise * rng.uniform(-1, 1, y.shape) / math.sqrt(self.dimension)
            blocks.append(np.column_stack([x, y, r + noise * rng.uniform(-1, 1, r.shape)]))
        return np.vstack(blocks), np.repeat(np.arange(self.actions), len(blocks[0]))

    def true_return(self, start, actions, discount=1.0):
        x, total = np.array([start], float), 0.0
        for t, action in enumerate(actions):
            total += discount**t * self.reward(x, action)[0]
            x = self.dynamics(x, action)
        return float(total)

    def request(self, table, labels, start, **more):
        return {
            "transitions": transitions(table, labels),
            "lipschitz": {"dynamics": self.l_f, "reward": self.l_r},
            "initial_state": [float(x) for x in start],
            **more,
        }


def transitions(table, labels):
    d = table.shape[1] // 2
    return [
        {"state": row[:d], "action": action, "reward": row[-1], "next_state": row[d:-1]}
        for row, action in zip(table.tolist(), np.asarray(labels).tolist(), strict=True)
    ]


def wave(rng, dimension, actions=2, l_f=0.9, room=1.0):
    """Sine waves along random axes. The constants are `room` times the true ones."""
    turns = np.linalg.qr(rng.normal(size=(actions, dimension, dimension)))[0]
    phases = rng.uniform(0, 2 * np.pi, (actions, dimension + 1))
    axes = rng.normal(size=(actions, dimension))
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    return System(
        dimension,
        actions,
        lambda x, u: 0.5 + l_f / 2 * np.sin(2 * x @ turns[u] + phases[u, 1:]),
        lambda x, u: np.sin(3 * x @ axes[u] + phases[u, 0]) / 3,
        l_f * room,
        room,
    )


def paper(dimension=2):
    """Section 6.1 of the paper: an isometry whose constants leave no room at all."""
    return System(
        dimension,
        2,
        lambda x, u: x + 3.1416 * 0.1 * u,
        lambda x, u: x.sum(axis=1),
        1.0,
        math.sqrt(dimension),
    )


PAPER_START = [0.5772, 0.5772]


def paper_grid(size):
    ticks = np.arange(1, size + 1) / size
    states = np.array([(a, b) for a in ticks for b in ticks])
    return paper().log(np.random.default_rng(0), 0, states=states)
