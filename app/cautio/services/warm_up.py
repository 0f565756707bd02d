"""Compile or load every kernel before the first request."""

import gc

import numpy as np

from cautio.bounds.methods import bound
from cautio.bounds.problem import TRUST_REGION
from cautio.bounds.scs import compile_rounds
from cautio.compiled import deadline_in
from cautio.services.bounds import bound_sequence
from cautio.services.certificates import verify_certificate
from cautio.services.context import Context
from cautio.services.coverage import sample_dispersion
from cautio.services.sequences import Choosing, best_sequence, next_measurements
from cautio.settings import Settings
from cautio.transitions.assumptions import Assumptions, Rule, Rules
from cautio.transitions.sample import Sample


def warm_up() -> None:
    # The compiler makes millions of objects, which the collector would visit again and again.
    gc.disable()
    try:
        _ask_everything()
    finally:
        gc.enable()
    gc.collect()
    gc.freeze()


def _ask_everything() -> None:
    """Ask each kind of question once, of a system that is large enough to reach every path."""
    states = np.linspace(0.0, 1.0, 1200)
    table = np.column_stack([states, np.cos(states), np.sin(states)])
    sample = Sample.from_rows(table, [0, 1] * 600)
    rule = Rule(1.0, 0.1, 0.0, 1.0)
    assumptions = Assumptions(dict.fromkeys(sample.actions, Rules(rule, rule)))
    context = Context(sample, assumptions, 1.0, deadline_in(1e6), Settings.model_construct())
    answer = bound_sequence(context, [0.3], [0, 1], "exact")
    verify_certificate(sample, sample.within, answer["certificate"], context.deadline)
    best_sequence(context, [0.3], Choosing(horizon=8, method="cgrl", top=1))
    next_measurements(context, [0.3], Choosing(method="exact"), 1)
    best_sequence(context, [0.3], Choosing(top=1))
    sample_dispersion(context, [0.0], [0.01], 2)
    problem = context.problem(np.array([0.3]), [0, 1])
    compile_rounds(problem, bound(problem, TRUST_REGION))
