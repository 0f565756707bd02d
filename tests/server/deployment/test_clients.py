"""The Python client, and the examples in other languages, against a server that needs a key."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cautio.client import Client, ServiceError, check
from tests.helpers import ROOT, running_server
from tests.processes import needed
from tests.workloads import endless, long_audit

pytestmark = pytest.mark.slow

KEY, LOG = "0123456789abcdef", ROOT / "examples/dosing.csv"
QUESTION = {"initial_state": [0.22, 0.27], "actions": ["dose", "rest"]}
LIPSCHITZ = {"lipschitz": {"dynamics": 0.85, "reward": 1.2}}
TOOLS = Path(sys.executable).parent


@pytest.fixture(scope="module")
def url():
    with running_server(api_keys=KEY) as server:
        yield str(server.base_url).rstrip("/")


@pytest.fixture(scope="module")
def client(url):
    with Client(url, KEY) as client:
        yield client


@pytest.fixture(scope="module")
def answer(client):
    return client.bound(LOG, **QUESTION, **LIPSCHITZ, upper=True)


def test_paths_frames_arrays_and_rows_give_one_answer(client, answer):
    frame = pd.read_csv(LOG, engine="pyarrow")
    states, successors = (
        frame[["level", "response"]].to_numpy(),
        frame[["next_level", "next_response"]].to_numpy(),
    )
    arrays = {
        "obs": states,
        "next_obs": successors,
        "actions": frame["action"],
        "rewards": frame["reward"],
    }
    rows = [
        dict(zip(("state", "next_state", "action", "reward"), row, strict=True))
        for row in zip(*arrays.values(), strict=True)
    ]
    for source in (frame, arrays, rows, client.upload(str(LOG)), client.upload(LOG)["id"]):
        found = client.bound(
            source, np.array([0.22, 0.27]), np.array(["dose", "rest"]), **LIPSCHITZ
        )
        assert found["lower_bound"] == answer["lower_bound"]
    for data in (LOG, frame, arrays, rows):
        assert check(answer["certificate"], data).valid
    assert "not in the data" in check(answer["certificate"], frame.assign(reward=0.5)).reason
    assert not check(answer["certificate"] | {"lower_bound": 0.7})


def test_a_float32_goes_by_its_exact_value(client):
    start = np.array([0.22, 0.27], np.float32)
    assert (
        client.bound(LOG, start, ["dose"], **LIPSCHITZ)["certificate"]["question"]["initial_state"]
        == start.tolist()
    )


def test_every_named_question_reaches_its_path(client, answer):
    start, actions = QUESTION.values()
    assert client.best_sequence(LOG, start, **LIPSCHITZ)["actions"] == actions
    assert client.best_sequences(LOG, np.array([start] * 2), **LIPSCHITZ)[1]["actions"] == actions
    assert client.compare(LOG, start, actions, actions, **LIPSCHITZ)["verdict"] == "cannot_tell"
    assert client.sensitivity(LOG, start, actions, threshold=0.5, **LIPSCHITZ)["proved_up_to"] > 1
    assert client.diagnose(LOG)["dynamics"]["smallest_constant"] <= 0.85
    assert client.verify(LOG, answer["certificate"])["valid"]
    assert client.bound(LOG, start, actions, method="cgrl", **LIPSCHITZ)["method"] == "cgrl"
    other = client.upload(
        LOG,
        columns={
            "state": "level",
            "next_state": "next_level",
            "ignore": ["response", "next_response"],
        },
    )
    assert other in list(client.datasets())
    client.delete(other)
    assert other not in list(client.datasets())


def test_jobs_are_waited_for_and_their_failures_raised(client, answer):
    assert client.submit("bounds", LOG, **QUESTION, **LIPSCHITZ, upper=True).wait() == answer
    with pytest.raises(ServiceError, match="differ by more") as caught:
        client.submit("audit", LOG, lipschitz={"dynamics": 0, "reward": 9}).wait()
    assert caught.value.type == "contradiction"
    request, seen = endless(), []
    job = client.submit("bounds/exact", request.pop("transitions"), **request)
    with pytest.raises(TimeoutError):
        job.wait(0.2, seen.append)
    assert seen[0]["id"] == job.id == next(client.jobs())["id"]
    job.cancel()
    with pytest.raises(ServiceError, match="cancelled"):
        job.wait()


def test_a_long_audit_is_waited_for(client):
    log, question = long_audit()
    assert client.bound(log, **question | {"actions": [0]}, time_limit=0.001)["certificate"]
    assert next(client.jobs())["kind"] == "audit"


def test_the_client_loads_no_numeric_library():
    code = "import sys, cautio.client; assert not {'numpy', 'numba', 'pydantic'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("folder", "commands"),
    [
        (".", [["bash", "curl.sh", LOG]]),
        (
            "typescript",
            [["npm", "install", "--silent"], ["npm", "run", "build"], ["node", "main.js", LOG]],
        ),
        ("go", [["go", "generate"], ["go", "run", ".", LOG]]),
    ],
    ids=["curl", "typescript", "go"],
)
def test_an_example_gets_the_same_bounds_to_the_last_bit(tmp_path, url, answer, folder, commands):
    for name in ("examples", "openapi"):
        shutil.copytree(
            ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("node_modules", "cautio")
        )
    variables = {
        "CAUTIO_URL": url,
        "CAUTIO_API_KEY": KEY,
        "PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}",
    }
    for program, *arguments in commands:
        done = subprocess.run(
            [needed(program), *arguments],
            cwd=tmp_path / "examples" / folder,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout) == {
        "lower_bound": answer["lower_bound"],
        "upper_bound": answer["upper_bound"],
        "valid": True,
    }


def test_a_frames_index_still_tells_its_episodes_apart(client):
    frame = pd.DataFrame(
        {"episode": [0, 0, 1, 1], "x": [2, 1, 0.75, 0.375], "action": 0, "reward": 0}
    )
    assert client.upload(frame.set_index("episode"))["rows"] == client.upload(frame)["rows"] == 2


@pytest.mark.parametrize("value", [np.nan, np.inf, np.float32("nan")])
def test_a_number_that_is_not_finite_is_refused_and_not_dropped(client, value):
    with pytest.raises(ServiceError, match=r"disturbance\.dynamics"):
        client.bound(LOG, **QUESTION, **LIPSCHITZ, disturbance={"dynamics": value})
