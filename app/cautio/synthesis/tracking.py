"""A plan improved by L-BFGS-B, and the linear feedback that holds a run to it.

The inputs are varied under that feedback (Hauser, 2002), so an unstable plant does no harm.
"""

from functools import partial

import numpy as np
from scipy.optimize import Bounds, least_squares, minimize

from cautio.numerics.arrays import Floats
from cautio.numerics.deadlines import Deadline, seconds_left
from cautio.synthesis.beam import Plan
from cautio.synthesis.kernels import adjoint, outputs_at, rollout
from cautio.synthesis.surrogate import Rooms, Surrogate

_ROUNDS, _ITERATIONS, _NUDGE = 4, 60, 1e-6
# The steps of the Riccati recursion that stand for all those after a plan's end.
_LASTING = 600


def _slopes(surrogate: Surrogate, points: Floats, values: Floats, nudged: Floats) -> Floats:
    """Step × variable × value, from the values at the points of `_nudges`."""
    return np.asarray(
        (nudged.reshape(*points.shape, -1) - values[:, None])
        / (_NUDGE * surrogate.spreads[:, None])
    )


def _nudges(surrogate: Surrogate, points: Floats) -> tuple[Floats, Floats]:
    """Each point moved in each variable, and its step."""
    moved = points[:, None] + _NUDGE * np.diag(surrogate.spreads)
    return moved.reshape(-1, points.shape[1]), np.arange(float(len(points))).repeat(points.shape[1])


def gains_along(surrogate: Surrogate, points: Floats, thrift: float, lasts: bool = False) -> Floats:
    """Of the linear-quadratic regulator, in units of the spreads. `thrift` weighs the inputs."""
    model, d, units = surrogate.models[None], surrogate.states, surrogate.spreads
    plain = outputs_at(model, points, np.arange(float(len(points))))
    slopes = _slopes(surrogate, points, plain, outputs_at(model, *_nudges(surrogate, points)))[
        :, :, :d
    ]
    scaled = (slopes * units[:, None] / units[:d]).transpose(0, 2, 1)
    cost, gains, effort = (
        np.eye(d),
        np.zeros((len(points), len(units) - d, d)),
        thrift * np.eye(len(units) - d),
    )
    for t in [len(points) - 1] * _LASTING * lasts + [*range(len(points) - 1, -1, -1)]:
        a, b = scaled[t, :, :d], scaled[t, :, d:]
        gains[t] = -np.linalg.solve(effort + b.T @ cost @ b, b.T @ cost @ a)
        cost = (np.eye(d) + a.T @ cost @ (a + b @ gains[t])).clip(-1e12, 1e12)
        cost = 0.5 * (cost + cost.T)
    return np.asarray(gains * units[d:, None] / units[:d])


def improved(surrogate: Surrogate, plan: Plan, rooms: Rooms, deadline: Deadline) -> Plan:
    model, d, points = surrogate.models[None], surrogate.states, plan.points
    limits, steps = (
        np.hstack([surrogate.fitted[:, :d], surrogate.limits(rooms)]),
        np.arange(float(len(points))),
    )
    start, units, score = points[0, :d].copy(), surrogate.spreads[d:], plan.score

    def scored(at: Floats, times: Floats) -> Floats:
        found = surrogate.outcomes(None, at, times, rooms)
        is_last = (times == steps[-1]) & bool(surrogate.asked.goal)
        ending = np.where(
            is_last, surrogate.penalty * found.to_goal.clip(max=1e6) ** 2, found.beyond
        )
        return np.column_stack([found.successors, found.rewards - found.shortfall - ending])

    def followed(inputs: Floats, about: Floats, gains: Floats) -> Floats:
        return rollout(
            model,
            start,
            np.hstack([about[:, :d], inputs.reshape(len(about), -1) * units]),
            gains,
            limits,
        )

    def loss(inputs: Floats, about: Floats, gains: Floats) -> tuple[float, Floats]:
        run = followed(inputs, about, gains)
        values, (low, high) = scored(run, steps), limits[:, d:]
        slopes = _slopes(surrogate, run, values, scored(*_nudges(surrogate, run)))
        wanted = inputs.reshape(len(run), -1) * units + np.einsum(
            "tij,tj->ti", gains, (run - about)[:, :d]
        )
        is_free = ((low - 1e-9 * units <= wanted) & (wanted <= high + 1e-9 * units)).astype(
            np.float64
        )
        gradient = adjoint(np.nan_to_num(slopes), gains, is_free) * units
        return float(
            np.nan_to_num(-values[:, d].sum() / surrogate.reward_unit, nan=1e30)
        ), -gradient.ravel() / surrogate.reward_unit

    ends = np.hstack([surrogate.limits(rooms, t) / units for t in range(len(points))])
    for _ in range(_ROUNDS):
        if seconds_left(deadline) <= 0:
            break
        gains, first = (
            gains_along(surrogate, points, 10.0),
            (points[:, d:] / units).ravel().clip(*ends),
        )
        found = minimize(
            partial(loss, about=points, gains=gains),
            first,
            method="L-BFGS-B",
            jac=True,
            bounds=Bounds(*ends),
            options={"maxiter": _ITERATIONS, "maxfun": 2 * _ITERATIONS},
        )
        points, score = followed(found.x, points, gains), -found.fun * surrogate.reward_unit
    return plan._replace(points=points, score=score)


def coming_to_rest(surrogate: Surrogate, points: Floats, rooms: Rooms) -> Floats:
    """The plan up to where it is stillest in its second half, and then the equilibrium nearest
    to that.
    """
    model, d, units = surrogate.models[None], surrogate.states, surrogate.spreads
    moves = np.abs(np.diff(points[:, :d], axis=0) / units[:d]).sum(axis=1)
    # A plan neglects its last steps, since nothing follows them.
    last = len(points) // 2 + int(np.argmin(moves[len(points) // 2 : len(points) * 4 // 5 + 1]))
    low, high = (
        np.hstack(
            [
                np.outer([-1, 1], [np.inf] * d),
                surrogate.limits(rooms) + np.outer([-1e-9, 1e-9], units[d:]),
            ]
        )
        / units
    )

    def unrest(point: Floats) -> Floats:
        moved = outputs_at(model, point[None] * units, np.zeros(1))[0, :d] / units[:d] - point[:d]
        return np.append(1e4 * moved, point - points[last] / units)

    return np.vstack(
        [points[:last], least_squares(unrest, points[last] / units, bounds=(low, high)).x * units]
    )
