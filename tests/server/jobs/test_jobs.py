"""Jobs on one server, with SQLite and with PostgreSQL."""

import io
import json
import math
from contextlib import closing

import numpy as np
import pytest

from cautio.errors import NotFoundError
from cautio.numerics.deadlines import deadline_in
from cautio.server.http.examples import example_request
from cautio.server.jobs.service import with_result
from cautio.server.jobs.tasks import Work, best_of
from cautio.server.settings import Settings
from cautio.server.store.jobs import ANSWER
from cautio.server.store.store import Store
from tests.helpers import ABOUT_LOGS, ask, running_server
from tests.processes import eventually
from tests.systems import transitions
from tests.workloads import batch, ended, endless, job_when, long_audit, long_batch, submit

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(database_url):
    with running_server(
        database_url=database_url, job_slots=1, max_jobs=3, max_body_bytes=2**28
    ) as client:
        yield client


@pytest.mark.parametrize("kind", ABOUT_LOGS)
def test_a_job_gives_what_its_path_gives(server, kind):
    request = example_request(kind)
    job = ended(server, submit(server, kind, request))
    assert (job["status"], job["progress"], job["error"]) == ("succeeded", 1, None)
    assert job["result"] == server.post(f"/v1/{kind}", json=request).json()
    assert job["created_at"] <= job["started_at"] <= job["finished_at"] < job["expires_at"]


def test_a_batch_in_parts_equals_the_whole_and_its_progress_rises(tmp_path):
    # So small an answer that the batch is split by size, whatever time it takes.
    settings, request = Settings(data_dir=tmp_path, max_answer_bytes=40_000), batch(200)
    with closing(Store.open(settings)) as store:
        job = store.jobs.add("best-sequence/batch", json.dumps(request).encode(), 1)
        work = Work(job, settings, store, deadline_in(0))
        work.start(job)
        parts = store.jobs.missing_parts(store.jobs.get(job.id))
        for done, part in enumerate(reversed(parts)):
            assert store.jobs.get(job.id).progress == pytest.approx(done / len(parts))
            work.answer_part(store.jobs.get(job.id), part)
        job = json.loads(b"".join(with_result(store, store.jobs.get(job.id), settings)))
    assert len(parts) > 2
    assert (job["status"], job["progress"]) == ("succeeded", 1)
    assert job["result"] == ask("best-sequence/batch", request)


def test_a_job_that_is_deleted_while_it_is_sent_arrives_whole(tmp_path):
    settings = Settings(data_dir=tmp_path)
    with closing(Store.open(settings)) as store:
        job = store.jobs.add("audit", b"{}", 1)
        store.jobs.keep(job, ANSWER, b'{"passed":true}')
        store.jobs.finish(job.id, "succeeded")
        pieces = with_result(store, job := store.jobs.get(job.id), settings)
        first = next(pieces)
        store.jobs.delete(job)
        assert json.loads(first + b"".join(pieces))["result"] == {"passed": True}
        assert not list(tmp_path.glob("jobs/*"))
        with pytest.raises(NotFoundError):
            next(with_result(store, job, settings))


def test_a_long_job_shows_a_true_bracket_and_cancelling_frees_its_slot(server):
    path = submit(server, "bounds/exact", endless())
    waiting = submit(server, "bounds", example_request("bounds"))
    first = job_when(server, path, lambda job: job["best"] and job["best"]["limit"])
    assert (first["status"], first["stage"]) == ("running", "solving")
    assert 0 < first["progress"] < 1
    lagrangian = ask("bounds/lagrangian", endless())["lower_bound"]
    assert lagrangian - 1e-6 <= first["best"]["lower_bound"] < first["best"]["limit"] < math.inf
    assert server.get(waiting).json()["status"] == "queued"
    assert server.post(f"{path}/cancel").json()["status"] == "cancelled"
    assert ended(server, waiting)["status"] == "succeeded"
    assert server.post(f"{waiting}/cancel").json()["status"] == "succeeded"
    job = server.get(path).json()
    assert (job["status"], job["result"]) == ("cancelled", None)
    assert job["best"]["lower_bound"] >= first["best"]["lower_bound"]


def test_a_job_that_fails_has_the_problem_that_its_path_gives(server):
    request = example_request("bounds") | {"lipschitz": {"dynamics": 0.1, "reward": 1}}
    job = ended(server, submit(server, "bounds", request))
    assert (job["status"], job["error"]) == (
        "failed",
        server.post("/v1/bounds", json=request).json(),
    )


@pytest.mark.parametrize(
    ("body", "status", "field"),
    [
        ({"kind": "bound", "request": {}}, 422, "kind"),
        ({"kind": "bounds"}, 422, "request"),
        ({"kind": "bounds", "request": example_request("bounds") | {"discout": 1}}, 422, "discout"),
        (
            {"kind": "bounds", "request": example_request("bounds") | {"time_limit": 86_401}},
            413,
            "time_limit",
        ),
        ({"kind": "diagnostics", "request": {"dataset": "0" * 64}}, 404, "dataset"),
    ],
)
def test_a_bad_job_is_refused_at_once(server, body, status, field):
    response = server.post("/v1/jobs", json=body)
    assert (response.status_code, response.json()["field"]) == (status, field)


def test_jobs_are_limited_listed_and_deleted(server):
    paths = [submit(server, "bounds/exact", endless()) for _ in range(3)]
    refused = server.post("/v1/jobs", json={"kind": "bounds", "request": example_request("bounds")})
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    first = server.get("/v1/jobs", params={"limit": 2}).json()
    second = server.get("/v1/jobs", params={"limit": 1, "cursor": first["next"]}).json()
    assert [f"/v1/jobs/{job['id']}" for job in first["jobs"] + second["jobs"]] == paths[::-1]
    eventually(lambda: len(server.get("/v1/jobs?status=running").json()["jobs"]) == 1)
    assert [server.delete(path).status_code for path in paths * 2] == [204] * 3 + [404] * 3
    assert ended(server, submit(server, "bounds", example_request("bounds")))["result"]


@pytest.mark.parametrize("is_stored", [True, False])
@pytest.mark.long
def test_an_audit_that_outlasts_a_request_goes_on_as_a_job(server, is_stored):
    log, question = long_audit()
    if is_stored:
        np.savez(file := io.BytesIO(), **log)
        question["dataset"] = server.post("/v1/datasets", files={"file": file.getvalue()}).json()[
            "id"
        ]
    else:
        table = np.column_stack([log["obs"], log["next_obs"], log["rewards"]])
        question["transitions"] = transitions(table, log["actions"])
    blocker = submit(server, "bounds/exact", endless())
    refusals = [
        server.post("/v1/bounds/cgrl", json=question | {"time_limit": 0.001, "actions": [0] * n})
        for n in (1, 2)
    ]
    assert {(r.status_code, r.json()["type"]) for r in refusals} == {(503, "urn:cautio:time-limit")}
    assert all("Retry-After" in response.headers for response in refusals)
    (path,) = {response.headers["Location"] for response in refusals}
    assert path.endswith(refusals[0].json()["job"])
    server.delete(blocker)
    assert ended(server, path)["result"] == {"passed": True, "rows": len(log["rewards"])}
    assert server.post(
        "/v1/bounds/cgrl", json=question | {"time_limit": 0.001, "actions": [0]}
    ).is_success


def test_finished_jobs_expire_with_their_files(tmp_path):
    with running_server(data_dir=tmp_path, job_retention=1) as server:
        path = submit(server, "bounds", example_request("bounds"))
        eventually(
            lambda: server.get(path).status_code == 404 and not list(tmp_path.glob("jobs/*"))
        )


def test_a_search_whose_own_bound_was_cut_short_claims_no_limit():
    search = {"lower_bound": -8.0, "actions": [0], "search": {"gap": 0.0}, "gap": None}
    assert best_of(search | {"status": "time_limit"})["limit"] is None
    assert best_of(search | {"status": "time_limit", "gap": 3.0})["limit"] == pytest.approx(-5)
    assert best_of(search | {"status": "solved"})["limit"] == pytest.approx(-8)


def test_a_cancelled_batch_gives_its_storage_back(tmp_path):
    with running_server(data_dir=tmp_path) as server:
        path = submit(server, "best-sequence/batch", long_batch())
        eventually(lambda: list(tmp_path.glob("jobs/*/part-*")))
        server.post(f"{path}/cancel")
        eventually(lambda: not list(tmp_path.glob("jobs/*/part-*")))
