"""A start with compiled kernels, and the first question after it."""

from contextlib import ExitStack
from statistics import median

from benchmarks.doors import Http, clocked, command_seconds, features
from benchmarks.harness import report
from benchmarks.logs import log_of
from tests.helpers import running_server

_LIBRARIES = "alembic.command, fastapi, h5py, numba, pyarrow.parquet, scipy.spatial, uvicorn"


def run():
    log, starts, firsts = log_of("wave", 2, 225, 2), [], []
    path, fields = features(log)["Lagrangian"]
    for _ in range(3):
        with ExitStack() as stack:
            server, seconds = clocked(stack.enter_context, running_server())
            http = Http(server)
            starts.append(seconds)
            firsts.append(http.ask(path, http.prepared(log) | fields(log.starts[-1].tolist()))[1])
            usual = http.feature(log, http.prepared(log), "Lagrangian")[1]
    imports = command_seconds("-c", f"import {_LIBRARIES}")
    report(
        "From start to `/health`", "importing the libraries", [(median(starts), imports)], "0.33x"
    )
    report("The first question", "a later one", [(median(firsts), usual)], "")
