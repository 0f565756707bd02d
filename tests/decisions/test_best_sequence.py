import itertools

import numpy as np
import pytest

from tests.helpers import METHODS, ask, case_on, is_valid, random_case, request_of, without
from tests.systems import paper, wave


def question(case, **more):
    return without(request_of(case), "actions") | {"horizon": len(case.actions)} | more


def exhaustive(case, method, actions=2):
    path = "bounds" if method == "exact" else f"bounds/{method}"
    return {
        sequence: ask(path, request_of(case), actions=sequence)["lower_bound"]
        for sequence in itertools.product(range(actions), repeat=len(case.actions))
    }


def assert_ranks_like(answer, values, top):
    bounds = [entry["lower_bound"] for entry in answer["ranking"]]
    assert bounds == sorted(bounds, reverse=True)
    assert bounds == pytest.approx(sorted(values.values(), reverse=True)[:top], abs=1e-5)
    own = [values[tuple(entry["actions"])] for entry in answer["ranking"]]
    assert bounds == pytest.approx(own, abs=1e-5)
    assert len({tuple(entry["actions"]) for entry in answer["ranking"]}) == len(bounds)
    assert (answer["actions"], answer["lower_bound"]) == (
        answer["ranking"][0]["actions"],
        bounds[0],
    )


@pytest.mark.parametrize("method", METHODS)
def test_every_pair_is_ranked(method):
    rng = np.random.default_rng(0)
    case = case_on(wave(rng, 2, actions=5), rng, 20, [0, 0])
    answer = ask("best-sequence", without(question(case), "horizon"), method=method)
    assert_ranks_like(answer, exhaustive(case, method, 5), 25)
    assert answer["certificate"]["question"]["actions"] == answer["actions"]
    assert is_valid(answer["certificate"], request_of(case))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(24))
def test_the_search_equals_exhaustive_search(seed, method):
    _, case = random_case(seed, horizon=1 + seed % 3 if method == "exact" else 3 + seed % 5)
    top = 1 + seed % 4
    answer = ask("best-sequence", question(case), method=method, top=top)
    assert_ranks_like(answer, exhaustive(case, method), top)
    assert answer["search"]["proved_best"] or answer["status"] != "solved"


@pytest.mark.parametrize("noise", [0.0, 0.01])
def test_the_pruned_exact_search_equals_exhaustive_search(noise):
    rng = np.random.default_rng(3)
    case = case_on(wave(rng, 1, actions=3, l_f=0.6), rng, 12, [0] * 4, noise=noise)
    answer = ask("best-sequence", question(case), top=3)
    assert_ranks_like(answer, exhaustive(case, "exact", 3), 3)
    assert answer["search"]["sequences_bounded"] < 81


def test_the_best_of_3_to_the_8_is_proved_with_few_solves():
    rng = np.random.default_rng(0)
    case = case_on(wave(rng, 2, actions=3), rng, 500, [0] * 8)
    search = ask("best-sequence", question(case), method="lagrangian", top=1)["search"]
    assert search["proved_best"]
    assert search["sequences_bounded"] <= 3**8 / 20


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("horizon", [2, 40])
def test_ties_go_to_the_first_in_action_order_whatever_the_row_order(method, horizon):
    rows = [
        {"state": [0.1], "action": u, "reward": 1, "next_state": [0.1]} for u in ("b", 10, "a", 9)
    ]
    request = {
        "lipschitz": {"dynamics": 0.5, "reward": 1},
        "initial_state": [0.1],
        "method": method,
    }
    for ordered in (rows, rows[::-1]):
        answer = ask("best-sequence", request, transitions=ordered, horizon=horizon)
        assert answer["actions"] == [9] * horizon
        assert answer["search"]["proved_best"]
        assert {entry["rank"] for entry in answer["ranking"]} == {1}
    if horizon == 2:
        assert answer["ties"][:4] == [[9, 10], [9, "a"], [9, "b"], [10, 9]]


def test_a_search_cut_short_says_how_far_off_it_can_be():
    rng = np.random.default_rng(1)
    case = case_on(wave(rng, 3), rng, 15, [0] * 9)
    answer = ask("best-sequence", question(case), method="lagrangian", time_limit=1e-9)
    assert answer["search"]["status"] == "time_limit"
    assert not answer["search"]["proved_best"]
    assert is_valid(answer["certificate"], request_of(case))
    gap = answer["search"]["gap"]
    assert (
        gap is None or max(exhaustive(case, "lagrangian").values()) <= answer["lower_bound"] + gap
    )


def test_a_long_search_repeats_and_beats_cgrl():
    rng = np.random.default_rng(2)
    case = case_on(wave(rng, 3, actions=3), rng, 100, [0] * 30)
    answer = ask("best-sequence", question(case))
    assert answer["search"]["status"] == "effort_limit"
    assert answer == ask("best-sequence", question(case))
    cautious = ask("best-sequence", question(case), method="cgrl")
    assert cautious["search"]["proved_best"]
    assert answer["lower_bound"] > cautious["lower_bound"]


@pytest.mark.parametrize("horizon", [2, 4])
def test_a_batch_equals_its_single_questions(horizon):
    rng = np.random.default_rng(0)
    request = question(case_on(wave(rng, 2), rng, 60, [0] * horizon))
    starts, batch = rng.random((30, 2)).tolist(), without(request, "initial_state")
    plain = ask("best-sequence/batch", batch, initial_states=starts)["results"]
    full = ask("best-sequence/batch", batch, initial_states=starts, certificates=True)["results"]
    for start, bare, certified in zip(starts, plain, full, strict=True):
        alone = ask("best-sequence", request, initial_state=start)
        assert bare["actions"] == certified["actions"] == alone["actions"]
        assert bare["lower_bound"] == certified["lower_bound"] == alone["lower_bound"]
        assert "certificate" not in bare
        assert is_valid(certified["certificate"], request)


@pytest.mark.parametrize("method", ["cgrl", "exact"])
def test_slow_tables_and_seeds_leave_time_for_an_answer(method):
    case = case_on(paper(3), np.random.default_rng(0), 1500, [0] * 30)
    answer = ask("best-sequence", question(case), method=method, top=500, time_limit=2)
    assert answer["lower_bound"] <= paper(3).true_return(case.start, answer["actions"])
    assert is_valid(answer["certificate"], request_of(case))
