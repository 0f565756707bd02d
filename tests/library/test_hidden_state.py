"""Every question about a model or episodes."""

import numpy as np
import pytest

import cautio
from tests.helpers import ROOT

TIGER, HEARD = ROOT / "examples/tiger.POMDP", [("listen", "hear-left")]
CELLS = np.eye(8)
CORRIDOR = {
    "states": 8,
    "actions": ["left", "right"],
    "discount": 0.9,
    "transitions": [CELLS[(np.arange(8) + step).clip(0, 7)] for step in (-1, 1)],
    "rewards": [CELLS[7], CELLS[7]],
}


def test_a_plan_is_evaluated_simulated_and_followed(calls):
    tiger = calls.read_model(TIGER)
    plan = calls.plan(tiger)
    assert (type(tiger), type(plan)) == (cautio.Model, cautio.Plan)
    assert 19.37 < plan.lower_bound <= plan.upper_bound < 19.38
    assert calls.evaluate(tiger, plan.policy).upper_bound >= plan.lower_bound
    assert calls.simulate(tiger, plan.policy, episodes=5000).mean == pytest.approx(19.37, abs=2)
    assert calls.act(plan.policy, HEARD * 2).action == "open-right"
    assert tiger.act(plan.policy, HEARD).action == "listen"
    assert calls.compress(tiger, 2).lower_bound <= plan.upper_bound
    assert calls.policy_gradient(tiger, representation="controller").value <= plan.upper_bound


def test_a_path_stands_for_its_model(calls):
    assert calls.psr(TIGER).dimension == 2
    assert calls.predict(str(TIGER), HEARD, [HEARD]).probabilities == [pytest.approx(0.745)]


def test_learning_from_episodes(calls):
    actions = np.random.default_rng(0).choice(["stay", "go"], 400)
    steps = {"episode": np.arange(400) // 4, "observation": ["dark"] * 400}
    tried = calls.read_episodes(
        steps | {"action": actions, "reward": (actions == "go") * 1, "probability": [0.5] * 400},
        observes_first=False,
    )
    learned = calls.policy_gradient(tried)
    assert learned.estimated_value > learned.logged_value
    shown = calls.read_episodes(steps | {"action": ["go"] * 400}, observes_first=False)
    policy = calls.imitate(shown).policy
    assert calls.act(policy).action == "go"
    assert not calls.departures(shown, policy).departures


def test_learning_in_an_mdp(calls):
    corridor = calls.read_model(CORRIDOR)
    shown = calls.read_episodes({"state": range(2, 5), "action": ["right"] * 3}, model=corridor)
    weights = calls.inverse_reinforcement(corridor, shown, CELLS[[0, 7]]).weights
    assert weights[1] > weights[0]
    assert corridor.act(calls.transfer(corridor, shown).policy, state=3).action == "right"
    assert calls.minimise(corridor).value == pytest.approx(corridor.plan().lower_bound, abs=0.01)
    assert np.shape(calls.soft_homomorphism(corridor, corridor).weights) == (8, 8)
    assert len(calls.reward_features(corridor, CELLS[[7]]).features) > 1
