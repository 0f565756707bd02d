"""The kinds of log on which everything is timed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tests.peers import Case
from tests.systems import System, paper, wave

# The solvers were tuned on seeds below this one.
FIRST_SEED = 9000
_STARTS, _EPISODE_STEPS = 5000, 25


class World(NamedTuple):
    system: System
    draw: Callable  # count -> logged states
    starts: np.ndarray
    curvature: tuple[float, float] | None


@dataclass
class Log:
    case: Case
    starts: np.ndarray
    curvature: dict | None


def _isometry(rng, d, actions):
    # These starts keep the second state inside the data too.
    starts = 0.1 + 0.5 * rng.random((_STARTS, d))
    return World(paper(d), lambda count: rng.random((count, d)), starts, (0.0, 0.0))


def _wave(rng, d, actions):
    system, starts = wave(rng, d, actions), rng.random((_STARTS, d))
    return World(system, lambda count: rng.random((count, d)), starts, (1.8, 3.0))


def _rollouts(rng, d, actions):
    """Episodes of a contracting system, which crowd together into near-duplicates."""
    system = wave(rng, d, actions, l_f=0.6)

    def draw(count):
        states = [rng.random((-(-count // _EPISODE_STEPS), d))]
        for _ in range(_EPISODE_STEPS - 1):
            is_usual = rng.random((len(states[0]), 1)) < 0.9
            states.append(np.where(is_usual, *(system.dynamics(states[-1], u) for u in (0, 1))))
        return np.vstack(states)[:count]

    return World(system, draw, rng.random((_STARTS, d)), (1.2, 3.0))


def _kinks(rng, d, actions):
    """Saturation and a reward with a ridge, logged on a lattice, so that distances tie."""
    turns = np.linalg.qr(rng.normal(size=(actions, d, d)))[0]
    goals = rng.random((actions, d))
    system = System(
        d,
        actions,
        lambda x, u: np.clip(goals[u] + 0.95 * (x - 0.5) @ turns[u], 0, 1),
        lambda x, u: -np.abs(x - goals[u]).max(axis=1),
        0.95,
        1.0,
    )

    def draw(count):
        ticks = max(round(count ** (1 / d)), 2)
        return rng.integers(0, ticks + 1, (count, d)) / ticks

    return World(system, draw, rng.random((_STARTS, d)), None)


def _chain(rng, d, actions):
    """Coupled saturating units that can expand, logged from a bell curve."""
    pushes = rng.normal(0, 0.2, (actions, d))
    system = System(
        d,
        actions,
        lambda x, u: 0.6 * x + 0.5 * np.tanh(np.roll(x, 1, axis=1) + pushes[u]),
        lambda x, u: np.cos(x.sum(axis=1) / np.sqrt(d) + u),
        1.1,
        1.0,
    )
    return World(
        system,
        lambda count: rng.normal(0, 0.5, (count, d)),
        rng.normal(0, 0.3, (_STARTS, d)),
        (0.39, 1.0),
    )


# Nothing was tuned on the last two.
ABOUT_LOGS = {
    "paper": _isometry,
    "wave": _wave,
    "rollouts": _rollouts,
    "kinks": _kinks,
    "chain": _chain,
}


def log_of(kind, d, rows, horizon, seed=FIRST_SEED, actions=2, room=1.0):
    """`rows` for each action. The constants are `room` times the true ones."""
    rng = np.random.default_rng(seed)
    system, draw, starts, bends = ABOUT_LOGS[kind](rng, d, actions)
    sequence, blocks = rng.integers(0, actions, horizon).tolist(), []
    for action in range(system.actions):
        x = draw(rows)
        blocks.append(np.column_stack([x, system.dynamics(x, action), system.reward(x, action)]))
    labels = np.repeat(np.arange(system.actions), rows)
    case = Case(
        np.vstack(blocks), labels, room * system.l_f, room * system.l_r, starts[0], sequence
    )
    return Log(case, starts, bends and {"dynamics": room * bends[0], "reward": room * bends[1]})


def logs(kind, d, rows, horizon, count, **options):
    """Each has its own system, data, initial states and sequence."""
    return (log_of(kind, d, rows, horizon, FIRST_SEED + i, **options) for i in range(count))
