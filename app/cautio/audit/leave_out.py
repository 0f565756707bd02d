"""Predict transitions from the others, to audit curvature and to see what the data need."""

import math
from typing import NamedTuple

import numpy as np

from cautio.lipschitz.problem import Problem
from cautio.numerics.arrays import Floats, Ints, copy_into
from cautio.numerics.deadlines import overdue
from cautio.numerics.jit import kernel
from cautio.reachability.blends import blend_outputs, measure
from cautio.reachability.estimate import best_basis
from cautio.reachability.simplex import read_weights
from cautio.reachability.site import POOLED, site_at
from cautio.reachability.terms import Outputs, Terms


class Predictions(NamedTuple):
    """One row for each transition. Too few rows mean that time ran out."""

    gaps: Floats  # logged minus predicted, by output, shrunk by the rounding of the prediction
    measures: Floats  # the fields of a Measure; infinite if there is no other state
    sources: Ints  # the transitions that predict it, padded with −1


@kernel
def predict_left_out(
    problem: Problem, terms: Terms, action: int, outputs: Outputs, rows: Ints
) -> Predictions:
    """Each row is predicted without any transition from its own state."""
    table, d, m = problem.tree.table, len(problem.start), outputs.size
    gaps, measures = np.zeros((len(rows), m)), np.empty((len(rows), 3))
    sources = np.empty((len(rows), d + 2), np.int64)
    state, weights, means = np.empty(d), np.zeros(d + 2), np.empty(2 * m)
    measures.fill(math.inf)
    sources.fill(-1)
    for j, row in enumerate(rows):
        if overdue(problem.deadline):
            return Predictions(gaps[:j], measures[:j], sources[:j])
        copy_into(state, table[row, :d])
        site = site_at(problem, action, terms.limits[action], state, True)
        if site.tally[POOLED] == 0:
            continue
        read_weights(
            best_basis(site, outputs.norm, state, True, sources[j])[0], sources[j], weights
        )
        if sources[j, 0] < 0:
            continue
        measures[j, 0], measures[j, 1], measures[j, 2] = measure(
            site, sources[j], weights, state, True
        )
        blend_outputs(site, outputs, sources[j], weights, True, means)
        for o in range(m):
            gap = table[row, d + outputs.first + o] - means[o]
            gaps[j, o] = math.copysign(max(abs(gap) - means[m + o], 0.0), gap)
    return Predictions(gaps, measures, sources)
