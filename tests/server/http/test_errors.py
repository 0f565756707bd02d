"""Bad input gets a problem document that names the cause and the place."""

import json
import random

import pytest

from cautio.errors import CautioError
from cautio.server.http.examples import example_request
from tests.helpers import ABOUT_LOGS, ask, without

GOOD = example_request("bounds")


def with_row(**changes):
    return GOOD | {"transitions": [*GOOD["transitions"], GOOD["transitions"][0] | changes]}


def problem_of(response, status):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert len(response.content) < 3000
    document = response.json()
    assert document["status"] == status
    assert document["type"].startswith("urn:cautio:")
    return document


@pytest.mark.parametrize(
    ("body", "field", "words"),
    [
        (with_row(reward=float("nan")), "transitions[4].reward", "finite"),
        (with_row(state=[float("inf")]), "transitions[4].state[0]", "finite"),
        (with_row(state=[1e200]), "transitions[4].state[0]", "1e+50"),
        (with_row(reward=10**400), "transitions[4].reward", ""),
        (with_row(reward="1.0"), "transitions[4].reward", "number"),
        (with_row(state=[1, 2]), "transitions[4].state", "2 coordinates"),
        (with_row(next_state=[1, 2]), "transitions[4].next_state", "2 coordinates"),
        (with_row(state=[]), "transitions[4].state", "at least 1"),
        (with_row(action=True), "transitions[4].action", "string"),
        (with_row(action=float("nan")), "transitions[4].action", "string"),
        (with_row(action="x" * 100_000), "transitions[4].action", "256"),
        (with_row(nextstate=[0]), "transitions[4].nextstate", "did you mean next_state"),
        (GOOD | {"transitions": []}, "transitions", "at least 1"),
        (GOOD | {"actions": []}, "actions", "at least 1"),
        (GOOD | {"actions": ["dose", "run"]}, "actions[1]", "no transition"),
        (GOOD | {"initial_state": [0, 0]}, "initial_state", "2 coordinates"),
        (GOOD | {"tolerence": {}}, "tolerence", "did you mean tolerance"),
        (GOOD | {"x" * 100_000: 1}, "x" * 64, "Unknown"),
        (GOOD | {"lipschitz": {"dynamics": -1, "reward": 1}}, "lipschitz.dynamics", "equal to 0"),
        (GOOD | {"discount": 1.5}, "discount", "equal to 1"),
        (GOOD | {"time_limit": 0}, "time_limit", "greater than 0"),
        (without(GOOD, "lipschitz"), "lipschitz", "required"),
        (
            GOOD | {"lipschitz": {"dynamics": 1e9, "reward": 1}, "actions": ["dose"] * 50},
            "lipschitz.dynamics",
            "horizon",
        ),
        ([GOOD], "body", "object"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_field_is_named(server, body, field, words):
    document = problem_of(server.post("/v1/bounds", content=json.dumps(body)), 422)
    assert document["field"] == field
    assert words in document["detail"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "line 1"),
        (b'{"transitions": [', "line 1 column 17"),
        (b'{"certificate":' + b"[" * 100_000, "recursion"),
        (b'{"actions": ["\\ud800"]}', "JSON"),
        (json.dumps(GOOD).encode("utf-16"), "UTF-8"),
    ],
    ids=["empty", "cut", "nested", "surrogate", "utf-16"],
)
def test_broken_json_is_named(server, body, words):
    assert words in problem_of(server.post("/v1/bounds", content=body), 422)["detail"]


def test_an_assumption_given_twice_is_refused(server):
    twice = json.dumps(GOOD)[:-1] + ', "lipschitz": {"dynamics": 9, "reward": 9}}'
    assert problem_of(server.post("/v1/bounds", content=twice), 422)["field"] == "lipschitz"


def test_json_saved_with_a_byte_order_mark_is_read(server):
    saved = json.dumps(GOOD, indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    assert server.post("/v1/bounds", content=saved).json() == ask("bounds", GOOD)


def test_many_bad_rows_give_a_short_answer(server):
    body = GOOD | {"transitions": [{"state": [0.123456789]}] * 200_000}
    document = problem_of(server.post("/v1/bounds", json=body), 422)
    assert document["row"] == 0
    assert "0.123456789" not in json.dumps(document)


def test_wrong_path_and_method_are_problem_documents(server):
    problem_of(server.post("/v1/nothing"), 404)
    problem_of(server.get("/v1/bounds"), 405)


ODD = [None, True, 0, -1, 2, 0.5, 1e-320, 1e50, -1e50, 2**53, 10**30, "", "rest", [], [0], {}, [[]]]


def mutated(value, rng):
    """A copy of a JSON value with one part replaced or removed."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.08:
        return rng.choice(ODD)
    copy = value.copy()
    key = rng.choice(list(copy)) if isinstance(copy, dict) else rng.randrange(len(copy))
    if rng.random() < 0.05:
        del copy[key]
    else:
        copy[key] = mutated(copy[key], rng)
    return copy


@pytest.mark.parametrize("path", ABOUT_LOGS)
def test_mutated_requests_are_answered_or_refused(path):
    rng, outcomes = random.Random(path), set()
    for _ in range(400):
        request = mutated(example_request(path), rng)
        if isinstance(request, dict):
            try:
                answer = ask(path, request)
            except CautioError:
                outcomes.add("refused")
            else:
                outcomes.add("answered")
                assert answer.get("lower_bound", 0.0) is not None or answer["no_bound"]
    assert outcomes == {"answered", "refused"}
