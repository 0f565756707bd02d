"""A zonotope proof: tubes that cover the start and lead into each other, and what they prove."""

import math
from collections.abc import Callable, Collection, Iterator
from fractions import Fraction
from typing import Any

from cautio.checker.affine import Form
from cautio.checker.elementary import ONE, Interval, fixed, fixed_above
from cautio.checker.exact import float_below
from cautio.checker.filters import LONGEST_HISTORY, after_history
from cautio.checker.lemma import read_lemma
from cautio.checker.plant import Plant
from cautio.checker.policy import Policy
from cautio.checker.reading import Json
from cautio.checker.size import require_at_most
from cautio.checker.specification import Specification
from cautio.checker.stepping import Stepper, Tube, boxed

_RUN = ("initial_state", "initial_set", "actions", "policy", "horizon", "discount", "reward")
_PLANT = ("assumptions", "rounding", "action_space", "angles", "periods", "region", "reward_range")
_ASKED = ("episodes_end", "constraints", "goal", "goal_reward")
_PAST = ("filters", "exogenous", "actions_before", "history")
_BOUNDS = {"lower_bound": 0, "upper_bound": 1, "mean_lower_bound": 0, "mean_upper_bound": 1}


def require_reached(claim: Json, sign: int, proved: Fraction) -> None:
    claim.require(
        sign * claim.exact() <= proved,
        f"claims {claim.number()}, but the proof gives only {sign * float_below(proved)}",
    )


class Proof:
    def __init__(self, certificate: Json, most_steps: int, tick: Callable[[], None]) -> None:
        question, proof = (
            certificate["question"].only(*_RUN, *_PLANT, *_ASKED, *_PAST),
            certificate["proof"],
        )
        self.plant = plant = Plant(certificate, tick)
        self._most_steps = most_steps
        self.policy, self.asked = Policy(plant, question), Specification(plant, question)
        lemmas = [
            read_lemma(plant, own)
            for own in proof.only("kind", "lemmas", "splits", "tubes")["lemmas"]
        ]
        self._stepper, self._stated = (
            Stepper(plant, self.policy, self.asked, lemmas),
            [*proof["tubes"]],
        )
        question.require(
            ("initial_state" in question) != ("initial_set" in question), "has two starts"
        )
        point = question.get("initial_state")
        start = (
            Json({"low": point.value, "high": point.value}, question, "initial_state")
            if point
            else question["initial_set"]
        )
        self._start = plant.box(start, False)
        if history := question.get("history"):
            self._require_start_after(history.only("states", "actions", "actions_before"))
        # By tube: what it shows, the tubes that it leads into, and those that it comes back to.
        self.tubes, self.later, self.again = (
            dict[int, Tube](),
            dict[int, list[int]](),
            dict[int, list[int]](),
        )
        self.pieces = {
            self._explore(index, box): (box, share)
            for index, box, share in self._pieces(proof["splits"])
        }
        self.covering = [*self.tubes]

    def _require_start_after(self, history: Json) -> None:
        plant, count = self.plant, history["actions"].length()
        *states, last = history["states"].matrix(
            require_at_most(history, count, LONGEST_HISTORY, "steps") + 1, plant.measured
        )
        actions = history["actions"].matrix(count, plant.inputs)
        before = (
            history["actions_before"].vector(plant.inputs) if "actions_before" in history else None
        )
        rows = [(*x, *u) for x, u in zip(states, actions, strict=True)]
        box = [
            *((fixed(x), fixed_above(x)) for x in last),
            *after_history(plant.filters, rows, plant.measured, before, plant.tick),
        ]
        is_held = len(box) == len(self._start) and all(
            a <= low and high <= b for (low, high), (a, b) in zip(box, self._start, strict=True)
        )
        history.require(is_held, "leads to states outside the initial set")

    def _pieces(self, splits: Json) -> Iterator[tuple[Json, list[Interval], Fraction]]:
        """In preorder, with the lower part first: a split is a variable and a value, and a leaf
        a tube.
        """
        waiting = [(self._start, Fraction(1))]
        for entry in splits:
            entry.require(len(waiting) > 0, "is after the start is covered")
            box, share = waiting.pop()
            if type(entry.value) is int:
                yield entry, box, share
                continue
            j, at = self.plant.variable(entry.only("of", "at")["of"]), fixed(entry["at"].number())
            entry.require(j < len(box) and box[j][0] < at < box[j][1], "is not inside its piece")
            for part in ((at, box[j][1]), (box[j][0], at)):
                waiting.append(
                    (
                        [*box[:j], part, *box[j + 1 :]],
                        share * Fraction(part[1] - part[0], box[j][1] - box[j][0]),
                    )
                )
        splits.require(not waiting, "leave a piece of the initial set uncovered")

    def _explore(self, index: Json, box: list[Interval]) -> int:
        """Follow a tube from a piece of the start, and all that it leads into."""
        first = index.index(len(self._stated))
        index.require(first not in self.tubes, "is a tube that is in use")
        held = self.policy.started(boxed(box))
        self.tubes[first], waiting = (
            self._stepper.follow(self._stated[first].only("steps", "then"), held, 0, True),
            [first],
        )
        while waiting:
            k = waiting.pop()
            tube, listed = (
                self.tubes[k],
                [own.index(len(self._stated)) for own in self._stated[k].get("then") or ()],
            )
            listed = [] if tube.is_over else listed
            self.later[k] = [own for own in listed if self._first(own) == tube.step]
            self.again[k] = [own for own in listed if own not in self.later[k]]
            if listed:
                self._require_covered(self._stated[k], tube, listed)
            for own in (own for own in listed if own not in self.tubes):
                stated = self._stated[own].only("step", "start", "rule", "steps", "then")
                self.tubes[own] = self._stepper.follow(
                    stated, boxed(self._box(own)), self._first(own), False
                )
                waiting.append(own)
        return first

    def _first(self, k: int) -> int:
        return int(self._stated[k]["step"].index(self._most_steps + 1))

    def _box(self, k: int) -> list[Interval]:
        start, size = (
            self._stated[k]["start"].only("low", "high"),
            self.plant.states + self.policy.size,
        )
        box = [
            *zip(
                map(fixed, start["low"].vector(size)),
                map(fixed_above, start["high"].vector(size)),
                strict=True,
            )
        ]
        start.require(all(low <= high for low, high in box), "is empty")
        return box

    def _require_covered(self, stated: Json, tube: Tube, listed: list[int]) -> None:
        """Wherever a rule may be taken, the state is in the start of a tube for that rule."""
        rules = [self._stated[k].get("rule") for k in listed]
        by_rule = {
            own.index(len(self.policy.rules)) if own else None: k
            for own, k in zip(rules, listed, strict=True)
        }
        stated.require(tube.step < self.asked.horizon, "goes on after its end")

        def taken(held: list[Form]) -> set[int | None]:
            return (
                {None}
                if None in by_rule
                else {own.rule for own in self.policy.options(held, tube.step)[0]}
            )

        for rule in taken(tube.held):
            stated.require(rule in by_rule, "leads into no tube for a rule that may be taken")
            for j, (least, most) in enumerate(self._box(by_rule[rule])):
                box, (*_, low, high) = [x[2:] for x in tube.held], tube.held[j]
                for slab in [(low, min(least, high))] * (low < least) + [(max(most, low), high)] * (
                    most < high
                ):
                    box[j] = slab
                    stated.require(
                        rule not in taken(boxed(box)), "ends outside the start of its next tube"
                    )
        for k in (k for k in listed if self._first(k) != tube.step):
            stated.require(
                self._is_steady(min(self._first(k), tube.step)),
                "comes back to a step that is not like its own",
            )

    def _is_steady(self, step: int) -> bool:
        """Whether all steps from this one on are asked the same."""
        asked, formulas = self.asked, [mode.formula for mode in self.plant.modes.values()]
        formulas += [*self.policy.formulas, *(own.holds for own in asked.constraints)]
        is_timed = any(own and own.reads([self.plant.step]) for own in formulas)
        is_settled = self.policy.settled <= step and all(
            own.first <= step and not step <= own.last < math.inf for own in asked.constraints
        )
        return asked.horizon == math.inf and asked.goal is None and is_settled and not is_timed

    def _is_stopped(self, k: int) -> bool:
        tube = self.tubes[k]
        return (
            not (tube.is_over or self.later[k] or self.again[k]) and tube.step < self.asked.horizon
        )

    def _reached(self, firsts: list[int]) -> set[int]:
        found, waiting = {*firsts}, [*firsts]
        while waiting:
            self.plant.tick()
            k = waiting.pop()
            waiting += (new := {*self.later[k], *self.again[k]} - found)
            found |= new
        return found

    def _last_first(self, among: Collection[int]) -> list[int]:
        """Each tube comes after those that it leads into.

        Only one without a step can end with them.
        """
        return sorted(among, key=lambda k: (-self.tubes[k].step, bool(self.later[k])))

    def claims(self, listed: Json) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if self.asked.constraints:
            found["constraints"] = [{"verdict": "unknown"} for _ in self.asked.constraints]
        if self.asked.goal:
            found["goal"] = {"verdict": "unknown"}
        seen = set[tuple[str, object]]()
        for claim in listed:
            kind = claim["kind"].text()
            i = (
                claim["constraint"].index(len(self.asked.constraints))
                if kind in ("constraint", "counterexample")
                else 0
            )
            claim.require((kind, i) not in seen, "repeats a claim")
            seen.add((kind, i))
            if kind in _BOUNDS:
                found |= self._bound(claim.only("kind", "value"), kind)
            elif kind == "constraint":
                found["constraints"][i] |= self._constraint(claim, i)
            elif kind == "counterexample":
                found["constraints"][i]["counterexample"] = self._counterexample(claim, i)
            elif kind == "proved_part":
                found[kind] = self._part(claim.only("kind", "boxes")["boxes"])
            else:
                claim.require(
                    kind == "goal" and kind in found, "is not a kind of claim about this question"
                )
                found[kind] = self._goal(claim)
        if "lower_bound" not in found and "upper_steps_on_range" in found:
            found["steps_on_range"] = found.pop("upper_steps_on_range")
        return found

    def _bound(self, claim: Json, kind: str) -> dict[str, Any]:
        side, asked, plant = _BOUNDS[kind], self.asked, self.plant
        sign, least, counts = 1 - 2 * side, dict[int, int](), dict[int, float]()
        claim.require(
            all(own.formula or plant.states in own.outputs for own in plant.modes.values()),
            "is of a return, but there is no reward",
        )

        def repeated(k: int) -> Interval:
            """The rewards of all the steps that can follow this tube's."""
            late = self._reached(self.again[k])
            claim.require(not any(map(self._is_stopped, late)), "rests on a loop that stops")
            rewards = [end for own in late for end in self.tubes[own].rewards]
            return min(rewards), max(rewards)

        for k in self._last_first(self.covering):
            tube, count = self.tubes[k], 0.0
            rests = [least[own] for own in self.later[k]]
            rests += (
                [sign * asked.tail(tube.step, math.inf, repeated(k))[side]] if self.again[k] else []
            )
            if self._is_stopped(k):
                rests, count = (
                    [sign * asked.on_range(tube.step, asked.horizon)[side]],
                    asked.horizon - tube.step,
                )
            ends = [tube.ended[side]] if tube.ended else []
            least[k] = min(
                ends + ([] if tube.is_over else [tube.going_on[side] + min(rests, default=0)])
            )
            counts[k] = tube.on_range[side] + max([count, *(counts[own] for own in self.later[k])])
        values = [(Fraction(least[k], ONE), share) for k, (_, share) in self.pieces.items()]
        is_mean, count = kind.startswith("mean"), max(counts[k] for k in self.pieces)
        claim.require(count < math.inf, "rests on the range for ever")
        require_reached(
            claim["value"],
            sign,
            sum((x * share for x, share in values), Fraction(0)) if is_mean else min(values)[0],
        )
        return {kind: claim["value"].number()} | (
            {} if is_mean else {"upper_" * side + "steps_on_range": int(count)}
        )

    def _always_broken(self, i: int, among: list[int]) -> set[int]:
        """The tubes from whose start every run breaks the constraint."""
        found = set[int]()
        for k in self._last_first(among):
            is_passed_on = self.later[k] and not self.again[k] and self.tubes[k].ended is None
            if i in self.tubes[k].broken or (is_passed_on and found.issuperset(self.later[k])):
                found.add(k)
        return found

    def _constraint(self, claim: Json, i: int) -> dict[str, Any]:
        if claim["verdict"].value == "violated":
            claim.only("kind", "constraint", "verdict")
            broken = self._always_broken(i, self.covering)
            claim.require(broken.issuperset(self.pieces), "is not shown for every start")
            return {"verdict": "violated"}
        claim.only("kind", "constraint", "verdict", "margin")["verdict"].require(
            claim["verdict"].value == "proved", "is no verdict"
        )
        margins = self._margins(claim, i, self.covering)
        if margins:
            require_reached(claim["margin"], 1, Fraction(min(margins), ONE))
        return {"verdict": "proved", "margin": claim["margin"].number() if margins else None}

    def _margins(self, claim: Json, i: int, among: Collection[int]) -> list[int]:
        """Of a constraint that all these tubes must keep."""
        holds, _, last, has_action = self.asked.constraints[i]
        stops = (self.tubes[k].step - has_action for k in among if self._is_stopped(k))
        claim.require(all(step >= last for step in stops), "is about steps that no tube covers")
        margins = [self.tubes[k].margins[i] for k in among if i in self.tubes[k].margins]
        claim.require(
            all(map(holds.must_hold, margins)), "is of a constraint that the tubes may break"
        )
        return margins

    def _part(self, boxes: Json) -> Any:
        """Pieces of the start from which all that is asked holds."""
        pieces = {tuple(box): k for k, (box, _) in self.pieces.items()}
        listed = [tuple(self.plant.box(own, False)) for own in boxes]
        boxes.require(all(own in pieces for own in listed), "are not pieces of the initial set")
        among, asked = self._reached([pieces[own] for own in listed]), self.asked
        for i in range(len(asked.constraints)):
            self._margins(boxes, i, among)
        boxes.require(not asked.goal or self._arrival(among) < math.inf, "may not reach the goal")
        boxes.require(
            bool(asked.constraints) or not any(map(self._is_stopped, among)),
            "have a tube that stops",
        )
        return boxes.value

    def _arrival(self, among: Collection[int]) -> float:
        """The step by which all runs in these tubes are at the goal."""
        return max(
            (
                self.tubes[k].step if self.tubes[k].is_over or self.later[k] else math.inf
                for k in among
            ),
            default=0,
        )

    def _counterexample(self, claim: Json, i: int) -> Any:
        box, known = (
            self.plant.box(claim.only("kind", "constraint", "start", "tube")["start"], False),
            {*self.tubes},
        )
        claim.require(
            all(
                a <= high and low <= b for (a, b), (low, high) in zip(box, self._start, strict=True)
            ),
            "starts outside the initial set",
        )
        self._explore(claim["tube"], box)
        claim.require(
            known.isdisjoint(own for k in self.tubes.keys() - known for own in self.later[k]),
            "leads into other tubes",
        )
        claim.require(
            claim["tube"].value in self._always_broken(i, [*self.tubes.keys() - known]),
            "does not break its constraint",
        )
        return claim["start"].value

    def _goal(self, claim: Json) -> dict[str, Any]:
        tubes, verdict = [self.tubes[k] for k in self.covering], claim["verdict"].value
        if verdict == "violated":
            is_missed = not any(own.ended for own in tubes) and not any(
                map(self._is_stopped, self.covering)
            )
            claim.only("kind", "verdict").require(is_missed, "is of a goal that may be reached")
            return {"verdict": verdict}
        step = claim.only("kind", "verdict", "step")["step"].index(self._most_steps + 1)
        claim.require(
            verdict == "proved" and self._arrival(self.covering) <= step,
            "is of a goal that may not be reached by then",
        )
        return {"verdict": verdict, "step": step}
