"""Random polynomial systems. Their highest derivatives are constant, and so at their limits."""

import math
from collections import Counter
from itertools import combinations_with_replacement

import numpy as np

REWARDS = [
    ("-(x[0]^2 + 0.1*x[{last}]^2)", lambda x, u, t: -(x[0] ** 2 + 0.1 * x[-1] ** 2)),
    ("abs(x[0] - 0.1) - max(x[{last}], u[0])", lambda x, u, t: abs(x[0] - 0.1) - max(x[-1], u[0])),
    ("sin(3*x[0])*exp(x[{last}]) + t", lambda x, u, t: math.sin(3 * x[0]) * math.exp(x[-1]) + t),
    (
        "sqrt(x[0]^2 + u[0]^2)/(3 + tanh(x[0]))",
        lambda x, u, t: math.hypot(x[0], u[0]) / (3 + math.tanh(x[0])),
    ),
    (None, None),
]


class Polynomial:
    """Its noise is always at its limit, in the log and in a run."""

    def __init__(self, seed, rows=None):
        self.rng = rng = np.random.default_rng(seed)
        self.d, self.m = int(rng.integers(1, 4)), int(rng.choice([0, 1, 1, 2]))
        n = self.d + self.m
        self.order = int(rng.integers(2, 5 if n < 4 else 4))
        self.terms = [
            by for k in range(self.order + 1) for by in combinations_with_replacement(range(n), k)
        ]
        sizes = np.array([[0.1, 0.5 / n, 0.2 / n, 0.1 / n, 0.05 / n][len(by)] for by in self.terms])
        shape = 1 if self.m else 2, self.d + 1, len(self.terms)
        self.coefficients = rng.uniform(-1, 1, shape) * sizes * (rng.random(shape[1:]) < 0.6)
        self.disturbance, self.tolerance = rng.choice([0, 0, 1e-5, 1e-3], 2).tolist()
        self.formula, self.reward = REWARDS[seed % len(REWARDS)]
        self.discount, self.units = float(rng.choice([1, 0.9])), 10.0 ** rng.choice([0, 0, -3, 4])
        self.units = 1.0 if self.formula else self.units
        self.rows = rows or int(rng.choice([80, 300, 1500]))

    def outputs(self, x, action):
        z = [*x, *(action if self.m else ())]
        powers = [math.prod(z[j] for j in by) for by in self.terms]
        noise = self.disturbance * self.rng.choice([-1, 1], self.d + 1)
        return self.coefficients[0 if self.m else action] @ powers + noise

    def action(self):
        return self.rng.uniform(-1, 1, self.m).tolist() if self.m else int(self.rng.integers(2))

    def name(self, j):
        return f"x[{j}]" if j < self.d else f"u[{j - self.d}]"

    def request(self):
        rows = []
        for x in self.rng.uniform(-1, 1, (self.rows, self.d)):
            action = self.action()
            y = self.outputs(x, action) + self.tolerance * self.rng.choice([-1, 1], self.d + 1)
            rows.append({"state": (x * self.units).tolist(), "action": action, "reward": y[-1]})
            rows[-1]["next_state"] = (y[:-1] * self.units).tolist()
        entries = [
            {
                "of": "reward" if i == self.d else self.name(i),
                "by": [*map(self.name, by)],
                "at_most": limit
                * math.prod(map(math.factorial, Counter(by).values()))
                * self.units ** ((i < self.d) - sum(j < self.d for j in by)),
            }
            for i, own in enumerate(np.abs(self.coefficients).max(axis=0).tolist())
            for by, limit in zip(self.terms, own, strict=True)
            if len(by) == self.order and limit
        ]
        noises = {
            kind: {"coordinates": [size * self.units] * self.d, "reward": size}
            for kind, size in (("tolerance", self.tolerance), ("disturbance", self.disturbance))
        }
        request = {"transitions": rows, "discount": self.discount, **noises}
        request["derivatives"] = {"order": self.order, "others": 0, "entries": entries}
        if self.m:
            request["action_space"] = {"low": [-1] * self.m, "high": [1] * self.m}
        return request | ({"reward": self.formula.format(last=self.d - 1)} if self.formula else {})

    def run(self, start, actions):
        """The return, and the states on the way."""
        x, states, total = np.array(start) / self.units, [], 0.0
        for t, action in enumerate(actions):
            states.append(x * self.units)
            y, inputs = self.outputs(x, action), action if self.m else [action]
            total += self.discount**t * (self.reward(x, inputs, t) if self.formula else y[-1])
            x = y[:-1]
        return total, np.array(states)
