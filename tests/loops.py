"""Plants under controllers: their logs, what can be declared of them, and their true runs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

import cautio
from tests import control, gym


@dataclass(frozen=True, eq=False)
class Plant:
    """`step` takes rows of states and of inputs. `box` is the region, and then the action space."""

    step: Callable
    box: tuple
    logged: Callable
    order: int = 3
    noise: tuple | None = None

    @property
    def d(self):
        return len(self.box[0]) - 1

    @cache  # noqa: B019
    def log(self, seed=0):
        return cautio.read(self.logged(self, seed))

    @property
    def space(self):
        return {"action_space": {"low": [self.box[0][-1]], "high": [self.box[1][-1]]}}

    @cache  # noqa: B019
    def declared(self):
        names = [f"x[{i}]" for i in range(self.d)]
        limits = control.limits_of(
            lambda z: self.step(z[:, :-1], z[:, -1]), *self.box, self.order, [*names, "u[0]"], names
        )
        region = {"low": self.box[0][:-1], "high": self.box[1][:-1]}
        noise = {"disturbance": {"coordinates": self.noise}} if self.noise else {}
        return {"derivatives": limits, "region": region, **self.space, **noise}

    def proposed(self, seed=0):
        return self.log(seed).propose(**self.space, time_limit=600).assumptions

    def runs(self, policy, low, high, horizon):
        """States by step and run, and their inputs.

        Starts and noise are at their limits or random.
        """
        rng, corners = (
            np.random.default_rng(0),
            np.array([*product(*zip(low, high, strict=True))], float),
        )
        x = np.vstack([corners.repeat(4, axis=0), rng.uniform(low, high, (16, self.d))])
        states, inputs, signs = [x], [], rng.choice([-1, 1], x.shape)
        for _ in range(horizon):
            inputs.append(np.clip(policy(x), self.box[0][-1], self.box[1][-1]))
            signs[::2] = rng.choice([-1, 1], signs[::2].shape)
            states.append(x := self.step(x, inputs[-1]) + signs * (self.noise or 0))
        return np.array(states), np.array(inputs)


def episodes(reset, length, ends=lambda x: False, rows=3000):
    """Of uniform inputs."""

    def logged(plant, seed):
        rng, found, x = np.random.default_rng(seed), [], None
        for _ in range(rows):
            if x is None:
                x, t = rng.uniform(*reset), 0
            u, t = rng.uniform(plant.box[0][-1], plant.box[1][-1]), t + 1
            y = plant.step(x[None], np.array([u]))[0] + rng.uniform(-1, 1, plant.d) * (
                plant.noise or 0
            )
            found.append((x, u, y, ends(y), t == length and not ends(y)))
            x = None if any(found[-1][3:]) else y
        return dict(
            zip(
                ["state", "action", "next_state", "terminal", "timeout"],
                map(np.array, zip(*found, strict=True)),
                strict=True,
            )
        )

    return logged


def scattered(rows):
    def logged(plant, seed):
        z = np.random.default_rng(seed).uniform(*plant.box, (rows, plant.d + 1))
        return {
            "state": z[:, :-1],
            "action": z[:, -1],
            "next_state": plant.step(z[:, :-1], z[:, -1]),
        }

    return logged


def _swing(x, u):
    """Gymnasium's pendulum."""
    speed = np.clip(x[:, 1] + 0.75 * np.sin(x[:, 0]) + 0.15 * u, -8, 8)
    angle = x[:, 0] + 0.05 * speed
    return np.column_stack([angle - math.tau * np.rint(angle / math.tau), speed])


def _push(x, u):
    """Gymnasium's cart-pole, with a force of 10·u."""
    cos, sin = np.cos(x[:, 2]), np.sin(x[:, 2])
    push = (10 * u + 0.05 * x[:, 3] ** 2 * sin) / 1.1
    turn = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
    return x + 0.02 * np.column_stack([x[:, 1], push - 0.05 * turn * cos / 1.1, x[:, 3], turn])


def _climb(x, u):
    speed = x[:, 1] + 0.0015 * u - 0.0025 * np.cos(3 * x[:, 0])
    return np.column_stack([x[:, 0] + speed, speed])


def _climbs(_, seed):
    def pumping(x, rng):
        return np.clip(0.6 * np.sign(x[1:]) + rng.uniform(-1, 1, 1), -1, 1)

    return control.continuous_log("MountainCarContinuous-v0", seed, 3000, pumping)


def _sampled(rates, period, parts):
    def step(x, u):
        h = period / parts
        for _ in range(parts):
            k1 = rates(x, u)
            k2 = rates(x + h / 2 * k1, u)
            k3 = rates(x + h / 2 * k2, u)
            x = x + h / 6 * (k1 + 2 * k2 + 2 * k3 + rates(x + h * k3, u))
        return x

    return step


_SWINGS = (-2.6, -6.6, -2), (2.6, 6.6, 2)
_RESETS = episodes(((-math.pi, -1), (math.pi, 1)), 200)
PENDULUM = Plant(_swing, _SWINGS, _RESETS)
# A thousandth of each coordinate's spread in the log.
NOISY_PENDULUM = Plant(_swing, _SWINGS, _RESETS, noise=(0.0022, 0.0035))
CART_POLE = Plant(
    _push,
    ((-2.4, -2, -0.2, -2.5, -1), (2.4, 2, 0.2, 2.5, 1)),
    episodes(([-0.05] * 4, [0.05] * 4), 500, lambda x: abs(x[2]) > 0.2095 or abs(x[0]) > 2.4),
)
# The simulator keeps its state in float32.
MOUNTAIN_CAR = Plant(_climb, ((-1.13, -0.066, -1), (0.45, 0.066, 1)), _climbs, noise=(2e-7, 2e-8))
# Two plants of ARCH-COMP.
SINGLE_PENDULUM = Plant(
    _sampled(lambda x, u: np.column_stack([x[:, 1], 2 * np.sin(x[:, 0]) + 8 * u]), 0.05, 5),
    ((-0.2, -1.5, -1.2), (1.4, 0.5, 0.5)),
    scattered(1000),
)
TORA = Plant(
    _sampled(
        lambda x, u: np.column_stack([x[:, 1], 0.1 * np.sin(x[:, 2]) - x[:, 0], x[:, 3], u]), 1, 20
    ),
    ((-2, -2, -2, -2, -4), (2, 2, 2, 2, 4)),
    scattered(10_000),
)

BALANCE = {
    "policy": {"formula": ["2*tanh(-5*x[0] - x[1])"]},
    "reward": "-(x[0]^2 + 0.1*x[1]^2)",
    "horizon": 200,
}
GAINS = 0.278, 0.532, 4.644, 1.205
CENTRING = {
    "policy": {"formula": [f"tanh({' + '.join(f'{k}*x[{i}]' for i, k in enumerate(GAINS))})"]},
    "reward": "-(0.1*x[0]^2 + x[2]^2 + 0.1*x[3]^2)",
    "horizon": 500,
    "initial_state": [0.03, 0, 0.04, 0],
}
CLIMBING = {
    "policy": {"formula": ["tanh(100*x[1])"]},
    "reward": "-0.1*u^2",
    "goal": "x[0] >= 0.45 and x[1] >= 0",
    "goal_reward": 100,
    "horizon": 999,
    "initial_state": [-0.45, 0],
}
BANG_BANG = {
    "policy": {
        "rules": [{"when": "0.5*x[0] + 0.8*x[1] + 6*x[2] + x[3] > 0", "action": 1}, {"action": 0}]
    },
    "constraints": ["abs(x[0]) <= 2.4", "abs(x[2]) <= 0.2095"],
    "initial_set": {"low": [-0.05] * 4, "high": [0.05] * 4},
    "horizon": 500,
}


def balancing(x):
    return 2 * np.tanh(-5 * x[:, 0] - x[:, 1])


def swing_returns(states, discount=1.0):
    return -(discount ** np.arange(len(states) - 1)) @ (states[:-1] ** 2 @ [1, 0.1])


@cache
def cart_pole_log(seed=0):
    """Gymnasium's CartPole-v1, with its own reward."""
    return cautio.read(gym.CART_POLE_OWN.log(np.random.default_rng(seed), 3000))


def arch_comp(folder):
    return {
        "Single pendulum": {
            "policy": folder / "controller_single_pendulum.onnx",
            "initial_set": {"low": [1, 0], "high": [1.175, 0.2]},
            "constraints": [{"holds": "0 <= x[0] <= 1", "from": 10}],
            "horizon": 20,
        },
        "TORA": {
            "policy": {
                "network": {"onnx": folder / "controllerTora.onnx"},
                "formula": ["y[0] - 10"],
            },
            "initial_set": {"low": [0.6, -0.7, -0.4, 0.5], "high": [0.7, -0.6, -0.3, 0.6]},
            "constraints": [f"abs(x[{i}]) <= 2" for i in range(4)],
            "horizon": 20,
        },
    }
