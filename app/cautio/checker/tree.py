"""A tree proof: a box that holds every trajectory, split into leaves that each have a bound."""

from fractions import Fraction

from cautio.checker.chain import Ball, ball_at, chain_ceiling
from cautio.checker.leaf import Box, add_return, rules_of
from cautio.checker.question import Question
from cautio.checker.reading import Json
from cautio.checker.refutation import NO_TRAJECTORY, require_successors


def tree_value(question: Question, balls: list[Ball], proof: Json) -> Fraction:
    """The least of the leaves' bounds. The nodes come in preorder, lower half first."""
    nodes = proof["nodes"]
    uncovered, values, all_empty = [_root_box(question, balls, proof)], [], True
    for node in nodes:
        question.tick()
        node.require(len(uncovered) > 0, "comes after the tree has ended")
        box = uncovered.pop()
        if node["kind"].value == "split":
            uncovered += reversed(_halves(question, box, node))
            continue
        node.require(node["kind"].value == "leaf", "is neither a split nor a leaf")
        node.only("kind", "rewards", "dynamics", "repeats", "start", "anchors")
        form = rules_of(question, box, node)
        all_empty = all_empty and form.minimum() > 0
        add_return(form, node)
        values.append(form.minimum())
    nodes.require(not uncovered, "leaves part of the space uncovered")
    # One leaf that is not proved empty does not show that any trajectory exists.
    nodes.require(not all_empty and min(values) <= chain_ceiling(question), NO_TRAJECTORY)
    require_successors(question, nodes)
    return min(values)


def _root_box(question: Question, balls: list[Ball], proof: Json) -> Box:
    grid, box = question.grid, []
    for t, entry in enumerate(proof["boxes"]):
        question.tick()
        ball = ball_at(balls, entry.only("ball", "low", "high")["ball"], t)
        low, high = (grid.point(entry[side].vector(len(ball.centre))) for side in ("low", "high"))
        room = min(min(c - a, b - c) for a, c, b in zip(low, ball.centre, high, strict=True))
        entry.require(Fraction(room, grid.denominator) >= ball.radius, "does not hold its ball")
        box.append((low, high))
    proof["boxes"].require(len(box) == len(question.actions), "needs one entry for each step")
    return box


def _halves(question: Question, box: Box, split: Json) -> tuple[Box, Box]:
    t = split.only("kind", "step", "coordinate", "at")["step"].index(len(box))
    low, high = box[t]
    i, at = split["coordinate"].index(len(low)), question.grid.whole(split["at"].number())
    split.require(low[i] <= at <= high[i], "splits outside its box")
    lower, upper = list(box), list(box)
    lower[t] = low, (*high[:i], at, *high[i + 1 :])
    upper[t] = (*low[:i], at, *low[i + 1 :]), high
    return lower, upper
