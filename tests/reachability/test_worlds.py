"""No method gives a false bound, whatever is wrong with the log, if the assumptions are true."""

import itertools

import numpy as np
import pytest

from cautio import checker
from tests.helpers import ask
from tests.worlds import World

PATHS = ["bounds/cgrl", "bounds/trust-region", "bounds/lagrangian", "bounds/curvature", "bounds"]


def assert_true(world, z, answer):
    for _ in range(5):
        total, states = world.run(z, answer["actions"])
        assert answer["lower_bound"] <= total <= answer["upper_bound"]
        for state, step in zip(states, answer["steps"], strict=False):
            if box := step["enclosure"]:
                # The test's own change of units rounds too.
                slack = 1e-13 * (abs(state) + world.scale)
                assert ((box["low"] <= state + slack) & (state - slack <= box["high"])).all()
                apart = np.linalg.norm((state - box["centre"]) / world.scale)
                assert apart <= box["radius"] + 1e-12


def assert_certified(answer, dataset):
    """The checker accepts each claim, and nothing much higher: it proves the same."""
    width = answer["upper_bound"] - answer["lower_bound"]
    for name, side, sign in (
        ("certificate", "lower_bound", 1),
        ("upper_certificate", "upper_bound", -1),
    ):
        assert answer[name][side] == answer[side]
        assert ask("certificates/verify", {"dataset": dataset}, certificate=answer[name])["valid"]
        forged = answer[name] | {side: answer[side] + sign * (1e-4 * width + 1e-6)}
        assert "the proof gives only" in checker.verify(forged).reason
    assert sum(step["contribution"] for step in answer["steps"]) == pytest.approx(
        answer["lower_bound"], abs=1e-9
    )


@pytest.mark.parametrize("seed", range(120))
def test_every_method_is_true_certified_and_in_order(seed):
    world = World(seed)
    z, seen = world.start()
    actions = world.rng.integers(2, size=world.rng.choice([1, 2, 4, 7])).tolist()
    request = world.request() | {"initial_state": seen, "actions": actions, "upper": True}
    answers = {path: ask(path, request) for path in PATHS}
    for answer in answers.values():
        assert_true(world, z, answer)
        assert_certified(answer, request["dataset"])
    cgrl, trust_region, lagrangian, curvature, tightest = (
        a["lower_bound"] + 1e-9 for a in answers.values()
    )
    assert min(lagrangian, curvature) + 1e-9 >= trust_region
    assert tightest + 1e-6 >= max(lagrangian, curvature)
    assert trust_region + 1e-9 >= cgrl or world.edge or world.reward_kind == "known"


@pytest.mark.parametrize("seed", range(200, 230))
def test_the_best_sequence_is_the_best_of_all_bounds_and_its_regret_is_true(seed):
    world = World(seed, rows=200)
    z, seen = world.start(0.8)
    request, method = (
        world.request() | {"initial_state": seen},
        [None, "curvature", "lagrangian"][seed % 3],
    )
    answer = ask("best-sequence", request, horizon=3, upper=True, method=method, top=3)
    path, sequences = (
        f"bounds/{method}" if method else "bounds",
        list(itertools.product((0, 1), repeat=3)),
    )
    bounds = sorted((ask(path, request, actions=u)["lower_bound"] for u in sequences), reverse=True)
    assert [entry["lower_bound"] for entry in answer["ranking"]] == pytest.approx(
        bounds[:3], abs=1e-4
    )
    assert_true(world, z, answer)
    assert_certified(answer, request["dataset"])
    best = max(
        world.run(z, actions)[0] for actions in sequences if list(actions) != answer["actions"]
    )
    assert best - answer["lower_bound"] <= answer["regret"]


@pytest.mark.parametrize("seed", range(300, 330))
@pytest.mark.parametrize("method", ["cgrl", "trust-region", "lagrangian"])
def test_pruning_by_first_order_tables_loses_no_sequence_when_actions_differ(seed, method):
    world = World(seed, rows=40, edge=None, reward="kinked", own=True, height=0.3, d=2)
    request = world.request() | {"initial_state": world.start(0.8)[1]}
    answer = ask("best-sequence", request, horizon=7, method=method, top=1)
    if seed % 5 == 0 or method != "lagrangian":
        every = ask("best-sequence", request, horizon=7, method=method, top=128)["ranking"]
        assert len(every) == 128
        assert answer["lower_bound"] == pytest.approx(every[0]["lower_bound"], abs=1e-4)
    assert answer["search"]["proved_best"]


@pytest.mark.parametrize("seed", range(400, 430))
def test_exact_closes_with_a_known_reward_and_an_initial_ball(seed):
    world = World(seed, edge=None, reward=["known", "kinked"][seed % 2], rows=30, d=2)
    (z, seen), radius = world.start(0.8), 0.1
    request = world.request() | {"initial_state": seen, "initial_radius": radius, "upper": True}
    answer = ask("bounds/exact", request, actions=[0, 1])
    assert answer["status"] == answer["upper_status"] == "solved"
    assert answer["gap"] <= 1e-4
    first = np.array(answer["witness"]["states"][0])
    assert np.linalg.norm((first - seen) / world.scale) <= radius + 1e-9
    for _ in range(20):
        assert_true(world, z + world.rng.uniform(-0.06, 0.06, 2), answer)
    assert_certified(answer, request["dataset"])
    by_scs = ask("bounds/lagrangian", request, actions=[0, 1], solver="scs")["lower_bound"]
    assert by_scs == pytest.approx(
        ask("bounds/lagrangian", request, actions=[0, 1])["lower_bound"], abs=1e-3
    )
