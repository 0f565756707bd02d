"""Workbooks, MATLAB, Arrow, gzip, other encodings, and the saves of other packages."""

import gzip
import io
import random
import zipfile
from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy.io import savemat

from cautio.data.log import ENDS_EPISODE, RESUMES
from cautio.data.reading.read import read_files
from cautio.errors import CautioError, TooLargeError, UnreadableFileError
from cautio.tables.opening import can_crash
from cautio.tables.options import Options
from tests.helpers import ROOT, uploaded
from tests.logs.files import ARRAYS, CSV, FRAME, LABELS, LIMITS, TABLE, hdf5, lines, npz, read

RECORDS = [[*FRAME], *FRAME.to_numpy().tolist()]
ARROW = pa.Table.from_pandas(FRAME, preserve_index=False)
SERIES = "t,y,u\n0,0.5,1\n1,0.75,0\n2,0.25,1\n"


def saved(name):
    return (ROOT / "tests/data" / name).read_bytes()


def xlsx(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def mat(**variables):
    savemat(file := io.BytesIO(), variables, do_compression=True)
    return file.getvalue()


def arrow(table, new=pa.ipc.new_file, compression=None):
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with new(file := io.BytesIO(), table.schema, options=options) as writer:
        writer.write_table(table, max_chunksize=len(table) // 2)
    return file.getvalue()


def as_parquet(table):
    parquet.write_table(table, file := io.BytesIO())
    return file.getvalue()


def zipped(name):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, CSV)
    return file.getvalue()


def under_header(row):
    return CSV.replace("\n", f"\n{row}\n", 1)


TENSORS = pa.table(
    {
        name: pa.FixedShapeTensorArray.from_numpy_ndarray(own.copy()) if own.ndim > 1 else own
        for name, own in ARRAYS.items()
    }
)
SAME = {
    "xlsx": xlsx(log=[["Pump log"], [], RECORDS[0], ["m/s", "°"], *RECORDS[1:]]),
    "matlab": mat(**ARRAYS, note="text", period=4),
    "matlab, time across": mat(**{name: own.T for name, own in ARRAYS.items()}),
    "matlab struct": mat(log=ARRAYS),
    "arrow": arrow(ARROW),
    "feather": arrow(ARROW, compression="lz4"),
    "arrow stream": arrow(ARROW, pa.ipc.new_stream, "zstd"),
    "arrow tensors": arrow(TENSORS),
    "parquet tensors": as_parquet(TENSORS),
    "gzip": gzip.compress(CSV.encode()),
    "gzip of hdf5": gzip.compress(hdf5(**ARRAYS)),
    "utf-16": CSV.replace(",", "\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CSV).encode("utf-16-be"),
    "utf-16 json": lines(FRAME.to_dict("records")).encode("utf-16"),
    "windows-1252": ("Kühler – 20 °C\n" + CSV).encode("cp1252"),
    "doubled cr": CSV.replace("\n", "\r\r\n"),
    "units": under_header("m/s,[°],-,m/s,[°],1/min"),
    "comment header": "# a note, and more\n" * 50 + "#" + CSV,
    "savetxt": "# " + CSV.replace(",", " ") + "# the end\n",
    "comment under the header": under_header("# logged on Monday"),
}


@pytest.mark.parametrize("name", SAME)
def test_a_format_gives_the_clean_transitions(name):
    log = read(SAME[name]).log
    # A workbook has 16 digits.
    assert np.allclose(log.table, TABLE, rtol=1e-15 * (name == "xlsx"), atol=0)
    assert [log.actions[code] for code in log.codes] == LABELS.tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["T (°C)", "Füllhöhe", "µ", "niveau_é", "cost €", "m³·s‰"])
def test_names_keep_their_letters(name, encoding):
    assert read(SERIES.replace("y", name).encode(encoding)).log.coordinates == [name]


def test_utf8_is_never_taken_for_another_encoding():
    assert read(SERIES.replace("y", "Δp")).log.coordinates == ["Δp"]


def test_a_character_across_the_end_of_the_head_is_still_utf8():
    for shift in range(3):
        text = "x" * shift + "\ny,u\n" + "0.5,€€€€€€€€€€\n" * 4000
        assert read(text).log.actions == ["€" * 10]


REFUSED = {
    "png": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(40), "a picture (PNG), not a log"),
    "jpeg": (b"\xff\xd8\xff\xe0\0\x10JFIF\0" + bytes(40), "a picture (JPG)"),
    "pdf": (b"%PDF-1.7\n1 0 obj, 2\n", "PDF format, not a log"),
    "web page": ("<!DOCTYPE html>\n<p>a, b</p>", "a web page"),
    "zip": (zipped("log.csv"), "ZIP archive"),
    "two sheets": (xlsx(a=RECORDS, b=RECORDS), "sheets 'a', 'b'"),
    "square": (mat(u=np.arange(3.0), y=np.eye(3)), "'y' is square"),
    "only cells": (mat(log=np.array(["a", 1], object)), "'log') is an array of numbers"),
    "cut gzip": (SAME["gzip"][:-30], "gzip file is truncated"),
    "cut arrow": (SAME["arrow"][:-30], "Arrow file is truncated"),
    "cut matlab": (SAME["matlab"][:-300], "MATLAB file is truncated"),
    "cut last row": (SERIES + "3,0.3", "Line 5 has 2 cells"),
    "short row within": (SERIES + "3,0.3\n4,0.5,1\n", "Line 5 has 2 cells"),
    "comment within": (SERIES + "# restarted\n3,0.5,1\n", "Line 5 has 1 cells"),
    "no axis of time": (
        npz(obs=np.ones((5, 4, 1)), act=np.ones((5, 4)), rew=np.ones((5, 4))),
        "either of the first two axes",
    ),
    "bad indices": (
        npz(obs=np.ones(7), acts=np.ones(6), indices=[3], terminal=[1, 0]),
        "'indices' does not split",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_says_what_the_file_is(name):
    content, words = REFUSED[name]
    with pytest.raises(UnreadableFileError) as raised:
        read(content)
    assert words in raised.value.detail


def test_a_header_that_starts_like_a_picture_is_text():
    assert read(SERIES.replace("t,y", "BMI,y"), columns={"step": "BMI"}).rows_read == 3


def test_a_sheet_is_chosen_and_its_dates_are_a_clock():
    start = datetime(2024, 1, 31, 23, 58)
    rows = [[start + timedelta(minutes=t), t / 8, 1] for t in (0, 1, 2, 3, 7, 8, 9)]
    content = xlsx(notes=[["see over"]], Log=[["time", "y", "u"], *rows])
    log = read(content, sheet="log").log
    assert log.table[log.usable(), 0].tolist() == [0, 1 / 8, 2 / 8, 7 / 8, 1]


def test_decimals_are_the_numbers_that_they_print_as():
    texts = [f"{value:.7f}" for value in TABLE[:, 0]]
    own = pa.array(map(Decimal, texts))
    lists = pa.array([[Decimal(text)] for text in texts])
    log = read(as_parquet(pa.table({"x": own, "next_x": lists, "u": [Decimal("0.1")] * 40}))).log
    assert log.table[:, 0].tolist() == log.table[:, 1].tolist() == [*map(float, texts)]
    assert log.actions == [0.1]


def test_columns_match_in_any_case_unless_two_do():
    columns = {"state": "Y", "action": "U", "terminal": "END=yes"}
    log = read("y,u,End\n1,0,no\n2,1,yes\n", columns=columns, exact=["Y"]).log
    assert (log.coordinates, log.terminal().tolist()) == (["y"], [False, True])
    with pytest.raises(UnreadableFileError, match="could be any of 'Ab', 'aB'"):
        read("Ab,aB,u\n1,2,0\n2,3,0\n", columns={"state": "ab"})


@pytest.mark.parametrize(
    "content",
    [
        SERIES + "3,0.625\n",
        SERIES + "3,0.625,\n",
        "y,u,done\n0.5,1,0\n0.75,0,0\n0.25,1,0\n0.625,,\n",
        npz(obs=[0.5, 0.75, 0.25, 0.625], act=[1, 0, 1]),
    ],
)
def test_a_last_row_may_have_only_an_observation(content):
    log = read(content).log
    assert log.table[log.usable(), :2].tolist() == [[0.5, 0.75], [0.75, 0.25], [0.25, 0.625]]


@pytest.mark.parametrize(
    ("names", "rows", "terminal", "episodes", "resumed"),
    [
        (["buffers/d3rlpy.h5"], 49, 1, 6, 0),
        (["buffers/imitation.arrow"], 54, 1, 6, 0),
        (["buffers/tianshou.h5"], 54, 1, 6, 0),
        (["buffers/tianshou-vector.h5"], 54, 1, 6, 0),
        (["buffers/tianshou-wrapped.h5"], 31, 1, 4, 1),
        (["buffers/sb3.npz"], 118, 2, 14, 0),
        (["buffers/sb3-wrapped.npz"], 73, 2, 11, 3),
        (["buffers/minari-infos.h5"], 14, 1, 2, 0),
        (["buffers/minari-0.arrow"], 10, 0, 1, 0),
        (["buffers/minari-0.arrow", "buffers/minari-1.arrow"], 14, 1, 2, 0),
        (["buffers/v7.3.mat"], 11, 0, 1, 0),
        (["awkward/one-array-per-episode.h5"], 76, 4, 4, 0),
        (["awkward/nested-buffer.h5"], 30, 0, 1, 1),
    ],
)
def test_a_packages_own_save_follows_the_tank(names, rows, terminal, episodes, resumed):
    log = read_files([io.BytesIO(saved(name)) for name in names], Options(), LIMITS).log
    flagged = [np.count_nonzero(log.flags & bit) for bit in (ENDS_EPISODE, RESUMES)]
    assert [log.usable().sum(), log.terminal().sum(), *flagged] == [
        rows,
        terminal,
        episodes,
        resumed,
    ]
    x, y = log.table[:, 0], log.table[:, len(log.coordinates)]
    assert np.abs(0.9 * x + 0.1 * np.array(log.actions)[log.codes] - y)[log.usable()].max() < 1e-6
    goes_on = log.flags[:-1] & ENDS_EPISODE == 0
    assert np.array_equal(y[:-1][goes_on], x[1:][goes_on])


def test_a_buffer_is_read_without_its_position_its_successors_or_its_usual_axes():
    arrays = dict(np.load(io.BytesIO(saved("buffers/sb3-wrapped.npz"))))
    whole = read(npz(**arrays)).log
    pairs = {tuple(row) for row in whole.table[whole.usable()]}
    grids = {name: own for name, own in arrays.items() if own.ndim}
    for content, rows in (
        (npz(**grids), 73),
        (npz(**{name: own.swapaxes(0, 1) for name, own in grids.items()}), 73),
        (npz(**{name: own for name, own in arrays.items() if "next" not in name}), 61),
    ):
        log = read(content).log
        assert log.usable().sum() == rows
        assert {tuple(row) for row in log.table[log.usable()]} <= pairs


@pytest.mark.parametrize(
    ("name", "columns", "rows", "first"),
    [
        ("sheet.xlsx", {}, 11, [0, 0.1]),
        ("v5.mat", {}, 29, [0.69789357, 0.12867321]),
        ("minari-episode.arrow", {}, 15, [0.013696169, -0.02302133]),
        ("imitation-layout.npz", {}, 5, [0, 1]),
        ("doubled-cr.csv", {"state": "T1", "action": "Q1"}, 3, [22.8, 22.9]),
        ("units-row.csv", {"state": "temperature", "action": "heater"}, 599, [20, 19.5]),
        ("header-case.csv", {"state": "temperature", "action": "heater"}, 599, [20, 19.5]),
    ],
)
def test_an_awkward_file_is_read(name, columns, rows, first):
    log = read(saved(f"awkward/{name}"), columns=columns).log
    assert (log.usable().sum(), log.table[0, :2].tolist()) == (rows, pytest.approx(first))


def test_native_readers_run_apart_and_their_preparation_comes_back():
    assert all(can_crash(io.BytesIO(SAME[name])) for name in ("matlab", "gzip of hdf5"))
    assert not can_crash(io.BytesIO(SAME["gzip"]))
    (step,) = uploaded(saved("buffers/tianshou.h5"))["preparation"]
    assert (step["what"], step["rows"]) == ("unfilled", 45)


@pytest.mark.parametrize("name", ["xlsx", "matlab", "matlab struct", "feather", "gzip"])
def test_the_limits_hold(name):
    for limit, most in (("rows", 39), ("unpacked_bytes", 1599), ("columns", 3)):
        with pytest.raises(TooLargeError, match=limit.upper()):
            read(SAME[name], LIMITS._replace(**{limit: most}))


def test_a_small_file_that_unpacks_to_much_is_refused():
    for content in (
        gzip.compress(CSV.encode() + b"\n" * 2_000_000),
        mat(log=ARRAYS | {"spare": np.zeros(250_000)}),
        arrow(ARROW.append_column("note", [["x" * 50_000] * 40]), compression="zstd"),
    ):
        with pytest.raises(TooLargeError, match="UNPACKED_BYTES"):
            read(content, LIMITS._replace(unpacked_bytes=10**6))


@pytest.mark.parametrize("name", ["xlsx", "matlab", "feather", "arrow tensors", "gzip", "utf-16"])
def test_damaged_bytes_are_read_or_refused(name):
    rng, refused = random.Random(name), 0
    for _ in range(60):
        content = bytearray(SAME[name])
        content[rng.randrange(len(content))] = rng.randrange(256)
        try:
            assert np.isfinite(read(bytes(content)).log.table).all()
        except CautioError:
            refused += 1
    assert refused
