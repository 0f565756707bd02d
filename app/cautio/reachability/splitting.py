"""Halve the initial set where the proof fails, and look for a start that breaks a constraint."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np

from cautio.errors import TimeLimitError, UndefinedError
from cautio.numerics.arrays import Floats
from cautio.numerics.cores import map_on_cores
from cautio.numerics.deadlines import share_of, without_grace
from cautio.reachability.findings import (
    Worst,
    constraint_finding,
    findings,
    is_proved,
    is_settled,
    least_of,
    worst_of,
)
from cautio.reachability.policies import Controller, Policy
from cautio.reachability.runs import Leg, Run
from cautio.reachability.tube import Node, Tubes
from cautio.reachability.zonotope import middle

# A piece whose centre fails is halved only this often, to map the part that holds.
_MAPPED = 5
# The pieces of a mean, the corners that are tried for a violation, and the steps for each piece
# allowed.
_FOR_MEAN, _MOST_CORNERS, _STEPS_A_PIECE = 64, 16, 250
# Boxes lose little in so few dimensions.
_FEW_DIMENSIONS = 2


class Effort(NamedTuple):
    pieces: int
    most_steps: int  # of a tube that has no horizon
    time: float = 1.0  # its share of what is left
    for_mean: bool = False
    # Whether the start is the box that was asked about, and not one around it.
    is_exact: bool = False
    advance: Callable[[float], None] = lambda _: None


@dataclass(eq=False)
class Piece:
    box: Floats
    run: Run
    share: float = 1.0
    centre: Run | None = None  # from its middle alone, if it is not settled
    split: tuple[int, float] | None = None
    halves: list["Piece"] = field(default_factory=list)

    def preorder(self) -> Iterator["Piece"]:
        yield self
        for half in self.halves:
            yield from half.preorder()

    @property
    def leaves(self) -> list["Piece"]:
        return [own for own in self.preorder() if not own.halves]


@dataclass
class Cover:
    """The initial set in pieces. A counterexample is a start and its run, by constraint."""

    root: Piece
    counterexamples: dict[int, Piece] = field(default_factory=dict)
    is_cut_short: bool = False

    @classmethod
    def of(cls, tubes: Tubes, policy: Policy, node: Node) -> "Cover":
        """By one tube."""
        return cls(
            Piece(tubes.specification.start, Run(tubes, policy, [Leg(node.path()[0], node)]))
        )

    @property
    def runs(self) -> list[Run]:
        return [piece.run for piece in self.root.leaves]

    def worst(self) -> tuple[Worst, Worst]:
        lower, upper = map(least_of, zip(*map(worst_of, self.runs), strict=True))
        return lower, upper

    def mean(self) -> tuple[float, float]:
        """As lower limits on the mean return and on minus that, for starts that are spread
        evenly.
        """
        parts = np.array(
            [
                [piece.share * side.value for side in worst_of(piece.run)]
                for piece in self.root.leaves
            ]
        )
        lower, upper = (parts.sum(axis=0) - 1e-12 * np.abs(parts).sum(axis=0)).tolist()
        return lower, upper


class Splitter:
    def __init__(self, tubes: Tubes, policy: Policy, effort: Effort) -> None:
        self._tubes, self._policy, self._effort = tubes, policy, effort
        # Writing the answer needs time too.
        self._searching = without_grace(share_of(tubes.deadline, 0.6 * effort.time))

    def cover(self) -> Cover:
        box = self._tubes.specification.start
        cover = Cover(Piece(box, self._run(self._tubes, box)))
        try:
            self._refine(cover)
        except TimeLimitError:
            cover.is_cut_short = True
        with suppress(TimeLimitError):
            self._searching = without_grace(share_of(self._tubes.deadline, 0.3 * self._effort.time))
            self._find_counterexamples(cover)
        if not self._effort.for_mean:
            _prune(cover.root)
        return cover

    def _run(self, tubes: Tubes, box: Floats) -> Run:
        """Rules are first given tubes of their own, where boxes will do or the memory needs it."""
        policy, most = self._policy, self._effort.most_steps
        rules = policy.rules if isinstance(policy, Controller) else []
        has_modes = any(rule.memory is not None for rule in rules)
        parts = len(rules) > 1 and (has_modes or box.shape[1] <= _FEW_DIMENSIONS)
        run = Run.of(tubes, policy, box, parts, most)
        if parts and not has_modes and len(run.legs) > 1 and not is_settled(run):
            other = Run.of(tubes, policy, box, False, most)
            return other if is_settled(other) else run
        return run

    def _from(self, piece: Piece, box: Floats) -> Run:
        return self._run(piece.run.tubes.forked(self._searching), box)

    def _refine(self, cover: Cover) -> None:
        """In rounds, so that the result does not depend on which thread is first."""
        effort, level, pieces, steps = self._effort, [cover.root], 1, 0
        while level and pieces < effort.pieces and steps < effort.pieces * _STEPS_A_PIECE:
            level = [own for own in level if _can_halve(own.box).any()]
            unsettled = [own for own in level if not is_settled(own.run)]
            map_on_cores(self._try_centre, unsettled, len(unsettled) > 1)
            effort.advance(1 - sum(own.share for own in unsettled))
            due = [own for own in level if self._is_worth_halving(own)][: effort.pieces - pieces]
            map_on_cores(self._halve, due, len(due) > 1)
            level, pieces = [half for own in due for half in own.halves], pieces + len(due)
            steps += sum(own.run.steps for own in level)

    def _try_centre(self, piece: Piece) -> None:
        piece.centre = self._from(piece, middle(piece.box))

    def _is_worth_halving(self, piece: Piece) -> bool:
        if self._effort.for_mean and piece.share * _FOR_MEAN > 1.5:
            return True
        return piece.centre is not None and (
            is_proved(piece.centre) or piece.share * 2**_MAPPED > 1.5
        )

    def _halve(self, piece: Piece) -> None:
        j = int(np.argmax(np.where(_can_halve(piece.box), _influences(piece.run), -1.0)))
        (low, high), halves = piece.box[:, j].tolist(), []
        at = 0.5 * (low + high)
        for ends in ((low, at), (at, high)):
            box = piece.box.copy()
            box[:, j] = ends
            with suppress(UndefinedError):
                halves.append(
                    Piece(
                        box,
                        self._from(piece, box),
                        piece.share * (ends[1] - ends[0]) / (high - low),
                    )
                )
        if len(halves) == 2:
            piece.split, piece.halves = (j, at), halves

    def _find_counterexamples(self, cover: Cover) -> None:
        """Among the pieces and their centres, and then at the corners of the worst piece and of
        all.
        """
        if not self._effort.is_exact:
            return
        root, asked = cover.root, self._tubes.specification
        known = [Piece(middle(own.box), own.centre) for own in root.preorder() if own.centre]
        known += root.leaves
        for i in range(len(asked.constraints)):
            if (
                constraint_finding(cover.runs, i).verdict != "unknown"
                or not _can_halve(root.box).any()
            ):
                continue
            worst = min(
                root.leaves, key=lambda own: constraint_finding([own.run], i).margin or math.inf
            )
            corners = (
                dict.fromkeys([*_corners(root.box), *_corners(worst.box)])
                if self._effort.pieces > 1
                else {}
            )
            tried = (
                Piece(box, self._from(worst, box))
                for box in (np.array([own, own]) for own in corners)
            )
            for piece in (own for listed in (known, tried) for own in listed):
                if constraint_finding([piece.run], i).verdict == "violated":
                    cover.counterexamples[i] = piece
                    break


def _can_halve(box: Floats) -> Floats:
    found: Floats = box[1] - box[0] > 1e-6 * np.abs(box).max(axis=0) + 1e-12
    return found


def _influences(run: Run) -> Floats:
    """How much each side of the start adds to the width of the first tube, until its generators
    merge.
    """
    plant = run.tubes.plant
    d, found = plant.coordinates.states, np.zeros(plant.coordinates.states)
    spreads = plant.observations.spreads[:d]
    for node in run.legs[0].last.path():
        if node.merge:
            break
        found += (1 / spreads) @ np.abs(node.state.forms[:d, 1 : 1 + d])
    return found


def _corners(box: Floats) -> list[tuple[float, ...]]:
    sides = [sorted({low, high}) for low, high in box.T.tolist()]
    if math.prod(map(len, sides)) <= _MOST_CORNERS:
        return [*product(*sides)]
    picks = np.random.default_rng(0).integers(2, size=(_MOST_CORNERS, box.shape[1]))
    return [*map(tuple, np.take_along_axis(box, picks, 0).tolist())]


def _prune(piece: Piece) -> None:
    """Halves that show no more than their whole would only lengthen the certificate."""
    for half in piece.halves:
        _prune(half)
    runs = [own.run for own in piece.leaves]
    if (
        piece.halves
        and not any(map(is_settled, runs))
        and _verdicts(runs) == _verdicts([piece.run])
    ):
        piece.split, piece.halves = None, []


def _verdicts(runs: list[Run]) -> tuple[bool, list[str]]:
    return any(leg.last.stop for run in runs for leg in run.legs), [
        own.verdict for own in findings(runs)
    ]
