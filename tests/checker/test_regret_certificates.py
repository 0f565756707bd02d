import itertools
import json
import math
import random

import pytest

from cautio import checker
from cautio.errors import TooLargeError
from tests.helpers import ROOT, ask, refusal, without
from tests.server.http.test_errors import mutated
from tests.worlds import World

DOSING = json.loads((ROOT / "examples/dosing.json").read_text()) | {"certify_regret": True}
# Each step of "good" earns exactly 1, and of "poor" 0.
PLAIN = {
    "transitions": [
        {"state": [0], "action": action, "reward": reward, "next_state": [0]}
        for action, reward in (("good", 1), ("poor", 0))
    ],
    "lipschitz": {"dynamics": 0.5, "reward": 1},
    "initial_state": [0],
    "certify_regret": True,
}


@pytest.fixture(scope="module")
def issued():
    return ask("best-sequence", DOSING)["regret_certificate"]


def test_the_regret_is_that_of_the_rivals_own_upper_bounds(issued):
    answer = ask("best-sequence", DOSING)
    question = without(DOSING, "certify_regret")
    uppers = [
        ask("bounds", question, actions=actions)["upper_bound"]
        for actions in itertools.product(["dose", "rest"], repeat=2)
        if list(actions) != answer["actions"]
    ]
    assert answer["regret"] == pytest.approx(max(uppers) - answer["lower_bound"])
    verdict = ask("certificates/verify", transitions=DOSING["transitions"], certificate=issued)
    assert verdict["claim"] == {
        "lower_bound": answer["lower_bound"],
        "steps_on_range": 0,
        "regret": answer["regret"],
        "proved_optimal": False,
        "among": ["dose", "rest"],
    }


def test_a_range_lets_prefixes_cover_a_billion_sequences():
    answer = ask("best-sequence", PLAIN, horizon=30, top=1, reward_range={"low": 0, "high": 1})
    certificate = answer["regret_certificate"]
    assert (answer["actions"], answer["proved_optimal"]) == (["good"] * 30, True)
    prefixes = [part["question"]["actions"] for part in certificate["cover"]]
    assert sorted(prefixes, key=len) == [["good"] * t + ["poor"] for t in range(30)]
    assert checker.verify(certificate).claim["proved_optimal"]
    # After a poor first step, the range allows 29.
    certificate["cover"][-1]["upper_bound"] = 1.001
    assert "regret does not reach" in checker.verify(certificate).reason


def test_a_cover_that_would_be_too_large_is_refused():
    error = refusal(TooLargeError, "best-sequence", PLAIN, horizon=11)
    assert error.facts == {"field": "certify_regret", "limit": 1024}
    wide = {"low": 0, "high": 1000}
    assert (
        refusal(TooLargeError, "best-sequence", PLAIN, horizon=11, reward_range=wide).facts
        == error.facts
    )


def test_no_part_of_a_cover_can_be_left_out_or_changed(issued):
    def reason(**changes):
        return checker.verify(issued | changes).reason

    cover = issued["cover"]
    for k in range(len(cover)):
        assert "has no bound on" in reason(cover=cover[:k] + cover[k + 1 :])
    assert "does not reach" in reason(regret=issued["regret"] - 1e-12)
    assert "has no bound on sequences that start ['nap']" in reason(among=["dose", "rest", "nap"])
    assert "not in among" in reason(among=["dose"])
    assert "gives only" in reason(cover=[cover[0] | {"upper_bound": -9.0}, *cover[1:]])
    assert "has no upper_bound" in reason(cover=[issued["chosen"], *cover])
    assert "version" in reason(version=2)
    for changes in (
        {"discount": 0.5},
        {"initial_state": [0.2, 0.27]},
        {"tolerance": {"reward": 1e-9}},
    ):
        other = ask("bounds", without(DOSING, "certify_regret") | changes, actions=["rest"] * 2)
        assert "differs" in reason(cover=[other["upper_certificate"], *cover], regret=9.0)
    rng = random.Random(0)
    for _ in range(200):
        assert not checker.verify(issued | {"regret": 0.0, "cover": mutated(cover, rng)})


@pytest.mark.parametrize("terminal", [False, True])
def test_the_cover_must_have_every_action_of_the_log(terminal):
    question = PLAIN | {"region": {"low": [-1], "high": [1]}}
    certificate = ask("best-sequence", question)["regret_certificate"]
    row = {"state": [0], "action": "gamble", "reward": 9, "next_state": [0], "terminal": terminal}
    rows = [*PLAIN["transitions"], row]
    verdict = ask("certificates/verify", transitions=rows, certificate=certificate)
    assert "leaves out the log's action 'gamble'" in verdict["reason"]


@pytest.mark.parametrize("seed", range(12))
def test_a_certified_regret_verifies_and_holds_on_the_true_system(seed):
    world = World(seed, rows=300)
    (state, seen), request = world.start(0.5), world.request()
    answer = ask("best-sequence", request, initial_state=seen, horizon=3, certify_regret=True)
    if answer["verdict"] == "cannot_tell":
        assert (answer["regret"], answer["regret_certificate"]) == (None, None)
        return
    certificate = answer["regret_certificate"]
    verdict = ask("certificates/verify", dataset=request["dataset"], certificate=certificate)
    assert verdict["claim"]["regret"] == answer["regret"]
    returns = {u: world.run(state, u)[0] for u in itertools.product([0, 1], repeat=3)}
    own = returns.pop(tuple(answer["actions"]))
    assert max(returns.values()) - own <= math.nextafter(answer["regret"], math.inf)
