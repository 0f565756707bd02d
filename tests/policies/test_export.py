"""The exported function against `policies/act`."""

import base64

import numpy as np
import pytest

import cautio
from tests.designs import function_of
from tests.helpers import ROOT, ask

SPACE = {"action_space": {"low": [-1], "high": [1]}}
ACTOR = base64.b64encode((ROOT / "tests/data/onnx/pendulum_sac.onnx").read_bytes()).decode()
POLICIES = [
    ({"formula": ["-a^2 + max(b, sin(c), 0.1)*exp(-t/9) - abs(c)/sqrt(2 + b^2)"]}, SPACE),
    ({"formula": ["s[0]*a + s[1]"], "schedule": [[1, 2], [0.5, 0], [-1, 0.1]]}, SPACE),
    ({"formula": ["a"], "first": 0.25}, SPACE),
    ({"pid": {"measure": "a + b", "target": 0.2, "kp": 0.4, "ki": 0.3, "kd": 0.1}}, SPACE),
    ({"thermostat": {"measure": "a", "low": -0.3, "high": 0.3, "on": "on\n'", "off": 'o"ff'}}, {}),
    ({"rules": [{"when": "a > 0 and (b < 0 or c >= 0.5)", "action": 2}, {"action": "x"}]}, {}),
    ({"network": {"onnx": ACTOR}}, SPACE),
    ({"network": {"layers": [{"weights": [[1, 0, 0], [0, 1, 0]], "bias": [0, 0]}]}}, {}),
    ({"formula": ["x[3]/4"]}, SPACE | {"angles": [{"name": "turn", "cos": "a", "sin": "b"}]}),
]


@pytest.mark.parametrize(("policy", "setting"), POLICIES)
def test_the_function_acts_as_the_policy_does(policy, setting):
    setting = setting | {"coordinates": ["a", "b", "c"]}
    exported = cautio.export(policy, **setting)
    function, memory, kept = function_of(exported), None, None
    for t, (angle, c) in enumerate(np.random.default_rng(0).uniform(-3, 3, (12, 2)).tolist()):
        state = [float(np.cos(angle)), float(np.sin(angle)), c]
        asked = setting | {"state": state, "step": t, "memory": memory}
        expected = ask("policies/act", asked, policy=policy)
        assert ask("policies/act", asked, policy=exported.policy)["action"] == expected["action"]
        memory = expected["memory"]
        action, kept = function(state, t, kept) if memory else (function(state, t), None)
        assert action == pytest.approx(expected["action"], abs=1e-6)
