"""Successors come from the next row, and never across the end of an episode."""

import gymnasium
import minari
import numpy as np
import pandas as pd
import pytest

from cautio.data.log import TERMINAL, TIMEOUT
from cautio.errors import UnreadableFileError
from tests.helpers import shared_file
from tests.logs.files import lines, npz, read

SERIES = pd.DataFrame({"level": np.arange(8.0), "action": [0, 2] * 4, "reward": 0.5})
THIRD = np.arange(8) == 2


def pairs(log):
    return log.table[log.usable(), :2].tolist()


@pytest.mark.parametrize(
    "marks",
    [
        {"episode_id": list("aaabbbbb")},
        {"patient": 1, "trial": [1, 1, 1, 2, 2, 2, 2, 2]},
        {"terminals": THIRD},
        {"not_done": ~THIRD},
        {"uuid": ["f3"] * 3 + ["0a"] * 5},
        {"counter": [4, 5, 6, 0, 1, 2, 3, 4]},
        {"step": [0, 1, 2, 4, 5, 6, 7, 8]},
        {"done": THIRD, "timeouts": THIRD},
        {"is_last": THIRD},
        {"Timeouts": THIRD.astype(float)},
        {"episode_starts": [1, 0, 0, 1, 0, 0, 0, 0]},
        {"step": [0, 1, 2, 0, 1, 2, 3, 4]},
        {"time": [0.1, 0.2, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9]},
        {"timestamp": pd.to_datetime([0, 1, 2, 9, 10, 11, 12, 13], unit="h")},
    ],
    ids=lambda marks: "+".join(marks),
)
def test_rows_are_not_joined_across_a_boundary(marks):
    frame = SERIES.rename(columns={"level": "state"}).assign(**marks)
    for content in (frame.to_csv(), frame.to_parquet()):
        log = read(content).log
        assert pairs(log) == [[0, 1], [1, 2], [3, 4], [4, 5], [5, 6], [6, 7]]
        assert log.terminal().any() == bool({"terminals", "not_done"} & set(marks))


@pytest.mark.parametrize("written", [3.0, 2.0, 0.0, np.nan])
def test_a_terminal_rows_successor_is_not_used_but_a_timeouts_is(written):
    following = np.where(THIRD, written, SERIES.level + 1)
    log = read(
        SERIES.assign(next_level=following, terminal=THIRD, timeout=np.arange(8) == 5).to_csv()
    ).log
    assert pairs(log) == [[x, x + 1] for x in (0, 1, 3, 4, 5, 6, 7)]


def test_an_index_that_starts_again_ends_an_episode():
    assert [2, 3] not in pairs(
        read(pd.concat([SERIES[:3], SERIES[3:].reset_index(drop=True)]).to_csv()).log
    )


def test_done_is_terminal_except_at_timeouts():
    log = read(SERIES.assign(done=np.arange(8) % 3 == 2, truncated=THIRD).to_csv()).log
    assert np.flatnonzero(log.terminal()).tolist() == [5]


@pytest.mark.parametrize(
    "marks", [{"masks": ~THIRD}, {"discount": 0.99 * ~THIRD}, {"dead": np.arange(8) == 7}]
)
def test_a_flag_with_an_unknown_name_must_be_explained(marks):
    content, (name,) = SERIES.rename(columns={"level": "obs"}).assign(**marks).to_csv(), marks
    with pytest.raises(UnreadableFileError, match=f"'{name}' looks like a flag"):
        read(content)
    assert read(content, columns={"ignore": [name]}).log.usable().sum() == 7


def test_a_terminal_flag_on_the_next_state_counts():
    frame = SERIES.assign(next_level=SERIES.level + 1, done=False, next_done=THIRD)
    log = read(frame.to_csv()).log
    assert (log.coordinates, log.terminal().tolist()) == (["level"], THIRD.tolist())


def test_interleaved_episodes_are_followed_by_their_ids():
    log = read(SERIES.assign(episode=[0, 1] * 4).to_csv(index=False)).log
    assert pairs(log) == [[0, 2], [2, 4], [4, 6], [1, 3], [3, 5], [5, 7]]
    assert log.file_rows.tolist() == [0, 2, 4, 6, 1, 3, 5, 7]


def test_json_lines_of_columns_are_episodes():
    episodes = [
        {"obs": [[x], [x + 1], [x + 2]], "actions": [0, 1], "rewards": [0, 0]} for x in (0, 9)
    ]
    assert pairs(read(lines(episodes)).log) == [[0, 1], [1, 2], [9, 10], [10, 11]]


def test_lags_build_a_state_within_each_episode():
    log = read(SERIES.assign(episode=[0] * 4 + [1] * 4).to_csv(), lags=1, action_lags=1).log
    assert log.coordinates == ["level", "level[t-1]", "action[t-1]"]
    assert log.table[log.usable(), :-1].tolist() == [
        [1, 0, 0, 2, 1, 2],
        [2, 1, 2, 3, 2, 0],
        [5, 4, 0, 6, 5, 2],
        [6, 5, 2, 7, 6, 0],
    ]


def test_the_hair_dryer_series_is_read_with_lags():
    path = shared_file("logs/dryer.dat")
    columns = {"action": ["0"], "state": ["1"], "reward": ["1"]}
    log, series = (
        read(path.read_bytes(), columns=columns, lags=2, action_lags=3).log,
        np.loadtxt(path),
    )
    assert (log.actions, log.usable().sum()) == ([3.41, 6.41], 996)
    assert log.table[10, :6].tolist() == [*series[10:7:-1, 1], *series[9:6:-1, 0]]
    assert log.table[10, 6:-1].tolist() == log.table[11, :6].tolist()


def test_float32_arrays_are_marked_even_when_their_values_look_round():
    arrays = {"obs": np.arange(8, dtype=np.float32), "actions": np.zeros(8), "rewards": np.zeros(8)}
    log = read(npz(**arrays)).log
    assert log.sample().state.error == pytest.approx(6 * 2.0**-22)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["CartPole-v1", "Acrobot-v1"])
def test_a_file_written_by_minari_reads_back_exactly(tmp_path, monkeypatch, name):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = minari.DataCollector(gymnasium.make(name, max_episode_steps=22), record_infos=True)
    env.action_space.seed(0)
    rows, actions, ends = [], [], []
    for seed in range(12):
        state, is_over = env.reset(seed=seed)[0], False
        while not is_over:
            actions.append(env.action_space.sample())
            following, reward, terminated, truncated, _ = env.step(actions[-1])
            rows.append([*state, *following, reward])
            ends.append(TERMINAL * terminated + TIMEOUT * truncated)
            state, is_over = following, terminated or truncated
    env.create_dataset("cautio/test-v0")
    env.close()

    reading = read(next(tmp_path.rglob("main_data.hdf5")).read_bytes())
    assert reading.format == "minari"
    assert reading.log.table.tolist() == rows
    assert [reading.log.actions[code] for code in reading.log.codes] == actions
    assert (reading.log.flags & (TERMINAL | TIMEOUT)).tolist() == ends
    assert name != "CartPole-v1" or {TERMINAL, TIMEOUT} <= set(ends)
