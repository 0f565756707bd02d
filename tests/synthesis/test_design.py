import numpy as np
import pytest

import cautio
from cautio import checker
from tests import designs, loops, measured
from tests.helpers import ROOT

PLANT = loops.PENDULUM
COST = "-(x[0]^2 + 0.1*x[1]^2 + 0.01*u^2)"
GAINS = {
    "policy": {"formula": ["2*tanh(-a*x[0] - b*x[1])"]},
    "parameters": [{"name": "a", "low": 0, "high": 10}, {"name": "b", "low": 0, "high": 3}],
}
# x′ = x/2 + u, and the reward is x.
TANK = {
    "action_space": {"low": [0], "high": [1]},
    "derivatives": {"order": 2, "others": 0},
    "constraints": ["x[0] <= 1.2"],
    "initial_state": [0.5],
    "horizon": 4,
}


@pytest.fixture(scope="module")
def tank():
    x, u = np.random.default_rng(0).uniform(0, [2, 1], (40, 2)).T
    return cautio.read({"state": x, "action": u, "reward": x, "next_state": x / 2 + u})


def design(start=(0.2, 0), **fields):
    answer = cautio.design(PLANT.log(), start, **PLANT.declared() | fields)
    assert checker.verify(answer.certificate).reason is None
    return answer


def true_run(answer, start, steps):
    policy, states, inputs = designs.function_of(answer), [np.array(start, float)], []
    for t in range(steps):
        inputs += policy(states[-1].tolist(), t)
        states.append(PLANT.step(states[-1][None], inputs[-1])[0])
    states = np.array(states)
    return states, -(states[:-1] ** 2 @ [1, 0.1] + 0.01 * np.square(inputs)).sum()


@pytest.mark.parametrize("form", ["sequence", "feedback", None])
def test_it_comes_near_an_optimum_that_is_known_by_hand(tank, form):
    answer = cautio.design(tank, **TANK, form=form)
    assert 0.96 * (0.5 + 3 * 1.2) < answer.lower_bound <= 0.5 + 3 * 1.2
    assert answer.form == (form or answer.form)
    assert cautio.verify(answer, tank)


@pytest.mark.parametrize("fields", [{"form": "sequence"}, {"form": "feedback"}, GAINS])
def test_the_exported_function_earns_what_is_proved(fields):
    answer = design(horizon=20, reward=COST, constraints=["abs(x[1]) <= 0.4"], **fields)
    states, earned = true_run(answer, (0.2, 0), 20)
    assert answer.lower_bound <= earned <= answer.upper_bound
    assert 0.3 < np.abs(states[:, 1]).max() <= 0.4
    again = cautio.bound(
        PLANT.log(), [0.2, 0], policy=answer.policy, horizon=20, reward=COST, **PLANT.declared()
    )
    assert again.lower_bound == pytest.approx(answer.lower_bound, rel=0.01)


def test_feedback_hands_over_to_a_fixed_gain_for_ever():
    box = {"low": [0.15, -0.05], "high": [0.25, 0.05]}
    answer = design(None, initial_set=box, horizon="forever", constraints=["abs(x[0]) <= 0.5"])
    assert answer.constraints[0].verdict == "proved"
    for start in box.values():
        assert np.abs(true_run(answer, start, 600)[0][:, 0]).max() <= 0.5


def test_it_is_never_worse_than_the_baseline_and_repeats_by_seed():
    poor = {**GAINS, "parameters": [own | {"high": 0.5} for own in GAINS["parameters"]]}
    asked = {"horizon": 10, "reward": COST, "seed": 3}
    answer = design(**poor, **asked, baseline=loops.BALANCE["policy"])
    assert (answer.form, answer.lower_bound) == ("baseline", answer.baseline.lower_bound)
    assert design(**GAINS, **asked).policy == design(**GAINS, **asked).policy


def test_the_constraint_that_blocks_is_named():
    # From one radian the torque cannot hold it.
    with pytest.raises(cautio.NoDesignError, match=r"constraints\[1\]") as caught:
        design((1, 0), horizon=30, constraints=["abs(x[1]) <= 5", "abs(x[0]) <= 1.1"])
    assert caught.value.facts["field"] == "constraints[1]"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"form": "parameters"}, "takes a policy"),
        ({"policy": {"formula": ["0"]}, "parameters": GAINS["parameters"]}, "not in the policy"),
        ({"baseline": [0.5]}, "an action for each step"),
        ({"form": "sequence", "horizon": "forever", "discount": 0.5}, "number of steps"),
    ],
)
def test_a_question_that_has_no_design_is_refused(tank, fields, message):
    with pytest.raises(cautio.InvalidInputError, match=message):
        cautio.design(tank, **TANK | fields)


def test_pi_gains_keep_their_band_on_the_true_oven():
    files = sorted((ROOT / "examples/oven").glob("*.csv"))
    log = cautio.read(files, columns={"state": "Chamber", "action": "Power"}, interval=60)
    space = {"action_space": {"low": [0], "high": [100]}}
    answer = cautio.design(
        log,
        history={"states": [[20]], "actions": [], "actions_before": 0},
        policy={"pid": {"measure": "Chamber", "target": 90, "kp": 0.2, "bias": 50}},
        parameters=[{"name": "ki", "low": 0, "high": 0.1}],
        constraints=[{"holds": "abs(Chamber - 90) <= 20", "from": 40}],
        horizon=60,
        **log.propose(**space, actions_before=0, episodes_end=False, time_limit=600).assumptions,
    )
    function, kept = designs.function_of(answer), [None]

    def power(temperature):
        action, kept[0] = function([temperature], 0, kept[0])
        return action[0]

    temperatures = measured.oven(np.random.default_rng(1), 181, power)[120::3, 0]
    assert np.abs(temperatures - 90).max() <= 20 - answer.constraints[0].margin < 15


def test_best_sequence_reaches_a_distant_goal():
    task = designs.TASKS["MountainCar-v0 from −0.5"]
    log = task.log(0)
    assumed = log.propose(time_limit=600).assumptions
    best = cautio.best_sequence(log, top=1, **assumed | task.question | {"horizon": 125})
    assert best.goal.verdict == "proved"
    assert task.earned(lambda _, t: best.actions[t])[0] >= best.lower_bound > -125


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "target"), [*zip(designs.TASKS, [-320, 90, -125, -9.8], strict=True)]
)
@pytest.mark.long
def test_a_design_from_a_proposal_meets_its_target_on_the_true_simulator(name, target):
    task = designs.TASKS[name]
    log = task.log(0)
    assumed = log.propose(**task.space, time_limit=600).assumptions
    answer = cautio.design(log, **assumed | task.question, time_limit=600)
    assert task.earned(designs.function_of(answer)).min() >= answer.lower_bound >= target


def test_a_plan_backs_off_from_a_constraint_by_the_width_of_its_tube(tank):
    answer = cautio.design(tank, **TANK, disturbance={"coordinates": [0.1]}, form="sequence")
    assert 0 < answer.constraints[0].margin < 0.1


def test_a_reward_that_is_undefined_is_said_to_be(tank):
    with pytest.raises(cautio.InvalidInputError, match="log"):
        cautio.design(tank, **TANK, reward="log(x[0] - 5)")
