"""A zonotope proof: the tube is followed again in whole numbers, with the stated lemmas."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import product
from typing import NamedTuple

from cautio.checker.affine import Arithmetic, Form, between, combined, constant, narrowed
from cautio.checker.elementary import BITS, ONE, Interval, fixed, fixed_above, times
from cautio.checker.exact import dot
from cautio.checker.formula import COS, SIN, VARIABLE, Formula
from cautio.checker.lemma import Lemma, image, read_lemma
from cautio.checker.plant import Label, Plant, nearest_turn
from cautio.checker.reading import Json, RejectedError
from cautio.checker.size import require_at_most

_FIELDS = (
    "initial_state",
    "initial_set",
    "actions",
    "discount",
    "assumptions",
    "rounding",
    "reward",
)
_SCOPE = ("action_space", "angles", "periods", "region", "reward_range", "episodes_end")
_MOST_CASES = 256


class Earned(NamedTuple):
    """After a step: the interval of its discounted reward, and that of the return so far."""

    reward: Interval
    total: Interval


class Run:
    """The question's own sequence, from its own start."""

    def __init__(self, certificate: Json, tick: Callable[[], None]) -> None:
        question, self.proof = certificate["question"].only(*_FIELDS, *_SCOPE), certificate["proof"]
        self.plant = plant = Plant(certificate, tick)
        self.actions = [*question["actions"]]
        question["actions"].require(len(self.actions) > 0, "is empty")
        self.episodes_end = "episodes_end" in question and question["episodes_end"].flag()
        question.require(
            "region" in question or not self.episodes_end, "has no region in which episodes go on"
        )
        discount, self.weights = question["discount"].number(0), [(ONE, ONE)]
        question["discount"].require(discount <= 1, "is above 1")
        for _ in self.actions:
            low, high = self.weights[-1]
            self.weights.append((low * fixed(discount) >> BITS, times(high, fixed_above(discount))))
        self.range: Interval | None = None
        if stated := question.get("reward_range"):
            self.range = (
                fixed(stated.only("low", "high")["low"].number()),
                fixed_above(stated["high"].number()),
            )
            stated.require(self.range[0] <= self.range[1], "is empty")
        question.require(
            ("initial_state" in question) != ("initial_set" in question), "has two starts"
        )
        point = question.get("initial_state")
        start = (
            Json({"low": point.value, "high": point.value}, question, "initial_state")
            if point
            else question["initial_set"]
        )
        self.lemmas = [
            read_lemma(plant, own) for own in self.proof.only("kind", "lemmas", "steps")["lemmas"]
        ]
        self.earned = [*self._follow(plant.box(start, False), self.proof["steps"])]

    def bound(self, sign: int, on_range: Json) -> tuple[Fraction, int]:
        """On sign × the return, from below, and how many steps rest on the range."""
        listed, total = {step.index(len(self.earned)) for step in on_range}, 0
        for t, (reward, whole) in enumerate(self.earned):
            own = self.weighted(t, self._declared()) if t in listed else reward
            total = max(total + min(sign * x for x in own), min(sign * x for x in whole))
        rest = self.on_range(len(self.earned), len(self.actions), sign)
        return Fraction(total, ONE) + rest, len(listed) + len(self.actions) - len(self.earned)

    def on_range(self, first: int, stop: int, sign: int) -> Fraction:
        """The least that these steps add to sign × the return, if the episode ends too."""
        while len(self.weights) < stop:
            (low, high), (least, most) = self.weights[-1], self.weights[1]
            self.weights.append((low * least >> BITS, times(high, most)))
        ends = [
            [*self.weighted(t, self._declared()), *[0] * self.episodes_end]
            for t in range(first, stop)
        ]
        return Fraction(sum(min(sign * x for x in own) for own in ends), ONE)

    def _declared(self) -> Interval:
        if self.range is None:
            raise RejectedError("Nothing limits the reward of a step: there is no reward_range.")
        return self.range

    def weighted(self, t: int, ends: Interval) -> Interval:
        found = [weight * end for weight in self.weights[t] for end in ends]
        return min(found) >> BITS, -(-max(found) >> BITS)

    def _follow(self, start: list[Interval], steps: Json) -> Iterator[Earned]:
        plant, total = self.plant, between(0, 0)
        steps.require(steps.length() <= len(self.actions), "are more than the actions")
        state = _with_generators([between(*own) for own in start], 1)
        dynamics, rewards = dict[tuple[Label, int], Lemma](), dict[Label, list[Lemma]]()
        for t, step in enumerate(steps):
            plant.tick()
            label, inputs = self._action(self.actions[t])
            joint = self._inside(step.only("dynamics", "reward", "merge"), state + inputs)
            dynamics |= {(own.label, own.number): own for own in self._cited(step.get("dynamics"))}
            rewards[label] = self._cited(step.get("reward")) or rewards.get(label, [])
            reward = self._reward(step, label, joint, t, rewards[label])
            if self.range:
                step.require(
                    reward.low <= self.range[1] and reward.high >= self.range[0],
                    "earns a reward outside reward_range",
                )
            low, high = self.weights[t]
            terms, error = combined(total, ONE, reward, low)
            total = narrowed(terms, error + times(high - low, max(-reward.low, reward.high)))
            yield Earned(self.weighted(t, reward[2:]), total[2:])
            if t + 1 == steps.length() and not self.episodes_end:
                return
            images = [
                self._successor(step, dynamics.get((label, i)), joint) for i in range(plant.states)
            ]
            state = _with_generators(images, len(state[0].terms))
            if self.episodes_end:
                self._inside(step, state)
            if "merge" in step:
                state, total = _merged(step["merge"], state, total)
            require_at_most(step, len(state[0].terms), 64 * plant.states + 64, "generators")

    def _action(self, action: Json) -> tuple[Label, list[Form]]:
        label = None if self.plant.inputs else action.action()
        action.require(label in self.plant.modes, "has no assumptions")
        return label, [*map(constant, action.vector(self.plant.inputs))] if label is None else []

    def _cited(self, listed: Json | None) -> list[Lemma]:
        return [self.lemmas[index.index(len(self.lemmas))] for index in listed or ()]

    def _inside(self, step: Json, forms: list[Form]) -> list[Form]:
        pairs = zip(forms, self.plant.domain, strict=False)
        step.require(all(a <= x.low and x.high <= b for x, (a, b) in pairs), "may leave the region")
        return forms

    def _successor(self, step: Json, lemma: Lemma | None, joint: list[Form]) -> Form:
        if lemma is None:
            raise RejectedError(f"{step.place} lacks a lemma for the next state.")
        periods = ((j, self.plant.branches[j][1]) for j in self.plant.wrapping)
        return image(
            lemma,
            joint,
            {j: nearest_turn(joint[j].terms[0] - lemma.centre[j], p) for j, p in periods},
        )

    def _reward(
        self, step: Json, label: Label, joint: list[Form], t: int, lemmas: list[Lemma]
    ) -> Form:
        plant, (_, formula, noise) = self.plant, self.plant.modes[label]
        if formula:
            terms, error, low, high = enclosed(plant, formula, joint, t, label)
            return Form(terms, error + noise, low - noise, high + noise)

        def logged(part: list[Form], turns: dict[int, int]) -> Form:
            turns, found = {j: turns[j] for j in plant.wrapping}, []
            for lemma in (
                own for own in lemmas if (own.label, own.number) == (label, plant.states)
            ):
                ends = (
                    (x.low - turns.get(j, 0), x.high - turns.get(j, 0)) for j, x in enumerate(part)
                )
                if all(
                    a <= low and high <= b
                    for (low, high), (a, b) in zip(ends, lemma.domain, strict=True)
                ):
                    found.append(image(lemma, part, turns))
            step.require(len(found) > 0, "lacks a lemma for its reward")
            return min(found, key=lambda form: form.error)

        return _by_cases(plant, [*plant.branches], joint, logged)


def enclosed(plant: Plant, formula: Formula, joint: list[Form], t: int, label: Label) -> Form:
    """It sees each periodic variable in its principal branch."""
    rows = {number: j for j, number in enumerate(plant.numbers)}
    circles = {
        number: (kind, rows[plant.logged + a])
        for a, pair in enumerate(plant.angles)
        for kind, number in zip((COS, SIN), pair, strict=True)
    }
    read = {rows.get(own.first) for own in formula.operations if own.kind == VARIABLE}

    def evaluate(part: list[Form], turns: dict[int, int]) -> Form:
        arithmetic = Arithmetic(len(part[0].terms))

        def variable(number: int) -> Form:
            if number in circles:
                return arithmetic.unary(circles[number][0], part[circles[number][1]])
            if number in rows:
                (centre, *rest), error, low, high = part[rows[number]]
                turn = turns.get(rows[number], 0)
                return Form([centre - turn, *rest], error, low - turn, high - turn)
            if number > plant.count or plant.inputs:
                return constant(t)
            if label is None or isinstance(label, str):
                raise RejectedError("A formula uses an action that is not a number.")
            return constant(label)

        return arithmetic.closed(arithmetic.evaluate(formula, variable))

    return _by_cases(plant, [j for j in plant.branches if j in read], joint, evaluate)


def _by_cases(
    plant: Plant,
    periodic: list[int],
    joint: list[Form],
    work: Callable[[list[Form], dict[int, int]], Form],
) -> Form:
    """A set that lies across a cut is split into boxes, and only intervals are kept of those."""
    choices, is_cut = [], False
    for j in periodic:
        (start, period), (*_, low, high) = plant.branches[j], joint[j]
        first, last = ((x - start) // period for x in (low, high))
        turns = [k * period for k in ([first + 1] if last > first + 1 else range(first, last + 1))]
        choices.append([(j, k, max(low, start + k), min(high, start + k + period)) for k in turns])
        is_cut |= last > first
    if math.prod(map(len, choices)) > _MOST_CASES:
        raise RejectedError("The tube lies across too many cuts at once.")
    found = []
    for chosen in product(*choices):
        plant.tick()
        box = [x[2:] for x in joint]
        for j, _, low, high in chosen:
            box[j] = low, high
        part = _with_generators([between(*own) for own in box], 1) if is_cut else joint
        found.append(work(part, {j: turn for j, turn, *_ in chosen}))
    return between(min(x.low for x in found), max(x.high for x in found)) if is_cut else found[0]


def _with_generators(forms: list[Form], width: int) -> list[Form]:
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


def _merged(merge: Json, state: list[Form], total: Form) -> tuple[list[Form], Form]:
    """Each other generator is some weights times the basis, and what that leaves is boxed."""
    count, width = len(state), len(state[0].terms)
    kept = [0, *(1 + own.index(width - 1) for own in merge.only("kept", "basis")["kept"])]
    merge.require(len(set(kept)) == len(kept), "keeps a generator twice")
    stated, others = merge["basis"].matrix(count, count), [g for g in range(width) if g not in kept]
    basis, inverse = [[*map(fixed, row)] for row in stated], _rough_inverse(merge, stated)
    sizes, left = [0] * count, [0] * count
    for g in others:
        generator = [x.terms[g] for x in state]
        weights = [dot(row, generator) >> BITS for row in inverse]
        for i in range(count):
            sizes[i] += abs(weights[i])
            left[i] += abs(generator[i] - (dot(basis[i], weights) >> BITS)) + 1
    forms = [
        x._replace(
            terms=[x.terms[g] for g in kept]
            + [b * s >> BITS for b, s in zip(row, sizes, strict=True)],
            error=own + count,
        )
        for x, row, own in zip(state, basis, left, strict=True)
    ]
    terms = total.terms + [0] * (width - len(total.terms))
    lost = sum(abs(terms[g]) for g in others)
    total = total._replace(terms=[terms[g] for g in kept], error=total.error + lost)
    return _with_generators(forms, len(kept) + count), total


def _rough_inverse(merge: Json, matrix: list[tuple[float, ...]]) -> list[list[int]]:
    """By Gauss–Jordan in whole numbers. Nothing rests on its being exact."""
    n = len(matrix)
    work = [[*map(fixed, row), *(ONE * (i == j) for j in range(n))] for i, row in enumerate(matrix)]
    for i in range(n):
        work[i:] = sorted(work[i:], key=lambda row: -abs(row[i]))
        merge.require(work[i][i] != 0 and abs(work[i][i]) < ONE << 340, "has a singular basis")
        pivot = [(x << BITS) // work[i][i] for x in work[i]]
        work = [[x - (row[i] * p >> BITS) for x, p in zip(row, pivot, strict=True)] for row in work]
        work[i] = pivot
    return [row[n:] for row in work]
