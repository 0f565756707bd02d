"""Gymnasium's own logs, with the limits on each derivative that its equations give."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import gymnasium
import numpy as np
from scipy.linalg import expm

from tests import gym

_ROOM = 1.05


def limits_of(function, low, high, order, names, outputs):
    """`derivatives` for a function of rows of variables, by central differences over a box."""
    rng, n = np.random.default_rng(0), len(low)
    points = low + np.clip(rng.uniform(-0.2, 1.2, (1500, n)), 0, 1) * np.subtract(high, low)
    steps, entries = np.diag(np.subtract(high, low)) * 0.004, []
    size = np.abs(function(points)).max(axis=0)
    for by in itertools.combinations_with_replacement(range(n), order):
        signs = np.array([*itertools.product([-1, 1], repeat=order)])
        total = sum(own.prod() * function(points + own @ steps[[*by]]) for own in signs)
        largest = np.abs(total).max(axis=0)
        limits = largest / (2 * steps.diagonal()[[*by]]).prod()
        entries += [
            {"of": name, "by": [names[j] for j in by], "at_most": _ROOM * limit}
            for name, limit, is_real in zip(
                outputs, limits.tolist(), largest > 1e-14 * size, strict=True
            )
            if is_real
        ]
    return {"order": order, "others": 0, "entries": entries}


def _observed(angles, z):
    turned = [f(z[:, j]) for j in range(angles) for f in (np.cos, np.sin)]
    return np.column_stack([*turned, z[:, angles:]])


@dataclass(frozen=True)
class Case:
    """A task of `gym`, in its own variables: the angles first, and then the other coordinates."""

    task: gym.Task
    angles: int
    low: tuple
    high: tuple
    reward: Callable | None = None  # of the variables, where the task's own has a cut
    # Whether its three labels are declared to be levels of one input, so that all rows serve each.
    has_input: bool = False

    @cache  # noqa: B019
    def assumptions(self, order):
        a, d = self.angles, len(self.task.low)
        names = [f"angle{j}" for j in range(a)] + [f"x[{i}]" for i in range(2 * a, d)]

        def outputs(z, u):
            x = _observed(a, z)
            y = self.task.equations(x, u)
            turns = [
                np.angle((y[:, 2 * j] + 1j * y[:, 2 * j + 1]) * np.exp(-1j * z[:, j]))
                for j in range(a)
            ]
            rewards = self.reward(z, u) if self.reward else self.task.reward(x, u)
            return np.column_stack(
                [*(z[:, j] + turns[j] for j in range(a)), y[:, 2 * a :], rewards]
            )

        def own(u):
            return limits_of(
                lambda z: outputs(z, u), self.low, self.high, order, names, [*names, "reward"]
            )

        region = {
            side: [*[None] * 2 * a, *ends[a:], *(x if abs(x) < math.pi else None for x in ends[:a])]
            for side, ends in (("low", self.low), ("high", self.high))
        }
        angles = [
            {"name": names[j], "cos": f"x[{2 * j}]", "sin": f"x[{2 * j + 1}]"} for j in range(a)
        ]
        if not self.has_input:
            by_action = [
                {"action": u, "derivatives": own(u)} for u in range(len(self.task.controls))
            ]
            return {"by_action": by_action, "region": region, "angles": angles}
        box, listed = ([*self.low, 0], [*self.high, 2]), ([*names, "u[0]"], [*names, "reward"])
        limits, third = (
            limits_of(lambda z: outputs(z[:, :-1], z[:, -1]), *box, k, *listed) for k in (order, 3)
        )
        # Three levels cannot show a third derivative, so it needs a limit of its own.
        found = {e["of"]: e["at_most"] for e in third["entries"] if e["by"] == ["u[0]"] * 3}
        limits["entries"] += [
            {"of": of, "by": ["u[0]"] * 3, "at_most": found.get(of, 0)}
            for of in listed[1]
            if order > 3
        ]
        space = {"low": [0], "high": [2]}
        return {"derivatives": limits, "action_space": space, "region": region, "angles": angles}


PENDULUM = Case(
    gym.PENDULUM_OWN,
    1,
    (-math.pi, -6.9),
    (math.pi, 6.9),
    lambda z, u: -(z[:, 0] ** 2) - 0.1 * z[:, 1] ** 2,
)
CART_POLE = Case(gym.CART_POLE, 0, gym.CART_POLE.low, gym.CART_POLE.high)
ACROBOT = Case(gym.ACROBOT, 2, (-1.2, -2.2, -2.5, -4.5), (1.2, 2.2, 2.5, 4.5))
ACROBOT_TORQUE = replace(ACROBOT, has_input=True)


def continuous_log(name, seed, rows, policy=None):
    """An environment's own observations, under uniform actions or `policy(x, rng)`."""
    env, rng, columns = gymnasium.make(name), np.random.default_rng(seed), []
    space, (x, _) = env.action_space, env.reset(seed=seed)
    for _ in range(rows):
        u = np.float32(policy(x, rng) if policy else rng.uniform(space.low, space.high))
        y, reward, terminated, truncated, _ = env.step(u)
        columns.append((x, u, reward, y, terminated, truncated))
        x = env.reset()[0] if terminated or truncated else y
    names = ["observations", "actions", "rewards", "next_observations", "terminals", "timeouts"]
    return dict(zip(names, map(np.array, zip(*columns, strict=True)), strict=True))


def chemotherapy_step(x, dose):
    """Ahn and Park's model over six hours: normal, tumour and immune cells, and the drug."""

    def rates(z):
        normal, tumour, immune, drug = z.T
        kill = 1 - np.exp(-drug)
        response = 0.01 * tumour / (0.3 + tumour)
        return np.array(
            [
                normal * (1 - normal - tumour - 0.1 * kill),
                tumour * (1.5 * (1 - tumour) - 0.5 * immune - normal - 0.3 * kill),
                0.33 + immune * (response - tumour - 0.2 - 0.2 * kill),
                dose - drug,
            ]
        ).T

    for _ in range(5):
        k1 = rates(x)
        k2 = rates(x + 0.025 * k1)
        k3 = rates(x + 0.025 * k2)
        x = x + 0.05 / 6 * (k1 + 2 * k2 + 2 * k3 + rates(x + 0.05 * k3))
    return x


def chemotherapy_log(seed, patients=100, steps=30):
    """Each patient keeps a dose for a day or two at a time, and often none or the full one."""
    rng, rows = np.random.default_rng(seed), []
    for patient in range(patients):
        x, dose = (
            rng.uniform([0.7, 0.2, 0.1, 0], [1.1, 0.7, 0.5, 0.3]) * [1, 1, 1, patient % 2],
            0.0,
        )
        for step in range(steps):
            dose = (
                np.clip(rng.uniform(-0.5, 1.5), 0, 1) if step == 0 or rng.random() < 0.15 else dose
            )
            rows.append((patient, *x, dose))
            x = chemotherapy_step(x, dose)
    names = ["patient", "normal", "tumour", "immune", "drug", "dose"]
    return dict(zip(names, np.array(rows).T, strict=True))


def five_states():
    """The linear example of Alanwar, Koch, Allgöwer and Johansson (2021), sampled every 0.05 s."""
    rates = np.zeros((6, 6))
    rates[:2, :2], rates[2:4, 2:4] = [[-1, -4], [4, -1]], [[-3, 1], [-1, -3]]
    rates[4, 4], rates[:5, 5] = -2, 1
    return np.hsplit(expm(0.05 * rates)[:5], [5])


def five_state_log(seed, noise=0.005):
    """One run of 120 rows."""
    (a, b), rng = five_states(), np.random.default_rng(seed)
    states, inputs = [rng.uniform(0.9, 1.1, 5)], rng.uniform(9.75, 10.25, (120, 1))
    for u in inputs:
        states.append(a @ states[-1] + b @ u + rng.uniform(-noise, noise, 5))
    return {"state": np.array(states[:-1]), "action": inputs, "next_state": np.array(states[1:])}


FIVE_STATE_QUESTION = {
    "action_space": {"low": [9.75], "high": [10.25]},
    "derivatives": {"order": 2, "others": 0},
    "disturbance": {"coordinates": [0.005] * 5},
    "initial_set": {"low": [0.9] * 5, "high": [1.1] * 5},
    "reward": "x[0]",
    "actions": [10] * 6,
}


def five_state_widths():
    """Of the true reachable set after five steps."""
    a = five_states()[0]
    powers = [np.abs(np.linalg.matrix_power(a, k)).sum(axis=1) for k in range(6)]
    return 0.2 * powers[5] + 0.01 * sum(powers[:5])
