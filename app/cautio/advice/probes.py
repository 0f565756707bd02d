"""Local interpolation of a sample before any constant is known."""

import math
from typing import NamedTuple

import numpy as np

from cautio.bounds.problem import Problem, pose
from cautio.compiled import Deadline, Floats
from cautio.transitions.assumptions import Assumptions, Rule, Rules
from cautio.transitions.sample import Sample
from cautio.tubes.curvature_audit import predictions, rows_of
from cautio.tubes.terms import Outputs, Terms, terms_of
from cautio.tubes.walk import one_step

# So loose that the weights depend on the states alone, and would sooner extrapolate than miss.
LOOSE = Rule(1e9, 0.0, 0.0, 1e7)


class Residuals(NamedTuple):
    """How far each row is from what the others predict: in the successor, then the reward."""

    gaps: Floats
    miss: Floats
    spread: Floats
    mass: Floats


def posed(sample: Sample, assumptions: Assumptions, deadline: Deadline) -> tuple[Problem, Terms]:
    start, actions = np.zeros(sample.dimension), np.zeros(1, np.int64)
    problem = pose(sample, assumptions).asking(start, actions, deadline)
    return problem, terms_of(sample, assumptions)


def loosely_posed(sample: Sample, deadline: Deadline) -> tuple[Problem, Terms]:
    rules = dict.fromkeys(sample.actions, Rules(LOOSE, LOOSE))
    return posed(sample, Assumptions(rules), deadline)


def residuals(sample: Sample, code: int, deadline: Deadline) -> Residuals:
    """A row that nothing predicts has no gap."""
    d = sample.dimension
    problem, terms = loosely_posed(sample, deadline)
    found = predictions(problem, terms, code, Outputs(0, d + 1, d + 1), rows_of(sample, code))
    miss, spread, mass = np.where(found.measures < math.inf, found.measures, 1.0).T
    rounding = np.outer(1 + mass, (sample.precision * sample.magnitudes)[d:])
    # The states are rounded too, and the outputs follow them at about this slope.
    slopes = np.ptp(sample.tree.table[:, d:], axis=0) / (np.ptp(sample.tree.table[:, :d]) or 1.0)
    rounding += np.outer(1 + mass, slopes * sample.state.error)
    return Residuals(np.maximum(np.abs(found.gaps) - rounding, 0.0), miss, spread, mass)


def likely_successors(sample: Sample, code: int, states: Floats, deadline: Deadline) -> Floats:
    problem, terms = loosely_posed(sample, deadline)
    steps = (one_step(problem, terms, code, state) for state in states)
    return np.array([step.centres[1] for step in steps]).reshape(-1, sample.dimension)
