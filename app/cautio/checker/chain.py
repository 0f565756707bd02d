"""Balls that hold the state, and the bound that a chain proof draws from them."""

from dataclasses import dataclass
from fractions import Fraction

from cautio.checker.exact import Point, above, below
from cautio.checker.reading import Json, Question


@dataclass(frozen=True)
class Ball:
    step: int
    centre: Point
    radius: Fraction


def read_balls(question: Question, listed: Json) -> list[Ball]:
    """Ball 0 is the initial state. The listed ones follow, each from an earlier ball."""
    balls = [Ball(0, question.initial_state, Fraction(0))]
    for entry in listed:
        question.tick()
        parent = balls[entry.only("parent", "transition")["parent"].index(len(balls))]
        entry.require(parent.step + 1 < len(question.actions), "is past the horizon")
        transition = question.cited(entry["transition"], parent.step)
        rule = question.rules_at(parent.step).dynamics
        radius = rule.lipschitz * _reach(question, parent, transition.state) + rule.tolerance
        balls.append(Ball(parent.step + 1, transition.next_state, above(radius)))
    return balls


def ball_at(balls: list[Ball], index: Json, step: int) -> Ball:
    ball = balls[index.index(len(balls))]
    index.require(ball.step == step, f"is not a ball of step {step}")
    return ball


def _reach(question: Question, ball: Ball, point: Point) -> Fraction:
    return question.grid.distance_above(ball.centre, point) + ball.radius


def chain_value(question: Question, proof: Json) -> Fraction:
    balls = read_balls(question, proof.only("kind", "balls", "rewards")["balls"])
    picks = list(proof["rewards"])
    proof["rewards"].require(len(picks) == len(question.actions), "needs one entry for each step")
    total = Fraction(0)
    for t, pick in enumerate(picks):
        question.tick()
        ball = ball_at(balls, pick.only("ball", "transition")["ball"], t)
        transition, rule = question.cited(pick["transition"], t), question.rules_at(t).reward
        loss = rule.lipschitz * _reach(question, ball, transition.state) + rule.tolerance
        total += question.discounted(t, below(transition.reward - loss))
    return total
