"""What rests on a declared range alone is said, and decides nothing by itself."""

import numpy as np
import pytest

from cautio import checker
from cautio.errors import LeavesRegionError
from cautio.server.jobs.tasks import best_of
from tests.helpers import METHODS, ROOT, ask, refusal, stored


def log(moves, reward=lambda x, u: 1.0):
    """Each action moves the state by its own amount."""
    return [
        {"state": [x], "action": u, "reward": reward(x, u), "next_state": [x + move]}
        for u, move in moves.items()
        for x in np.arange(0, 3.6, 0.5).tolist()
    ]


INSIDE = {
    "transitions": log({"go": 1, "run": 2}),
    "lipschitz": {"dynamics": 1, "reward": 0},
    "region": {"low": [0], "high": [3.5]},
    "initial_state": [1],
}
RANGED = INSIDE | {"reward_range": {"low": -1, "high": 2}}


@pytest.mark.parametrize("method", METHODS)
def test_every_answer_counts_the_steps_beyond_the_region(method):
    """Going visits 1, 2 and 3, and running 1 and 3."""
    ranged = RANGED | {"lipschitz": {"dynamics": 1, "reward": 0.1}}
    go, run, asked = ["go"] * 5, ["run"] * 5, ranged | {"method": method}
    bound = ask(f"bounds/{method}", ranged, actions=go, upper=True)
    assert (bound["steps_on_range"], bound["upper_steps_on_range"]) == (2, 2)
    assert [step["on_range"] for step in bound["steps"]] == [False] * 3 + [True] * 2
    assert checker.verify(bound["certificate"]).claim["steps_on_range"] == 2
    assert ask("compare", asked, actions=go, baseline=run)["steps_on_range"] == 3
    assert ask("sensitivity", asked, actions=go, threshold=0)["steps_on_range"] == 2
    assert ask("sensitivity", asked, actions=go, baseline=run)["steps_on_range"] == 3
    best = ask("best-sequence", asked, horizon=5, top=32, baseline=run)
    assert [entry["steps_on_range"] for entry in best["ranking"]] == [2] * 8 + [3] * 24
    assert best["baseline"]["steps_on_range"] == 3
    starts = {"initial_states": [asked.pop("initial_state")], "horizon": 5}
    measured = ask("next-measurements", asked, initial_state=[1], horizon=5)
    for answer in (
        best,
        best_of(best),
        measured,
        *ask("best-sequence/batch", asked | starts)["results"],
    ):
        assert (answer["verdict"], answer["steps_on_range"]) == ("chosen", 2)
        assert answer["actions"][:2] == ["go", "go"]


def test_a_step_inside_the_region_counts_if_the_range_is_what_limits_it():
    """Between two rows the reward is within 1 ± 2.5, and the range cuts off only the low side."""
    loose = {"lipschitz": {"dynamics": 1, "reward": 10}, "reward_range": {"low": 0, "high": 9}}
    answer = ask("bounds", INSIDE | loose, initial_state=[1.25], actions=["go"], upper=True)
    assert answer["steps"][0]["in_region"]
    assert (answer["steps_on_range"], answer["upper_steps_on_range"]) == (1, 0)


# The reward depends on the state alone, but each action was logged at other states.
OFFSET = [
    {"state": [x], "action": u, "reward": x / 10, "next_state": [x + 9]}
    for u, x in (("go", 0.9), ("run", 1.2))
]


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({"initial_state": [3], "horizon": 20}, marks=pytest.mark.slow),
        {"initial_state": [9]},
        {"initial_state": [9], "reward_range": {"low": 1, "high": 1}},
        {"initial_state": [3]},
        {"initial_state": [1.25], "lipschitz": {"dynamics": 1, "reward": 100}},
        {"transitions": OFFSET, "lipschitz": {"dynamics": 1, "reward": 0.2}},
    ],
)
def test_nothing_is_recommended_when_no_step_tells_sequences_apart(changes):
    request = RANGED | {"horizon": 2} | changes
    best = ask("best-sequence", request, upper=True)
    assert (best["ranking"], best["ties"], best["search"]["proved_best"]) == ([], [], False)
    assert checker.verify(best["certificate"]).claim["lower_bound"] == best["lower_bound"]
    measured = ask("next-measurements", request)
    starts = {"initial_states": [request.pop("initial_state")], "upper": True}
    for answer in (best, measured, *ask("best-sequence/batch", request | starts)["results"]):
        assert (answer["verdict"], answer["actions"]) == ("cannot_tell", None)
        assert (answer["regret"], answer["proved_optimal"]) == (None, False)
    assert best_of(best)["actions"] is None


def test_a_first_reward_that_is_proved_higher_tells_sequences_apart():
    rows = log({"go": 1, "run": 2}, lambda x, u: 1.5 if u == "run" else 1.0)
    answer = ask("best-sequence", RANGED, transitions=rows, initial_state=[3], horizon=4)
    assert (answer["actions"][0], answer["steps_on_range"]) == ("run", 3)


@pytest.mark.parametrize("horizon", [3, 20])
def test_staying_alive_tells_sequences_apart_though_the_range_gives_each_reward(horizon):
    rows = log({"fall": 9, "stay": 0, "wait": 0})
    rows.append({"state": [9], "action": "fall", "reward": 1, "next_state": [9], "terminal": True})
    request = INSIDE | {"transitions": rows, "reward_range": {"low": 1, "high": 1}}
    answer = ask("best-sequence", request, horizon=horizon, top=1)
    assert (answer["actions"][0], answer["steps_on_range"]) == ("stay", horizon)


@pytest.mark.parametrize("low", [-1, 1])
def test_a_tie_that_is_proved_stays_a_tie(low):
    request = INSIDE | {"initial_state": [0.5], "reward_range": {"low": low, "high": 2}}
    answer = ask("best-sequence", request)
    assert (answer["verdict"], answer["actions"], len(answer["ties"])) == (
        "chosen",
        ["go", "go"],
        3,
    )


@pytest.mark.parametrize(
    ("low", "high", "threshold", "factor"),
    # Each of two steps earns low − (factor − 1) × half the width, or × the size if there is none.
    [(-1, 3, -6, 2), (1, 1, -2, 3)],
)
def test_sensitivity_widens_the_range(low, high, threshold, factor):
    request = INSIDE | {"reward_range": {"low": low, "high": high}, "initial_state": [9]}
    request |= {"actions": ["go"] * 2, "threshold": threshold}
    answer = ask("sensitivity", request)
    assert answer["proved_up_to"] <= factor <= answer["fails_at"] <= 1.01 * answer["proved_up_to"]
    assert ask("sensitivity", request, vary=["lipschitz"])["fails_at"] is None


def test_a_guessed_range_does_not_make_a_threshold_safe_at_any_factor():
    """Five steps truly return at most −1.165."""
    table = np.loadtxt(ROOT / "tests/data/awkward/thermostat.csv", delimiter=",", skiprows=1)
    _, state, action, reward, successor = table.T
    answer = ask(
        "sensitivity",
        dataset=stored({"obs": state, "action": action, "reward": reward, "next_obs": successor}),
        lipschitz={"dynamics": 1.14, "reward": 0.249},
        disturbance={"dynamics": 0.24},
        region={"low": [20.86], "high": [23.19]},
        reward_range={"low": -0.15, "high": 0.05},
        initial_state=[22],
        actions=[0] * 5,
        threshold=-1,
    )
    assert answer["steps_on_range"] >= 3
    # Three steps at −0.15 − 0.1 × (factor − 1) are below −1 from here on.
    assert answer["fails_at"] < 2.9


def test_sensitivity_widens_a_range_that_is_only_zero():
    request = INSIDE | {"transitions": log({"go": 1}, lambda x, u: 0.0), "initial_state": [9]}
    answer = ask(
        "sensitivity", request, reward_range={"low": 0, "high": 0}, actions=["go"], threshold=-4
    )
    assert answer["fails_at"] == pytest.approx(5, rel=0.01)


def test_a_refusal_at_the_edge_says_how_far_it_got_and_what_would_help():
    x = np.array([[0.0, level] for level in np.arange(0, 3.6, 0.5)])
    columns = {"angle": x[:, 0], "level": x[:, 1], "next_angle": x[:, 0], "next_level": x[:, 1] + 1}
    request = {
        "dataset": stored(columns | {"action": np.zeros(8, int), "reward": np.ones(8)}),
        "lipschitz": {"dynamics": 1, "reward": 0},
        "region": {"low": [-100, 0], "high": [None, 3.5]},
        "scale": [50, 0.5],
        "initial_state": [0, 1],
    }
    error = refusal(LeavesRegionError, "bounds", request, actions=[0] * 5)
    assert error.facts.pop("interval") == pytest.approx({"low": 4, "high": 4}, abs=0.5)
    assert error.facts == {
        "field": "reward_range",
        "step": 3,
        "steps_covered": 3,
        "coordinate": 1,
        "coordinate_name": "level",
        "side": "high",
        "edge": 3.5,
        "remedies": ["shorten_horizon", "widen_region", "declare_reward_range"],
    }
    assert "covers 3 of the 5 steps" in error.detail
    assert "level above 3.5" in error.detail
    assert ask("bounds", request, actions=[0] * 3)["lower_bound"] == pytest.approx(3)
    outside = refusal(LeavesRegionError, "bounds", request, actions=[0], initial_state=[-200, 1])
    assert (outside.facts["coordinate_name"], outside.facts["remedies"][0]) == (
        "angle",
        "start_inside",
    )
    wide = refusal(
        LeavesRegionError,
        "bounds",
        request,
        actions=[0] * 2,
        initial_state=[0, 2.25],
        initial_radius=0.8,
    )
    assert "narrow_enclosure" in wide.facts["remedies"]


def test_a_search_is_refused_with_the_sequence_that_gets_furthest():
    request = INSIDE | {"transitions": log({"a": 2, "b": 1}), "horizon": 6}
    assert refusal(LeavesRegionError, "best-sequence", request).facts["steps_covered"] == 3


def test_a_batch_can_leave_out_the_states_that_have_no_bound():
    request = {name: value for name, value in INSIDE.items() if name != "initial_state"}
    request["initial_states"] = [[1], [3]]
    assert "initial_states[1]" in refusal(LeavesRegionError, "best-sequence/batch", request).detail
    first, second = ask("best-sequence/batch", request, allow_missing=True)["results"]
    assert (first["lower_bound"], second) == (pytest.approx(2), None)


@pytest.mark.parametrize(
    "assumed",
    [
        *({"method": method} for method in METHODS),
        {"curvature": {"dynamics": 0, "reward": 0}},
        {"region": {"low": [-1], "high": [1]}},
    ],
)
def test_an_action_that_cannot_be_bounded_leaves_the_regret_unknown(assumed):
    """Only the last row of each episode, which has no successor, takes the action 2."""

    def answers(last):
        rewards = {0: 0.05, 1: 0.0, 2: 10.0}
        actions = np.tile([0, 1, 0, last], 10)
        columns = {"obs": np.zeros((40, 1)), "actions": actions, "episode": np.arange(40) // 4}
        dataset = stored(columns | {"rewards": np.array([rewards[u] for u in actions])})
        request = {"dataset": dataset, "lipschitz": {"dynamics": 1, "reward": 1}, **assumed}
        request["initial_state"] = [0]
        return (
            ask("best-sequence", request, certify_regret=True),
            ask("next-measurements", request),
            ask("sensitivity", request, actions=[0, 0], factors=[1]),
        )

    best, _, sensitivity = answers(1)
    assert (best["proved_optimal"], sensitivity["curve"][0]["proved"]) == (True, True)
    best, measured, sensitivity = answers(2)
    for answer in (best, measured):
        assert answer["actions"] == [0, 0]
        assert answer["regret"] is None
        assert (answer["proved_optimal"], answer["could_be_optimal_complete"]) == (False, False)
    assert (best["regret_certificate"], sensitivity["proved_up_to"]) == (None, None)
