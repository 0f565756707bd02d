"""Simulated systems, and the path that users take with their logs: upload, paste, ask."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cautio.errors import CautioError
from tests import gym
from tests.helpers import ask, uploaded

PLACES = ("inside", "edge", "beyond")
# The chance that a log's own policy takes a random action.
EXPLORING = {"random": 1.0, "exploring": 0.3, "on-policy": 0.0}


def uniform(rng, size):
    return rng.uniform(-1, 1, size)


def triangular(rng, size):
    return rng.triangular(-1, 0, 1, size)


def bell(rng, size):
    """Cut off at three standard deviations, which a short log does not reach."""
    return np.clip(rng.normal(0, 1 / 3, size), -1, 1)


def between(low, high):
    return lambda rng: rng.uniform(low, high)


@dataclass(frozen=True)
class Plant:
    name: str
    step: Callable  # (state, action) -> next state before noise
    reward: Callable  # (state, action)
    start: Callable  # (rng)
    policy: Callable  # (state) -> action
    actions: int = 2
    length: int = 30
    noise: tuple = (0.0,)  # its limit, by coordinate
    draw: Callable = uniform
    ends: Callable | None = None  # (next state)
    last_reward: float = 0.0  # added when the episode ends
    decimals: int | None = None
    valid: Callable = np.array  # the nearest state that the system can be in

    def move(self, x, action, push):
        y = np.array(self.step(x, action), float) + push * np.array(self.noise)
        has_ended = bool(self.ends and self.ends(y))
        return y, float(self.reward(x, action)) + self.last_reward * has_ended, has_ended

    def log(self, rng, rows, exploring):
        """Rows of (episode, state, action, reward, next state, terminal, timeout)."""
        log, episode, t, x = [], 0, 0, np.atleast_1d(self.start(rng))
        for _ in range(rows):
            is_random = rng.random() < exploring
            action = int(rng.integers(self.actions) if is_random else self.policy(x))
            y, reward, has_ended = self.move(x, action, self.draw(rng, len(x)))
            t += 1
            log.append((episode, x, action, reward, y, has_ended, t == self.length))
            x = y
            if has_ended or t == self.length:
                episode, t, x = episode + 1, 0, np.atleast_1d(self.start(rng))
        return log

    def csv(self, log):
        def text(*values):
            return [
                repr(float(v)) if self.decimals is None else f"{v:.{self.decimals}f}"
                for v in values
            ]

        names = [f"state_{i}" for i in range(len(log[0][1]))]
        header = ["episode", *names, "action", "reward", *(f"next_{name}" for name in names)]
        lines = [header + ["terminal", "timeout"] * bool(self.ends)]
        for episode, x, action, reward, y, *flags in log:
            marks = [str(int(flag)) for flag in flags if self.ends]
            lines.append([str(episode), *text(*x), str(action), *text(reward, *y), *marks])
        return "\n".join(map(",".join, lines)).encode()

    def returns(self, start, actions):
        """Under each steady push at the noise's limits, and under pushes that change sides."""
        shape, rng = (len(actions), len(start)), np.random.default_rng(0)
        pushes = [np.zeros(shape)]
        if any(self.noise):
            corners = itertools.product((-1, 1), repeat=len(start))
            pushes = [np.tile(corner, (len(actions), 1)) for corner in corners]
            pushes += list(rng.choice((-1, 1), (4, *shape)))
        totals = []
        for sequence in pushes:
            x, total = np.array(start, float), 0.0
            for action, push in zip(actions, sequence, strict=True):
                x, reward, has_ended = self.move(x, action, push)
                total += reward
                if has_ended:
                    break
            totals.append(total)
        return np.array(totals)


class Outcome(NamedTuple):
    place: str
    horizon: int
    is_answered: bool
    is_false: bool = False
    width: float | None = None  # over the spread of the true returns, at five steps
    is_as_logged: bool = False  # the actions that the log took from this very state


def starts(plant, log, rng, count):
    """Each with its place, and the actions that the log took from it, if any.

    The edge is at the outermost logged states, and anywhere in the box around them.
    """
    states = np.array([row[1] for row in log])
    low, high = states.min(axis=0), states.max(axis=0)
    # Rows of the next episode would be actions that the policy never took from this state.
    length = min(5, plant.length)
    runs = [row for row in range(len(log) - length) if log[row][0] == log[row + length - 1][0]]
    for k in range(count):
        row = int(rng.choice(runs))
        if k % 2:
            yield "inside", states[row], [entry[2] for entry in log[row : row + length]]
        else:
            yield (
                "inside",
                plant.valid(states[row] + 0.01 * (high - low) * uniform(rng, len(low))),
                [],
            )
        outermost = states[np.argmax(states / (high - low) @ rng.normal(size=len(low)))]
        yield "edge", plant.valid(outermost if k % 3 == 0 else rng.uniform(low, high)), []
        beyond, i = states[row].copy(), rng.integers(len(low))
        step = (high - low)[i] * rng.uniform(0, 0.15)
        beyond[i] = high[i] + step if rng.random() < 0.5 else low[i] - step
        yield "beyond", plant.valid(beyond), []


def user_path(plant, rng, rows, logging, count):
    """The diagnostics, and the outcomes of three questions from each of 3·count starts."""
    log = plant.log(rng, rows, EXPLORING[logging])
    dataset = uploaded(plant.csv(log))["id"]
    found, outcomes = ask("diagnostics", {"dataset": dataset, "time_limit": 300}), []
    for place, start, logged in starts(plant, log, rng, count):
        actions = logged or rng.integers(plant.actions, size=5).tolist()
        for path, fields in (
            ("bounds", {"actions": actions[:1]}),
            ("best-sequence", {"horizon": 3, "top": 1}),
            ("bounds", {"actions": actions}),
        ):
            outcome = Outcome(place, fields.get("horizon") or len(fields["actions"]), False)
            outcome = outcome._replace(is_as_logged=bool(logged) and path == "bounds")
            if found["proposal"]:
                question = found["proposal"]["assumptions"] | fields
                question |= {"dataset": dataset, "initial_state": start.tolist(), "upper": True}
                outcome = _judged(plant, path, question, outcome)
            outcomes.append(outcome)
    return found, outcomes


def _judged(plant, path, question, refused):
    try:
        answer = ask(path, question)
    except CautioError:
        return refused
    if not answer["actions"]:
        return refused
    start, horizon = question["initial_state"], refused.horizon
    truth = plant.returns(start, answer["actions"])
    slack = 1e-11 * (1 + np.abs(truth).max())  # the simulation's own rounding
    low, high = answer["lower_bound"], answer["upper_bound"]
    is_false, width = truth.min() < low - slack or truth.max() > high + slack, None
    if answer.get("regret") is not None:
        rivals = itertools.product(range(plant.actions), repeat=horizon)
        lead = max((plant.returns(start, rival) - truth).max() for rival in rivals)
        is_false |= lead > answer["regret"] + slack
    if horizon == 5:
        rivals = np.random.default_rng(0).integers(plant.actions, size=(8, horizon))
        spread = np.ptp([plant.returns(start, rival).mean() for rival in rivals])
        width = (high - low) / spread if spread > slack else None
    return refused._replace(is_answered=True, is_false=bool(is_false), width=width)


def _swing(x, u):
    return x[0] + 0.2 * x[1], 0.95 * x[1] - 0.2 * np.sin(x[0]) + 0.2 * u - 0.1


def _mountain_car(x, u):
    speed = np.clip(x[1] + (u - 1) * 0.001 - 0.0025 * np.cos(3 * x[0]), -0.07, 0.07)
    return (x[0] + speed, speed) if x[0] + speed > -1.2 else (-1.2, 0.0)


def _on_circle(x):
    return np.array([*x[:2] / np.hypot(*x[:2]), x[2]])


def _angle_and_speed(rng):
    angle = rng.uniform(-np.pi, np.pi)
    return np.array([np.cos(angle), np.sin(angle), rng.uniform(-1, 1)])


def _within_disc(rng):
    angle = rng.uniform(-np.pi, np.pi)
    return 0.95 * np.sqrt(rng.random()) * np.array([np.cos(angle), np.sin(angle)])


THERMOSTAT = Plant(
    "Thermostat whose heater cuts out",
    lambda x, u: x + 0.06 * (10 - x) + 1.25 * u * (x[0] < 22.7),
    lambda x, u: -0.1 * (x[0] - 22) ** 2,
    between(21, 22.6),
    lambda x: x[0] < 22,
)
SWING = Plant(
    "Damped swing", _swing, lambda x, u: x[0], between([-1, -1], [1, 1]), lambda x: x[1] < 0
)
CART_POLE = Plant(
    "CartPole, own reward",
    lambda x, u: gym.CART_POLE.equations(x[None], u)[0],
    lambda x, u: 1.0,
    between([-0.05] * 4, [0.05] * 4),
    lambda x: x[2] + 0.3 * x[3] > 0,
    length=100,
    ends=lambda y: abs(y[0]) > 2.4 or abs(y[2]) > 0.2094,
)
PENDULUM = Plant(
    "Balancing pendulum, four decimals",
    lambda x, u: (x[0] + 0.05 * x[1], x[1] + 0.75 * np.sin(x[0]) + 0.3 * (u - 1)),
    lambda x, u: -(x[0] ** 2) - 0.1 * x[1] ** 2,
    between([-0.2, -0.5], [0.2, 0.5]),
    lambda x: 1 - np.clip(np.round(8 * x[0] + 2 * x[1]), -1, 1),
    actions=3,
    length=15,
    decimals=4,
)
TWO_WELLS = Plant(
    "Two wells with a trap between",
    lambda x, u: x + 0.3 * (np.sign(x) - x) + 0.2 * u - 0.1 if abs(x[0]) > 0.6 else 0 * x,
    lambda x, u: x[0] ** 2 if abs(x[0]) > 0.6 else -20.0,
    lambda rng: rng.choice([-1, 1]) * rng.uniform(0.65, 1.35),
    lambda x: x[0] % 0.2 < 0.1,
)
DIAGONAL_CLIFF = Plant(
    "Cliff across a corner",
    lambda x, u: (0.7 * x[0] + 0.2 * x[1] + 0.2 * u - 0.1, 0.8 * x[1] - 0.2 * x[0]),
    lambda x, u: x[0] - x[1] ** 2 - 30 * (x[0] + x[1] > 1.36),
    _within_disc,
    lambda x: x[0] < 0,
    length=6,
)
TANK = Plant(
    "Noisy tank, two decimals",
    lambda x, u: x - 0.3 * np.sqrt(np.abs(x)) + 0.25 + 0.3 * u,
    lambda x, u: -((x[0] - 2) ** 2) - 0.05 * u,
    between(0.8, 3.2),
    lambda x: x[0] < 2,
    noise=(0.04,),
    draw=bell,
    decimals=2,
)

TUNING = [
    THERMOSTAT,
    SWING,
    replace(SWING, name="Swing with triangular noise", noise=(0, 0.03), draw=triangular),
    replace(SWING, name="Swing with faint noise", noise=(2e-4, 2e-4)),
    PENDULUM,
    Plant(
        "Pendulum as cosine and sine",
        lambda x, u: gym.PENDULUM.equations(x[None], u)[0],
        lambda x, u: -(np.arctan2(x[1], x[0]) ** 2) - 0.1 * x[2] ** 2,
        _angle_and_speed,
        lambda x: 2 * (x[2] < 0),
        actions=3,
        length=50,
        valid=_on_circle,
    ),
    CART_POLE,
    replace(
        CART_POLE,
        name="CartPole, quadratic reward",
        reward=lambda x, u: -(x[2] ** 2) - 0.1 * x[3] ** 2,
    ),
    Plant(
        "MountainCar with its wall",
        _mountain_car,
        lambda x, u: x[0],
        between([-1.1, -0.03], [0.3, 0.03]),
        lambda x: 2 * (x[1] > 0),
        actions=3,
        length=40,
        ends=lambda y: y[0] > 0.5,
    ),
    TANK,
    TWO_WELLS,
    DIAGONAL_CLIFF,
    Plant(
        "Narrow band with a cliff beside it",
        lambda x, u: (0.8 * x[0] + 0.3 * u - 0.15, 0.75 * x[1] + 0.05 * x[0] + 0.3 * u - 0.15),
        lambda x, u: x[0] + x[1] - 10 * (x[0] - x[1] > 0.25),
        lambda rng: rng.uniform(-0.7, 0.7) + rng.uniform(-0.1, 0.1, 2),
        lambda x: x[0] < 0,
    ),
    Plant(
        "Noisy walk beside a pit",
        lambda x, u: 0.9 * x + 0.12 * np.array([(1, 0), (-0.5, 0.8), (-0.5, -0.8)][u]),
        lambda x, u: -np.sum(x**2),
        between([-1, -1], [0.3, 1]),
        lambda x: 0 if x[0] < 0 else 1 + (x[1] > 0),
        actions=3,
        length=12,
        noise=(0.02, 0.02),
        ends=lambda y: np.hypot(y[0] - 0.45, y[1]) < 0.15,
        last_reward=-50,
    ),
    Plant(
        "Dosing with a kinked reward",
        lambda x, u: (0.5 * x[0] + 0.45 * u, 0.6 * x[1] + 0.35 * np.sin(x[0])),
        lambda x, u: 0.3 * x[1] - abs(x[0] - 0.55) - 0.15 * u,
        between([0, 0], [1, 1]),
        lambda x: x[0] < 0.5,
        length=4,
    ),
    Plant(
        "Block with dry friction",
        lambda x, u: (
            x[0] + 0.1 * x[1],
            0.9 * x[1] - 0.1 * x[0] - 0.03 * np.sign(x[1]) + 0.2 * u - 0.1,
        ),
        lambda x, u: -(x[0] ** 2),
        between([-1, -1], [1, 1]),
        lambda x: x[0] + x[1] < 0,
        length=15,
    ),
    Plant(
        "Three noisy rooms",
        lambda x, u: 0.8 * x + 0.08 * np.roll(x, 1) + np.array([0.3 * u - 0.15, 0, 0]),
        lambda x, u: x[1] + 0.5 * x[0],
        between([-1] * 3, [1] * 3),
        lambda x: x[0] < 0,
        length=8,
        noise=(0.05, 0.05, 0.05),
        draw=bell,
        decimals=3,
    ),
    Plant(
        "Harvest with a collapse below the data",
        lambda x, u: x + 0.4 * x * (1 - x) - 0.04 * u * x if x[0] > 0.48 else 0.2 * x,
        lambda x, u: u * x[0],
        between(0.5, 1.1),
        lambda x: 2 * (x[0] > 0.85),
        actions=3,
        length=10,
    ),
]


def _in_corridor(rng):
    x = np.array([rng.uniform(0, 1), rng.uniform(0, 0.45)])
    return x if rng.random() < 0.5 else x[::-1]


def _bounce(x, u):
    speed = x[1] - 0.25 + 0.3 * u
    return (x[0] + 0.1 * speed, speed) if x[0] + 0.1 * speed > 0 else (0.0, -0.7 * speed)


TUNING += [
    Plant(
        "Van der Pol oscillator",
        lambda x, u: (x[0] + 0.1 * x[1], x[1] + 0.1 * ((1 - x[0] ** 2) * x[1] - x[0] + u - 1)),
        lambda x, u: np.cos(x[0]) - 0.05 * x[1] ** 2,
        between([-2, -2], [2, 2]),
        lambda x: 2 * (x[1] < 0),
        actions=3,
        length=25,
    ),
    Plant(
        "Stock with lost sales",
        lambda x, u: np.maximum(0.9 * x + 2 * u - 1.5, 0.5),
        lambda x, u: min(x[0], 3.0) - 0.1 * x[0] - 0.5 * u,
        between(0, 10),
        lambda x: int(x[0] < 3) + int(x[0] < 6),
        actions=3,
        noise=(0.4,),
        draw=triangular,
        decimals=1,
    ),
    Plant(
        "Bouncing ball",
        _bounce,
        lambda x, u: -((x[0] - 1) ** 2) - 0.02 * u,
        between([0, -1.5], [2, 1.5]),
        lambda x: x[0] + 0.5 * x[1] < 1,
        length=10,
    ),
    Plant(
        "Corridor around a drop",
        lambda x, u: 0.9 * x + 0.04 * np.array([u, 1 - u]),
        lambda x, u: x[0] * x[1] - 15 * (min(x) > 0.46),
        _in_corridor,
        lambda x: x[0] < x[1],
        length=5,
    ),
    Plant(
        "Two masses on springs, five decimals",
        lambda x, u: (
            x
            + 0.1 * np.array([x[2], x[3], x[1] - 2 * x[0] - 0.3 * x[0] ** 3 + u - 0.5, x[0] - x[1]])
        ),
        lambda x, u: -(x[1] ** 2) - 0.2 * x[2] ** 2,
        between([-1] * 4, [1] * 4),
        lambda x: x[2] < 0,
        length=6,
        decimals=5,
    ),
    Plant(
        "Gearbox with a small jump, and noise",
        lambda x, u: 0.92 * x + (0.16 - 0.03 * (x[0] > 1.1)) * u,
        lambda x, u: np.tanh(2 * x[0]) - 0.1 * u,
        between(0.1, 1.8),
        lambda x: x[0] < 1.2,
        length=12,
        noise=(0.01,),
        draw=bell,
    ),
    Plant(
        "Hovering drone that can crash",
        lambda x, u: (x[0] + 0.2 * x[1], 0.9 * x[1] + 0.3 * u * (1 + 0.3 * np.exp(-x[0])) - 0.18),
        lambda x, u: 1 - 0.2 * (x[0] - 1.5) ** 2,
        between([0.3, -1], [3, 1]),
        lambda x: x[0] + x[1] < 1.5,
        length=200,
        noise=(0, 0.02),
        ends=lambda y: y[0] < 0 or y[0] > 3.5,
        last_reward=-20,
    ),
]


def _in_ring(rng):
    angle = rng.uniform(-np.pi, np.pi)
    return rng.uniform(0.6, 1) * np.array([np.cos(angle), np.sin(angle)])


def _orbit(x, u):
    angle, radius = np.arctan2(x[1], x[0]) + 0.3 + 0.2 * u, 0.08 + 0.9 * np.hypot(*x)
    return radius * np.cos(angle), radius * np.sin(angle)


# Never used to tune the proposal. Each has a cliff in a part of the box that an action never sees.
FRESH = [
    replace(
        CART_POLE,
        name="CartPole with a cliff in its empty corners",
        reward=lambda x, u: -(x[2] ** 2) - 40 * (x[1] * x[3] > 0.3),
    ),
    Plant(
        "Orbit around a hole",
        _orbit,
        lambda x, u: x[0] - 25 * (np.hypot(*x) < 0.35),
        _in_ring,
        lambda x: x[1] > 0,
        length=10,
    ),
    Plant(
        "Pump that fails where the controller never runs it",
        lambda x, u: (0.85 * x[0] + 0.3 * u * (x[0] < 1.25), 0.7 * x[1] + 0.3 * np.tanh(x[0])),
        lambda x, u: x[1] - 0.1 * u - 20 * u * (x[0] >= 1.25),
        between([0, 0], [2, 1]),
        lambda x: x[0] < 1,
        length=8,
    ),
    Plant(
        "Noisy brake that locks where the controller never uses it",
        lambda x, u: 0.95 * x + 0.15 - 0.3 * u - 0.5 * u * (x[0] < 0.8),
        lambda x, u: -((x[0] - 1) ** 2),
        between(0.2, 2),
        lambda x: x[0] > 1,
        length=10,
        noise=(0.01,),
    ),
]
