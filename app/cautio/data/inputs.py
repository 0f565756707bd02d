"""A log's actions as numbers."""

from typing import NamedTuple

import numpy as np

from cautio.data.digits import printing_errors
from cautio.data.rounding import ERROR_BY_BITS, relative_errors
from cautio.numerics.arrays import Floats


class Inputs(NamedTuple):
    values: Floats  # by row of the file
    magnitudes: Floats
    errors: Floats  # how far rounding can have moved each input
    float_errors: Floats  # the part of that which is not from printing


def inputs_of(values: Floats, logged: Floats, bits: int, is_exact: bool) -> Inputs:
    """`logged` are the `values` that the log has, without the file's other rows."""
    magnitudes = np.abs(logged).max(axis=0)
    errors = np.maximum(relative_errors(logged), ERROR_BY_BITS[min(bits, 64)]) * magnitudes
    return Inputs(
        values, magnitudes, errors if is_exact else errors + printing_errors(logged), errors
    )
