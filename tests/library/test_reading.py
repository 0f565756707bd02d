"""Every form of data gives the same log, and runs are never joined."""

import io

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import cautio
from cautio.client import check
from tests.library.plant import ASSUMED, RUNS, START, run


def arrays(frame):
    return {name: frame[name].to_numpy() for name in frame}


def hdf5(frame):
    with h5py.File(file := io.BytesIO(), "w") as root:
        root.update(arrays(frame) | {"action": frame["action"].to_numpy("S")})
    return file.getvalue()


FORMS = {
    "frame": lambda frame: frame,
    "arrays": arrays,
    "lists": lambda frame: frame.to_dict("list"),
    "rows": lambda frame: frame.to_dict("records"),
    "structured": lambda frame: frame.to_records(index=False),
    "arrow": pa.table,
    "bytes": lambda frame: frame.to_csv(index=False).encode(),
    "open file": lambda frame: io.StringIO(frame.to_csv(index=False)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_each_form_is_read_alone_and_in_a_list(calls, log, form):
    assert calls.read(form(RUNS[0])).id == calls.read(RUNS[0]).id
    assert calls.read([*map(form, RUNS)]).id == log.id


def test_runs_may_differ_in_form_and_in_the_order_of_columns(calls, tmp_path):
    RUNS[0].to_csv(tmp_path / "a.csv", index=False)
    RUNS[1].to_parquet(tmp_path / "b.parquet")
    runs = [str(tmp_path / "a.csv"), tmp_path / "b.parquet", arrays(RUNS[2]), hdf5(RUNS[3])]
    found = calls.read([*runs, RUNS[4].iloc[:, ::-1]])
    assert (found.id, found.name) == (calls.read(RUNS[:5]).id, "a.csv")


def test_no_transition_joins_two_runs(log):
    assert (log.rows, log.episodes, log.rows_without_successor) == (60 * 19, 60, 60)
    frame = log.to_frame()
    assert frame["next_state.angle"].isna().tolist() == ([False] * 19 + [True]) * 60
    assert frame["state.angle"].tolist() == pd.concat(RUNS)["angle"].tolist()


def test_runs_stay_apart_though_their_ids_and_clocks_carry_on(calls):
    whole = run(0, 40).assign(episode=7, t=range(40))
    parts = [whole[:20].reset_index(drop=True), whole[20:].reset_index(drop=True)]
    assert (calls.read(whole).rows, calls.read(parts).rows) == (39, 38)
    assert (calls.read(whole, lags=2).rows, calls.read(parts, lags=2).rows) == (37, 34)


def test_a_filtered_frame_keeps_its_gap_among_others(calls):
    assert calls.read([RUNS[0], RUNS[1].drop(index=9)]).rows == 19 + 17


def test_a_number_is_one_action_in_typed_runs_and_in_text(calls):
    first, second = (r.assign(action=(r["action"] == "left") * 1) for r in RUNS[:2])
    found = calls.read([first, second.to_csv(index=False).encode()])
    assert [entry.action for entry in found.actions] == [0, 1]


def test_more_paths_than_may_be_open_are_read(tmp_path):
    RUNS[0].to_csv(tmp_path / "run.csv", index=False)
    assert cautio.read([tmp_path / "run.csv"] * 1100).episodes == 1100


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (RUNS[1].drop(columns="speed"), "Only one of runs 0 and 1 has 'speed'"),
        (RUNS[1].assign(speed=np.nan), r"'speed', row 20 \(episode 1\) is empty"),
        (arrays(RUNS[1]) | {"episode_lengths": [8, 12]}, "describes episodes"),
    ],
)
def test_a_run_that_does_not_fit_is_refused(calls, second, message):
    with pytest.raises(cautio.CautioError, match=message) as caught:
        calls.read([RUNS[0], second])
    assert caught.value.type == "unreadable-file"


def test_what_is_not_data_is_refused(calls, log):
    with pytest.raises(TypeError, match="no named columns"):
        calls.read(np.zeros((4, 3)))
    with pytest.raises(TypeError, match="read already"):
        calls.read(log)
    with pytest.raises(cautio.CautioError, match="did you mean lags"):
        calls.read(RUNS, lag=1)


def test_a_certificate_is_checked_against_a_list_of_runs():
    certificate = cautio.bound(RUNS, START, ["left"] * 2, **ASSUMED).certificate
    assert check(certificate, RUNS).valid
    assert not check(certificate, [run(100)]).valid


def test_each_file_of_an_upload_is_a_run(server):
    files = [("file", (f"{i}.csv", r.to_csv(index=False))) for i, r in enumerate(RUNS[:3])]
    found = server.post("/v1/datasets", files=files, data={"lags": "1"}).json()
    assert (found["name"], found["episodes"], found["rows"]) == ("0.csv", 3, 3 * 18)
    for path, many in (("datasets", files * 86), ("episodes", files), ("models", files)):
        refused = server.post(f"/v1/{path}", files=many)
        assert (refused.status_code, refused.json()["field"]) == (422, "file")
        assert "Too many files" in refused.json()["detail"]


@pytest.mark.parametrize(("others", "digits"), [(15, 3), (6, 3), (15, 5)])
def test_a_short_rounded_run_among_others_keeps_its_allowance(others, digits):
    log = cautio.read([*(own.round(others) for own in RUNS), run(99).round(digits)])
    assert log.rounding.state == [float(f"5e-{digits + 1}")] * 2
    assert cautio.read(RUNS).rounding.state == [0, 0]


def test_a_masked_value_is_missing_and_odd_arrays_are_named():
    masked = np.ma.masked_where(np.arange(20) == 3, RUNS[0]["reward"].to_numpy())
    (step,) = cautio.read(arrays(RUNS[0]) | {"reward": masked}).preparation
    assert (step.what, step.rows) == ("missing", 1)
    with pytest.raises(cautio.UnreadableFileError, match="'angle' is not one array"):
        cautio.read(RUNS[0].to_dict())


def test_records_are_a_log_for_a_question_too():
    records = RUNS[0].to_dict("records")
    assert cautio.diagnose(records).reward == cautio.diagnose(RUNS[0]).reward
