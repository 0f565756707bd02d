"""How far each successor is from where the other rows put it, to tell a reset from a step."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cautio.numerics.arrays import Floats

Mask = NDArray[np.bool_]

_ROWS_FITTED, _BLOCK_ROWS = 4000, 8192
# Misses are counted in medians. Laplace noise passes 25 of them once in thirty million values.
SURPRISING, ASTONISHING = 25.0, 100.0
# A miss of less than this share of a coordinate's span is no reset, however exact the rest is.
_LEAST_SHARE, _WARY_SHARE = 0.02, 1e-5
# A fast transient misses in several rows running, and a reset in one.
_ISOLATED = 4.0
_FURTHER = 1.5


class Misses(NamedTuple):
    """For each row, in the coordinate in which its successor is most surprising."""

    size: Floats  # of the miss of a robust affine fit, in usual misses; 0 at a wall
    stride: Floats  # of a surprising step, as a share of the longest step that is no surprise
    share: float  # the usual miss as a share of the spread, in the coordinate that fits worst


def misses_of(
    states: Floats,
    successors: Floats,
    codes: NDArray[np.integer],
    inputs: Floats,
    trusted: Mask,
    is_wary: bool = False,
) -> Misses:
    """The fit is to the `trusted` rows, and outliers among those hardly move it.

    Where resets are known to be among the rows, a wary fit counts the smallest misses too.
    """
    count, d = states.shape
    seen = np.flatnonzero(trusted)
    seen = seen[:: max(-(-len(seen) // _ROWS_FITTED), 1)]
    size, stride = np.zeros(count), np.zeros(count)
    if len(seen) < d + inputs.shape[1] + 4:
        return Misses(size, stride, 0.0)
    low, high = np.array([(column.min(), column.max()) for column in states.T]).T
    span = np.where(high > low, high - low, 1.0)
    x, y = (states[seen] - low) / span, (successors[seen] - low) / span
    inputs = np.nan_to_num(inputs)
    inputs = (inputs - inputs[seen].mean(axis=0)) / (np.ptp(inputs[seen], axis=0) + 1e-300)
    causes = np.hstack([x, inputs[seen]])
    models, is_fitted = _fits(causes, y, codes[seen], int(codes.max()) + 1)
    usual = np.median(np.abs(y - _predicted(models, causes.T, codes[seen]).T), axis=0)
    share = float((usual / np.maximum(y.std(axis=0), 1e-12)).max())
    steps = np.abs(y - x)
    # A slow sensor mostly stands still, and then moves by its last digit.
    is_slow = np.median(steps, axis=0) == 0
    quantum = np.where(steps > 0, steps, np.inf).min(axis=0).clip(max=1.0)
    usual = np.maximum(
        usual,
        np.maximum(_WARY_SHARE if is_wary else _LEAST_SHARE, 3 * quantum * is_slow) / SURPRISING,
    )
    longest, worst = np.full(d, 1e-12), np.zeros(count, np.int64)
    for first in range(0, count, _BLOCK_ROWS):
        # With coordinates along the first axis, NumPy's loops are long.
        rows, own = slice(first, first + _BLOCK_ROWS), codes[first : first + _BLOCK_ROWS]
        x, y = (
            (np.ascontiguousarray(part[rows].T) - low[:, None]) / span[:, None]
            for part in (states, successors)
        )
        predicted, steps = _predicted(models, np.vstack([x, inputs[rows].T]), own), np.abs(y - x)
        missed = np.abs(y - predicted) / usual[:, None]
        is_stopped = ((y == 0) & (predicted < 0)) | ((y == 1) & (predicted > 1))
        size[rows] = missed.max(axis=0) * (is_fitted[own] & ~is_stopped.any(axis=0))
        is_usual = size[rows] <= SURPRISING
        longest = np.maximum(longest, (steps * (trusted[rows] & is_usual)).max(axis=1))
        odd = np.flatnonzero(~is_usual)
        worst[first + odd] = missed[:, odd].argmax(axis=0)
        stride[first + odd] = steps[worst[first + odd], odd]
    return Misses(size, stride / longest[worst], share)


def _predicted(models: Floats, x: Floats, codes: NDArray[np.integer]) -> Floats:
    """`x` and the result are coordinate × row."""
    predicted, taken = np.empty((models.shape[2], x.shape[1])), np.flatnonzero(np.bincount(codes))
    for code in taken:
        slopes, level = models[code, :-1].T, models[code, -1, :, None]
        rows = np.flatnonzero(codes == code)
        predicted[:, rows] = slopes @ x.take(rows, axis=1) + level
    return predicted


def _fits(x: Floats, y: Floats, codes: NDArray[np.integer], actions: int) -> tuple[Floats, Mask]:
    """An affine model for each action. A rare action borrows the slopes of all."""
    design, d = np.column_stack([x, np.ones(len(x))]), x.shape[1]
    counts = np.bincount(codes, minlength=actions)
    models = np.zeros((actions, d + 1, y.shape[1]))
    if ((counts > 0) & (counts < 3 * (d + 1))).any():
        pooled = _robust_fit(np.column_stack([x, np.eye(actions)[codes]]), x, y)
        models[:, :-1], models[:, -1] = pooled[:d], pooled[d:]
    for code in np.flatnonzero(counts >= 3 * (d + 1)):
        rows = codes == code
        models[code] = _robust_fit(design[rows], x[rows], y[rows])
    return models, counts >= 3


def _robust_fit(design: Floats, x: Floats, y: Floats) -> Floats:
    """Least absolute deviations by reweighting, starting from the shorter steps."""
    missed = np.abs(y - x[:, : y.shape[1]]).max(axis=1)
    for _ in range(8):
        weights = 1 / np.maximum(missed, np.median(missed) + 1e-9)[:, None]
        model = np.linalg.lstsq(design * weights, y * weights, rcond=1e-9)[0]
        missed = np.abs(y - design @ model).max(axis=1)
    return np.asarray(model)


def jumps_among(misses: Misses, codes: NDArray[np.integer], linked: Mask) -> Mask:
    """Of rows that follow each other in time, the `linked` ones that look like resets.

    None does unless one of them is beyond doubt: its step is longer than all the ordinary ones, or
    its miss is huge and cannot be the late effect of another action.
    """
    size = np.where(linked, misses.size, 0.0)
    before, after = np.append(0.0, size[:-1]), np.append(size[1:], 0.0)
    is_long = misses.stride > _FURTHER
    is_jump = (size > SURPRISING) & (size > _ISOLATED * np.minimum(before, after))
    is_isolated = size > _ISOLATED * np.maximum(before, after)
    is_steady = np.append(False, codes[1:] == codes[:-1])
    # A run's first step is often its longest, and is no reset.
    is_plain = is_jump & is_isolated & np.append(False, linked[:-1])
    is_plain &= is_long | (is_steady & (size > ASTONISHING))
    return np.asarray(is_jump & is_plain.any())
