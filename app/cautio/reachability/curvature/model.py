"""An affine model of the successor or the reward, with its error over a whole enclosure."""

import math
from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats, Ints, copy_into, with_room
from cautio.numerics.deadlines import expired
from cautio.numerics.jit import inline, inner, routine
from cautio.reachability.curvature.arrays import (
    CURVATURE,
    DISTURBANCE,
    LIPSCHITZ,
    Outputs,
    rounding_bound,
)
from cautio.reachability.curvature.enclosure import SKEW, norm_above
from cautio.reachability.curvature.estimate import Estimate, estimate, tighten
from cautio.reachability.curvature.interpolation import Interpolants
from cautio.reachability.curvature.neighbourhood import Neighbourhood

# A Jacobian is not worth finding for less than this share of the error.
_NEGLIGIBLE = 0.005


class Model(NamedTuple):
    """output = centre + jacobian·δ ± error, and output = centre ± flat_error, at state + δ.

    Each error is half-widths and a radius. Without a Jacobian, only the second holds.
    """

    centre: Floats
    jacobian: Floats
    error: Floats
    flat_error: Floats
    interpolants: Interpolants
    is_empty: bool


@routine
def no_model() -> Model:
    none = np.empty(0)
    interpolants = Interpolants(np.empty((0, 0), np.int64), np.empty((0, 0)), np.empty(0, np.int64))
    return Model(none, np.empty((0, 0)), none, none, interpolants, False)


@inline
def _output_at(outputs: Outputs, o: int) -> int:
    return outputs.first + o if o < outputs.size else outputs.norm


@routine
def model_of(
    nearby: Neighbourhood, outputs: Outputs, singles: Ints, axes: Floats, extents: Floats
) -> Model:
    """`axes` and `extents` describe the enclosure around the neighbourhood's state."""
    m, radius, up = outputs.size, extents[-1], 1.0 + rounding_bound(len(nearby.state))
    value = estimate(nearby, outputs, nearby.state, singles)
    flat, is_worth_it = np.empty(m + 1), False
    for o in range(m + 1):
        limits = nearby.limits[_output_at(outputs, o)]
        flat[o] = up * (value.sizes[o] + limits[LIPSCHITZ] * radius + limits[DISTURBANCE])
        is_worth_it |= limits[LIPSCHITZ] * radius > _NEGLIGIBLE * flat[o]
    tighten(flat)
    interpolants = _with_interpolants(no_model().interpolants, value, 0)
    if not (len(axes) and is_worth_it and nearby.limits[outputs.norm, CURVATURE] < math.inf):
        return Model(value.centre, np.empty((0, 0)), flat, flat, interpolants, value.is_empty)

    d, is_empty = len(axes), value.is_empty
    jacobian, jacobian_errors = np.zeros((m, d)), np.zeros((m + 1, d))
    for j in range(d):
        if expired(nearby.deadline) or not _may_gain(nearby, outputs, jacobian_errors, extents):
            return Model(value.centre, np.empty((0, 0)), flat, flat, interpolants, is_empty)
        slope = estimate(nearby, outputs, axes[j], singles[:0])
        interpolants, is_empty = (
            _with_interpolants(interpolants, slope, j + 1),
            is_empty or slope.is_empty,
        )
        for o in range(m + 1):
            jacobian_errors[o, j] = slope.sizes[o]
            for i in range(d if o < m else 0):
                jacobian[o, i] += slope.centre[o] * axes[j, i]
    error, size = np.empty(m + 1), norm_above(jacobian)
    for o in range(m + 1):
        limits = nearby.limits[_output_at(outputs, o)]
        # The axes are not quite orthonormal, so the Jacobian does not quite give the estimates.
        skewed = (SKEW + rounding_bound(d)) * (limits[LIPSCHITZ] + (2 * d + 2) * size) * radius
        remainder = _remainder(limits, jacobian_errors[o], extents)
        error[o] = up * (value.sizes[o] + remainder + skewed + limits[DISTURBANCE])
    tighten(error)
    if not error[m] < 1e120:
        return Model(value.centre, np.empty((0, 0)), flat, flat, interpolants, is_empty)
    return Model(value.centre, jacobian, error, flat, interpolants, is_empty)


@inner
def _remainder(limits: Floats, jacobian_errors: Floats, extents: Floats) -> float:
    """What the Jacobian's errors, and Taylor's remainder, add to an output's error."""
    along, radius = 0.0, extents[-1]
    for j in range(len(jacobian_errors)):
        along += jacobian_errors[j] * extents[j]
    along = min(along, norm_above(jacobian_errors) * radius * (1.0 + SKEW))
    return float(along + 0.5 * limits[CURVATURE] * radius * radius)


@inner
def _may_gain(
    nearby: Neighbourhood, outputs: Outputs, jacobian_errors: Floats, extents: Floats
) -> bool:
    """False once its errors so far leave every output worse off than with no Jacobian."""
    for o in range(len(jacobian_errors)):
        limits = nearby.limits[_output_at(outputs, o)]
        if _remainder(limits, jacobian_errors[o], extents) < limits[LIPSCHITZ] * extents[-1]:
            return True
    return False


@routine
def flattened(model: Model) -> Model:
    return Model(
        model.centre,
        model.jacobian[:0],
        model.flat_error,
        model.flat_error,
        model.interpolants,
        False,
    )


@routine
def _with_interpolants(interpolants: Interpolants, found: Estimate, target: int) -> Interpolants:
    old, new = len(interpolants.targets), len(found.rows)
    rows, weights = with_room(found.rows, old + new), with_room(found.weights, old + new)
    targets = np.empty(old + new, np.int64)
    targets.fill(target)
    for j in range(old):
        copy_into(rows[new + j], interpolants.rows[j])
        copy_into(weights[new + j], interpolants.weights[j])
        targets[new + j] = interpolants.targets[j]
    return Interpolants(rows[: old + new], weights[: old + new], targets)
