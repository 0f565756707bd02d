"""For each limit, a request of any size. Tests use small limits, and a benchmark the real ones."""

import json
import tempfile

import numpy as np
import psutil

from cautio.server.http.examples import example_request

SMALL = example_request("bounds")


def _question(d=1, actions=1):
    rows = [
        {"state": [0] * d, "action": u, "reward": 0, "next_state": [0] * d} for u in range(actions)
    ]
    return {"transitions": rows, "lipschitz": SMALL["lipschitz"], "initial_state": [0] * d}


def _ask(path, request):
    return lambda server: server.post(f"/v1/{path}", json=request)


def _batch(states, top):
    request = example_request("best-sequence/batch") | {"method": "cgrl", "time_limit": 500}
    return _ask(
        "best-sequence/batch",
        request | {"initial_states": [[0.5]] * states, "top": top, "horizon": 3},
    )


def _upload(write):
    def send(server):
        with tempfile.TemporaryFile() as file:
            write(file)
            file.seek(0)
            return server.post("/v1/datasets", files={"file": file})

    return send


def _arrays(rows, d, save=np.savez):
    x = np.broadcast_to(np.arange(rows, dtype=float)[:, None] % 1000, (rows, d))
    return _upload(
        lambda file: save(
            file,
            obs=x,
            next_obs=x,
            actions=np.zeros(rows, np.int8),
            rewards=np.zeros(rows, np.float32),
        )
    )


def _body(size):
    """As many transitions as fit."""
    row = json.dumps(SMALL["transitions"][0]).encode() + b","
    head, tail = json.dumps(SMALL).encode().split(b"[", 1)
    body = head + b"[" + row * ((size - len(head + tail) - 1) // len(row)) + tail
    return lambda server: server.post("/v1/bounds", content=body.ljust(size))


def _file(size):
    """Rows of 200 coordinates, padded to exactly this many bytes of body."""
    head = b'--b\r\nContent-Disposition: form-data; name="file"; filename="log"\r\n\r\n'
    head += ",".join(
        [*(f"{x}_{i}" for x in ("obs", "next_obs") for i in range(100)), "action,reward\n"]
    ).encode()
    row, tail = b"0.12345678901234567," * 200 + b"a,0\n", b"\r\n--b--\r\n"
    rows, rest = divmod(size - len(head + tail), len(row))

    def pieces():
        yield head
        yield from (row * min(256, rows - first) for first in range(0, rows, 256))
        yield b"\n" * rest + tail

    headers = {"Content-Type": "multipart/form-data; boundary=b", "Content-Length": str(size)}
    return lambda server: server.post("/v1/datasets", content=pieces(), headers=headers)


def _columns(count):
    notes = range(count - 4)
    text = (
        "obs,next_obs,action,reward"
        + "".join(f",info_{i}" for i in notes)
        + "\n0,0,a,0"
        + ",x" * len(notes)
    )
    return _upload(lambda file: file.write(text.encode()))


def _model(states=1, actions=1, observations=1, transitions="identity"):
    text = f"states: {states}\nactions: {actions}\nobservations: {observations}\n"
    text += f"T: * {transitions}\nO: * uniform"
    return lambda server: server.post("/v1/models", files={"file": text})


# By setting: the request of a size, and how far apart its sizes can be.
LIMITS = {
    "max_body_bytes": (_body, 1),
    "max_dimensions": (lambda n: _ask("bounds", _question(d=n) | {"actions": [0, 0]}), 1),
    "max_actions": (lambda n: _ask("best-sequence", _question(actions=n) | {"top": 1}), 1),
    "max_horizon": (lambda n: _ask("bounds", SMALL | {"actions": ["rest"] * n}), 1),
    "max_tube_horizon": (
        lambda n: _ask("bounds", SMALL | {"actions": ["rest"] * n, "reward": "x[0]"}),
        1,
    ),
    "max_time_limit": (lambda n: _ask("bounds", SMALL | {"time_limit": n}), 1e-6),
    "max_job_time_limit": (
        lambda n: _ask("jobs", {"kind": "bounds", "request": SMALL | {"time_limit": n}}),
        1e-6,
    ),
    "max_ranking": (
        lambda n: _ask(
            "best-sequence", _question(actions=256 if n > 99 else 4) | {"top": n, "method": "cgrl"}
        ),
        1,
    ),
    "max_batch": (lambda n: _batch(n, 1), 1),
    "max_batch_ranking": (lambda n: _batch(n // 8, 8), 8),
    "max_columns": (_columns, 1),
    "max_model_states": (_model, 1),
    "max_model_actions": (lambda n: _model(actions=n), 1),
    "max_model_observations": (lambda n: _model(observations=n), 1),
    "max_model_entries": (lambda n: _model(50, n // 2500, transitions="uniform"), 2500),
    "max_rows": (lambda n: _arrays(n, 2), 1),
    "max_upload_bytes": (_file, 1),
    "max_unpacked_bytes": (lambda n: _arrays(n // (8 * 201), 100, np.savez_compressed), 8 * 201),
}


def cap_memory(server, gibibytes):
    """Let the server take this much more than it has reserved at rest."""
    process = psutil.Process(server.process.pid)
    process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + gibibytes * 2**30,) * 2)
