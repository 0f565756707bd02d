from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from cautio.errors import ContradictionError
from tests import peers
from tests.helpers import ask, case_on, is_valid, request_of
from tests.systems import paper, wave


def refusal(request, **changes):
    with pytest.raises(ContradictionError) as raised:
        ask("bounds/cgrl", request, **changes)
    return raised.value.facts


def steepest(case, columns):
    d = len(case.start)
    by_action = (case.table[case.labels == action] for action in (0, 1))
    return max((pdist(rows[:, columns]) / pdist(rows[:, :d])).max() for rows in by_action)


@pytest.mark.parametrize(
    ("d", "rows"), [(1, 5), (2, 200), (1, 1500), (2, 2000), (4, 2000), (9, 300)]
)
@pytest.mark.parametrize("name", ["dynamics", "reward"])
def test_a_contradiction_names_the_pair_and_the_least_that_would_fit(d, rows, name):
    rng = np.random.default_rng(d)
    case = case_on(wave(rng, d), rng, rows, [0])
    columns = slice(d, -1) if name == "dynamics" else slice(-1, None)
    least, request = steepest(case, columns), request_of(case)
    request["lipschitz"][name] = 0.8 * least
    facts = refusal(request)
    assert facts["field"] == f"lipschitz.{name}"
    assert least - 1e-8 <= facts["smallest_constant"] <= least * (1 + 2e-5)
    first, second = case.table[facts["rows"]]
    assert set(case.labels[facts["rows"]]) == {facts["action"]}
    slope = np.linalg.norm((first - second)[columns]) / np.linalg.norm((first - second)[:d])
    assert slope == pytest.approx(least)
    excess = peers.audit(case.table, case.labels, *request["lipschitz"].values()).max()
    assert facts["smallest_tolerance"] == pytest.approx(excess / 2, rel=2e-5)

    fitting = request["lipschitz"] | {name: facts["smallest_constant"]}
    for changes in ({"lipschitz": fitting}, {"tolerance": {name: facts["smallest_tolerance"]}}):
        assert is_valid(ask("bounds", request | changes, actions=[0, 1])["certificate"], request)


@pytest.mark.parametrize("seed", range(20))
def test_one_slightly_wrong_row_among_many_is_found(seed):
    rng = np.random.default_rng(seed)
    case = case_on(paper(1 + seed % 3), rng, 1500, [0])
    row = int(rng.integers(len(case.table)))
    case.table[row, len(case.start)] += 1e-9
    assert row in refusal(request_of(case))["rows"]


def test_no_constant_fits_two_outcomes_of_one_state():
    rng = np.random.default_rng(0)
    request = request_of(case_on(wave(rng, 2), rng, 10, [0]))
    request["transitions"].append(request["transitions"][13] | {"reward": 7})
    facts = refusal(request)
    assert (facts["rows"], facts["action"], facts["smallest_constant"]) == ([13, 20], 1, None)


SAVED = {
    "float64": lambda x: x,
    "15 digits": np.vectorize(lambda x: float(f"{x:.15g}")),
    "float32": lambda x: x.astype(np.float32).astype(float),
    "float32, shortest text": np.vectorize(lambda x: float(str(np.float32(x)))),
    "float32, 9 digits": np.vectorize(lambda x: float(f"{np.float32(x):.9g}")),
    "float32, 15 digits": np.vectorize(lambda x: float(f"{np.float32(x):.15g}")),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize(
    ("d", "rows", "offset"), [(1, 30, 0), (2, 1000, 0), (2, 50, 1000), (6, 50, -3)]
)
def test_rounding_alone_passes_and_never_makes_a_bound_false(form, d, rows, offset):
    rng, system = np.random.default_rng(rows), paper(d)
    table, labels = system.log(rng, rows, states=offset + rng.random((rows, d)))
    case = peers.Case(
        SAVED[form](table), labels, 1.0, system.l_r, table[:9, :d].mean(axis=0), [1, 0]
    )
    answer = ask("bounds", request_of(case), upper=True)
    assert answer["lower_bound"] <= system.true_return(case.start, [1, 0]) <= answer["upper_bound"]
    assert is_valid(answer["certificate"], request_of(case))


def test_float32_states_beside_float64_rewards_pass():
    rng = np.random.default_rng(0)
    case = case_on(paper(), rng, 300, [1, 0])
    case.table[:, :-1] = case.table[:, :-1].astype(np.float32)
    assert ask("bounds", request_of(case))["lower_bound"] <= paper().true_return(case.start, [1, 0])


def test_round_numbers_are_not_taken_for_float32():
    case = case_on(paper(1), np.random.default_rng(0), 1, [0, 0])
    exact = replace(
        case, table=np.array([[1e6 + 1] * 3, [1e6 + 2.5] * 3]), start=np.array([1e6 + 1])
    )
    assert ask("bounds", request_of(exact))["lower_bound"] == pytest.approx(2e6 + 2, abs=1e-6)


def one_step(rows, start, **more):
    table = np.array(rows, float)
    case = peers.Case(table, np.zeros(len(table), int), 1.0, 1.0, [start], [0])
    return ask("bounds", request_of(case), **more)["lower_bound"]


def test_large_counts_are_not_taken_for_float32():
    assert one_step([[5_000_001 + i] * 2 + [i] for i in range(4)], 5_000_002) > 1 - 1e-6


def test_a_float32_log_keeps_its_allowance_when_a_float64_row_joins_it():
    rows = [np.float32([x, x + 0.31416, x]) for x in (0.1, 0.2, 0.7, 0.9)]
    assert one_step([*rows, [1 / 3, 1 / 3 + 0.31416, 1 / 3]], 0.1) <= 0.1


def test_precision_can_be_stated_where_the_digits_do_not_show_it():
    rows = [[9.090253, 9.404412, 9.21371], [8.677492, 8.991652, 8.800948]]
    assert one_step(rows, 9.090253, precision="float32") < 9.21371 - 1e-6
    assert one_step([[0, 0, 0], [123456.78, 0, 0]], 0, precision="float64") > -1e-8
