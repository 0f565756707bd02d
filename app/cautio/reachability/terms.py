"""The assumptions that a tube uses beyond those in a Problem."""

import math
from typing import NamedTuple

import numpy as np

from cautio.assumptions.declared import Assumptions, Rule, Rules
from cautio.data.sample import Sample
from cautio.numerics.arrays import ROUNDOFF, Floats
from cautio.numerics.jit import inline

# Columns of `Terms.limits`. NOISE is all the error in a logged value, DECLARED its part that is
# not rounding.
LIPSCHITZ, CURVATURE, NOISE, DISTURBANCE, DECLARED = range(5)


class Terms(NamedTuple):
    # Action × output × column. Outputs are the successor's coordinates, the reward, and the
    # successor as a whole.
    limits: Floats
    lowest: float  # of any reward; infinite without a range
    highest: float
    episodes_end: bool
    max_distances: Floats  # by action, to its logged states; infinite if there is no limit


class Outputs(NamedTuple):
    """Outputs that are modelled together, and the row of the limits on their norm."""

    first: int
    size: int
    norm: int


@inline
def successor_outputs(d: int) -> Outputs:
    return Outputs(0, d, d + 1)


@inline
def reward_outputs(d: int) -> Outputs:
    return Outputs(d, 1, d)


@inline
def slop(terms: int) -> float:
    """A generous limit on the relative rounding error of a formula with sums of this length."""
    return 8.0 * (terms + 8) * ROUNDOFF


def terms_of(sample: Sample, assumptions: Assumptions) -> Terms:
    by_action = [assumptions.rules[action] for action in sample.actions]
    limits = {rules: _limits(sample, rules) for rules in set(by_action)}
    low, high = assumptions.reward_range or (-math.inf, math.inf)
    episodes_end = assumptions.scope.region is not None and sample.whole.episodes_end
    distances = [assumptions.max_distances.get(action, math.inf) for action in sample.actions]
    return Terms(
        np.array([limits[rules] for rules in by_action]),
        float(low),
        float(high),
        episodes_end,
        np.array(distances, np.float64),
    )


def _limits(sample: Sample, rules: Rules) -> list[tuple[float, ...]]:
    def outputs(of: Rules) -> list[Rule]:
        return [*(of.coordinates or [of.dynamics] * sample.dimension), of.reward, of.dynamics]

    return [
        (rule.lipschitz, rule.curvature, rule.noise, rule.disturbance, declared.noise)
        for rule, declared in zip(outputs(sample.with_rounding(rules)), outputs(rules), strict=True)
    ]
