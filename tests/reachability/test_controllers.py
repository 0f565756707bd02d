"""Controllers on published plants, against true runs."""

import base64
import json

import gymnasium
import numpy as np
import pytest

import cautio
from tests import control, loops
from tests.helpers import ROOT, shared_file
from tests.loops import BALANCE, PENDULUM

BOX = {"low": [0.15, -0.05], "high": [0.25, 0.05]}


def proved(plant, assumed=None, **question):
    answer = cautio.bound(plant.log(), upper=True, **question, **(assumed or plant.declared()))
    verdict = cautio.verify(answer, plant.log(), time_limit=600)
    assert verdict.valid, verdict.reason
    return answer


def assert_holds(answer, states):
    for step, x in zip(answer.steps, states, strict=False):
        assert (step.enclosure.low <= x.min(axis=0) + 1e-15).all()
        assert (step.enclosure.high >= x.max(axis=0) - 1e-15).all()


def test_a_pendulum_gets_a_narrow_bound_and_a_short_certificate():
    answer = proved(PENDULUM, initial_state=[0.2, 0], **BALANCE)
    states = PENDULUM.runs(loops.balancing, [0.2, 0], [0.2, 0], 200)[0]
    truth = loops.swing_returns(states)[0]
    assert answer.lower_bound <= truth <= answer.upper_bound < answer.lower_bound - 0.001 * truth
    assert_holds(answer, states)
    assert len(json.dumps(answer.certificate, separators=",:")) < 200_000


def test_each_constraint_has_its_own_verdict():
    constraints = ["abs(x[0]) <= 0.3", "abs(u) <= 2", "x[0] > 0.1", "x[0] <= 0.24"]
    constraints.append({"holds": "abs(x[0]) <= 0.01", "from": 30, "to": 35})
    answer = proved(PENDULUM, initial_set=BOX, constraints=constraints, **BALANCE | {"horizon": 40})
    states, inputs = PENDULUM.runs(loops.balancing, *BOX.values(), 40)
    found = answer.constraints
    assert [own.verdict for own in found] == ["proved", "proved", "violated", "unknown", "proved"]
    assert 0.049 < found[0].margin <= 0.3 - states[:, :, 0].max()
    assert 0 <= found[1].margin <= 2 - np.abs(inputs).max()
    assert (states[: found[2].step + 1, :, 0].min(axis=0) <= 0.1).all()
    assert found[3].counterexample.low[0] > 0.24
    assert not answer.is_proved


def test_the_part_that_is_proved_holds_and_the_rest_is_explained():
    start, question = {"low": [-0.5, -0.3], "high": [0.5, 0.3]}, BALANCE | {"horizon": 30}
    answer = proved(
        PENDULUM,
        initial_set=start,
        constraints=["abs(x[0]) <= 0.6"],
        max_pieces=16,
        time_limit=600,
        **question,
    )
    assert 0.4 < answer.proved_part.share < 0.9
    for box in answer.proved_part.boxes:
        assert (
            np.abs(PENDULUM.runs(loops.balancing, box.low, box.high, 30)[0][:, :, 0]).max() <= 0.6
        )
    falling = PENDULUM.runs(loops.balancing, *answer.constraints[0].counterexample.values(), 30)[0]
    assert np.abs(falling[:, :, 0]).max(axis=0).min() > 0.6
    assert "controller" in {own.cause for own in answer.lost}


def test_a_noisy_pendulum_stays_upright_for_ever():
    plant, question = loops.NOISY_PENDULUM, BALANCE | {"horizon": "forever", "discount": 0.9}
    answer = proved(plant, initial_state=[0.1, 0], constraints=["abs(x[0]) <= 0.2"], **question)
    states = plant.runs(loops.balancing, [0.1, 0], [0.1, 0], 1000)[0]
    returns, late = loops.swing_returns(states, 0.9), states[answer.invariant.step :]
    assert answer.is_proved
    assert answer.lower_bound <= returns.min() <= returns.max() <= answer.upper_bound
    assert (answer.invariant.low <= late).all()
    assert (answer.invariant.high >= late).all()


@pytest.mark.parametrize("horizon", [600, "forever"])
def test_a_controller_that_fails_late_is_not_proved(horizon):
    """It all but cancels gravity and the damping, so the swing grows very slowly."""
    policy = {"formula": ["-5*sin(x[0]) - 3*x[0] + 0.1*x[1]"]}
    angles = PENDULUM.runs(
        lambda x: -5 * np.sin(x[:, 0]) - 3 * x[:, 0] + 0.1 * x[:, 1], [0.002, 0], [0.002, 0], 600
    )[0][:, 0, 0]
    first = np.flatnonzero(np.abs(angles) > 0.05)[0]
    answer = proved(
        PENDULUM,
        initial_state=[0.002, 0],
        policy=policy,
        horizon=horizon,
        constraints=["abs(x[0]) <= 0.05"],
    )
    assert first > 300
    assert answer.constraints[0].verdict != "proved"
    assert answer.constraints[0].verdict == "unknown" or answer.constraints[0].step >= first


def test_the_mountain_car_reaches_its_goal_and_is_paid_for_it():
    answer, env = (
        proved(loops.MOUNTAIN_CAR, **loops.CLIMBING),
        gymnasium.make("MountainCarContinuous-v0").unwrapped,
    )
    env.state, rewards, is_over = np.array([-0.45, 0.0]), [], False
    while not is_over:
        _, reward, is_over, *_ = env.step(np.tanh(100 * env.state[1:]))
        rewards.append(reward)
    assert answer.goal == {"verdict": "proved", "step": len(rewards)}
    assert answer.lower_bound <= sum(rewards) <= answer.upper_bound < answer.lower_bound + 0.1


def test_a_threshold_rule_holds_the_pole_from_the_whole_reset_box():
    assumed = control.CART_POLE.assumptions(3)
    answer = cautio.bound(loops.cart_pole_log(), reward="1", **loops.BANG_BANG, **assumed)
    assert (answer.is_proved, answer.pieces) == (True, 1)
    assert answer.lower_bound == pytest.approx(500)
    assert cautio.verify(answer).valid
    env = gymnasium.make("CartPole-v1")
    states = [env.reset(seed=0)[0]]
    while len(states) < 500:
        states.append(env.step(int(states[-1] @ [0.5, 0.8, 6, 1] > 0))[0])
    assert_holds(answer, np.array(states)[:, None])


def test_the_single_pendulum_of_arch_comp_is_proved():
    answer = proved(
        loops.SINGLE_PENDULUM,
        **loops.arch_comp(shared_file("controllers/SOURCES.md").parent)["Single pendulum"],
    )
    assert answer.is_proved
    assert "no reward column" in answer.no_bound


def test_a_network_as_stable_baselines_exported_it_is_proved_as_it_acts():
    file = ROOT / "tests/data/onnx/pendulum_sac.onnx"
    policy = {
        "network": {
            "onnx": base64.b64encode(file.read_bytes()).decode(),
            "inputs": ["cos(x[0])", "sin(x[0])", "x[1]"],
        },
        "formula": ["2*y[0]"],
    }
    answer = proved(
        PENDULUM, initial_state=[0.1, 0.1], **BALANCE | {"policy": policy, "horizon": 25}
    )
    x, states = np.array([[0.1, 0.1]]), []
    for _ in range(26):
        states.append(x)
        x = PENDULUM.step(x, np.array(cautio.act(policy, state=x[0], **PENDULUM.space).action))
    assert_holds(answer, states)
    assert answer.lower_bound <= loops.swing_returns(np.array(states))[0] <= answer.upper_bound
    assert answer.upper_bound - answer.lower_bound < 0.01 * abs(answer.lower_bound)


def test_two_policies_within_five_percent_are_ordered():
    softer, question = {"formula": ["2*tanh(-4.8*x[0] - x[1])"]}, BALANCE | {"horizon": 60}
    found = cautio.compare(
        PENDULUM.log(), [0.2, 0], baseline=softer, **question, **PENDULUM.declared()
    )
    ours, theirs = (
        loops.swing_returns(
            PENDULUM.runs(
                lambda x, k=k: 2 * np.tanh(-k * x[:, 0] - x[:, 1]), [0.2, 0], [0.2, 0], 60
            )[0]
        )[0]
        for k in (5, 4.8)
    )
    assert 1 < theirs / ours < 1.05
    assert found.verdict == "better"
    assert found.least_difference <= ours - theirs <= found.greatest_difference
