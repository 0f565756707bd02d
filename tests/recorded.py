"""A few hundred varied questions. `python -m tests.recorded` writes down today's answers."""

import gzip
import json

import numpy as np

from cautio.errors import CautioError
from tests.helpers import METHODS, OPERATIONS, ROOT, ask, random_case, request_of, without
from tests.pomdp.examples import example_question
from tests.worlds import World

FILE = ROOT / "tests/data/recorded_answers.json.gz"


def questions():
    for seed in range(40):
        request = request_of(random_case(seed, horizon=[1, 2, 2, 3][seed % 4])[1])
        yield f"bounds/{METHODS[seed % 3]}", request | {"upper": True}
        yield "bounds", request
        yield "best-sequence", without(request, "actions") | {"upper": seed % 2 == 0}
    for seed in range(40):
        world = World(seed, rows=[30, 300][seed % 2])
        request = world.request() | {"initial_state": world.start()[1]}
        actions = np.random.default_rng(seed).integers(2, size=4).tolist()
        yield "bounds/curvature", request | {"actions": actions, "upper": True}
        yield "bounds/trust-region", request | {"actions": actions}
        yield "best-sequence", request | {"horizon": 2, "upper": True}
        yield [
            ("compare", request | {"actions": actions[:2], "baseline": actions[2:]}),
            ("sensitivity", request | {"actions": actions[:2], "threshold": 0, "factors": [1, 2]}),
            ("next-measurements", request),
            ("best-sequence", request | {"certify_regret": True}),
            ("diagnostics", {"dataset": request["dataset"]}),
        ][seed % 5]
    yield from map(example_question, OPERATIONS)


def answers():
    for path, request in questions():
        try:
            yield ask(path, request)
        except CautioError as error:
            yield {"refused": error.name}


def recorded():
    return json.loads(gzip.decompress(FILE.read_bytes()))


if __name__ == "__main__":
    FILE.write_bytes(gzip.compress(json.dumps([*answers()]).encode(), mtime=0))
