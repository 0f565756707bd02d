"""Filters, histories and exogenous inputs, on a plant that is exactly of the declared form."""

import copy
from functools import cache

import numpy as np
import pytest

import cautio
from cautio import checker

NOISE, POLE = 0.01, 0.6
FILTERS = [
    {"name": "heat", "of": "power", "pole": POLE, "length": 2},
    {"name": "last", "of": "temp", "pole": 0},
]
ASSUMED = {
    "action_space": {"low": [0], "high": [1]},
    "filters": FILTERS,
    "exogenous": [{"of": "outside", "low": -1, "high": 1, "change": 0.1}],
    "region": {"low": [-9, None], "high": [9, None]},
    "derivatives": {
        "order": 2,
        "others": 0,
        "depends": [{"of": "temp", "on": ["heat1", "heat2", "last1", "outside"]}],
    },
    "disturbance": {"coordinates": [NOISE, 0]},
    "episodes_end": False,
    "reward": "temp",
}


def step(x, u, noise, weather):
    """The state is the temperature, the weather, two stages of the power, and the last
    temperature.
    """
    temp, outside, first, second, last = x
    warmed = 0.5 * first + second + 0.2 * last + 0.3 * outside + NOISE * noise
    return np.array(
        [
            warmed,
            np.clip(outside + 0.1 * weather, -1, 1),
            POLE * first + (1 - POLE) * u,
            POLE * second + (1 - POLE) * first,
            temp,
        ]
    )


def run(rng, rows, held):
    states, inputs = [np.array([0.0, rng.uniform(-1, 1), held, held, 0.0])], rng.uniform(0, 1, rows)
    for u in inputs[:-1]:
        states.append(step(states[-1], u, *rng.choice([-1, 1], 2)))
    return np.array(states), inputs


def read(runs, **options):
    tables = [{"temp": x[:, 0], "outside": x[:, 1], "power": u} for x, u in runs]
    return cautio.read(
        tables, columns={"state": ["temp", "outside"], "action": "power"}, exact=True, **options
    )


@cache
def log():
    """Each run begins with a heat that the log does not show."""
    return read([run(np.random.default_rng(seed), 150, seed % 2) for seed in range(3)])


def history_of(states, inputs):
    return {"states": states[:, :2], "actions": inputs[: len(states) - 1]}


@pytest.mark.parametrize("past", [0, 3, 40])
@pytest.mark.parametrize("held", [0.0, 1.0])
def test_true_runs_stay_inside_whatever_came_before_the_history(past, held):
    rng = np.random.default_rng(9)
    states, inputs = run(rng, past + 1, held)
    policy = {"pid": {"measure": "temp", "target": 1, "kp": 0.3, "ki": 0.05}}
    answer = cautio.bound(
        log(), policy=policy, horizon=25, history=history_of(states, inputs), upper=True, **ASSUMED
    )
    assert cautio.verify(answer, log()).valid
    for trial in range(12):
        x, integral, total, signs = states[-1], 0.0, 0.0, rng.choice([-1, 1], 2)
        for own in answer.steps:
            assert (own.enclosure.low <= x + 1e-15).all()
            assert (own.enclosure.high >= x - 1e-15).all()
            integral, total = np.clip(integral + 0.05 * (1 - x[0]), 0, 1), total + x[0]
            x = step(
                x,
                np.clip(0.3 * (1 - x[0]) + integral, 0, 1),
                *(signs if trial % 2 else rng.choice([-1, 1], 2)),
            )
        assert answer.lower_bound <= total <= answer.upper_bound


def width_after(history, source=None, **changes):
    box = (
        cautio.bound(source or log(), actions=[0.5] * 2, history=history, **ASSUMED | changes)
        .steps[1]
        .enclosure
    )
    return box.high[0] - box.low[0]


def test_a_longer_history_or_a_known_beginning_narrows_the_bound():
    states, inputs = run(np.random.default_rng(9), 41, 0.0)
    short = history_of(states[:2], inputs)
    assert 2 * NOISE <= width_after(history_of(states, inputs)) < 2.5 * NOISE
    assert width_after(short) > 1
    assert width_after(short | {"actions_before": 0}) < 2.5 * NOISE


def test_short_runs_need_the_input_before_them_and_a_wrong_one_is_refuted():
    rng = np.random.default_rng(1)
    short, history = read([run(rng, 12, 1.0) for _ in range(20)]), history_of(*run(rng, 41, 0.0))
    with pytest.raises(cautio.InvalidInputError, match=r"long enough.*actions_before"):
        width_after(history, short)
    assert width_after(history, short, actions_before=1) < 2.5 * NOISE
    with pytest.raises(cautio.ContradictionError):
        width_after(history, short, actions_before=0)


def test_the_input_before_a_run_is_not_taken_for_that_before_a_gap():
    states, inputs = run(np.random.default_rng(2), 300, 0.0)
    kept = np.arange(300) % 100 < 80
    table = {
        "time": np.arange(300.0),
        "temp": states[:, 0],
        "outside": states[:, 1],
        "power": inputs,
    }
    gaps = cautio.read(
        {k: x[kept] for k, x in table.items()},
        columns={"state": ["temp", "outside"], "action": "power"},
        exact=True,
    )
    assert width_after(history_of(states[:41], inputs), gaps, actions_before=0) < 2.5 * NOISE


def test_a_history_gives_the_lags_of_an_upload():
    states, inputs = run(np.random.default_rng(3), 200, 0.0)
    lagged, assumed = (
        read([(states, inputs)], lags=1, action_lags=1),
        {"action_space": ASSUMED["action_space"], "reward": "temp"},
    )
    assumed |= {"derivatives": {"order": 2, "others": 0}, "disturbance": {"dynamics": 1}}
    answer = cautio.bound(lagged, actions=[0.5], history=history_of(states[:6], inputs), **assumed)
    assert answer.certificate["question"]["initial_set"]["low"] == [
        *states[5, :2],
        *states[4, :2],
        inputs[4],
    ]
    with pytest.raises(cautio.InvalidInputError, match="needs 2 states"):
        cautio.bound(lagged, actions=[0.5], history=history_of(states[:1], inputs), **assumed)


@cache
def issued():
    history = history_of(*run(np.random.default_rng(9), 30, 0.0))
    return cautio.bound(log(), actions=[0.5] * 8, history=history, **ASSUMED).certificate


@pytest.mark.parametrize(
    ("forge", "reason"),
    [
        (lambda q: q["history"]["actions"].__setitem__(-1, [0.0]), "outside the initial set"),
        (lambda q: q["filters"][0].update(low=-1e6), "outside the initial set"),
        (lambda q: q["exogenous"][0].update(change=0.5), "proof gives only"),
        (lambda q: q["filters"][0].update(pole=1), "not one"),
        (lambda q: q.pop("exogenous"), "lacks a lemma"),
    ],
)
def test_a_forgery_is_rejected(forge, reason):
    forge((certificate := copy.deepcopy(issued()))["question"])
    assert reason in checker.verify(certificate).reason


def test_the_log_refutes_filters_that_its_cited_rows_do_not_come_from():
    certificate = copy.deepcopy(issued())
    certificate["question"]["actions_before"] = [1000.0]
    assert checker.verify(certificate).valid
    assert not cautio.verify(certificate, log()).valid


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"filters": [FILTERS[0] | {"of": "pwer"}]}, "did you mean power"),
        ({"filters": [FILTERS[0], FILTERS[0]]}, "name that is taken"),
        ({"region": None}, "needs low and high"),
        ({"filters": [FILTERS[0] | {"high": 0.5}]}, "does not hold the log's own"),
        ({"exogenous": [{"of": "power", "low": 0, "high": 1}]}, "is an action column"),
        ({"exogenous": [{"of": "outside", "low": 0.5, "high": 1, "change": 0}]}, "starts outside"),
        ({"history": {"states": [[0, 0]], "actions": [0]}}, "needs 0 actions"),
        ({"actions": None, "policy": {"formula": ["heat1"]}, "horizon": 2}, "uses a filter"),
        ({"method": "cgrl"}, "Only the default method"),
    ],
)
def test_a_bad_question_names_its_fault(changes, message):
    question = {"actions": [0.5], "history": {"states": [[0, 0]], "actions": []}, **ASSUMED}
    with pytest.raises(cautio.InvalidInputError, match=message):
        cautio.bound(log(), **question | changes)


def test_a_sensors_error_in_the_history_reaches_the_filters_of_its_outputs():
    rng, error, x, stage, rows = np.random.default_rng(0), 0.1, 0.0, 0.0, []
    inputs = [*rng.uniform(-1, 1, 200).repeat(3), *[0.5] * 30]
    for t, u in enumerate(inputs):
        rows.append([x + error * (rng.choice([-1, 1]) if t < 600 else 1)])
        x, stage = u - 1.2 * stage, 0.6 * stage + 0.4 * x
    table = {"y": np.ravel(rows[:600]), "u": inputs[:600]}
    log = cautio.read(table, columns={"state": "y", "action": "u"}, jumps="real")
    answer = cautio.bound(
        log,
        history={"states": [*rows[600:], [x + error]], "actions": inputs[600:]},
        actions=[1, 1],
        reward="y",
        action_space={"low": [-1], "high": [1]},
        filters=[{"name": "g", "of": "y", "pole": 0.6, "low": -4, "high": 4}],
        derivatives={"order": 2, "others": 0, "depends": [{"of": "y", "on": ["g1", "u"]}]},
        tolerance={"coordinates": [2.21 * error]},
        initial_radius=error,
        episodes_end=False,
    )
    for t, (i, truth) in enumerate([(1, stage), (0, 1 - 1.2 * stage)]):
        box = answer.steps[t]["enclosure"]
        assert box["low"][i] <= truth <= box["high"][i]
    assert cautio.verify(answer, log)
