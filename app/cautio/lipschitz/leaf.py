"""Proofs by weighted rules over a box, and what they prove once rounding is accounted for.

Any weights give a true bound: the return plus the weighted rules is a quadratic that separates by
step and coordinate, and the bound is its minimum over the box. docs/certificates.md derives it.
"""

import math
from typing import NamedTuple

import numpy as np

from cautio.data.tree import HIGH, LOW
from cautio.lipschitz.chain import ENCLOSURE, ROW, Chain, centre_of
from cautio.lipschitz.known import is_known, known_gradient, known_value, least_bend
from cautio.lipschitz.problem import (
    EPS_F,
    EPS_R,
    L_F,
    L_R,
    Problem,
    constant_at,
    fixed_steps,
    reward_of,
)
from cautio.numerics.arrays import ROUNDOFF, TINY, Floats, Ints
from cautio.numerics.jit import inline, inner, routine

# Columns of `Cuts.rules`. SOURCE is a table row, or for a REPEAT a later step.
KIND, STEP, SOURCE = range(3)
# A REPEAT is the rule between two steps that take the same action. START is the initial ball.
# An ANCHOR's DISTANCE is coordinate SOURCE of the point where a known reward's tangent is taken.
REWARD, DYNAMICS, REPEAT, START, ANCHOR = range(5)
# Columns of `Cuts.numbers`. DISTANCE is where the square root is replaced by its tangent.
WEIGHT, DISTANCE = range(2)

# Keeps distances finite when they are measured in units of a box.
_NARROWEST = 1e-60


class Cuts(NamedTuple):
    rules: Ints
    numbers: Floats


class _Quadratic(NamedTuple):
    """Σ_t curvature[t]·‖z_t‖² − 2·moments[t]·z_t + totals[0], with z_t = x_t − box[t, LOW]."""

    box: Floats
    curvature: Floats
    moments: Floats
    totals: Floats  # the constant, and the sum of all magnitudes, which limits the rounding error


@routine
def root_box(problem: Problem, chain: Chain) -> Floats:
    """Step × (LOW, HIGH) × coordinate: a box around each step's smallest ball."""
    box = np.empty((len(chain.picks), 2, len(problem.start)))
    for t in range(len(box)):
        ball = chain.picks[t, ENCLOSURE]
        for i, centre in enumerate(centre_of(problem, chain.balls[ball, ROW])):
            radius = 0.0
            if t >= fixed_steps(problem):
                radius = max(chain.radii[ball], _NARROWEST)
                # Each corner is one rounded sum.
                radius += 4 * ROUNDOFF * (radius + abs(centre))
            box[t, LOW, i], box[t, HIGH, i] = centre - radius, centre + radius
    return box


@routine
def centres_of(box: Floats) -> Floats:
    centres = np.empty((len(box), box.shape[2]))
    for t in range(len(box)):
        for i in range(box.shape[2]):
            centres[t, i] = 0.5 * (box[t, LOW, i] + box[t, HIGH, i])
    return centres


@routine
def proved_value(problem: Problem, box: Floats, cuts: Cuts, with_rewards: bool) -> float:
    """What the cuts prove, rounded down. Without rewards, above 0 proves the box empty."""
    horizon, d = len(box), len(problem.start)
    form = _Quadratic(box, np.zeros(horizon), np.zeros((horizon, d)), np.zeros(2))
    reward_weights, counts = np.zeros(horizon), np.zeros(horizon + 1)
    anchors = np.zeros((horizon, d))
    for j in range(len(cuts.rules)):
        kind, t, source = cuts.rules[j, KIND], cuts.rules[j, STEP], cuts.rules[j, SOURCE]
        if cuts.numbers[j, WEIGHT] > 0.0:
            counts[t] += 2.0 if kind == REPEAT else 1.0
            counts[t + 1] += 1.0
            if kind == REWARD:
                reward_weights[t] += cuts.numbers[j, WEIGHT]
            elif kind == ANCHOR:
                anchors[t, source], reward_weights[t] = cuts.numbers[j, DISTANCE], 1.0
            elif kind == REPEAT:
                counts[source] += 1.0
                counts[source + 1] += 1.0
    constant, most_terms = 0.0, 0.0
    for t in range(horizon):
        if with_rewards and not reward_weights[t] > 0.0:
            return -math.inf
        # Summing by step keeps the error linear in the horizon, not in the number of cuts.
        share = 0.0
        if with_rewards:
            share = problem.discount**t / reward_weights[t]
        _add_step(problem, form, cuts, t, share)
        if with_rewards and is_known(problem):
            _add_tangent(problem, form, t, anchors[t], share)
        constant, form.totals[0] = constant + form.totals[0], 0.0
        most_terms = max(most_terms, counts[t])
    value = constant + _minimum(form)
    # The longest run of operations behind any term: up to three additions for each cut of its step,
    # three for each step (its discount, its constant and its minimum), two sums over coordinates,
    # and 24 to form the term. Each errs by a roundoff of the total magnitude at most.
    operations = 3 * most_terms + 3 * horizon + 2 * d + 24
    value -= operations * ROUNDOFF * form.totals[1] + TINY
    return value if math.isfinite(value) else -math.inf


@inner
def _add_step(problem: Problem, form: _Quadratic, cuts: Cuts, t: int, share: float) -> None:
    table, d = problem.tree.table, len(problem.start)
    l_f, eps_f = constant_at(problem, t, L_F), constant_at(problem, t, EPS_F)
    l_r, eps_r = constant_at(problem, t, L_R), constant_at(problem, t, EPS_R)
    for j in range(len(cuts.rules)):
        weight, a = cuts.numbers[j, WEIGHT], cuts.numbers[j, DISTANCE]
        if cuts.rules[j, STEP] != t or not weight > 0.0:
            continue
        kind, source = cuts.rules[j, KIND], cuts.rules[j, SOURCE]
        if kind == REWARD:
            weight *= share
            _add_constant(form, weight * reward_of(problem, source))
            _add_constant(form, -weight * (eps_r + 0.5 * l_r * a))
            _add_term(form, t, -0.5 * l_r / a * weight, table[source, :d], table[source, :d])
        elif kind == DYNAMICS:
            radius, successor = l_f * a + eps_f, table[source, d : 2 * d]
            _add_constant(form, -eps_f * radius * weight)
            _add_term(form, t, -l_f * (radius / a) * weight, table[source, :d], table[source, :d])
            _add_term(form, t + 1, weight, successor, successor)
        elif kind == REPEAT:
            _add_separation(form, t + 1, source + 1, weight)
            _add_separation(form, t, source, -l_f * l_f * weight)
        elif kind == START:
            _add_constant(form, -weight * problem.radius * problem.radius)
            _add_term(form, 0, weight, problem.start, problem.start)


@inner
def _add_tangent(problem: Problem, form: _Quadratic, t: int, anchor: Floats, share: float) -> None:
    action = problem.actions[t]
    value, error = known_value(problem, action, anchor)
    _add_constant(form, share * value)
    for i in range(len(anchor)):
        gradient, doubt = known_gradient(problem, action, anchor, i)
        corner = form.box[t, LOW, i] - anchor[i]
        reach = abs(corner) + (form.box[t, HIGH, i] - form.box[t, LOW, i])
        form.moments[t, i] -= 0.5 * share * gradient
        form.totals[0] += share * gradient * corner
        form.totals[1] += share * abs(gradient) * reach
        error += doubt * reach
    _add_constant(form, -share * (error + constant_at(problem, t, EPS_R)))
    _add_term(form, t, share * least_bend(problem, action), anchor, anchor)


@inline
def _add_constant(form: _Quadratic, value: float) -> None:
    form.totals[0] += value
    form.totals[1] += abs(value)


@inner
def _add_term(form: _Quadratic, t: int, weight: float, low: Floats, high: Floats) -> None:
    """Add weight·‖x_t − p‖², where p is the middle of [low, high]."""
    squared, magnitude = 0.0, TINY * TINY
    for i in range(len(low)):
        corner, half = low[i] - form.box[t, LOW, i], 0.5 * (high[i] - low[i])
        form.moments[t, i] += weight * (corner + half)
        squared += (corner + half) ** 2
        magnitude += (abs(corner) + half + (form.box[t, HIGH, i] - form.box[t, LOW, i])) ** 2
    form.curvature[t] += weight
    form.totals[0] += weight * squared
    form.totals[1] += (abs(weight) + TINY * TINY) * magnitude


@inner
def _add_separation(form: _Quadratic, a: int, b: int, weight: float) -> None:
    """Add a separable function that is at most weight·‖x_a − x_b‖² on the box."""
    box = form.box
    _add_term(form, a, weight, box[b, LOW], box[b, HIGH])
    _add_term(form, b, weight, box[a, LOW], box[a, HIGH])
    _add_constant(form, separation_constant(box, a, b, weight))


@inner
def separation_constant(box: Floats, a: int, b: int, weight: float) -> float:
    """‖x_a − x_b‖² is ‖x_a − c_b‖² + ‖x_b − c_a‖² − ‖c_a − c_b‖² − 2(x_a − c_a)·(x_b − c_b).

    This is the least that weight times the last two terms can be, c being the box's centres.
    """
    apart, cross = 0.0, 0.0
    for i in range(box.shape[2]):
        width_a, width_b = box[a, HIGH, i] - box[a, LOW, i], box[b, HIGH, i] - box[b, LOW, i]
        apart += (box[a, LOW, i] - box[b, LOW, i] + 0.5 * (width_a - width_b)) ** 2
        cross += 0.5 * width_a * width_b
    return -weight * apart - abs(weight) * cross


@inner
def _minimum(form: _Quadratic) -> float:
    total = 0.0
    for t in range(len(form.box)):
        curvature, least = form.curvature[t], 0.0
        for i in range(form.box.shape[2]):
            width, moment = form.box[t, HIGH, i] - form.box[t, LOW, i], form.moments[t, i]
            if 0.0 < moment < curvature * width:
                least -= moment * (moment / curvature)
            else:
                least += min((curvature * width - 2.0 * moment) * width, 0.0)
        total += least
    return total


@routine
def concavity(problem: Problem, cuts: Cuts) -> Floats:
    """For each step, the return that the relaxation gives up for a unit of height σ."""
    strengths = np.zeros(len(problem.actions))
    for j in range(len(cuts.rules)):
        kind, t, weight = cuts.rules[j, KIND], cuts.rules[j, STEP], cuts.numbers[j, WEIGHT]
        a, l_f = cuts.numbers[j, DISTANCE], constant_at(problem, t, L_F)
        if kind == REWARD:
            strengths[t] += 0.5 * weight * constant_at(problem, t, L_R) / a
        elif kind == DYNAMICS:
            strengths[t] += weight * l_f * (l_f + constant_at(problem, t, EPS_F) / a)
        elif kind == ANCHOR and cuts.rules[j, SOURCE] == 0:
            strengths[t] += problem.discount**t * max(-least_bend(problem, problem.actions[t]), 0.0)
        elif kind == REPEAT:
            strengths[t] += weight * l_f * l_f
            strengths[cuts.rules[j, SOURCE]] += weight * l_f * l_f
    return strengths
