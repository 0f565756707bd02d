import numpy as np
import pytest
from scipy.spatial.distance import pdist

from tests.helpers import ask
from tests.systems import transitions, wave


def diagnosed(table, labels, **more):
    return ask("diagnostics", {"transitions": transitions(table, labels)}, **more)


@pytest.mark.parametrize("d", [1, 2, 4])
def test_constants_and_the_trade_off_equal_all_pairs(d):
    rng = np.random.default_rng(d)
    table, labels = wave(rng, d).log(rng, 600)
    answer = diagnosed(table, labels)
    assert "lower limits" in answer["note"]
    for name, columns in (("dynamics", slice(d, -1)), ("reward", slice(-1, None))):
        found = answer[name]
        pairs = [
            (pdist(table[labels == u, columns]), pdist(table[labels == u, :d])) for u in (0, 1)
        ]
        for entry, (change, apart) in zip(found["by_action"], pairs, strict=True):
            assert entry["smallest_constant"] == pytest.approx((change / apart).max(), rel=2e-5)
            step = np.subtract(*table[entry["rows"]])
            slope = np.linalg.norm(step[columns]) / np.linalg.norm(step[:d])
            assert slope == pytest.approx(entry["smallest_constant"], rel=2e-5)
        for point in found["trade_off"]:
            least = max(
                ((change - 2 * point["tolerance"]) / apart).max() for change, apart in pairs
            )
            assert point["smallest_constant"] == pytest.approx(max(least, 0), rel=2e-5)
        assert (found["complete"], found["suggests_jump"]) == (True, False)
        assert found["conflicting_duplicates"] == 0


def test_a_jump_shows_as_growth():
    rng = np.random.default_rng(0)
    table, labels = wave(rng, 2).log(rng, 3000)
    table[:, 2] += table[:, 0] > 0.5
    answer = diagnosed(table, labels)
    assert (answer["dynamics"]["suggests_jump"], answer["reward"]["suggests_jump"]) == (True, False)
    growth = [point["smallest_constant"] for point in answer["dynamics"]["growth"]]
    assert growth == sorted(growth)


def test_conflicting_duplicates_are_named():
    table = np.array([[0, 0, 0], [1, 1, 1], [0, 0, 0], [1, 1.5, 1], [1, 9, 9.0]])
    answer = diagnosed(table, [0, 0, 0, 0, 1])
    assert answer["dynamics"]["worst_conflicts"] == [
        {"action": 0, "rows": [1, 3], "difference": 0.5}
    ]
    assert answer["dynamics"]["smallest_constant"] is None
    assert answer["reward"]["conflicting_duplicates"] == 0


def test_diagnostics_cut_short_say_so():
    rng = np.random.default_rng(0)
    answer = diagnosed(*wave(rng, 6).log(rng, 8000), time_limit=1e-9)["dynamics"]
    assert not answer["complete"]
    assert 0 < answer["smallest_constant"] <= 0.9
