"""What can be read off a sample before any constant is known."""

import math
from typing import NamedTuple

import numpy as np

from cautio.assumptions.declared import Assumptions, Mode, OutputLimits
from cautio.audit.curvature import predictions, rows_of
from cautio.audit.lipschitz import out_of_time
from cautio.data.sample import Sample
from cautio.lipschitz.problem import Problem
from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.deadlines import Deadline, seconds_left
from cautio.reachability.curvature.arrays import Outputs, SystemArrays
from cautio.reachability.curvature.tube import one_step
from cautio.reachability.system import System

# So loose that the weights depend on the states alone, and would sooner extrapolate than miss.
LOOSE = OutputLimits(1e9, 0.0, 0.0, 1e7)


class Residuals(NamedTuple):
    """How far each row is from what the others predict: in the successor, then the reward."""

    gaps: Floats
    miss: Floats
    spread: Floats
    mass: Floats


def most_rows(dimension: int) -> int:
    """So many rows can each be predicted from the others in a fraction of a second."""
    return int(40_000 * min(1.0, (6 / (dimension + 1)) ** 2.5)) + 8 * dimension


def deviations(states: Floats) -> tuple[float, ...]:
    return tuple(np.where(np.ptp(states, axis=0) > 0, states.std(axis=0), 1.0).tolist())


def require_time(deadline: Deadline) -> None:
    if seconds_left(deadline) <= 0:
        raise out_of_time()


def with_actions(sample: Sample, codes: Ints) -> Sample:
    if len(codes) == len(sample.actions):
        return sample
    return sample.part(np.flatnonzero(np.isin(sample.codes_of(np.arange(len(sample.rows))), codes)))


def chained(whole: Sample) -> tuple[Ints, Ints]:
    """The table's rows in time order, and the places in it where one does not follow the last."""
    d, order = whole.dimension, whole.in_time_order()
    table = whole.tree.table[order]
    follows = (table[1:, :d] == table[:-1, d:-1]).all(axis=1) & ~np.isin(order[:-1], whole.terminal)
    return order, np.flatnonzero(np.append(True, ~follows))


def posed(
    sample: Sample, assumptions: Assumptions, deadline: Deadline
) -> tuple[Problem, SystemArrays]:
    start, actions = np.zeros(sample.dimension), np.zeros(1, np.int64)
    system = System(sample, assumptions)
    return system.blank.asking(start, actions, deadline), system.arrays


def loosely_posed(sample: Sample, deadline: Deadline) -> tuple[Problem, SystemArrays]:
    modes = dict.fromkeys(sample.actions, Mode(LOOSE, LOOSE))
    return posed(sample, Assumptions(modes), deadline)


def residuals(sample: Sample, code: int, deadline: Deadline) -> Residuals:
    """A row that nothing predicts has no gap."""
    d = sample.dimension
    problem, system = loosely_posed(sample, deadline)
    found = predictions(problem, system, code, Outputs(0, d + 1, d + 1), rows_of(sample, code))
    miss, spread, mass = np.where(found.measures < math.inf, found.measures, 1.0).T
    return Residuals(np.abs(found.gaps), miss, spread, mass)


def likely_successors(sample: Sample, code: int, states: Floats, deadline: Deadline) -> Floats:
    problem, system = loosely_posed(sample, deadline)
    steps = (one_step(problem, system, code, state) for state in states)
    return np.array([step.centres[1] for step in steps]).reshape(-1, sample.dimension)
