"""Small logs after situations in public bug reports, each with its right reading."""

import numpy as np
import pytest

from cautio.errors import EpisodesEndError, UnreadableFileError
from tests.helpers import ROOT, ask, refusal, uploaded
from tests.logs.files import read

PLANT = {"action": "valve", "state": "level", "reward": "level"}


def content_of(name):
    return (ROOT / "tests/data/awkward" / name).read_bytes()


def upload(name, **options):
    return uploaded(content_of(name), **options)


def refused(name, **options):
    with pytest.raises(UnreadableFileError) as caught:
        upload(name, **options)
    return caught.value


def follows_the_plant(log):
    """Each of these logs is of x′ = 0.9·x + 0.1·u, printed to six decimals."""
    x, y = log.table[log.usable(), :2].T
    return np.abs(0.9 * x + 0.1 * np.array(log.actions)[log.codes[log.usable()]] - y).max() < 2e-6


def test_done_beside_a_terminal_column_that_is_never_set_is_asked_about():
    name = "terminal-means-timeout-never-set.csv"
    assert refused(name).facts["column"] == "done"
    question = {"lipschitz": {"dynamics": 0.91, "reward": 0}, "initial_state": [0.6]}
    dataset = upload(name, columns={"terminal": "done"})["id"]
    refusal(EpisodesEndError, "bounds", question, dataset=dataset, actions=[0] * 5)


def test_a_terminal_column_that_means_timeout_is_asked_about():
    name = "terminal-means-timeout.csv"
    assert refused(name).facts["column"] == "done"
    found = upload(name, columns={"terminal": "done", "timeout": "terminal"})
    assert (found["terminal_rows"], found["timeout_rows"]) == (7, 23)


def test_the_reward_of_an_rlds_last_step_is_padding():
    found = upload("rlds-padding-reward.csv")
    assert (found["rows"], found["terminal_rows"], found["padding_rows"]) == (6, 3, 3)
    question = {"lipschitz": {"dynamics": 1, "reward": 2}, "initial_state": [0.95], "actions": [0]}
    assert ask("bounds", question, dataset=found["id"])["lower_bound"] <= -1


def test_true_constants_fit_an_rlds_log():
    question = {
        "lipschitz": {"dynamics": 0.91, "reward": 0},
        "initial_state": [0.8],
        "actions": [0],
    }
    answer = ask("bounds", question, dataset=upload("rlds-dummy-last-step.csv")["id"])
    assert answer["lower_bound"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "rows", "episodes"),
    [
        ("next-step-autoreset.npz", 586, 15),
        ("minari-padded-joined.parquet", 46, 4),
        ("episode-terminals.h5", 76, 4),
        ("unfilled-buffer.npz", 30, 1),
    ],
)
def test_transitions_and_episodes_are_counted_without_padding(name, rows, episodes):
    log = read(content_of(name)).log
    assert (log.usable().sum(), np.count_nonzero(log.flags & 4)) == (rows, episodes)


@pytest.mark.parametrize(
    "name",
    [
        "clock-with-unit-newest-first.csv",
        "newest-first.csv",
        "day-first-dates.csv",
        "bursts-blank-line.csv",
    ],
)
def test_a_plants_rows_are_linked_as_they_happened(name):
    log = read(content_of(name), columns=PLANT).log
    assert follows_the_plant(log)
    assert log.usable().sum() >= len(log.table) - 3


def test_a_flag_in_a_file_without_a_header_is_no_coordinate():
    columns = {"action": "1", "reward": "2"}
    assert refused("headerless-flag.csv", columns=columns).facts["column"] == "3"
    assert follows_the_plant(
        read(content_of("headerless-flag.csv"), columns=columns | {"timeout": "3"}).log
    )


def test_a_second_input_is_no_episode():
    columns = {"action": "u1", "state": "y", "reward": "y"}
    assert "'u2' may be a second input" in refused("two-inputs.csv", columns=columns).detail
    renamed = content_of("two-inputs.csv").replace(b"u2", b"fan")
    with pytest.raises(UnreadableFileError, match=r"'fan' changes only now and then.*\[3, 7\]"):
        read(renamed, columns=columns)


def test_an_action_in_another_case_is_named():
    assert "is 'rest', and others are 'REST'" in refused("action-case.csv").detail


def test_columns_can_be_moved_to_the_row_before():
    name = "action-leads-into-row.csv"
    assert 'shift={"action": -1, "reward": -1}' in refused(name).detail
    log = read(content_of(name), shift={"action": -1, "reward": -1}).log
    assert follows_the_plant(log)
    assert np.array_equal(log.table[:, -1], -log.table[:, 0])
    late = read(content_of("reward-one-row-late.h5"), shift={"rewards": -1}).log
    assert np.array_equal(late.table[:, -1], -late.table[:, 1])
