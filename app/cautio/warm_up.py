"""Compile or load every kernel before the first request."""

import gc
from typing import Any

import numpy as np

from cautio.interface.uploads import Model
from cautio.library import HERE
from cautio.lipschitz.methods import bound
from cautio.lipschitz.problem import TRUST_REGION
from cautio.lipschitz.scs import compile_rounds
from cautio.numerics.deadlines import deadline_in
from cautio.operations.requests import Question
from cautio.pomdp.teams.occupancy import joint_actions
from cautio.questions.call import Call
from cautio.questions.limits import QuestionLimits

_PATIENT: dict[str, Any] = {"time_limit": 1e6}


def warm_up(logs: bool = True, models: bool = True) -> None:
    # The compiler makes millions of objects, which the collector would visit again and again.
    gc.disable()
    try:
        if logs:
            _ask_of_logs()
        if models:
            _ask_of_models()
    finally:
        gc.enable()
    gc.collect()
    gc.freeze()


def _ask_of_logs() -> None:
    """Ask each kind of question once, of a system that is large enough to reach every path."""
    x = np.linspace(0.0, 1.0, 1200)
    log = HERE.read(
        {"obs": x, "next_obs": np.cos(x), "reward": np.sin(x), "action": np.arange(1200) % 2}
    )
    ones = {"dynamics": 1.0, "reward": 1.0}
    assumed: dict[str, Any] = {
        "lipschitz": ones,
        "curvature": ones,
        "tolerance": {"dynamics": 0.1, "reward": 0.1},
    }
    answer = HERE.bound(log, [0.3], [0, 1], **assumed, **_PATIENT)
    HERE.verify(answer.certificate, log, **_PATIENT)
    HERE.best_sequence(log, [0.3], horizon=8, method="cgrl", top=1, **assumed)
    HERE.next_measurements(log, [0.3], method="exact", count=1, **assumed, **_PATIENT)
    HERE.best_sequence(log, [0.3], top=1, **assumed, **_PATIENT)
    HERE.dispersion(log, {"low": [0.0], "high": [0.01]}, **assumed, **_PATIENT)
    # Through a question, these would import CVXPY.
    call = Call(QuestionLimits(), lambda *_: log._content, deadline_in(1e6))
    problem = Question(dataset=log.id, **assumed).context(call).problem(np.array([0.3]), [0, 1])
    compile_rounds(problem, bound(problem, TRUST_REGION))


def _ask_of_models() -> None:
    def model(header: str, entries: str) -> Model:
        rewards = "R: 0 : 0 : * : * : 1\nR: 1 : 1 : * : * : 1"
        text = f"discount: 0.5\n{header}\nstates: 2\nT: * : * : * : 0.5\n{rewards}\n{entries}"
        return HERE.read_model(text.encode())

    (mdp := model("actions: 2", "")).plan(**_PATIENT)
    hidden = model("actions: 2\nobservations: 2", "T: * identity\nO: * 0.8 0.2 0.2 0.8")
    hidden.plan(representation="predictive", **_PATIENT)
    hidden.plan(**_PATIENT)
    team = model("agents: 2\nactions:\n2\n2\nobservations:\n2\n2", "O: * : uniform")
    team.plan(horizon=3, **_PATIENT)
    team.plan(horizon=3, method="dynamic-programming", **_PATIENT)
    # A search this easy never has to try a rule.
    joint_actions(np.ones(1, np.int64), np.ones(1, np.int64), np.zeros(1, np.int64))

    options = {"representation": "controller", "memory": 2, "iterations": 1, "restarts": 1}
    hidden.simulate(
        hidden.policy_gradient(**options, **_PATIENT).policy, horizon=2, episodes=2, **_PATIENT
    )
    shown = HERE.read_episodes(
        {"episode": range(4), "state": [0] * 4, "action": [0] * 4}, model=mdp
    )
    shown.imitate(rank=1, method="likelihood", window=1, **_PATIENT)
    mdp.inverse_reinforcement(shown, np.eye(2), iterations=1, **_PATIENT)
