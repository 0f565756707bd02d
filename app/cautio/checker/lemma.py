"""A lemma: intervals for the Taylor coefficients of one output at one centre."""

from operator import mul
from typing import NamedTuple

from cautio.checker.affine import Form, narrowed
from cautio.checker.elementary import BITS, Interval, fixed, require_finite
from cautio.checker.exact import dot, wholes
from cautio.checker.plant import Label, Output, Plant, Row, nearest_turn
from cautio.checker.reading import Json

# Offsets are cut to this many bits below their own rounding, which keeps their powers short.
_FINER_BITS = 40


class Lemma(NamedTuple):
    """It holds on `domain`. Each term's coefficient is within its radius of its middle."""

    label: Label
    number: int
    output: Output
    centre: list[int]
    domain: list[Interval]
    middles: list[int]
    radii: list[int]


class _Inequality(NamedTuple):
    """|residual − terms·δ| ≤ allowed, where δ is the true coefficients less the fit.

    Of what is allowed, `leak` rests on δ being within the stated intervals.
    """

    terms: list[int]
    residual: int
    allowed: int
    leak: int


def powers(tree: list[tuple[int, int]], values: list[int]) -> list[int]:
    found = [1]
    for parent, j in tree:
        found.append(found[parent] * values[j])
    return found


def read_lemma(plant: Plant, stated: Json) -> Lemma:
    stated.only("action", "of", "centre", "fit", "above", "below", "bases")
    label, number = plant.label(stated), plant.output(stated["of"])
    is_assumed = label in plant.modes and number in plant.modes[label].outputs
    stated.require(is_assumed, "is of an output about which nothing is assumed")
    output, domain = plant.modes[label].outputs[number], [*plant.domain]
    centre = [*map(fixed, stated["centre"].vector(len(domain)))]
    for j, (start, period) in plant.branches.items() if number == plant.states else ():
        # A reward is smooth only between cuts.
        start += (centre[j] - start) // period * period
        domain[j] = max(domain[j][0], start), min(domain[j][1], start + period)
    stated["centre"].require(_holds(domain, centre), "is outside the region")
    size = len(output.priors)
    fit, above, below = (
        [*map(fixed, stated[name].vector(size))] for name in ("fit", "above", "below")
    )
    stated.require(min(above + below) >= 0, "has a fit outside its own intervals")
    require_finite(*centre, *fit, *above, *below)
    middles = [x + (up - down >> 1) for x, up, down in zip(fit, above, below, strict=True)]
    radii = [(up + down >> 1) + 1 for up, down in zip(above, below, strict=True)]
    middles += [0] * len(output.remainder)
    lemma = Lemma(label, number, output, centre, domain, middles, radii + output.remainder)
    _Proof(plant, lemma, fit, above, below).check(stated["bases"])
    return lemma


def _holds(box: list[Interval], point: list[int]) -> bool:
    return all(low <= x <= high for x, (low, high) in zip(point, box, strict=True))


class _Proof:
    """Variable j counts in units of 2^cuts[j], and all values in units of 2^−finest."""

    def __init__(
        self, plant: Plant, lemma: Lemma, fit: list[int], above: list[int], below: list[int]
    ) -> None:
        self.plant, self.lemma, self.sides = plant, lemma, (above, below)
        self.cuts = [min(max(x.bit_length() - _FINER_BITS, 0), BITS) for x in plant.rounding]
        self.rounding = [(x >> cut) + 2 for x, cut in zip(plant.rounding, self.cuts, strict=True)]
        self.shifts = [0]
        for parent, j in lemma.output.tree:
            self.shifts.append(self.shifts[parent] + BITS - self.cuts[j])
        self.finest = max(self.shifts)
        self.fit, self.sizes = self._scaled(fit), self._scaled([*map(max, above, below)])
        self.slopes = [*map(abs, self.fit)]
        self.remainder = self._scaled([0] * len(fit) + lemma.output.remainder)
        self.known: dict[int, _Inequality] = {}

    def _scaled(self, coefficients: list[int]) -> list[int]:
        return [
            x << self.finest - shift for x, shift in zip(coefficients, self.shifts, strict=False)
        ]

    def check(self, bases: Json) -> None:
        size, proved = len(self.fit), set[tuple[int, int]]()
        for basis in bases:
            rows = [
                self._inequality(index) for index in basis.only("rows", "terms", "weights")["rows"]
            ]
            basis.require(len(rows) == size, f"does not have {size} rows")
            terms, residuals, allowed, leaks = zip(*rows, strict=True)
            columns = [*zip(*terms, strict=True)]
            listed = basis["weights"].matrix(basis["terms"].length(), size)
            for term, stated in zip(basis["terms"], listed, strict=True):
                self.plant.tick()
                i, (weights, one) = term.index(size), wholes(stated)
                misses, masses = [dot(weights, column) for column in columns], [*map(abs, weights)]
                misses[i] -= one << self.shifts[i]
                missed, level = sum(map(mul, map(abs, misses), self.sizes)), dot(weights, residuals)
                limits = [side[i] * one << self.finest for side in self.sides]
                if missed + dot(masses, leaks) < max(limits):
                    error = missed + dot(masses, allowed)
                    proved |= {(i, s) for s in (0, 1) if (1 - 2 * s) * level + error <= limits[s]}
        bases.require(len(proved) == 2 * size, "do not prove the intervals of their lemma")

    def _inequality(self, index: Json) -> _Inequality:
        """A negative index, −1 − i, is the declared limit on coefficient i."""
        if type(index.value) is not int or index.value not in self.known:
            is_prior = type(index.value) is int and index.value < 0
            row = None if is_prior else self.plant.rows[index.index(len(self.plant.rows))]
            terms, value, allowed, leak = self._of_row(index, row) if row else self._of_prior(index)
            # Wider by 2⁻⁸, so that a solver's fit passes. With a fit, no contradiction is in use.
            allowed, leak = allowed + (allowed >> 8), leak + (leak >> 8)
            residual = value - dot(terms, self.fit)
            index.require(abs(residual) <= allowed, "is a row that the lemma's fit does not fit")
            self.known[index.value] = _Inequality(terms, residual, allowed, leak)
        return self.known[index.value]

    def _of_prior(self, index: Json) -> _Inequality:
        i, priors = -1 - index.value, self.lemma.output.priors
        index.require(i < len(priors) and priors[i] is not None, "is no declared limit")
        terms = [(j == i) << self.shifts[i] for j in range(len(priors))]
        return _Inequality(terms, 0, (priors[i] or 0) << self.finest, 0)

    def _of_row(self, index: Json, row: Row) -> _Inequality:
        plant, lemma, point, value = (
            self.plant,
            self.lemma,
            [*row.variables],
            row.outputs[self.lemma.number],
        )
        index.require(row.label == lemma.label, "took another action than its lemma")
        for j, (_, period) in plant.branches.items():
            point[j] += (turn := nearest_turn(lemma.centre[j] - point[j], period))
            value += turn * (j == lemma.number)
            low, high = lemma.domain[j]
            index.require(
                low < point[j] - plant.rounding[j] < point[j] + plant.rounding[j] < high,
                "is at the edge",
            )
        index.require(_holds(lemma.domain, point), "starts outside the region")
        offsets = [x - c >> cut for x, c, cut in zip(point, lemma.centre, self.cuts, strict=True)]
        largest = powers(
            lemma.output.tree, [abs(a) + e for a, e in zip(offsets, self.rounding, strict=True)]
        )
        terms = powers(lemma.output.tree[: len(self.fit) - 1], offsets)
        moved = [most - abs(term) for term, most in zip(terms, largest, strict=False)]
        leak, noise = dot(moved, self.sizes), lemma.output.noise << self.finest
        allowed = noise + dot(largest, self.remainder) + dot(moved, self.slopes) + leak
        return _Inequality(terms, value << self.finest, allowed, leak)


def image(lemma: Lemma, variables: list[Form], turns: dict[int, int]) -> Form:
    """The output on a set, which is first moved back by whole periods."""
    tree, n = lemma.output.tree, len(variables)
    shifts = [x.terms[0] - turns.get(j, 0) - lemma.centre[j] for j, x in enumerate(variables)]
    radii = [max(x.high - x.terms[0], x.terms[0] - x.low) for x in variables]
    # A term of degree k counts in units of 2^(−k·BITS), until it is lifted to the highest degree.
    values, degrees, linear = powers(tree, shifts), [0], [0]
    largest = powers(
        tree, [abs(shift) + radius for shift, radius in zip(shifts, radii, strict=True)]
    )
    for parent, j in tree:
        degrees.append(degrees[parent] + 1)
        linear.append(linear[parent] * abs(shifts[j]) + abs(values[parent]) * radii[j])
    top, level, error = degrees[-1], 0, 0
    pulls, slopes = [0] * len(degrees), [0] * n
    for t in range(len(tree), -1, -1):
        middle, lift = lemma.middles[t], (top - degrees[t]) * BITS
        rest = largest[t] - abs(values[t]) - linear[t]
        level += middle * values[t] << lift
        error += lemma.radii[t] * largest[t] + abs(middle) * rest << lift
        if t and (pull := pulls[t] + (middle << lift)):
            parent, j = tree[t - 1]
            slopes[j] += pull * values[parent]
            pulls[parent] += pull * shifts[j]
    slopes = [slope >> max(top - 1, 0) * BITS for slope in slopes]
    sloped = [(slope, x.terms) for slope, x in zip(slopes, variables, strict=True) if slope]
    terms = [0] * max(len(x.terms) for x in variables)
    for slope, own in sloped:
        terms[: len(own)] = [total + slope * x for total, x in zip(terms, own, strict=False)]
    terms = [(level >> top * BITS) + turns.get(lemma.number, 0), *(x >> BITS for x in terms[1:])]
    # Each slope and each term was truncated.
    carried = sum(abs(s) * x.error + r for s, x, r in zip(slopes, variables, radii, strict=True))
    error = (error >> top * BITS) + (carried >> BITS) + len(terms) + 2 + lemma.output.disturbance
    # The limits are for the true π, and the periods here are off by under 2¹³ units.
    return narrowed(terms, error + (error + sum(map(abs, terms)) + sum(map(abs, slopes)) >> 160))
