"""Kill things. Nothing that was acknowledged may be lost, and no result may change."""

import json
import os
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from cautio.server.http.examples import example_request
from tests.helpers import ROOT, ask
from tests.processes import Deployment, Postgres, SmallDisk, eventually
from tests.workloads import batch, ended, endless, job_when, long_batch, submit

pytestmark = pytest.mark.slow

CSV = (ROOT / "examples/dosing.csv").read_bytes()


@pytest.fixture(scope="module")
def undisturbed():
    return ask("best-sequence/batch", long_batch(), time_limit=600)


def under_way(server, path, least=0.1):
    job = job_when(server, path, lambda job: job.get("progress", 0) >= least)
    assert job["status"] == "running"
    return job["progress"]


def test_a_server_killed_in_mid_upload_and_mid_job_loses_nothing(
    tmp_path, database_url, undisturbed
):
    with Deployment(tmp_path, database_url=database_url, worker_timeout=2) as deployment:
        server = deployment.serve()
        dataset = server.post("/v1/datasets", files={"file": CSV}).json()
        with socket.create_connection(("127.0.0.1", server.base_url.port)) as upload:
            upload.sendall(
                b"POST /v1/datasets HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 90000000\r\n"
                b"Content-Type: multipart/form-data; boundary=b\r\n\r\n--b\r\nContent-Disposition: "
                b'form-data; name="file"; filename="log"\r\n\r\n' + CSV * 3000
            )
            path = submit(server, "best-sequence/batch", long_batch())
            progress = under_way(server, path)
            done = {part: part.stat().st_ino for part in tmp_path.glob("data/jobs/*/part-*.json")}
            last = submit(server, "diagnostics", {"dataset": dataset["id"]})
            server.process.kill()
        server = deployment.serve()
        assert server.get(path).json()["progress"] >= progress
        assert ended(server, path)["result"] == undisturbed
        assert ended(server, last)["status"] == "succeeded"
        assert done == {part: part.stat().st_ino for part in done} != {}
        assert server.get("/v1/datasets").json()["datasets"] == [dataset]
        assert len(list(tmp_path.glob("data/datasets/*"))) == 1


def test_replicas_and_workers_outlive_a_lost_worker_and_a_database_crash(tmp_path, undisturbed):
    with (
        Postgres() as postgres,
        Deployment(tmp_path, database_url=postgres.new_database(), worker_timeout=2) as deployment,
    ):
        one, two = (deployment.serve(run_jobs=False) for _ in range(2))
        lost = deployment.work()
        running = submit(one, "bounds/exact", endless())
        path = submit(one, "best-sequence/batch", long_batch())
        under_way(two, path)
        lost.kill()
        survivor = deployment.work()
        eventually(lambda: "Taking over" in survivor.log.read_text())
        postgres.crash()
        refused = one.get(path)
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert one.get("/health").is_success
        # For longer than a worker may be silent.
        eventually(lambda: survivor.log.read_text().count("chore failed") >= 9)
        postgres.start()
        assert ended(two, path)["result"] == undisturbed
        assert survivor.log.read_text().count("Taking over") == 1

        # Any replica can cancel what a worker is running.
        assert one.get(running).json()["status"] == "running"
        task = '"event":"task","job":"' + two.post(f"{running}/cancel").json()["id"]
        eventually(lambda: task in survivor.log.read_text(), 20)
        survivor.terminate()
        assert survivor.wait(30) == 0


def test_a_stopped_server_answers_its_requests_and_resumes_its_jobs(tmp_path, undisturbed):
    # So long a timeout that only a clean handover can finish the job.
    with (
        Deployment(tmp_path, worker_timeout=1000, shutdown_grace=1) as deployment,
        ThreadPoolExecutor() as pool,
    ):
        server = deployment.serve()
        path = submit(server, "best-sequence/batch", long_batch())
        asking = pool.submit(server.post, "/v1/bounds/exact", json=endless())
        under_way(server, path)
        server.process.send_signal(signal.SIGTERM)
        assert (asking.result().status_code, asking.result().json()["type"]) == (
            503,
            "urn:cautio:busy",
        )
        assert server.process.wait(30) == 0
        assert '"level":"error"' not in server.process.log.read_text()
        assert ended(deployment.serve(), path)["result"] == undisturbed


def test_a_full_disk_stops_no_start_deletion_or_cancel_and_jobs_end_when_it_clears(tmp_path):
    with SmallDisk(tmp_path / "data") as disk, Deployment(tmp_path) as deployment:
        server = deployment.serve(prefix=disk.prefix, run_jobs=False)
        dataset = server.post("/v1/datasets", files={"file": CSV}).headers["Location"]
        finishing = submit(server, "bounds", example_request("bounds"))
        cancelled = submit(server, "bounds/exact", endless())
        server.process.kill()
        disk.fill()
        server = deployment.serve(prefix=disk.prefix)
        job_when(server, finishing, lambda job: job["status"] == "running")
        assert (
            server.post("/v1/datasets", files={"file": CSV.replace(b"rest", b"wait")}).status_code
            == 507
        )
        assert server.post(f"{cancelled}/cancel").json()["status"] == "cancelled"
        assert server.get(finishing).json()["status"] == "running"
        assert server.delete(dataset).status_code == 204
        disk.free()
        assert ended(server, finishing)["result"] == ask("bounds", example_request("bounds"))


def test_damaged_files_are_mended_and_a_cancelled_batch_starts_nothing_more(tmp_path):
    data = tmp_path / "a%20b?c#d"
    with Deployment(tmp_path, data_dir=data, job_slots=1, max_answer_bytes=4000) as deployment:
        server = deployment.serve()
        dataset = server.post("/v1/datasets", files={"file": CSV}).headers["Location"]
        for size in (0, 30, 400):
            os.truncate(*data.glob("datasets/*.log"), size)
            assert "Upload it again" in server.get(f"{dataset}/download").json()["detail"]
            server.post("/v1/datasets", files={"file": CSV})
            assert server.get(f"{dataset}/download").is_success

        for kind, request, name in [
            ("bounds", example_request("bounds"), "answer"),
            ("best-sequence/batch", batch(20), "part-1"),
        ]:
            job = ended(server, path := submit(server, kind, request))
            file = data / f"jobs/{job['id']}/{name}.json"
            for damage in (
                os.unlink,
                partial(os.truncate, length=0),
                partial(os.truncate, length=99),
            ):
                damage(file)
                assert ended(server, path)["result"] == job["result"]
        # At the end of a result, which leaves good JSON.
        file.write_bytes(json.dumps(job["result"]["results"][0]).encode())
        assert ended(server, path)["result"] == job["result"]
        shutil.rmtree(file.parent)
        assert "Submit it again" in ended(server, path)["error"]["detail"]

        under_way(server, path := submit(server, "best-sequence/batch", batch(5000)), 0.001)
        task = f'"event":"task","job":"{server.post(f"{path}/cancel").json()["id"]}'
        before = server.process.log.read_text().count(task)
        assert ended(server, submit(server, "bounds", example_request("bounds")))["result"]
        assert server.process.log.read_text().count(task) <= before + 2
    assert {path.name for path in tmp_path.iterdir() if path.suffix != ".log"} == {data.name}


def test_jobs_that_were_stored_in_format_1_are_read_and_finished(tmp_path):
    shutil.copytree(ROOT / "tests/data/jobs_1", tmp_path / "data")
    with Deployment(tmp_path, job_retention=1e10) as deployment:
        server = deployment.serve()
        queued, parted, whole = (
            ended(server, f"/v1/jobs/{job['id']}") for job in server.get("/v1/jobs").json()["jobs"]
        )
    assert (
        queued["result"]["lower_bound"] == pytest.approx(whole["result"]["lower_bound"]) == 0.3125
    )
    assert [result["actions"][0] for result in parted["result"]["results"]] == ["dose", "rest"]
