"""The cited transitions must be the user's own, and must fit the stated constants."""

import math
from collections import defaultdict
from collections.abc import Callable
from fractions import Fraction
from itertools import repeat

from cautio.checker.exact import Point, squared_steps, wholes
from cautio.checker.question import Question, Rule
from cautio.checker.reading import Action, Json, RejectedError

# Whether the data hold a transition with this action, state, reward and next state.
Lookup = Callable[[Action, tuple[float, ...], float, tuple[float, ...]], bool]

# Well clear of underflow, as its reciprocal is of overflow.
_SAFE = 1e-200


def require_in_data(cited: Json, dimension: int, has: Lookup) -> None:
    """Transitions match by content, so the order of the data does not matter."""
    for row in cited:
        state, next_state = row["state"].vector(dimension), row["next_state"].vector(dimension)
        is_there = has(row["action"].action(), state, row["reward"].number(), next_state)
        row.require(is_there, "is not in the data")


def require_consistent(question: Question) -> None:
    """Assumptions that the data break describe no system, and would prove anything."""
    by_action: dict[Action, list[int]] = defaultdict(list)
    for position, transition in enumerate(question.transitions):
        by_action[transition.action].append(position)
    rows, step = question.transitions, question.grid.denominator
    rewards, reward_step = wholes([row.reward for row in rows])
    for action, positions in by_action.items():
        rules, states = question.rules[action], _Points([rows[i].state for i in positions], step)
        outputs = {"dynamics": _Points([rows[i].next_state for i in positions], step)}
        if rules.reward.lipschitz is not None:
            outputs["reward"] = _Points([(rewards[i],) for i in positions], reward_step)
        tests = {name: _PairTest(getattr(rules, name), states, outputs[name]) for name in outputs}
        for i in range(len(positions)):
            question.tick()
            apart = states.distances_to_earlier(i)
            for name, test in tests.items():
                for j in test.doubtful(i, apart):
                    if not test.passes(i, j):
                        raise _contradiction(positions[j], positions[i], name)


def _contradiction(first: int, second: int, name: str) -> RejectedError:
    return RejectedError(
        f"certificate.transitions[{first}] and [{second}] contradict lipschitz.{name}."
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
        slope = rule.slope * Fraction(outputs.step, states.step)
        slack = 2 * rule.noise * outputs.step
        a = max(slope.denominator, slack.denominator)
        self._a2, self._b2, self._c2 = a * a, int(slope * a) ** 2, int(slack * a) ** 2

    def doubtful(self, i: int, apart: list[float]) -> list[int]:
        """The earlier rows, except those that pass by far more than doubles can be off."""
        slope, changes = self._slope * (1 - 1e-9), self._outputs.distances_to_earlier(i)
        return [
            j
            for j, distance in enumerate(apart)
            if not (
                _SAFE < distance < 1 / _SAFE and changes[j] + _SAFE <= slope * distance < 1 / _SAFE
            )
        ]

    def passes(self, i: int, j: int) -> bool:
        apart, change = (
            squared_steps(p.exact[i], p.exact[j]) for p in (self._states, self._outputs)
        )
        excess = self._a2 * change - self._b2 * apart - self._c2
        return excess <= 0 or excess * excess <= 4 * self._b2 * self._c2 * apart
