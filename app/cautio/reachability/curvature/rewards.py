"""The best limit on one step's reward over an enclosure, from all that is assumed."""

import math
from typing import NamedTuple

import numpy as np

from cautio.lipschitz.known import is_known, known_floor, known_gradient
from cautio.lipschitz.problem import EPS_R, L_R, Problem, varied
from cautio.lipschitz.scan import highest, reward_score
from cautio.numerics.arrays import ROUNDOFF, Floats
from cautio.numerics.jit import inline, routine
from cautio.reachability.curvature.arrays import reward_outputs
from cautio.reachability.curvature.enclosure import Enclosure, generated_support
from cautio.reachability.curvature.model import Model, model_of, no_model
from cautio.reachability.curvature.neighbourhood import Neighbourhood

# Where a floor comes from.
RANGE, CHAIN, MODEL, KNOWN = range(4)


class Floor(NamedTuple):
    """sign·reward ≥ level + slope·(state − centre) ≥ least. An empty slope is 0."""

    source: int
    level: float
    slope: Floats
    least: float
    multiplier: float  # of `known_floor`


@routine
def flat_floor(source: int, level: float) -> Floor:
    return Floor(source, level, np.empty(0), level, 0.0)


@routine
def better(floor: Floor, other: Floor) -> Floor:
    return other if other.least > floor.least else floor


@inline
def _less(level: float, loss: float) -> float:
    """Rounded down: a roundoff for each subtraction, and as many for the correction itself."""
    return level - loss - 4.0 * ROUNDOFF * (abs(level) + loss)


@routine
def reward_model(
    problem: Problem, action: int, nearby: Neighbourhood, axes: Floats, extents: Floats
) -> Model:
    if is_known(problem):
        return no_model()
    singles, values = np.empty(2, np.int64), np.empty(1)
    score = reward_score(nearby.state, 0.0, problem.constants[action, L_R])
    for side in range(2):
        signed = varied(problem, problem.actions, 1.0 - 2.0 * side)
        highest(signed, action, score, -math.inf, singles[side : side + 1], values)
    return model_of(nearby, reward_outputs(len(nearby.state)), singles, axes, extents)


@routine
def best_floor(
    problem: Problem, action: int, enclosure: Enclosure, radius: float, model: Model
) -> Floor:
    """For the problem's sign, with a slope or without."""
    d, centre = len(enclosure.centre), enclosure.centre
    slope = np.zeros(d)
    if is_known(problem):
        noise, widths = problem.constants[action, EPS_R], enclosure.sizes[:d]
        level, multiplier = known_floor(problem, action, centre, radius, widths, slope)
        flat = Floor(KNOWN, _less(level, noise), slope[:0], _less(level, noise), multiplier)
        for i in range(d):
            slope[i] = known_gradient(problem, action, centre, i)[0]
        level, multiplier = known_floor(problem, action, centre, radius, widths, slope)
        source, level = KNOWN, _less(level, noise)
    else:
        flat = flat_floor(MODEL, _less(problem.sign * model.centre[0], model.flat_error[0]))
        if len(model.jacobian) == 0:
            return flat
        for i in range(d):
            slope[i] = problem.sign * model.jacobian[0, i]
        source, level, multiplier = (
            MODEL,
            _less(problem.sign * model.centre[0], model.error[0]),
            0.0,
        )
    least = level - generated_support(enclosure, slope)
    # A slope may cancel against another step's, so it wins a near tie.
    is_close = flat.least - least <= 1e-6 * (level - least)
    return Floor(source, level, slope, least, multiplier) if is_close else flat
