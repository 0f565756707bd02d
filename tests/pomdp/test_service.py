"""Models on a running server: storage, owners, jobs and the command line."""

import json
import shutil

import pytest

from cautio.client import Client, ServiceError
from cautio.server.http.examples import EXAMPLE_MODEL
from cautio.server.settings import Settings
from cautio.server.store.store import Store
from tests.cli.test_commands import run
from tests.helpers import OPERATIONS, ROOT
from tests.pomdp.examples import EPISODES, MDP, example_question
from tests.pomdp.models import TIGER, random_model
from tests.processes import Deployment, eventually

FILE = ROOT / "examples/tiger.POMDP"
KEYS = "a" * 20, "b" * 20


@pytest.mark.slow
def test_models_outlive_a_restart_and_belong_to_one_key(tmp_path, database_url):
    settings = {
        "api_keys": f"a:{KEYS[0]},b:{KEYS[1]}",
        "database_url": database_url,
        "quota_bytes": 20_000,
    }
    with Deployment(tmp_path, **settings) as deployment:
        with Client(str((first := deployment.serve()).base_url), KEYS[0]) as cautio:
            id = cautio.upload_model(FILE).id
            assert cautio.upload_model(FILE).id == id
            before = cautio.model(id).plan()
            with pytest.raises(ServiceError, match="QUOTA"):
                cautio.upload_model(random_model(0, states=60, actions=2).fields())
        first.process.kill()
        assert id not in first.process.log.read_text()
        url = str(deployment.serve().base_url)
        with Client(url, KEYS[0]) as mine, Client(url, KEYS[1]) as theirs:
            assert ([model["id"] for model in mine.models()], [*theirs.models()]) == ([id], [])
            assert mine.model(id).plan() == mine.model(id).submit("plan").wait() == before
            for attempt in (theirs.ask, theirs.submit):
                with pytest.raises(ServiceError, match="No model"):
                    attempt(f"models/{id}/plan")
            (model := mine.model(id)).delete()
            with pytest.raises(ServiceError, match="No model"):
                model.plan()


def test_a_job_shows_its_bounds_closing_and_can_be_cancelled(server):
    with Client(str(server.base_url)) as cautio:
        job = cautio.upload_model(
            random_model(1, states=30, actions=4, observations=4).fields()
        ).submit("plan", discount=0.95, gap=0)
        first = eventually(lambda: job.describe()["best"])
        eventually(
            lambda: (
                first["lower_bound"]
                <= (best := job.describe()["best"])["lower_bound"]
                <= best["limit"]
                < first["limit"]
            )
        )
        job.cancel()
        assert job.describe()["status"] == "cancelled"


def test_uploads_and_their_refusals(server):
    inline = server.post("/v1/models", json=EXAMPLE_MODEL)
    assert (inline.status_code, inline.json()["kind"], inline.json()["states"]) == (
        201,
        "pomdp",
        ["sound", "worn"],
    )
    assert server.get(inline.headers["Location"]).json()["id"] == inline.json()["id"]
    assert server.post(f"{inline.headers['Location']}/psr").json()["dimension"] == 2
    # A file of this size is read in another process.
    refused = server.post(
        "/v1/models", files={"file": TIGER.replace("0.15 0.85", "0.15") + "#" * 3_000_000}
    )
    assert (refused.status_code, refused.json()["type"], refused.json()["line"]) == (
        422,
        "urn:cautio:unreadable-model",
        13,
    )
    assert server.post("/v1/models", files={"file": "states: 9999999999"}).status_code == 413
    assert (
        server.post("/v1/jobs", json={"kind": "models/x/plot", "request": {}}).json()["field"]
        == "kind"
    )


@pytest.mark.parametrize("is_remote", [False, True])
def test_the_commands_plan_act_and_simulate(server, tmp_path, is_remote):
    where, policy = ["--url", server.base_url] * is_remote, tmp_path / "policy.json"
    assert "earns at least 19.37" in run("plan", FILE, "--policy", policy, *where).stdout
    assert run("act", FILE, policy, *["listen", "hear-left"] * 2, *where).stdout == "open-right\n"
    simulated = json.loads(
        run("simulate", FILE, policy, "--json", "--episodes", 5000, *where).stdout
    )
    assert simulated["mean"] == pytest.approx(19.37, abs=1)
    assert "listen → hear-left" in run("psr", FILE, *where).stdout
    assert "horizon" in run("plan", FILE, "--discount", 1, *where, status=2).stderr


@pytest.mark.parametrize(
    "path", [*OPERATIONS][[*OPERATIONS].index("models/{id}/policy-gradient") :]
)
def test_each_way_of_learning_runs_as_a_job(server, path):
    kind, request = example_question(path, server)
    with Client(str(server.base_url)) as cautio:
        assert cautio.submit(kind, **request).wait() == cautio.ask(kind, **request)


def test_episodes_are_listed_checked_against_a_model_and_deleted(server):
    with Client(str(server.base_url)) as cautio:
        rows, tiger = {"move": ["listen"], "obs": ["hear-left"]}, cautio.upload_model(FILE)
        episodes = cautio.upload_episodes(rows, columns={"action": "move"}, model=tiger)
        assert cautio.episodes(episodes.id).description["actions"] == [
            "listen",
            "open-left",
            "open-right",
        ]
        episodes.delete()
        assert episodes.id not in [own["id"] for own in cautio.episode_tables()]


def test_models_and_episodes_that_were_stored_in_format_1_open_whole(tmp_path):
    shutil.copytree(ROOT / "tests/data/models_1", tmp_path / "data")
    store = Store.open(Settings(data_dir=tmp_path / "data", database_url=None))
    model, episodes = (
        repository.get(repository.page(None, 1)[0][0]["id"])
        for repository in (store.models, store.episodes)
    )
    store.close()
    assert (model.states, model.discount) == (("left", "right"), 0.95)
    assert model.rewards.tolist() == [[-1, -1], [-100, 10], [10, -100]]
    assert model.after(model.start, 0, 0).tolist() == pytest.approx([0.425, 0.075])
    assert episodes.names["action"] == ("listen", "open")
    assert (episodes.starts.tolist(), episodes.chances.tolist()) == (
        [0, 3, 5],
        [0.5, 0.5, 0.25, 0.5, 0.25],
    )


def test_the_clients_methods_ask_the_learning_questions(server):
    with Client(str(server.base_url)) as cautio:
        mdp, shown = (
            cautio.upload_model(MDP),
            cautio.upload_episodes({"state": ["sound"], "action": ["run"]}),
        )
        logged = cautio.episodes(server.post("/v1/episodes", files={"file": EPISODES}).json()["id"])
        assert mdp.minimise()["block_count"] == mdp.reward_features([[1, 0]])["dimension"] == 2
        assert mdp.soft_homomorphism(mdp)["error"] < 1e-9
        assert mdp.transfer(shown)["policy"]["choices"][0][0] == "run"
        assert logged.policy_gradient()["logged_value"] == 1
