"""What a log does not show must be declared, and what it shows must be audited."""

import io
import shutil
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from cautio import checker
from cautio.data.digits import printing_errors
from cautio.data.export import write_parquet
from cautio.errors import ContradictionError, EpisodesEndError
from cautio.server.settings import Settings
from cautio.server.store.store import Store
from cautio.server.uploads import keep_log
from tests import gym
from tests.helpers import ROOT, ask, refusal, stored, uploaded
from tests.logs.files import read

FALLING = {"lipschitz": {"dynamics": 1, "reward": 0}, "initial_state": [0.25], "actions": [0] * 10}
ABOVE_GROUND = {"region": {"low": [0], "high": [2]}, "reward_range": {"low": 1, "high": 1}}


def falls(starts=(0.3, 0.9, 0.5, 1.4, 0.7, 1.1)):
    """It sinks by 0.1 and earns 1, until it is below 0. From 0.25 it earns 3."""
    rows = [
        (episode, x, 0, 1.0, x - 0.1)
        for episode, start in enumerate(starts)
        for x in np.arange(start + np.pi / (100 + episode), 0, -0.1)
    ]
    return pd.DataFrame(rows, columns=["episode", "state", "action", "reward", "next_state"])


@pytest.mark.parametrize(
    "layout",
    [
        lambda frame: frame,
        lambda frame: frame.drop(columns="next_state"),
        lambda frame: frame.drop(columns="episode"),
        lambda frame: frame.drop(columns="episode").sample(frac=1, random_state=0),
        lambda frame: frame.drop(columns="episode").round({"next_state": 4}),
        lambda frame: frame.sort_values("state", ascending=False),
    ],
    ids=["all", "series", "chained", "shuffled", "rounded", "interleaved"],
)
def test_uneven_episodes_need_episodes_end(layout):
    found = uploaded(layout(falls()).to_csv(index=False))
    question = FALLING | {"dataset": found["id"]}
    assert found["unexplained_ends"] >= 4
    assert refusal(EpisodesEndError, "bounds", question).facts["field"] == "episodes_end"
    assert ask("bounds", question, actions=[0])["lower_bound"] == pytest.approx(1)
    cut_off = ask("bounds", question, episodes_end=False)["certificate"]
    assert cut_off["lower_bound"] == pytest.approx(10)
    assert ask("certificates/verify", dataset=found["id"], certificate=cut_off)["valid"]
    assert cut_off["question"].pop("episodes_end") is False
    assert not ask("certificates/verify", dataset=found["id"], certificate=cut_off)["valid"]
    cut_off["question"]["episodes_end"] = True
    assert "no region" in checker.verify(cut_off).reason
    assert "region" in refusal(EpisodesEndError, "bounds", question, episodes_end=True).detail
    answer = ask("bounds", question | ABOVE_GROUND, episodes_end=True)
    assert answer["lower_bound"] == pytest.approx(3)
    assert ask("certificates/verify", dataset=found["id"], certificate=answer["certificate"])[
        "valid"
    ]


def test_inline_episodes_and_cart_pole_need_it_too():
    rows = [
        {**row, "state": [row["state"]], "next_state": [row["next_state"]]}
        for row in falls().drop(columns="episode").to_dict("records")
    ]
    refusal(EpisodesEndError, "bounds", FALLING, transitions=rows)
    log = gym.CART_POLE_OWN.log(np.random.default_rng(0), 500)
    dataset = stored({name: log[name] for name in log.keys() - {"terminals", "timeouts"}})
    question = {"lipschitz": {"dynamics": 2, "reward": 0}, "initial_state": [0] * 4}
    refusal(EpisodesEndError, "best-sequence", question, dataset=dataset, horizon=5)


def test_episodes_end_is_audited():
    frame = falls()
    deep = ABOVE_GROUND | {"region": {"low": [-1], "high": [2]}, "episodes_end": True}
    dataset = uploaded(frame.to_csv(index=False))["id"]
    assert (
        refusal(ContradictionError, "bounds", FALLING | deep, dataset=dataset).facts["field"]
        == "region"
    )
    dataset = uploaded(frame.assign(terminal=frame.next_state < 0).to_csv(index=False))["id"]
    error = refusal(ContradictionError, "bounds", FALLING, dataset=dataset, episodes_end=False)
    assert error.facts["field"] == "episodes_end"


def test_a_terminal_column_that_is_never_set_counts_whatever_came_before():
    frame = falls().groupby("episode").head(3)
    plain, marked = (uploaded(f.to_csv(index=False))["id"] for f in (frame, frame.assign(done=0)))
    question = FALLING | ABOVE_GROUND
    assert ask("bounds", question, dataset=plain)["lower_bound"] == pytest.approx(10)
    assert ask("bounds", question, dataset=marked)["lower_bound"] == pytest.approx(3)
    assert ask("bounds", question, dataset=marked, episodes_end=False)["lower_bound"] > 9.99
    rows = [
        {"state": [x], "action": 0, "reward": 1, "next_state": [x - 0.1], "terminal": False}
        for x in frame.state
    ]
    assert ask("bounds", question, transitions=rows)["lower_bound"] == pytest.approx(3)


@pytest.mark.parametrize("marks", [{}, {"terminal": False}])
def test_a_download_keeps_the_meaning(marks):
    log = read(falls().assign(**marks).to_csv(index=False)).log
    write_parquet(log, file := io.BytesIO())
    assert read(file.getvalue()).log.unexplained_ends.tolist() == log.unexplained_ends.tolist()
    assert bool(len(log.unexplained_ends)) != bool(marks)


def test_an_old_data_set_keeps_its_terminal_column_and_shares_no_id_with_a_log_without(tmp_path):
    shutil.copytree(ROOT / "tests/data/never_set_1", tmp_path, dirs_exist_ok=True)
    settings = Settings(data_dir=tmp_path)
    with closing(Store.open(settings)) as store:
        ((old,), _), content = (
            store.datasets.page(None, 9),
            b"state,action,reward\n3,0,1\n2,0,1\n1,0,1\n",
        )
        assert read(content).log.digest() == old["id"]
        new = keep_log(store, settings, [io.BytesIO(content)], "", {})
        assert [store.datasets.sample(d["id"]).may_terminate for d in (old, new)] == [True, False]


def drifting(last_action=0, last_reward=None):
    rng, rows = np.random.default_rng(0), []
    for episode in range(40):
        x = rng.random()
        for step in range(4):
            is_last = step == 3
            reward = last_reward if is_last and last_reward else 0.1 * x
            rows.append((episode, x, last_action * is_last, reward))
            x = 0.9 * x + 0.05
    frame = pd.DataFrame(rows, columns=["episode", "state", "action", "reward"])
    return {
        "dataset": uploaded(frame.to_csv(index=False))["id"],
        "initial_state": [0.5],
        "lipschitz": {"dynamics": 0.9, "reward": 0.1},
    }


@pytest.mark.parametrize(
    "assumed",
    [
        {},
        {"scale": [0.5], "region": {"low": [0], "high": [1]}},
        {"lipschitz": {"dynamics": 0.9}, "known_reward": {"linear": [0.1]}},
    ],
)
def test_the_reward_of_a_row_without_a_successor_is_audited(assumed):
    assert ask("bounds", drifting() | assumed, actions=[0])["lower_bound"] > 0.04
    error = refusal(ContradictionError, "bounds", drifting(last_reward=-100) | assumed, actions=[0])
    assert any(row % 4 == 3 for row in error.facts["rows"])
    assert "last of its episode" in error.detail
    assert "Raise" not in error.detail


def test_an_action_that_never_has_a_successor_leaves_the_regret_unknown():
    question = drifting(last_action=1, last_reward=10)
    answer = ask("best-sequence", question, horizon=1, upper=True)
    assert (answer["regret"], answer["proved_optimal"]) == (None, False)
    error = refusal(
        ContradictionError, "bounds", question, actions=[0], reward_range={"low": 0, "high": 1}
    )
    assert (error.facts["field"], error.facts["action"]) == ("reward_range", 1)


def test_a_contradiction_at_a_jump_points_at_the_layout():
    x = np.concatenate([start * 0.9 ** np.arange(30) for start in (1.0, 2.0, 1.5)])
    dataset = uploaded(
        pd.DataFrame({"state": x, "action": 0, "reward": 0}).to_csv(index=False), jumps="real"
    )["id"]
    error = refusal(ContradictionError, "bounds", FALLING, dataset=dataset)
    assert "A new run may start there" in error.detail
    assert "smallest_constant" not in error.facts


@pytest.mark.parametrize("format", ["%.3f", "%.5f", "%.3g", "%.7g", "%.4e"])
def test_bounds_from_rounded_text_hold(format):
    x = np.random.default_rng(0).uniform(0.5, 9.5, 60)
    frame = pd.DataFrame({"state": x, "action": 0, "reward": np.sin(x), "next_state": 0.7 * x + 1})
    text = frame.to_csv(index=False, float_format=format)
    question = {"lipschitz": {"dynamics": 0.7, "reward": 1}, "actions": [0, 0], "upper": True}
    question["dataset"] = uploaded(text)["id"]
    for start in pd.read_csv(io.StringIO(text)).state:
        answer = ask("bounds", question, initial_state=[start])
        assert (
            answer["lower_bound"]
            <= np.sin(start) + np.sin(0.7 * start + 1)
            <= answer["upper_bound"]
        )
    assert uploaded(text, exact=["reward"])["rounding"]["reward"] == 0
    question["dataset"] = uploaded(text, exact=True)["id"]
    refusal(ContradictionError, "bounds", question, initial_state=[1])


@pytest.mark.parametrize("seed", range(10))
def test_the_last_digit_is_found_and_full_precision_is_left_alone(seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        x = rng.choice([rng.normal, rng.uniform, rng.lognormal])(size=rng.choice([30, 500]))
        x *= 10 ** rng.uniform(-1, 4)
        format = f".{rng.integers(3, 8)}{rng.choice(['f', 'g'])}"
        printed = np.array([float(f"{value:{format}}") for value in x])
        (error,) = printing_errors(printed[:, None])
        assert np.abs(printed - x).max() <= error <= 200 * np.abs(printed - x).max()
        assert not printing_errors(np.column_stack([x, x.astype(np.float32)])).any()


def test_round_numbers_are_not_taken_for_rounded_ones():
    rounding = uploaded((ROOT / "examples/dosing.csv").read_bytes())["rounding"]
    assert rounding == {"state": [0, 0], "next_state": [0, 0], "reward": 0}
