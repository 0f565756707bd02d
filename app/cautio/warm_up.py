"""Small questions that between them run every kernel, in parts that can be compiled apart."""

import gc
import math
from typing import Any

import numpy as np

from cautio.checker.filters import Filter
from cautio.data.filters import after_history
from cautio.interface.uploads import Log, Model
from cautio.library import Library
from cautio.lipschitz.methods import bound
from cautio.lipschitz.problem import TRUST_REGION
from cautio.lipschitz.scs import compile_rounds
from cautio.numerics.deadlines import deadline_in
from cautio.operations.context import Context
from cautio.operations.requests import Question
from cautio.pomdp.teams.occupancy import joint_actions
from cautio.questions.call import Call
from cautio.questions.limits import QuestionLimits

# The limits in the environment are for users' questions, and may be too low for these.
_LIMITS = QuestionLimits.model_construct(default_time_limit=1e6, max_time_limit=math.inf)
_LIBRARY = Library(_LIMITS)
_ONES = {"dynamics": 1.0, "reward": 1.0}
_SLOPES: dict[str, Any] = {"lipschitz": _ONES, "tolerance": {"dynamics": 0.1, "reward": 0.1}}
_CURVED: dict[str, Any] = _SLOPES | {"curvature": _ONES}


def _log(rows: int = 1200) -> Log:
    """By default, large enough to reach every path."""
    x = np.linspace(0.0, 1.0, rows)
    return _LIBRARY.read(
        {"obs": x, "next_obs": np.cos(x), "reward": np.sin(x), "action": np.arange(rows) % 2}
    )


def _context(log: Log) -> Context:
    call = Call(_LIMITS, lambda *_: log._content, deadline_in(0.0))
    return Question(dataset=log.id, **_SLOPES).context(call)


def _search() -> None:
    log = _log(20)
    # This is the longest compilation, so the audit's is left to the next part.
    _context(log).system.is_audited = True
    _LIBRARY.best_sequence(log, [0.3], **_SLOPES)


def _bounds() -> None:
    _LIBRARY.bound(_log(20), [0.3], [0, 1], **_SLOPES)


def _tubes() -> None:
    log = _log()
    answer = _LIBRARY.bound(log, [0.3], [0, 1], **_CURVED)
    _LIBRARY.verify(answer.certificate, log)
    _LIBRARY.best_sequence(log, [0.3], top=1, **_CURVED)


def _zonotopes() -> None:
    x, u = np.linspace(-1.0, 1.0, 40), np.cos(np.arange(40.0))
    log = _LIBRARY.read({"obs": x, "next_obs": 0.3 * np.sin(x + u), "reward": x, "action": u})
    assumed: dict[str, Any] = {
        "action_space": {"low": [-1], "high": [1]},
        "derivatives": {"order": 2, "others": 1},
    }
    # Long enough to look for an earlier lemma.
    _LIBRARY.bound(log, [0.3], [-1, 1] * 16, reward="obs^2", **assumed)
    after_history([Filter(0, 0.5, 1, 0.0, 1.0)], np.zeros((1, 1)), 1, None)
    network = {"layers": [{"weights": [[-1.0]], "bias": [0.0], "activation": "tanh"}]}
    _LIBRARY.bound(log, [0.3], policy={"network": network}, horizon=2, reward="obs", **assumed)


def _designs() -> None:
    x, u = np.linspace(-1.0, 1.0, 40), np.cos(np.arange(40.0))
    log = _LIBRARY.read({"obs": x, "next_obs": 0.5 * x + 0.1 * u, "action": u})
    assumed: dict[str, Any] = {
        "action_space": {"low": [-1], "high": [1]},
        "derivatives": {"order": 2, "others": 0},
        "max_distance_to_data": 9,
    }
    _LIBRARY.design(log, [0.3], horizon=2, reward="obs", constraints=["obs < 1"], **assumed)


def _other_questions() -> None:
    log = _log()
    _LIBRARY.best_sequence(log, [0.3], horizon=8, method="cgrl", top=1, **_SLOPES)
    _LIBRARY.next_measurements(log, [0.3], method="exact", count=1, **_SLOPES)
    _LIBRARY.dispersion(log, {"low": [0.0], "high": [0.01]}, **_SLOPES)
    # Through a question, these would import CVXPY.
    problem = _context(log).problem(np.array([0.3]), [0, 1])
    compile_rounds(problem, bound(problem, TRUST_REGION))


def _model(header: str, entries: str) -> Model:
    rewards = "R: 0 : 0 : * : * : 1\nR: 1 : 1 : * : * : 1"
    text = f"discount: 0.5\n{header}\nstates: 2\nT: * : * : * : 0.5\n{rewards}\n{entries}"
    return _LIBRARY.read_model(text.encode())


def _hidden_model() -> Model:
    return _model("actions: 2\nobservations: 2", "T: * identity\nO: * 0.8 0.2 0.2 0.8")


def _plans() -> None:
    _model("actions: 2", "").plan()
    _hidden_model().plan(representation="predictive")
    _hidden_model().plan()


def _teams() -> None:
    team = _model("agents: 2\nactions:\n2\n2\nobservations:\n2\n2", "O: * : uniform")
    team.plan(horizon=3)
    team.plan(horizon=3, method="dynamic-programming")
    # A search this easy never has to try a rule.
    joint_actions(np.ones(1, np.int64), np.ones(1, np.int64), np.zeros(1, np.int64))


def _learning() -> None:
    mdp, hidden = _model("actions: 2", ""), _hidden_model()
    options = {"representation": "controller", "memory": 2, "iterations": 1, "restarts": 1}
    hidden.simulate(hidden.policy_gradient(**options).policy, horizon=2, episodes=2)
    shown = _LIBRARY.read_episodes(
        {"episode": range(4), "state": [0] * 4, "action": [0] * 4}, model=mdp
    )
    shown.imitate(rank=1, method="likelihood", window=1)
    mdp.inverse_reinforcement(shown, np.eye(2), iterations=1)


# In the order of compiling. The README's first example needs the first two.
PARTS = (
    _search,
    _bounds,
    _zonotopes,
    _designs,
    _tubes,
    _other_questions,
    _plans,
    _teams,
    _learning,
)


def warm_up() -> None:
    """Load every kernel into this process, and compile any that is not on disk."""
    for part in PARTS:
        part()
    # What exists by now lasts, so the collector need not visit it again.
    gc.collect()
    gc.freeze()
