"""A tube proof: an enclosure for each step, inside the region, and a limit on its reward."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

from cautio.checker.chain import Ball, ball_at, chain_reward, read_balls
from cautio.checker.enclosure import Enclosure, Vector, carry, fresh
from cautio.checker.exact import above, wholes
from cautio.checker.known import known_floor
from cautio.checker.model import Frame, frame_of, read_model
from cautio.checker.question import Question
from cautio.checker.reading import Json
from cautio.checker.tree import tree_value

_REWARDS = ("chain_reward", "model_reward", "known_reward")


class _Return:
    """The return so far is at least level + Σ slopes[s]·(error s of the enclosure)."""

    def __init__(self, tick: Callable[[], None]) -> None:
        self.level, self.slopes, self._tick = Fraction(0), dict[int, Vector](), tick

    def add_slope(self, enclosure: Enclosure, weight: Fraction, slope: tuple[float, ...]) -> None:
        direction, zero = wholes([weight * Fraction(x) for x in slope]), ([0] * len(slope), 1)
        for s, part in enumerate(enclosure.parts):
            self._tick()
            (new, under), (old, below) = part.pulled(direction), self.slopes.get(s, zero)
            common = max(under, below)
            p, q = common // under, common // below
            self.slopes[s] = [p * x + q * y for x, y in zip(new, old, strict=True)], common

    def close(self, enclosure: Enclosure) -> None:
        for s, slope in self.slopes.items():
            self._tick()
            self.level -= above(Fraction(*enclosure.parts[s].error.reach(slope)))
        self.slopes = {}


def tube_value(question: Question, proof: Json) -> Fraction:
    balls = read_balls(question, proof.only("kind", "balls", "steps", "boxes", "nodes")["balls"])
    steps, horizon = list(proof["steps"]), len(question.actions)
    covered = len(list(proof["boxes"])) if "nodes" in proof else 0
    proof.require(covered <= len(steps) <= horizon, "has too many or too few steps")
    enclosure, total = _around(balls[0]), _Return(question.tick)
    is_inside = question.starts_inside and _is_inside(question, enclosure)
    for t, step in enumerate(steps):
        question.tick()
        step.only("axes", *_REWARDS, "next_ball", "next_model")
        step.require(is_inside, "starts where the state is not proved to be inside the region")
        frame = frame_of(question, enclosure, step.get("axes"))
        following, is_carried = _following(question, balls, enclosure, frame, step, t)
        is_inside = following is not None and _is_inside(question, following)
        sources = sum(source in step for source in _REWARDS) + (t < covered)
        step.require(sources <= 1, "has two sources for its reward")
        step.require(
            is_inside or not (sources and question.episodes_end), "may be where the episode ends"
        )
        if t >= covered:
            level, slope = _floor(question, balls, enclosure, frame, step, t)
            total.level += question.discounted(t, level)
            if slope:
                total.add_slope(enclosure, question.discount**t, slope)
        if not is_carried:
            total.close(enclosure)
        enclosure = following or enclosure
    total.close(enclosure)
    total.level += question.range_floor(len(steps), horizon)
    if "nodes" in proof:
        proof["boxes"].require(covered > 0, "is empty")
        total.level += tree_value(
            replace(question, actions=question.actions[:covered]), balls, proof
        )
    return total.level


def _around(ball: Ball) -> Enclosure:
    return fresh(ball.centre, [ball.radius] * (len(ball.centre) + 1))


def _is_inside(question: Question, enclosure: Enclosure) -> bool:
    centre = (Fraction(x, question.grid.denominator) for x in enclosure.centre)
    return all(
        low <= middle - width and middle + width <= high
        for middle, width, (low, high) in zip(
            centre, enclosure.sizes, question.region or (), strict=False
        )
    )


def _following(
    question: Question, balls: list[Ball], enclosure: Enclosure, frame: Frame, step: Json, t: int
) -> tuple[Enclosure | None, bool]:
    """The next enclosure if the step gives one, and whether it carries this one's errors."""
    if "next_ball" in step:
        step.require("next_model" not in step, "has two sources for the next enclosure")
        return _around(ball_at(balls, step["next_ball"], t + 1)), False
    if "next_model" not in step:
        return None, False
    model = read_model(question, t, frame, step["next_model"], False)
    centre = question.grid.point(model.centre)
    if model.jacobian:
        return carry(
            enclosure, model.jacobian, centre, model.error, model.flat, question.tick
        ), True
    return fresh(centre, model.flat), False


def _floor(
    question: Question, balls: list[Ball], enclosure: Enclosure, frame: Frame, step: Json, t: int
) -> tuple[Fraction, tuple[float, ...]]:
    """A level and a slope, with reward ≥ level + slope·(state − centre). An empty slope is 0."""
    if "chain_reward" in step:
        return chain_reward(question, balls, step["chain_reward"], t), ()
    if "model_reward" in step:
        model = read_model(question, t, frame, step["model_reward"], True)
        return Fraction(model.centre[0]) - model.error[0], model.jacobian[
            0
        ] if model.jacobian else ()
    if "known_reward" not in step:
        return question.least_reward(t), ()
    tangent, d = step["known_reward"].only("multiplier", "slope"), question.dimension
    slope = tangent["slope"].vector(d) if "slope" in tangent else ()
    sizes, exact = [*enclosure.sizes[:-1], frame.radius], [*map(Fraction, slope or [0] * d)]
    return known_floor(question, t, enclosure.centre, sizes, exact, tangent["multiplier"]), slope


def steps_on_range(proof: Json, horizon: int) -> int:
    """How many steps of a checked proof have no source for their reward but the range."""
    if proof["kind"].value != "tube":
        return 0
    covered = proof["boxes"].length() if "nodes" in proof else 0
    return horizon - covered - sum(name in step for step in proof["steps"] for name in _REWARDS)
