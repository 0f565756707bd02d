"""Breaks within runs, missing samples and resampling."""

import io

import numpy as np
import pandas as pd
import pytest

from cautio.data.export import write_parquet
from cautio.data.log import RESUMES, Log
from cautio.data.reading.read import read_files
from cautio.errors import UnreadableFileError
from cautio.tables.options import Options
from tests.helpers import ROOT, shared_file, uploaded
from tests.logs.files import LIMITS, read


def ramp(count=12, **columns):
    t = np.arange(count)
    return pd.DataFrame({"t": t, "y": t / 4, "u": t % 2} | columns)


def of(frame, **options):
    return read(frame.to_csv(index=False), **options)


def without(frame, column, *rows):
    return frame.assign(**{column: frame[column].mask(frame.index.isin(rows))})


def resumed(log):
    return log.in_file(np.flatnonzero(log.flags & RESUMES)).tolist()


def linked(log):
    return log.in_file(np.flatnonzero(log.usable())).tolist()


def steps(reading):
    return {step.what: step.rows for step in reading.preparation}


def downloaded(log):
    write_parquet(log, file := io.BytesIO())
    return read(file.getvalue()).log


def test_a_missing_state_breaks_the_run():
    reading = of(without(ramp(8), "y", 0, 3, 4))
    assert (linked(reading.log), resumed(reading.log)) == ([1, 5, 6], [1, 5])
    assert steps(reading) == {"missing": 3}


def test_a_row_that_lacks_only_its_action_is_still_a_successor():
    log = of(without(ramp(6), "u", 2)).log
    assert (linked(log), resumed(log), log.table[1, 1]) == ([0, 1, 3, 4], [3], 0.5)


def test_an_empty_row_breaks_a_run_that_has_no_clock():
    log = read("y,u\n1,0\n2,0\n3,0\n,\n5,0\n6,0\n").log
    assert log.table[log.usable(), :2].tolist() == [[1, 2], [2, 3], [5, 6]]


def with_action(cell):
    return ramp(40, u=[cell if t == 7 else str(t / 64 + 0.01) for t in range(40)])


def test_one_odd_cell_does_not_turn_inputs_into_labels():
    assert of(with_action("−0.5")).log.inputs[7, 0] == -0.5
    assert resumed(of(with_action("NA")).log) == [8]
    for cell in ("about 3", "(0.5)", "0.5-"):
        with pytest.raises(UnreadableFileError, match="'u', row 7"):
            of(with_action(cell))


def test_a_clock_that_cannot_be_read_names_the_row():
    with pytest.raises(UnreadableFileError, match="row 11: 'Total'"):
        of(ramp(t=[*range(11), "Total"]))


def test_the_reply_counts_missing_samples():
    content = (ROOT / "tests/data/awkward/missing-samples.csv").read_bytes()
    found = uploaded(content, columns={"action": "valve", "state": "level", "reward": "level"})
    (step,) = found["preparation"]
    assert (found["rows"], found["padding_rows"], step["what"], step["rows"]) == (
        50,
        0,
        "missing",
        2,
    )
    assert "[13, 41]" in step["detail"]


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (without(ramp(), "u", *range(1, 9)), r"'u', row 1 \(line 3\).*half of the rows"),
        (without(ramp(done=np.arange(12) == 5), "y", 5), "row 5.*lose its termination"),
        (
            ramp(run=np.arange(12) % 2).drop(columns="t").mask(ramp()["t"] == 5).assign(u=0),
            "'run', row 5",
        ),
        (without(ramp(run=np.arange(12) // 6), "u", 0, 6), 'shift={"u": -1}'),
    ],
)
def test_blanks_that_may_mean_something_are_refused(frame, words):
    with pytest.raises(UnreadableFileError, match=words):
        of(frame)


@pytest.mark.parametrize(
    ("frame", "options", "expected"),
    [
        (ramp().drop(5), {}, [5]),
        (ramp().drop(5).iloc[::-1], {}, [5]),
        (ramp(run=np.arange(12) // 6, t=np.arange(12) % 6), {}, []),
        (ramp(run=np.arange(12) // 4 % 2), {}, [8]),
        (ramp(is_first=np.arange(12) == 6, t=np.arange(12) % 6), {}, [0]),
        (ramp(timeout=np.arange(12) == 5, t=np.arange(12) % 6), {"padding": False}, []),
        (ramp(run=np.arange(12) // 6), {"shift": {"u": 1}}, [1, 7]),
        (ramp(run=np.arange(12) // 6), {"shift": {"u": -1}}, []),
        (ramp(60, y=np.arange(60) % 30 / 4), {"jumps": "ends"}, [30]),
    ],
)
def test_a_run_resumes_only_after_a_break_within_it(frame, options, expected):
    log = of(frame, **options).log
    assert resumed(log) == expected
    assert downloaded(log).flags.tolist() == log.flags.tolist()


def test_a_download_without_the_first_rows_resumes():
    assert resumed(downloaded(of(ramp(), lags=2).log)) == [2]


def test_the_state_is_interpolated_and_the_input_is_held():
    frame = pd.DataFrame(
        {"t": [5, 6.2, 7.2, 8, 9, 10], "y": [0, 3, 8, 9, 10, 11], "u": [10, 20, 40, 0, 7, 9]}
    )
    reading = of(frame, interval=2)
    assert reading.log.table[:, 0] == pytest.approx([0, 7, 10])
    assert reading.log.table[:2, 1] == pytest.approx([7, 10])
    assert reading.log.inputs[:2, 0] == pytest.approx([(12 + 16) / 2, (4 + 32) / 2])
    assert (linked(reading.log), steps(reading)) == ([0, 1], {"resampled": 6})


def test_nothing_is_interpolated_across_a_gap_or_a_missing_sample():
    reading = of(without(ramp(20), "y", 11, 13).drop(5), interval=2)
    log = reading.log
    assert (4 * log.table[log.usable(), :2]).tolist() == [[t, t + 2] for t in (0, 2, 6, 8, 14, 16)]
    assert resumed(log) == [3, 6]
    assert steps(reading) == {"gaps": 1, "missing": 2, "too_short": 1, "resampled": 16}


def test_labels_that_are_held_over_each_interval_stay_labels():
    frame = ramp(10, t=np.arange(10) / 10, u=[*"aaabbbaaab"])
    log = of(frame, interval=0.3, columns={"state": "y", "reward": "y"}).log
    assert (log.actions, log.codes.tolist(), log.inputs) == (["a", "b"], [0, 1, 0, 1], None)
    assert log.table[:, -1].tolist() == [0, 0.75, 1.5, 2.25]


@pytest.mark.parametrize(
    ("frame", "interval", "words"),
    [
        (ramp(), 0.5, "usually moves by 1"),
        (ramp(), 50, "No run lasts"),
        (ramp(u=[*"aaab"] * 3), 2, r"'u', row 2 \(line 4\).*cannot be averaged"),
        (ramp(done=np.arange(12) == 11), 2, r"terminate at rows \[11\]"),
        (ramp(reward=1), 2, "could be summed"),
        (ramp().drop(columns="t"), 2, "no column is a clock"),
        (ramp(time=np.arange(12) * 5), 10, "'t', 'time' are each a clock"),
        (ramp(next_y=1), 2, "its own successor"),
    ],
)
def test_what_cannot_be_resampled_is_refused(frame, interval, words):
    with pytest.raises(UnreadableFileError, match=words):
        of(frame, interval=interval)


def test_resampled_values_keep_the_rounding_of_their_source():
    t = np.arange(200)
    frame = ramp(200, y=np.sin(t / 9).round(2), u=np.cos(t / 5).round(3))
    log = of(frame, interval=np.pi).log
    log.save(file := io.BytesIO())
    file.seek(0)
    for own in (log, Log.load(file), downloaded(log)):
        assert own.printing_errors[:2] == pytest.approx([0.005] * 2)
        assert own.hidden_errors[3] == pytest.approx(0.0005)
    assert log.sample().inputs.errors == pytest.approx([0.0005])
    lagged = of(frame, interval=np.pi, lags=1, action_lags=1).log
    assert lagged.printing_errors[:6] == pytest.approx([0.005, 0.005, 0.0005] * 2)
    assert not any(of(frame, interval=np.pi, exact=True).log.hidden_errors)
    single = of(frame, interval=np.pi, exact=True, float32=True).log
    assert single.printing_errors[0] == pytest.approx(4 * 2.0**-24)
    assert of(frame).log.hidden_errors == []


def test_eight_tclab_files_are_eight_runs():
    paths = sorted(shared_file("logs/plants").glob("tclab_s*.csv"))
    options = Options.of({"state": "T1", "action": "Q1"}, interval=10)
    reading = read_files([io.BytesIO(path.read_bytes()) for path in paths], options, LIMITS)
    # The clocks of two runs skip a second.
    assert (reading.log.usable().sum(), len(resumed(reading.log))) == (718, 2)
    assert len(reading.log.sample().course.first_rows) == 8
    assert reading.log.table[0, 0] == 20.91


@pytest.mark.parametrize(
    ("name", "columns", "rows", "first"),
    [
        ("plants/tclab_mimo.csv", {"action": ["Heater 1", "Heater 2"]}, 200, [21.09, 19.71]),
        ("plants/cascaded_tanks.csv", {"state": "yEst", "action": "uEst"}, 1023, [5.205, 5.2154]),
        ("plants/two_tanks.mat", {}, 2499, [0.38085938]),
        ("dryer.dat", {"state": "1", "action": "0"}, 999, [4.7660989, 4.7636589]),
    ],
)
def test_a_measured_plant_is_read_as_it_is(name, columns, rows, first):
    log = read(shared_file(f"logs/{name}").read_bytes(), columns=columns).log
    assert (log.usable().sum(), log.table[0, : len(first)].tolist()) == (rows, pytest.approx(first))


def logged_every(seconds, unit="°C", count=61):
    rows = "".join(f"{seconds * t},{t / 7:.2f},{t % 3}\n" for t in range(count))
    return io.BytesIO(f"time,y,u\ns,{unit},%\n{rows}".encode())


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ((14,), "moves by 14 in run 1"),
        ((20,), "by 20"),
        ((-10,), "oldest first"),
        ((10, "°F"), "°F"),
    ],
)
def test_files_that_do_not_agree_are_not_joined(second, message):
    files = [logged_every(10, count=99), logged_every(*second)]
    with pytest.raises(UnreadableFileError, match=message):
        read_files(files, Options.of({"state": "y", "action": "u"}), LIMITS)


def test_files_at_different_rates_are_resampled_to_one():
    options = Options.of({"state": "y", "action": "u"}, interval=60)
    reading = read_files([logged_every(10), logged_every(20), logged_every(12)], options, LIMITS)
    assert reading.log.usable().sum() == 10 + 20 + 12
