import json
import re

import pytest

from cautio.server.http.examples import example_request
from tests.helpers import ROOT, running_server
from tests.processes import Deployment
from tests.workloads import batch, ended, endless, submit

pytestmark = pytest.mark.slow

CSV = (ROOT / "examples/dosing.csv").read_bytes()
ALICE, BOB = ({"Authorization": f"Bearer {name}-0123456789abcdef"} for name in ("alice", "bob"))
KEYS = "alice:alice-0123456789abcdef, bob-0123456789abcdef"
QUOTA = 60_000


@pytest.fixture(scope="module")
def keyed(database_url):
    with running_server(api_keys=KEYS, database_url=database_url, quota_bytes=QUOTA) as client:
        yield client


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        (
            {
                "Host": "localhost:1",
                "Origin": "http://localhost:1",
                "Sec-Fetch-Site": "same-origin",
            },
            200,
        ),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "127.0.0.1.rebound.example:8000"}, 403),
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"X-Forwarded-For": "192.0.2.1"}, 403),
    ],
)
def test_without_keys_only_this_machines_own_programs_are_answered(server, headers, status):
    assert (
        server.post("/v1/bounds", json=example_request("bounds"), headers=headers).status_code
        == status
    )
    assert server.get("/v1/datasets", headers=headers).status_code == status


def test_every_path_but_two_needs_a_key(keyed):
    for path, methods in keyed.get("/openapi.json").json()["paths"].items():
        for method in methods.keys() - {"parameters"}:
            for headers in ({}, {"Authorization": "Bearer "}, {"X-API-Key": "alice"}):
                response = keyed.request(
                    method, path, headers={k: v.strip() for k, v in headers.items()}
                )
                assert response.status_code == (200 if path == "/health" else 401)
    assert keyed.get("/v1/jobs").headers["WWW-Authenticate"] == "Bearer"
    assert keyed.get("/v1/jobs", headers={"X-API-Key": "bob-0123456789abcdef"}).is_success


def test_one_key_cannot_read_use_or_delete_anothers_data(keyed):
    id = keyed.post("/v1/datasets", files={"file": ("mine", CSV)}, headers=ALICE).json()["id"]
    question = {"dataset": id, "lipschitz": {"dynamics": 1, "reward": 2}, "scale": [1, 1]}
    # Her own question leaves the data set in the cache.
    assert keyed.post("/v1/audit", json=question, headers=ALICE).is_success
    job, dataset = submit(keyed, "audit", question, headers=ALICE), f"/v1/datasets/{id}"
    attempts = [
        *(
            keyed.get(path, headers=BOB)
            for path in (
                job,
                dataset,
                f"{dataset}/download",
                f"{dataset}/diagnostics",
                f"{dataset}/rows",
            )
        ),
        *(keyed.delete(path, headers=BOB) for path in (job, dataset)),
        keyed.post(f"{job}/cancel", headers=BOB),
        keyed.post("/v1/audit", json=question, headers=BOB),
        keyed.post("/v1/jobs", json={"kind": "audit", "request": question}, headers=BOB),
    ]
    assert [response.status_code for response in attempts] == [404] * 10
    assert [
        keyed.get(f"/v1/{name}", headers=BOB).json()[name] for name in ("jobs", "datasets")
    ] == [[], []]

    keyed.post("/v1/datasets", files={"file": ("his", CSV)}, headers=BOB)
    assert [keyed.get(dataset, headers=key).json()["name"] for key in (ALICE, BOB)] == [
        "mine",
        "his",
    ]
    assert keyed.delete(dataset, headers=BOB).status_code == 204
    assert keyed.get(f"{dataset}/download", headers=ALICE).is_success


def test_the_quota_counts_data_sets_requests_and_results(keyed):
    def upload(rows, key=BOB):
        text = "x,next_x,action,reward\n" + "".join(f"{i},{i},a,0\n" for i in range(rows))
        return keyed.post("/v1/datasets", files={"file": text.encode()}, headers=key)

    # A row of one coordinate takes 29 bytes.
    kept = upload(2000).json()["id"]
    assert (upload(100).status_code, upload(100).json()["type"]) == (413, "urn:cautio:over-quota")
    assert upload(2000).status_code == upload(100, ALICE).status_code == 201
    assert (
        keyed.post(
            "/v1/jobs", json={"kind": "best-sequence/batch", "request": batch(1)}, headers=BOB
        ).status_code
        == 413
    )
    keyed.delete(f"/v1/datasets/{kept}", headers=BOB)
    many = example_request("best-sequence/batch") | {"initial_states": [[0.5]] * 1000}
    keyed.headers.update(BOB)
    try:
        assert ended(keyed, submit(keyed, "best-sequence/batch", many))["error"]["type"].endswith(
            "over-quota"
        )
    finally:
        del keyed.headers["Authorization"]


def test_the_log_has_request_ids_and_neither_keys_nor_data(keyed):
    marked = example_request("bounds") | {"actions": ["classified"], "initial_state": [0.987654321]}
    response = keyed.post(
        "/v1/bounds?classified", json=marked, headers=ALICE | {"X-Request-ID": "trace-7"}
    )
    assert (response.headers["X-Request-ID"], "classified" in response.text) == ("trace-7", True)
    keyed.post("/v1/datasets", files={"file": ("classified.csv", b"classified")}, headers=ALICE)
    keyed.get(
        "/v1/jobs/classified", headers={"Authorization": "Bearer classified", "X-Request-ID": "a b"}
    )
    keyed.get("/classified", headers=ALICE)
    metrics, log = keyed.get("/metrics", headers=ALICE).text, keyed.process.log.read_text()
    assert not re.search("classified|987654321|0123456789abcdef", log + metrics)
    (line,) = (
        line for line in map(json.loads, log.splitlines()) if line.get("request_id") == "trace-7"
    )
    assert (line["route"], line["status"], line["owner"]) == ("/v1/bounds", 422, "alice")
    assert 'cautio_requests_total{method="POST",route="/v1/bounds",status="422"} 1.0' in metrics
    assert "cautio_workers 1.0" in metrics


@pytest.mark.long
def test_another_address_gets_a_key_that_is_shown_once_and_owns_what_was_stored(tmp_path):
    def shown(process):
        return re.findall(r"cautio_[\w-]{43}", process.log.read_text())

    with Deployment(tmp_path, run_jobs=False) as deployment:
        id = deployment.serve().post("/v1/datasets", files={"file": CSV}).json()["id"]
        first = deployment.serve("--host", "0.0.0.0")
        (key,) = shown(first.process)
        assert first.get("/v1/datasets").status_code == 401
        second = deployment.serve("--host", "0.0.0.0")
        assert shown(second.process) == []
        assert second.get(f"/v1/datasets/{id}", headers={"X-API-Key": key}).is_success
        assert key.encode() not in (tmp_path / "data/cautio.db").read_bytes()
        (replacing := deployment.start("new-key")).wait()
        third = deployment.serve("--host", "0.0.0.0")
        statuses = [
            third.get("/v1/jobs", headers={"X-API-Key": k}).status_code
            for k in (key, *shown(replacing))
        ]
        assert statuses == [401, 200]


def test_a_weak_key_stops_the_start_without_being_echoed(tmp_path):
    with Deployment(tmp_path, api_keys="me:hunter2") as deployment:
        process = deployment.start("serve")
        assert process.wait() == 2
        assert (
            process.log.read_text()
            == "CAUTIO_API_KEYS: each key needs at least 16 printable ASCII characters.\n"
        )


def test_one_keys_long_jobs_do_not_hold_up_anothers():
    with running_server(api_keys=KEYS, job_slots=1) as server:
        for _ in range(2):
            submit(server, "bounds/exact", endless(), headers=ALICE)
        server.headers.update(BOB)
        assert ended(server, submit(server, "bounds", example_request("bounds")))["result"]
