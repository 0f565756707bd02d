"""Linear independence without rounding: in whole numbers, modulo a prime."""

import numpy as np

from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.jit import kernel

# Thousands of products of two residues still sum exactly in a double.
PRIME = 1_048_573
# Short decimals and simple fractions are whole multiples of one over this.
_DENOMINATOR = 2**12 * 3**3 * 5**6 * 7 * 11 * 13


def residues(numbers: Floats, largest: Floats) -> Floats:
    """`largest` is of each one's vector or matrix, which is scaled by a power of ten."""
    scaled = numbers * 10.0 ** -np.floor(np.log10(largest.clip(min=1e-290)) + 0.5)
    return np.asarray(np.rint(scaled * _DENOMINATOR) % PRIME)


@kernel
def eliminate(candidates: Floats, rows: Floats, pivots: Ints, count: int) -> int:
    """Add the independent candidates to the first `count` rows, and give their new number."""
    rest = np.empty(rows.shape[1], np.int64)
    for j in range(len(candidates)):
        if count == len(rows):
            break
        for i in range(len(rest)):
            rest[i] = int(candidates[j, i]) % PRIME
        for row in range(count):
            factor = rest[pivots[row]] % PRIME
            for i in range(pivots[row], len(rest) if factor else 0):
                rest[i] -= factor * int(rows[row, i])
        pivot = 0
        while pivot < len(rest) and rest[pivot] % PRIME == 0:
            pivot += 1
        if pivot < len(rest):
            # By Fermat's little theorem.
            inverse, base, power = 1, rest[pivot] % PRIME, PRIME - 2
            while power:
                inverse = inverse * base % PRIME if power % 2 else inverse
                base, power = base * base % PRIME, power // 2
            for i in range(len(rest)):
                rows[count, i] = rest[i] % PRIME * inverse % PRIME
            pivots[count], count = pivot, count + 1
    return count
