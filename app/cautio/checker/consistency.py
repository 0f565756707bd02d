"""The cited transitions must be the user's own, and must fit the stated constants."""

from collections import defaultdict
from collections.abc import Callable
from fractions import Fraction

from cautio.checker.exact import squared_steps
from cautio.checker.question import Question, Rule
from cautio.checker.reading import Action, Json, RejectedError

# Whether the data hold a transition with this action, state, reward and next state.
Lookup = Callable[[Action, tuple[float, ...], float, tuple[float, ...]], bool]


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
    reward_step = max((row.reward.denominator for row in rows), default=1)
    rewards = [int(row.reward * reward_step) for row in rows]
    for action, positions in by_action.items():
        dynamics = _PairTest(question.rules[action].dynamics, step, step)
        rule = question.rules[action].reward
        reward = None if rule.lipschitz is None else _PairTest(rule, step, reward_step)
        for count, i in enumerate(positions):
            question.tick()
            for j in positions[:count]:
                apart = squared_steps(rows[i].state, rows[j].state)
                if not dynamics.passes(
                    apart, squared_steps(rows[i].next_state, rows[j].next_state)
                ):
                    raise _contradiction(j, i, "dynamics")
                if reward and not reward.passes(apart, (rewards[i] - rewards[j]) ** 2):
                    raise _contradiction(j, i, "reward")


def _contradiction(first: int, second: int, name: str) -> RejectedError:
    return RejectedError(
        f"certificate.transitions[{first}] and [{second}] contradict lipschitz.{name}."
    )


class _PairTest:
    """‖Δoutput‖ ≤ L·‖Δx‖ + 2ε, cleared of fractions and roots: a·√out ≤ b·√in + c."""

    def __init__(self, rule: Rule, input_step: int, output_step: int) -> None:
        slope = rule.slope * Fraction(output_step, input_step)
        slack = 2 * rule.noise * output_step
        a = max(slope.denominator, slack.denominator)
        self.a2, self.b2, self.c2 = a * a, int(slope * a) ** 2, int(slack * a) ** 2

    def passes(self, squared_input: int, squared_output: int) -> bool:
        excess = self.a2 * squared_output - self.b2 * squared_input - self.c2
        return excess <= 0 or excess * excess <= 4 * self.b2 * self.c2 * squared_input
