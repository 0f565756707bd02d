"""Questions that take a known kind of time, and ways to follow their jobs."""

import time
from functools import cache

import numpy as np

from tests.helpers import ask, case_on, request_of, stored, without
from tests.processes import eventually
from tests.systems import wave


def endless(seconds=600):
    """An exact bound whose bracket does not close for minutes."""
    rng = np.random.default_rng(0)
    return request_of(case_on(wave(rng, 6), rng, 100, [0, 1] * 15)) | {"time_limit": seconds}


def batch(states):
    rng = np.random.default_rng(1)
    request = without(request_of(case_on(wave(rng, 3), rng, 200, [0])), "actions", "initial_state")
    return request | {
        "initial_states": rng.random((states, 3)).tolist(),
        "horizon": 3,
        "method": "lagrangian",
    }


def _cpu_seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


@cache
def long_batch(cpu_seconds=8):
    """Sized on this machine, so that it is seen under way however fast that is."""
    taken = _cpu_seconds(lambda: ask("best-sequence/batch", batch(500)))
    return batch(min(round(500 * cpu_seconds / taken), 100_000))


def long_audit(cpu_seconds=3):
    """Arrays whose audit takes this long on this machine, and a question about them."""
    # In ten dimensions nearly every pair of rows is compared.
    return _audit_of(round(20_000 * (cpu_seconds / _audit_seconds(20_000)) ** 0.5))


@cache
def _audit_seconds(rows):
    log, question = _audit_of(rows)
    dataset = stored(log)
    return _cpu_seconds(lambda: ask("audit", dataset=dataset, lipschitz=question["lipschitz"]))


def _audit_of(rows):
    rng = np.random.default_rng(2)
    case = case_on(wave(rng, 10, actions=1), rng, rows, [0])
    log = {
        "obs": case.table[:, :10],
        "next_obs": case.table[:, 10:-1],
        "rewards": case.table[:, -1],
        "actions": case.labels,
    }
    lipschitz = {"dynamics": case.l_f, "reward": case.l_r}
    return log, {"lipschitz": lipschitz, "initial_state": [0.5] * 10, "actions": [0, 0]}


def submit(server, kind, request, **options):
    response = server.post("/v1/jobs", json={"kind": kind, "request": request}, **options)
    assert response.status_code == 202, response.text
    return response.headers["Location"]


def job_when(server, path, condition):
    return eventually(lambda: condition(job := server.get(path).json()) and job)


def ended(server, path):
    return job_when(server, path, lambda job: job["status"] in ("succeeded", "failed", "cancelled"))
