"""Tasks for a design, each with its log and its true simulator."""

from collections.abc import Callable
from typing import NamedTuple

import gymnasium
import numpy as np
from scipy.ndimage import map_coordinates
from scipy.optimize import minimize

import cautio
from tests import control, loops


class Task(NamedTuple):
    """`earned` runs a function of the state and the step, from each of some starts.

    `best` is the most that a search with the true equations earns.
    """

    log: Callable
    space: dict
    question: dict
    earned: Callable
    best: Callable | None = None


def function_of(answer):
    names = {}
    exec(answer.python, names)
    return names["policy"]


def _in_gymnasium(name, starts, observed, horizon):
    def earned(policy):
        totals = []
        for start in starts:
            env = gymnasium.make(name).unwrapped
            env.reset()
            env.state, total = np.array(start, float), 0.0
            x = observed(env.state)
            for t in range(horizon):
                action = policy([*map(float, x)], t)
                x, reward, is_over, *_ = env.step(
                    np.array(action) if isinstance(action, list) else action
                )
                total += reward
                if is_over:
                    break
            totals.append(total)
        return np.array(totals)

    return earned


def _pushes(seed):
    """MountainCar-v0, pushed along its speed more often than not."""
    env, rng, rows = (
        gymnasium.make("MountainCar-v0", max_episode_steps=400),
        np.random.default_rng(seed),
        [],
    )
    x = env.reset(seed=seed)[0]
    for _ in range(3000):
        u = int(rng.integers(3) if rng.random() < 0.4 else 2 * (x[1] > 0))
        y, reward, terminated, truncated, _ = env.step(u)
        rows.append((x, u, reward, y, terminated, truncated))
        x = env.reset()[0] if terminated or truncated else y
    names = ["observations", "actions", "rewards", "next_observations", "terminals", "timeouts"]
    return cautio.read(dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True)))


PATIENT, FLOOR = [0.9, 0.4, 0.25, 0.05], 0.55


def treated(doses):
    """The states of a patient under each row of doses."""
    states = [np.tile(PATIENT, (len(doses), 1))]
    for dose in np.transpose(doses):
        states.append(control.chemotherapy_step(states[-1], dose))
    return np.array(states)


def _burden(policy):
    x, total = np.array(PATIENT), 0.0
    for t in range(28):
        x, total = control.chemotherapy_step(x, policy(x.tolist(), t)[0]), total - x[1]
        assert x[0] >= FLOOR
    return np.array([total])


def _least_burden():
    found = minimize(
        lambda doses: treated([doses])[:-1, 0, 1].sum(),
        np.full(28, 0.3),
        method="SLSQP",
        bounds=[(0, 1)] * 28,
        constraints={"type": "ineq", "fun": lambda doses: treated([doses])[:, 0, 0] - FLOOR},
    )
    return -found.fun


def _best_swing_up():
    """By dynamic programming on a fine grid."""
    angle, speed = np.meshgrid(
        np.linspace(-np.pi, np.pi, 401), np.linspace(-8, 8, 321), indexing="ij"
    )
    states, options = np.column_stack([angle.ravel(), speed.ravel()]), []
    for u in np.linspace(-2, 2, 9):
        cells = (loops.PENDULUM.step(states, u) + np.array([np.pi, 8])) * [200 / np.pi, 20]
        options.append((states**2 @ [1, 0.1] + 0.001 * u * u, cells.T))
    cost = np.zeros(angle.shape)
    for _ in range(100):
        after = [
            own + map_coordinates(cost, cells, order=1, mode="nearest") for own, cells in options
        ]
        cost = np.min(after, axis=0).reshape(angle.shape)
    return -cost[0, 160]


UPRIGHT = {
    "backup": loops.CENTRING["policy"],
    "constraints": ["abs(x[0]) <= 2.4", "abs(x[2]) <= 0.2095"],
}
_TO_THE_FLAG = {"goal": "x[0] >= 0.45 and x[1] >= 0", "goal_reward": 100, "reward": "-0.1*u^2"}
TASKS = {
    "Pendulum-v1 from the bottom": Task(
        lambda seed: cautio.read(control.continuous_log("Pendulum-v1", seed, 3000)),
        {"action_space": {"low": [-2], "high": [2]}},
        {"initial_state": [-1, 0, 0], "horizon": 200},
        _in_gymnasium(
            "Pendulum-v1", [[np.pi, 0]], lambda z: [np.cos(z[0]), np.sin(z[0]), z[1]], 200
        ),
        _best_swing_up,
    ),
    "MountainCarContinuous from its reset range": Task(
        loops.MOUNTAIN_CAR.log,
        loops.MOUNTAIN_CAR.space,
        {"initial_set": {"low": [-0.6, 0], "high": [-0.4, 0]}, "horizon": 999, **_TO_THE_FLAG},
        _in_gymnasium(
            "MountainCarContinuous-v0", [[x, 0] for x in np.linspace(-0.6, -0.4, 9)], list, 999
        ),
    ),
    "MountainCar-v0 from −0.5": Task(
        _pushes,
        {},
        {"initial_state": [-0.5, 0], "horizon": 200, "goal": "x[0] >= 0.5", "reward": "-1"},
        _in_gymnasium("MountainCar-v0", [[-0.5, 0]], list, 200),
    ),
    "Chemotherapy for a week": Task(
        lambda seed: cautio.read(control.chemotherapy_log(seed), columns={"action": "dose"}),
        {"action_space": {"low": [0], "high": [1]}},
        {
            "initial_state": PATIENT,
            "horizon": 28,
            "reward": "-tumour",
            "constraints": [f"normal >= {FLOOR}"],
        },
        _burden,
        _least_burden,
    ),
}
