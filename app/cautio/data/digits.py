"""Tell from its values that a column was printed to a fixed number of digits."""

import numpy as np
from numpy.typing import NDArray

from cautio.numerics.arrays import Floats, Ints

_ROWS_SEEN, _STRETCH = 4000, 8
# With more digits than this, the allowance for float64 covers the printing.
_MOST_DIGITS, _MOST_FLOAT32_DIGITS = 14, 6
# So many different values must end in the same place: few if they are long, more if short.
_FEW, _SEVERAL = 3, 6


def printing_errors(table: Floats) -> Floats:
    """Half of the last digit of each column that is plainly rounded, and 0 for the others.

    Values that end in 5, such as 0.125 and 0.15, are what exact arithmetic on round numbers gives,
    so they are no evidence.
    """
    errors = _of_whole_columns(table)
    for i, column in enumerate(table.T):
        if len(part := _coarser_stretches(column, errors[i])):
            errors[i] = max(errors[i], _of_whole_columns(part[:, None])[0])
    return errors


def _coarser_stretches(column: Floats, error: float) -> Floats:
    """A short run among others may have been printed with fewer digits than they were."""
    edges = column[::_STRETCH]
    if not (largest := np.abs(edges).max()) > 1e-100:
        return column[:0]
    unit = 10.0 ** (np.rint(np.log10(20 * error)) if error else np.floor(np.log10(largest)) - 5)

    def is_coarse(values: Floats) -> NDArray[np.bool_]:
        units = values / unit
        return np.asarray(np.abs(units - np.rint(units)) <= 2.0**-23 * np.abs(units))

    is_edge = is_coarse(edges)
    firsts = _STRETCH * np.flatnonzero(is_edge[:-1] & is_edge[1:] & (edges[:-1] != edges[1:]))
    stretches = column[firsts[: 4 * _ROWS_SEEN, None] + np.arange(_STRETCH + 1)]
    return np.asarray(stretches[is_coarse(stretches).all(axis=1)].ravel())


def _of_whole_columns(table: Floats) -> Floats:
    seen = table[:: -(-len(table) // _ROWS_SEEN)]
    lasts = [_last_digits(column) for column in seen.T]
    places = [_rounded_place(*last, table[:, i]) for i, last in enumerate(lasts)]
    for i, (own, _, _) in enumerate(lasts):
        # A column of few values, such as 0.333 and 0.667, was printed as its neighbours were.
        if places[i] is None and len(own) and own.min() < 0 and own.min() in places:
            places[i] = int(own.min())
    # The double nearest to a power of ten may lie below it.
    return np.array([0.0 if place is None else 0.5000001 * 10.0**place for place in places])


def _last_digits(column: Floats) -> tuple[Ints, Ints, NDArray[np.bool_]]:
    """For each distinct short value: its last digit's power of ten, its length, and if it is 5."""
    values = np.unique(np.abs(column))
    values = values[values > 1e-100]
    is_float32 = len(values) > 0 and values[-1] < 1e38 and (values.astype("f4") == values).all()
    most, slack = (_MOST_FLOAT32_DIGITS, 2.0**-23) if is_float32 else (_MOST_DIGITS, 2.0**-50)
    firsts = np.floor(np.log10(values)).astype(np.int64)
    shifted = values * 10.0 ** (most - 1 - firsts)
    wholes = np.rint(shifted).astype(np.int64)
    is_short = np.abs(shifted - wholes) <= slack * shifted
    if not is_short.all():
        # Up to a quarter of long values look short by chance, but few look much shorter.
        is_short &= wholes % 100 == 0
        is_short &= 25 * np.count_nonzero(is_short) >= len(values)
    wholes, firsts = wholes[is_short], firsts[is_short]
    zeros = sum((wholes % 10**power == 0).astype(np.int64) for power in range(1, most + 1))
    lengths = most - np.asarray(zeros)
    return firsts + 1 - lengths, lengths, wholes // 10**zeros % 10 == 5


def _rounded_place(
    places: Ints, lengths: Ints, is_five: NDArray[np.bool_], column: Floats
) -> int | None:
    """The place of the last digit at the column's largest value, by decimals or by length."""
    decimals, lengths = -places[~is_five], lengths[~is_five]
    fixed, significant = _coarsest_peak(decimals), _coarsest_peak(lengths)
    if fixed is None:
        if significant is None or significant[0] < 3:
            return None
        fixed = -100, 0
    elif fixed[0] < 2 and lengths[decimals == fixed[0]].max() < 3:
        return None
    count = max(fixed[1], significant[1] if significant else 0)
    is_long = fixed[0] >= 3 or (significant is not None and significant[0] >= 4 and fixed[0] != 0)
    if count < (_FEW if is_long else _SEVERAL):
        return None
    if significant is None or fixed[1] >= significant[1] + 2:
        return -fixed[0]
    first = int(np.floor(np.log10(max(column.max(), -column.min()))))
    by_length = first + 1 - significant[0]
    return max(by_length, -fixed[0]) if fixed[1] >= significant[1] else by_length


def _coarsest_peak(digits: Ints) -> tuple[int, int] | None:
    """The fewest digits at which many values stop and few go on, and how many values have them.

    A log may join parts that were printed differently, and the coarsest decides.
    """
    if len(digits) == 0:
        return None
    counts = np.bincount(digits - digits.min())
    later = np.append(counts[1:], 0)
    is_last = np.arange(len(counts)) == len(counts) - 1
    is_early_peak = (counts >= max(2 * _SEVERAL, len(digits) / 20)) & (counts > 8 * later)
    (peak,) = np.flatnonzero(is_last | is_early_peak)[:1]
    return (int(peak + digits.min()), int(counts[peak])) if counts[peak] else None
