"""Whatever a solver proposes, only what is proved is reported."""

import numpy as np
import pytest

from cautio.errors import ContradictionError
from cautio.lipschitz import methods, scs
from cautio.lipschitz.problem import LAGRANGIAN, REDUCED_ACCURACY, TRUST_REGION
from tests.helpers import REFERENCE, ask, is_valid

CASE = next(case for case in REFERENCE if case["name"] == "wave horizon=5 seed=3")
REQUEST, EXPECTED = CASE["request"], CASE["expected"]


def test_scs_is_the_second_try_when_the_fast_solver_leaves_a_gap(monkeypatch):
    prove = methods.prove

    def faltering(problem, method, effort):
        assert method == LAGRANGIAN
        return prove(problem, TRUST_REGION, effort)._replace(
            status=REDUCED_ACCURACY, is_settled=False
        )

    monkeypatch.setattr(methods, "prove", faltering)
    answer = ask("bounds/lagrangian", REQUEST)
    assert answer["status"] == "solved"
    assert answer["lower_bound"] == pytest.approx(EXPECTED["lagrangian"], abs=1e-5)
    monkeypatch.undo()
    assert is_valid(answer["certificate"], REQUEST)


@pytest.mark.parametrize("error", [1e-3, 0.1, 10.0, 1e6])
def test_a_wrong_solution_gives_a_true_bound_and_says_that_it_fell_short(monkeypatch, error):
    minimise, rng = scs._minimise, np.random.default_rng(0)

    def wrong(*arguments):
        solution = minimise(*arguments)
        factors = 1 + error * rng.uniform(-1, 1, len(solution.multipliers))
        return solution._replace(multipliers=solution.multipliers * factors)

    monkeypatch.setattr(scs, "_minimise", wrong)
    answer = ask("bounds/lagrangian", REQUEST, solver="scs")
    assert answer["status"] == "reduced_accuracy"
    assert EXPECTED["trust-region"] - 1e-9 <= answer["lower_bound"] < EXPECTED["lagrangian"]
    assert is_valid(answer["certificate"], REQUEST)


def triangle(tolerance):
    """Three successors of one state. They fit in pairs from 0.87, and together only from 1."""
    angles = np.arange(3) * 2 * np.pi / 3
    rows = [
        {"state": [0, 0], "action": 0, "reward": 0, "next_state": [np.cos(a), np.sin(a)]}
        for a in angles
    ]
    return {
        "transitions": rows,
        "lipschitz": {"dynamics": 1, "reward": 1},
        "tolerance": {"dynamics": tolerance},
        "initial_state": [0, 0],
        "actions": [0, 0],
    }


@pytest.mark.parametrize("tolerance", [0.9, 0.99, 0.9999])
@pytest.mark.parametrize(
    ("path", "options"),
    [("bounds", {}), ("bounds/lagrangian", {}), ("bounds/lagrangian", {"solver": "scs"})],
)
def test_rows_that_fit_only_in_pairs_are_a_contradiction(path, options, tolerance):
    with pytest.raises(ContradictionError, match="No trajectory"):
        ask(path, triangle(tolerance), **options)
    assert ask(path, triangle(1.001), **options)["lower_bound"] <= 0
