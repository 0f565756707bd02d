"""A download uploads again as the same data set."""

import io
import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet

import cautio
from cautio.data.export import write_parquet
from cautio.data.log import NO_HISTORY, NO_SUCCESSOR, RESUMES, TERMINAL, TIMEOUT
from cautio.data.reading.read import read_files
from cautio.errors import UnreadableFileError
from cautio.tables.note import NOTE_KEY
from cautio.tables.options import Options
from tests.logs.files import LIMITS, read

NAMES = [
    *("x2", "x1", "x", "X", "next_x", "x'", "a.b", "state.x", "state", "x[0]", "x[t-1]", "row"),
    *("θ (°)", "two words", "time", "done", "id", "0", "s", "s2", "action[t-1]", "a,b", "info.x"),
]
LABELS = [[0, 1], ["left", "right"], [1, "stop", 0.5], [0.1, 2, -3.5], ["[0, 1]", "[1, 0]"]]
MIXED = "x,action,reward,next_x\n0.5,1,0,0.25\n0.25,stop,1,0.125\n"


def download(log):
    write_parquet(log, file := io.BytesIO())
    return file.getvalue()


def edited(content, change):
    parquet.write_table(change(parquet.read_table(io.BytesIO(content))), file := io.BytesIO())
    return file.getvalue()


def together(*contents):
    return read_files([*map(io.BytesIO, contents)], Options(), LIMITS).log


def random_upload(rng):
    def chance(share=0.3):
        return rng.random() < share

    count, is_series = int(rng.integers(8, 70)), chance(0.6)
    names = rng.choice(NAMES, rng.integers(1, 4), replace=False).tolist()
    kind, digits = rng.choice(["f8", "f8", "f4", "f2"]), rng.choice([0, 2, 17])

    def values():
        return rng.normal(size=count).round(digits).astype(kind)

    frame = pd.DataFrame({name: values() for name in names})
    columns, options = {"state": names}, {"jumps": str(rng.choice(["real", "ends"]))}
    if not is_series:
        columns["next_state"] = [f"then {i}" for i in range(len(names))]
        for name, following in zip(names, columns["next_state"], strict=True):
            frame[following] = np.roll(frame[name], -1) if digits else values()
    actions = [["action"], ["valve"], ["valve", "pump"], ["u"]][rng.integers(4)]
    labels = LABELS[rng.integers(len(LABELS))] if len(actions) == 1 and chance(0.7) else None
    for name in actions:
        held = (np.arange(count) // rng.choice([1, 4])) % len(labels or [0])
        frame[name] = [labels[i] for i in held] if labels else values()
    columns["action"] = actions
    resamples = is_series and chance()
    if not resamples and chance(0.7):
        frame["gain"], columns["reward"] = values(), "gain"
    elif chance():
        columns["reward"] = names[0]
    if chance(0.6):
        frame["episode"] = np.arange(count) % 2 if chance() else np.arange(count) // 9
        columns["episode"] = "episode"
    for role in ("timeout",) if resamples else ("terminal", "timeout"):
        if chance():
            frame[role], columns[role] = rng.random(count) < rng.choice([0, 0.1]), role
    if is_series:
        frame["clock"], columns["step"] = np.arange(count) + 20 * (np.arange(count) > 30), "clock"
        frame.loc[[5] if chance() else [], names[-1]] = np.nan
    for name, value in {
        "float32": True,
        "exact": True if chance(0.5) else names[:1],
        "padding": True,
        "shift": {actions[0]: int(rng.choice([-1, 1]))},
        "lags": int(rng.integers(1, 3)),
        "action_lags": 1,
    }.items():
        options |= {name: value} if chance(0.15) else {}
    options |= {"interval": float(rng.choice([2, 2.5, 4]))} if resamples else {}
    is_text = labels == LABELS[2] or (kind == "f8" and chance())
    return frame.to_csv(index=False) if is_text else frame.to_parquet(), columns, options


def kinds_of(log):
    flags = np.bitwise_or.reduce(log.flags)
    has = {bit: flags & bit for bit in (TERMINAL, TIMEOUT, NO_SUCCESSOR, NO_HISTORY, RESUMES)}
    has |= {
        "mixed labels": len({isinstance(action, str) for action in log.actions}) > 1,
        "inputs": log.inputs is not None,
        "moved rows": log.file_rows is not None,
        "no reward": not log.has_reward,
        "never terminal": log.marks_terminals,
        "resampled": log.hidden_errors,
        "exact": log.exact,
        "float32": 32 in log.bits,
        "float16": 16 in log.bits,
    }
    return {kind: int(bool(found)) for kind, found in has.items()}


def meaning(log):
    rows = np.flatnonzero(log.flags & NO_HISTORY == 0)
    table = log.table.copy()
    table[log.flags & NO_SUCCESSOR > 0, len(log.coordinates) : -1] = 0
    return (
        (table[rows].tolist(), [*map(log.action_at, rows)], log.in_file(rows).tolist()),
        (log.flags[rows] | RESUMES).tolist(),
        (log.coordinates, log.input_names, log.bits, log.input_bits, log.hidden_errors),
        (log.exact, log.has_exact_inputs, log.has_reward),
    )


def test_every_kind_of_log_keeps_its_id():
    seen = Counter()
    for seed in range(120):
        content, columns, options = random_upload(np.random.default_rng(seed))
        try:
            log = read(content, columns=columns, **options).log
        except UnreadableFileError:
            continue
        seen.update(kinds_of(log))
        again = read(download(log)).log
        assert meaning(again) == meaning(log), seed
        if (log.flags & NO_HISTORY).any():
            # These rows are not downloaded, so the id changes, but only once.
            log, again = again, read(download(again)).log
        assert again.digest() == log.digest(), seed
    assert min(seen.values()) >= 3, seen


def test_the_library_uploads_with_no_options():
    log = cautio.read(MIXED.encode(), exact=True)
    assert cautio.read(log._calls.download(log).getvalue()).id == log.id


def test_labels_stay_labels_when_few_rows_are_left():
    frame = pd.DataFrame({"x": np.sin(np.arange(60)), "action": np.arange(60) // 2 + 0.5})
    log = read(frame.assign(t=range(60)).to_parquet(), interval=2.0, jumps="real").log
    assert (len(log.actions), read(download(log)).log.digest()) == (30, log.digest())


def test_options_and_other_files_leave_names_and_actions_alone():
    content = download(read(MIXED).log)
    assert read(content, lags=1).log.coordinates == ["x", "x[t-1]"]
    typed = pd.read_csv(io.StringIO(MIXED)).to_parquet()
    both = together(content, download(read(typed).log))
    assert (both.coordinates, both.actions) == (["x"], [1, "1", "stop"])
    assert read(download(both)).log.digest() == both.digest()


def test_a_changed_download_is_not_vouched_for():
    content = download(read(MIXED, exact=True).log)
    assert read(content).log.exact
    log = read(edited(content, lambda table: table.slice(0, 1))).log
    assert (log.coordinates, log.actions, log.exact) == (["x"], [1], [])


def test_a_download_from_before_the_note_reads_as_it_did():
    log = read(edited(download(read(MIXED).log), lambda table: table.replace_schema_metadata())).log
    assert (log.coordinates, log.actions) == (["state.x"], ["1", "stop"])


@pytest.mark.parametrize("row", [-1, 0, 10**15])
def test_row_numbers_that_no_upload_gives_are_ignored(row):
    log = read(MIXED).log
    log.file_rows = np.array([0, row])
    assert read(download(log)).log.file_rows is None


@pytest.mark.parametrize("fault", [{"bits": {"reward": 7}}, {"numbers": {"1": 1e99}}, {"id": 1}])
def test_a_damaged_note_is_refused(fault):
    def damage(table):
        note = json.loads(table.schema.metadata[NOTE_KEY]) | fault
        return table.replace_schema_metadata({NOTE_KEY: json.dumps(note)})

    with pytest.raises(UnreadableFileError):
        read(edited(download(read(MIXED).log), damage))
