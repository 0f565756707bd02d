import io
import json
import pickle
import random

import h5py
import numpy as np
import pandas as pd
import pytest

from cautio.data.export import write_parquet
from cautio.data.reading import isolated
from cautio.errors import CautioError, TooLargeError, UnreadableFileError
from cautio.tables.options import Options
from tests.logs.files import (
    ARRAYS,
    CSV,
    FRAME,
    LABELS,
    LIMITS,
    TABLE,
    hdf5,
    lines,
    npz,
    read,
)
from tests.systems import transitions

ROWS = transitions(TABLE, LABELS)
GERMAN = FRAME.to_csv(index=False, sep=";", decimal=",")
LISTS = {name: array.tolist() for name, array in ARRAYS.items()}


def renamed(*names):
    return FRAME.set_axis([*names[:2], "Action", *names[2:], "REWARD"], axis=1)


def with_line(text, position, line):
    parts = text.splitlines()
    return "\n".join([*parts[:position], line, *parts[position:]]) + "\n"


SAME = {
    "csv": CSV,
    "tsv": FRAME.to_csv(index=False, sep="\t"),
    "spaces": FRAME.to_csv(index=False, sep=" "),
    "decimal commas": GERMAN,
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "spreadsheet": "\ufeffRun 7, Monday;;;;;\r\n;;;;;\r\n"
    + GERMAN.replace("\n", "\r\n")
    + ";;;;;\r\n",
    "title": "Pump log\n\n" + CSV,
    "sep line": "sep=;\n" + GERMAN,
    "empty rows": with_line(with_line(with_line(CSV, 5, ""), 9, ",,,,,"), 1, "  ") + "\n\n",
    "old mac": CSV.replace("\n", "\r"),
    "quoted": FRAME.to_csv(index=False, quoting=1),
    "padded": CSV.replace(",", ", "),
    "trailing separators": CSV.replace("\n", ",,\n"),
    "pandas index": FRAME.to_csv(),
    "index saved twice": FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "notes": FRAME.assign(notes="two\nlines, one cell").to_csv(index=False),
    "numbered": renamed("state_2", "state_10", "next_state_2", "next_state_10")
    .iloc[:, ::-1]
    .to_csv(),
    "camel case": renamed("State0", "State1", "NextState0", "NextState1").to_csv(),
    "new_obs": renamed("obs.x", "obs.y", "new_obs.x", "new_obs.y").to_csv(),
    "suffix": renamed("t", "a", "t_next", "a'").to_csv(),
    "r table": FRAME.set_axis(range(1, 41)).to_csv(sep=" ", index_label=False, quoting=2),
    "obs2": npz(obs=TABLE[:, :2], obs2=TABLE[:, 2:4], act=LABELS, rew=TABLE[:, 4]),
    "tp1": npz(obs_t=TABLE[:, :2], obs_tp1=TABLE[:, 2:4], action=LABELS, reward=TABLE[:, 4]),
    "current": json.dumps(ROWS).replace('"state"', '"current_state"'),
    "lists in cells": pd.DataFrame(ROWS).to_csv(),
    "parquet": FRAME.set_axis(range(100, 140)).to_parquet(index=True),
    "parquet lists": pd.DataFrame(ROWS).to_parquet(),
    "json rows": json.dumps(ROWS, indent=1),
    "json request": json.dumps({"lipschitz": {"dynamics": 1}, "transitions": ROWS, "horizon": 2}),
    "json columns": json.dumps(LISTS),
    "json frame": json.dumps(FRAME.to_dict()),
    "json lines": "\ufeff" + lines(ROWS),
    "npz": npz(**ARRAYS),
    "npz compressed": npz(np.savez_compressed, **ARRAYS, seed=3, returns=np.zeros(7)),
    "npz odd layouts": npz(
        obs=np.asfortranarray(TABLE[:, :2]),
        act=LABELS[:, None].astype(">i2"),
        rew=TABLE[:, 4:],
        next_obs=TABLE[:, 2:4].astype(">f8"),
    ),
    "d4rl": hdf5(**ARRAYS, **{"infos/qpos": TABLE, "metadata/algorithm": "SAC"}),
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_gives_the_clean_transitions(name):
    log = read(SAME[name]).log
    assert np.array_equal(log.table, TABLE)
    assert [log.actions[code] for code in log.codes] == LABELS.tolist()
    assert log.usable().all()


def test_files_longer_than_a_batch_are_read_whole():
    states = np.arange(150_000) / 7
    frame = pd.DataFrame(
        {"episode": np.arange(150_000) // 8192, "x": states, "action": 1, "reward": 0.5}
    )
    rows, columns = frame.to_dict("records"), {name: frame[name].to_numpy() for name in frame}
    for content in (
        frame.to_csv(),
        frame.to_parquet(),
        lines(rows),
        json.dumps(rows),
        npz(**columns),
    ):
        log = read(content).log
        assert np.array_equal(log.table[:, 0], states)
        assert np.flatnonzero(~log.usable()).tolist() == [*range(8191, 150_000, 8192), 149_999]
        assert np.array_equal(log.table[log.usable(), 1], states[1:][log.usable()[:-1]])


def changed(row, column, value, **options):
    frame = FRAME.astype(object)
    frame.loc[row, column] = value
    return frame.to_csv(index=False, **options)


def episode(name, observations, actions=3):
    arrays = {
        "observations": np.zeros((observations, 2)),
        "actions": np.zeros(actions),
        "rewards": np.zeros(actions),
    }
    return {f"{name}/{key}": array for key, array in arrays.items()}


def external_storage():
    with h5py.File(file := io.BytesIO(hdf5(actions=LABELS, rewards=TABLE[:, 4])), "a") as root:
        root.create_dataset("observations", (40, 2), "f8", external=[("other.bin", 0, 640)])
    return file.getvalue()


REFUSED = {
    "empty cell": (changed(7, "angle", ""), "'angle', row 7 (line 9) is empty"),
    "empty successor": (changed(7, "next_angle", ""), "'next_angle', row 7"),
    "empty action": (changed(3, "action", ""), "'action', row 3"),
    "text": (changed(0, "reward", "n/a"), "'reward', row 0 (line 2) is 'n/a'"),
    "text after blanks": (
        "Title\n\n" + with_line(with_line(changed(30, "speed", "x"), 4, " "), 4, ""),
        "row 30 (line 36)",
    ),
    "infinite": (changed(2, "speed", "inf"), "'speed', row 2"),
    "thousands": (changed(2, "speed", "1,234.5"), "'1,234.5'"),
    "mixed marks": (with_line(GERMAN, 3, "1.234;0;0;0;0;0"), "'speed', row 2"),
    "ragged": (with_line(CSV, 20, "1,2,3"), "Line 21 has 3 cells"),
    "header only": (CSV.splitlines()[0] + "\n", "no rows"),
    "empty": ("", "empty"),
    "utf-16 without its mark": (CSV.encode("utf-16-le"), "UTF-8"),
    "two rewards": (FRAME.assign(rewards=1).to_csv(), "could each be the reward"),
    "same name twice": (CSV.replace("angle", "speed"), "Two columns"),
    "unplaced": (FRAME.assign(humidity=0.5).to_csv(), "'humidity' has no next-state"),
    "orphan": (FRAME.assign(next_heat=0.5).to_csv(), "'next_heat'"),
    "not a clock": (
        "T,x,action,reward\n21.5,0,0,0\n20,1,0,0\n23,2,0,0\n22,3,0,0\n",
        "'T' does not count",
    ),
    "previous": ("prev_state,action,reward,state\n3,0,3,2\n2,0,2,1\n", "'prev_state' may be"),
    "late start": ("x,v,action,reward\n" + "1,,0,0\n" * 30 + "1,2,0,0\n", "'v', row 0"),
    "units": ("x,v,action,reward\n" + "1,90%,0,0\n" * 3, "'90%'"),
    "switch": (FRAME.assign(heater=True).to_csv(), "'heater' has no next-state"),
    "episode lengths": (
        npz(obs=TABLE, act=LABELS, rew=LABELS, traj_lengths=[9, 31]),
        "'traj_lengths'",
    ),
    "bad flag": (FRAME.assign(done="maybe").to_csv(), "'done', row 0"),
    "pickled array": (npz(**ARRAYS | {"rewards": np.array([{}] * 40)}), "'rewards' holds pickled"),
    "pickle": (pickle.dumps(ROWS), "pickle"),
    "short array": (npz(**ARRAYS | {"rewards": TABLE[1:, 4]}), "39 entries in 'rewards'"),
    "nan in array": (npz(**ARRAYS | {"rewards": np.where(LABELS, np.nan, 0)}), "'rewards', row 20"),
    "cut npz": (npz(**ARRAYS)[:-300], "truncated"),
    "cut parquet": (FRAME.to_parquet()[:-300], "truncated"),
    "cut hdf5": (hdf5(**ARRAYS)[:-300], "truncated"),
    "cut json": (json.dumps(ROWS)[:-1], "truncated"),
    "json text": (lines([*ROWS[:5], ROWS[0] | {"state": [1, "x"]}]), "'state', row 5"),
    "json ragged": (lines([*ROWS[:5], ROWS[0] | {"state": [1]}]), "'state', row 5"),
    "json missing": (lines([*ROWS[:5], {"action": 0}]), "row 5"),
    "json nested": ('[{"a":' + "[" * 100_000, "nested"),
    "episode": (
        hdf5(**episode("episode_0", 4), **episode("episode_1", 3)),
        "'episode_1' has 3 actions",
    ),
    "link": (hdf5(**ARRAYS | {"rewards": h5py.ExternalLink("other.h5", "r")}), "never followed"),
    "external storage": (external_storage(), "never followed"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_gets_an_error_that_names_the_place(name):
    content, words = REFUSED[name]
    with pytest.raises(UnreadableFileError) as raised:
        read(content)
    assert words in raised.value.detail


def test_every_column_is_accounted_for():
    frame = renamed("state_0", "state_1", "next_state_0", "next_state_1").assign(
        humidity=0.5, done=0
    )
    roles = read(frame.to_csv()).roles
    assert roles["ignore"] == ["", "humidity"]
    assert sorted(name for names in roles.values() for name in names) == sorted(["", *frame])
    assert read(FRAME[:2].to_csv()).log.coordinates == ["speed", "angle"]


def test_a_header_of_column_numbers_is_not_a_row():
    columns = {"state": ["0", "1"], "action": ["2"], "next_state": ["3", "4"], "reward": ["5"]}
    for header in (True, False):
        content = FRAME.set_axis(range(6), axis=1).to_csv(index=False, header=header)
        assert np.array_equal(read(content, columns=columns).log.table, TABLE)


def test_a_mapping_covers_other_names():
    frame = FRAME.set_axis(["p", "q", "valve", "p2", "q2", "gain"], axis=1).assign(other=1)
    columns = {
        "state": ["p", "q"],
        "next_state": ["p2", "q2"],
        "action": ["valve"],
        "reward": ["gain"],
    }
    assert np.array_equal(
        read("Title, and more\n" + frame.to_csv(), columns=columns).log.table, TABLE
    )
    ignoring = read(FRAME.assign(humidity=0.5).to_csv(), columns={"ignore": ["humidity"]})
    assert np.array_equal(ignoring.log.table, TABLE)
    with pytest.raises(UnreadableFileError, match="'valve', but the file has"):
        read(CSV, columns={"action": ["valve"]})


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (np.array([0, 2, 3, 2]), [0, 2, 3]),
        (np.array([[0.1], [0.25], [-1], [0.1]], np.float32), [-1, 0.1, 0.25]),
        (np.array([0.1, 0.7, 0.1, 0.1], np.float32).astype(float), [0.1, 0.7]),
        (np.array(["1", "rest", "1", "rest"]), ["1", "rest"]),
        (np.array([b"go", b"go", b"go", b"stop"]), ["go", "stop"]),
    ],
)
def test_actions_are_those_of_a_request(column, expected):
    arrays = {name: array[:4] for name, array in ARRAYS.items()}
    assert read(npz(**arrays | {"actions": column})).log.actions == expected


def test_sizes_are_refused_before_they_are_unpacked():
    with h5py.File(file := io.BytesIO(), "w") as root:
        for name in ARRAYS:
            root.create_dataset(name, (10**12,), "f8", chunks=(10,))
    with pytest.raises(TooLargeError, match="UNPACKED_BYTES"):
        read(file.getvalue())
    for name in ("csv", "parquet", "json lines", "npz", "d4rl"):
        assert len(read(SAME[name], LIMITS._replace(rows=40, dimensions=2)).log.table) == 40
        for limit, most in (
            ("rows", 39),
            ("dimensions", 1),
            ("unpacked_bytes", 1599),
            ("columns", 3),
        ):
            with pytest.raises(TooLargeError, match=limit.upper()):
                read(SAME[name], LIMITS._replace(**{limit: most}))


@pytest.mark.parametrize(
    "name", ["spreadsheet", "parquet lists", "json rows", "json columns", "npz compressed"]
)
def test_damaged_bytes_are_read_or_refused(name):
    rng, refused = random.Random(name), 0
    for _ in range(300):
        content = bytearray(SAME[name].encode() if isinstance(SAME[name], str) else SAME[name])
        content[rng.randrange(len(content))] = rng.choice(b'\x00\xff"[]{},;\n-e9')
        try:
            assert np.isfinite(read(bytes(content)).log.table).all()
        except CautioError:
            refused += 1
    assert refused > 10


def test_a_reader_that_does_not_end_is_stopped(tmp_path, monkeypatch):
    (path := tmp_path / "log.h5").write_bytes(SAME["d4rl"])
    with path.open("rb") as file:
        assert np.array_equal(isolated.read_isolated([file], Options(), LIMITS).log.table, TABLE)
        monkeypatch.setattr(isolated, "SECONDS", 0.0)
        with pytest.raises(UnreadableFileError, match="did not end"):
            isolated.read_isolated([file], Options(), LIMITS)


def test_an_export_reads_back_as_the_same_transitions():
    frame = FRAME.drop(columns=["next_speed", "next_angle"]).astype({"speed": np.float32})
    log = read(frame.assign(episode=np.arange(40) // 7, done=np.arange(40) == 13).to_parquet()).log
    write_parquet(log, file := io.BytesIO())
    again = read(file.getvalue()).log
    assert np.array_equal(again.table, log.table)
    assert (again.flags.tolist(), again.bits) == (log.flags.tolist(), log.bits)
