"""Policies that a design has tried to prove, and the best of them."""

import math
from typing import Literal, NamedTuple

import numpy as np

from cautio.errors import UndefinedError
from cautio.operations.control_fields import Decision
from cautio.operations.decision import Asked
from cautio.operations.tubes import TubeProver
from cautio.reachability.findings import findings, is_proved, legs_of
from cautio.reachability.runs import Run
from cautio.reachability.splitting import Cover
from cautio.reachability.zonotope import middle

Form = Literal["sequence", "feedback", "parameters", "baseline"]


class Candidate(NamedTuple):
    """`merit` is its lower bound or least margin if it is proved, and else how near it comes."""

    is_proved: bool
    merit: float
    form: Form
    decision: Decision
    asked: Asked
    cover: Cover


class Contest:
    def __init__(self, prover: TubeProver) -> None:
        self.prover, self.count = prover, 0
        self.best: Candidate | None = None
        self.undefined: UndefinedError | None = None

    @property
    def is_won(self) -> bool:
        return bool(self.best and self.best.is_proved)

    def enter(self, decision: Decision, form: Form, most_pieces: int) -> Candidate | None:
        """None if it is undefined somewhere. Of equals, the first stays the best."""
        field = "baseline" if form == "baseline" else "policy"
        asked, self.count = self.prover.reader.read(decision, field), self.count + 1
        try:
            cover = self.prover.cover(asked, 0.3, 1)
            if (
                most_pieces > 1
                and not is_proved(cover.root.run)
                and self._holds_from_the_middle(asked, cover)
            ):
                cover = self.prover.cover(asked, 0.3, most_pieces)
        except UndefinedError as error:
            if form == "baseline":
                raise
            self.undefined = error
            return None
        found = Candidate(*_standing(cover), form, decision, asked, cover)
        self.best = found if self.best is None or found[:2] > self.best[:2] else self.best
        return found

    def _holds_from_the_middle(self, asked: Asked, cover: Cover) -> bool:
        """Otherwise no splitting can prove it."""
        box, tubes = cover.root.box, cover.root.run.tubes
        if not np.ptp(box, axis=0).any():
            return False
        centre = middle(box)
        return is_proved(
            Run.of(
                tubes,
                asked.policy,
                centre,
                cover.root.run.parts,
                self.prover.limits.max_tube_horizon,
            )
        )


def _standing(cover: Cover) -> tuple[bool, float]:
    runs, asked = cover.runs, cover.root.run.tubes.specification
    found = findings(runs)
    margins = [own.margin for own in found if own.margin is not None]
    if all(map(is_proved, runs)):
        quickest = -(found[-1].step or 0) if asked.goal else min(margins, default=0.0)
        return True, cover.worst()[0].value if asked.has_return else float(quickest)
    # Getting far comes first, and then missing a constraint by little.
    reached = min((leg.last.step for leg in legs_of(runs) if leg.last.stop), default=math.inf)
    spread = float(cover.root.run.tubes.plant.observations.spreads.max())
    short = math.tanh(min([*margins, 0.0]) / spread)
    return False, short if reached == math.inf else -1 - 1 / (1 + reached / min(asked.horizon, 200))
