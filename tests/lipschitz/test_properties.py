"""What must hold on every system whose constants are known."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from tests import peers
from tests.helpers import METHODS, ask, case_on, is_valid, random_case, request_of
from tests.systems import paper, wave


def lower(method, case, **changes):
    return ask(f"bounds/{method}", request_of(case), **changes)["lower_bound"]


@pytest.mark.parametrize("seed", range(140))
def test_bounds_are_ordered_certified_and_hold_the_true_return(seed):
    """Theorem 7, and its mirror image for upper bounds."""
    system, case = random_case(seed)
    request = request_of(case) | {"upper": True}
    answers = [ask(f"bounds/{method}", request) for method in METHODS[:3]] + [
        ask("bounds", request)
    ]
    lows, highs = ([answer[side] for answer in answers] for side in ("lower_bound", "upper_bound"))
    truth = system.true_return(case.start, case.actions, case.discount)
    assert lows[0] - 1e-12 <= lows[1] <= lows[2] <= lows[3] <= truth
    assert highs[0] + 1e-12 >= highs[1] >= highs[2] >= highs[3] >= truth
    assert [answer["status"] for answer in answers[:3]] == ["solved"] * 3
    for answer in answers:
        assert is_valid(answer["certificate"], request)
        assert is_valid(answer["upper_certificate"], request)


@pytest.mark.parametrize("seed", range(60))
def test_chain_bounds_equal_their_matrix_forms(seed):
    _, case = random_case(seed)
    assert lower("cgrl", case) == pytest.approx(peers.cgrl(case), abs=1e-10)
    assert lower("trust-region", case) == pytest.approx(peers.trust_region(case), abs=1e-10)


@pytest.mark.parametrize(("rows", "horizon"), [(600, 5), (4500, 2)])
@pytest.mark.parametrize("d", [1, 2, 3])
def test_chain_bounds_are_exact_on_an_isometry_where_little_can_be_pruned(d, rows, horizon):
    case = case_on(paper(d), np.random.default_rng(d), rows, [1, 0, 0, 1, 0][:horizon])
    assert lower("cgrl", case) == pytest.approx(peers.cgrl(case), abs=1e-10)
    assert lower("trust-region", case) == pytest.approx(peers.trust_region(case), abs=1e-10)


@pytest.mark.parametrize("seed", range(20))
def test_lagrangian_agrees_with_corollary_4_as_printed(seed):
    rng = np.random.default_rng(seed)
    case = case_on(wave(rng, 1 + seed % 5), rng, 5 + 4 * seed, rng.integers(0, 2, 2).tolist())
    assert lower("lagrangian", case) == pytest.approx(peers.corollary_4(case), abs=1e-5)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("seed", range(12))
def test_lagrangian_agrees_with_the_full_program_at_longer_horizons(seed):
    rng = np.random.default_rng(seed)
    actions = rng.integers(0, 2, 3 + seed % 4).tolist()
    case = case_on(wave(rng, 1 + seed % 3), rng, 30, actions, 0.9, 0.02 * (seed % 2))
    assert lower("lagrangian", case) == pytest.approx(peers.joint_relaxation(case), abs=2e-5)


@pytest.mark.parametrize("seed", range(24))
def test_scs_proves_the_same_bound(seed):
    _, case = random_case(seed)
    answer = ask("bounds/lagrangian", request_of(case), solver="scs")
    assert answer["lower_bound"] >= lower("trust-region", case)
    assert answer["lower_bound"] == pytest.approx(lower("lagrangian", case), abs=1e-4)
    assert is_valid(answer["certificate"], request_of(case))


@pytest.mark.parametrize("seed", range(10))
def test_one_transition_for_each_action_makes_the_trust_region_exact(seed):
    """Corollary 3."""
    rng = np.random.default_rng(seed)
    case = case_on(wave(rng, 1 + seed % 4), rng, 1, [seed % 2, 1])
    witness = ask("bounds/exact", request_of(case))["witness"]
    assert peers.worst_breach(case, witness["states"], witness["rewards"]) < 1e-7
    assert lower("trust-region", case) == pytest.approx(sum(witness["rewards"]), abs=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(1, 13))
def test_row_order_offsets_and_units_change_nothing(seed, method):
    _, case = random_case(seed, horizon=2 + seed % 2 * (method != "exact"), noise=0.0)
    case.discount, bound = 1.0, pytest.approx(lower(method, replace(case, discount=1.0)), abs=3e-6)
    order = np.random.default_rng(seed).permutation(len(case.table))
    assert lower(method, replace(case, table=case.table[order], labels=case.labels[order])) == bound

    is_state = np.arange(case.table.shape[1]) < 2 * len(case.start)
    moved = replace(
        case, table=case.table + np.where(is_state, 1000.1, -500.3), start=case.start + 1000.1
    )
    assert lower(method, moved) + 500.3 * len(case.actions) == bound

    table = case.table * np.where(is_state, 1e-7, 1e9)
    scaled = replace(case, table=table, start=case.start * 1e-7, l_r=case.l_r * 1e16)
    assert lower(method, scaled) / 1e9 == bound


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(6))
def test_more_data_never_loosen_a_bound(seed, method):
    rng = np.random.default_rng(seed)
    case = case_on(wave(rng, 1 + seed % 3), rng, 128, [0, 1, 1][: 2 + seed % 2])
    parts = (replace(case, table=case.table[::k], labels=case.labels[::k]) for k in (64, 16, 4, 1))
    bounds = [lower(method, part) for part in parts]
    assert all(fewer <= more + 1e-6 for fewer, more in pairwise(bounds))
    assert bounds[0] < bounds[-1]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(1, 9))
def test_steps_add_up_and_their_rows_carry_the_bound(seed, method):
    _, case = random_case(seed, horizon=3)
    answer = ask(f"bounds/{method}", request_of(case))
    assert sum(s["contribution"] for s in answer["steps"]) == pytest.approx(answer["lower_bound"])
    for step, action in zip(answer["steps"], case.actions, strict=True):
        assert set(case.labels[step["reward_rows"] + step["dynamics_rows"]]) == {action}
    if method != "exact":
        rows = [row for s in answer["steps"] for row in s["reward_rows"] + s["dynamics_rows"]]
        alone = replace(case, table=case.table[rows], labels=case.labels[rows])
        assert lower(method, alone) == pytest.approx(answer["lower_bound"], abs=1e-5)


def test_the_longest_horizon_is_certified():
    rng = np.random.default_rng(1)
    system = wave(rng, 2, l_f=1.05)
    case = case_on(system, rng, 60, rng.integers(0, 2, 200).tolist(), discount=0.9)
    for path in ("bounds/cgrl", "bounds/trust-region", "bounds/lagrangian", "bounds"):
        answer = ask(path, request_of(case))
        assert answer["lower_bound"] <= system.true_return(case.start, case.actions, 0.9)
        assert is_valid(answer["certificate"], request_of(case))
