"""Compile or load every kernel before the first request."""

import gc

import numpy as np

from cautio.bounds.methods import bound
from cautio.bounds.problem import TRUST_REGION
from cautio.bounds.scs import compile_rounds
from cautio.compiled import deadline_in
from cautio.predictive.learning.ascent import Schedule
from cautio.predictive.learning.episodes import Episodes
from cautio.predictive.learning.inverse import Margin
from cautio.predictive.objective import Objective
from cautio.predictive.reading.draft import ModelLimits
from cautio.predictive.reading.read import read_model
from cautio.predictive.teams.occupancy import joint_actions
from cautio.services.acting import simulation
from cautio.services.apprenticeship import Inverting, inverse
from cautio.services.bounds import bound_sequence
from cautio.services.certificates import verify_certificate
from cautio.services.context import Context
from cautio.services.coverage import sample_dispersion
from cautio.services.learning import Imitating, ascend_in_model, imitate
from cautio.services.plans import Planning
from cautio.services.policy_format import Alphabet, read_policy
from cautio.services.sequences import Choosing, best_sequence, next_measurements
from cautio.settings import Settings
from cautio.transitions.assumptions import Assumptions, Rule, Rules
from cautio.transitions.sample import Sample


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
