"""However a log is laid out, it gives the true transitions or a refusal that names the cause."""

import numpy as np
import pandas as pd
import pytest

from cautio.errors import UnreadableFileError
from tests import gym
from tests.logs.files import npz, read
from tests.logs.layouts import laid_out, simulated


def as_set(frame):
    return set(map(tuple, np.asarray(frame, float)))


def check(log, truth):
    """Every link is true, none is lost, and no termination passes for a cut-off."""
    p, v = sorted(range(2), key=lambda i: log.coordinates[i][-1])
    assert len(log.coordinates) == 2
    table = np.column_stack(
        [log.table[:, [p, v, 2 + p, 2 + v, 4]], np.array(log.actions)[log.codes]]
    )
    steps = truth[["p", "v", "next_p", "next_v", "reward", "action"]]
    assert as_set(steps[~truth.ended & ~truth.cut]) <= as_set(table[log.usable()]) <= as_set(steps)
    assert as_set(table[:, [0, 1, 4, 5]]) == as_set(truth[["p", "v", "reward", "action"]])
    ended, terminal = as_set(truth[truth.ended][["p", "v"]]), as_set(table[log.terminal(), :2])
    assert terminal == ended or (not terminal and len(log.unexplained_ends))


@pytest.mark.parametrize("seed", range(20))
def test_a_log_in_any_layout_is_read_right_or_refused_by_name(seed):
    truth, rng, read_right = simulated(seed, seed % 4 > 0), np.random.default_rng(seed), 0
    for _ in range(30):
        frame, story, suspects = laid_out(truth, rng)
        content = frame.to_csv(index=False) if rng.random() < 0.7 else frame.to_parquet(index=False)
        print(story)
        try:
            log = read(content).log
        except UnreadableFileError as error:
            is_named = any(repr(name) in error.detail for name in suspects)
            assert is_named or "jumps" in error.detail  # noqa: PT017
            continue
        check(log, truth)
        read_right += 1
    assert read_right >= 8


@pytest.mark.parametrize("task", [gym.MOUNTAIN_CAR, gym.CART_POLE, gym.PENDULUM, gym.ACROBOT])
@pytest.mark.parametrize("rows", [100, 3000])
def test_a_clean_log_is_not_refused(task, rows):
    log = task.log(np.random.default_rng(rows), rows)
    assert read(npz(**log)).log.usable().sum() == rows - log["terminals"].sum()
    del log["next_observations"]
    ends = log["terminals"] | log["timeouts"]
    assert read(npz(**log)).log.usable().sum() == np.count_nonzero(~ends[:-1])


@pytest.mark.parametrize("task", [gym.MOUNTAIN_CAR, gym.CART_POLE, gym.PENDULUM])
def test_resets_that_nothing_marks_are_refused_until_the_user_decides(task):
    log = task.log(np.random.default_rng(0), 1500)
    ends = np.flatnonzero((log["terminals"] | log["timeouts"])[:-1])
    bare = npz(**{name: log[name] for name in ("observations", "actions", "rewards")})
    with pytest.raises(UnreadableFileError, match="jumps to the next row") as caught:
        read(bare)
    assert set(caught.value.facts["rows"]) <= set(ends)
    assert read(bare, jumps="real").log.usable().sum() == 1499
    assert np.flatnonzero(~read(bare, jumps="ends").log.usable())[:-1].tolist() == ends.tolist()


@pytest.mark.parametrize("written", ["reset", "zeros"])
def test_a_false_successor_at_a_timeout_is_refused(written):
    truth = simulated(1, terminates=False)
    frame = truth.drop(columns=["ended", "episode", "step"]).rename(columns={"cut": "truncated"})
    false = truth[["p", "v"]].shift(-1, fill_value=0.3) * (written == "reset")
    frame.loc[truth.cut, ["next_p", "next_v"]] = false[truth.cut].to_numpy()
    with pytest.raises(UnreadableFileError, match="jumps at the end of an episode"):
        read(frame.to_csv(index=False))
    check(read(frame.to_csv(index=False), jumps="ends").log, truth)


@pytest.mark.parametrize("name", [None, "who"])
def test_runs_that_take_turns_are_not_chained(name):
    truth = simulated(2, terminates=False).query("episode < 7").sort_values(["step", "episode"])
    frame = truth[["p", "v", "action", "reward"]].rename(columns={"p": "obs_p", "v": "obs_v"})
    frame = frame.assign(who=truth.episode.map("abcdefg".__getitem__)) if name else frame
    with pytest.raises(UnreadableFileError, match="same 'who'" if name else "7 further down"):
        read(frame.to_csv(index=False))


@pytest.mark.parametrize("values", [("no", "yes"), ("", "1"), ("ok", "failed")])
@pytest.mark.parametrize("edge", [0.9, 0.3])
def test_a_flag_on_separate_transitions_is_told_by_where_they_lead(values, edge):
    x = np.linspace(0, 1, 100)
    frame = pd.DataFrame({"obs": x, "action": 0, "reward": 1, "next_obs": 0.9 * x + 0.1})
    frame["outcome"] = np.where(frame.next_obs > edge, *values[::-1])
    with pytest.raises(UnreadableFileError, match="'outcome' looks like a flag"):
        read(frame.to_csv(index=False))


def test_a_flag_that_stays_set_until_a_time_limit_is_refused():
    truth = simulated(4, terminates=False)
    failed = (truth.p.abs() > 0.6).groupby(truth.episode).cummax()
    frame = truth[["episode", "p", "v", "next_p", "next_v", "action", "reward"]]
    with pytest.raises(UnreadableFileError, match="'status' looks like a flag"):
        read(frame.assign(status=np.where(failed, "failed", "ok")).to_csv(index=False))


@pytest.mark.parametrize("form", ["%c", "%Y%m%d_%H%M%S", "%a, %d %b %Y %H:%M:%S GMT", "%Y%m%d%H%M"])
def test_no_form_of_time_is_read_backwards(form):
    moments = pd.date_range("2024-01-25 22:00", periods=20, freq="15min").strftime(form)
    frame = pd.DataFrame({"logged": moments, "obs": 0.9 ** np.arange(20), "action": 0, "reward": 0})
    if form == "%Y%m%d%H%M":
        with pytest.raises(UnreadableFileError, match="'logged' counts down"):
            read(frame[::-1].to_csv(index=False))
    else:
        assert read(frame[::-1].to_csv(index=False)).log.table[:, 0].tolist() == [*frame.obs]


def test_a_value_can_be_named_as_the_flag():
    truth = simulated(1)
    status = np.select([truth.ended, truth.cut], ["failed", "timeout"], "ok")
    content = truth[["p", "v", "action", "reward"]].assign(status=status).to_csv(index=False)
    with pytest.raises(UnreadableFileError, match="'status' looks like a flag"):
        read(content)
    columns = {"terminal": "status=failed", "timeout": "status=timeout"}
    check(read(content, columns=columns).log, truth)


def test_a_date_beside_a_time_of_day_shows_a_missing_day():
    moments = pd.date_range("2024-03-01 23:50", periods=30, freq="min").to_series()
    moments.iloc[20:] += pd.Timedelta(days=1)
    frame = pd.DataFrame({"Date": moments.dt.strftime("%d.%m.%y"), "Time": moments.dt.time})
    frame = frame.assign(state=np.sin(np.arange(30) / 9), action=0, reward=1)
    assert np.flatnonzero(~read(frame.to_csv(index=False)).log.usable()).tolist() == [19, 29]
