"""The four ways in to the service, and the questions that are timed through each."""

import http.client
import io
import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import orjson

from cautio.client import Client
from tests import helpers

# A question takes a new initial state each time, until it has had this many or this long.
_MOST_ASKED, _ENOUGH_SECONDS = 200, 1.0


def arrays_of(case):
    d = len(case.start)
    columns = np.split(case.table, [d, 2 * d], axis=1)
    return dict(zip(("obs", "next_obs", "reward"), columns, strict=True), action=case.labels)


def assumed(log, is_curved=False):
    lipschitz = {"lipschitz": {"dynamics": log.case.l_f, "reward": log.case.l_r}}
    return lipschitz | ({"curvature": log.curvature} if is_curved else {})


def features(log):
    """By name: the path, and the request's fields for an initial state."""
    case, plain, curved = log.case, assumed(log), assumed(log, True)
    horizon, other = {"horizon": len(case.actions)}, [1 - u for u in case.actions]

    def at(fields):
        return lambda start: fields | {"initial_state": start}

    sequence = plain | {"actions": case.actions}
    found = {
        "CGRL": ("bounds/cgrl", at(sequence)),
        "Trust region": ("bounds/trust-region", at(sequence)),
        "Lagrangian": ("bounds/lagrangian", at(sequence)),
        "Exact": ("bounds/exact", at(sequence)),
        "Tightest": ("bounds", at(sequence)),
        "Curvature": ("bounds/curvature", at(sequence | curved)),
        "Best sequence": ("best-sequence", at(plain | horizon)),
        "Best sequence, curvature": ("best-sequence", at(curved | horizon)),
        "Batch of 100": (
            "best-sequence/batch",
            lambda x: (
                plain | horizon | {"initial_states": np.linspace(x, case.start, 100).tolist()}
            ),
        ),
        "Compare": ("compare", at(sequence | {"baseline": other})),
        "Sensitivity": ("sensitivity", at(sequence | {"baseline": other})),
        "Next measurements": ("next-measurements", at(plain | horizon)),
        "Dispersion": (
            "dispersion",
            lambda x: plain | {"box": {"low": x, "high": [side + 0.25 for side in x]}},
        ),
        "Diagnostics": ("diagnostics", lambda _: horizon),
    }
    return {name: entry for name, entry in found.items() if log.curvature or "urvature" not in name}


class Door:
    """`ask` returns an answer and its time, without the time of writing or reading JSON."""

    def prepared(self, log, is_curved=False):
        """The field that names the log, stored and audited."""
        dataset = {"dataset": self.store(arrays_of(log.case))}
        self.ask("audit", dataset | assumed(log, is_curved) | {"time_limit": 600})
        return dataset

    def series(self, path, requests):
        """Answers, and their median time."""
        answers, times = [], []
        for request in requests:
            answer, seconds = self.ask(path, request)
            answers.append(answer)
            times.append(seconds)
            if len(times) >= _MOST_ASKED or sum(times) > _ENOUGH_SECONDS:
                break
        return answers, median(times)

    def feature(self, log, dataset, name):
        path, fields = features(log)[name]
        return self.series(path, (dataset | fields(x.tolist()) for x in log.starts))

    def check(self, dataset, answers):
        """The median time of verifying these answers' certificates."""
        requests = (dataset | {"certificate": answer["certificate"]} for answer in answers)
        verdicts, seconds = self.series("certificates/verify", requests)
        assert all(verdict["valid"] for verdict in verdicts), verdicts
        return seconds


def clocked(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - start


class InProcess(Door):
    store = staticmethod(helpers.stored)

    def ask(self, path, request):
        answer, seconds = clocked(helpers.answer_to, path, orjson.dumps(request))
        return orjson.loads(answer), seconds


class Http(Door):
    """By Python's plainest client, so that the client's own time counts for little."""

    def __init__(self, server):
        self.server, self._process = server, Path(f"/proc/{server.process.pid}")
        self._connection = http.client.HTTPConnection(server.base_url.host, server.base_url.port)
        self._used = 0.0

    def store(self, arrays):
        np.savez(file := io.BytesIO(), **arrays)
        return self.server.post("/v1/datasets", files={"file": file.getvalue()}).json()["id"]

    def ask(self, path, request):
        return self._call("POST", f"/v1/{path}", orjson.dumps(request))

    def health(self):
        return median(self._call("GET", "/health", None)[1] for _ in range(_MOST_ASKED))

    def _call(self, *request):
        def exchange():
            self._connection.request(*request)
            response = self._connection.getresponse()
            return response.status, response.read()

        # The server closes a connection that is idle for five seconds.
        if time.monotonic() - self._used > 4:
            self._connection.close()
            self._connection.connect()
        (status, content), seconds = clocked(exchange)
        self._used = time.monotonic()
        assert status == 200, content
        return orjson.loads(content), seconds

    def with_peak(self, function, *arguments):
        """The function's result, and how far it raised the server's memory, in bytes."""
        (self._process / "clear_refs").write_text("5")
        before = self._memory("VmRSS")
        return function(*arguments), max(self._memory("VmHWM") - before, 0)

    def _memory(self, field):
        return 1024 * int(
            re.search(rf"{field}:\s+(\d+)", (self._process / "status").read_text())[1]
        )


class PythonClient(Door):
    def __init__(self, server):
        self._client = Client(str(server.base_url))

    def ask(self, path, request):
        return clocked(
            self._client.ask, path, request["dataset"], **helpers.without(request, "dataset")
        )


def command_seconds(*arguments):
    """The median of three runs of Python with these arguments."""
    command = [sys.executable, *map(str, arguments)]
    return median(
        clocked(subprocess.run, command, check=True, capture_output=True)[1] for _ in range(3)
    )
