"""Predict transitions from the others, to audit curvature and to see what the data need."""

import math
from typing import NamedTuple

import numpy as np

from cautio.lipschitz.problem import Problem
from cautio.numerics.arrays import Floats, Ints, copy_into
from cautio.numerics.deadlines import overdue
from cautio.numerics.jit import kernel
from cautio.reachability.curvature.arrays import Outputs, SystemArrays
from cautio.reachability.curvature.estimate import best_basis
from cautio.reachability.curvature.interpolation import interpolate, measure
from cautio.reachability.curvature.neighbourhood import POOLED, neighbourhood_of
from cautio.reachability.curvature.simplex import read_weights


class Predictions(NamedTuple):
    """One row for each transition. Too few rows mean that time ran out."""

    gaps: Floats  # logged minus predicted, by output, shrunk by the rounding of the prediction
    measures: Floats  # the fields of a Measure; infinite if there is no other state
    sources: Ints  # the transitions that predict it, padded with −1


@kernel
def predict_left_out(
    problem: Problem, system: SystemArrays, action: int, outputs: Outputs, rows: Ints
) -> Predictions:
    """Each row is predicted without any transition from its own state. Give it no grace."""
    table, d, m = problem.tree.table, len(problem.start), outputs.size
    gaps, measures = np.zeros((len(rows), m)), np.empty((len(rows), 3))
    sources = np.empty((len(rows), d + 2), np.int64)
    state, weights, means = np.empty(d), np.zeros(d + 2), np.empty(2 * m)
    measures.fill(math.inf)
    sources.fill(-1)
    for j, row in enumerate(rows):
        copy_into(state, table[row, :d])
        nearby = neighbourhood_of(problem, action, system.limits[action], state, True)
        if nearby.tally[POOLED] > 0:
            basis = best_basis(nearby, outputs.norm, state, True, sources[j])[0]
            read_weights(basis, sources[j], weights)
        # Weights that were cut short would make the test too easy to pass.
        if overdue(problem.deadline):
            return Predictions(gaps[:j], measures[:j], sources[:j])
        if sources[j, 0] < 0:
            continue
        measures[j, 0], measures[j, 1], measures[j, 2] = measure(
            nearby, sources[j], weights, state, True
        )
        interpolate(nearby, outputs, sources[j], weights, True, means)
        for o in range(m):
            gap = table[row, d + outputs.first + o] - means[o]
            gaps[j, o] = math.copysign(max(abs(gap) - means[m + o], 0.0), gap)
    return Predictions(gaps, measures, sources)
