"""A reward that is known as a quadratic."""

from fractions import Fraction

from cautio.checker.exact import Point, below, norm_above
from cautio.checker.question import Question
from cautio.checker.reading import Json, RejectedError


def _matrix(question: Question, t: int) -> list[list[Fraction]]:
    matrix = question.rules_at(t).known
    if matrix is None:
        raise RejectedError("The proof uses a known_reward that is not assumed.")
    return matrix


def known_at(question: Question, t: int, point: Point) -> tuple[Fraction, list[Fraction]]:
    """The reward of step t at a point, and its gradient."""
    return quadratic_at(question, _matrix(question, t), point)


def quadratic_at(
    question: Question, matrix: list[list[Fraction]], point: Point
) -> tuple[Fraction, list[Fraction]]:
    x, pulls = [*(Fraction(c, question.grid.denominator) for c in point), Fraction(1)], []
    for row in matrix:
        question.tick()
        pulls.append(sum((m * c for m, c in zip(row, x, strict=True) if m), Fraction(0)))
    value = sum((pull * c for pull, c in zip(pulls, x, strict=True)), Fraction(0))
    return value, [2 * pull for pull in pulls[:-1]]


def known_ceiling(question: Question, t: int, centre: Point, radius: Fraction) -> Fraction:
    """The reward of step t is at most this on a ball."""
    level, gradient = known_at(question, t, centre)
    bend = norm_above(m for row in _matrix(question, t)[:-1] for m in row[:-1])
    rise = (norm_above(gradient) + bend * radius) * radius
    return level + rise + question.rules_at(t).reward.disturbance


def tangent_bend(question: Question, t: int) -> Fraction:
    """Gershgorin's limit on the least eigenvalue of the quadratic part."""
    rows = _matrix(question, t)[:-1]
    return min(row[i] + abs(row[i]) - sum(map(abs, row[:-1])) for i, row in enumerate(rows))


def known_floor(
    question: Question,
    t: int,
    centre: Point,
    sizes: list[Fraction],
    slope: list[Fraction],
    multiplier: Json,
) -> Fraction:
    """A level with reward ≥ level + slope·δ at centre + δ, for any δ within these sizes."""
    (level, gradient), (*widths, radius) = known_at(question, t, centre), sizes
    mu = multiplier.exact(0)
    level -= mu * radius**2 + question.rules_at(t).reward.disturbance
    for i, (row, width) in enumerate(zip(_matrix(question, t), widths, strict=False)):
        question.tick()
        pull, bend = abs(gradient[i] - slope[i]), row[i] + mu
        at = pull / (2 * bend) if pull < 2 * bend * width else width
        across = sum(abs(row[j]) * other for j, other in enumerate(widths) if j != i and row[j])
        level += below((bend * at - pull) * at - width * across)
    return below(level)
