"""What blends of transitions prove about an affine model of the successor or the reward."""

import math
from dataclasses import dataclass
from fractions import Fraction
from operator import sub

from cautio.checker.enclosure import Enclosure, Error, Sizes, Vector, tightened
from cautio.checker.exact import Point, above, dot, norm_above, root_above, wholes
from cautio.checker.question import Question, Rule, Transition
from cautio.checker.reading import Json
from cautio.checker.refutation import NO_SYSTEM, require_near_rows, require_smooth

SKEW = Fraction(1, 2**40)


@dataclass(frozen=True)
class Frame:
    """Axes, how far the state can be from the centre along each, and how far in all."""

    centre: Point
    axes: list[Vector]
    extents: list[Fraction]
    radius: Fraction


@dataclass(frozen=True)
class Model:
    """output = centre + jacobian·δ ± error, and output = centre ± flat, at an offset δ."""

    centre: tuple[float, ...]
    jacobian: list[tuple[float, ...]]
    error: Sizes
    flat: Sizes


def frame_of(question: Question, enclosure: Enclosure, given: Json | None) -> Frame:
    d, radius = len(enclosure.centre), enclosure.sizes[-1]
    if given is None:
        return Frame(enclosure.centre, [], [], radius)
    entries, denominator = wholes([x for row in given.matrix(d, d) for x in row])
    columns, one = [entries[i::d] for i in range(d)], denominator**2
    skew = 0
    for i, p in enumerate(columns):
        question.tick()
        skew += sum((dot(p, q) - one * (i == j)) ** 2 for j, q in enumerate(columns))
    given.require(skew <= (SKEW * one) ** 2, "are not orthonormal")
    axes, whole = (
        [(entries[j * d : (j + 1) * d], denominator) for j in range(d)],
        Error(enclosure.sizes),
    )
    extents = [
        above(min(enclosure.carried_reach(axis, question.tick), Fraction(*whole.reach(axis))))
        for axis in axes
    ]
    return Frame(
        enclosure.centre, axes, extents, min(radius, above(norm_above(extents) * (1 + SKEW)))
    )


def read_model(question: Question, t: int, frame: Frame, model: Json, is_reward: bool) -> Model:
    rules, radius = question.rules_at(t), frame.radius
    limits = [rules.reward] * 2 if is_reward else [*rules.coordinates, rules.dynamics]
    centre = model.only("centre", "blends", "jacobian")["centre"].vector(len(limits) - 1)
    by_target: list[list[tuple[Vector, Sizes]]] = [[] for _ in range(len(frame.axes) + 1)]
    for blend in model["blends"]:
        question.tick()
        blend.only("transitions", "weights", "axis")
        j = blend["axis"].index(len(frame.axes)) if "axis" in blend else -1
        axis = frame.axes[j] if j >= 0 else None
        by_target[j].append(_blend(question, t, frame.centre, axis, blend, limits, is_reward))
    value = _sizes_about(model, wholes(centre), by_target[-1])
    cited, state = question.by_action[question.actions[t]], question.grid.doubles(frame.centre)
    require_near_rows(model, cited, state, centre, value, limits, is_reward)
    flat = tightened(
        [v + rule.slope * radius + rule.disturbance for v, rule in zip(value, limits, strict=True)]
    )
    if "jacobian" not in model:
        return Model(centre, [], flat, flat)

    model.require(len(frame.axes) > 0, "has a jacobian, but its step has no axes")
    jacobian = model["jacobian"].matrix(len(centre), question.dimension)
    entries, under = wholes([x for row in jacobian for x in row])
    rows = [entries[i : i + question.dimension] for i in range(0, len(entries), question.dimension)]
    doubts = []
    for (u, below), blends in zip(frame.axes, by_target, strict=False):
        question.tick()
        slopes = [dot(row, u) for row in rows]
        doubts.append(_sizes_about(model, (slopes, under * below), blends))
        # No derivative is steeper than the Lipschitz constant.
        for slope, doubt, rule in zip(slopes, doubts[-1], limits, strict=False):
            is_gentle = Fraction(abs(slope), under * below) - doubt <= rule.slope * (1 + SKEW)
            model.require(is_gentle, NO_SYSTEM)
    size, error = root_above(dot(entries, entries), under**2), []
    (extents, extent_step), skewed_radius = wholes(frame.extents), radius * (1 + SKEW)
    rest = {
        rule: (SKEW * (rule.slope + size) + rule.bend / 2 * radius) * radius + rule.disturbance
        for rule in set(limits)
    }
    for o, rule in enumerate(limits):
        own, step = wholes([sizes[o] for sizes in doubts])
        along = Fraction(dot(own, extents), step * extent_step)
        along = min(along, root_above(dot(own, own), step**2) * skewed_radius)
        error.append(value[o] + along + rest[rule])
    return Model(centre, jacobian, tightened(error), flat)


def _blend(
    question: Question,
    t: int,
    centre: Point,
    axis: Vector | None,
    blend: Json,
    limits: list[Rule],
    is_reward: bool,
) -> tuple[Vector, Sizes]:
    """The weighted outputs, and how far from them the value, or a derivative, can be."""
    cited: list[Transition] = [question.cited(index, t) for index in blend["transitions"]]
    blend.require(len(cited) > 0, "has no transitions")
    weights, one = wholes(blend["weights"].vector(len(cited) - 1))
    weights.insert(0, (0 if axis else one) - sum(weights))
    sizes, step = [abs(w) for w in weights], question.grid.denominator
    offsets = []
    for row in cited:
        question.tick()
        offsets.append([*map(sub, row.state, centre)])
    by_coordinate = list(zip(*offsets, strict=True))

    target, under = axis or ([0] * len(centre), 1)
    missed = [
        dot(weights, x) * under - u * one * step for x, u in zip(by_coordinate, target, strict=True)
    ]
    miss, mass = (
        root_above(dot(missed, missed), (one * step * under) ** 2),
        Fraction(sum(sizes), one),
    )
    spread, divisor = dot(sizes, [dot(x, x) for x in offsets]), 1
    if not axis:
        lean, divisor = [dot(sizes, x) for x in by_coordinate], sum(sizes) + one
        spread = spread * divisor - dot(lean, lean)
    half_spread = above(Fraction(spread, 2 * one * step**2 * divisor))
    errors = {
        rule: rule.slope * miss
        + rule.noise * mass
        + (rule.bend * half_spread if len(cited) > 1 else 0)
        for rule in set(limits)
    }
    if len(cited) > 2:
        require_smooth(blend, cited, weights, limits, is_reward)
    if is_reward:
        rewards, under = wholes([row.reward for row in cited])
        means = [dot(weights, rewards)], one * under
    else:
        successors = zip(*(row.next_state for row in cited), strict=True)
        means = [dot(weights, y) for y in successors], one * step
    return means, [errors[rule] for rule in limits]


def _sizes_about(model: Json, centre: Vector, blends: list[tuple[Vector, Sizes]]) -> Sizes:
    model.require(len(blends) > 0, "lacks a blend for its value or for an axis")
    vectors = [centre, *(v for means, errors in blends for v in (means, wholes(errors)))]
    common = math.lcm(*[under for _, under in vectors])
    middle, *rest = ([x * (common // under) for x in numbers] for numbers, under in vectors)
    found = [([*map(sub, m, middle)], e) for m, e in zip(rest[::2], rest[1::2], strict=True)]
    sizes = []
    for o in range(len(middle)):
        low = max([offsets[o] - errors[o] for offsets, errors in found])
        high = min([offsets[o] + errors[o] for offsets, errors in found])
        model.require(low <= high, NO_SYSTEM)
        sizes.append(Fraction(max(high, -low), common))
    radius = min(
        root_above(dot(offsets, offsets), common**2) + errors[-1]
        for (offsets, _), (_, errors) in zip(found, blends, strict=True)
    )
    return tightened([*sizes, radius])
