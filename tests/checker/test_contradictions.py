"""A proof that rests on assumptions which fit no system is not valid, with or without the data."""

import json

import numpy as np
import pytest

from cautio import checker
from cautio.errors import ContradictionError
from tests.checker.forgeries import blend, certificate_of, reason, triangle_tree, tube
from tests.helpers import ROOT, ask, refusal, stored

FORGED = json.loads((ROOT / "tests/data/awkward/forged.json").read_text())
AFFINE = {"curvature": {"dynamics": 0.0, "reward": 0.0}}
CHAIN = {"kind": "chain", "balls": [], "rewards": [{"ball": 0, "transition": 0}]}


def test_huge_weights_on_a_contradiction_prove_nothing():
    table = np.loadtxt(ROOT / "tests/data/awkward/forged.csv", delimiter=",", skiprows=1)
    rows = [
        {"state": [x], "action": 0, "reward": r, "next_state": [y]} for x, _, r, y in table.tolist()
    ]
    assert table[:, 2].max() < 1.06 < FORGED["lower_bound"]
    assert "no system fits" in reason(FORGED)
    assert (
        "no system fits"
        in ask("certificates/verify", transitions=rows, certificate=FORGED)["reason"]
    )


def kinked(rng, d, bump):
    """d + 2 rows of an affine function but for `bump` in one.

    Returns the states, the outputs, weights for the value and the slopes at 0, and null weights.
    """
    states = rng.normal(size=(d + 2, d))
    outputs = states @ rng.uniform(-0.1, 0.1, d)
    system = np.vstack([np.ones(d + 2), states.T])
    null = np.linalg.svd(system)[2][-1]
    k = np.abs(null).argmax()
    outputs[k] += bump * np.sign(null[k])
    return states, outputs, np.linalg.pinv(system), null


@pytest.mark.parametrize("strength", [0.0, 0.01, 1.0, 1e3, 1e12])
@pytest.mark.parametrize("target", ["reward", "successor", "jacobian"])
def test_a_blend_of_rows_that_fit_only_in_pairs_is_rejected_at_any_strength(target, strength):
    def forged(seed, bump):
        d = 1 + seed % 5
        states, outputs, inverse, null = kinked(np.random.default_rng(seed), d, bump)
        rewards = outputs * (target != "successor")
        successors = np.outer(outputs, np.eye(d)[0]) * (target == "successor")
        rows = list(zip(states.tolist(), rewards.tolist(), successors.tolist(), strict=True))
        value, *slopes = (inverse.T + strength * null).tolist()
        step = {"model_reward": {"centre": [0.0], "blends": [blend(value)]}}
        if target != "reward":
            step["model_reward"]["blends"] = [blend([1.0])]
        if target == "successor":
            step["next_model"] = {"centre": [0.0] * d, "blends": [blend(value)]}
        if target == "jacobian":
            step["axes"], step["model_reward"]["jacobian"] = np.eye(d).tolist(), [[0.0] * d]
            step["model_reward"]["blends"] += [blend(w, axis=j) for j, w in enumerate(slopes)]
        assumed = AFFINE | {"tolerance": {"dynamics": 1e-12, "reward": 1e-12}}
        return certificate_of(rows, tube(step), start=[0.0] * d, claim=-1e9, assumed=assumed)

    for seed in range(20):
        assert reason(forged(seed, 0.0)) == "valid"
        assert "no system fits" in reason(forged(seed, 1e-3))


def test_a_blend_is_held_to_the_rows_that_are_not_in_it():
    """Two rows put the reward at 3 on a line through 3, and a third one caps it at 2.5."""
    rows = [([0.0], 0.0, [0.0]), ([1.0], 1.0, [0.0]), ([3.5], 2.0, [0.0])]
    proof = tube({"model_reward": {"centre": [3.0], "blends": [blend([-2.0, 3.0])]}})
    options = {"start": [3.0], "claim": 3.0, "assumed": AFFINE}
    assert reason(certificate_of(rows[:2], proof, **options)) == "valid"
    assert "no system fits" in reason(certificate_of(rows, proof, **options))


def test_a_plane_may_not_be_steeper_than_its_lipschitz_constant():
    """Each pair has a slope of at most 1, and the plane through all three one of 5."""
    rows = [([-1.0, 0.0], 0.0, [0, 0]), ([1.0, 0.0], 0.0, [0, 0]), ([0.0, 0.1], 0.5, [0, 0])]
    proof = tube({"model_reward": {"centre": [0.55], "blends": [blend([-0.05, -0.05, 1.1])]}})
    assert "no system fits" in reason(certificate_of(rows, proof, start=[0, 0.11], assumed=AFFINE))


@pytest.mark.parametrize("edge", [2.0, 9.0])
def test_one_leaf_that_is_not_empty_does_not_excuse_a_tree(edge):
    consistent = triangle_tree(1.001, edge)
    consistent["proof"]["nodes"][1]["dynamics"] = []
    assert reason(consistent) == "valid"
    assert "no trajectory fits" in reason(triangle_tree(0.9, edge))


def test_a_tree_is_held_to_the_upper_bound_of_its_rows():
    """This contradiction is too slight to find, but the second reward is at most 2 and a bit."""
    slight = triangle_tree(1 - 1e-13, 9.0)
    for cut in slight["proof"]["nodes"][1]["dynamics"]:
        cut |= {"weight": 1e20, "distance": 1e-20}
    assert "no trajectory fits" in reason(slight | {"lower_bound": 5.0})


def test_the_data_refute_a_claim_above_an_upper_bound_that_they_prove():
    """Two rows prove at least 1.05 − 0.5 midway, and two across them at most 0 + 0.5."""
    cited = [([x, 0.0], 1.05, [0.0, 0.0]) for x in (-1.0, 1.0)]
    across = [([0.0, y], 0.0, [0.0, 0.0]) for y in (-1.0, 1.0)]
    # The audit predicts each row from its close neighbours, and tries all rows at once at only a
    # few states, which are then far away.
    near = [(1e-3, 0), (-1e-3, 0), (0, 1e-3), (0, -1e-3)]
    across += [([a + p, b + q], r, y) for (a, b), r, y in cited + across for p, q in near]
    across += [([float(x), 50.0], 0.0, [0.0, 0.0]) for x in range(-300, 1000)]
    assumed = {"lipschitz": {"dynamics": 1.0, "reward": 10.0}, "curvature": {"reward": 1.0}}
    assumed["tolerance"] = {"dynamics": 1e-6, "reward": 1e-6}
    proof = tube({"model_reward": {"centre": [1.05], "blends": [blend([0.5, 0.5])]}})
    certificate = certificate_of(cited, proof, start=[0.0, 0.0], claim=0.54, assumed=assumed)
    rows = [{"state": x, "action": 0, "reward": r, "next_state": y} for x, r, y in cited + across]
    assert ask("audit", assumed, transitions=rows)["passed"]
    assert ask("certificates/verify", transitions=rows[:2], certificate=certificate)["valid"]
    verdict = ask("certificates/verify", transitions=rows, certificate=certificate)
    assert "no system fits" in verdict["reason"].lower()


@pytest.mark.parametrize(
    ("known", "reward_range", "expected"),
    [
        ({"constant": 1.0}, None, "valid"),
        ({"constant": 5.0}, None, "another reward than known_reward"),
        ({"constant": 5.0, "logged": False}, None, "valid"),
        ({"constant": 1.0}, (0, 1), "valid"),
        ({"constant": 1.0}, (2, 3), "outside reward_range"),
        ({"constant": 1.0}, (0, 0.5), "outside reward_range"),
        ({"constant": 5.0, "logged": False}, (5, 6), "valid"),
        ({"constant": 5.0, "logged": False}, (0, 1), "outside reward_range"),
    ],
)
def test_the_cited_rows_must_fit_a_known_reward_and_the_range(known, reward_range, expected):
    assumed = {"known_reward": {"linear": [0.0], "quadratic": [[0.0]], "logged": True} | known}
    stated = (
        {"reward_range": dict(zip(("low", "high"), reward_range, strict=True))}
        if reward_range
        else {}
    )
    proof = tube({"known_reward": {"multiplier": 0.0}})
    rows = [([0.0], 1.0, [0.0])]
    assert expected in reason(certificate_of(rows, proof, start=[0.0], assumed=assumed, **stated))


def test_rows_of_another_reward_prove_nothing_about_the_known_one():
    known = {"constant": -5.0, "linear": [0.0], "quadratic": [[0.0]], "logged": False}
    forged = certificate_of(
        [([0.0], 1.0, [0.0])], CHAIN, start=[0.0], assumed={"known_reward": known}
    )
    assert "not assumed" in reason(forged)


def test_the_cited_rows_must_fit_the_constants_by_coordinate():
    rows = [([0.0, 0.0], 0.0, [0.0, 0.0]), ([1.0, 0.0], 0.0, [0.0, 0.5])]
    assumed = {"lipschitz": {"dynamics": 1.0, "reward": 1.0, "coordinates": [1.0, 0.25]}}
    forged = certificate_of(rows, CHAIN, start=[0.0, 0.0], assumed=assumed)
    assert "contradict lipschitz.coordinates[1]" in reason(forged)


def test_a_known_reward_above_its_range_is_neither_issued_nor_valid():
    known = {"constant": 0.0, "linear": [1.0], "quadratic": [[0.0]], "logged": True}
    stated = {"reward_range": {"low": 0.0, "high": 1.0}}
    proof = tube({"known_reward": {"multiplier": 0.0}})
    forged = certificate_of(
        [], proof, start=[5.0], claim=5.0, assumed={"known_reward": known}, **stated
    )
    assert "more than reward_range allows" in reason(forged)
    error = refusal(
        ContradictionError,
        "bounds",
        stated,
        transitions=[{"state": [0.5], "action": 0, "reward": 0.5, "next_state": [0.5]}],
        lipschitz={"dynamics": 1},
        known_reward=known,
        initial_state=[5.0],
        actions=[0],
    )
    assert error.facts["field"] == "reward_range"


@pytest.mark.parametrize("logged_as", ["float32", "text"])
def test_a_known_reward_of_rounded_states_still_verifies(logged_as):
    x = np.random.default_rng(0).uniform(99, 101, (300, 1))
    log = {"obs": x, "next_obs": 50 + x / 2, "rewards": -((x[:, 0] - 100) ** 2)}
    log = {
        k: v.astype(np.float32) if logged_as == "float32" else v.round(3) for k, v in log.items()
    }
    answer = ask(
        "bounds",
        dataset=stored(log | {"actions": np.zeros(300, int)}),
        lipschitz={"dynamics": 0.6},
        known_reward={"constant": -1e4, "linear": [200], "quadratic": [[-1]]},
        initial_state=[100.9],
        actions=[0] * 3,
    )
    assert checker.verify(answer["certificate"]).reason is None
