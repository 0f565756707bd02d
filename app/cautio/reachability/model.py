"""An affine model of the successor or the reward, with its error over a whole enclosure."""

import math
from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats, Ints, copy_into, with_room
from cautio.numerics.deadlines import expired
from cautio.numerics.jit import inline, inner, routine
from cautio.reachability.blends import Blends
from cautio.reachability.enclosure import SKEW, norm_above
from cautio.reachability.estimate import Estimate, estimate, tighten
from cautio.reachability.site import Site
from cautio.reachability.terms import CURVATURE, DISTURBANCE, LIPSCHITZ, Outputs, slop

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
    blends: Blends
    is_empty: bool


@routine
def no_model() -> Model:
    none = np.empty(0)
    blends = Blends(np.empty((0, 0), np.int64), np.empty((0, 0)), np.empty(0, np.int64))
    return Model(none, np.empty((0, 0)), none, none, blends, False)


@inline
def _output_at(outputs: Outputs, o: int) -> int:
    return outputs.first + o if o < outputs.size else outputs.norm


@routine
def model_of(site: Site, outputs: Outputs, singles: Ints, axes: Floats, extents: Floats) -> Model:
    """`axes` and `extents` describe the enclosure around the site's state."""
    m, radius, up = outputs.size, extents[-1], 1.0 + slop(len(site.state))
    value = estimate(site, outputs, site.state, singles)
    flat, is_worth_it = np.empty(m + 1), False
    for o in range(m + 1):
        limits = site.limits[_output_at(outputs, o)]
        flat[o] = up * (value.sizes[o] + limits[LIPSCHITZ] * radius + limits[DISTURBANCE])
        is_worth_it |= limits[LIPSCHITZ] * radius > _NEGLIGIBLE * flat[o]
    tighten(flat)
    blends = _with_blends(no_model().blends, value, 0)
    if not (len(axes) and is_worth_it and site.limits[outputs.norm, CURVATURE] < math.inf):
        return Model(value.centre, np.empty((0, 0)), flat, flat, blends, value.is_empty)

    d, is_empty = len(axes), value.is_empty
    jacobian, doubts = np.zeros((m, d)), np.zeros((m + 1, d))
    for j in range(d):
        if expired(site.deadline) or not _may_gain(site, outputs, doubts, extents):
            return Model(value.centre, np.empty((0, 0)), flat, flat, blends, is_empty)
        slope = estimate(site, outputs, axes[j], singles[:0])
        blends, is_empty = _with_blends(blends, slope, j + 1), is_empty or slope.is_empty
        for o in range(m + 1):
            doubts[o, j] = slope.sizes[o]
            for i in range(d if o < m else 0):
                jacobian[o, i] += slope.centre[o] * axes[j, i]
    error, size = np.empty(m + 1), norm_above(jacobian)
    for o in range(m + 1):
        limits = site.limits[_output_at(outputs, o)]
        # The axes are not quite orthonormal, so the Jacobian does not quite give the estimates.
        skewed = (SKEW + slop(d)) * (limits[LIPSCHITZ] + (2 * d + 2) * size) * radius
        strayed = _strayed(limits, doubts[o], extents)
        error[o] = up * (value.sizes[o] + strayed + skewed + limits[DISTURBANCE])
    tighten(error)
    if not error[m] < 1e120:
        return Model(value.centre, np.empty((0, 0)), flat, flat, blends, is_empty)
    return Model(value.centre, jacobian, error, flat, blends, is_empty)


@inner
def _strayed(limits: Floats, doubts: Floats, extents: Floats) -> float:
    """What the doubts about the derivatives, and the curvature, add to an output's error."""
    along, radius = 0.0, extents[-1]
    for j in range(len(doubts)):
        along += doubts[j] * extents[j]
    along = min(along, norm_above(doubts) * radius * (1.0 + SKEW))
    return float(along + 0.5 * limits[CURVATURE] * radius * radius)


@inner
def _may_gain(site: Site, outputs: Outputs, doubts: Floats, extents: Floats) -> bool:
    """False once the doubts so far leave every output worse off than with no Jacobian."""
    for o in range(len(doubts)):
        limits = site.limits[_output_at(outputs, o)]
        if _strayed(limits, doubts[o], extents) < limits[LIPSCHITZ] * extents[-1]:
            return True
    return False


@routine
def flattened(model: Model) -> Model:
    return Model(
        model.centre, model.jacobian[:0], model.flat_error, model.flat_error, model.blends, False
    )


@routine
def _with_blends(blends: Blends, found: Estimate, target: int) -> Blends:
    old, new = len(blends.targets), len(found.rows)
    rows, weights = with_room(found.rows, old + new), with_room(found.weights, old + new)
    targets = np.empty(old + new, np.int64)
    targets.fill(target)
    for j in range(old):
        copy_into(rows[new + j], blends.rows[j])
        copy_into(weights[new + j], blends.weights[j])
        targets[new + j] = blends.targets[j]
    return Blends(rows[: old + new], weights[: old + new], targets)
