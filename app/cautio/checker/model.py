"""What blends of transitions prove about an affine model of the successor or the reward."""

from dataclasses import dataclass
from fractions import Fraction

from cautio.checker.enclosure import Enclosure, Error, Sizes, Vector, tightened
from cautio.checker.exact import Point, above, dot, norm_above, root_above, wholes
from cautio.checker.question import Question, Rule, Transition
from cautio.checker.reading import Json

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


def frame_of(enclosure: Enclosure, given: Json | None) -> Frame:
    d, radius = len(enclosure.centre), enclosure.sizes[-1]
    if given is None:
        return Frame(enclosure.centre, [], [], radius)
    entries, denominator = wholes([x for row in given.matrix(d, d) for x in row])
    columns, one = [entries[i::d] for i in range(d)], denominator**2
    skew = sum(
        (dot(p, q) - one * (i == j)) ** 2
        for i, p in enumerate(columns)
        for j, q in enumerate(columns)
    )
    given.require(skew <= (SKEW * one) ** 2, "are not orthonormal")
    axes, whole = (
        [(entries[j * d : (j + 1) * d], denominator) for j in range(d)],
        Error(enclosure.sizes),
    )
    extents = [above(min(enclosure.carried_reach(axis), whole.reach(axis))) for axis in axes]
    return Frame(
        enclosure.centre, axes, extents, min(radius, above(norm_above(extents) * (1 + SKEW)))
    )


def read_model(question: Question, t: int, frame: Frame, model: Json, is_reward: bool) -> Model:
    rules, radius = question.rules_at(t), frame.radius
    limits = [rules.reward] * 2 if is_reward else [*rules.coordinates, rules.dynamics]
    centre = model.only("centre", "blends", "jacobian")["centre"].vector(len(limits) - 1)
    by_target: list[list[tuple[list[Fraction], Sizes]]] = [[] for _ in range(len(frame.axes) + 1)]
    for blend in model["blends"]:
        question.tick()
        blend.only("transitions", "weights", "axis")
        j = blend["axis"].index(len(frame.axes)) if "axis" in blend else -1
        axis = frame.axes[j] if j >= 0 else None
        by_target[j].append(_blend(question, t, frame.centre, axis, blend, limits, is_reward))
    value = _sizes_about(model, [*map(Fraction, centre)], by_target[-1])
    flat = tightened(
        [v + rule.slope * radius + rule.disturbance for v, rule in zip(value, limits, strict=True)]
    )
    if "jacobian" not in model:
        return Model(centre, [], flat, flat)

    model.require(len(frame.axes) > 0, "has a jacobian, but its step has no axes")
    jacobian = model["jacobian"].matrix(len(centre), question.dimension)
    rows = [wholes(row) for row in jacobian]
    doubts = [
        _sizes_about(model, [Fraction(dot(row, u), under * below) for row, under in rows], blends)
        for (u, below), blends in zip(frame.axes, by_target, strict=False)
    ]
    size, error = norm_above(Fraction(x) for row in jacobian for x in row), []
    for o, rule in enumerate(limits):
        own = [sizes[o] for sizes in doubts]
        along = sum((d * extent for d, extent in zip(own, frame.extents, strict=True)), Fraction(0))
        along = min(along, norm_above(own) * radius * (1 + SKEW))
        skewed, bent = SKEW * (rule.slope + size) * radius, rule.bend / 2 * radius**2
        error.append(value[o] + along + skewed + bent + rule.disturbance)
    return Model(centre, jacobian, tightened(error), flat)


def _blend(
    question: Question,
    t: int,
    centre: Point,
    axis: Vector | None,
    blend: Json,
    limits: list[Rule],
    is_reward: bool,
) -> tuple[list[Fraction], Sizes]:
    """The weighted outputs, and how far from them the value, or a derivative, can be."""
    cited: list[Transition] = [question.cited(index, t) for index in blend["transitions"]]
    blend.require(len(cited) > 0, "has no transitions")
    weights, one = wholes(blend["weights"].vector(len(cited) - 1))
    weights.insert(0, (0 if axis else one) - sum(weights))
    sizes, step = [abs(w) for w in weights], question.grid.denominator
    offsets = [[x - z for x, z in zip(row.state, centre, strict=True)] for row in cited]
    by_coordinate = list(zip(*offsets, strict=True))

    target, under = axis or ([0] * len(centre), 1)
    missed = [
        dot(weights, x) * under - u * one * step for x, u in zip(by_coordinate, target, strict=True)
    ]
    miss, mass = (
        root_above(dot(missed, missed), (one * step * under) ** 2),
        Fraction(sum(sizes), one),
    )
    spread = Fraction(dot(sizes, [dot(x, x) for x in offsets]), one * step**2)
    if not axis:
        lean = [dot(sizes, x) for x in by_coordinate]
        spread -= Fraction(dot(lean, lean), one * step**2 * (sum(sizes) + one))
    spread = above(spread)
    errors = {
        rule: rule.slope * miss
        + rule.noise * mass
        + (rule.bend * spread / 2 if len(cited) > 1 else 0)
        for rule in set(limits)
    }
    if is_reward:
        rewards, under = wholes([row.reward for row in cited])
        means = [Fraction(dot(weights, rewards), one * under)]
    else:
        successors = zip(*(row.next_state for row in cited), strict=True)
        means = [Fraction(dot(weights, y), one * step) for y in successors]
    return means, [errors[rule] for rule in limits]


def _sizes_about(
    model: Json, centre: list[Fraction], blends: list[tuple[list[Fraction], Sizes]]
) -> Sizes:
    model.require(len(blends) > 0, "lacks a blend for its value or for an axis")
    sizes = []
    for o, middle in enumerate(centre):
        low = max(means[o] - errors[o] for means, errors in blends)
        high = min(means[o] + errors[o] for means, errors in blends)
        model.require(low <= high, "shows that no system fits the data and the assumptions")
        sizes.append(max(high - middle, middle - low))
    radius = min(
        norm_above(mean - middle for mean, middle in zip(means, centre, strict=True)) + errors[-1]
        for means, errors in blends
    )
    return tightened([*sizes, radius])
