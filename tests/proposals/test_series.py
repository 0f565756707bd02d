"""Proposals for measured series, judged on rows that they have not seen."""

from functools import cache

import numpy as np
import pytest

import cautio
from tests import measured
from tests.helpers import shared_file

VALVE = {"action_space": {"low": [0], "high": [1]}, "episodes_end": False, "time_limit": 600}


@cache
def proposed(seed, **changes):
    run = measured.simulated(seed, **changes)
    log = measured.log_of([run.part(slice(600))])
    outside = {"exogenous": [{"of": "y1", "low": -1, "high": 1}]} if "outside" in changes else {}
    return run, log, log.propose(horizon=30, **VALVE, **outside)


@pytest.mark.parametrize("seed", [3, 17])
def test_a_bound_is_as_narrow_far_ahead_as_near(seed):
    run, log, proposal = proposed(seed)
    near, far = (
        measured.held_out(log, proposal.assumptions, run, range(600, 1000, 100), h)
        for h in (2, 100)
    )
    assert (near[1], far[1], proposal.back_test.misses) == (0, 0, 0)
    assert np.median(far[0]) < 1.3 * np.median(near[0]) < 0.1 * np.ptp(run.states)


def test_a_drift_is_said_and_covered_or_refused():
    run, log, proposal = proposed(1, drift=0.04)
    assert "The plant drifts over the log: y0" in proposal.notes[-1]
    assert measured.held_out(log, proposal.assumptions, run, range(600, 1150, 110), 30)[1] == 0
    with pytest.raises(cautio.InvalidInputError, match="drifts"):
        proposed(1, drift=0.3)


def test_the_weather_is_a_cause_and_its_future_is_a_range():
    run, log, proposal = proposed(5, outside=0.1)
    assert {own["of"] for own in proposal.assumptions["filters"]} == {"u0", "y1"}
    halves, misses, _ = measured.held_out(log, proposal.assumptions, run, range(600, 1100, 50), 5)
    assert (misses, np.median(halves[:, 1])) == (0, pytest.approx(1))
    steady = proposal.assumptions | {"exogenous": [{"of": "y1", "low": -1, "high": 1, "change": 0}]}
    assert np.median(measured.held_out(log, steady, run, [600, 700], 5)[0][:, 0]) < 0.5 * np.median(
        halves[:, 0]
    )


def test_a_clean_state_needs_no_filters():
    inputs, states = np.random.default_rng(0).uniform(0, 1, 300), [0.0]
    for u in inputs[:-1]:
        states.append(0.8 * states[-1] + u)
    assert (
        "filters"
        not in measured.log_of([measured.run_of(states, inputs)]).propose(**VALVE).assumptions
    )


def test_an_input_between_two_logged_levels_is_not_answered():
    run, space = measured.dryer(shared_file("logs")), {"low": [3.41], "high": [6.41]}
    log = measured.log_of([run.part(slice(500))])
    assumed = log.propose(**VALVE | {"action_space": space}, horizon=50).assumptions
    halves, misses, refused = measured.held_out(log, assumed, run, range(500, 949, 50), 50)
    assert (misses, refused) == (0, 0)
    assert np.median(halves) <= 0.40
    with pytest.raises(cautio.LeavesRegionError, match="nearest"):
        cautio.bound(log, [5], [4.9], reward="y0", **assumed)
