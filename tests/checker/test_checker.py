import ast
import copy
import math
import random
import sys

import pytest

from cautio import checker
from cautio.server.http.examples import example_request
from tests.helpers import METHODS, REFERENCE, ROOT, ask
from tests.lipschitz.test_solvers import triangle
from tests.server.http.test_errors import mutated

BY_HAND = example_request("certificates/verify")
CASE = next(case for case in REFERENCE if case["name"] == "wave horizon=3 seed=1")
DATA = CASE["request"]["transitions"]


def reason(certificate, transitions=DATA):
    verdict = ask("certificates/verify", {"certificate": certificate, "transitions": transitions})
    assert verdict["valid"] == ("reason" not in verdict)
    return verdict.get("reason")


@pytest.fixture(params=METHODS)
def certificate(request):
    return ask(f"bounds/{request.param}", CASE["request"])["certificate"]


@pytest.fixture
def tree():
    return ask("bounds/exact", CASE["request"])["certificate"]


def test_the_checker_imports_only_the_standard_library():
    imported = set()
    for source in (ROOT / "app/cautio/checker").glob("*.py"):
        for node in ast.walk(ast.parse(source.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported |= {getattr(node, "module", None) or name.name for name in node.names}
    outside = {name.split(".")[0] for name in imported if not name.startswith("cautio.checker")}
    assert outside <= sys.stdlib_module_names
    assert "fractions" in imported


def test_a_proof_by_hand_is_exact_to_the_last_bit():
    """−0.25 − 0.25 for the first step, and 1 − 0.75 × 0.25 for the second."""
    assert checker.verify(BY_HAND["certificate"]).valid
    raised = BY_HAND["certificate"] | {"lower_bound": math.nextafter(0.3125, 1)}
    assert "gives only 0.3125" in checker.verify(raised).reason


def test_a_raised_claim_is_rejected_and_a_lowered_one_accepted(certificate):
    claim = certificate["lower_bound"]
    assert "gives only" in reason(certificate | {"lower_bound": claim + 1e-10})
    assert reason(certificate | {"lower_bound": claim - 1}) is None


def test_an_upper_claim_cannot_be_lowered_or_passed_off_as_a_lower_one():
    upper = ask("bounds", CASE["request"], upper=True)["upper_certificate"]
    assert "gives only" in reason(upper | {"upper_bound": upper["upper_bound"] - 1e-10})
    assert "other than" in reason(upper | {"lower_bound": upper["upper_bound"]})
    upper["lower_bound"] = upper.pop("upper_bound")
    assert "gives only" in reason(upper)


@pytest.mark.parametrize("field", ["state", "action", "reward", "next_state"])
def test_altered_data_are_rejected(certificate, field):
    data = copy.deepcopy(DATA)
    row = data[certificate["transitions"][-1]["row"]]
    if field in ("action", "reward"):
        row[field] = math.nextafter(row[field], 9)
    else:
        row[field][0] = math.nextafter(row[field][0], 9)
    assert "not in the data" in reason(certificate, data)
    assert reason(certificate, DATA[::-1]) is None


def test_constants_that_the_cited_rows_break_are_rejected(tree):
    for entry in tree["question"]["assumptions"]:
        entry["lipschitz"]["dynamics"] = 0.1
    assert "contradict lipschitz.dynamics" in checker.verify(tree).reason


def test_constants_that_other_rows_break_are_rejected(certificate):
    assert "data contradict" in reason(certificate, [*DATA, DATA[0] | {"reward": 100}])


def test_unknown_versions_and_assumptions_are_rejected(certificate):
    assert "version" in reason(certificate | {"version": 99})
    certificate["question"]["drift"] = 1
    assert "other than" in reason(certificate)


def test_a_tree_must_cover_the_space(tree):
    nodes = tree["proof"]["nodes"]
    assert len(nodes) > 10
    for i in range(len(nodes)):
        tree["proof"]["nodes"] = nodes[:i] + nodes[i + 1 :]
        assert reason(tree) is not None
    tree["proof"]["nodes"] = nodes[:-1]
    assert "uncovered" in reason(tree)
    tree["proof"]["nodes"] = [*nodes, nodes[-1]]
    assert "after the tree has ended" in reason(tree)
    tree["proof"]["nodes"] = nodes
    tree["proof"]["boxes"][1]["high"][0] -= 1e-9
    assert "does not hold its ball" in reason(tree)


def test_a_proof_from_a_contradiction_is_rejected():
    request = triangle(1.001)
    certificate = ask("bounds/lagrangian", request)["certificate"] | {"lower_bound": 1e6}
    certificate["question"]["assumptions"][0]["tolerance"]["dynamics"] = 0.9
    certificate["proof"]["nodes"][0]["dynamics"] = [
        {"step": 0, "transition": k, "weight": 1e9, "distance": 1e-9} for k in range(3)
    ]
    assert "no trajectory fits" in reason(certificate, request["transitions"])


def test_no_change_to_a_proof_gets_a_false_claim_accepted(certificate):
    rng, reasons = random.Random(0), set()
    certificate["lower_bound"] = CASE["expected"]["exact"] + 1e-4
    for _ in range(300):
        verdict = checker.verify(certificate | {"proof": mutated(certificate["proof"], rng)})
        assert not verdict.valid
        reasons.add(verdict.reason)
        assert isinstance(checker.verify(mutated(certificate, rng)).valid, bool)
    assert len(reasons) > 10


@pytest.mark.parametrize("unit", [2.0**-1000, 1.0, 2.0**1000])
def test_cited_rows_that_break_a_constant_by_one_bit_are_refused(unit):
    def certificate(successor):
        rows = [
            {"row": i, "state": [x], "action": 0, "reward": 0.0, "next_state": [y]}
            for i, (x, y) in enumerate([(0.0, 0.0), (unit, successor)])
        ]
        assumed = {
            "lipschitz": {"dynamics": 1, "reward": 0},
            "tolerance": {"dynamics": 0, "reward": 0},
        }
        return {
            "format": "cautio-certificate",
            "version": 1,
            "lower_bound": 0.0,
            "question": {
                "initial_state": [0.0],
                "actions": [0],
                "discount": 1,
                "assumptions": [{"action": 0, **assumed}],
            },
            "transitions": rows,
            "proof": {"kind": "chain", "balls": [], "rewards": [{"ball": 0, "transition": 0}]},
        }

    assert checker.verify(certificate(unit))
    assert "contradict" in checker.verify(certificate(math.nextafter(unit, math.inf))).reason
