import itertools

import numpy as np
import pytest

from tests.decisions.test_best_sequence import question
from tests.helpers import METHODS, ask, case_on, is_valid, random_case, request_of
from tests.systems import transitions, wave


def true_returns(system, case):
    sequences = itertools.product(range(system.actions), repeat=len(case.actions))
    return {u: system.true_return(case.start, u, case.discount) for u in sequences}


@pytest.mark.parametrize("seed", range(48))
def test_regret_intervals_and_verdicts_are_true(seed):
    method = METHODS[seed // 12]
    system, case = random_case(seed, horizon=1 + seed % (3 if method == "exact" else 8))
    answer = ask("best-sequence", question(case), method=method, baseline=case.actions)
    truth = true_returns(system, case)
    best = max(truth.values())
    assert best - truth[tuple(answer["actions"])] <= answer["regret"]
    assert answer["proved_optimal"] == (answer["regret"] == 0)
    if answer["could_be_optimal_complete"]:
        optimal = {u for u in truth if truth[u] == best}
        assert optimal <= {tuple(entry["actions"]) for entry in answer["could_be_optimal"]}
    for entry in [*answer["ranking"], answer["baseline"]]:
        value = truth[tuple(entry["actions"])]
        assert entry["lower_bound"] <= value <= entry["upper_bound"]
        if entry.get("versus_baseline", "cannot_tell") != "cannot_tell":
            assert (entry["versus_baseline"] == "better") == (value > truth[tuple(case.actions)])
    assert is_valid(answer["upper_certificate"], request_of(case))


def test_dense_data_prove_the_true_optimum():
    rng = np.random.default_rng(0)
    system = wave(rng, 1, actions=3)
    case = case_on(system, rng, 3000, [0] * 6)
    answer, truth = ask("best-sequence", question(case), upper=True), true_returns(system, case)
    assert answer["proved_optimal"]
    assert answer["could_be_optimal_complete"]
    assert [tuple(e["actions"]) for e in answer["could_be_optimal"]] == [max(truth, key=truth.get)]


def test_a_comparison_gives_each_verdict():
    rng = np.random.default_rng(0)
    system = wave(rng, 2)
    case = case_on(system, rng, 400, [0] * 3)
    truth = true_returns(system, case)
    best, worst = max(truth, key=truth.get), min(truth, key=truth.get)
    for actions, baseline, verdict in [
        (best, worst, "better"),
        (worst, best, "worse"),
        (best, best, "cannot_tell"),
    ]:
        answer = ask("compare", request_of(case), actions=actions, baseline=baseline)
        assert answer["verdict"] == verdict
        difference = truth[actions] - truth[baseline]
        assert answer["least_difference"] <= difference <= answer["greatest_difference"]
        assert is_valid(answer["baseline"]["upper_certificate"], request_of(case))


def transitions_to_decide(seed, guided, most=300):
    """How many new transitions it takes to prove the best of eight sequences optimal."""
    rng = np.random.default_rng(seed)
    system = wave(rng, 2)
    request = question(case_on(system, rng, 10, [0] * 3), method="lagrangian")
    for added in range(most):
        if guided:
            answer = ask("next-measurements", request, count=1)
        else:
            answer = ask("best-sequence", request, upper=True, top=1)
        if answer["proved_optimal"]:
            return added
        pick = (
            answer["measurements"][0] if guided else {"state": rng.random(2), "action": added % 2}
        )
        x, u = np.array([pick["state"]]), pick["action"]
        row = np.column_stack([x, system.dynamics(x, u), system.reward(x, u)])
        request["transitions"] += transitions(row, [u])
    return most


@pytest.mark.slow
def test_suggested_measurements_decide_with_at_most_half_the_transitions():
    guided, uniform = (
        np.median([transitions_to_decide(seed, is_guided) for seed in range(9)])
        for is_guided in (True, False)
    )
    assert 0 < guided <= uniform / 2
