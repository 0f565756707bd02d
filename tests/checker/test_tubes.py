"""A tube's certificate must not survive any change that would make its claim unproved."""

import copy

import pytest

from cautio import checker
from tests.helpers import ask
from tests.worlds import World


@pytest.fixture(scope="module")
def issued():
    world = World(
        7,
        d=2,
        edge="end",
        reward="smooth",
        error=0,
        jolt=1e-4,
        height=0.1,
        rows=1000,
        gain=0.9,
        own=False,
        split=True,
    )
    request = world.request() | {"initial_state": world.start(0.3)[1], "initial_radius": 1e-3}
    certificate = ask("bounds/curvature", request, actions=[0, 1, 0])["certificate"]
    assert checker.verify(certificate).valid
    assert all("jacobian" in step["next_model"] for step in certificate["proof"]["steps"])
    return certificate, request["dataset"]


def changed(certificate, path, change):
    forged = holder = copy.deepcopy(certificate)
    *parents, key = (int(part) if part.isdigit() else part for part in path.split("."))
    for part in parents:
        holder = holder[part]
    if change is None:
        del holder[key]
    else:
        holder[key] = change(holder[key])
    return forged


def more(value):
    return [*map(more, value)] if isinstance(value, list) else 1.5 * value + 1e-3


@pytest.mark.parametrize(
    ("path", "change", "reason"),
    [
        ("version", lambda _: 1, "too low"),
        ("question.initial_radius", more, "gives only"),
        ("question.assumptions.0.curvature.reward", more, "gives only"),
        ("question.assumptions.0.curvature.reward", None, "curvature that is not assumed"),
        ("question.assumptions.0.disturbance.reward", more, "gives only"),
        ("question.assumptions.0.curvature.dynamics", None, "curvature that is not assumed"),
        ("question.region.high", lambda side: [None], "does not have 2"),
        ("question.region.low", lambda side: [1e9, 1e9], "starts outside the region"),
        ("proof.steps.2.next_model", None, "may be where the episode ends"),
        (
            "proof.steps.0.next_model.centre",
            lambda centre: [x + 5 for x in centre],
            "may be where the episode ends",
        ),
        ("proof.steps.1.model_reward.centre", lambda centre: [centre[0] - 0.1], "gives only"),
        ("proof.steps.1.next_model.jacobian", more, "gives only"),
        ("proof.steps.1.axes.0", more, "not orthonormal"),
        ("proof.steps.1.axes", None, "axis"),
        (
            "proof.steps.1.next_model.blends",
            lambda blends: [b for b in blends if b.get("axis") != 1],
            "lacks a blend",
        ),
        (
            "proof.steps.1.model_reward.blends",
            lambda blends: [b | {"weights": more(b["weights"])} for b in blends],
            "gives only",
        ),
        ("proof.steps", lambda steps: steps[:2], "gives only"),
        ("proof.steps", lambda steps: steps * 2, "too many"),
        ("proof.steps.0", lambda step: step | {"known_reward": {"multiplier": 0}}, "two sources"),
        (
            "proof",
            lambda proof: {"kind": "chain", "balls": [], "rewards": []},
            "stays in the region",
        ),
    ],
)
def test_a_changed_tube_is_rejected(issued, path, change, reason):
    assert reason in checker.verify(changed(issued[0], path, change)).reason


@pytest.mark.parametrize(
    ("path", "change", "reason"),
    [
        ("question.episodes_end", lambda _: False, "terminal rows"),
        ("question.reward_range.low", lambda _: -2, "outside reward_range"),
        ("question.region.high", lambda side: [None, None], "contradict"),
        ("question.assumptions.0.curvature.reward", lambda bend: 0.001 * bend, "curvature.reward"),
    ],
)
def test_rows_that_are_not_cited_can_refute_a_tube(issued, path, change, reason):
    forged = changed(issued[0], path, change)
    verdict = ask("certificates/verify", {"dataset": issued[1]}, certificate=forged)
    assert not verdict["valid"]
    assert reason in verdict["reason"] or "no system fits" in verdict["reason"]
