"""Compile or load every kernel before the first request."""

import gc

import numpy as np

from cautio.assumptions.declared import Assumptions, Rule, Rules
from cautio.data.sample import Sample
from cautio.lipschitz.methods import bound
from cautio.lipschitz.problem import TRUST_REGION
from cautio.lipschitz.scs import compile_rounds
from cautio.numerics.deadlines import deadline_in
from cautio.operations.best_sequence import Choosing, best_sequence, next_measurements
from cautio.operations.bounds import bound_sequence
from cautio.operations.context import Context
from cautio.operations.dispersion import sample_dispersion
from cautio.operations.verify import verify_certificate
from cautio.pomdp.learning.ascent import Schedule
from cautio.pomdp.learning.episodes import Episodes
from cautio.pomdp.learning.inverse import Margin
from cautio.pomdp.objective import Objective
from cautio.pomdp.operations.acting import simulation
from cautio.pomdp.operations.apprenticeship import Inverting, inverse
from cautio.pomdp.operations.learning import Imitating, ascend_in_model, imitate
from cautio.pomdp.operations.plans import Planning
from cautio.pomdp.policy_format import Alphabet, read_policy
from cautio.pomdp.reading.draft import ModelLimits
from cautio.pomdp.reading.read import read_model
from cautio.pomdp.teams.occupancy import joint_actions
from cautio.server.settings import Settings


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
    states = np.linspace(0.0, 1.0, 1200)
    table = np.column_stack([states, np.cos(states), np.sin(states)])
    sample = Sample(table, np.arange(1200) % 2, [0, 1])
    rule = Rule(1.0, 0.1, 0.0, 1.0)
    assumptions = Assumptions(dict.fromkeys(sample.actions, Rules(rule, rule)))
    context = Context(sample, assumptions, 1.0, deadline_in(1e6), Settings.model_construct())
    answer = bound_sequence(context, [0.3], [0, 1], "exact")
    verify_certificate(lambda *_: sample, answer["certificate"], context.deadline, context.settings)
    best_sequence(context, [0.3], Choosing(horizon=8, method="cgrl", top=1))
    next_measurements(context, [0.3], Choosing(method="exact"), 1)
    best_sequence(context, [0.3], Choosing(top=1))
    sample_dispersion(context, [0.0], [0.01], 2)
    problem = context.problem(np.array([0.3]), [0, 1])
    compile_rounds(problem, bound(problem, TRUST_REGION))


def _ask_of_models() -> None:
    deadline = deadline_in(1e6)

    def planning(header: str, entries: str, horizon: int | None) -> Planning:
        rewards = "R: 0 : 0 : * : * : 1\nR: 1 : 1 : * : * : 1"
        text = f"{header}\nstates: 2\nT: * : * : * : 0.5\n{rewards}\n{entries}"
        model = read_model(text.encode(), ModelLimits(*[1000] * 4))
        return Planning(model, Objective(horizon, 0.5), deadline, lambda _: None)

    (mdp := planning("actions: 2", "", None)).alone(None, None)
    hidden = planning("actions: 2\nobservations: 2", "T: * identity\nO: * 0.8 0.2 0.2 0.8", None)
    hidden.alone("predictive", None)
    hidden.alone(None, None)
    team = planning("agents: 2\nactions:\n2\n2\nobservations:\n2\n2", "O: * : uniform", 3)
    team.as_team("search", True, None)
    team.as_team("dynamic-programming", True, None)
    # A search this easy never has to try a rule.
    joint_actions(np.ones(1, np.int64), np.ones(1, np.int64), np.zeros(1, np.int64))

    learned = ascend_in_model(
        hidden.model, hidden.objective, Schedule("controller", 2, 1, 1, 0.1, 0), deadline
    )
    simulation(
        hidden.model,
        read_policy(learned["policy"], Alphabet.of(hidden.model)),
        Objective(2, 1.0),
        2,
        0.5,
        0,
        deadline,
    )
    names, codes = (
        dict.fromkeys(("action", "observation", "state"), mdp.model.states),
        np.zeros(4, np.int64),
    )
    shown = Episodes(
        names, True, np.arange(5), np.arange(4), codes, codes, codes, np.empty(0), np.empty(0)
    ).within(mdp.model)
    imitate(shown, Imitating(range(1, 2), ["likelihood"], 1, 0.1, 0), deadline)
    inverse(
        mdp.model,
        shown,
        np.eye(2)[:, None],
        Inverting("max-margin", "bootstrapped", Margin(0.1, 0.1, 1), 0),
        mdp.objective,
        deadline,
    )
