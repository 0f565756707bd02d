"""Zonotope tubes on systems that sit exactly on their declared limits."""

import itertools

import numpy as np
import pytest

from cautio import checker
from cautio.errors import ContradictionError
from tests.helpers import ask, is_valid, refusal
from tests.polynomials import Polynomial


def assert_holds(answer, total, states):
    assert answer["lower_bound"] <= total <= answer["upper_bound"]
    for step, state in zip(answer["steps"], states, strict=True):
        assert (step["enclosure"]["low"] <= state).all()
        assert (state <= step["enclosure"]["high"]).all()


@pytest.mark.parametrize("seed", range(60))
def test_a_tube_holds_every_run_and_its_certificate_verifies(seed):
    system = Polynomial(seed)
    request, rng = system.request(), system.rng
    centre, radius = rng.uniform(-0.5, 0.5, system.d), rng.choice([0, 1e-3, 0.1])
    low, high = (centre + np.outer([-1, 1], [radius] * system.d)) * system.units
    actions = [system.action() for _ in range(rng.choice([1, 5, 45]))]
    start = {"initial_set": {"low": low.tolist(), "high": high.tolist()}}
    answer = ask("bounds", request | start, actions=actions, upper=True)
    for _ in range(8):
        assert_holds(answer, *system.run(np.where(rng.random(system.d) < 0.5, low, high), actions))
    verdict = checker.verify(answer["certificate"])
    assert verdict.reason is None
    assert (verdict.claim["lower_bound"], verdict.claim["upper_bound"]) == (
        answer["lower_bound"],
        answer["upper_bound"],
    )
    assert sum(step["contribution"] for step in answer["steps"]) == pytest.approx(
        answer["lower_bound"]
    )
    assert seed % 4 or is_valid(answer["certificate"], request)


@pytest.mark.parametrize("seed", [s for s in range(40) if Polynomial(s).m == 0])
def test_the_best_sequence_is_the_best_of_the_single_bounds(seed):
    system = Polynomial(seed, rows=300)
    request = system.request() | {"initial_state": [0.2 * system.units] * system.d}
    best = ask("best-sequence", request, horizon=3, certify_regret=True)
    sequences = [[*own] for own in itertools.product([0, 1], repeat=3)]
    bounds = [ask("bounds", request, actions=own)["lower_bound"] for own in sequences]
    assert best["lower_bound"] == pytest.approx(max(bounds), rel=1e-8)
    assert [entry["lower_bound"] for entry in best["ranking"]] == pytest.approx(
        sorted(bounds)[::-1]
    )
    truths = [system.run(request["initial_state"], own)[0] for own in sequences]
    assert max(truths) - truths[sequences.index(best["actions"])] <= best["regret"]
    assert is_valid(best["regret_certificate"], request)


@pytest.mark.parametrize("seed", range(12))
def test_limits_that_are_a_tenth_too_low_are_refuted(seed):
    system = Polynomial(seed, rows=1500)
    system.disturbance = system.tolerance = 0.0
    system.coefficients[:, 0, system.terms.index((0,) * system.order)] = 0.1
    request = system.request()
    assert ask("audit", request)["passed"]
    for entry in request["derivatives"]["entries"]:
        entry["at_most"] *= 0.1
    error = refusal(ContradictionError, "audit", request)
    assert error.facts["field"] == "derivatives"


@pytest.mark.parametrize("seed", range(12))
def test_one_wrong_row_among_many_is_named(seed):
    system = Polynomial(seed, rows=1500)
    request = system.request()
    request["transitions"][700 + seed]["next_state"][0] += 0.3 * system.units
    assert 700 + seed in refusal(ContradictionError, "audit", request).facts["rows"]
