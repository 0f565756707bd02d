"""Each form of policy on small plants that are known exactly, with noise at its limits."""

import copy
import itertools
import json
from functools import cache

import numpy as np
import pytest
from typer.testing import CliRunner

import cautio
from cautio import checker
from cautio.cli.main import app
from cautio.client import Client

NOISE = 0.002
LINEAR = {"derivatives": {"order": 2, "others": 0}}
VALVE = LINEAR | {
    "action_space": {"low": [-1], "high": [1]},
    "disturbance": {"coordinates": [NOISE] * 3},
}
HEATER = LINEAR | {"disturbance": {"coordinates": [0.02]}}
A, B = np.array([[0.9, 0.1, 0], [-0.1, 0.8, 0.1], [0, 0, 0.5]]), np.array([0.05, 0.1, 0.3])
START = {"low": [0.3, -0.1, 0], "high": [0.4, 0.1, 0]}
THERMOSTAT = {"thermostat": {"measure": "room", "low": 19, "high": 21, "on": "heat", "off": "rest"}}


@cache
def tank():
    rng = np.random.default_rng(0)
    x, u = rng.uniform(-2, 2, (400, 3)), rng.uniform(-1, 1, 400)
    return cautio.read(
        {
            "state": x,
            "action": u,
            "next_state": x @ A.T + np.outer(u, B) + NOISE * rng.choice([-1, 1], x.shape),
        }
    )


def warmed(x, is_on):
    return 0.95 * x + 0.5 + 0.9 * is_on


def room_rows():
    rng = np.random.default_rng(0)
    x, on = rng.uniform(10, 30, 300), rng.integers(2, size=300)
    return {
        "room": x,
        "action": np.array(["rest", "heat"])[on],
        "next_room": warmed(x, on) + 0.02 * rng.choice([-1, 1], 300),
    }


@cache
def room():
    return cautio.read(room_rows())


def checked(log, **question):
    answer = cautio.bound(log, upper=True, time_limit=600, **question)
    verdict = cautio.verify(answer, log)
    assert verdict.valid, verdict.reason
    return answer


def layers(seed):
    rng, names = np.random.default_rng(seed), ["relu", "tanh", "sigmoid", "none"]
    return [
        {
            "weights": rng.normal(size=(n, m)).tolist(),
            "bias": (0.3 * rng.normal(size=n)).tolist(),
            "activation": name,
        }
        for (m, n), name in zip(
            itertools.pairwise([3, 6, 5, 4, 1]), np.roll(names, seed).tolist(), strict=True
        )
    ]


def network(seed):
    functions = {
        "relu": lambda z: np.maximum(z, 0),
        "tanh": np.tanh,
        "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
        "none": lambda z: z,
    }

    def act(x, memory, t):
        z = np.float32(x)
        for own in layers(seed):
            z = functions[own["activation"]](
                np.float32(own["weights"]) @ z + np.float32(own["bias"])
            )
        return float(z[0]), None

    return {"network": {"layers": layers(seed)}}, act


def pid(x, memory, t):
    integral, last = memory or (0.2, x[0])
    integral = np.clip(integral + 0.8 * 0.5 * (0.1 - x[0]), -1, 1)
    return 2 * (0.1 - x[0]) + integral - 0.3 * (x[0] - last) / 0.5, (integral, x[0])


def smoothed(x, memory, t):
    last = x[1] if memory is None else memory
    u = np.clip(0.5 * last - 4 * x[0] + 0.1 * np.sin(t), -1, 1)
    return u, u


POLICIES = {
    "formula": (
        {"formula": ["-5*x[0] - abs(x[1])"]},
        lambda x, m, t: (-5 * x[0] - abs(x[1]), None),
    ),
    "pid": (
        {
            "pid": {
                "measure": "x[0]",
                "target": 0.1,
                "kp": 2,
                "ki": 0.8,
                "kd": 0.3,
                "interval": 0.5,
                "bias": 0.2,
            }
        },
        pid,
    ),
    "memory": (
        {
            "formula": ["0.5*last - 4*x[0] + 0.1*sin(t)"],
            "memory": [{"name": "last", "initial": "x[1]", "next": "u"}],
        },
        smoothed,
    ),
    "rules": (
        {
            "rules": [
                {"when": "x[0] + x[2] > 0.2", "action": -3},
                {"when": "x[0] + x[2] < -0.1 or x[1] < -1", "action": 0.5},
                {"action": 0},
            ]
        },
        lambda x, m, t: (
            -3 if x[0] + x[2] > 0.2 else 0.5 * (x[0] + x[2] < -0.1 or x[1] < -1),
            None,
        ),
    ),
    **{f"network {seed}": network(seed) for seed in range(4)},
}


@pytest.mark.parametrize("sensor", [0, 0.01])
@pytest.mark.parametrize("name", POLICIES)
def test_true_runs_stay_inside_what_is_proved(name, sensor):
    (policy, act), rng = POLICIES[name], np.random.default_rng(1)
    answer = checked(
        tank(),
        policy=policy,
        horizon=30,
        initial_set=START,
        sensor_error=sensor,
        discount=0.97,
        reward="x[0] - u^2",
        constraints=["x[0] + 0.1*u <= 9"],
        **VALVE,
    )
    for run in range(24):
        x, memory, total, signs = (
            np.where(rng.integers(2, size=3), *START.values()),
            None,
            0,
            rng.choice([-1, 1], (2, 3)),
        )
        for t, step in enumerate(answer.steps):
            signs = rng.choice([-1, 1], (2, 3)) if run % 2 else signs
            u, memory = act(x + sensor * signs[0], memory, t)
            u = np.clip(u, -1, 1)
            assert (step.enclosure.low <= x).all()
            assert (step.enclosure.high >= x).all()
            assert step.inputs.low[0] <= u <= step.inputs.high[0]
            assert answer.constraints[0].margin <= 9 - x[0] - 0.1 * u
            x, total = A @ x + B * u + NOISE * signs[1], total + 0.97**t * (x[0] - u**2)
        assert answer.lower_bound <= total <= answer.upper_bound


@pytest.mark.parametrize("name", POLICIES)
def test_acting_is_the_policy_that_is_proved(name):
    (policy, act), memory, given = POLICIES[name], None, {}
    for t, x in enumerate(np.random.default_rng(2).uniform(-0.5, 0.5, (6, 3))):
        u, memory = act(x, memory, t)
        found = cautio.act(policy, state=x, step=t, action_space=VALVE["action_space"], **given)
        assert found.action == pytest.approx([np.clip(u, -1, 1)], abs=1e-5)
        given = {"memory": found.memory}


@pytest.mark.parametrize("horizon", [60, "forever"])
def test_a_thermostat_keeps_its_band_and_no_narrower_one(horizon):
    question = {
        "policy": THERMOSTAT,
        "horizon": horizon,
        "initial_set": {"low": [19.5], "high": [20.5]},
        "reward": "-abs(room - 20)",
        "discount": 0.9,
        "max_pieces": 1,
    }
    answer = checked(room(), constraints=["18.4 <= room <= 21.5"], **question, **HEATER)
    rng = np.random.default_rng(0)
    x, on, seen = rng.uniform(19.5, 20.5, 500), np.zeros(500, bool), []
    for _ in range(300 if horizon == "forever" else horizon):
        on = (x < 19) | (on & (x < 21))
        seen.append(x)
        x = warmed(x, on) + 0.02 * rng.choice([-1, 1], 500)
    returns = -(0.9 ** np.arange(len(seen))) @ np.abs(np.array(seen) - 20)
    assert answer.is_proved
    assert answer.lower_bound <= returns.min() <= returns.max() <= answer.upper_bound
    assert answer.constraints[0].margin <= min(np.min(seen) - 18.4, 21.5 - np.max(seen))
    assert not checked(
        room(), constraints=[f"room <= {np.max(seen) - 1e-6}"], **question, **HEATER
    ).is_proved


def test_a_broken_constraint_costs_neither_the_others_nor_the_return_for_ever():
    constraints = ["x[0] >= 0.2", "x[0] < 0.4", "x[0] <= 0.4"]
    question = {
        "policy": {"formula": ["-x[0]"]},
        "horizon": "forever",
        "discount": 0.8,
        "reward": "x[0]",
        "max_pieces": 1,
    }
    answer = checked(tank(), initial_set=START, constraints=constraints, **question, **VALVE)
    assert [own.verdict for own in answer.constraints] == ["violated", "unknown", "proved"]
    assert answer.lower_bound < answer.upper_bound


def test_the_largest_output_chooses_a_label():
    scores = {"layers": [{"weights": [[1], [-1]], "bias": [-20, 20]}], "labels": ["rest", "heat"]}
    answer = checked(
        room(),
        policy={"network": scores},
        horizon=20,
        initial_state=[15],
        constraints=["room < 20.6"],
        **HEATER,
    )
    assert answer.is_proved
    assert (answer.steps[0].labels, {*answer.steps[-1].labels} <= {"heat", "rest"}) == (
        ["heat"],
        True,
    )
    assert [cautio.act({"network": scores}, state=[x]).action for x in (19.9, 20, 20.1)] == [
        "heat",
        "rest",
        "rest",
    ]


def test_runs_that_reach_the_goal_at_different_steps_are_all_paid():
    question = {
        "goal": "room >= 20",
        "goal_reward": 10,
        "reward": "-1",
        "discount": 0.9,
        "actions": ["heat"] * 20,
    }
    answer = checked(room(), initial_set={"low": [15], "high": [18]}, **question, **HEATER)
    steps = [
        next(
            t
            for t, x in enumerate(
                itertools.accumulate(range(20), lambda x, _, e=e: warmed(x, 1) + e, initial=x)
            )
            if x >= 20
        )
        for x, e in ((15, -0.02), (18, 0.02))
    ]
    worst, best = (10 * 0.9 ** (t - 1) - (1 - 0.9**t) / 0.1 for t in steps)
    assert answer.goal == {"verdict": "proved", "step": steps[0]}
    assert (answer.lower_bound, answer.upper_bound) == pytest.approx((worst, best), abs=1e-6)
    assert (
        checked(
            room(), initial_state=[15], **question | {"actions": ["rest"] * 5}, **HEATER
        ).goal.verdict
        == "violated"
    )


def test_only_sequences_that_keep_the_constraints_are_ranked():
    question = {"horizon": 5, "reward": "room", "top": 32, **HEATER}
    best = cautio.best_sequence(room(), [20], constraints=["room <= 20.7"], **question)
    peaks = {
        own: max(itertools.accumulate(own, lambda x, u: warmed(x, u == "heat") + 0.02, initial=20))
        for own in itertools.product(["heat", "rest"], repeat=5)
    }
    ranked = {tuple(own.actions) for own in best.ranking}
    assert (
        {own for own in peaks if peaks[own] < 20.68}
        <= ranked
        <= {own for own in peaks if peaks[own] <= 20.7}
    )
    assert cautio.verify(best, room()).claim.constraints[0].verdict == "proved"
    with pytest.raises(cautio.InvalidInputError, match="No sequence"):
        cautio.best_sequence(room(), [20], constraints=["abs(room - 20) <= 0.1"], **question)


def test_means_over_a_box_and_over_a_list():
    question = {"actions": ["rest"] * 3, "reward": "room", **HEATER}
    answer = checked(room(), initial_set={"low": [15], "high": [25]}, mean=True, **question)
    truth = 20 + warmed(20, 0) + warmed(warmed(20, 0), 0)
    assert truth - 0.35 < answer.mean_lower_bound < truth < answer.mean_upper_bound < truth + 0.35
    each = cautio.bounds(room(), [[15], [25]], constraints=["room < 20"], **question)
    assert truth - 0.1 < each.mean_lower_bound < truth < each.mean_upper_bound < truth + 0.1
    assert [own.constraints[0].verdict for own in each.results] == ["proved", "violated"]


def test_sensitivity_finds_the_noise_at_which_a_constraint_is_lost():
    question = {
        "policy": THERMOSTAT,
        "horizon": 12,
        "constraints": ["room >= 18.3"],
        "factors": [1],
        **HEATER,
    }
    found = cautio.sensitivity(room(), [20], **question)
    assert found.decision == "keeps_constraints"
    # From 19, one step of rest ends at 18.55 less the noise.
    assert 2 < found.proved_up_to < found.fails_at
    assert found.proved_up_to < 0.25 / 0.02


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"policy": {"formula": ["x[0] +* 1"]}}, r"policy.formula\[0\].*character 7"),
        ({"policy": {"formula": ["u"]}}, "uses the action"),
        ({"policy": {"formula": ["1", "2"]}}, "has 2 formulas"),
        ({"policy": {"formula": ["1"], "gain": 2}}, "policy.gain: Unknown field"),
        ({"policy": {"rules": [{"when": "x[0] > 0", "action": 1}]}}, "last rule"),
        ({"policy": {"formula": ["m[0]"], "memory": [{"initial": 0}]}}, "needs either next"),
        ({"policy": {"network": {"onnx": "no!"}}}, "base64"),
        ({"policy": {"network": {"layers": [{"weights": [[1]], "bias": [0]}]}}}, "takes 1 numbers"),
        ({"policy": {"formula": ["log(x[1])"]}}, "undefined"),
        ({"horizon": None}, "needs a horizon"),
        ({"horizon": "always"}, "forever"),
        ({"horizon": "forever"}, "discount below 1"),
        ({"tolerance": {"dynamics": 0.01}}, "sensor_error"),
        ({"constraints": ["x[0]"]}, "needs a comparison"),
        ({"constraints": [{"holds": "x[0] < 1", "from": 6}]}, "after step 5"),
        ({"constraints": [{"holds": "x[0] < 1", "form": 1}]}, "Unknown field"),
        ({"goal": "u > 0"}, "cannot use the action"),
        ({"method": "cgrl"}, "Only the default method"),
    ],
)
def test_a_bad_question_names_its_fault(changes, message):
    question = {
        "policy": {"formula": ["0"]},
        "horizon": 5,
        "initial_set": START,
        "reward": "x[0]",
        **VALVE,
    }
    with pytest.raises(cautio.InvalidInputError, match=message):
        cautio.bound(tank(), **question | changes)


@cache
def issued(kind):
    if kind == "loop":
        return checked(
            room(),
            policy=THERMOSTAT,
            horizon="forever",
            initial_state=[20],
            constraints=["18.4 <= room <= 21.5"],
            **HEATER,
        )
    question = {
        "policy": POLICIES["pid"][0],
        "horizon": 3,
        "constraints": ["x[0] <= 0.38", "x[0] < 1"],
        "max_pieces": 4,
    }
    return checked(tank(), initial_set=START, reward="x[0]", goal="x[0] < -1", **question, **VALVE)


def claim(certificate, kind):
    return next(own for own in certificate["claims"] if own["kind"] == kind)


def tubes(certificate):
    return certificate["proof"]["tubes"]


FORGERIES = {
    "a piece removed": ("pieces", lambda c: c["proof"]["splits"].pop(), "uncovered"),
    "a larger start": (
        "pieces",
        lambda c: c["question"]["initial_set"]["low"].__setitem__(0, -5),
        "proof gives only",
    ),
    "another policy": (
        "pieces",
        lambda c: c["question"]["policy"].update(formula=["-1"]),
        "proof gives only",
    ),
    "a noisier sensor": (
        "pieces",
        lambda c: c["question"]["policy"].update(sensor_error=[0.1] * 3),
        "proof gives only",
    ),
    "a wider margin": (
        "pieces",
        lambda c: claim(c, "constraint").update(margin=0.7),
        "proof gives only",
    ),
    "a broken constraint as proved": (
        "pieces",
        lambda c: claim(c, "constraint").update(constraint=0),
        "may break",
    ),
    "a safe counterexample": (
        "pieces",
        lambda c: claim(c, "counterexample").update(
            start={"low": [0.3, 0, 0], "high": [0.3, 0, 0]}
        ),
        "does not break",
    ),
    "a goal that is missed": (
        "pieces",
        lambda c: claim(c, "goal").update(verdict="proved", step=3),
        "may not be reached",
    ),
    "one rule's tube alone": (
        "loop",
        lambda c: next(t for t in tubes(c) if len(t.get("then", ())) > 1)["then"].pop(),
        "no tube for a rule",
    ),
    "a smaller invariant": (
        "loop",
        lambda c: tubes(c)[-1]["start"].update(high=tubes(c)[-1]["start"]["low"]),
        "ends outside",
    ),
    "a loop that is cut": ("loop", lambda c: tubes(c)[-1].pop("then"), "no tube covers"),
    "a limit that moves": (
        "loop",
        lambda c: c["question"]["constraints"][0].update(holds="x[0] > 1e-9*t"),
        "not like its own",
    ),
}


@pytest.mark.parametrize("name", FORGERIES)
def test_a_forgery_is_rejected(name):
    kind, forge, reason = FORGERIES[name]
    forge(certificate := copy.deepcopy(issued(kind).certificate))
    assert reason in checker.verify(certificate).reason


def test_an_answer_must_say_what_its_certificate_proves():
    answer = json.loads(json.dumps(issued("pieces")))
    answer["constraints"][0]["verdict"] = "proved"
    assert "constraints is not what" in cautio.verify(answer).reason


def test_http_jobs_and_the_command_agree_with_the_library(server, tmp_path):
    np.savez(file := tmp_path / "room.npz", **room_rows())
    question = {
        "policy": THERMOSTAT,
        "horizon": 9,
        "constraints": [{"holds": "room > 18.9", "from": 2}],
        **HEATER,
    }
    with Client(str(server.base_url)) as client:
        log = client.read(file)
        found = (
            client.bound(log, [20], **question),
            client.submit("bounds", log, initial_state=[20], **question).wait(),
        )
    expected = cautio.bound(file, [20], **question)["constraints"]
    assert [own["constraints"] for own in found] == [expected] * 2
    (tmp_path / "policy.json").write_text(json.dumps(THERMOSTAT))
    (tmp_path / "assumed.json").write_text(json.dumps(HEATER))
    options = (
        f"--start 20 --horizon 9 --policy {tmp_path}/policy.json --assume "
        f"{tmp_path}/assumed.json --certificate {tmp_path}/c.json"
    )
    done = CliRunner().invoke(
        app, ["bound", str(file), *options.split(), "--keep", "room > 18.9@2.."]
    )
    assert (done.exit_code, done.output.splitlines()[0]) == (
        1,
        "Not proved: room > 18.9, first at step 3.",
    )
    verified = CliRunner().invoke(app, ["verify", f"{tmp_path}/c.json"])
    assert "Not proved: x[0] > 18.9" in verified.output


def test_continuous_actions_and_a_formula_go_through_every_interface(server, tmp_path):
    rng = np.random.default_rng(0)
    x, u = rng.uniform(-1, 1, (2, 400))
    np.savez(file := tmp_path / "log.npz", level=x, action=u, next_level=0.5 * np.sin(x) + 0.2 * u)
    limit = {"of": "level", "by": ["level", "level"], "at_most": 0.5}
    assumed = {
        "derivatives": {"order": 2, "others": 0, "entries": [limit]},
        "action_space": {"low": [-1], "high": [1]},
    }
    question = {"initial_state": [0.3], "actions": [0.25, -0.5], "reward": "level", **assumed}
    (tmp_path / "assumed.json").write_text(json.dumps(assumed))
    options = f"--start 0.3 --actions 0.25,-0.5 --reward level --assume {tmp_path}/assumed.json"
    with Client(str(server.base_url)) as client:
        log = client.read(file)
        found = [client.bound(log, **question), client.submit("bounds", log, **question).wait()]
    found.append(
        json.loads(CliRunner().invoke(app, ["bound", str(file), *options.split(), "--json"]).stdout)
    )
    truth = 0.3 + 0.5 * np.sin(0.3) + 0.05
    assert all(truth - 0.001 < own["lower_bound"] <= truth for own in found)
    varied = cautio.sensitivity(file, threshold=truth - 0.001, vary=["derivatives"], **question)
    assert 1 < varied.proved_up_to < varied.fails_at
