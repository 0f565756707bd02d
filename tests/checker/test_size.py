"""Oversized certificates are refused before any work, and a long check can be abandoned."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from cautio import checker
from cautio.data.sample import Sample
from cautio.errors import InvalidInputError, TimeLimitError, TooLargeError
from cautio.numerics.deadlines import cancel, deadline_in
from cautio.operations.verify import VerifyRequest, verify
from cautio.questions.call import Call
from cautio.server.bodies import read_job
from cautio.server.http.examples import example_request
from cautio.server.settings import Settings
from tests.checker.forgeries import blend, certificate_of, tube
from tests.helpers import answer_to, ask, refusal

BY_HAND = example_request("certificates/verify")
ROW = ([0.0], 0.0, [0.0])


def on_range(steps, start=(0.0,), rows=(), proof=None):
    stated = {"reward_range": {"low": 0.0, "high": 1.0}, "discount": 0.999}
    return certificate_of(rows, proof or tube(), start=list(start), steps=steps, **stated)


def no_work():
    raise AssertionError("work was begun")


@pytest.mark.parametrize(
    ("certificate", "place"),
    [
        (on_range(8000), "actions has 8000 steps"),
        (on_range(1, start=[0.0] * 5000), "5000 coordinates"),
        (on_range(1, rows=[ROW] * 5000), "5000 rows"),
        (on_range(2, proof=tube() | {"balls": [{}] * 5000}), "balls has 5000"),
        (on_range(1, proof=tube() | {"nodes": [{"repeats": [{}] * 300_000}] * 2}), "weights"),
        (on_range(1, proof=tube({"next_model": {"blends": [blend([0] * 5000)]}})), "blends"),
    ],
)
def test_an_oversized_certificate_is_refused_before_any_work(certificate, place):
    verdict = checker.verify(certificate, tick=no_work)
    assert not verdict.valid
    assert place in verdict.reason
    error = refusal(TooLargeError, "certificates/verify", BY_HAND, certificate=certificate)
    assert error.facts == {"field": "certificate", "limit": verdict.limit}


def verified(sample, certificate, started, limits):
    call = Call(limits, lambda *_: SimpleNamespace(within=lambda _: sample), started)
    return verify.ask(VerifyRequest(dataset="", certificate=certificate), call)


def test_a_server_takes_what_its_own_limits_let_it_issue():
    sample = Sample(np.zeros((1, 3)), np.zeros(1, int), [0])
    settings = Settings(max_horizon=1200)
    assert verified(sample, on_range(1200), deadline_in(600), settings)["valid"]


def test_a_check_can_be_abandoned_at_every_step_and_when_it_is_cancelled():
    ticks = []
    assert checker.verify(on_range(1000), tick=lambda: ticks.append(1))
    assert len(ticks) >= 1000
    deadline, sample = deadline_in(600), Sample(np.zeros((1, 3)), np.zeros(1, int), [0])
    cancel(deadline)
    with pytest.raises(TimeLimitError):
        verified(sample, on_range(1000), deadline, Settings())


def test_numbers_cannot_grow_without_limit():
    balls = [{"parent": t, "transition": 0} for t in range(99)]
    assumed = {"lipschitz": {"dynamics": 1e308, "reward": 0.0}}
    proof = {"kind": "chain", "balls": balls, "rewards": []}
    certificate = certificate_of([ROW], proof, start=[1.0], steps=100, assumed=assumed)
    assert "grow past" in checker.verify(certificate).reason


@pytest.mark.parametrize("key", ['"lower_bound"', '"lower\\u005fbound"'])
def test_a_repeated_key_is_refused_in_a_request_and_in_a_job(key):
    body = json.dumps(BY_HAND).replace('"lower_bound"', f'{key}: 1000, "lower_bound"')
    with pytest.raises(InvalidInputError, match="'lower_bound' is given twice"):
        answer_to("certificates/verify", body.encode())
    with pytest.raises(InvalidInputError, match="given twice"):
        read_job(f'{{"kind": "certificates/verify", "request": {body}}}'.encode(), Settings())


def test_the_answer_says_what_was_proved():
    assert ask("certificates/verify", BY_HAND) == {
        "valid": True,
        "claim": {"lower_bound": 0.3125, "steps_on_range": 0},
        "question": BY_HAND["certificate"]["question"],
    }
    certificate = on_range(3)
    certificate["question"]["reward_range"]["high"] = 10**30
    rows = [{"state": [0.0], "action": 0, "reward": 0.0, "next_state": [0.0]}]
    verdict = ask("certificates/verify", transitions=rows, certificate=certificate)
    assert verdict["claim"]["steps_on_range"] == 3
    assert verdict["question"]["reward_range"]["high"] == 1e30
