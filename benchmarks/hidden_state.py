"""Planning beside SARSOP and RS-MAA*, over HTTP, with the server and each peer on one core.

CAUTIO_SARSOP is the path of `pomdpsol`, and CAUTIO_RSMAA that of `decPOMDP.py`.
"""

import contextlib
import importlib.util
import io
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.doors import Http
from benchmarks.harness import report, timed
from cautio.server.bodies import read_model_file
from cautio.server.settings import Settings
from tests.processes import Deployment

_ONE_CORE = "taskset", "-c", "0"
_TEAMS = {
    "dectiger": (4, 6, 7, 8),
    "broadcastChannel": (5, 10, 25),
    "GridSmall": (3, 4),
    "recycling": (5, 20),
    "boxPushingUAI07": (3,),
}


def _sarsop(path, seconds):
    """Its bounds, and its time without reading the file."""
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder) / "model.pomdp").write_bytes(path.read_bytes())
        command = [*_ONE_CORE, os.environ["CAUTIO_SARSOP"], "--timeout", str(seconds), copy]
        output = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, check=True
        ).stdout
    last = re.findall(r"^ *([\d.e-]+) +\d+ +\d+ +(\S+) +(\S+)", output, re.MULTILINE)[-1]
    return [*map(float, last)]


def _rs_maa(path, horizon):
    """The faster of its recursive heuristic, as in its paper, and its MDP heuristic where that
    ends.
    """
    spec = importlib.util.spec_from_file_location("peer", os.environ["CAUTIO_RSMAA"])
    spec.loader.exec_module(peer := importlib.util.module_from_spec(spec))
    model = read_model_file(path.read_bytes(), Settings())
    size, counts, seen = (
        len(model.states),
        [*map(len, model.actions_by_agent)],
        [*map(len, model.observations_by_agent)],
    )

    def rows(table):
        """Its first agent changes fastest."""
        table = table.reshape(*counts, size, -1).swapaxes(0, 1)
        return table.reshape(-1, table.shape[-1])

    signals = (
        rows(model.signals.toarray()).reshape(-1, *seen).swapaxes(1, 2).reshape(-1, np.prod(seen))
    )
    tables = [
        [peer.pdict(row) for row in table.tolist()]
        for table in (rows(model.moves.toarray()), signals)
    ]
    problem = (
        2,
        size,
        len(model.actions),
        len(model.observations),
        *tables,
        rows(model.rewards).ravel().tolist(),
        model.start.tolist(),
        counts,
        seen,
        horizon,
    )

    def solve(heuristic):
        options = "lossless", 200, 3, 0.2, "inf", "inf", None, heuristic, None, 0, 0, None, False
        with contextlib.redirect_stdout(io.StringIO()):
            return peer.DecPOMDP(*problem, *options).multi_agent_astar(horizon)[0]

    is_hard = (path.stem, horizon) in {
        ("recycling", 20),
        ("GridSmall", 4),
        ("broadcastChannel", 25),
    }
    is_easy_by_mdp = path.stem != "dectiger" and not is_hard
    return min(
        (timed(solve, heuristic) for heuristic in [None, *["MDP"] * is_easy_by_mdp]),
        key=lambda found: found[1],
    )


def run():
    folder = Path(os.environ.get("CAUTIO_SHARED", "absent")) / "models"
    if not folder.exists():
        print("CAUTIO_SHARED does not name a folder with models.")
        return
    with tempfile.TemporaryDirectory() as data, Deployment(Path(data)) as deployment:
        http = Http(deployment.serve(prefix=_ONE_CORE))

        def plan(path, **request):
            id = http.server.post("/v1/models", files={"file": path.read_bytes()}).json()["id"]
            answers, seconds = http.series(f"models/{id}/plan", [request] * 5)
            assert answers[0]["status"] == "solved"
            return answers[0], seconds

        for name in (
            ("hallway", "hallway2", "network", "4x3.95", "shuttle.95", "cheese.95", "tiger.95")
            if "CAUTIO_SARSOP" in os.environ
            else ()
        ):
            path = folder / f"{name}.POMDP"
            theirs, low, high = _sarsop(path, 60 if "hallway" in name else 10)
            found, seconds = plan(path, gap=max(high - low, 1e-3))
            assert found["lower_bound"] <= high + 0.001
            assert low - 0.001 <= found["upper_bound"]
            report(
                f"{name}, to a gap of {max(high - low, 1e-3):.3g}",
                "SARSOP",
                [(seconds, theirs)],
                "2x",
            )
        for name, horizons in _TEAMS.items() if "CAUTIO_RSMAA" in os.environ else ():
            for horizon in horizons:
                found, seconds = plan(
                    path := folder / f"{name}.dpomdp", horizon=horizon, discount=1
                )
                value, theirs = _rs_maa(path, horizon)
                assert abs(found["lower_bound"] - value) < 1e-6
                report(f"{name}, horizon {horizon}", "RS-MAA*", [(seconds, theirs)], "2x")
        times = [
            plan(
                folder / "dectiger.dpomdp", horizon=4, method="dynamic-programming", compress=form
            )[1]
            for form in (True, False)
        ]
        report("dectiger, horizon 4, compressed dynamic programming", "uncompressed", [times], "4x")
