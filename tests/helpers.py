"""Ways to ask questions in the tests: in this process, and of a real server."""

import atexit
import io
import json
import os
import shutil
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import orjson
import pytest

from cautio.catalogue import PATHS, operation_at, resolve
from cautio.server.bodies import read_question
from cautio.server.settings import Settings
from cautio.server.store.store import Store
from cautio.server.uploads import call_in, keep_episodes, keep_log, keep_model
from tests.peers import Case
from tests.processes import Deployment
from tests.systems import paper, transitions, wave

ROOT = Path(__file__).parent.parent
_SETTINGS = Settings()
OPERATIONS = {path: operation_at(path) for path in PATHS}
ABOUT_LOGS = {
    path: own for path, own in OPERATIONS.items() if "transitions" in own.request.model_fields
}
METHODS = ["cgrl", "trust-region", "lagrangian", "exact"]
REFERENCE = [
    json.loads(line)
    for line in (ROOT / "tests/data/reference_bounds.jsonl").read_text().splitlines()
]


@cache
def _store():
    folder = Path(tempfile.mkdtemp())
    store = Store.open(Settings(data_dir=folder))
    atexit.register(shutil.rmtree, folder)
    atexit.register(store.close)
    return store


def stored(arrays):
    """The id under which `ask` finds these arrays, uploaded as npz."""
    file = io.BytesIO()
    np.savez(file, **arrays)
    return uploaded(file.getvalue())["id"]


def uploaded(content, **options):
    """The description of this text or these bytes, stored where `ask` finds them."""
    with tempfile.TemporaryFile() as file:
        file.write(content.encode() if isinstance(content, str) else content)
        return keep_log(_store(), _SETTINGS, [file], "log", options)


def stored_model(content):
    """The start of the paths under which `ask` finds this model: text, or the JSON's fields."""
    text = content if isinstance(content, str) else json.dumps(content, default=np.ndarray.tolist)
    return f"models/{keep_model(_store(), _SETTINGS, text.encode(), 'model')['id']}"


def stored_episodes(content, columns=None, observes_first=None, model=None):
    """The same for episodes: text, bytes, or arrays by name."""
    file = io.BytesIO(
        content.encode()
        if isinstance(content, str)
        else content
        if isinstance(content, bytes)
        else b""
    )
    if isinstance(content, dict):
        np.savez(file, **content)
    fields = {"columns": columns or {}, "observes_first": observes_first, "model": model}
    found = keep_episodes(_store(), _SETTINGS, file, "file", fields)
    return f"episodes/{found['id']}"


def stored_content(path):
    repository, id = path.split("/")
    return _store().repositories[repository].get(id)


def shared_file(name):
    """Other people's data, which are not part of the project."""
    path = Path(os.environ.get("CAUTIO_SHARED", "absent")) / name
    if not path.exists():
        pytest.skip(f"CAUTIO_SHARED does not name a folder with {name}")
    return path


def answer_to(path, body):
    """The API's own parsing and answering, without the network."""
    question = read_question(path, body, _SETTINGS)
    return orjson.dumps(resolve(path).operation.ask(question, call_in(_store(), _SETTINGS)))


def ask(path, request=None, **changes):
    return orjson.loads(answer_to(path, json.dumps((request or {}) | changes).encode()))


def without(request, *fields):
    return {name: value for name, value in request.items() if name not in fields}


def is_valid(certificate, request):
    verdict = ask(
        "certificates/verify", {"transitions": request["transitions"]}, certificate=certificate
    )
    return verdict["valid"]


def request_of(case):
    return {
        "transitions": transitions(case.table, case.labels),
        "lipschitz": {"dynamics": case.l_f, "reward": case.l_r},
        "tolerance": {"dynamics": case.noise, "reward": case.noise},
        "discount": case.discount,
        "initial_state": np.asarray(case.start).tolist(),
        "actions": list(case.actions),
    }


def case_on(system, rng, rows, actions, discount=1.0, noise=0.0):
    table, labels = system.log(rng, rows, noise)
    start = rng.random(system.dimension)
    return Case(table, labels, system.l_f, system.l_r, start, list(actions), discount, noise)


def random_case(seed, horizon=None, noise=None):
    """A random system and a question about it. Many are degenerate on purpose."""
    rng = np.random.default_rng(seed)
    d, rows = int(rng.choice([1, 2, 2, 3, 5])), int(rng.choice([1, 2, 8, 40, 150]))
    system = wave(
        rng, d, l_f=float(rng.choice([0, 0.4, 0.9, 1.3])), room=float(rng.choice([1, 1.3]))
    )
    if seed % 5 == 0:
        system = paper(d)
    elif seed % 7 == 0:
        system.reward, system.l_r = lambda x, u: np.full(len(x), 1.5 + u), 0.0
    actions = rng.integers(0, 2, horizon or rng.choice([1, 2, 2, 3, 6])).tolist()
    noise = float(rng.choice([0, 0, 0.02])) if noise is None else noise
    case = case_on(system, rng, rows, actions, float(rng.choice([1, 1, 0.8])), noise)
    if seed % 3 == 0:
        case.table, case.labels = np.tile(case.table, (3, 1)), np.tile(case.labels, 3)
    if seed % 4 == 0:
        case.start = case.table[case.labels == actions[0]][0, :d]
    return system, case


@contextmanager
def running_server(**settings):
    """`cautio serve` with a data folder of its own, and settings as environment variables."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Deployment(Path(folder), **settings) as deployment,
    ):
        yield deployment.serve()


def refusal(kind, path, request=None, **changes):
    """The error of this kind with which a question is refused."""
    with pytest.raises(kind) as caught:
        ask(path, request, **changes)
    return caught.value
