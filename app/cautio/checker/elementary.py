"""Elementary functions in whole numbers. A number x stands for x / 2^BITS."""

import math
from fractions import Fraction

from cautio.checker.formula import ABS, COS, EXP, LOG, POWER, SIN
from cautio.checker.reading import RejectedError

BITS = 256
ONE = 1 << BITS
# A series below has under 128 terms, each truncated twice, and an exponential is then squared 16
# times. A sine's argument, of under 2⁶⁴, is reduced by a π that is off by under 2¹² units.
_SLACK = 1 << 96
_LARGEST = ONE << 340

Interval = tuple[int, int]


def fixed(number: float | Fraction) -> int:
    """Rounded down."""
    numerator, denominator = number.as_integer_ratio()
    return (numerator << BITS) // denominator


def fixed_above(number: float | Fraction) -> int:
    return -fixed(-number)


def times(a: int, b: int) -> int:
    """Rounded up."""
    return -(-a * b >> BITS)


def require_finite(*numbers: int) -> None:
    if max(map(abs, numbers)) > _LARGEST:
        raise RejectedError("The proof's numbers grow past 2^340.")


def _odd_series(x: int, sign: int) -> int:
    """atanh x or, with the sign −1, atan x. For 0 ≤ x ≤ 1/3."""
    total, square, k = 0, x * x >> BITS, 0
    while x:
        total, x, k = total + sign**k * (x // (2 * k + 1)), x * square >> BITS, k + 1
    return total


# Machin's formula.
PI = 16 * _odd_series(ONE // 5, -1) - 4 * _odd_series(ONE // 239, -1)
_LOG_2 = 2 * _odd_series(ONE // 3, 1)


def _exp(x: int) -> Interval:
    if x < -256 * ONE:
        return 0, 1
    require_finite(x << 332)
    twos, rest = divmod(x, _LOG_2)
    total, term, k = 0, ONE, 0
    while term:
        total, k = total + term, k + 1
        term = (term * rest >> BITS + 16) // k
    for _ in range(16):
        total = total * total >> BITS
    low, high = total - _SLACK, total + _SLACK
    return (low << twos, high << twos) if twos >= 0 else (low >> -twos, (high >> -twos) + 1)


def _log(x: int) -> Interval:
    twos = x.bit_length() - 1 - BITS
    unit = x >> twos if twos >= 0 else x << -twos
    found = twos * _LOG_2 + 2 * _odd_series((unit - ONE << BITS) // (unit + ONE), 1)
    return max(found - _SLACK, 0) if x >= ONE else found - _SLACK, found + _SLACK


def _sin(x: int) -> Interval:
    if abs(x) >> BITS + 64:
        return -ONE, ONE
    turns, rest = divmod(x + PI // 2, PI)
    total, term, k = 0, abs(rest - PI // 2), 1
    square = term * term >> BITS
    while term:
        total += term if k % 4 == 1 else -term
        term, k = (term * square >> BITS) // ((k + 1) * (k + 2)), k + 2
    total *= -1 if (rest < PI // 2) != turns % 2 else 1
    return (
        _signed(x, total - _SLACK, total + _SLACK)
        if abs(x) < 3 * ONE
        else (total - _SLACK, total + _SLACK)
    )


def _tanh(x: int) -> Interval:
    low, high = ((ONE - e << BITS) // (ONE + e) for e in _exp(-2 * abs(x))[::-1])
    return _signed(x, low, high + 1) if x >= 0 else _signed(x, -high - 1, -low)


def _signed(x: int, low: int, high: int) -> Interval:
    """For a function that has its argument's sign."""
    return max(low, 0) if x >= 0 else low, min(high, 0) if x <= 0 else high


def _power(x: int, exponent: float | Fraction) -> Interval:
    if x == 0:
        return (0, 0) if exponent else (ONE, ONE)
    if exponent == int(exponent):
        k = int(exponent)
        top, bottom = (x**k << BITS, ONE**k) if k >= 0 else (ONE ** (1 - k), x**-k)
        return top // bottom, -(-top // bottom)
    ends = [end * by >> BITS for end in _log(x) for by in (fixed(exponent), fixed_above(exponent))]
    return _exp(min(ends))[0], _exp(max(ends) + 1)[1]


def value(kind: int, exponent: float, x: int) -> Interval:
    if kind == POWER:
        return _power(x, exponent)
    if kind == ABS:
        return abs(x), abs(x)
    if kind in (SIN, COS):
        return _sin(x if kind == SIN else x + PI // 2)
    return _exp(x) if kind == EXP else _log(x) if kind == LOG else _tanh(x)


def slope(kind: int, exponent: float, x: int) -> Interval:
    if kind in (SIN, COS):
        return value(kind, exponent, x + PI // 2)
    if kind == ABS:
        return (ONE, ONE) if x >= 0 else (-ONE, -ONE)
    if kind == LOG:
        return _power(x, -1)
    if kind == POWER:
        factors = fixed(exponent), fixed_above(exponent)
        ends = [end * by >> BITS for end in _power(x, Fraction(exponent) - 1) for by in factors]
        return min(ends), max(ends) + 1
    low, high = value(kind, exponent, x)
    if kind == EXP:
        return low, high
    least, most = sorted(map(abs, (low, high)))
    return ONE - times(most, most), ONE + times(-least, least)


def rough_slope(kind: int, exponent: float, x: float) -> float:
    """Only to choose where to take a tangent."""
    try:
        if kind == POWER:
            return exponent * math.pow(x, exponent) / x
        return math.exp(x) if kind == EXP else 1 / x if kind == LOG else math.cosh(x) ** -2
    except (OverflowError, ZeroDivisionError):
        return 0.0
