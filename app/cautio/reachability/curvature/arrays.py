"""The assumptions as a tube's kernels read them, beside those in a Problem."""

import math
from typing import NamedTuple

import numpy as np

from cautio.assumptions.declared import Assumptions, Mode, OutputLimits
from cautio.data.sample import Sample
from cautio.numerics.arrays import ROUNDOFF, Floats
from cautio.numerics.jit import inline

# Columns of `SystemArrays.limits`. NOISE is all the error in a logged value, DECLARED its part
# that is not rounding.
LIPSCHITZ, CURVATURE, NOISE, DISTURBANCE, DECLARED = range(5)


class SystemArrays(NamedTuple):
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
def rounding_bound(terms: int) -> float:
    """A limit on the relative rounding error of a formula with sums of this length.

    k operations in a row err by at most 1.01·k roundoffs (Higham, Accuracy and Stability of
    Numerical Algorithms, lemma 3.1). No formula here nests more than four such sums, or has more
    than 32 other operations in a row, so this is twice what is needed.
    """
    return 8.0 * (terms + 8) * ROUNDOFF


def arrays_of(sample: Sample, assumptions: Assumptions) -> SystemArrays:
    by_action = [assumptions.modes[action] for action in sample.actions]
    limits = {mode: _limits(sample, mode) for mode in set(by_action)}
    low, high = assumptions.reward_range or (-math.inf, math.inf)
    episodes_end = assumptions.scope.region is not None and sample.whole.episodes_end
    distances = [assumptions.max_distances.get(action, math.inf) for action in sample.actions]
    return SystemArrays(
        np.array([limits[mode] for mode in by_action]),
        float(low),
        float(high),
        episodes_end,
        np.array(distances, np.float64),
    )


def _limits(sample: Sample, mode: Mode) -> list[tuple[float, ...]]:
    def outputs(of: Mode) -> list[OutputLimits]:
        return [*(of.coordinates or [of.dynamics] * sample.dimension), of.reward, of.dynamics]

    return [
        (assumed.lipschitz, assumed.curvature, assumed.noise, assumed.disturbance, declared.noise)
        for assumed, declared in zip(
            outputs(sample.with_rounding(mode)), outputs(mode), strict=True
        )
    ]
