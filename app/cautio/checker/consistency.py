"""The cited transitions must be the user's own, and must fit the stated constants."""

import math
from collections import defaultdict
from collections.abc import Callable
from fractions import Fraction
from itertools import repeat

from cautio.checker.exact import Point, squared_steps, wholes
from cautio.checker.known import quadratic_at
from cautio.checker.question import Question, Rule, Rules
from cautio.checker.reading import Action, Json, RejectedError

# Whether the data hold a transition with this action, state, reward and next state.
Lookup = Callable[[Action, tuple[float, ...], float, tuple[float, ...]], bool]

# Well clear of underflow, as its reciprocal is of overflow.
_SAFE = 1e-200
# A logger may have worked out a reward in float32. This is 64 of its roundings.
_ROUNDING = Fraction(1, 2**18)


def require_in_data(question: Question, cited: Json, has: Lookup) -> None:
    """Transitions match by content, so the order of the data does not matter."""
    for row in cited:
        question.tick()
        state, next_state = (row[x].vector(question.dimension) for x in ("state", "next_state"))
        is_there = has(row["action"].action(), state, row["reward"].number(), next_state)
        row.require(is_there, "is not in the data")


def require_consistent(question: Question, cited: Json) -> None:
    """Assumptions that the data break describe no system, and would prove anything."""
    by_action: dict[Action, list[int]] = defaultdict(list)
    for position, transition in enumerate(question.transitions):
        by_action[transition.action].append(position)
    for action, positions in by_action.items():
        _require_pairs(question, question.rules[action], positions, cited)
    _require_rewards(question, cited)


def _require_pairs(question: Question, rules: Rules, positions: list[int], cited: Json) -> None:
    rows, step = [question.transitions[i] for i in positions], question.grid.denominator
    states = _Points([row.state for row in rows], step)
    outputs = {"dynamics": (rules.dynamics, _Points([row.next_state for row in rows], step))}
    if rules.reward.lipschitz is not None:
        rewards, reward_step = wholes([row.reward for row in rows])
        outputs["reward"] = rules.reward, _Points([(r,) for r in rewards], reward_step)
    for o, rule in enumerate(rules.coordinates):
        question.tick()
        if rule is not rules.dynamics:
            outputs[f"coordinates[{o}]"] = rule, _Points([(r.next_state[o],) for r in rows], step)
    tests = {name: _PairTest(rule, states, points) for name, (rule, points) in outputs.items()}
    for i in range(len(rows)):
        apart = states.distances_to_earlier(i)
        for name, test in tests.items():
            question.tick()
            for j in test.doubtful(i, apart):
                question.tick()
                if not test.passes(i, j):
                    pair = f"{cited.place}[{positions[j]}] and [{positions[i]}]"
                    raise RejectedError(f"{pair} contradict lipschitz.{name}.")


def _require_rewards(question: Question, cited: Json) -> None:
    """Each row's reward must be the known one, and within the range."""
    if not (question.reward_range or any(rules.known for rules in question.rules.values())):
        return
    points = [point for row in question.transitions for point in (row.state, row.next_state)]
    largest = tuple(max(map(abs, column)) for column in zip(*points, strict=True))
    roundings: dict[Action, Fraction] = {}
    for row, place in zip(question.transitions, cited, strict=True):
        question.tick()
        rules, reward = question.rules[row.action], row.reward
        slack = rules.reward.tolerance
        if rules.known:
            if row.action not in roundings:
                terms = [[*map(abs, line)] for line in rules.known]
                roundings[row.action] = _ROUNDING * quadratic_at(question, terms, largest)[0]
            known = quadratic_at(question, rules.known, row.state)[0]
            if rules.is_logged:
                is_near = abs(reward - known) <= rules.reward.noise + roundings[row.action]
                place.require(is_near, "has another reward than known_reward gives")
            else:
                reward, slack = known, slack + roundings[row.action]
        if question.reward_range:
            low, high = question.reward_range
            slack += _ROUNDING * abs(reward)
            place.require(
                low - slack <= reward <= high + slack, "has a reward outside reward_range"
            )


class _Points:
    """Doubles, as whole multiples of 1/step and as they were."""

    def __init__(self, exact: list[Point], step: int) -> None:
        self.exact, self.step = exact, step
        self._doubles = [tuple(x / step for x in point) for point in exact]

    def distances_to_earlier(self, i: int) -> list[float]:
        return [*map(math.dist, self._doubles[:i], repeat(self._doubles[i]))]


class _PairTest:
    """‖Δoutput‖ ≤ L·‖Δx‖ + 2ε, cleared of fractions and roots: a·√out ≤ b·√in + c."""

    def __init__(self, rule: Rule, states: _Points, outputs: _Points) -> None:
        self._states, self._outputs, self._slope = states, outputs, float(rule.slope)
        self._slack = float(min(2 * rule.noise, Fraction(1 / _SAFE))) * (1 - 1e-9) - _SAFE
        slope = rule.slope * Fraction(outputs.step, states.step)
        slack = 2 * rule.noise * outputs.step
        a = max(slope.denominator, slack.denominator)
        self._a2, self._b2, self._c2 = a * a, int(slope * a) ** 2, int(slack * a) ** 2

    def doubtful(self, i: int, apart: list[float]) -> list[int]:
        """The earlier rows, except those that pass by far more than doubles can be off."""
        slope, changes = self._slope * (1 - 1e-9), self._outputs.distances_to_earlier(i)
        slack, large = self._slack, 1 / _SAFE
        return [
            j
            for j, distance in enumerate(apart)
            if not (_SAFE < distance < large and changes[j] <= slope * distance + slack < large)
        ]

    def passes(self, i: int, j: int) -> bool:
        apart, change = (
            squared_steps(p.exact[i], p.exact[j]) for p in (self._states, self._outputs)
        )
        excess = self._a2 * change - self._b2 * apart - self._c2
        return excess <= 0 or excess * excess <= 4 * self._b2 * self._c2 * apart
