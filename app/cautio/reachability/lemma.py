"""Lemmas: an interval for each Taylor coefficient of one output at one centre, proved from rows.

For a row at the offset a from the centre, |y − Σ θ_t·a^t| ≤ noise + Σ_m A_m·|a|^m / m!. Weights
that nearly isolate a coefficient then limit it. What they miss is absorbed by a contraction.
"""

import math
from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import ROUNDOFF, Floats, Ints
from cautio.numerics.jit import inner, kernel, routine
from cautio.reachability.monomials import Expansion
from cautio.reachability.neighbours import offset
from cautio.reachability.polytope import (
    ERROR,
    INFEASIBLE,
    OPTIMAL,
    PLACE,
    VALUE,
    VERTEX,
    Polytope,
    choose_basis,
    find_vertex,
    invert,
    maximise,
    polytope_of,
)

PROVED, CONTRADICTED, UNDETERMINED = range(3)
# Rows of `Proof.coefficients`, and of `frame`.
FIT, ABOVE, BELOW = range(3)
CENTRE, REACH, PERIOD, ROUNDING, FLOOR, CEILING = range(6)

# A checker widens each row's error by 2⁻⁸. Half of that lets a fit that is found here pass there.
_SOLVER_ROOM, _PROOF_ROOM = 1 + 2.0**-9, 1 + 2.0**-8 + 2.0**-10
# A coefficient gets a program of its own while it causes this share of a model's error.
_WORTH_SOLVING = 0.04
_FEW_TERMS = 12


class Rows(NamedTuple):
    """One output of a log."""

    points: Floats
    values: Floats
    own: int  # the periodic variable that it is the successor of, or −1
    noise: float


class Proof(NamedTuple):
    """If it is contradicted, `bases[0]` has the rows. If undetermined, `term` is the cause."""

    status: int
    term: int
    coefficients: Floats  # a fit to the rows, and how far each coefficient may be above and below
    bases: Ints  # rows of the log, or −1 − j for the declared limit on coefficient j
    choices: Ints  # side × coefficient: its basis
    weights: Floats  # side × coefficient × position in that basis


@routine
def _terms(
    rows: Rows, pool: Ints, frame: Floats, tree: Ints, expansion: Expansion
) -> tuple[Floats, Floats]:
    """The columns of a polytope, and by how much rounded variables can move each term."""
    (_, n), size = frame.shape, len(expansion.unknown)
    offsets, places, values = np.empty((n, len(pool))), np.empty(len(pool)), np.empty(len(pool))
    count = 0
    for row in pool:
        is_usable, values[count], places[count] = True, rows.values[row], row
        for j in range(n):
            point, period = rows.points[row, j], frame[PERIOD, j]
            offsets[j, count] = own = offset(point, frame[CENTRE, j], period)
            if period > 0.0:
                # Opposite the centre, a checker might take the other copy.
                is_usable &= abs(own) < 0.499999 * period
                is_usable &= frame[FLOOR, j] <= frame[CENTRE, j] + own <= frame[CEILING, j]
                if j == rows.own:
                    values[count] += period * np.rint((frame[CENTRE, j] + own - point) / period)
        count += is_usable
    limited = 0
    for prior in expansion.priors:
        limited += prior < math.inf
    columns, moved = np.zeros((size + 3, count + limited)), np.zeros((len(tree), count))
    powers = np.ones((len(tree), count))
    for k in range(count):
        columns[VALUE, k], columns[ERROR, k], columns[PLACE, k] = values[k], rows.noise, places[k]
    for t in range(1, len(tree)):
        parent, j, limit = tree[t, 0], tree[t, 1], expansion.remainder[t]
        rounding = frame[ROUNDING, j]
        # Terms are in order of degree, so one past the last unknown is no parent that matters.
        if limit == 0.0 and parent > 0 and t > expansion.unknown[-1] and tree[-1, 0] < t:
            continue
        for k in range(count):
            powers[t, k] = powers[parent, k] * offsets[j, k]
            moved[t, k] = moved[parent, k] * (abs(offsets[j, k]) + rounding)
            moved[t, k] += abs(powers[parent, k]) * rounding
        for k in range(count if limit else 0):
            columns[ERROR, k] += limit * (abs(powers[t, k]) + moved[t, k])
    extra = count
    for i, t in enumerate(expansion.unknown):
        for k in range(count):
            columns[i, k] = powers[t, k]
        if expansion.priors[i] < math.inf:
            columns[i, extra], columns[ERROR, extra] = 1.0, expansion.priors[i]
            columns[PLACE, extra] = -1 - i
            extra += 1
    return columns, moved


class _Problem(NamedTuple):
    """`plain` keeps the columns as they were made. The polytope's PLACE points into it."""

    polytope: Polytope
    plain: Floats
    moved: Floats
    unknown: Ints
    origin: Floats  # the polytope's values are what this fit leaves


@routine
def _move_to_vertex(problem: _Problem, caution: float) -> None:
    """Take the vertex as the origin, and its slopes for the effect of rounded variables."""
    polytope, plain, origin = problem.polytope, problem.plain, problem.origin
    count = plain.shape[1]
    values, errors = np.empty(count), np.empty(count)
    for k in range(count):
        values[k], errors[k] = plain[VALUE, k], plain[ERROR, k]
    for i, t in enumerate(problem.unknown):
        origin[i] += polytope.vectors[VERTEX, i]
        fit, size = origin[i], caution * abs(origin[i])
        for k in range(count):
            values[k] -= fit * plain[i, k]
        for k in range(problem.moved.shape[1]):
            errors[k] += size * problem.moved[t, k]
    for k in range(count):
        place = int(polytope.columns[PLACE, k])
        polytope.columns[VALUE, k] = values[place]
        polytope.columns[ERROR, k] = _SOLVER_ROOM * errors[place]


@routine
def _failure(problem: _Problem, status: int, term: int, refuted: int) -> Proof:
    polytope, size = problem.polytope, len(problem.unknown)
    rows = np.zeros((1, size + 1), np.int64)
    for p in range(size + 1 if refuted >= 0 else 0):
        place = polytope.columns[PLACE, polytope.basis[p - 1] if p else refuted]
        rows[0, p] = int(problem.plain[PLACE, int(place)])
    return Proof(status, term, np.empty((0, 0)), rows, rows, np.empty((0, 0, 0)))


@kernel
def prove_lemma(
    rows: Rows, pool: Ints, frame: Floats, tree: Ints, expansion: Expansion, only_fits: bool
) -> Proof:
    """If it `only_fits`, it stops once some polynomial is seen to fit all the rows."""
    plain, moved = _terms(rows, pool, frame, tree, expansion)
    size, columns = len(expansion.unknown), plain.copy()
    for k in range(columns.shape[1]):
        columns[PLACE, k] = k
    polytope = polytope_of(columns)
    problem = _Problem(polytope, plain, moved, expansion.unknown, np.zeros(size))
    dependent = choose_basis(polytope)
    if dependent >= 0:
        return _failure(problem, UNDETERMINED, dependent, -1)
    invert(polytope)
    find_vertex(polytope)
    # The first slopes are rough, so their effect is overstated until better ones are known.
    _move_to_vertex(problem, 2.0)
    status, refuted = maximise(polytope, 0, 1.0)
    if status == OPTIMAL and only_fits:
        return _failure(problem, PROVED, 0, -1)
    if status == OPTIMAL:
        _move_to_vertex(problem, 1.0)
        return _solved(problem, frame, tree, expansion)
    return _failure(
        problem, CONTRADICTED if status == INFEASIBLE else UNDETERMINED, size - 1, refuted
    )


@routine
def _solved(problem: _Problem, frame: Floats, tree: Ints, expansion: Expansion) -> Proof:
    polytope, size, n = problem.polytope, len(problem.unknown), frame.shape[1]
    reaches = np.ones(len(tree))
    for t in range(1, len(tree)):
        reaches[t] = reaches[tree[t, 0]] * frame[REACH, tree[t, 1]]
    bases, choices = np.empty((2 * size, size), np.int64), np.zeros((2, size), np.int64)
    weights, extremes = np.empty((2, size, size)), np.full((2, size), math.inf)
    is_solved, fit, term, count, vertices = np.zeros(size, np.int64), np.zeros(size), 0, 0, 0
    while term >= 0:
        is_solved[term] = 1
        for side in range(2):
            status, refuted = maximise(polytope, term, 1.0 - 2.0 * side)
            if status == INFEASIBLE:
                return _failure(problem, CONTRADICTED, term, refuted)
            vertices += status == OPTIMAL
            for i in range(size):
                fit[i] += polytope.vectors[VERTEX, i] if status == OPTIMAL else 0.0
                bases[count, i] = int(polytope.columns[PLACE, polytope.basis[i]])
            _keep_better(polytope, count, term, side, is_solved, extremes, choices, weights)
            count += 1
        term, most, total = -1, 0.0, 0.0
        for i, t in enumerate(problem.unknown):
            share = reaches[t] * (extremes[0, i] + extremes[1, i])
            total += share
            # Good slopes let later steps use the same lemma.
            share = math.inf if t <= n and size <= _FEW_TERMS else share
            term, most = (i, share) if share > most and not is_solved[i] else (term, most)
        term = term if most > _WORTH_SOLVING * total else -1
    coefficients = np.zeros((3, size))
    for i in range(size):
        coefficients[FIT, i] = problem.origin[i] + fit[i] / vertices
    proof = Proof(PROVED, 0, coefficients, bases[:count], choices, weights)
    failed = _certify(problem, proof, _shortened(weights))
    failed = _certify(problem, proof, weights) if failed >= 0 else failed
    if failed >= 0:
        return _failure(problem, UNDETERMINED, failed, -1)
    for b in range(count):
        for p in range(size):
            bases[b, p] = int(problem.plain[PLACE, bases[b, p]])
    return proof


@inner
def _keep_better(
    polytope: Polytope,
    basis: int,
    term: int,
    side: int,
    is_solved: Ints,
    extremes: Floats,
    choices: Ints,
    weights: Floats,
) -> None:
    """A coefficient with no program of its own takes one basis for both of its sides."""
    size = len(is_solved)
    for i in range(size):
        level = width = 0.0
        for p in range(size):
            level += polytope.inverse[p, i] * polytope.columns[VALUE, polytope.basis[p]]
            width += abs(polytope.inverse[p, i]) * polytope.columns[ERROR, polytope.basis[p]]
        is_narrower = basis == 0 or (
            not is_solved[i] and 2 * width < extremes[0, i] + extremes[1, i]
        )
        for own in range(2):
            if is_narrower or (i == term and own == side):
                extremes[own, i], choices[own, i] = width + (1.0 - 2.0 * own) * level, basis
                for p in range(size):
                    weights[own, i, p] = polytope.inverse[p, i]


@routine
def _shortened(weights: Floats) -> Floats:
    """To seven digits, which keeps certificates short."""
    found = weights.copy()
    for side in range(2):
        for i in range(weights.shape[1]):
            for p in range(weights.shape[2]):
                weight = weights[side, i, p]
                places = 6.0 - np.floor(math.log10(abs(weight))) if weight != 0.0 else 0.0
                unit = 10.0 ** abs(places)
                short = (
                    np.rint(weight * unit) / unit if places > 0 else np.rint(weight / unit) * unit
                )
                found[side, i, p] = short if abs(places) <= 22 else weight
    return found


@routine
def _certify(problem: _Problem, proof: Proof, weights: Floats) -> int:
    """Set the intervals that these weights prove. Returns a coefficient that has none, or −1.

    With δ = θ − fit, each side has ±δ_i ≤ level + Σ_j leak_j·|δ_j|. If some D has
    level + leak·D ≤ D and leak·D < D, then |δ| ≤ D, since the largest |δ_i| / D_i cannot pass 1.
    """
    plain, size, fit = problem.plain, len(problem.unknown), proof.coefficients[FIT]
    # A sum of `size` products, of terms that took a rounding for each offset and each factor.
    rounding, logged = 2 * (size + 16) * ROUNDOFF, problem.moved.shape[1]
    levels, leaks = np.zeros((2, size)), np.zeros((2, size, size))
    terms, doubts = np.empty((size, size)), np.empty((size, size))
    residuals, errors, sums = np.empty(size), np.empty(size), np.empty(size)
    for b in range(len(proof.bases)):
        for p in range(size):
            k = proof.bases[b, p]
            residuals[p], errors[p], bulk = plain[VALUE, k], plain[ERROR, k], abs(plain[VALUE, k])
            for j, t in enumerate(problem.unknown):
                moved = problem.moved[t, k] if k < logged else 0.0
                terms[p, j] = plain[j, k]
                doubts[p, j] = _PROOF_ROOM * moved + rounding * abs(plain[j, k])
                residuals[p] -= fit[j] * plain[j, k]
                errors[p], bulk = errors[p] + abs(fit[j]) * moved, bulk + abs(fit[j] * plain[j, k])
            errors[p] = _PROOF_ROOM * errors[p] + rounding * (bulk + abs(residuals[p]))
        for side in range(2):
            for i in range(size):
                if proof.choices[side, i] != b:
                    continue
                for j in range(size):
                    sums[j] = -1.0 if j == i else 0.0
                for p in range(size):
                    weight = weights[side, i, p]
                    levels[side, i] += (1 - 2 * side) * weight * residuals[p] + abs(
                        weight
                    ) * errors[p]
                    for j in range(size):
                        sums[j] += weight * terms[p, j]
                        leaks[side, i, j] += abs(weight) * doubts[p, j]
                for j in range(size):
                    leaks[side, i, j] += abs(sums[j])
    failed = _contract(levels, leaks, proof.coefficients, weights is proof.weights)
    for side in range(2 if failed < 0 else 0):
        for i in range(size):
            for p in range(size):
                proof.weights[side, i, p] = weights[side, i, p]
    return failed


@routine
def _contract(levels: Floats, leaks: Floats, coefficients: Floats, is_last_try: bool) -> int:
    """Iterate D = level + leak·D, with room, until it holds."""
    size, failed = levels.shape[1], 0
    sides, sizes = np.zeros((2, size)), np.zeros(size)
    for attempt in range(60):
        failed, room = -1, 1.001 if attempt < 6 else 1.05
        for i in range(size):
            for side in range(2):
                leaked = 0.0
                for j in range(size):
                    leaked += leaks[side, i, j] * sizes[j]
                sides[side, i] = (max(levels[side, i], 0.0) + leaked) * (1 + 1e-9)
                is_held = (
                    sides[side, i] <= coefficients[ABOVE + side, i] and leaked < 0.99 * sizes[i]
                )
                failed = failed if is_held and attempt > 0 else i
        if failed < 0:
            break
        for i in range(size):
            sizes[i] = room * max(sides[0, i], sides[1, i])
            for side in range(2):
                coefficients[ABOVE + side, i] = room * sides[side, i]
    # Short weights must not cost more than a little width.
    wanted = max(levels[0, 0], 0.0) + max(levels[1, 0], 0.0)
    is_loose = coefficients[ABOVE, 0] + coefficients[BELOW, 0] > 1.02 * wanted
    return 0 if failed < 0 and is_loose and not is_last_try else failed
