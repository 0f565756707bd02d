"""Affine arithmetic in whole numbers. Every truncation is added to a form's error."""

from collections.abc import Callable
from itertools import pairwise, zip_longest
from typing import NamedTuple

from cautio.checker.elementary import (
    BITS,
    ONE,
    PI,
    Interval,
    fixed,
    require_finite,
    rough_slope,
    slope,
    times,
    value,
)
from cautio.checker.formula import (
    ABS,
    ADD,
    CONSTANT,
    COS,
    LOG,
    MAX,
    MULTIPLY,
    POWER,
    SIN,
    TANH,
    VARIABLE,
    Formula,
    is_short,
)
from cautio.checker.reading import RejectedError


class Form(NamedTuple):
    """Within `error` of terms[0] + Σ terms[j]·e_j for the set's own e, and in [low, high]."""

    terms: list[int]
    error: int
    low: int
    high: int


def between(low: int, high: int) -> Form:
    return Form([low + high >> 1], high - low + 1 >> 1, low, high)


def constant(number: float) -> Form:
    return between(fixed(number), -fixed(-number))


def narrowed(terms: list[int], error: int, low: int | None = None, high: int | None = None) -> Form:
    radius = error + sum(map(abs, terms[1:]))
    least, most = terms[0] - radius, terms[0] + radius
    require_finite(least, most)
    return Form(
        terms,
        error,
        least if low is None else max(low, least),
        most if high is None else min(high, most),
    )


def combined(a: Form, p: int, b: Form, q: int, level: int = 0) -> tuple[list[int], int]:
    """The terms and the error of p·a + q·b + level."""
    terms = [p * x + q * y >> BITS for x, y in zip_longest(a.terms, b.terms, fillvalue=0)]
    terms[0] += level
    return terms, times(abs(p), a.error) + times(abs(q), b.error) + len(terms) + 2


class Arithmetic:
    """Nonlinear operations add generators after the set's own, and `closed` takes them away."""

    def __init__(self, shared: int, is_rounded: bool = False) -> None:
        self._shared = self._width = shared
        self._is_rounded = is_rounded

    def rounded(self, form: Form) -> Form:
        """A controller may be run in float32, where each result errs by up to 2⁻²² of its size."""
        if not self._is_rounded:
            return form
        below, above = (-(-abs(end) >> 22) for end in form[2:])
        return Form(form.terms, form.error + max(below, above), form.low - below, form.high + above)

    def closed(self, form: Form) -> Form:
        terms, own = form.terms[: self._shared], form.terms[self._shared :]
        terms += [0] * (self._shared - len(terms))
        return form._replace(terms=terms, error=form.error + sum(map(abs, own)))

    def evaluate(self, formula: Formula, variable: Callable[[int], Form]) -> Form:
        forms: list[Form] = []
        for kind, first, second, number in formula.operations:
            if kind == VARIABLE:
                forms.append(variable(first))
            elif kind == CONSTANT:
                forms.append(
                    constant(number) if is_short(number) else self.rounded(constant(number))
                )
            elif kind in (ADD, MULTIPLY, MAX):
                forms.append(self.rounded(self.binary(kind, forms[first], forms[second])))
            else:
                forms.append(self.rounded(self.unary(kind, forms[first], number)))
        return forms[formula.result]

    def _with_generator(self, terms: list[int], error: int, size: int, ends: Interval) -> Form:
        if size:
            terms += [0] * (self._width - len(terms)) + [size]
            self._width += 1
        return narrowed(terms, error, *ends)

    def binary(self, kind: int, a: Form, b: Form) -> Form:
        if kind == ADD:
            return narrowed(*combined(a, ONE, b, ONE), a.low + b.low, a.high + b.high)
        if kind == MULTIPLY:
            p, q = a.low + a.high >> 1, b.low + b.high >> 1
            ends = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
            size, found = times(a.high - p, b.high - q), combined(a, q, b, p, -p * q >> BITS)
            return self._with_generator(*found, size, (min(ends) >> BITS, -(-max(ends) >> BITS)))
        *_, low, high = narrowed(*combined(a, ONE, b, -ONE), a.low - b.high, a.high - b.low)
        share = ONE if low >= 0 else 0 if high <= 0 else (high << BITS) // (high - low)
        size = max(times(-share, low), times(ONE - share, high), 0) + 1 >> 1
        found = combined(a, share, b, ONE - share, size)
        return self._with_generator(*found, size, (max(a.low, b.low), max(a.high, b.high)))

    def unary(self, kind: int, a: Form, exponent: float = 0.0) -> Form:
        is_whole = exponent == int(exponent)
        if (
            (kind == LOG and a.low <= 0)
            or (kind == POWER and exponent < 0 and a.low <= 0 <= a.high)
            or (kind == POWER and a.low < 0 and not is_whole)
        ):
            raise RejectedError("A formula may be undefined on the tube.")
        rise, least, most, ends = line_near(kind, exponent, a.low, a.high)
        found = combined(a, rise, between(0, 0), 0, least + most >> 1)
        return self._with_generator(*found, most - least + 1 >> 1, ends)


def line_near(kind: int, exponent: float, low: int, high: int) -> tuple[int, int, int, Interval]:
    """A slope s, the extremes of f(x) − s·x, and those of f(x)."""
    first, last = value(kind, exponent, low), value(kind, exponent, high)
    ends = _range(kind, low, high, min(*first, *last), max(*first, *last))
    require_finite(*ends)
    if high - low < 8:
        return 0, *ends, ends
    if kind in (SIN, COS):
        return *_near_tangent(kind, low, high, ends), ends
    return *_near_chord(kind, exponent, (low, first), (high, last)), ends


def _range(kind: int, low: int, high: int, least: int, most: int) -> Interval:
    if kind in (ABS, POWER) and low < 0 < high:
        least = min(least, 0)
    if kind in (SIN, COS):
        # If π's error hides a peak, an end is so near to it that its value is as high.
        peak = PI // 2 * (kind == SIN)
        most = ONE if (high - peak) // (2 * PI) * 2 * PI + peak >= low else most
        least = -ONE if (high - peak - PI) // (2 * PI) * 2 * PI + peak + PI >= low else least
    return (max(least, -ONE), min(most, ONE)) if kind in (SIN, COS, TANH) else (least, most)


def _less_line(ends: Interval, rise: int, x: int) -> Interval:
    return ends[0] - times(rise, x), ends[1] + times(-rise, x)


def _near_tangent(kind: int, low: int, high: int, ends: Interval) -> tuple[int, int, int]:
    """A slope s, and the extremes of f(x) − s·x. The second derivative is minus the function."""
    middle = low + high >> 1
    radius, (rise, steepest) = high - middle, slope(kind, 0.0, middle)
    bend, tilt = times(radius, radius) + 1 >> 1, times(steepest - rise, radius)
    below, above = times(max(ends[1], 0), bend), times(max(-ends[0], 0), bend)
    if 10_000 * radius > ONE and below + above > 2 * (ends[1] - ends[0]):
        return 0, *ends
    least, most = _less_line(value(kind, 0.0, middle), rise, middle)
    return rise, least - below - tilt, most + above + tilt


def _near_chord(
    kind: int, exponent: float, first: tuple[int, Interval], last: tuple[int, Interval]
) -> tuple[int, int, int]:
    """On each side of 0 the function is convex or concave, so between its chord and a tangent."""
    low, high = first[0], last[0]
    size = max(-low, high) if kind in (POWER, LOG) else ONE
    if kind == ABS or 5_000 * (high - low) > size:
        rise = (last[1][0] - first[1][0] << BITS) // (high - low)
    else:
        rise = slope(kind, exponent, low + high >> 1)[0]
    knots = [first, (0, value(kind, exponent, 0)), last] if low < 0 < high else [first, last]
    found = [end for x, ends in knots for end in _less_line(ends, rise, x)]
    for (left, _), (right, _) in pairwise(knots):
        if kind == ABS:
            continue
        if right - left < 2:
            ends = [*value(kind, exponent, left), *value(kind, exponent, right)]
            found += [e for x in (left, right) for e in _less_line((min(ends), max(ends)), rise, x)]
            continue
        x = min(
            max(_touching(kind, exponent, rise / ONE, left / ONE, right / ONE), left + 1), right - 1
        )
        least, most = _less_line(value(kind, exponent, x), rise, x)
        tilts = [(s - rise) * (end - x) for s in slope(kind, exponent, x) for end in (left, right)]
        found += [least + (min(tilts) >> BITS), most + (max(tilts) >> BITS) + 1]
    return rise, min(found), max(found)


def _touching(kind: int, exponent: float, rise: float, left: float, right: float) -> int:
    """About where the function has this slope. Any point would do."""
    if kind == POWER and exponent == 2:
        return fixed(rise / 2)
    quarter = (right - left) / 4
    rises = rough_slope(kind, exponent, right - quarter) > rough_slope(
        kind, exponent, left + quarter
    )
    for _ in range(40):
        middle = (left + right) / 2
        is_past = (rough_slope(kind, exponent, middle) > rise) == rises
        left, right = (left, middle) if is_past else (middle, right)
    return fixed((left + right) / 2)


def with_generators(forms: list[Form], width: int) -> list[Form]:
    """Each error becomes a generator of its own, after the first `width` terms."""
    return [
        Form(
            terms + [0] * (width - len(terms) + i) + [error] + [0] * (len(forms) - 1 - i),
            0,
            low,
            high,
        )
        for i, (terms, error, low, high) in enumerate(forms)
    ]
