import zlib
from contextlib import suppress

import numpy as np
import pytest

from cautio.audit.lipschitz import out_of_time
from cautio.errors import LeavesRegionError
from tests import gym, plants
from tests.helpers import ROOT, ask, stored, uploaded, without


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
    proposal = ask("diagnostics", {"dataset": dataset, "time_limit": 600})["proposal"]
    assert proposal["passes_audit"]
    assert "never confirm" in proposal["caution"]
    return proposal, {"dataset": dataset, "upper": True} | proposal["assumptions"]


def reason_for(log):
    found = ask("diagnostics", {"dataset": stored(log), "time_limit": 600})
    assert found["proposal"] is None
    return found["no_proposal"]


def awkward(name, **options):
    with (ROOT / "tests/data/awkward" / name).open("rb") as file:
        return uploaded(file.read(), **options)["id"]


def swing(x, action):
    return np.array([x[0] + 0.2 * x[1], 0.95 * x[1] - 0.2 * np.sin(x[0]) + 0.2 * action - 0.1])


def test_a_smooth_system_gets_constants_above_the_true_ones_and_next_to_no_noise():
    proposal, request = proposal_for(episodes(swing, np.random.default_rng(0)))
    assumptions, tested = proposal["assumptions"], proposal["back_test"]
    # Only the speed bends, with the angle, and no derivative of 0.2·sin is above 0.2.
    (entry,) = (own for own in assumptions["derivatives"]["entries"] if own["of"] != "reward")
    assert (entry["of"], {*entry["by"]}) == ("observations[1]", {"observations[0]"})
    assert 0.8 <= entry["at_most"] / 0.2 <= 2.2
    assert assumptions.get("disturbance", {}).get("dynamics", 0) * assumptions["scale"][1] < 3e-4
    assert (tested["held_out"], tested["held_out_count"], tested["misses"]) == ("episodes", 10, 0)
    assert len(proposal["scales"]) > 3
    assert assumptions["scale"] == proposal["scales"][0]["scale"]
    for path in ("bounds", "bounds/curvature"):
        answer = ask(path, request, initial_state=[0.1, 0.2], actions=[0, 1, 1])
        assert answer["method"] == "zonotope"


def test_a_wall_is_left_out_of_the_region():
    def walled(x, action):
        y = swing(x, action)
        return y if y[0] < 0.9 else np.array([0.9, 0.0])

    log = episodes(walled, np.random.default_rng(1))
    proposal, _ = proposal_for(log)
    region, x = proposal["assumptions"]["region"], log["observations"]
    inside = ((x >= region["low"]) & (x <= region["high"])).all(axis=1)
    assert not (inside & (log["next_observations"][:, 0] == 0.9)).any()
    assert inside[log["next_observations"][:, 0] < 0.9].mean() > 0.6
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


def test_a_miss_in_the_back_test_leaves_no_proposal():
    log = episodes(swing, np.random.default_rng(3), count=8, length=200)
    held_out = slice(600, 800)
    log["rewards"][held_out] += 0.001
    assert "missed in" in reason_for(log)


@pytest.mark.parametrize("task", [gym.CART_POLE, gym.PENDULUM], ids=["CartPole", "Pendulum"])
def test_a_pasted_proposal_gives_true_bounds_on_new_episodes(task):
    rng, answered = np.random.default_rng(4), 0
    _, request = proposal_for(task.log(rng, 3000))
    assert "reward_range" not in request
    for start in task.log(rng, 1200)["observations"][::20].tolist():
        actions = rng.integers(2, size=5).tolist()
        with suppress(LeavesRegionError):
            answer = ask("bounds", request, initial_state=start, actions=actions)
            assert answer["lower_bound"] <= task.run(start, actions)[0] <= answer["upper_bound"]
            answered += 1
    assert answered >= 20


@pytest.mark.parametrize("plant", plants.TUNING, ids=lambda plant: plant.name)
def test_no_answer_on_the_path_of_a_user_is_false(plant):
    rng, outcomes = np.random.default_rng(7), []
    for logging, rows in (("random", 600), ("on-policy", 200)):
        outcomes += plants.user_path(plant, rng, rows, logging, 6)[1]
    assert not any(outcome.is_false for outcome in outcomes)
    assert any(outcome.is_answered for outcome in outcomes)


def test_a_sparse_log_does_not_reach_outwards_over_a_drop():
    (plant,) = (own for own in plants.TUNING if own.name == "Corridor around a drop")
    rng = np.random.default_rng([3, zlib.crc32(b"Corridor around a dropexploring"), 200])
    found, outcomes = plants.user_path(plant, rng, 200, "exploring", 10)
    assumed = found["proposal"]["assumptions"]
    assert assumed["max_distance_where_sparse"] > 1.5 * assumed["max_distance_to_data"]
    assert not any(outcome.is_false for outcome in outcomes)


def is_answered(request, start, actions):
    with suppress(LeavesRegionError):
        return bool(ask("bounds", request, initial_state=list(start), actions=actions))
    return False


def test_a_thermostats_own_log_answers_only_for_the_action_that_it_takes():
    """From 22, five times action 0 returns −1.165, in states that action 0 has never seen."""
    dataset = awkward("thermostat.csv")
    request = ask("diagnostics", {"dataset": dataset})["proposal"]["assumptions"]
    request |= {"dataset": dataset, "upper": True}
    assert not is_answered(request, [22], [0] * 5)
    assert is_answered(request, [22.3], [0])
    assert not is_answered(request, [22.3], [1])


@pytest.mark.parametrize("plant", [plants.THERMOSTAT, plants.PENDULUM], ids=lambda p: p.name)
def test_a_controllers_own_sequences_are_mostly_answered(plant):
    outcomes = plants.user_path(plant, np.random.default_rng(1), 800, "on-policy", 20)[1]
    assert not any(outcome.is_false for outcome in outcomes)
    assert np.mean([o.is_answered for o in outcomes if o.is_as_logged and o.horizon == 5]) > 0.7


def test_an_action_with_too_few_rows_is_named_and_never_counted():
    log = episodes(swing, np.random.default_rng(5))
    log["actions"][7::400] = 7
    log["rewards"][7::400] = [30, -30, 5, 0]
    proposal, request = proposal_for(log)
    assert "no step of theirs is counted: 7." in proposal["notes"][0]
    assert not is_answered(request, log["observations"][7], [7])
    best = ask("best-sequence", request, initial_state=[0.1, 0.2], horizon=2)
    assert 7 not in best["actions"]
    assert best["regret"] is None
    assert best["upper_bound"] - best["lower_bound"] < 0.01


def test_a_log_with_too_few_rows_for_any_action_says_how_many_it_needs():
    log = episodes(swing, np.random.default_rng(5), count=3, length=10)
    assert "needs 24 distinct rows that are not terminal, but action 0 has" in reason_for(log)


def test_an_action_that_always_ends_the_episode_is_named():
    rng = np.random.default_rng(5)
    x, actions = rng.uniform(-1, 1, (600, 1)), rng.integers(2, size=600)
    log = {"obs": x, "next_obs": 0.5 * x, "actions": actions, "rewards": x[:, 0]}
    proposal, _ = proposal_for(log | {"terminals": actions == 1})
    assert "without a usable successor: 1." in proposal["notes"][0]


def scattered(x, rng):
    actions = rng.integers(2, size=len(x))
    return {"obs": x, "next_obs": 0.9 * x, "actions": actions, "rewards": x[:, 0]}


@pytest.mark.parametrize(
    "depth",
    [
        lambda x: (x[:, 0] + x[:, 1] - 0.8) / 2**0.5,
        lambda x: (np.abs(x[:, 0] - x[:, 1]) - 0.8) / 2**0.5,
        lambda x: 0.4 - np.abs(x[:, 0] - 0.3),
        lambda x: 0.5 - np.hypot(x[:, 0] - 0.4, x[:, 1] - 0.4),
        lambda x: x[:, :2].min(axis=1) - 0.1,
    ],
    ids=["corner", "band", "clusters", "hole", "notch"],
)
@pytest.mark.parametrize(("d", "spacing"), [(2, 0.08), (3, 0.24)])
def test_an_action_is_answered_only_about_where_it_was_seen(depth, d, spacing):
    """`depth` is how far a state lies in the part where only action 0 was logged."""
    rng = np.random.default_rng(6)
    log = scattered(rng.uniform(-1, 1, (4000, d)), rng)
    kept = (depth(log["obs"]) < 0) | (log["actions"] == 0)
    request = proposal_for({name: column[kept] for name, column in log.items()})[1]
    x = rng.uniform(-0.95, 0.95, (3000, d))
    unseen, seen = x[depth(x) > spacing][:40], x[depth(x) < 0][:40]
    assert not any(is_answered(request, start, [1]) for start in unseen)
    assert np.mean([is_answered(request, start, [0]) for start in unseen]) > 0.8
    assert np.mean([is_answered(request, start, [1]) for start in seen]) > 0.8


@pytest.mark.parametrize("size", [6, 12])
def test_a_cell_of_a_grid_that_was_never_visited_is_not_answered(size):
    rng = np.random.default_rng(6)
    x = rng.integers(size, size=(4000, 2)).astype(float)
    log = scattered(x, rng) | {"next_obs": size - 1 - x, "timeouts": np.ones(len(x), bool)}
    kept = (x != 2).any(axis=1)
    request = proposal_for({name: column[kept] for name, column in log.items()})[1]
    assert is_answered(request, [2, 3], [0, 1, 0])
    assert not is_answered(request, [2, 2], [0])


def test_a_thin_band_says_nothing_about_the_plane_beside_it():
    rng = np.random.default_rng(6)
    x = rng.uniform(-1, 1, (600, 1)) + rng.uniform(-0.001, 0.001, (600, 2))
    request = proposal_for(scattered(x, rng))[1]
    assert any(is_answered(request, start, [0]) for start in x[:10])
    assert not any(is_answered(request, start, [0]) for start in x[:40] + np.array([0, 0.01]))


@pytest.mark.parametrize("seed", range(3))
def test_a_round_edge_gets_a_box_inside_it(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (4000, 2))
    x = x[np.linalg.norm(x, axis=1) < 1]
    y = 1.1 * x
    log = {"obs": x, "next_obs": y, "actions": np.zeros(len(x)), "rewards": x[:, 0]}
    proposal, _ = proposal_for(log | {"terminals": np.linalg.norm(y, axis=1) > 1})
    region = proposal["assumptions"]["region"]
    assert np.linalg.norm(np.abs([region["low"], region["high"]]).max(axis=0)) <= 1
    assert np.prod(np.subtract(region["high"], region["low"])) > 1


@pytest.mark.parametrize("count", [5, 100])
def test_no_box_is_picked_between_ends_or_shocks_that_come_by_chance(count):
    rng = np.random.default_rng(count)
    log = scattered(rng.uniform(-1, 1, (2000, 2)), rng)
    is_hit = np.arange(2000) < count
    assert "amid states from which others went on" in reason_for(log | {"terminals": is_hit})
    assert "unlike all the rows around" in reason_for(
        log | {"rewards": log["rewards"] - 5 * is_hit}
    )


def walk(rng, low, high):
    """Episodes of a random walk that pays 2 for each step, and −3 for the one that ends it."""
    plant = plants.Plant(
        "walk",
        lambda x, u: x + 0.2 * u - 0.1,
        lambda x, u: 2.0,
        plants.between(-0.5, 0.5),
        None,
        length=40,
        ends=lambda y: not low < y[0] < high,
        last_reward=-5,
    )
    names = ["episode", "obs", "actions", "rewards", "next_obs", "terminals", "timeouts"]
    columns = zip(*plant.log(rng, 1500, 1.0), strict=True)
    return dict(zip(names, map(np.array, columns), strict=True))


def test_a_range_is_derived_only_where_episodes_were_seen_to_end_on_both_sides():
    rng = np.random.default_rng(8)
    assert proposal_for(walk(rng, -0.6, 0.6))[1]["reward_range"] == {"low": -3, "high": 2}
    assert "reward_range" not in proposal_for(walk(rng, -9, 0.6))[1]


def test_unexplained_ends_are_never_decided_for_the_user():
    log = without(walk(np.random.default_rng(9), -0.6, 0.6), "terminals", "timeouts")
    proposal, request = proposal_for(log | {"rewards": np.full(1500, 2.0)})
    assert not {"episodes_end", "reward_range"} & set(request)
    assert "must declare episodes_end" in proposal["notes"][0]
    assert -0.6 < request["region"]["low"][0] < request["region"]["high"][0] < 0.6
    for ends in (True, False):
        answer = ask("bounds", request, initial_state=[0], actions=[0, 1, 1], episodes_end=ends)
        assert answer["lower_bound"] == pytest.approx(6)
        found = ask("diagnostics", dataset=request["dataset"], episodes_end=ends)
        assert found["proposal"]["assumptions"]["episodes_end"] is ends
        assert ("reward_range" in found["proposal"]["assumptions"]) is ends


def test_an_audit_that_runs_out_of_time_leaves_no_proposal(monkeypatch):
    def late(*_):
        raise out_of_time()

    monkeypatch.setattr("cautio.proposals.proposal.audit", late)
    assert "Time ran out" in reason_for(episodes(swing, np.random.default_rng(0), count=12))


def test_an_action_that_leads_into_its_row_is_pointed_out():
    found = ask("diagnostics", {"dataset": awkward("action-leads-into-row.csv", padding=False)})
    assert 'shift={"<action column>": -1}' in found["no_proposal"]


def series(seed, choose, delay=0, noise=0.001):
    rng, x, states, actions = np.random.default_rng(seed), 0.0, [], [0] * delay
    for t in range(600):
        states.append(x)
        actions.append(int(choose(rng, t, x)))
        x = 0.8 * x + 0.1 * np.sin(x) + 0.4 * actions[t] - 0.2 + rng.uniform(-noise, noise)
    states, actions = np.array(states), np.array(actions[delay:])
    return {"obs": states[:, None], "actions": actions, "rewards": -(states**2) - 0.3 * actions}


def test_a_late_reward_and_rows_that_run_backwards_are_pointed_out():
    log = series(0, lambda rng, t, x: rng.integers(2))
    assert 'shift={"<reward column>": -1}' in reason_for(
        log | {"rewards": np.roll(log["rewards"], 1)}
    )
    assert "newest first" in reason_for({name: column[::-1] for name, column in log.items()})


@pytest.mark.parametrize("noise", [0, 0.001, 0.3])
@pytest.mark.parametrize("delay", [0, 1])
@pytest.mark.parametrize(
    "choose",
    [
        lambda rng, t, x: rng.integers(2),
        lambda rng, t, x: x < 0,
        lambda rng, t, x: t // 2 % 2,
    ],
    ids=["random", "feedback", "square wave"],
)
def test_feedback_and_delay_are_not_taken_for_a_late_column(choose, delay, noise):
    found = ask("diagnostics", {"dataset": stored(series(1, choose, delay, noise))})
    assert "shift" not in found.get("no_proposal", "")


@pytest.mark.parametrize("seed", range(3))
def test_a_penalty_at_a_cliff_is_no_miss(seed):
    rng, rows = np.random.default_rng(seed), []
    for _ in range(100):
        x = rng.uniform(-0.5, 0.3, 2)
        for _ in range(20):
            u = int(rng.integers(2))
            y = np.array([x[0] + 0.1 * x[1] + 0.1 * u - 0.03, 0.8 * x[1] + 0.1 * u])
            fell = bool(y[0] > 0.6)
            rows.append({"state": x.tolist(), "action": u, "next_state": y.tolist()})
            rows[-1] |= {"reward": -10.0 if fell else 1 + x[0], "terminal": fell}
            if fell:
                break
            x = y
    assert ask("diagnostics", transitions=rows)["proposal"]["back_test"]["misses"] == 0
