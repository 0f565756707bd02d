"""The running service: more workers, cancelling, many clients and overload."""

import json
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median

import httpx
import psutil

from benchmarks.harness import duration
from cautio.server.http.examples import example_request
from tests.helpers import REFERENCE, running_server
from tests.processes import Deployment, Postgres, eventually
from tests.workloads import batch, endless, job_when, submit

COLUMNS = ["Measure", "Result"]


def row(measure, result):
    print(f"| {measure} | {result} |", flush=True)


def timed_job(server, kind, request, pause):
    began, path = time.perf_counter(), submit(server, kind, request)
    while (job := server.get(path).json())["finished_at"] is None:
        time.sleep(pause)
    return time.perf_counter() - began, job["result"]


def scaling():
    cores, request, runs = sorted(psutil.Process().cpu_affinity()), batch(40_000), []
    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres() as postgres,
        Deployment(Path(folder), database_url=postgres.new_database()) as deployment,
    ):
        server = deployment.serve(run_jobs=False)
        for core in cores[:2]:
            deployment.work(prefix=["taskset", "-c", str(core)])
            runs.append(timed_job(server, "best-sequence/batch", request, 0.2))
    (one, result), (two, again) = runs
    assert result == again
    row(
        "A batch of 40,000 on one one-core worker, and on two",
        f"{one:.1f} s, {two:.1f} s: {one / two:.2f}x",
    )


def until_idle(server):
    """How long the server goes on using a core."""
    process, began = psutil.Process(server.process.pid), time.perf_counter()
    eventually(lambda: process.cpu_percent(0.05) < 30)
    return time.perf_counter() - began - 0.05


def stopping(server):
    cancels, hang_ups = [], []
    for _ in range(5):
        path = submit(server, "bounds/exact", endless())
        job_when(server, path, lambda job: job["best"])
        time.sleep(1)
        server.post(f"{path}/cancel")
        cancels.append(until_idle(server))
        with suppress(httpx.ReadTimeout):
            server.post("/v1/bounds/exact", json=endless(), timeout=1.5)
        hang_ups.append(until_idle(server))
    row("From cancelling a job to a free core, worst of 5", duration(max(cancels)))
    row("From a client's hanging up to a free core, worst of 5", duration(max(hang_ups)))
    small = [timed_job(server, "bounds", example_request("bounds"), 0.005)[0] for _ in range(20)]
    row("A small job, from submission to result", duration(median(small)))


def crowd(server, clients, seconds, ask):
    """What `ask` returned in all the clients, the times of /health, and the peak memory."""
    end, health, peak = time.monotonic() + seconds, [], 0

    def client(number):
        with httpx.Client(base_url=server.base_url, timeout=120, trust_env=False) as own:
            outcomes = []
            while time.monotonic() < end:
                outcomes.append(ask(own, number + len(outcomes)))
            return outcomes

    process = psutil.Process(server.process.pid)
    with ThreadPoolExecutor(clients) as pool:
        asking = [pool.submit(client, number) for number in range(clients)]
        while time.monotonic() < end:
            health.append(server.get("/health").elapsed.total_seconds())
            peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children())))
            time.sleep(0.1)
    outcomes = Counter(outcome for future in asking for outcome in future.result())
    prompt = f"/health median {duration(median(health))}, worst {duration(max(health))}"
    return f"{dict(outcomes)}; {prompt}; peak {peak / 2**20:,.0f} MiB"


def crowds(server):
    bodies = [json.dumps(case["request"]) for case in REFERENCE]
    alone = [server.post("/v1/bounds", content=body).content for body in bodies]

    def same(client, number):
        answer = client.post("/v1/bounds", content=bodies[number % len(bodies)]).content
        return "same" if answer == alone[number % len(bodies)] else "different"

    def status(path, body):
        def ask(client, _):
            response = client.post(path, content=body)
            time.sleep(float(response.headers.get("Retry-After", 0)))
            return response.status_code

        return ask

    row("64 clients for a minute", crowd(server, 64, 60, same))
    slow, broken = (
        json.dumps(endless(1)),
        b'{"transitions": [' + b"[0,0,0,0,0,0,0]," * 2_000_000 + b"0]}",
    )
    row(
        "200 clients with one-second questions",
        crowd(server, 200, 10, status("/v1/bounds/exact", slow)),
    )
    row(
        "16 clients with malformed bodies of 31 MiB",
        crowd(server, 16, 10, status("/v1/bounds", broken)),
    )


def run():
    scaling()
    with running_server() as server:
        stopping(server)
        crowds(server)
