"""Gymnasium's own environments, with constants worked out from their equations."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import gymnasium
import numpy as np

# The constants are maxima over many sampled states, so they get a little more.
_ROOM = 1.02


@dataclass(frozen=True)
class Task:
    name: str
    equations: Callable  # (observations, action) -> next observations
    reward: Callable  # (observations, action) -> rewards
    low: tuple
    high: tuple
    known_reward: dict | None = None
    controls: tuple = (0, 1, 2)
    to_state: Callable = np.array
    kinked_reward: float | None = None  # its Lipschitz constant by coordinate, if it has no K

    def __hash__(self):
        return id(self)

    @cache  # noqa: B019
    def env(self):
        return gymnasium.make(self.name)

    def log(self, rng, rows):
        """Random actions from the environment's own resets, as arrays for an npz upload."""
        env, columns = self.env(), []
        x, _ = env.reset(seed=int(rng.integers(2**31)))
        for action in rng.integers(len(self.controls), size=rows):
            y, _, terminated, truncated, _ = env.step(self.controls[action])
            columns.append((x, action, self._reward_at(x, action), y, terminated, truncated))
            x = env.reset()[0] if terminated or truncated else y
        names = ["observations", "actions", "rewards", "next_observations", "terminals", "timeouts"]
        return dict(zip(names, map(np.array, zip(*columns, strict=True)), strict=True))

    def _reward_at(self, x, action):
        return float(self.reward(np.array([x], float), action)[0])

    def run(self, start, actions):
        """The true return by Gymnasium's own step, and the states on the way."""
        env = self.env().unwrapped
        env.reset()
        env.state, states, total = self.to_state(np.array(start, float)), [start], 0.0
        for action in actions:
            total += self._reward_at(states[-1], action)
            x, _, terminated, _, _ = env.step(self.controls[action])
            states.append(x)
            if terminated:
                break
        return total, np.array(states, float)

    def stays(self, states):
        return bool(((states > self.low) & (states < self.high)).all())

    def assumptions(self, scale, by_coordinate=False):
        rng, d = np.random.default_rng(0), len(self.low)
        shares = np.clip(rng.uniform(-0.2, 1.2, (4000, d)), 0, 1)
        points = (self.low + shares * np.subtract(self.high, self.low)) / scale
        actions = range(len(self.controls))
        moves = [
            _constants(lambda z, u=u: self.equations(z * scale, u) / scale, points) for u in actions
        ]
        gains = [
            _constants(lambda z, u=u: self.reward(z * scale, u)[:, None], points) for u in actions
        ]
        (slopes, bends), (slope, bend) = (np.max(found, axis=0) * _ROOM for found in (moves, gains))
        assumptions = {
            "scale": list(map(float, scale)),
            "region": {"low": list(self.low), "high": list(self.high)},
            "lipschitz": {"dynamics": slopes[-1], "reward": slope[-1]},
            "curvature": {"dynamics": bends[-1], "reward": bend[-1]},
        }
        if self.kinked_reward is not None:
            assumptions["lipschitz"]["reward"] = math.hypot(*(self.kinked_reward * scale))
            del assumptions["curvature"]["reward"]
        if by_coordinate:
            assumptions["lipschitz"]["coordinates"] = slopes[:-1].tolist()
            assumptions["curvature"]["coordinates"] = bends[:-1].tolist()
        if by_coordinate and self.known_reward:
            assumptions["known_reward"] = self.known_reward
        return assumptions


def _constants(function, points):
    """The largest first and second derivatives: of each output, and then of all together."""
    d, h = points.shape[1], 1e-2
    axes = h * np.eye(d)
    jacobians = np.stack([function(points + e) - function(points - e) for e in axes], -1) / (2 * h)
    hessians = np.array(
        [
            [
                function(points + p + q)
                - function(points + p - q)
                - function(points - p + q)
                + function(points - p - q)
                for p in axes
            ]
            for q in axes
        ]
    ).transpose(2, 3, 0, 1) / (4 * h * h)
    values, vectors = np.linalg.eigh(hessians)
    # Ascend from each output's own steepest direction to that of all outputs together.
    v = np.take_along_axis(vectors, np.abs(values).argmax(-1)[..., None, None], -1)[..., 0]
    for _ in range(12):
        bent = np.einsum("nmij,nsi,nsj->nsm", hessians, v, v, optimize=True)
        size = np.linalg.norm(bent, axis=-1, keepdims=True)
        v = np.einsum("nsm,nmij,nsj->nsi", bent, hessians, v, optimize=True) + (size**2 + 1e-30) * v
        v /= np.linalg.norm(v, axis=-1, keepdims=True)
    slopes = [
        *np.linalg.norm(jacobians, axis=-1).max(0),
        np.linalg.norm(jacobians, 2, (1, 2)).max(),
    ]
    bends = np.array([*np.abs(values).max((0, 2)), size.max()])
    # Differences of an affine output leave only rounding.
    return slopes, np.where(bends < 1e-9, 0.0, bends)


def _mountain_car(x, u):
    speed = x[:, 1] + (u - 1) * 0.001 - 0.0025 * np.cos(3 * x[:, 0])
    return np.column_stack([x[:, 0] + speed, speed])


def _cart_pole(x, u):
    sin, cos = np.sin(x[:, 2]), np.cos(x[:, 2])
    push = (20.0 * u - 10.0 + 0.05 * x[:, 3] ** 2 * sin) / 1.1
    turn = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
    return x + 0.02 * np.column_stack([x[:, 1], push - 0.05 * turn * cos / 1.1, x[:, 3], turn])


def _pendulum(x, u):
    speed = x[:, 2] + 0.05 * (15 * x[:, 1] + 6 * (u - 1))
    sin, cos = np.sin(0.05 * speed), np.cos(0.05 * speed)
    return np.column_stack([x[:, 0] * cos - x[:, 1] * sin, x[:, 1] * cos + x[:, 0] * sin, speed])


def _acrobot(x, u):
    """One Runge–Kutta step. The links turn by angles that are smooth in the cosines and sines."""

    def rates(s):
        c1, s1, c2, s2, w1, w2 = s.T
        d1, d2 = 3.5 + c2, 1.25 + 0.5 * c2
        pull = 4.9 * (s1 * c2 + c1 * s2)
        phi = -0.5 * w2**2 * s2 - w2 * w1 * s2 + 14.7 * s1 + pull
        a2 = (u - 1 + d2 / d1 * phi - 0.5 * w1**2 * s2 - pull) / (1.25 - d2**2 / d1)
        return np.column_stack([w1, w2, -(d2 * a2 + phi) / d1, a2])

    def moved(by):
        (c, s), (cos, sin) = (x[:, [0, 2]], x[:, [1, 3]]), (np.cos(by[:, :2]), np.sin(by[:, :2]))
        turned = np.stack([c * cos - s * sin, s * cos + c * sin], -1).reshape(-1, 4)
        return np.column_stack([turned, x[:, 4:] + by[:, 2:]])

    k1 = rates(x)
    k2 = rates(moved(0.1 * k1))
    k3 = rates(moved(0.1 * k2))
    return moved(0.2 / 6 * (k1 + 2 * k2 + 2 * k3 + rates(moved(0.2 * k3))))


def _angles(x):
    return np.array(
        [
            *np.arctan2(x[1 : 2 * (len(x) // 3) : 2], x[: 2 * (len(x) // 3) : 2]),
            *x[2 * (len(x) // 3) :],
        ]
    )


_TORQUES = tuple(np.array([torque], np.float32) for torque in (-2, 0, 2))
_POLE_BOX = (-2.4, -3, -0.2094, -3), (2.4, 3, 0.2094, 3)

MOUNTAIN_CAR = Task(
    "MountainCar-v0",
    _mountain_car,
    lambda x, u: x[:, 0],
    (-1.1, -0.06),
    (0.4, 0.06),
    {"linear": [1, 0]},
)
CART_POLE = Task(
    "CartPole-v1",
    _cart_pole,
    lambda x, u: -(x[:, 2] ** 2) - 0.1 * x[:, 3] ** 2,
    *_POLE_BOX,
    {"quadratic": np.diag([0, 0, -1, -0.1]).tolist()},
    controls=(0, 1),
)
CART_POLE_OWN = Task(
    "CartPole-v1", _cart_pole, lambda x, u: np.ones(len(x)), *_POLE_BOX, controls=(0, 1)
)
PENDULUM = Task(
    "Pendulum-v1",
    _pendulum,
    lambda x, u: 2 * (x[:, 0] - 1) - 0.1 * x[:, 2] ** 2,
    (-1.25, -1.25, -6.7),
    (1.25, 1.25, 6.7),
    {"constant": -2, "linear": [2, 0, 0], "quadratic": np.diag([0, 0, -0.1]).tolist()},
    _TORQUES,
    _angles,
)
# θ² changes by at most 2π for each unit of chord, and has a kink at the bottom.
PENDULUM_OWN = Task(
    "Pendulum-v1",
    _pendulum,
    lambda x, u: -(np.arctan2(x[:, 1], x[:, 0]) ** 2) - 0.1 * x[:, 2] ** 2 - 0.004 * (u - 1) ** 2,
    PENDULUM.low,
    PENDULUM.high,
    controls=_TORQUES,
    to_state=_angles,
    kinked_reward=np.array([2 * math.pi, 2 * math.pi, 1.34]),
)
ACROBOT = Task(
    "Acrobot-v1",
    _acrobot,
    lambda x, u: -x[:, 0] - x[:, 0] * x[:, 2] + x[:, 1] * x[:, 3],
    (0.3, -1.0, -1.2, -1.2, -2.5, -4.5),
    (1.2, 1.0, 1.2, 1.2, 2.5, 4.5),
    to_state=_angles,
)
