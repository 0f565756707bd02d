"""Whole requests to a running server, on audited data sets, with no question repeated."""

import http.client
import io
import time
from dataclasses import replace
from statistics import median

import numpy as np
import orjson

from benchmarks.harness import cases, report, timed
from tests import peers
from tests.helpers import request_of, running_server, without


def call(connection, path, request=None):
    """Python's plainest client, so that its own time counts for little."""
    body = orjson.dumps(request) if request else None
    start = time.perf_counter()
    connection.request("POST" if body else "GET", path, body)
    response = connection.getresponse()
    content = response.read()
    seconds = time.perf_counter() - start
    assert response.status == 200, content
    return orjson.loads(content), seconds


def stored(server, case):
    d = len(case.start)
    columns = np.split(case.table, [d, 2 * d], axis=1)
    arrays = dict(zip(("obs", "next_obs", "reward"), columns, strict=True))
    np.savez(file := io.BytesIO(), action=case.labels, **arrays)
    dataset = server.post("/v1/datasets", files={"file": file.getvalue()}).json()
    return without(request_of(case), "transitions") | {"dataset": dataset["id"]}


def run():
    rng = np.random.default_rng(0)
    with running_server() as server:
        for rows in (225, 20_000):
            case = next(cases("wave", 2, rows, 2, 1))
            question, starts = stored(server, case), rng.random((300, 2)).tolist()
            peer = timed(peers.corollary_4, replace(case, start=np.array(starts[0])))[1]
            connection = http.client.HTTPConnection(server.base_url.host, server.base_url.port)
            ours, checks = [], []
            for start in starts:
                request = question | {"initial_state": start}
                answer, seconds = call(connection, "/v1/bounds/lagrangian", request)
                check = {"dataset": question["dataset"], "certificate": answer["certificate"]}
                ours.append(seconds)
                checks.append(call(connection, "/v1/certificates/verify", check)[1])
            health = median(call(connection, "/health")[1] for _ in starts)
            work, ours = f"Lagrangian, n = {rows:,}", median(ours)
            report(f"{work}, stored", "Corollary 4, Clarabel", [(ours, peer)], "2x")
            inline = median(
                call(connection, "/v1/bounds/lagrangian", request_of(case))[1] for _ in range(9)
            )
            report(f"{work}, inline with its audit", "the same, no audit", [(inline, peer)], "2x")
            report(f"{work}, stored", "`/health`", [(ours, health)], "")
            report("Verifying it", "issuing it", [(median(checks), ours)], "")
