"""Balls that hold the state, and the bound that a chain proof draws from them."""

import math
from dataclasses import dataclass
from fractions import Fraction

from cautio.checker.exact import Point, above, below
from cautio.checker.known import known_ceiling, known_floor
from cautio.checker.question import Question, Transition
from cautio.checker.reading import Json


@dataclass(frozen=True)
class Ball:
    step: int
    centre: Point
    radius: Fraction


def read_balls(question: Question, listed: Json) -> list[Ball]:
    """Ball 0 is the initial state. The listed ones follow, each from an earlier ball."""
    balls = [Ball(0, question.initial_state, question.initial_radius)]
    for entry in listed:
        question.tick()
        parent = balls[entry.only("parent", "transition")["parent"].index(len(balls))]
        entry.require(parent.step + 1 < len(question.actions), "is past the horizon")
        balls.append(_after(question, parent, question.cited(entry["transition"], parent.step)))
    return balls


def _after(question: Question, ball: Ball, transition: Transition) -> Ball:
    rule = question.rules_at(ball.step).dynamics
    radius = rule.slope * _reach(question, ball, transition.state) + rule.allowance
    return Ball(ball.step + 1, transition.next_state, above(radius))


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
        total += question.discounted(t, chain_reward(question, balls, pick, t))
    return total


def chain_reward(question: Question, balls: list[Ball], pick: Json, t: int) -> Fraction:
    ball = ball_at(balls, pick["ball"], t)
    if "multiplier" in pick:
        widths, flat = [ball.radius] * len(ball.centre), [Fraction(0)] * len(ball.centre)
        multiplier = pick.only("ball", "multiplier")["multiplier"]
        return known_floor(question, t, ball.centre, [*widths, ball.radius], flat, multiplier)
    transition = question.cited(pick.only("ball", "transition")["transition"], t)
    rule = question.rules_at(t).reward
    loss = rule.slope * _reach(question, ball, transition.state) + rule.allowance
    return below(transition.reward - loss)


def chain_ceiling(question: Question) -> Fraction:
    """An upper bound on the return, from the chain that always takes the nearest cited row."""
    ball, total = Ball(0, question.initial_state, Fraction(0)), Fraction(0)
    for t, action in enumerate(question.actions):
        question.tick()
        rows, rules = question.by_action[action], question.rules[action]
        centre = question.grid.doubles(ball.centre)
        apart = [math.dist(row.start, centre) for row in rows]
        if rules.known:
            most = known_ceiling(question, t, ball.centre, ball.radius)
        else:
            rule, slope = rules.reward, float(rules.reward.slope)
            tops = [row.output(True)[0] + slope * x for row, x in zip(rows, apart, strict=True)]
            best = rows[tops.index(min(tops))]
            most = best.reward + rule.slope * _reach(question, ball, best.state) + rule.allowance
        total -= question.discounted(t, -most)
        if t + 1 < len(question.actions):
            ball = _after(question, ball, rows[apart.index(min(apart))])
    return total
