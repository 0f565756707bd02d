"""A damped swing with two pushes, logged as a notebook user would."""

import numpy as np
import pandas as pd

START = {"speed": 0.1, "angle": 0.2}
ASSUMED = {
    "lipschitz": {"dynamics": 1.0, "reward": 2.5},
    "curvature": {"dynamics": 0.2, "reward": 2.0},
}


def step(angle, speed, action):
    push = 0.2 if action == "right" else -0.2
    return 0.8 * angle + 0.2 * speed, 0.7 * speed - 0.2 * np.sin(angle) + push


def true_return(actions):
    state, total = (START["angle"], START["speed"]), 0.0
    for action in actions:
        total, state = total - state[0] ** 2, step(*state, action)
    return total


def run(seed, steps=20):
    rng, rows = np.random.default_rng(seed), []
    state = rng.uniform(-1, 1, 2)
    for action in rng.choice(["left", "right"], steps).tolist():
        rows.append((*state, action, -(state[0] ** 2)))
        state = step(*state, action)
    return pd.DataFrame(rows, columns=["angle", "speed", "action", "reward"])


RUNS = [run(seed) for seed in range(60)]
