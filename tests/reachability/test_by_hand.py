"""Small cases whose right answers can be worked out on paper."""

import numpy as np
import pytest
from scipy.optimize import linprog

from cautio.errors import ContradictionError, EpisodesEndError, InvalidInputError, LeavesRegionError
from tests.helpers import ask, is_valid, refusal, stored, without
from tests.systems import transitions


def rows(states, step, reward, action="go"):
    return [
        {"state": [x], "action": action, "reward": reward(x), "next_state": [step(x)]}
        for x in states
    ]


# It drifts right by 1 and earns its position.
DRIFT = {
    "transitions": rows(np.arange(0, 5.1, 0.5), lambda x: x + 1, lambda x: x),
    "lipschitz": {"dynamics": 1, "reward": 1},
    "initial_state": [1],
    "actions": ["go"] * 3,
    "upper": True,
}
REGION = {"region": {"low": [0], "high": [3.5]}}
RANGE = {"reward_range": {"low": -10, "high": 20}}
ENDING = [
    *DRIFT["transitions"][:6],
    {"state": [3], "action": "go", "reward": -10, "next_state": [0], "terminal": True},
]
PATHS = ["bounds", "bounds/cgrl", "bounds/trust-region", "bounds/lagrangian", "bounds/exact"]


def interval(path, request, **changes):
    answer = ask(path, request, **changes)
    assert is_valid(answer["certificate"], request | changes)
    assert is_valid(answer["upper_certificate"], request | changes)
    return pytest.approx((answer["lower_bound"], answer["upper_bound"]), abs=2e-5)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, (6, 6)),
        ({"initial_radius": 0.25}, (5.25, 6.75)),
        # Each step's error is 2w, and stays in all later states.
        ({"disturbance": {"dynamics": 0.1}}, (5.4, 6.6)),
        ({"disturbance": {"reward": 0.1}}, (5.4, 6.6)),
        (
            {"scale": [4], "lipschitz": {"dynamics": 1, "reward": 4}, "initial_radius": 0.0625},
            (5.25, 6.75),
        ),
        (
            {"known_reward": {"quadratic": [[1]], "logged": False}, "initial_radius": 0.5},
            (8.75, 20.75),
        ),
        ({"known_reward": {"linear": [1]}, "lipschitz": {"dynamics": 1}}, (6, 6)),
        (REGION, (6, 6)),
        (REGION | RANGE | {"actions": ["go"] * 5}, (-14, 46)),
        (REGION | RANGE | {"initial_state": [4], "discount": 0.5}, (-17.5, 35)),
        # The third step may be the last, and the fourth may not happen.
        (REGION | {"transitions": ENDING, "reward_range": {"low": -10, "high": 3}}, (-7, 6)),
    ],
)
def test_each_assumption_has_its_effect_on_each_method(path, changes, expected):
    assert interval(path, DRIFT, **changes) == expected


def test_once_the_episode_may_have_ended_the_range_includes_zero():
    ones = [row | {"reward": 1} for row in ENDING]
    request = DRIFT | REGION | {"reward_range": {"low": 1, "high": 1}, "actions": ["go"] * 6}
    assert interval("bounds", request, transitions=ones) == (3, 6)
    assert interval("bounds", request, transitions=ones[:-1]) == (6, 6)
    x = np.arange(0, 3.1, 0.5)[:, None]
    log = {
        "obs": x,
        "next_obs": x + 1,
        "actions": ["go"] * 7,
        "rewards": np.ones(7),
        "terminals": np.zeros(7, bool),
    }
    assert ask("bounds", without(request, "transitions"), dataset=stored(log))[
        "lower_bound"
    ] == pytest.approx(3)


def test_the_step_that_leaves_the_region_is_named_and_shown():
    error = refusal(LeavesRegionError, "bounds", DRIFT | REGION, actions=["go"] * 5)
    assert (error.facts["step"], "between 4 and 4" in error.detail) == (3, True)
    steps = ask("bounds", DRIFT | REGION | RANGE, actions=["go"] * 5)["steps"]
    assert [step["in_region"] for step in steps] == [True, True, True, False, False]
    assert [step["enclosure"] and step["enclosure"]["centre"] for step in steps] == [
        [1],
        [2],
        [3],
        [4],
        None,
    ]
    search = without(DRIFT, "actions") | REGION
    assert refusal(LeavesRegionError, "best-sequence", search, horizon=5).facts["step"] == 3


def test_terminal_rows_need_a_region_and_can_contradict_it():
    request = DRIFT | RANGE | {"transitions": ENDING}
    assert "region" not in refusal(EpisodesEndError, "bounds", request).facts
    region = {"low": [0], "high": [2.5]}
    assert ask("bounds", request, region=region)["lower_bound"] <= 1 + 2 - 10
    error = refusal(ContradictionError, "bounds", request, region={"low": [None], "high": [4.6]})
    assert (error.facts["field"], error.facts["rows"]) == ("region", [6])


def test_rows_outside_the_region_are_not_audited():
    wall = [*DRIFT["transitions"], *rows([5.1], lambda x: -9, lambda x: x)]
    refusal(ContradictionError, "bounds", DRIFT, transitions=wall)
    assert interval("bounds", DRIFT | REGION, transitions=wall) == (6, 6)


def test_a_rough_action_does_not_loosen_a_smooth_one():
    rough = rows([0, 1], lambda x: 50 * x, lambda x: 0, "kick")
    request = DRIFT | {"transitions": DRIFT["transitions"] + rough, "initial_radius": 0.25}
    assert refusal(ContradictionError, "bounds", request).facts["action"] == "kick"
    own = [{"action": "kick", "lipschitz": {"dynamics": 50}}]
    assert interval("bounds", request, by_action=own) == (5.25, 6.75)


@pytest.mark.parametrize(("start", "expected"), [(0.5, (-0.25, 0.25)), (2, (-2, 2))])
def test_two_flat_points_allow_exactly_the_parabolas_through_them(start, expected):
    request = {
        "transitions": rows([0, 1], lambda x: x, lambda x: 0),
        "lipschitz": {"dynamics": 1, "reward": 9},
        "curvature": {"reward": 2},
    }
    assert (
        interval("bounds/curvature", request, initial_state=[start], actions=["go"], upper=True)
        == expected
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_weights_are_as_good_as_a_general_solvers(seed):
    rng = np.random.default_rng(seed)
    d, noise = 1 + seed % 4, [0, 0.01][seed % 2]
    x, start = rng.uniform(-1, 1, (400, d)), rng.uniform(-0.3, 0.3, d)
    reward = np.sin(x.sum(axis=1)) / d + rng.uniform(-noise, noise, len(x))
    request = {
        "transitions": transitions(np.column_stack([x, x, reward]), [0] * len(x)),
        "lipschitz": {"dynamics": 1, "reward": 100},
        "curvature": {"reward": 1},
        "tolerance": {"reward": noise},
    }
    answer = ask("bounds/curvature", request, initial_state=start.tolist(), actions=[0], upper=True)
    design, costs = (
        np.vstack([np.ones(len(x)), (x - start).T]),
        ((x - start) ** 2).sum(axis=1) / 2 + noise,
    )
    high, negated = (
        linprog(
            [*(costs + side), *(costs - side)],
            A_eq=np.hstack([design, -design]),
            b_eq=np.eye(d + 1)[0],
        ).fun
        for side in (reward, -reward)
    )
    assert answer["upper_bound"] - answer["lower_bound"] <= 1.01 * (high + negated)


def test_the_error_shrinks_with_the_system_though_its_constant_is_above_one():
    x = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    y = x @ np.array([[0.5, 0], [2, 0.5]])
    request = {
        "transitions": transitions(np.column_stack([x, y, x[:, 0]]), [0] * len(x)),
        "lipschitz": {"dynamics": 2.2, "reward": 1},
        "curvature": {"dynamics": 0, "reward": 0},
        "initial_radius": 0.1,
    }
    # The return is the initial state times Σ (0.5^t, 2t·0.5^(t − 1)) = (2, 8).
    half = 0.1 * 68**0.5
    assert interval("bounds", request, initial_state=[0, 0], actions=[0] * 60, upper=True) == (
        -half,
        half,
    )


@pytest.mark.parametrize("field", ["dynamics", "reward"])
def test_a_refuted_curvature_comes_with_values_that_pass(field):
    bent = rows(np.linspace(0, 1, 30), lambda x: x * x / 2, lambda x: x * x / 2)
    request = DRIFT | {"transitions": bent}
    facts = refusal(ContradictionError, "bounds/curvature", request, curvature={field: 0.9}).facts
    assert (facts["field"], len(facts["rows"])) == (f"curvature.{field}", 3)
    assert facts["smallest_constant"] == pytest.approx(1, rel=0.01)
    assert (
        ask("bounds/curvature", request, curvature={field: facts["smallest_constant"]})["status"]
        == "solved"
    )


def test_noise_that_hides_curvature_from_neighbours_does_not_hide_it_from_all_rows():
    request = DRIFT | {
        "transitions": rows(np.linspace(0, 1, 3000), lambda x: x * x / 2, lambda x: 0)
    }
    noisy = {"curvature": {"dynamics": 0}, "tolerance": {"dynamics": 0.05}}
    assert (
        refusal(ContradictionError, "bounds", request, **noisy)
        .facts["field"]
        .startswith("curvature")
    )


@pytest.mark.parametrize(
    ("changes", "kind", "field"),
    [
        ({"known_reward": {"linear": [1.01]}}, ContradictionError, "known_reward"),
        ({"reward_range": {"low": 0, "high": 4.9}} | REGION, ContradictionError, "reward_range"),
        (
            {"lipschitz": {"dynamics": 1, "reward": 1, "coordinates": [0.9]}},
            ContradictionError,
            "lipschitz.coordinates[0]",
        ),
        ({"reward_range": {"low": 1, "high": 0}}, InvalidInputError, "reward_range.low"),
        ({"region": {"low": [2], "high": [1]}}, InvalidInputError, "region.low[0]"),
        ({"region": {"low": [8], "high": [9]}}, InvalidInputError, "region"),
        ({"region": {"low": [0, 0], "high": [9]}}, InvalidInputError, "region.low"),
        ({"scale": [1, 1]}, InvalidInputError, "scale"),
        ({"scale": [0]}, InvalidInputError, "scale[0]"),
        ({"scale": [1e-50]}, InvalidInputError, "scale"),
        ({"lipschitz": {"dynamics": 1}}, InvalidInputError, "lipschitz.reward"),
        ({"curvature": {"coordinates": [0, 0]}}, InvalidInputError, "curvature.coordinates"),
        ({"known_reward": {"quadratic": [[1, 2]]}}, InvalidInputError, "known_reward.quadratic[0]"),
        ({"by_action": [{"action": "stop"}]}, InvalidInputError, "by_action[0].action"),
        ({"by_action": [{"action": "go"}] * 2}, InvalidInputError, "by_action[1].action"),
        (
            {"by_action": [{"action": "go", "curvatur": {}}]},
            InvalidInputError,
            "by_action[0].curvatur",
        ),
    ],
)
def test_a_bad_assumption_is_refused_by_name(changes, kind, field):
    assert refusal(kind, "bounds", DRIFT, **changes).facts["field"] == field


def test_the_curvature_method_needs_a_curvature():
    assert refusal(InvalidInputError, "bounds/curvature", DRIFT).facts["field"] == "curvature"


@pytest.mark.parametrize(
    ("decision", "breaks_at"),
    # The interval is 6 ± 0.6 times the factor, and that of staying 3 ± 0.6 times it.
    [({"threshold": 3}, 5), ({"baseline": ["stay"] * 3}, 2.5)],
)
def test_sensitivity_finds_the_factor_at_which_a_decision_fails(decision, breaks_at):
    still = rows(np.arange(0, 5.1, 0.5), lambda x: x, lambda x: x, "stay")
    request = without(DRIFT, "upper") | decision | {"transitions": DRIFT["transitions"] + still}
    answer = ask(
        "sensitivity",
        request,
        disturbance={"dynamics": 0.1},
        vary=["disturbance"],
        factors=[0.5, 2],
    )
    assert (
        answer["proved_up_to"] <= breaks_at <= answer["fails_at"] <= 1.011 * answer["proved_up_to"]
    )
    assert [point["lower_bound"] for point in answer["curve"]] == pytest.approx(
        [5.7, 4.8], abs=1e-4
    )
    (point,) = ask("sensitivity", request, factors=[0.5])["curve"]
    assert point["contradicted"]
    assert not point["proved"]


def test_sensitivity_without_a_rival_asks_whether_the_sequence_is_optimal():
    worse = rows(np.arange(0, 5.1, 0.5), lambda x: x + 1, lambda x: x - 1, "pay")
    request = without(DRIFT, "upper") | {
        "transitions": DRIFT["transitions"] + worse,
        "vary": ["disturbance"],
    }
    request["disturbance"] = {"dynamics": 0.01}
    answer = ask("sensitivity", request)
    assert answer["proved_up_to"] <= 1 / 0.12 <= answer["fails_at"] <= 8.5
    answer = ask("sensitivity", request, actions=["go", "pay", "go"])
    assert (answer["proved_up_to"], answer["fails_at"]) == (None, 1)


def test_a_start_just_outside_the_region_is_not_scaled_into_it():
    request = (
        DRIFT | RANGE | {"region": {"low": [0], "high": [0.9]}, "scale": [7], "actions": ["go"]}
    )
    request["lipschitz"] = {"dynamics": 1, "reward": 7}
    inside = ask("bounds", request, initial_state=[0.9])
    outside = [np.nextafter(0.9, 1)]
    assert inside["lower_bound"] > 0
    assert interval("bounds", request, initial_state=outside) == (-10, 20)
    inside["certificate"]["question"]["initial_state"] = outside
    assert not is_valid(inside["certificate"], request)


def test_an_action_that_always_ends_the_episode_leaves_the_regret_unknown():
    stop = {"state": [1], "action": "stop", "reward": 5, "next_state": [0], "terminal": True}
    request = without(DRIFT, "actions") | REGION | RANGE
    answer = ask("best-sequence", request, transitions=[*DRIFT["transitions"], stop])
    assert (answer["actions"], answer["regret"]) == (["go", "go"], None)
    assert answer["lower_bound"] == pytest.approx(3)


def test_a_certificate_cannot_magnify_rounding_by_leaving_out_its_tolerance():
    request = DRIFT | {"curvature": {"dynamics": 0, "reward": 0}, "initial_state": [1.2]}
    certificate = ask("bounds/curvature", request)["certificate"]
    certificate["question"]["assumptions"][0]["tolerance"]["reward"] = 0
    verdict = ask(
        "certificates/verify", {"transitions": DRIFT["transitions"]}, certificate=certificate
    )
    assert "below the data's rounding" in verdict["reason"]
