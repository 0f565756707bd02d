import numpy as np
import pytest

from cautio.advice.constants import rounded_up
from tests import gym
from tests.helpers import ask, stored


def episodes(step, rng, count=40, length=40, d=2):
    columns = []
    for _ in range(count):
        x = rng.uniform(-1, 1, d)
        for t in range(length):
            action = int(rng.integers(2))
            columns.append((x, action, float(x[0]), y := step(x, action), t + 1 == length))
            x = y
    names = ["observations", "actions", "rewards", "next_observations", "timeouts"]
    return dict(zip(names, map(np.array, zip(*columns, strict=True)), strict=True))


def proposal_for(log):
    dataset = stored(log)
    proposal = ask("diagnostics", {"dataset": dataset})["proposal"]
    assert proposal["passes_audit"]
    assert "never confirm" in proposal["caution"]
    return proposal, {"dataset": dataset, "upper": True} | proposal["assumptions"]


def swing(x, action):
    return np.array([x[0] + 0.2 * x[1], 0.95 * x[1] - 0.2 * np.sin(x[0]) + 0.2 * action - 0.1])


def test_a_smooth_system_gets_constants_above_the_true_ones_and_no_noise():
    proposal, request = proposal_for(episodes(swing, np.random.default_rng(0)))
    assumptions, tested = proposal["assumptions"], proposal["back_test"]
    across, along = assumptions["scale"]
    assert assumptions["curvature"]["coordinates"][0] == 0
    assert 1 <= assumptions["curvature"]["coordinates"][1] / (0.2 * across**2 / along) <= 2.2
    assert "disturbance" not in assumptions
    assert (tested["held_out"], tested["held_out_count"], tested["misses"]) == ("episodes", 10, 0)
    widths = [rounded_up(candidate["median_width"]) for candidate in proposal["scales"]]
    assert widths == sorted(widths)
    assert len(widths) > 3
    assert (
        ask("bounds", request, initial_state=[0.1, 0.2], actions=[0, 1, 1])["method"] == "curvature"
    )


def test_a_wall_is_left_out_of_the_region():
    def walled(x, action):
        y = swing(x, action)
        return y if y[0] < 0.9 else np.array([0.9, 0.0])

    log = episodes(walled, np.random.default_rng(1))
    proposal, _ = proposal_for(log)
    region, x = proposal["assumptions"]["region"], log["observations"]
    inside = ((x >= region["low"]) & (x <= region["high"])).all(axis=1)
    assert not (inside & (log["next_observations"][:, 0] == 0.9)).any()
    assert inside[log["next_observations"][:, 0] < 0.9].mean() > 0.8
    assert proposal["rough_rows"]
    assert not inside[proposal["rough_rows"]].any()


def test_noise_is_proposed_as_a_disturbance_that_covers_it():
    rng = np.random.default_rng(2)
    log = episodes(lambda x, u: swing(x, u) + np.array([0, rng.uniform(-0.02, 0.02)]), rng)
    proposal, _ = proposal_for(log)
    assumptions = proposal["assumptions"]
    noise = np.multiply(assumptions["disturbance"]["coordinates"], assumptions["scale"])
    assert noise[0] == 0
    assert 0.02 <= noise[1] <= 0.06
    assert proposal["back_test"]["misses"] == 0


def test_the_back_test_sees_an_episode_that_behaves_differently():
    log = episodes(swing, np.random.default_rng(3), count=8, length=200)
    held_out = slice(600, 800)
    log["rewards"][held_out] += 0.01
    proposal = ask("diagnostics", {"dataset": stored(log)})["proposal"]
    assert proposal["back_test"]["misses"] > 50
    assert "missed in" in " ".join(proposal["notes"])


@pytest.mark.parametrize("task", [gym.CART_POLE, gym.PENDULUM], ids=["CartPole", "Pendulum"])
def test_a_pasted_proposal_gives_true_bounds_on_new_episodes(task):
    rng = np.random.default_rng(4)
    _, request = proposal_for(task.log(rng, 3000))
    for start in task.log(rng, 600)["observations"][::10].tolist():
        actions = rng.integers(2, size=5).tolist()
        answer = ask("bounds", request, initial_state=start, actions=actions)
        assert answer["lower_bound"] <= task.run(start, actions)[0] <= answer["upper_bound"]


def test_too_few_rows_get_a_reason_in_place_of_a_proposal():
    answer = ask(
        "diagnostics", {"dataset": stored(episodes(swing, np.random.default_rng(5), 2, 9))}
    )
    assert answer["proposal"] is None
    assert "needs 24 transitions" in answer["no_proposal"]


@pytest.mark.parametrize("seed", range(3))
def test_a_round_edge_gets_a_box_inside_it_and_a_warning(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (4000, 2))
    x = x[np.linalg.norm(x, axis=1) < 1]
    y = 1.1 * x
    log = {"obs": x, "next_obs": y, "actions": np.zeros(len(x)), "rewards": x[:, 0]}
    proposal, _ = proposal_for(log | {"terminals": np.linalg.norm(y, axis=1) > 1})
    region = proposal["assumptions"]["region"]
    assert np.linalg.norm(np.abs([region["low"], region["high"]]).max(axis=0)) <= 1
    assert np.prod(np.subtract(region["high"], region["low"])) > 1
    assert "sides of a box" in " ".join(proposal["notes"])
