import itertools
import resource
import time

import numpy as np
import pytest

from tests import peers
from tests.helpers import ask, case_on, is_valid, random_case, request_of
from tests.systems import wave


def wave_case(seed, d, rows, actions):
    rng = np.random.default_rng(seed)
    return case_on(wave(rng, d), rng, rows, actions)


def above_the_lagrangian(d, rows, actions, count):
    """The first seeded cases in which branching gains something."""
    for seed in itertools.count():
        case = wave_case(seed, d, rows, actions)
        bounds = [
            ask(path, request_of(case))["lower_bound"] for path in ("bounds/lagrangian", "bounds")
        ]
        if bounds[1] > bounds[0] + 1e-4:
            yield case
            if (count := count - 1) == 0:
                return


@pytest.mark.parametrize("d", range(1, 7))
def test_two_step_value_agrees_with_scip(d):
    plain = [wave_case(seed, d, 12, [0, seed % 2]) for seed in range(2)]
    for case in [*plain, *above_the_lagrangian(d, 8 + 4 * d, [0, 1], 4 if d < 5 else 2)]:
        answer, (low, high) = ask("bounds/exact", request_of(case)), peers.scip(case, 10)
        assert answer["status"] == "solved"
        assert low - 1e-5 <= answer["lower_bound"] <= high + 1e-5
        assert high - low < 1e-5 or d > 4


def test_three_steps_of_one_action_hold_scips_value():
    repeats = 0
    for seed in range(40):
        case = wave_case(seed, 1 + seed % 2, 3, [0, 0, 0])
        answer, (low, high) = ask("bounds/exact", request_of(case)), peers.scip(case, 10)
        assert answer["lower_bound"] <= high + 1e-5
        assert answer["witness"]["value"] >= low - 1e-5
        assert answer["gap"] < 1e-5
        assert is_valid(answer["certificate"], request_of(case))
        repeats += any(
            node.get("repeats") for node in answer["certificate"]["proof"].get("nodes", [])
        )
    assert repeats >= 2


@pytest.mark.parametrize("seed", range(80))
def test_witnesses_obey_every_rule(seed):
    _, case = random_case(seed)
    answer = ask("bounds", request_of(case), upper=True)
    for prefix, side in (("", "lower_bound"), ("upper_", "upper_bound")):
        witness = answer[f"{prefix}witness"]
        breach = peers.worst_breach(case, witness["states"], witness["rewards"])
        assert breach <= witness["slack"] + 1e-11 <= 1e-6
        total = case.discount ** np.arange(len(case.actions)) @ witness["rewards"]
        assert total == pytest.approx(witness["value"], abs=1e-12)
        assert answer[f"{prefix}gap"] == pytest.approx(abs(total - answer[side]), abs=1e-6)


def many_corners(d):
    """The next state is confined to a near-cube, and the reward is lowest at its 2^d corners."""
    rng = np.random.default_rng(0)
    points = np.vstack([np.eye(d), -np.eye(d)]) @ np.linalg.qr(rng.normal(size=(d, d)))[0] * 10
    states = points * rng.uniform(1.0100, 1.0101, (2 * d, 1))
    table = np.vstack([np.column_stack([states, points, np.zeros(2 * d)]), np.zeros(2 * d + 1)])
    return peers.Case(table, np.array([0] * 2 * d + [1]), 1.0, 1.0, np.zeros(d), [0, 1])


@pytest.mark.slow
def test_a_hard_case_stops_at_its_time_limit_with_a_true_bracket():
    case, memory = many_corners(20), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    began = time.process_time()
    unhurried = ask("bounds/exact", request_of(case), time_limit=600)
    answer = ask("bounds/exact", request_of(case), time_limit=(time.process_time() - began) / 5)
    assert answer["status"] == "time_limit"
    witness = answer["witness"]
    assert peers.worst_breach(case, witness["states"], witness["rewards"]) < 1e-6
    assert answer["lower_bound"] < witness["value"]
    assert witness["rewards"][1] == pytest.approx(-0.1 * 20**0.5, rel=0.15)
    assert is_valid(answer["certificate"], request_of(case))

    assert unhurried["status"] == "size_limit"
    assert answer["lower_bound"] <= unhurried["lower_bound"] < witness["value"]
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - memory < 300_000


def test_the_shortest_time_limit_still_gives_a_bracket():
    case = wave_case(0, 3, 50, [0, 1, 0, 1])
    answer = ask("bounds/exact", request_of(case), time_limit=1e-9)
    assert answer["status"] == "time_limit"
    assert answer["lower_bound"] == pytest.approx(peers.trust_region(case))
    assert (
        peers.worst_breach(case, answer["witness"]["states"], answer["witness"]["rewards"]) < 1e-6
    )


def test_a_wide_gap_is_accepted_with_a_smaller_tree():
    request = request_of(next(above_the_lagrangian(3, 30, [0, 1, 1], 1)))
    loose, tight = ask("bounds/exact", request, gap=0.01), ask("bounds/exact", request)
    assert tight["gap"] < loose["gap"] <= 0.01
    assert len(loose["certificate"]["proof"]["nodes"]) < len(tight["certificate"]["proof"]["nodes"])
