import itertools

import numpy as np
import pytest
from scipy.spatial import KDTree

from tests.helpers import ask, case_on, request_of, without
from tests.systems import PAPER_START, paper, paper_grid, wave


def over_unit_box(request, d, **more):
    box = {"low": [0] * d, "high": [1] * d}
    return ask("dispersion", without(request, "initial_state", "actions"), box=box, **more)


def test_the_papers_grid_is_emptiest_at_the_origin():
    answer = over_unit_box(paper().request(*paper_grid(5), PAPER_START), 2)
    assert answer["status"] == "solved"
    assert answer["dispersion"]["low"] <= 2**0.5 / 5 <= answer["dispersion"]["high"]
    assert answer["dispersion"]["high"] - answer["dispersion"]["low"] < 1e-6
    assert answer["by_action"][0]["state"] == [0, 0]


@pytest.mark.parametrize("d", [1, 2, 3, 5])
def test_no_point_is_emptier_and_no_bound_misses_by_more_than_the_worst_gap(d):
    rng = np.random.default_rng(d)
    system = wave(rng, d)
    case = case_on(system, rng, 60, [0], discount=0.9, noise=0.01)
    answer = over_unit_box(request_of(case), d, horizon=3)
    for action, found in enumerate(answer["by_action"]):
        tree, bracket = KDTree(case.table[case.labels == action, :d]), found["dispersion"]
        assert tree.query(rng.random((50_000, d)))[0].max() <= bracket["high"]
        assert bracket["high"] * (1 - 1e-5) <= bracket["low"] <= tree.query(found["state"])[0]
    for actions in itertools.product([0, 1], repeat=3):
        bound = ask("bounds/cgrl", request_of(case), actions=actions)["lower_bound"]
        assert system.true_return(case.start, actions, 0.9) - bound <= answer["worst_gap"]
