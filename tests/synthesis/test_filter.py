import numpy as np
import pytest

import cautio
from tests import control, designs, loops

# x′ = x + u
WALK = {
    "action_space": {"low": [-1], "high": [1]},
    "derivatives": {"order": 2, "others": 0},
    "backup": {"formula": ["-x[0]/2"]},
    "constraints": ["abs(x[0]) <= 1"],
    "horizon": 5,
}


@pytest.fixture(scope="module")
def walk():
    x, u = np.random.default_rng(0).uniform(-1, 1, (2, 40))
    return cautio.read({"state": x, "action": u, "next_state": x + u})


def test_the_nearest_safe_action_is_known_by_hand(walk):
    filtered = cautio.safety_filter(walk, **WALK, certificate=True)
    assert (filtered([0.5], 0.4).verdict, filtered([0.5], 0.4).action) == ("passed", [0.4])
    changed = filtered([0.5], 1)
    assert changed.verdict == "changed"
    assert 0.35 < changed.action[0] < 0.5
    verdict = cautio.verify(changed.certificate, walk)
    assert verdict.question["policy"]["first"] == changed.action
    assert (filtered([1.5], 0).verdict, filtered([1.5], 0).action) == ("none", None)


def test_a_sensors_error_is_allowed_for(walk):
    assert cautio.safety_filter(walk, **WALK, sensor_error=0.15)([0.5], 0.4).action[0] < 0.35


def test_a_backup_with_memory_is_refused(walk):
    backup = {"pid": {"measure": "x[0]", "target": 0, "ki": 1}}
    with pytest.raises(cautio.InvalidInputError, match="no memory"):
        cautio.safety_filter(walk, **WALK | {"backup": backup})([0], 0)


def test_labels_are_changed_to_a_safe_one():
    asked = {"backup": loops.BANG_BANG["policy"], "constraints": ["abs(x[2]) <= 0.1"]}
    filtered = cautio.safety_filter(
        loops.cart_pole_log(0), **asked, horizon=10, **control.CART_POLE.assumptions(3)
    )
    assert [filtered([0, 0, 0, 0], u).action for u in (0, 1)] == [0, 1]
    assert [filtered([0, 0, 0.07, 0.45], u).action for u in (0, 1)] == [1, 1]


def test_a_hostile_agent_stays_within_the_limits():
    plant, x, verdicts = loops.CART_POLE, np.zeros(4), set()
    filtered = cautio.safety_filter(plant.log(), **designs.UPRIGHT, horizon=40, **plant.declared())
    for _ in range(40):
        answer = filtered(x, [1.0])
        x = plant.step(x[None], np.array(answer.action or [np.tanh(x @ loops.GAINS)]))[0]
        verdicts.add(answer.verdict)
        assert abs(x[2]) <= 0.2095
    assert verdicts >= {"passed", "changed"}
