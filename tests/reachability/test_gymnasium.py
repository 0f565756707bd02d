"""Gymnasium's own simulators are the truth here."""

from statistics import median

import numpy as np
import pytest

from benchmarks.real_systems import TASKS, measure
from cautio.errors import EpisodesEndError
from tests import gym
from tests.helpers import ask, refusal, stored


@pytest.mark.parametrize("name", TASKS)
def test_the_equations_behind_the_constants_are_gymnasiums(name):
    task = TASKS[name]
    log = task.log(np.random.default_rng(0), 300)
    x, inside = log["observations"].astype(float), [task.stays(x) for x in log["observations"]]
    for action in range(len(task.controls)):
        rows = (log["actions"] == action) & inside
        assert task.equations(x[rows], action) == pytest.approx(
            log["next_observations"][rows], abs=2e-5
        )


@pytest.mark.parametrize(
    ("name", "goal"), [("MountainCar", 0.002), ("CartPole", 0.02), ("Pendulum", 0.15)]
)
def test_intervals_hold_the_truth_and_beat_the_prototypes(name, goal):
    first, prototype, tightest, informed = measure(TASKS[name], 3000, [5], [0])[5].values()
    assert first.misses == tightest.misses == informed.misses == 0
    assert median(tightest.widths) < 0.9 * median(prototype.widths)
    assert median(informed.widths) < goal


def test_cartpole_gets_no_false_bound_though_its_pole_falls():
    task, rng = gym.CART_POLE_OWN, np.random.default_rng(1)
    log = task.log(rng, 3000)
    request = {"dataset": stored(log), "upper": True, "reward_range": {"low": 1, "high": 1}}
    request |= task.assumptions(log["observations"].std(axis=0).astype(float), True)
    ended = proved = 0
    for trial in range(400):
        start = log["observations"][rng.integers(3000)].astype(float)
        if trial % 3 == 0:
            edge = [0, 2][trial % 2]
            start[edge] = rng.choice([-1, 1]) * task.high[edge] * rng.uniform(0.9, 1)
        actions = rng.integers(2, size=rng.integers(1, 21)).tolist()
        path = ["bounds", "bounds", "bounds/cgrl", "bounds/lagrangian"][trial % 4]
        answer = ask(path, request, initial_state=start.tolist(), actions=actions)
        total, _ = task.run(start, actions)
        assert answer["lower_bound"] <= total <= answer["upper_bound"]
        ended += total < len(actions)
        proved += path == "bounds" and answer["lower_bound"] > total - 1e-6
    assert ended > 110
    assert proved > 150


def test_the_box_proposed_for_cartpole_lies_within_its_limits():
    log = gym.CART_POLE_OWN.log(np.random.default_rng(2), 3000)
    request = {"dataset": stored(log), "lipschitz": {"dynamics": 2, "reward": 0}}
    error = refusal(EpisodesEndError, "best-sequence", request, initial_state=[0] * 4)
    assert -0.20944 <= error.facts["region"]["low"][2] < -0.19
    assert 0.19 < error.facts["region"]["high"][2] <= 0.20944
