"""Imitation, and the alarm for departures."""

from itertools import product

import numpy as np
import pytest

from cautio.errors import InvalidInputError
from cautio.numerics.deadlines import deadline_in
from cautio.pomdp.learning.spectral import Hankel
from cautio.pomdp.operators import Tracks, follow
from tests.helpers import ask, refusal, stored_content, stored_episodes, stored_model
from tests.pomdp.models import (
    TIGER,
    dense_of,
    episodes_of,
    random_controller,
    random_model,
    tiger_expert,
)


@pytest.fixture(scope="module")
def tiger():
    return dense_of(stored_content(stored_model(TIGER)))


def test_exact_frequencies_recover_the_tiger_expert():
    """It answers every sequence of observations once."""
    heard, expert = np.array([(2, *own) for own in product(range(2), repeat=9)]), tiger_expert()
    actions, nodes = np.zeros_like(heard), np.zeros(len(heard), int)
    for t in range(10):
        actions[:, t], nodes = np.divmod(
            expert[heard[:, t], :, nodes].reshape(len(heard), -1).argmax(axis=1), 4
        )
    tracks = Tracks(np.arange(0, heard.size + 1, 10), heard.ravel(), actions.ravel())
    hankel = Hankel(tracks, 2, 3, deadline := deadline_in(600))
    assert (
        follow(hankel.policy(4), tracks, deadline).chances.min()
        > 1 - 1e-4
        > follow(hankel.policy(3), tracks, deadline).chances.min()
    )


@pytest.mark.parametrize("method", [None, "spectral", "likelihood"])
def test_the_tiger_expert_is_learned_at_rank_four_and_earns_the_optimum(tiger, method):
    learned = ask(
        f"{stored_episodes(episodes_of(tiger, tiger_expert(), 2000, 12, 0))}/imitation",
        method=method,
    )
    assert (learned["rank"], learned["accuracy"]) == (4, 1)
    assert learned["log_loss"] < 0.005
    assert learned["memoryless_log_loss"] > 0.5
    simulated = ask(
        f"{stored_model(tiger.fields())}/simulate",
        policy=learned["policy"],
        discount=0.95,
        episodes=4000,
        confidence=0.999,
    )
    assert simulated["low"] <= 19.371368 <= simulated["high"]
    history = [{"action": 0, "observation": 0}] * 2
    assert [
        ask("policies/act", policy=learned["policy"], history=history[:n])["action"]
        for n in range(3)
    ] == ["0", "0", "2"]


@pytest.mark.parametrize("method", ["spectral", "likelihood"])
def test_the_error_on_random_experts_falls_with_data_and_beats_no_memory(method):
    excess = np.zeros(3)
    for seed in range(3):
        model, expert = (
            random_model(seed, states=3, actions=2, observations=2),
            random_controller(seed, 2, 2, 2, 8),
        )
        fresh = episodes_of(model, expert, 2000, 10, 99)
        for i, (count, options) in enumerate([(5000, {"rank": 1}), (30, {}), (5000, {})]):
            policy = ask(
                f"{stored_episodes(episodes_of(model, expert, count, 10, seed))}/imitation",
                options,
                method=method,
            )["policy"]
            excess[i] += (
                ask(f"{stored_episodes(fresh)}/departures", policy=policy)["log_loss"]
                + np.log(fresh["probability"]).mean()
            )
    assert -0.003 < excess[2] < 0.3 * min(excess[:2])


def test_a_departure_is_flagged_at_its_row_and_normal_behaviour_is_not(tiger):
    policy = ask(f"{stored_episodes(episodes_of(tiger, tiger_expert(), 500, 12, 0))}/imitation")[
        "policy"
    ]
    fresh = episodes_of(tiger, tiger_expert(), 100, 12, 1)
    assert ask(f"{stored_episodes(fresh)}/departures", policy=policy)["flagged_rows"] <= 12
    fresh["action"][601] = 1
    assert 601 in [
        own["row"]
        for own in ask(f"{stored_episodes(fresh)}/departures", policy=policy)["departures"]
    ]
    fresh["action"][7] = 9
    assert "Row 7: no action is called '9'" in str(
        refusal(InvalidInputError, f"{stored_episodes(fresh)}/departures", policy=policy)
    )


def test_a_policy_that_observes_first_needs_that_observation():
    rows = "".join(
        f"{i},{light},{'stop' if light == 'red' else 'go'}\n"
        for i in range(20)
        for light in ("red", "green", "red")[i % 2 :]
    )
    policy = ask(
        f"{stored_episodes('episode,obs,action' + chr(10) + rows, observes_first=True)}/imitation"
    )["policy"]
    assert ask("policies/act", policy=policy, first_observation="green")["action"] == "go"
    assert "first_observation" in str(refusal(InvalidInputError, "policies/act", policy=policy))
    assert "observes_first" in str(
        refusal(InvalidInputError, f"{stored_model(TIGER)}/simulate", policy=policy)
    )
