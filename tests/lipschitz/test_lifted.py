"""The paper's bounds with continuous actions."""

import itertools

import numpy as np
import pytest

from cautio.errors import ContradictionError, InvalidInputError
from tests.helpers import METHODS, ask, is_valid, refusal


def step(x, u):
    return 0.6 * np.sin(x[::-1]) + 0.3 * u, float(np.cos(x[0]) - 0.5 * abs(u[1]))


def request_of(seed, rows=30):
    rng, transitions = np.random.default_rng(seed), []
    for x, u in rng.uniform(-1, 1, (rows, 2, 2)):
        y, reward = step(x, u)
        transitions.append(
            {"state": x.tolist(), "action": u.tolist(), "reward": reward, "next_state": y.tolist()}
        )
    return {
        "transitions": transitions,
        "action_space": {"low": [-1, -1], "high": [1, 1]},
        "lipschitz": {"dynamics": 0.68, "reward": 1.12},
        "initial_state": [0.1, -0.2],
        "actions": rng.uniform(-1, 1, (3, 2)).tolist(),
    }


def true_return(request, start=None):
    x, total = np.array(start or request["initial_state"]), 0.0
    for u in np.array(request["actions"]):
        x, reward = step(x, u)
        total += reward
    return total


@pytest.mark.parametrize("seed", range(4))
def test_the_methods_are_in_order_and_their_certificates_verify(seed):
    request = request_of(seed)
    if seed % 2:
        request |= {
            "region": {"low": [-3, -3], "high": [3, 3]},
            "scale": [1, 1],
            "action_scale": [1, 1],
        }
    answers = [ask(f"bounds/{method}", request, upper=True) for method in METHODS]
    bounds = [answer["lower_bound"] for answer in answers]
    assert np.diff([*bounds, true_return(request)]).min() > -1e-6
    for answer in answers:
        assert true_return(request) <= answer["upper_bound"]
        assert [len(own["enclosure"]["low"]) for own in answer["steps"]] == [2] * 3
        assert is_valid(answer["certificate"], request)
        assert is_valid(answer["upper_certificate"], request)


def test_cgrl_is_the_best_chain_in_state_and_action_together():
    request = request_of(0, 12)
    rows, actions, best = request["transitions"], request["actions"], -np.inf
    weights = [1.12 * sum(0.68**k for k in range(3 - t)) for t in range(3)]
    for chain in itertools.product(rows, repeat=3):
        states = [request["initial_state"], *(row["next_state"] for row in chain)]
        gaps = [
            np.linalg.norm(np.subtract(x + u, r["state"] + r["action"]))
            for x, u, r in zip(states, actions, chain, strict=False)
        ]
        best = max(best, sum(row["reward"] for row in chain) - np.dot(weights, gaps))
    assert ask("bounds/cgrl", request)["lower_bound"] == pytest.approx(best, abs=1e-9)


def test_a_certificate_is_of_its_own_actions():
    request = request_of(1)
    certificate = ask("bounds", request)["certificate"]
    certificate["question"]["actions"][1] = [-x for x in certificate["question"]["actions"][1]]
    assert not is_valid(certificate, request)


@pytest.mark.parametrize(
    "more", [{}, {"curvature": {"dynamics": 0.6}}, {"reward": "cos(x[0]) - 0.5*abs(u[1])"}]
)
def test_a_set_of_starts_is_covered_by_every_engine(more):
    request = request_of(2, 400) | more | {"initial_state": None}
    answer = ask("bounds", request, initial_set={"low": [0, 0], "high": [0.1, 0.2]}, upper=True)
    for start in itertools.product([0, 0.1], [0, 0.2]):
        assert answer["lower_bound"] <= true_return(request, [*start]) <= answer["upper_bound"]
    assert (answer["method"] == "zonotope") == bool(more)
    assert is_valid(answer["certificate"], request)


def test_constants_are_audited_across_actions():
    error = refusal(
        ContradictionError, "bounds", request_of(0), lipschitz={"dynamics": 0.3, "reward": 1.12}
    )
    assert len(error.facts["rows"]) == 2


@pytest.mark.parametrize(
    ("path", "changes", "field"),
    [
        ("bounds", {"actions": [[0, 1.5]]}, "actions[0]"),
        ("bounds", {"actions": [[0, 0], 1]}, "actions[1]"),
        ("bounds", {"action_space": None}, "action_space"),
        ("bounds", {"action_space": {"low": [0], "high": [1]}}, "action_space.low"),
        ("bounds", {"initial_set": {"low": [0, 0], "high": [1, 1]}}, "initial_state"),
        ("bounds/cgrl", {"reward": "x[0]"}, "reward"),
        ("sensitivity", {}, "baseline"),
    ],
)
def test_a_fault_names_its_field(path, changes, field):
    assert refusal(InvalidInputError, path, request_of(0), **changes).facts["field"] == field
