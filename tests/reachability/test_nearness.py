"""max_distance_to_data: a step counts only near the logged states of its own action."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from cautio.errors import LeavesRegionError
from tests.helpers import METHODS, ask, refusal, stored, without

RANGE = {"low": -50, "high": 10}


def is_valid(certificate, request):
    data = {"dataset": request["dataset"]}
    return ask("certificates/verify", data, certificate=certificate)["valid"]


def line(**columns):
    """Action 0 moves right by 1 and was logged on [0, 3]. Action 1 stays, on [0, 1] and [2, 9]."""
    moving = np.arange(61) / 20
    x = np.concatenate([moving, np.arange(21) / 20, np.arange(40, 181) / 20])
    actions = (np.arange(len(x)) >= len(moving)) * 1
    log = {"obs": x[:, None], "next_obs": (x + 1 - actions)[:, None], "actions": actions}
    log |= {"rewards": x} | {name: make(x) for name, make in columns.items()}
    return {
        "dataset": stored(log),
        "lipschitz": {"dynamics": 1, "reward": 1},
        "curvature": {"dynamics": 0, "reward": 0},
        "max_distance_to_data": 0.1,
        "initial_state": [0.5],
        "upper": True,
    }


@pytest.mark.parametrize("method", [*METHODS, "curvature", None])
@pytest.mark.parametrize("region", [None, {"low": [0], "high": [20]}])
@pytest.mark.parametrize(
    ("actions", "counted"), [([0, 0, 0, 1], 4), ([0, 0, 0, 0, 1], 3), ([0, 1, 0], 1)]
)
def test_every_method_stops_at_the_first_far_step(method, region, actions, counted):
    request = line() | {"actions": actions, "region": region}
    path = f"bounds/{method}" if method else "bounds"
    answer, rest = ask(path, request, reward_range=RANGE), len(actions) - counted
    earned = counted**2 / 2
    assert answer["lower_bound"] == pytest.approx(earned - 50 * rest, abs=1e-3)
    assert answer["upper_bound"] >= earned + 10 * rest
    # CGRL's balls can be wide, and so stop sooner.
    assert answer["upper_bound"] < earned + 10 * rest + 1e-3 or method == "cgrl"
    assert is_valid(answer["certificate"], request)
    assert is_valid(answer["upper_certificate"], request)
    if rest:
        with pytest.raises(LeavesRegionError):
            ask(path, request)


def test_a_certificate_verifies_where_the_constants_would_pass_the_range_further_out():
    request = line() | {"actions": [0] * 40, "reward_range": {"low": 0, "high": 10}}
    assert is_valid(ask("bounds", request)["upper_certificate"], request)


def test_an_action_can_have_a_distance_of_its_own():
    request = line() | {"actions": [0, 1], "by_action": [{"action": 1, "max_distance_to_data": 1}]}
    assert ask("bounds", request)["lower_bound"] == pytest.approx(2, abs=1e-3)
    request["by_action"][0]["max_distance_to_data"] = 0
    assert refusal(LeavesRegionError, "bounds", request, actions=[1]).facts["step"] == 0


def test_the_refusal_names_the_step_the_action_and_the_distance():
    found = refusal(LeavesRegionError, "bounds", line(), actions=[0, 1, 0]).facts
    assert (found["step"], found["action"], found["max_distance_to_data"]) == (1, 1, 0.1)
    assert found["distance"] == pytest.approx(0.5)
    assert found["remedies"][:2] == ["shorten_horizon", "log_nearby"]


def test_an_episode_may_end_after_the_proof_stops_and_at_the_last_step():
    request = line(terminals=lambda x: x > 8.9) | {"region": {"low": [0], "high": [3.2]}}
    request |= {"reward_range": RANGE, "initial_state": [0.55]}
    assert ask("bounds", request, actions=[0, 0])["steps_on_range"] == 0
    # It starts near the rows, but ends outside the region.
    assert ask("bounds", request, actions=[0, 0, 0])["steps_on_range"] == 1
    unset = line(terminals=lambda x: x < 0, rewards=lambda x: x + 1)
    answer = ask("bounds", unset, actions=[0, 1, 0], reward_range={"low": 1, "high": 10})
    assert answer["lower_bound"] == pytest.approx(1.5, abs=1e-3)
    assert is_valid(answer["certificate"], unset)


def test_a_rival_that_strays_from_the_data_leaves_no_regret_but_the_ranges():
    request = line() | {"horizon": 2, "certify_regret": True}
    best = ask("best-sequence", request)
    assert (best["actions"], best["regret"]) == ([0, 0], None)
    assert [0, 1] not in [entry["actions"] for entry in best["ranking"]]
    best = ask("best-sequence", request, reward_range=RANGE)
    assert best["regret"] == pytest.approx(0.5 + 10 - 2, abs=1e-3)
    assert is_valid(best["regret_certificate"], request)


def test_one_proved_step_does_not_tell_its_action_from_one_that_was_never_logged_there():
    request = line() | {"horizon": 2, "reward_range": RANGE, "initial_state": [1.5]}
    assert ask("best-sequence", request)["verdict"] == "chosen"
    request["by_action"] = [{"action": 1, "max_distance_to_data": 0}]
    assert ask("best-sequence", request, initial_state=[2.5])["verdict"] == "cannot_tell"


@pytest.mark.parametrize("d", [1, 2, 3])
def test_a_wide_start_is_counted_if_and_only_if_all_of_it_is_near_some_row(d):
    rng, verdicts = np.random.default_rng(d), set()
    x = rng.uniform(-1, 1, (30 * 4**d, d))
    log = {"obs": x, "next_obs": x / 2, "actions": np.zeros(len(x)), "rewards": x[:, 0]}
    request = without(line(), "curvature") | {"dataset": stored(log), "actions": [0]}
    for _ in range(30):
        start, ball = rng.uniform(-0.9, 0.9, d), rng.normal(size=(1500, d))
        ball *= 0.2 * rng.random((1500, 1)) ** (0.5 / d) / np.linalg.norm(ball, axis=1)[:, None]
        widest = KDTree(x).query(start + ball)[0].max()
        for factor in (0.99, 1.5):
            question = {"initial_state": start.tolist(), "initial_radius": 0.2}
            question |= {"max_distance_to_data": factor * widest, "reward_range": RANGE}
            verdicts.add((factor, ask("bounds", request | question)["steps"][0]["in_region"]))
    assert verdicts == {(0.99, False), (1.5, True)}
