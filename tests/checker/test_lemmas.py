"""Forged certificates of version 3."""

import copy
import json
from functools import cache

import numpy as np
import pytest

from cautio import checker
from tests.helpers import ask, is_valid
from tests.polynomials import Polynomial


@cache
def issued():
    system = next(own for own in map(Polynomial, range(0, 500, 5)) if own.d == 2 and own.m == 1)
    system.disturbance, system.tolerance, system.rows = 1e-4, 0.0, 300
    request = system.request() | {"region": {"low": [-0.99, -0.99], "high": [0.99, 0.99]}}
    start = {"low": [0.1, 0.1], "high": [0.11, 0.11]}
    return request, ask("bounds", request, initial_set=start, actions=[0.3] * 40)["certificate"]


def lemma(certificate):
    return certificate["proof"]["lemmas"][0]


def output(certificate):
    return certificate["question"]["assumptions"][0]["outputs"][0]


def narrowed(certificate):
    for side in ("above", "below"):
        lemma(certificate)[side][0] *= 0.5


def huge_weights(certificate):
    """They add a large multiple of weights that nearly cancel."""
    narrowed(certificate)
    for basis in lemma(certificate)["bases"]:
        basis["weights"] = (
            np.array(basis["weights"]) * (1 + 1e12 * np.sign(basis["weights"]))
        ).tolist()


def false_fit(certificate):
    """A row that contradicts the others could prove anything."""
    certificate["transitions"][lemma(certificate)["bases"][0]["rows"][0]]["next_state"][0] += 0.5


def merge(certificate):
    return next(
        step["merge"] for step in certificate["proof"]["tubes"][0]["steps"] if "merge" in step
    )


FORGERIES = {
    "a higher bound": (
        lambda c: c["claims"][0].update(value=c["claims"][0]["value"] + 1e-6),
        "proof gives only",
    ),
    "a lower upper bound": (
        lambda c: c["claims"][1].update(value=c["claims"][0]["value"]),
        "proof gives only",
    ),
    "an unknown claim": (
        lambda c: c["claims"].append({"kind": "safe", "value": 1}),
        "not a kind of claim",
    ),
    "a narrower lemma": (narrowed, "do not prove"),
    "huge weights": (huge_weights, "do not prove"),
    "no weights": (lambda c: lemma(c)["bases"].clear(), "do not prove"),
    "a contradiction": (false_fit, "does not fit"),
    "a moved centre": (lambda c: lemma(c)["centre"].__setitem__(0, 0.5), "does not fit"),
    "a centre outside": (lambda c: lemma(c)["centre"].__setitem__(0, 5.0), "outside the region"),
    "more noise": (lambda c: output(c).update(disturbance=1e-2), "do not prove"),
    "rougher": (lambda c: output(c).update(others=100), "do not prove"),
    "another reward": (lambda c: c["question"].update(reward="-1 - x[0]^2"), "proof gives only"),
    "code for a reward": (lambda c: c["question"].update(reward="exit()"), "calls exit"),
    "a wider start": (
        lambda c: c["question"]["initial_set"].update(high=[0.5, 0.5]),
        "proof gives only",
    ),
    "other actions": (lambda c: c["question"].update(actions=[[-0.9]] * 40), "proof gives only"),
    "an action outside": (
        lambda c: c["question"]["actions"].__setitem__(3, [2.0]),
        "leave the region",
    ),
    "more steps": (lambda c: c["question"]["actions"].append([0.3]), "no reward_range"),
    "a missing lemma": (
        lambda c: c["proof"]["tubes"][0]["steps"][0]["lemmas"].pop(),
        "lacks a lemma",
    ),
    "a smaller region": (
        lambda c: c["question"]["region"].update(high=[0.2, 0.2]),
        "outside the region",
    ),
    "a flat basis": (lambda c: merge(c).update(basis=[[1.0, 1.0], [1.0, 1.0]]), "singular"),
    "a generator twice": (lambda c: merge(c)["kept"].append(merge(c)["kept"][0]), "twice"),
    "an older version": (lambda c: c.update(version=2), "."),
}


def test_the_issued_one_is_valid_and_its_steps_share_lemmas():
    request, certificate = issued()
    assert is_valid(certificate, request)
    assert len(certificate["proof"]["lemmas"]) < 20


@pytest.mark.parametrize("name", FORGERIES)
def test_a_forgery_is_rejected(name):
    certificate, (forge, reason) = copy.deepcopy(issued()[1]), FORGERIES[name]
    forge(certificate)
    verdict = checker.verify(certificate)
    assert not verdict.valid
    assert reason == "." or reason in verdict.reason


def test_the_data_refute_what_the_cited_rows_do_not():
    request, certificate = copy.deepcopy(issued())
    cited = {row["row"] for row in certificate["transitions"]}
    inside = (
        k
        for k, row in enumerate(request["transitions"])
        if k not in cited and np.abs(row["state"]).max() < 0.5
    )
    request["transitions"][next(inside)]["next_state"][0] += 0.5
    assert not is_valid(certificate, request)
    certificate["question"]["rounding"] = [0.0] * 3
    assert (
        "rounding"
        in ask(
            "certificates/verify", transitions=issued()[0]["transitions"], certificate=certificate
        )["reason"]
    )


def places(value, path=()):
    yield path
    parts = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value[:2])
        if isinstance(value, list)
        else ()
    )
    for key, part in parts:
        yield from places(part, (*path, key))


@pytest.mark.parametrize("junk", [None, -1, 1e308, "x[0]", [], {}, True, 10**400])
def test_no_malformed_certificate_raises(junk):
    request = issued()[0] | {
        "initial_state": [0.1, 0.1],
        "actions": [0.3] * 2,
        "reward_range": {"low": -9, "high": 9},
    }
    text = json.dumps(ask("bounds", request)["certificate"])
    verdicts = []
    for *path, last in filter(None, places(json.loads(text))):
        certificate = part = json.loads(text)
        for key in path:
            part = part[key]
        part[last] = junk
        verdicts.append(checker.verify(certificate).valid)
    assert np.mean(verdicts) < 0.2
