"""A million rows: uploading them over HTTP, and auditing them."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet
from scipy.spatial import KDTree

from benchmarks.doors import Http, clocked
from benchmarks.harness import indexed, report, timed
from benchmarks.logs import log_of
from tests import peers
from tests.helpers import running_server

ROWS = 1_000_000
# All pairs of a million rows would take hours, so they are timed on these and scaled.
ROWS_FOR_ALL_PAIRS = 10_000


def write(case, folder):
    d = len(case.start)
    states, successors, rewards = case.table[:, :d], case.table[:, d:-1], case.table[:, -1]
    arrays = {"observations": states, "next_observations": successors}
    np.savez(folder / "log.npz", **arrays, actions=case.labels, rewards=rewards)
    columns = {f"{name}_{i}": array[:, i] for name, array in arrays.items() for i in range(d)}
    table = pa.table(columns | {"action": case.labels, "reward": rewards})
    parquet.write_table(table, folder / "log.parquet")
    csv.write_csv(table, folder / "log.csv")


def read_and_index(path, d):
    if path.suffix == ".npz":
        return KDTree(dict(np.load(path))["observations"])
    table = parquet.read_table(path) if path.suffix == ".parquet" else csv.read_csv(path)
    return KDTree(np.column_stack(table.columns[:d]))


def upload(server, path):
    """The time of one upload, and how far it raised the server's memory."""
    with path.open("rb") as file:
        post = partial(server.post, "/v1/datasets", files={"file": file})
        (response, seconds), peak = Http(server).with_peak(clocked, post)
    assert response.json()["rows"] == ROWS
    server.delete(f"/v1/datasets/{response.json()['id']}")
    return seconds, peak


def run():
    for d, target in ((2, "50x"), (4, "10x")):
        case = log_of("wave", d, ROWS // 2, 1).case
        with tempfile.TemporaryDirectory() as folder:
            write(case, Path(folder))
            for path in sorted(Path(folder).iterdir()):
                with running_server() as server:
                    times, peaks = zip(*(upload(server, path) for _ in range(3)), strict=True)
                share = peaks[0] / (case.table.nbytes + case.labels.nbytes)
                work = f"Upload {path.suffix[1:]}, d = {d}: memory {share:.2f} × the arrays"
                pair = sorted(times)[1], timed(read_and_index, path, d)[1]
                report(work, "read, SciPy KDTree", [pair], "0.5x" if path.suffix != ".csv" else "")

        context, few = indexed(case), slice(None, None, ROWS // ROWS_FOR_ALL_PAIRS)
        context.assumptions = context.assumptions.multiplied(1.1, ["lipschitz"])
        start = time.perf_counter()
        context.problem(case.start, case.actions)
        seconds = time.perf_counter() - start
        pairs = timed(peers.audit, case.table[few], case.labels[few], case.l_f, case.l_r)[1]
        scaled = pairs * (ROWS / ROWS_FOR_ALL_PAIRS) ** 2
        report(f"Audit, d = {d}, constants 10% up", "pdist, scaled", [(seconds, scaled)], target)
