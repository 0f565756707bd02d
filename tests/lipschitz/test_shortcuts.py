"""What only large logs use, forced on small ones, where plain definitions can check it."""

from functools import partial

import numpy as np
import pytest

from cautio.data import fits
from cautio.lipschitz import methods
from cautio.operations import bounds
from tests import peers
from tests.helpers import ask, case_on, is_valid, request_of, stored, without
from tests.systems import paper, wave


def dense_case(seed, rows, horizon):
    rng = np.random.default_rng(seed)
    d = 1 + seed % 3
    system = paper(d) if seed % 2 else wave(rng, d, room=float(rng.choice([1, 1.2])))
    noise = 0.001 * (seed % 5 == 0)
    return case_on(system, rng, rows, rng.integers(0, 2, horizon).tolist(), 0.9, noise)


@pytest.mark.parametrize("seed", range(18))
def test_fits_over_nodes_change_no_bound(seed, monkeypatch):
    case = dense_case(seed, 700, 3)
    request = request_of(case) | {"upper": True}
    plain = ask("bounds/lagrangian", request)
    made, planes_of = [], fits.fit_nodes
    monkeypatch.setattr(fits, "_DENSE_ROWS", 1)
    monkeypatch.setattr(fits, "fit_nodes", lambda *a: made.append(a) or planes_of(*a))
    for method, peer in (("cgrl", peers.cgrl), ("trust-region", peers.trust_region)):
        assert ask(f"bounds/{method}", request)["lower_bound"] == pytest.approx(
            peer(case), abs=1e-10
        )
    fitted = ask("bounds/lagrangian", request)
    assert made
    for side in ("lower_bound", "upper_bound"):
        assert fitted[side] == pytest.approx(plain[side], abs=1e-7)
    witness = ask("bounds", request)["witness"]
    assert peers.worst_breach(case, witness["states"], witness["rewards"]) < 1e-7


@pytest.mark.parametrize("seed", range(12))
def test_a_cheaper_chain_leads_to_the_same_lagrangian(seed, monkeypatch):
    request = request_of(dense_case(seed, 300, 4))
    usual = ask("bounds/lagrangian", request)
    thrifty = methods.ORDINARY_EFFORT._replace(balls=1.0)
    monkeypatch.setattr(bounds, "prover_for", partial(bounds.prover_for, effort=thrifty))
    found = ask("bounds/lagrangian", request)
    assert found["lower_bound"] == pytest.approx(usual["lower_bound"], abs=1e-6)
    assert is_valid(found["certificate"], request)


def test_what_a_data_set_remembers_never_leaks_into_another_question():
    rng = np.random.default_rng(0)
    case = case_on(wave(rng, 2), rng, 60, [0])
    states, successors, rewards = np.split(case.table, [2, 4], axis=1)
    dataset = stored(
        {"obs": states, "next_obs": successors, "reward": rewards, "action": case.labels}
    )
    inline = without(request_of(case), "actions") | {"method": "lagrangian", "top": 3, "horizon": 7}
    changes = [
        {},
        {"discount": 0.5},
        {"horizon": 8},
        {"initial_radius": 0.1},
        {"method": "cgrl"},
        {"initial_state": [0.1, 0.9]},
        {"tolerance": {"dynamics": 0.05, "reward": 0.1}},
        {"by_action": [{"action": 1, "lipschitz": {"dynamics": 1.5}}]},
    ]
    for change in changes * 2:
        remembered = without(inline, "transitions") | {"dataset": dataset}
        assert ask("best-sequence", remembered | change) == ask("best-sequence", inline | change)


@pytest.mark.parametrize("method", ["cgrl", "trust-region"])
@pytest.mark.slow
def test_a_chain_that_runs_out_of_time_is_finished_in_haste(method):
    rng, system = np.random.default_rng(0), paper(2)
    case = case_on(system, rng, 30_000, [0] * 30)
    states, successors, rewards = np.split(case.table, [2, 4], axis=1)
    dataset = stored(
        {"obs": states, "next_obs": successors, "reward": rewards, "action": case.labels}
    )
    request = {"dataset": dataset, "lipschitz": {"dynamics": 1, "reward": system.l_r}}
    assert ask("audit", request)["passed"]
    answer = ask(
        f"bounds/{method}",
        request,
        initial_state=case.start.tolist(),
        actions=case.actions,
        time_limit=1e-6,
    )
    assert answer["status"] == "time_limit"
    assert 0 < system.true_return(case.start, case.actions) - answer["lower_bound"] < 10
    assert ask("certificates/verify", {"dataset": dataset}, certificate=answer["certificate"])[
        "valid"
    ]
