"""How far rounding alone can have moved the logged numbers."""

import math

import numpy as np

from cautio.numerics.arrays import Floats
from cautio.numerics.jit import inner, kernel

# Spreadsheets and R save 15 significant digits.
FLOAT64_ERROR = 1e-14
# A few roundings, since a float32 log was usually computed in float32 too.
FLOAT32_ERROR = 4 * 2.0**-24
ERROR_BY_BITS = {16: 4 * 2.0**-11, 32: FLOAT32_ERROR, 64: FLOAT64_ERROR}

_NOT_FLOAT32, _MAYBE_FLOAT32, _FLOAT32 = 0, 1, 2


@kernel
def relative_errors(table: Floats) -> Floats:
    """Each column's possible error, as a share of its largest magnitude.

    Short numbers such as 0.5 fit either precision. A column of them counts as float32 only when
    another value in the table uses float32 to the full.
    """
    errors = np.empty(table.shape[1])
    seen_float32 = False
    for column in range(table.shape[1]):
        precision = _column_precision(table, column)
        errors[column] = FLOAT64_ERROR if precision == _NOT_FLOAT32 else FLOAT32_ERROR
        seen_float32 |= precision == _FLOAT32
    if not seen_float32:
        errors.fill(FLOAT64_ERROR)
    return errors


@inner
def _column_precision(table: Floats, column: int) -> int:
    precision, unmistakable = _MAYBE_FLOAT32, 0
    for row in range(len(table)):
        value = abs(table[row, column])
        if precision != _NOT_FLOAT32:
            found = _precision(value)
            precision = found if found == _NOT_FLOAT32 else max(precision, found)
        # Such values give a float32 log away even after float64 rows were added to it.
        if np.float32(value) == value:
            unmistakable += _uses_last_bits(value) and value * 2.0**11 % 1.0 != 0.0
    # One float64 in a billion looks like that by chance.
    return _FLOAT32 if unmistakable > len(table) // 100_000 else precision


@inner
def _uses_last_bits(single: float) -> bool:
    return math.frexp(single)[0] * 2.0**22 % 1.0 != 0.0


@inner
def _precision(value: float) -> int:
    """Whether a value is a float32: exactly, or printed with 7 to 17 digits."""
    single = float(np.float64(np.float32(value)))
    if value == 0.0:
        return _MAYBE_FLOAT32
    if not 0.0 < single < math.inf:
        return _NOT_FLOAT32
    if abs(single - value) <= FLOAT64_ERROR * value:
        is_count = value < 2.0**24 and value % 1.0 == 0.0
        return _FLOAT32 if _uses_last_bits(single) and not is_count else _MAYBE_FLOAT32
    shift = 10.0 ** (6.0 - math.floor(math.log10(value)))
    for digits in range(7, 13):
        if abs(value * shift - np.rint(value * shift)) <= 2e-15 * value * shift:
            if digits == 7:
                return _MAYBE_FLOAT32
            return _FLOAT32 if abs(single - value) * shift <= 0.501 else _NOT_FLOAT32
        shift *= 10.0
    return _NOT_FLOAT32
