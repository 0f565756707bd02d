"""Values computed from the definitions by general solvers, asked over HTTP."""

import pytest

from tests.helpers import METHODS, REFERENCE, without
from tests.systems import PAPER_START, paper, paper_grid

CASES = [
    pytest.param(case, method, id=f"{case['name']}: {method}")
    for case in REFERENCE
    for method in METHODS
    if method in case["expected"]
]


def post(server, path, request):
    response = server.post(f"/v1/{path}", json=request)
    assert response.status_code == 200, response.text
    return response.json()


@pytest.mark.parametrize(("case", "method"), CASES)
def test_reference_value_is_reached_and_certified(server, case, method):
    answer = post(server, f"bounds/{method}", case["request"])
    assert answer["status"] == "solved"
    assert answer["lower_bound"] == pytest.approx(case["expected"][method], abs=case["within"])
    assert answer["lower_bound"] <= case["expected"].get("true_return", float("inf"))
    assert answer["certificate"]["lower_bound"] == answer["lower_bound"]
    check = {"transitions": case["request"]["transitions"], "certificate": answer["certificate"]}
    assert post(server, "certificates/verify", check)["valid"]


@pytest.mark.parametrize("case", REFERENCE, ids=lambda case: case["name"])
def test_default_bound_is_the_tightest_and_repeats(server, case):
    answer, expected = post(server, "bounds", case["request"]), case["expected"]
    assert answer["lower_bound"] >= expected.get("exact", expected["lagrangian"]) - case["within"]
    assert answer["lower_bound"] <= expected.get("true_return", float("inf"))
    assert post(server, "bounds", case["request"]) == answer


@pytest.mark.parametrize("size", range(2, 16))
def test_lagrangian_finds_the_true_return_on_the_papers_grids(server, size):
    request = paper().request(*paper_grid(size), PAPER_START, actions=[1, 0])
    bound = post(server, "bounds/lagrangian", request)["lower_bound"]
    assert 2.93712 - 1e-5 <= bound <= paper().true_return(PAPER_START, [1, 0])

    best = post(server, "best-sequence", without(request, "actions"))
    assert (best["actions"], best["ties"]) == ([1, 0], [[1, 1]])
    assert [entry["rank"] for entry in best["ranking"]] == [1, 1, 3, 3]
