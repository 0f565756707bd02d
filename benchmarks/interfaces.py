"""Every question through every interface, beside what an empty call of that interface costs."""

import json
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.doors import (
    Http,
    InProcess,
    PythonClient,
    arrays_of,
    assumed,
    clocked,
    command_seconds,
    features,
)
from benchmarks.harness import duration, megabytes, row, times
from benchmarks.logs import log_of
from tests.helpers import request_of, running_server

COLUMNS = [
    "Work",
    "n",
    "In process",
    "HTTP",
    "÷ floor",
    "Client",
    "÷ floor",
    "Command with --url",
    "Local command",
    "Memory",
]
_LIBRARIES = "numba, pyarrow, pydantic, typer"


def _commands(log, folder):
    """By feature, the arguments that ask it of a file."""
    np.savez(file := folder / "log.npz", **arrays_of(log.case))
    found = {"Diagnostics": ["inspect", file, "--horizon", "2"]}
    for name, (path, fields) in features(log).items():
        (assume := folder / f"{name}.json").write_text(
            json.dumps(assumed(log, "curvature" in fields([0])))
        )
        common = [file, "--start", ",".join(map(str, log.case.start)), "--assume", assume]
        if path == "best-sequence":
            found[name] = ["best", *common]
        elif path.startswith("bounds"):
            method = ["--method", path.removeprefix("bounds/")] if "/" in path else []
            found[name] = [
                "bound",
                *common,
                "--actions",
                ",".join(map(str, log.case.actions)),
                *method,
            ]
    return found


def _rows(log, server, folder, floors):
    http, local, client, n = (
        Http(server),
        InProcess(),
        PythonClient(server),
        len(log.case.labels) // 2,
    )
    dataset, commands = http.prepared(log, True), _commands(log, folder)
    local.prepared(log, True)

    def report(name, here, served, by_client, peak, *command_times):
        cells = (
            duration(served),
            times(served / (floors[0] + here)),
            duration(by_client),
            times(by_client / (floors[1] + here)),
        )
        row(
            name, f"{n:,}", duration(here), *cells, *([*command_times] or ["", ""]), megabytes(peak)
        )

    for name in features(log):
        (answers, served), peak = http.with_peak(http.feature, log, dataset, name)
        here, by_client = (door.feature(log, dataset, name)[1] for door in (local, client))
        places = (["--url", server.base_url], []) if name in commands else ()
        shell = [
            duration(command_seconds("-m", "cautio", *commands[name], *place)) for place in places
        ]
        report(name, here, served, by_client, peak, *shell)
        if name == "Lagrangian":
            issued = answers
    (saved := folder / "answer.json").write_text(json.dumps(issued[0]))
    served, peak = http.with_peak(http.check, dataset, issued)
    here, by_client = (door.check(dataset, issued) for door in (local, client))
    report(
        "Verify",
        here,
        served,
        by_client,
        peak,
        "",
        duration(command_seconds("-m", "cautio", "verify", saved)),
    )
    inline = [request_of(log.case)] * 9
    (_, served), peak = http.with_peak(http.series, "bounds/lagrangian", inline)
    here = local.series("bounds/lagrangian", inline)[1]
    row(
        "Lagrangian, rows inline",
        f"{n:,}",
        duration(here),
        duration(served),
        times(served / (floors[0] + here)),
        *[""] * 4,
        megabytes(peak),
    )


def run():
    with running_server() as server, tempfile.TemporaryDirectory() as folder:
        floors = (
            Http(server).health(),
            median(clocked(server.get, "/health")[1] for _ in range(200)),
        )
        shell = (
            command_seconds("-c", f"import {names}")
            for names in ("httpx, rich.progress, typer", _LIBRARIES)
        )
        row(
            "Floor: `/health`, or importing the libraries",
            "",
            "",
            duration(floors[0]),
            "",
            duration(floors[1]),
            "",
            *map(duration, shell),
            "",
        )
        for d, rows in ((2, 225), (4, 25_000)):
            _rows(log_of("wave", d, rows, 2, room=1.1), server, Path(folder), floors)
