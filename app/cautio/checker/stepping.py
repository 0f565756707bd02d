"""One tube of a zonotope proof, followed again in whole numbers with the stated lemmas."""

from dataclasses import dataclass, field

from cautio.checker.affine import Form, between, combined, narrowed, with_generators
from cautio.checker.cases import by_cases, enclosed
from cautio.checker.elementary import ONE, Interval, fixed, times
from cautio.checker.lemma import Lemma, image
from cautio.checker.plant import Label, Plant, nearest_turn
from cautio.checker.policy import Option, Policy
from cautio.checker.reading import Json, RejectedError
from cautio.checker.reduction import merged
from cautio.checker.size import require_at_most
from cautio.checker.specification import Specification

SIDES = ("low", "high")
# By rule, label and output.
InUse = dict[tuple[int, Label, int], list[Lemma]]


@dataclass
class Tube:
    """What it shows of the runs that it holds. Returns are from its own first step."""

    held: list[Form]
    step: int
    # Lower limits on the return and on minus the return: of runs that go on, and that have ended.
    going_on: list[int] = field(default_factory=lambda: [0, 0])
    ended: list[int] | None = None
    is_over: bool = False  # whether all of them have
    on_range: list[int] = field(default_factory=lambda: [0, 0])
    rewards: list[int] = field(default_factory=list)  # the ends of each step's, not discounted
    margins: dict[int, int] = field(default_factory=dict)  # by constraint, the least
    broken: set[int] = field(default_factory=set)  # constraints that every run breaks


def boxed(box: list[Interval]) -> list[Form]:
    return with_generators([between(*own) for own in box], 1)


class Stepper:
    def __init__(
        self, plant: Plant, policy: Policy, asked: Specification, lemmas: list[Lemma]
    ) -> None:
        self.plant, self.policy, self.asked, self.lemmas = plant, policy, asked, lemmas

    def follow(self, stated: Json, held: list[Form], first: int, is_start: bool) -> Tube:
        plant, asked, tube, total = self.plant, self.asked, Tube(held, first), between(0, 0)
        rule = stated["rule"].index(len(self.policy.rules)) if "rule" in stated else None
        steps, in_use = [*stated["steps"]], InUse()
        stated.require(first + len(steps) <= asked.horizon, "has steps beyond the horizon")
        stated.require(len(steps) > 0 or is_start or "then" not in stated, "has no step")
        if is_start:
            self._arrive(tube)
        for step in steps:
            plant.tick()
            if tube.is_over:
                break
            rules = {
                own.only("rule", "lemmas", "slope")["rule"].index(len(self.policy.rules)): own
                for own in step.only("lemmas", "rules", "range", "merge").get("rules") or ()
            }
            for k, entry in [(0, step), *rules.items()]:
                new = [
                    self.lemmas[index.index(len(self.lemmas))]
                    for index in entry.get("lemmas") or ()
                ]
                in_use |= {
                    (k, own[0], own[1]): [other for other in new if other[:2] == own[:2]]
                    for own in new
                }
            slopes = {
                k: fixed(own["slope"].number(0)) for k, own in rules.items() if "slope" in own
            }
            goes_on = step is not steps[-1] or "then" in stated or asked.needs_last_state
            options, width = self.policy.options(tube.held, tube.step, rule)
            (*images, reward), width = _mixed(
                options, self._outcomes(step, tube, options, in_use, goes_on), slopes, width
            )
            total, rule = self._earn(step, tube, total, reward), None
            tube.step += 1
            if goes_on:
                tube.held = with_generators(images, width)
                self._arrive(tube)
                if asked.episodes_end and not tube.is_over:
                    self._require_inside(step, tube.held[: plant.states])
            if "merge" in step and goes_on:
                tube.held, total = merged(step["merge"], tube.held, total)
            require_at_most(step, len(tube.held[0].terms), 64 * len(tube.held) + 256, "generators")
        return tube

    def _require_inside(self, step: Json, forms: list[Form]) -> None:
        pairs = zip(forms, self.plant.domain, strict=False)
        step.require(all(a <= x.low and x.high <= b for x, (a, b) in pairs), "may leave the region")

    def _observe(self, tube: Tube, options: list[Option], with_action: bool) -> None:
        for i, (holds, first, last, has_action) in enumerate(self.asked.constraints):
            if has_action == with_action and first <= tube.step <= last:
                found = [
                    enclosed(self.plant, holds, own.joint, tube.step, own.label) for own in options
                ]
                tube.margins[i] = min(*(x.low for x in found), tube.margins.get(i, found[0].low))
                if tube.ended is None and not holds.may_hold(max(x.high for x in found)):
                    tube.broken.add(i)

    def _arrive(self, tube: Tube) -> None:
        """Test the state, end the runs that have reached the goal, and keep the others."""
        plant, goal, d = self.plant, self.asked.goal, self.plant.states
        self._observe(tube, [Option(None, tube.held[:d], [])], False)
        if goal is None or not goal.may_hold(
            (margin := enclosed(plant, goal, tube.held[:d], tube.step, None)).high
        ):
            return
        low, high = self.asked.weighted(max(tube.step - 1, 0), self.asked.goal_reward)
        ended = [tube.going_on[0] + low, tube.going_on[1] - high]
        tube.ended, tube.is_over = (
            [*map(min, ended, tube.ended or ended)],
            goal.must_hold(margin.low),
        )
        for j, (least, most) in enumerate(plant.domain[: 0 if tube.is_over else d]):
            box, (*_, low, high) = [x[2:] for x in tube.held[:d]], tube.held[j]
            for side, slab in (("low", (low, least)), ("high", (most, high))):
                box[j] = slab
                if low < slab[side == "low"] < high and goal.must_hold(
                    enclosed(plant, goal, boxed(box), tube.step, None).low
                ):
                    tube.held[j] = tube.held[j]._replace(**{side: slab[side == "low"]})  # type: ignore[arg-type]

    def _outcomes(
        self, step: Json, tube: Tube, options: list[Option], in_use: InUse, goes_on: bool
    ) -> list[list[Form]]:
        """For each option, the next state and memory, and the reward."""
        plant, n, outcomes = self.plant, len(self.plant.numbers), []
        self._observe(tube, options, True)
        for label, joint, memory, rule, _ in options:
            self._require_inside(step, joint[:n])
            images = [
                self._successor(step, j, in_use.get((rule, label, j)), joint[:n])
                for j in range(plant.states * goes_on)
            ]
            reward = self._reward(
                step, label, joint[:n], tube.step, in_use.get((rule, label, plant.states), [])
            )
            outcomes.append([*images, *memory, reward])
        return outcomes

    def _successor(
        self, step: Json, output: int, lemmas: list[Lemma] | None, joint: list[Form]
    ) -> Form:
        if output in self.plant.known:
            formula, noise, least, most = self.plant.known[output]
            terms, error, low, high = enclosed(self.plant, formula, joint, 0, None)
            step.require(low - noise <= most and least <= high + noise, "leaves an exogenous range")
            return Form(terms, error + noise, max(low - noise, least), min(high + noise, most))
        step.require(lemmas is not None, "lacks a lemma for the next state")
        assert lemmas
        lemma = lemmas[-1]
        periods = ((j, self.plant.branches[j][1]) for j in self.plant.wrapping)
        return image(
            lemma,
            joint,
            {j: nearest_turn(joint[j].terms[0] - lemma.centre[j], p) for j, p in periods},
        )

    def _reward(
        self, step: Json, label: Label, joint: list[Form], t: int, lemmas: list[Lemma]
    ) -> Form:
        plant, (outputs, formula, noise) = self.plant, self.plant.modes[label]
        if formula:
            terms, error, low, high = enclosed(plant, formula, joint, t, label)
            return Form(terms, error + noise, low - noise, high + noise)
        if plant.states not in outputs:
            return between(0, 0)

        def logged(part: list[Form], turns: dict[int, int]) -> Form:
            turns = {j: turns[j] for j in plant.wrapping}
            ends = [(x.low - turns.get(j, 0), x.high - turns.get(j, 0)) for j, x in enumerate(part)]
            usable = [
                own
                for own in lemmas
                if all(
                    a <= low and high <= b
                    for (low, high), (a, b) in zip(ends, own.domain, strict=True)
                )
            ]
            step.require(len(usable) > 0, "lacks a lemma for its reward")
            return min((image(own, part, turns) for own in usable), key=lambda form: form.error)

        return by_cases(plant, [*plant.branches], joint, logged)

    def _earn(self, step: Json, tube: Tube, total: Form, reward: Form) -> Form:
        """A side is the affine form's or, if better, the last one plus this step's interval."""
        asked, (low, high) = self.asked, self.asked.weight(tube.step)
        if asked.range and (reward.low > asked.range[1] or reward.high < asked.range[0]):
            raise RejectedError(f"{step.place} earns a reward outside reward_range.")
        terms, error = combined(total, ONE, reward, low)
        total = narrowed(terms, error + times(high - low, max(-reward.low, reward.high)))
        ranged = [own.value for own in step.get("range") or ()]
        for k, sign in enumerate((1, -1)):
            own = asked.weighted(tube.step, asked.declared() if SIDES[k] in ranged else reward[2:])
            tube.going_on[k] = max(tube.going_on[k] + sign * own[k], sign * total[2:][k])
            tube.on_range[k] += SIDES[k] in ranged
        tube.rewards += reward[2:]
        return total


def _mixed(
    options: list[Option], outcomes: list[list[Form]], slopes: dict[int, int], width: int
) -> tuple[list[Form], int]:
    """A solver's sets are a little wider, so it may give a slope for a rule that is no option
    here.
    """
    found, margins = (
        outcomes[-1],
        {
            own.rule: (own.margin, outcome)
            for own, outcome in zip(options[:-1], outcomes, strict=False)
        },
    )
    for rule in sorted(slopes.keys() | margins.keys(), reverse=True):
        if rule in margins and (margin := margins[rule][0]):
            found = _either(margin, slopes.get(rule, 0), margins[rule][1], found, width)
        width += 1
    return found, width


def _either(
    margin: Form, slope: int, first: list[Form], other: list[Form], width: int
) -> list[Form]:
    """`first` where the margin is positive, and `other` elsewhere. They share one new generator.

    That is their mean plus w times half their difference, where the sign w is near slope·margin.
    """
    least, most = (
        min(-ONE, ONE - times(slope, margin.high)),
        max(ONE, times(-slope, margin.low) - ONE),
    )
    terms, error = combined(margin, slope, between(0, 0), 0, least + most >> 1)
    sign = Form(
        [*terms, *[0] * (width - len(terms)), error + (most - least >> 1) + 1], 0, -ONE, ONE
    )
    found = []
    for a, b in zip(first, other, strict=True):
        mean, (gap, *gaps) = (
            combined(a._replace(error=0), ONE // 2, b._replace(error=0), s * ONE // 2)[0]
            for s in (1, -1)
        )
        terms, error = combined(Form(mean, 0, 0, 0), ONE, sign, gap)
        error += max(a.error, b.error) + sum(map(abs, gaps)) + 2 * len(mean)
        found.append(narrowed(terms, error, min(a.low, b.low), max(a.high, b.high)))
    return found
