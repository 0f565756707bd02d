"""Overload, clients that go away, and memory. benchmarks/deployment.py has the long runs."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest

from cautio.server.http.examples import example_request
from tests.helpers import REFERENCE, ask, running_server
from tests.processes import eventually, gauge, sent
from tests.workloads import ended, endless, submit

pytestmark = pytest.mark.slow

SMALL = example_request("bounds")


@pytest.fixture(scope="module")
def tight():
    limits = {
        "max_running": 1,
        "max_waiting": 1,
        "max_wait": 2,
        "max_uploads": 1,
        "body_timeout": 3,
    }
    sizes = {"max_body_bytes": 3 * 2**20, "max_buffered_bytes": 4 * 2**20, "max_answer_bytes": 3000}
    with running_server(**limits, **sizes) as client:
        yield client


def assert_busy(response):
    assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
    assert response.json()["type"] == "urn:cautio:busy"


def test_a_full_server_refuses_questions_serves_the_rest_and_recovers_when_clients_hang_up(tight):
    body, admitted = json.dumps(endless()).encode(), 'admitted{gate="questions"}'
    with sent(tight, "/v1/bounds/exact", body):
        eventually(lambda: gauge(tight, admitted) == 1)
        # There is room to wait, but not for long enough.
        assert "waited too long" in tight.post("/v1/bounds", json=SMALL).json()["detail"]
        with sent(tight, "/v1/bounds/exact", body):
            eventually(lambda: gauge(tight, admitted) == 2)
            assert_busy(tight.post("/v1/bounds", json=SMALL))
            assert tight.get("/health").is_success
        assert ended(tight, submit(tight, "bounds", SMALL))["result"]
    eventually(lambda: gauge(tight, admitted) == 0, 20)
    assert tight.post("/v1/bounds", json=SMALL).is_success


def test_bodies_are_held_within_a_budget_and_a_stalled_one_is_dropped(tight):
    padded = json.dumps(SMALL).encode().ljust(3 * 2**20)
    with sent(tight, "/v1/bounds", padded[:-1], len(padded)) as stalled:
        eventually(lambda: gauge(tight, "buffered_bytes") >= 2**21)
        assert_busy(tight.post("/v1/bounds", content=padded))
        assert tight.post("/v1/bounds", content=padded[: 2**20]).is_success
        assert stalled.recv(100).startswith(b"HTTP/1.1 408")
    assert tight.post("/v1/bounds", content=padded).json() == ask("bounds", SMALL)
    assert tight.post("/v1/bounds", content=padded.replace(b"0.25", b"true")).status_code == 422
    assert tight.post("/v1/bounds", content=b"[]," * 400_000).status_code == 413
    assert gauge(tight, "buffered_bytes") == 0


def test_only_so_many_uploads_may_be_arriving(tight):
    with ExitStack() as uploads:
        for count in range(1, 10):
            assert tight.post("/v1/datasets", files={"file": b"x"}).status_code == 422
            uploads.enter_context(
                sent(tight, "/v1/datasets", b"--b", 999, "multipart/form-data; boundary=b")
            )
            eventually(lambda: gauge(tight, 'admitted{gate="files"}') == count)  # noqa: B023
        assert_busy(tight.post("/v1/datasets", files={"file": b"x"}))


def test_an_answer_too_large_to_hold_can_be_had_as_a_job(tight):
    request = example_request("best-sequence/batch")
    size = (
        len(
            tight.post(
                "/v1/best-sequence/batch", json=request | {"initial_states": [[0.5]]}
            ).content
        )
        - 14
    )
    under, over = (request | {"initial_states": [[0.5]] * (3000 // size + n)} for n in (0, 1))
    assert tight.post("/v1/best-sequence/batch", json=under).is_success
    assert tight.post("/v1/best-sequence/batch", json=over).json()["limit"] == 3000
    assert (
        len(ended(tight, submit(tight, "best-sequence/batch", over))["result"]["results"])
        == 3000 // size + 1
    )


def test_sixty_four_clients_get_the_answers_that_they_get_alone(server):
    requests = [case["request"] for case in REFERENCE]
    with ThreadPoolExecutor(64) as pool:
        together = list(pool.map(lambda r: server.post("/v1/bounds", json=r).json(), requests * 4))
    assert together == [ask("bounds", request) for request in requests] * 4


@pytest.mark.long
def test_memory_is_flat_over_thousands_of_requests():
    paths = ["bounds", "bounds/curvature", "best-sequence", "certificates/verify"]
    bodies = [(f"/v1/{path}", json.dumps(example_request(path))) for path in paths] + [
        ("/v1/bounds", "{")
    ]
    with running_server(log_level="warning") as server:
        sizes = []
        for rounds in (100, 600):
            for path, body in bodies * rounds:
                server.post(path, content=body)
            sizes.append(psutil.Process(server.process.pid).memory_info().rss)
    assert sizes[1] - sizes[0] < 3 * 2**20


def test_one_key_cannot_shut_out_another():
    greedy, modest = "g" * 16, "m" * 16
    limits = {"max_running": 1, "max_waiting": 1, "max_uploads": 1, "max_wait": 600}
    limits |= {"max_body_bytes": 2**21, "max_buffered_bytes": 2**21, "body_timeout": 600}
    with running_server(api_keys=f"a:{greedy},b:{modest}", **limits) as server, ExitStack() as held:
        server.headers["Authorization"] = f"Bearer {modest}"
        for _ in range(9):
            form = "multipart/form-data; boundary=b"
            held.enter_context(sent(server, "/v1/datasets", b"--b", 999, form, greedy))
        for _ in range(2):
            body = json.dumps(endless()).encode().ljust(2**20)
            held.enter_context(sent(server, "/v1/bounds/exact", body, key=greedy))
        eventually(lambda: gauge(server, 'admitted{gate="files"}') == 9)
        eventually(lambda: gauge(server, 'admitted{gate="questions"}') == 2)
        assert server.post("/v1/bounds", json=SMALL).is_success
        assert server.post("/v1/datasets", files={"file": b"x"}).status_code == 422
        assert_busy(
            server.post("/v1/bounds", json=SMALL, headers={"Authorization": f"Bearer {greedy}"})
        )
