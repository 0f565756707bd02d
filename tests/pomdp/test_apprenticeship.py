"""Homomorphisms, inverse reinforcement learning and reward features."""

from dataclasses import replace

import numpy as np
import pytest

from cautio.errors import InvalidInputError, NotFoundError
from tests.helpers import ask, refusal, stored_episodes, stored_model
from tests.pomdp import programs
from tests.pomdp.domains import Domain, choices_of, counted, driving, grid, lap_of, racetrack
from tests.pomdp.models import TIGER, random_model


def stored_mdp(dense):
    return stored_model(dense.as_mdp() | {"discount": 0.9})


def id_of(path):
    return path.split("/")[1]


def worth_of(dense):
    worth = dense.rewards
    for _ in range(400):
        worth = dense.rewards + 0.9 * dense.moves @ worth.max(axis=0)
    return worth


def copied(dense, blocks, rng):
    """A larger model whose states behave as these blocks do."""
    shares = rng.random((len(dense.moves), len(blocks), len(blocks))) + 0.1
    shares /= (shares @ np.eye(len(dense.start))[blocks])[..., blocks]
    return replace(
        dense,
        moves=dense.moves[:, blocks][..., blocks] * shares,
        rewards=dense.rewards[:, blocks],
        start=np.full(len(blocks), 1 / len(blocks)),
    )


@pytest.mark.parametrize("seed", range(10))
def test_minimisation_finds_the_blocks_and_keeps_the_value(seed):
    rng, small = np.random.default_rng(seed), random_model(2 * seed + 1, states=5, actions=2)
    # With few distinct rewards, transitions must tell the blocks apart.
    small.rewards[:] = np.arange(5) == 0
    small.moves = 0.9 * small.moves + 0.1 * rng.dirichlet(np.ones(5), (2, 5))
    large = copied(small, blocks := rng.permutation(np.arange(12) % 5), rng)
    found = ask(f"{stored_mdp(large)}/minimise")
    assert found["block_count"] == len({*zip(found["blocks"], blocks, strict=True)}) == 5
    assert found["error"] < 1e-12
    best = large.start @ worth_of(large).max(axis=0)
    assert (
        found["value"],
        ask(f"{stored_model(found['model'])}/plan")["lower_bound"],
    ) == pytest.approx((best, best))
    mapped = ask(f"{stored_mdp(large)}/soft-homomorphism", target=id_of(stored_mdp(small)))
    assert mapped["error"] < 1e-8
    assert worth_of(large) == pytest.approx(
        worth_of(small) @ np.transpose(mapped["weights"]), abs=1e-6
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_permuted_model_gives_back_the_permutation(seed):
    dense, order = (
        random_model(seed, states=8, actions=3),
        np.random.default_rng(seed).permutation(8),
    )
    permuted = replace(
        dense, moves=dense.moves[:, order][..., order], rewards=dense.rewards[:, order]
    )
    found = ask(f"{stored_mdp(permuted)}/soft-homomorphism", target=id_of(stored_mdp(dense)))
    assert found["error"] < 1e-08
    assert found["weights"] == pytest.approx(np.eye(8)[order], abs=1e-06)
    other = random_model(seed + 50, states=5, actions=3)
    unrelated = ask(f"{stored_mdp(dense)}/soft-homomorphism", target=id_of(stored_mdp(other)))
    assert unrelated["error"] == pytest.approx(programs.softest_error(dense, other), abs=1e-6)


def test_an_exact_soft_map_bounds_the_values_from_above():
    """The extra state is a mixture of two others, whose agent does not know which."""
    target = random_model(4, states=4, actions=3)
    weights = np.vstack([np.eye(4), [0.5, 0.5, 0, 0]])
    source = replace(
        target,
        moves=np.pad(weights @ target.moves, [(0, 0), (0, 0), (0, 1)]),
        rewards=target.rewards @ weights.T,
        start=np.full(5, 0.2),
    )
    found = ask(f"{stored_mdp(source)}/soft-homomorphism", target=id_of(stored_mdp(target)))
    assert found["error"] < 1e-8
    assert (
        worth_of(source)
        <= worth_of(target) @ np.transpose(found["weights"]) + 1e-6 * np.abs(target.rewards).max()
    ).all()


def test_unrelated_models_without_rewards_are_not_matched_through_a_sink():
    source, target = (
        replace(own := random_model(seed, states=4, actions=2), rewards=0 * own.rewards)
        for seed in (1, 3)
    )
    target.moves[:, 3] = 0, 0, 0, 1
    path, request = f"{stored_mdp(source)}/soft-homomorphism", {"target": id_of(stored_mdp(target))}
    assert "anchors" in str(refusal(InvalidInputError, path, request))
    assert ask(path, request, anchors=[{"state": 0, "target_state": 0}])["error"] > 0.01


def test_transfer_keeps_the_demonstrations_and_finishes_laps():
    track = racetrack()
    shown = track.demonstrations(25, 25, 0)
    found = ask(
        f"{stored_model(track.fields())}/transfer",
        demonstrations=id_of(stored_episodes(shown)),
        features=track.features.tolist(),
        time_limit=60,
    )
    actions = choices_of(found["policy"])
    assert (actions[shown["state"]] == shown["action"]).all()
    assert found["value"] == pytest.approx(track.value(actions))
    assert lap_of(track, actions)[0] < 2 * lap_of(track, track.expert)[0]
    assert found["demonstrated"] + found["matched"] + found["unmatched"] == track.size


def inverse(domain, shown, **options):
    request = {
        "demonstrations": id_of(stored_episodes(shown)),
        "features": domain.features.tolist(),
    }
    return ask(f"{stored_model(domain.fields())}/inverse-reinforcement", request | options)


def test_bootstrapping_nears_the_optimum_from_ten_short_demonstrations():
    shares = []
    for seed in range(10):
        shown = (domain := grid(12, seed)).demonstrations(10, 5, seed)
        answers = [
            inverse(domain, shown, estimate=estimate)
            for estimate in ("bootstrapped", "monte-carlo")
        ]
        assert answers[0]["value"] == pytest.approx(domain.value(choices_of(answers[0]["policy"])))
        shares.append([own["value"] / domain.value(domain.expert) for own in answers])
    bootstrapped, counted = np.mean(shares, axis=0)
    assert np.max(shares) <= 1
    assert bootstrapped > max(0.9, counted)


@pytest.mark.parametrize("seed", range(3))
def test_with_every_state_shown_the_program_matches_the_expert(seed):
    domain = grid(6, seed, regions=3)
    shown = {"episode": np.arange(36), "state": np.arange(36), "action": domain.expert}
    found = inverse(domain, shown, method="linear-program")
    assert found["objective"] == pytest.approx(
        programs.greatest_lead(domain, domain.features @ domain.visits(domain.expert)), abs=1e-4
    )
    assert found["value"] >= domain.value(domain.expert) - 1e-4
    # With the true reward as the only feature, no policy beats the expert.
    truth = inverse(replace(domain, features=domain.rewards[None]), shown, loss=0, regularisation=0)
    assert truth["objective"] == pytest.approx(0, abs=0.001)
    assert truth["value"] == pytest.approx(domain.value(domain.expert))


def test_the_program_on_counts_matches_a_general_solver():
    shown = (domain := grid(8, 1, regions=4)).demonstrations(5, 20, 1)
    found = inverse(domain, shown, method="linear-program", estimate="monte-carlo")
    assert found["objective"] == pytest.approx(
        programs.greatest_lead(domain, counted(domain, shown)), abs=1e-4
    )


def test_extended_features_learn_a_reward_that_the_base_ones_cannot_hold():
    shown = (road := driving(tailgating=1.0)).demonstrations(30, 30, 0)
    base, extended = (inverse(road, shown, depth=depth) for depth in (0, 2))
    assert extended["value"] > base["value"]
    assert len(extended["words"]) == len(extended["weights"]) > 6


def ring():
    return Domain.explored(
        [*range(12)], (1, -1), lambda s, turn: [((s + turn) % 12, 1.0)], float, lambda s: [0], 0.9
    )


@pytest.mark.parametrize(
    ("domain", "feature", "dimension"),
    [
        (grid(5, slip=0), np.ones(25), 1),
        (grid(5, slip=0), np.arange(25) % 5 == 0, 5),
        (grid(5, slip=0), np.arange(25) == 0, 25),
        (grid(15, slip=0.2), (np.arange(225) % 15 == 0) + 1 * (np.arange(225) < 15), 29),
        (ring(), np.cos(np.arange(12) * np.pi / 6), 2),
    ],
)
def test_reward_features_are_closed_under_every_action(domain, feature, dimension):
    path, moves = (
        f"{stored_model(domain.fields())}/reward-features",
        domain.moves.toarray().reshape(-1, domain.size, domain.size),
    )
    found = ask(path, features=[(1.0 * feature).tolist()])
    vectors = np.transpose(found["features"])
    assert (found["dimension"], found["complete"]) == (dimension, True)
    assert np.linalg.matrix_rank(np.hstack([vectors, *(moves @ vectors)]), 1e-8) == dimension
    for vector, word in zip(found["features"], found["words"], strict=True):
        assert vector == pytest.approx(
            np.linalg.multi_dot(
                [*[np.eye(domain.size)], *moves[np.array(word["actions"], int)], 1.0 * feature]
            )
        )
    assert ask(path, features=[(1.0 * feature).tolist()], depth=0)["complete"] == (dimension == 1)


@pytest.mark.parametrize(("side", "dimension"), [(11, 21), (12, 20)])
def test_rounding_adds_no_features_on_a_torus(side, dimension):
    """The dimension is the number of distinct eigenvalues."""
    walk = sum(
        share * np.roll(np.eye(side), step, 0) for step, share in ((0, 0.5), (1, 0.25), (-1, 0.25))
    )
    model = stored_model(
        {"states": side**2, "actions": 1, "transitions": np.kron(walk, walk)[None]}
    )
    assert (
        ask(f"{model}/reward-features", features=np.eye(1, side**2).tolist())["dimension"]
        == dimension
    )


def test_a_huge_reward_hides_no_small_difference():
    rewards = [[-1e9, 1e-3, 0], [-1e9, 0, 1e-3]]
    model = stored_model(
        {"states": 3, "actions": 2, "transitions": np.array([np.eye(3)] * 2), "rewards": rewards}
    )
    assert ask(f"{model}/minimise", discount=0.9)["block_count"] == 3


def test_refusals_name_their_cause():
    path, shown = (
        f"{stored_model(grid(4, slip=0).fields())}/inverse-reinforcement",
        id_of(stored_episodes("state,action\n0,0\n15,0\n")),
    )
    assert "Row 1" in str(
        refusal(InvalidInputError, path, demonstrations=shown, features=[[1.0] * 16])
    )
    assert (
        refusal(NotFoundError, path, demonstrations="x", features=[[1.0] * 16]).facts["field"]
        == "demonstrations"
    )
    assert "features[0]" in str(
        refusal(
            InvalidInputError,
            path,
            demonstrations=id_of(stored_episodes("state,action\n0,0\n")),
            features=[[1.0]],
        )
    )
    assert "MDP" in str(refusal(InvalidInputError, f"{stored_model(TIGER)}/minimise"))
