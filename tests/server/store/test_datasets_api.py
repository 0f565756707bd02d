"""Data sets over HTTP, on SQLite and on PostgreSQL."""

import io
import json
import resource
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from cautio.server.http.examples import example_request
from tests.helpers import ABOUT_LOGS, ROOT, ask, running_server, without
from tests.logs.files import ARRAYS, CSV, FRAME, LABELS, SYSTEM, TABLE, npz
from tests.logs.test_readers import REFUSED, SAME
from tests.server.http.test_errors import problem_of
from tests.server.http.test_openapi import assert_fits

INLINE = SYSTEM.request(TABLE, LABELS, [0.4, 0.6], actions=[1, 0])
QUESTION = without(INLINE, "transitions")


@pytest.fixture(scope="module")
def folder(tmp_path_factory, database_url):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def service(folder, database_url):
    with running_server(
        data_dir=folder, database_url=database_url, max_upload_bytes=10**7
    ) as client:
        yield client


def upload(service, content, name="log", **fields):
    return service.post("/v1/datasets", files={"file": (name, content)}, data=fields)


def stored(service, content, **fields):
    response = upload(service, content, **fields)
    assert response.status_code == 201, response.text
    return response.json()


def files_in(folder):
    return sorted(path.name for path in (folder / "datasets").iterdir())


def test_every_form_of_a_file_gives_the_inline_answer(service):
    expected = ask("bounds", INLINE)
    for content in SAME.values():
        dataset = stored(service, content)
        assert dataset["rows"] == 40
        assert (
            service.post("/v1/bounds", json=QUESTION | {"dataset": dataset["id"]}).json()
            == expected
        )


@pytest.mark.parametrize("path", ABOUT_LOGS)
def test_a_data_set_stands_in_for_transitions_everywhere(service, path):
    request = example_request(path)
    by_id = without(request, "transitions") | {
        "dataset": stored(service, json.dumps(request["transitions"]))["id"]
    }
    assert service.post(f"/v1/{path}", json=by_id).json() == ask(path, request)
    problem_of(service.post(f"/v1/{path}", json=by_id | request), 422)
    problem_of(service.post(f"/v1/{path}", json=by_id | {"dataset": "../x\0"}), 404)


def test_a_data_set_is_described_downloaded_and_deleted(service, folder):
    before, content = files_in(folder), FRAME.assign(reward=FRAME.reward + 1).to_csv()
    response = upload(service, content, name="<b>pump</b>.csv")
    assert_fits(response, "datasets")
    dataset, url = response.json(), response.headers["location"]
    assert (dataset["name"], dataset["coordinates"]) == ("<b>pump</b>.csv", ["speed", "angle"])
    assert {"name": "next_angle", "role": "next_state"} in dataset["columns"]
    assert service.get(url).json() == dataset
    assert service.get(f"{url}/diagnostics").json()["dynamics"]["smallest_constant"] <= SYSTEM.l_f
    downloaded = pd.read_parquet(io.BytesIO(service.get(f"{url}/download").content))
    assert [row["speed"] for row in downloaded.state] == FRAME.speed.tolist()

    assert service.delete(url).status_code == 204
    assert files_in(folder) == before
    for response in (service.get(url), service.delete(url), service.get(f"{url}/download")):
        problem_of(response, 404)
    problem_of(service.post("/v1/bounds", json=QUESTION | {"dataset": dataset["id"]}), 404)


def test_the_same_transitions_are_stored_once_even_at_the_same_time(service, folder):
    frame, before = FRAME.assign(reward=2.0), len(files_in(folder))
    with ThreadPoolExecutor(8) as pool:
        ids = set(
            pool.map(lambda c: stored(service, c)["id"], [frame.to_csv(), frame.to_parquet()] * 4)
        )
    assert len(ids) == 1
    assert len(files_in(folder)) == before + 1


def test_the_list_is_paged_newest_first(service):
    ids = [stored(service, FRAME.assign(reward=10 + i).to_csv())["id"] for i in range(5)]
    seen, page = [], {"next": 2**31 - 1}
    while page["next"] is not None:
        page = service.get("/v1/datasets", params={"limit": 2, "cursor": page["next"]}).json()
        seen += [dataset["id"] for dataset in page["datasets"]]
    assert seen[:5] == ids[::-1]
    assert seen == [dataset["id"] for dataset in service.get("/v1/datasets").json()["datasets"]]
    assert problem_of(service.get("/v1/datasets?limit=0"), 422)["field"] == "limit"


def test_the_shipped_csv_is_the_shipped_request(service):
    request = json.loads((ROOT / "examples/dosing.json").read_text())
    dataset = stored(service, (ROOT / "examples/dosing.csv").read_bytes())
    by_id = without(request, "transitions") | {"dataset": dataset["id"]}
    assert service.post("/v1/best-sequence", json=by_id).json() == ask("best-sequence", request)


def test_options_come_as_form_fields(service):
    series = "".join(f"{i % 2}\t{i}\n" for i in range(9))
    columns = json.dumps({"action": "0", "state": "1", "reward": "1"})
    dataset = stored(service, series, columns=columns, lags="2")
    assert [dataset[key] for key in ("rows", "rows_without_successor", "rows_without_history")] == [
        6,
        1,
        2,
    ]
    for fields in ({"lag": "2"}, {"lags": "two"}, {"columns": '{"sate": "1"}'}):
        problem_of(upload(service, series, **fields), 422)


def test_terminal_rows_allow_one_step_only_and_keep_their_rewards(service):
    rows = "x,action,reward,next_x,done\n0,a,0,0.1,0\n0.1,a,0,0.2,0\n1,a,-1,-50,1\n"
    dataset = stored(service, rows)
    assert (dataset["rows"], dataset["terminal_rows"]) == (2, 1)
    question = {
        "dataset": dataset["id"],
        "lipschitz": {"dynamics": 1, "reward": 2},
        "initial_state": [1],
    }
    answer = service.post("/v1/bounds", json=question | {"actions": ["a"], "upper": True}).json()
    assert [answer["lower_bound"], answer["upper_bound"]] == pytest.approx([-1, -1])
    check = {"dataset": dataset["id"], "certificate": answer["certificate"]}
    assert service.post("/v1/certificates/verify", json=check).json()["valid"]
    assert "terminal" in problem_of(service.post("/v1/best-sequence", json=question), 422)["detail"]
    flat = question | {"actions": ["a"], "lipschitz": {"dynamics": 1, "reward": 0}}
    assert problem_of(service.post("/v1/bounds", json=flat), 422)["rows"] == [1, 2]
    diagnostics = service.get(f"/v1/datasets/{dataset['id']}/diagnostics").json()
    assert diagnostics["dynamics"]["smallest_constant"] == pytest.approx(1, abs=1e-4)

    timed_out = stored(service, rows.replace("-50", "0.9"), columns='{"timeout": "done"}')
    two = question | {"dataset": timed_out["id"], "initial_state": [0], "actions": ["a", "a"]}
    check["certificate"] = service.post("/v1/bounds", json=two).json()["certificate"]
    assert "terminal" in service.post("/v1/certificates/verify", json=check).json()["reason"]


@pytest.mark.slow
def test_refused_and_interrupted_uploads_leave_nothing(service, folder):
    before, listed = files_in(folder), service.get("/v1/datasets").json()
    for content, _ in REFUSED.values():
        assert_fits(refused := upload(service, content), "datasets")
        problem_of(refused, 422)
    assert problem_of(upload(service, REFUSED["empty cell"][0]), 422)["line"] == 9
    problem_of(upload(service, b"0" * 10**7), 413)
    problem_of(service.post("/v1/datasets", content=CSV), 422)

    head = '--b\r\nContent-Disposition: form-data; name="file"; filename="f"\r\n\r\n'
    cut = head + FRAME.assign(reward=77).to_csv()
    kind = "multipart/form-data; boundary=b"
    problem_of(service.post("/v1/datasets", content=cut, headers={"Content-Type": kind}), 422)
    with socket.create_connection((service.base_url.host, service.base_url.port)) as connection:
        request = f"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Type: {kind}\r\n"
        connection.sendall(
            f"{request}Content-Length: 9000000\r\n\r\n{cut}{'0' * 3_000_000}".encode()
        )
    assert (service.get("/v1/datasets").json(), files_in(folder)) == (listed, before)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed], ids=["receiving", "storing"])
def test_a_full_disk_leaves_nothing(service, folder, save):
    content = npz(save, **{name: np.concatenate([array] * 3000) for name, array in ARRAYS.items()})
    before, listed = files_in(folder), service.get("/v1/datasets").json()
    usual = resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (2 * 10**6, usual[1]))
    refused = upload(service, content)
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, usual)
    problem_of(refused, 507)
    assert (service.get("/v1/datasets").json(), files_in(folder)) == (listed, before)
    service.delete(f"/v1/datasets/{stored(service, content)['id']}").raise_for_status()


def test_rows_come_by_number_or_spread_over_the_log(server):
    text = "x,next_x,action,reward,terminal\n" + "".join(
        f"{i},{i + 1},a,{-i},{int(i == 7)}\n" for i in range(100)
    )
    path = server.post("/v1/datasets", files={"file": text.encode()}).headers["Location"] + "/rows"
    picked = server.get(path, params={"row": [9, 7]}).json()["transitions"]
    assert [(t["row"], t["state"], t["reward"], t["terminal"]) for t in picked] == [
        (9, [9], -9, False),
        (7, [7], -7, True),
    ]
    spread = server.get(path, params={"limit": 4}).json()["transitions"]
    assert [t["row"] // 25 for t in spread] == [0, 1, 2, 3]
    assert [server.get(path, params={"row": row}).json()["field"] for row in (100, -1)] == [
        "row"
    ] * 2
