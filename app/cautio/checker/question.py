"""The question that a certificate answers, in exact numbers and scaled units."""

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

from cautio.checker.exact import Grid, Point, above, below
from cautio.checker.reading import Action, Json, RejectedError

_KINDS = ("lipschitz", "tolerance", "disturbance", "curvature")

Doubles = tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Rule:
    lipschitz: Fraction | None
    tolerance: Fraction
    disturbance: Fraction
    curvature: Fraction | None

    @property
    def slope(self) -> Fraction:
        if self.lipschitz is None:
            raise RejectedError("The proof uses a lipschitz.reward that is not assumed.")
        return self.lipschitz

    @property
    def bend(self) -> Fraction:
        if self.curvature is None:
            raise RejectedError("The proof uses a curvature that is not assumed.")
        return self.curvature

    @cached_property
    def noise(self) -> Fraction:
        """In a logged value."""
        return self.tolerance + self.disturbance

    @cached_property
    def allowance(self) -> Fraction:
        """Between a logged value and a future one at the same state."""
        return self.tolerance + 2 * self.disturbance

    @cached_property
    def doubles(self) -> tuple[float, float, float]:
        """The slope, the noise and the bend, for tests that need not be exact."""
        return float(self.slope), float(self.tolerance) + float(self.disturbance), float(self.bend)


@dataclass(frozen=True)
class Rules:
    dynamics: Rule
    reward: Rule
    coordinates: list[Rule]
    # The symmetric M with reward (x, 1)ᵀ·M·(x, 1).
    known: list[list[Fraction]] | None
    is_logged: bool  # whether the rows hold the reward that is bounded


@dataclass(frozen=True)
class Transition:
    state: Point
    action: Action
    reward: Fraction
    next_state: Point
    # The same two states as doubles.
    start: Doubles
    end: Doubles

    def output(self, is_reward: bool) -> Doubles:
        return self._reward if is_reward else self.end

    @cached_property
    def _reward(self) -> Doubles:
        return (float(self.reward),)


@dataclass(frozen=True)
class Question:
    """Bound Σ discount^t·r_t from below. For an upper bound, the rewards here are negated."""

    grid: Grid
    initial_state: Point
    initial_radius: Fraction
    actions: list[Action]
    discount: Fraction
    rules: dict[Action, Rules]
    transitions: list[Transition]
    region: list[tuple[float, float]] | None  # by coordinate
    starts_inside: bool  # before the rounding of scaling
    reward_range: tuple[Fraction, Fraction] | None
    episodes_end: bool
    # Called between pieces of work; it may raise to abandon the check.
    tick: Callable[[], None]

    @property
    def dimension(self) -> int:
        return len(self.initial_state)

    @cached_property
    def by_action(self) -> dict[Action, list[Transition]]:
        rows: dict[Action, list[Transition]] = {action: [] for action in self.rules}
        for row in self.transitions:
            rows[row.action].append(row)
        return rows

    def rules_at(self, step: int) -> Rules:
        return self.rules[self.actions[step]]

    def cited(self, index: Json, step: int) -> Transition:
        transition = self.transitions[index.index(len(self.transitions))]
        index.require(transition.action == self.actions[step], "took another action than its step")
        return transition

    def discounted(self, t: int, value: Fraction) -> Fraction:
        """Just at or below discount^t·value."""
        if self.discount == 1:
            return value
        while len(self._powers) <= t:
            self.tick()
            low, high = self._powers[-1]
            self._powers.append((below(low * self.discount), above(high * self.discount)))
        return below(self._powers[t][value <= 0] * value)

    @cached_property
    def _powers(self) -> list[tuple[Fraction, Fraction]]:
        """The discount's powers so far, from below and above. Exact ones would grow long."""
        return [(Fraction(1), Fraction(1))]

    def least_reward(self, t: int) -> Fraction:
        if self.reward_range is None:
            raise RejectedError(f"Nothing limits the reward of step {t}: there is no reward_range.")
        return self.reward_range[0]

    def range_floor(self, first: int, stop: int) -> Fraction:
        """The least that these steps can add, wherever the state is and if the episode ends."""
        if first == stop:
            return Fraction(0)
        least = self.least_reward(first)
        least = min(least, Fraction(0)) if self.episodes_end else least
        return sum((self.discounted(t, least) for t in range(first, stop)), Fraction(0))


def read_question(certificate: Json, sign: int, tick: Callable[[], None]) -> Question:
    question = certificate["question"].only(
        *("initial_state", "actions", "discount", "assumptions"),
        *("scale", "initial_radius", "region", "reward_range", "episodes_end"),
    )
    d = question["initial_state"].length()
    question["initial_state"].require(d > 0, "is empty")
    actions = [item.action() for item in question["actions"]]
    question["actions"].require(len(actions) > 0, "is empty")
    scale = question["scale"].vector(d) if "scale" in question else (1.0,) * d
    question.require(min(scale) > 0, "has a scale that is not positive")

    def scaled(vector: Json) -> Doubles:
        numbers = tuple(x / unit for x, unit in zip(vector.vector(d), scale, strict=True))
        vector.require(all(map(math.isfinite, numbers)), "overflows when it is scaled")
        return numbers

    rules: dict[Action, Rules] = {}
    for entry in question["assumptions"]:
        tick()
        action = entry.only("action", *_KINDS, "known_reward")["action"].action()
        entry.require(action not in rules, "repeats an action")
        rules[action] = _read_rules(entry, scale, sign)
    question["assumptions"].require(all(a in rules for a in actions), "leaves out an action")

    region = _read_region(question["region"], scale) if "region" in question else None
    given = _read_region(question["region"], (1.0,) * d) if region else None
    start, rows = scaled(question["initial_state"]), []
    for row in certificate["transitions"]:
        tick()
        row.only("row", "state", "action", "reward", "next_state")["row"].index(sys.maxsize)
        row.require(row["action"].action() in rules, "took an action with no assumptions")
        rows.append((row, scaled(row["state"]), scaled(row["next_state"])))
        row.require(not given or _holds(given, row["state"].vector(d)), "starts outside the region")
    coordinates = [x for _, state, successor in rows for x in state + successor]
    grid = Grid([*start, *coordinates, *_proof_coordinates(certificate["proof"], d, tick)])
    transitions = []
    for row, x, y in rows:
        tick()
        action, reward = row["action"].action(), sign * row["reward"].exact()
        transitions.append(Transition(grid.point(x), action, reward, grid.point(y), x, y))
    reward_range = None
    if rewards := question.get("reward_range"):
        ends = [sign * rewards.only("low", "high")[side].exact() for side in ("low", "high")][
            ::sign
        ]
        rewards.require(ends[0] <= ends[1], "is empty")
        reward_range = ends[0], ends[1]
    return Question(
        grid,
        grid.point(start),
        question["initial_radius"].exact(0) if "initial_radius" in question else Fraction(0),
        actions,
        question["discount"].exact(0),
        rules,
        transitions,
        region,
        _holds(given, question["initial_state"].vector(d)),
        reward_range,
        "episodes_end" in question and question["episodes_end"].flag(),
        tick,
    )


def _holds(region: list[tuple[float, float]] | None, state: tuple[float, ...]) -> bool:
    return all(low <= x <= high for x, (low, high) in zip(state, region or (), strict=False))


def _read_rules(entry: Json, scale: tuple[float, ...], sign: int) -> Rules:
    def constant(kind: str, output: str | int) -> Fraction | None:
        if kind not in entry:
            return None
        given = entry[kind].only("dynamics", "reward", "coordinates")
        if isinstance(output, int) and "coordinates" in given:
            listed = given["coordinates"]
            return Json(listed.vector(len(scale))[output], listed, output).exact(0)
        name = output if isinstance(output, str) else "dynamics"
        return given[name].exact(0) if name in given else None

    def rule(output: str | int) -> Rule:
        lipschitz, tolerance, disturbance, curvature = (constant(kind, output) for kind in _KINDS)
        return Rule(lipschitz, tolerance or Fraction(0), disturbance or Fraction(0), curvature)

    entry["lipschitz"]["dynamics"].number()
    entry["tolerance"].require(
        "dynamics" in entry["tolerance"] and "reward" in entry["tolerance"], "leaves out a part"
    )
    dynamics, d = rule("dynamics"), len(scale)
    is_split = any("coordinates" in entry[kind] for kind in _KINDS if kind in entry)
    coordinates = [rule(i) for i in range(d)] if is_split else [dynamics] * d
    known = _read_known(entry["known_reward"], scale, sign) if "known_reward" in entry else None
    reward, is_logged = rule("reward"), known is None or entry["known_reward"]["logged"].flag()
    if not is_logged:
        # The rows hold some other reward, so no proof may draw on theirs.
        reward = replace(reward, lipschitz=None, curvature=None)
    return Rules(dynamics, reward, coordinates, known, is_logged)


def _read_known(known: Json, scale: tuple[float, ...], sign: int) -> list[list[Fraction]]:
    known.only("constant", "linear", "quadratic", "logged")
    d = len(scale)
    rows = [(*row, 0.0) for row in known["quadratic"].matrix(d, d)]
    rows.append((*known["linear"].vector(d), known["constant"].number()))
    units = [*map(Fraction, scale), Fraction(1)]
    return [
        [
            sign * (Fraction(rows[i][j]) + Fraction(rows[j][i])) / 2 * p * q
            for j, q in enumerate(units)
        ]
        for i, p in enumerate(units)
    ]


def _read_region(region: Json, scale: tuple[float, ...]) -> list[tuple[float, float]]:
    sides = []
    for name, far in (("low", -math.inf), ("high", math.inf)):
        listed = region.only("low", "high")[name]
        listed.require(listed.length() == len(scale), f"does not have {len(scale)} coordinates")
        side = [far if x.value is None else x.number() for x in listed]
        sides.append([x / unit for x, unit in zip(side, scale, strict=True)])
    return list(zip(*sides, strict=True))


def _proof_coordinates(proof: Json, d: int, tick: Callable[[], None]) -> Iterator[float]:
    for box in proof.get("boxes") or ():
        tick()
        yield from box["low"].vector(d) + box["high"].vector(d)
    for node in proof.get("nodes") or ():
        tick()
        yield from [node["at"].number()] if "at" in node else []
        yield from (x for anchor in node.get("anchors") or () for x in anchor.vector(d))
    for step in proof.get("steps") or ():
        if "next_model" in step:
            yield from step["next_model"]["centre"].vector(d)
