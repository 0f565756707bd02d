"""Logs whose actions are numbers, and logs with no reward."""

import numpy as np
import pandas as pd
import pytest

import cautio

SPACE = {
    "action_space": {"low": [-1, -1], "high": [1, 1]},
    "derivatives": {"order": 2, "others": 0},
}


def run(rows=400, seed=0):
    rng, level = np.random.default_rng(seed), [0.0]
    inputs = rng.uniform(-1, 1, (rows, 2))
    for valve, pump in inputs[:-1]:
        level.append(0.9 * level[-1] + 0.3 * valve - 0.2 * pump)
    return pd.DataFrame({"level": level, "valve": inputs[:, 0], "pump": inputs[:, 1]})


FORMS = {
    "named": (lambda f: f, {"action": ["valve", "pump"]}, ["valve", "pump"]),
    "numbered": (
        lambda f: f.set_axis(["level", "action_0", "action_1"], axis=1),
        {},
        ["action_0", "action_1"],
    ),
    "short": (
        lambda f: f.set_axis(["level", "u1", "u2"], axis=1)[["u2", "level", "u1"]],
        {},
        ["u1", "u2"],
    ),
    "array": (
        lambda f: {"level": f["level"], "actions": f[["valve", "pump"]].to_numpy()},
        {},
        ["actions[0]", "actions[1]"],
    ),
    "text lists": (
        lambda f: (
            pd.DataFrame({"level": f["level"], "action": f[["valve", "pump"]].to_numpy().tolist()})
            .to_csv(index=False)
            .encode()
        ),
        {},
        ["action[0]", "action[1]"],
    ),
    "decimal commas": (
        lambda f: f.to_csv(index=False, sep=";", decimal=",").encode(),
        {"action": ["valve", "pump"]},
        ["valve", "pump"],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_two_inputs_gives_the_true_bound(form):
    written, columns, names = FORMS[form]
    log = cautio.read(written(run()), columns=columns)
    assert ([own.name for own in log.inputs], log.actions, log.has_reward) == (names, [], False)
    answer = cautio.bound(log, [1], [[1, 0.5], [0, 0]], reward=f"level + {names[1]}", **SPACE)
    assert answer.lower_bound == pytest.approx(1.5 + 1.1)
    again = cautio.read(log._calls.download(log).getvalue())
    assert cautio.verify(answer, again).reason is None


@pytest.mark.parametrize("rows", [40, 400])
def test_one_continuous_column_needs_action_space_and_a_question_needs_a_reward(rows):
    log = cautio.read(run(rows), columns={"action": "valve", "ignore": "pump"})
    constants = {"lipschitz": {"dynamics": 9, "reward": 9}}
    with pytest.raises(
        cautio.InvalidInputError, match=r"\(valve\) are continuous. Give action_space"
    ):
        cautio.bound(log, [0], [0.5], **constants)
    with pytest.raises(cautio.InvalidInputError, match="no reward column"):
        cautio.bound(log, [0], [0.5], action_space={"low": [-1], "high": [1]}, **constants)


def test_rounded_inputs_are_allowed_for():
    log = cautio.read(run().round({"valve": 2, "pump": 2}), columns={"action": ["valve", "pump"]})
    answer = cautio.bound(log, [1], [[1, 0.5], [0, 0]], reward="level", upper=True, **SPACE)
    assert answer.lower_bound < 2.1 < answer.upper_bound < answer.lower_bound + 0.01


def test_inputs_follow_their_rows_when_those_are_shifted_reversed_or_lagged():
    frame, columns = run(), {"action": ["valve", "pump"]}
    late = frame.assign(pump=frame["pump"].shift(1, fill_value=0.0))
    logs = [
        cautio.read(late, columns=columns, shift={"pump": -1}),
        cautio.read(frame.assign(time=range(400))[::-1].reset_index(drop=True), columns=columns),
    ]
    for log in logs:
        assert cautio.bound(
            log, [1], [[1, 0.5], [0, 0]], reward="level", **SPACE
        ).lower_bound == pytest.approx(2.1)
    lagged = cautio.read(frame, columns=columns, action_lags=1)
    assert lagged.coordinates == ["level", "valve[t-1]", "pump[t-1]"]
    assert lagged.to_frame().iloc[5, 2:5].tolist() == [frame["level"][6], *frame.iloc[5, 1:]]


def test_a_reset_is_seen_among_the_effects_of_the_inputs():
    frame = pd.concat([run(200), run(200, 1)], ignore_index=True)
    with pytest.raises(cautio.UnreadableFileError, match=r"jumps .* rows \[199\]"):
        cautio.read(frame, columns={"action": ["valve", "pump"]})


@pytest.mark.parametrize(("cell", "fault"), [("open", "not a number"), ("inf", "beyond")])
def test_a_bad_input_names_its_row(cell, fault):
    frame = run().astype(str)
    frame.loc[300, "pump"] = cell
    with pytest.raises(cautio.UnreadableFileError, match=f"row 300.*{fault}"):
        cautio.read(frame.to_csv(index=False).encode(), columns={"action": ["valve", "pump"]})
