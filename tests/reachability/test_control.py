"""Continuous actions and angles, on Gymnasium's own logs and on two published models."""

import math
from functools import cache

import gymnasium
import numpy as np
import pytest

import cautio
from cautio.errors import UnexcitedError
from tests import control

TORQUES = {"action_space": {"low": [-2], "high": [2]}}
SWING = TORQUES | {
    "angles": [{"name": "angle", "cos": "x[0]", "sin": "x[1]"}],
    "region": {"low": [None, None, -6.9], "high": [None, None, 6.9]},
    "derivatives": {
        "order": 3,
        "others": 0,
        "entries": [
            {"of": "angle", "by": ["angle"] * 3, "at_most": 0.0375},
            {"of": "x[2]", "by": ["angle"] * 3, "at_most": 0.75},
        ],
    },
    # The environment squares the torque in float32.
    "tolerance": {"reward": 1e-8},
}
OWN_REWARD = "-(angle^2 + 0.1*x[2]^2 + 0.001*u^2)"


@cache
def pendulum():
    return cautio.read(control.continuous_log("Pendulum-v1", 0, 3000))


def swing(angle, speed, torques):
    env = gymnasium.make("Pendulum-v1").unwrapped
    env.reset()
    env.state, total, states = np.array([angle, speed]), 0.0, []
    for torque in torques:
        states.append([math.cos(env.state[0]), math.sin(env.state[0]), env.state[1]])
        total += env.step(np.array([torque], np.float64))[1]
    return total, np.array(states)


@pytest.mark.parametrize("reward", [None, OWN_REWARD, "x[0] - abs(angle)*x[1]"])
@pytest.mark.parametrize(
    ("angle", "speed"), [(math.pi, 0), (-math.pi, 0), (3, 2), (-2.9, -3), (0.3, 0)]
)
def test_a_pendulum_is_followed_across_the_bottom(angle, speed, reward):
    torques = [0, 0, 1.5, -2, 0.25, 2, 1, -1]
    total, states = swing(angle, speed, torques)
    answer = cautio.bound(pendulum(), states[0], torques, upper=True, reward=reward, **SWING)
    if reward not in (None, OWN_REWARD):
        total = (states[:, 0] - np.abs(np.arctan2(states[:, 1], states[:, 0])) * states[:, 1]).sum()
    assert answer.lower_bound <= total <= answer.upper_bound < answer.lower_bound + 0.01
    for step, state in zip(answer.steps, states, strict=True):
        logged = [*state, math.atan2(state[1], state[0])]
        assert np.all(
            np.less_equal(step.enclosure.low, logged) & np.less_equal(logged, step.enclosure.high)
        )
    assert cautio.verify(answer, pendulum()).reason is None
    assert [*answer.to_frame()][-2:] == ["angle_low", "angle_high"]


@pytest.mark.parametrize(
    "region", [SWING["region"], {"low": [-2, -2, -6.9], "high": [-0.3, 2, 6.9]}]
)
def test_a_set_across_the_cut_is_bounded_for_2000_steps(region):
    start = {
        "low": {"angle": 3.14, "observations[2]": 0},
        "high": {"angle": 3.15, "observations[2]": 1e-4},
    }
    horizon = 2000 if region is SWING["region"] else 100
    answer = cautio.bound(
        pendulum(),
        initial_set=start,
        actions=[0] * horizon,
        upper=True,
        **SWING | {"region": region},
    )
    for angle in (3.14, math.pi, 3.15):
        assert answer.lower_bound <= swing(angle, 0, [0] * horizon)[0] <= answer.upper_bound
    assert answer.upper_bound - answer.lower_bound < 0.02 * abs(answer.lower_bound)
    assert cautio.verify(answer).reason is None


def test_a_logged_angle_with_a_period_is_the_same_as_a_derived_one():
    arrays = control.continuous_log("Pendulum-v1", 0, 3000)
    for name in ("observations", "next_observations"):
        cos, sin, speed = arrays[name].T
        arrays[name] = np.column_stack([np.degrees(np.arctan2(sin, cos)) % 360, speed])
    limit = 0.75 * math.radians(1) ** 3
    entries = [
        {"of": of, "by": ["x[0]"] * 3, "at_most": size * limit}
        for of, size in (("x[0]", math.degrees(0.05)), ("x[1]", 1))
    ]
    assumed = TORQUES | {"periods": [{"of": "x[0]", "low": 0, "high": 360}], "reward": "x[0]"}
    assumed |= {"region": {"low": [None, -6.9], "high": [None, 6.9]}}
    assumed["derivatives"] = {"order": 3, "others": 0, "entries": entries}
    log, states = cautio.read(arrays), swing(math.radians(350), 2, [1] * 6)[1]
    answer = cautio.bound(log, [350, 2], [1] * 6, upper=True, **assumed)
    total = (np.degrees(np.arctan2(states[:, 1], states[:, 0])) % 360).sum()
    assert answer.lower_bound <= total <= answer.upper_bound < total + 1
    assert answer.steps[-1].enclosure.high[0] < 90
    assert cautio.verify(answer, log).reason is None


def test_a_proposal_finds_the_angle_and_says_what_bends():
    found = cautio.diagnose(pendulum(), **TORQUES)
    assert found.angles == [{"name": "angle", "cos": "observations[0]", "sin": "observations[1]"}]
    assert "only with angle, by at most 1.5." in found.proposal.in_words[0]
    total, states = swing(3.0, 1.0, torques := [0.5, -1, 1, 0, 0.3])
    assumed = found.proposal.assumptions
    for method, width in ((None, 0.002), ("lagrangian", math.inf)):
        assumed |= {"reward_range": {"low": -17, "high": 0}} if method else {}
        answer = cautio.bound(pendulum(), states[0], torques, method=method, upper=True, **assumed)
        assert answer.lower_bound <= total <= answer.upper_bound < total + width
        assert cautio.verify(answer, pendulum()).reason is None
    assert "action_space" in cautio.diagnose(pendulum()).no_proposal


@pytest.mark.parametrize(
    ("case", "order", "width"),
    [("PENDULUM", 3, 1e-3), ("CART_POLE", 3, 1e-4), ("ACROBOT_TORQUE", 4, 0.1)],
)
def test_labels_get_true_and_narrow_bounds(case, order, width):
    case, actions = getattr(control, case), [0, 1, 1, 0, 1]
    arrays = case.task.log(np.random.default_rng(3), 3000)
    start, log = arrays["observations"][12].tolist(), cautio.read(arrays)
    answer = cautio.bound(log, start, actions, upper=True, **case.assumptions(order))
    total = case.task.run(start, actions)[0]
    assert (
        answer.lower_bound - 1e-6 <= total <= answer.upper_bound + 1e-6 < answer.lower_bound + width
    )
    assert cautio.verify(answer, log).reason is None


@pytest.mark.slow
def test_a_week_of_the_full_dose_is_told_from_none():
    log = cautio.read(control.chemotherapy_log(0), columns={"action": "dose"})
    assumed = log.propose(action_space={"low": [0], "high": [1]}).assumptions
    start, totals = np.array([0.9, 0.4, 0.25, 0.05]), []
    for dose in (1.0, 0.0):
        states = [start]
        while len(states) < 28:
            states.append(control.chemotherapy_step(states[-1], dose))
        totals.append(sum(x[0] - x[1] for x in states))
    found = cautio.compare(log, start, [1] * 28, [0] * 28, reward="normal - tumour", **assumed)
    assert found.verdict == "better"
    assert found.least_difference <= totals[0] - totals[1] <= found.greatest_difference


def test_noisy_rows_give_a_set_near_the_true_one():
    answer = cautio.bound(control.five_state_log(0), **control.FIVE_STATE_QUESTION)
    box = answer.steps[5].enclosure
    ratios = np.subtract(box.high, box.low) / control.five_state_widths()
    assert 1 <= ratios.min() <= ratios.max() < 2.3


@pytest.mark.parametrize(
    "policy", [lambda x, rng: [1.0], lambda x, rng: [0.25 * x[2]]], ids=["held", "linear"]
)
def test_an_input_that_the_log_does_not_vary_is_named(policy):
    arrays = control.continuous_log("Pendulum-v1", 0, 1000, policy)
    arrays["torque"] = arrays.pop("actions")
    log = cautio.read(arrays, columns={"action": "torque"})
    with pytest.raises(cautio.LeavesRegionError, match=r"var(y|ies) torque") as caught:
        cautio.bound(log, [-1, 0, 0.5], [-1.0] * 9, reward="torque", **SWING)
    assert caught.type is UnexcitedError or "hardly" in caught.value.detail
