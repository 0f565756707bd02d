"""Plans for one agent and for teams, against exhaustive search and published values."""

import time

import numpy as np
import pytest

from cautio.errors import InvalidInputError, TooLargeError
from tests.helpers import ask, refusal, shared_file, stored_model
from tests.pomdp.models import TIGER, best_team_value, best_value, policy_value, random_model


def public(name):
    return stored_model(shared_file(f"models/{name}").read_text())


@pytest.mark.parametrize("seed", range(60))
def test_a_finite_plan_brackets_exhaustive_search_and_its_policy_earns_the_lower_bound(seed):
    model, horizon, discount = random_model(seed), 1 + seed % 5, [1, 0.9, 0.5, 1, 0][seed % 7 % 5]
    gap, representation = (
        1e-7 * np.abs(model.rewards).max(),
        ["belief", "predictive"][seed % 3 == 0],
    )
    found = ask(
        f"{stored_model(model.fields())}/plan",
        horizon=horizon,
        discount=discount,
        gap=gap,
        representation=representation,
    )
    assert found["status"] == "solved"
    assert found["lower_bound"] <= policy_value(model, found["policy"], horizon, discount)
    assert (
        found["lower_bound"]
        <= best_value(model, horizon, discount)
        <= found["upper_bound"]
        <= found["lower_bound"] + 1.001 * gap
    )


@pytest.mark.parametrize("seed", range(40))
def test_an_endless_plan_brackets_a_long_finite_one(seed):
    model, discount = random_model(seed), [0.3, 0.6, 0.8][seed % 3]
    path, scale = stored_model(model.fields()), np.abs(model.rewards).max()
    found = ask(
        f"{path}/plan",
        discount=discount,
        gap=1e-4 * scale,
        representation=["belief", "predictive"][seed % 2],
    )
    assert found["status"] == "solved"
    assert (
        found["lower_bound"]
        <= (own := policy_value(model, found["policy"], None, discount))
        <= found["upper_bound"]
    )
    exact = ask(f"{path}/evaluate", policy=found["policy"])
    assert exact["lower_bound"] <= own <= exact["upper_bound"] <= own + 1e-9 * scale
    head, tail = best_value(model, 4, discount), discount**4 / (1 - discount)
    assert head + tail * model.rewards.min() <= found["upper_bound"]
    assert found["lower_bound"] <= head + tail * model.rewards.max()
    lows, highs = (
        [entry[side] for entry in found["progress"]] for side in ("lower_bound", "upper_bound")
    )
    assert (lows, highs) == (sorted(lows), sorted(highs, reverse=True))


@pytest.mark.parametrize("horizon", [None, 30])
def test_a_plan_that_is_cut_short_still_holds(horizon):
    model = random_model(1, states=12, actions=3, observations=3)
    path = stored_model(model.fields())
    hurried, patient = (
        ask(f"{path}/plan", discount=0.9, horizon=horizon, gap=0, time_limit=seconds)
        for seconds in (1e-6, 0.3)
    )
    assert hurried["status"] == "time_limit"
    assert (
        hurried["lower_bound"]
        <= policy_value(model, hurried["policy"], horizon, 0.9)
        <= patient["upper_bound"]
    )
    assert hurried["upper_bound"] >= patient["lower_bound"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("tiger.95", 19.371368),
        ("tiger.aaai", 1.933439),
        ("cheese.95", 3.486207),
        ("paint.95", 3.293597),
        ("4x4.95", 3.732273),
        ("shuttle.95", 32.889725),
        ("4x3.95", 1.88988),
        ("network", 293.18529),
    ],
)
def test_public_models_have_their_known_values(name, value):
    found = ask(f"{public(f'{name}.POMDP')}/plan")
    assert found["lower_bound"] - 1e-5 <= value <= found["upper_bound"] + 1e-5
    assert found["gap"] <= 1e-3


@pytest.mark.parametrize("seed", range(12))
def test_an_mdp_gets_a_table_that_is_optimal_in_every_state(seed):
    model, horizon = random_model(seed, states=6), [None, 7][seed % 2]
    path, values = stored_model(model.as_mdp()), np.zeros(6)
    for _ in range(horizon or 400):
        worth = model.rewards + 0.9 * model.moves @ values
        values = worth.max(axis=0)
    found = ask(f"{path}/plan", horizon=horizon, discount=0.9)
    assert found["lower_bound"] <= model.start @ values <= found["upper_bound"]
    assert [
        int(ask(f"{path}/act", policy=found["policy"], state=s)["action"]) for s in range(6)
    ] == worth.argmax(axis=0).tolist()
    assert ask(f"{path}/evaluate", policy=found["policy"])["lower_bound"] == pytest.approx(
        model.start @ values, rel=1e-7
    )
    simulated = ask(f"{path}/simulate", policy=found["policy"], confidence=0.9999)
    assert simulated["low"] - 1e-9 <= model.start @ values <= simulated["high"] + 1e-9


@pytest.mark.parametrize("seed", range(60))
def test_both_methods_for_teams_find_the_best_of_all_joint_trees(seed):
    agents = 3 if seed % 5 == 0 else 2
    model, horizon, discount = (
        random_model(seed, agents),
        min(1 + seed % 4, 5 - agents),
        [1, 0.8][seed % 2],
    )
    path, best = stored_model(model.fields()), best_team_value(model, horizon, discount)
    for options in (
        {},
        {"method": "dynamic-programming"},
        {"method": "dynamic-programming", "compress": False},
    ):
        found = ask(f"{path}/plan", options, horizon=horizon, discount=discount)
        assert found["lower_bound"] <= policy_value(model, found["policy"], horizon, discount)
        assert found["lower_bound"] <= best <= found["upper_bound"]
        assert found["gap"] < 1e-7 * np.abs(model.rewards).max()


@pytest.mark.parametrize("seed", range(10))
def test_a_partner_with_no_choice_leaves_a_pomdp_at_a_longer_horizon(seed):
    alone = random_model(seed, states=3, actions=2, observations=2)
    team = alone.fields() | {"agents": 2, "actions": [2, 1], "observations": [2, 1]}
    found = ask(f"{stored_model(team)}/plan", horizon=6)
    assert (
        found["lower_bound"]
        <= best_value(alone, 6, 1)
        <= found["upper_bound"]
        < found["lower_bound"] + 1e-7 * np.abs(alone.rewards).max()
    )


@pytest.mark.parametrize(
    ("name", "values"),
    [
        (
            "dectiger",
            {2: -4, 3: 5.190812, 4: 4.802755, 5: 7.026451, 6: 10.381625, 7: 9.993568, 8: 12.217263},
        ),
        ("broadcastChannel", {2: 2, 3: 2.99, 4: 3.89, 5: 4.79, 10: 9.29, 25: 22.881523}),
        ("GridSmall", {2: 0.91, 3: 1.550444, 4: 2.241577}),
        ("recycling", {3: 10.660125, 4: 13.38, 5: 16.486, 20: 62.633136}),
        ("boxPushingUAI07", {2: 17.6, 3: 66.081}),
    ],
)
def test_public_teams_have_their_published_values(name, values):
    path = public(f"{name}.dpomdp")
    for horizon, value in values.items():
        found = ask(f"{path}/plan", horizon=horizon, discount=1)
        assert [found["lower_bound"], found["upper_bound"]] == pytest.approx([value] * 2, abs=2e-6)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("dectiger", [(27, 18), (675, 66), (195_075, 258)]),
        ("broadcastChannel", [(8, 8), (72, 20), (3528, 56)]),
    ],
)
def test_dynamic_programming_counts_its_trees_and_sequences(name, counts):
    path = public(f"{name}.dpomdp")
    stages = ask(f"{path}/plan", horizon=4, method="dynamic-programming")["stages"]
    assert [(stage["trees"][0], stage["sequences"][1]) for stage in stages[1:]] == counts


def test_a_team_that_is_cut_short_still_has_a_policy_and_bounds():
    model = random_model(3, agents=2, states=4, actions=3, observations=3)
    path = stored_model(model.fields())
    found = ask(f"{path}/plan", horizon=12, time_limit=1e-6)
    assert found["status"] == "time_limit"
    assert (
        found["lower_bound"] <= policy_value(model, found["policy"], 12, 1) <= found["upper_bound"]
    )
    refusal(TooLargeError, f"{path}/plan", horizon=12, method="dynamic-programming")


def heard(*sides):
    return [{"action": "listen", "observation": f"hear-{side}"} for side in sides]


def test_the_action_for_a_history_on_the_policys_path_and_off_it():
    path = stored_model(TIGER)
    policy = ask(f"{path}/plan")["policy"]
    for history, action, followed in [
        ([], "listen", True),
        (heard("left", "right", "left"), "listen", True),
        (heard("left", "left"), "open-right", True),
        (heard("right", "right", "right"), "open-left", False),
        (heard("right", "right", "left"), "listen", False),
    ]:
        assert ask(f"{path}/act", policy=policy, history=history) == {
            "action": action,
            "probabilities": {action: 1},
            "followed": followed,
        }
    short = ask(f"{path}/plan", horizon=3)["policy"]
    assert (
        "after 3 steps"
        in refusal(
            InvalidInputError, f"{path}/act", policy=short, history=heard("left", "right", "left")
        ).detail
    )
    assert (
        "after 3 steps"
        in refusal(InvalidInputError, f"{path}/simulate", policy=short, horizon=4).detail
    )
    assert (
        "after 3 steps"
        in refusal(InvalidInputError, f"{path}/evaluate", policy=short, horizon=4).detail
    )


def test_the_confidence_interval_covers_the_value_as_often_as_it_says():
    model = random_model(4, agents=2, states=3, actions=2, observations=2)
    path = stored_model(model.fields())
    found = ask(f"{path}/plan", horizon=3)
    runs = [
        ask(f"{path}/simulate", policy=found["policy"], episodes=200, confidence=0.8, seed=seed)
        for seed in range(300)
    ]
    assert (
        0.72 < np.mean([run["low"] <= found["lower_bound"] <= run["high"] for run in runs]) < 0.88
    )
    assert (
        ask(f"{path}/simulate", policy=found["policy"], episodes=200, confidence=0.8, seed=7)
        == runs[7]
    )


@pytest.mark.parametrize(
    ("question", "request_", "field"),
    [
        ("plan", {"discount": 1}, "horizon"),
        ("plan", {"method": "search"}, "method"),
        ("plan", {"horizn": 2}, "horizn"),
        ("evaluate", {"policy": {"kind": "graph"}}, "policy.nodes"),
        ("evaluate", {"policy": {"kind": "table"}}, "policy.kind"),
        (
            "evaluate",
            {
                "policy": {
                    "kind": "graph",
                    "observations": ["hear-left"],
                    "nodes": [{"action": "listen", "next": [0]}],
                }
            },
            "policy.observations",
        ),
        (
            "evaluate",
            {
                "policy": {
                    "kind": "graph",
                    "observations": ["hear-left", "hear-right"],
                    "nodes": [{"action": "listen", "next": [0, 1]}],
                }
            },
            "policy.nodes[0].next",
        ),
        (
            "act",
            {"policy": {"kind": "graph", "nodes": [{"action": "listen", "nxt": [0, 1]}]}},
            "policy.nodes[0].nxt",
        ),
    ],
)
def test_a_bad_question_names_its_field(question, request_, field):
    assert (
        refusal(InvalidInputError, f"{stored_model(TIGER)}/{question}", request_).facts["field"]
        == field
    )


def test_rewards_that_cancel_are_still_bracketed():
    model = stored_model("states: 3\nactions: 1\nT: 0 : *\n0.25 0.5 0.25\nR: 0 : *\n1e17 2 -1e17")
    found = ask(f"{model}/plan", horizon=1)
    assert found["lower_bound"] <= 1 <= found["upper_bound"]


def test_a_simulation_out_of_time_reports_the_episodes_that_ended():
    policy = ask(f"{(path := stored_model(TIGER))}/plan", horizon=20)["policy"]
    began = time.process_time()
    ask(f"{path}/simulate", policy=policy, episodes=10**5)
    seconds = 5 * (time.process_time() - began)
    found = ask(f"{path}/simulate", policy=policy, episodes=10**7, time_limit=seconds)
    assert 2 <= found["episodes"] < 10**7
