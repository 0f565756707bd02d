"""What is summed: rewards over a horizon, with a discount."""

import math
from typing import NamedTuple

import numpy as np

from cautio.errors import InvalidInputError
from cautio.numerics.arrays import ROUNDOFF
from cautio.pomdp.model import Model


class Bounds(NamedTuple):
    low: float
    high: float


class Objective(NamedTuple):
    horizon: int | None  # None is for ever
    discount: float

    @classmethod
    def of(cls, model: Model, horizon: int | None, discount: float | None) -> "Objective":
        discount = model.discount if discount is None else discount
        discount = 1.0 if discount is None else float(discount)
        if horizon is None and discount == 1:
            raise InvalidInputError(
                "Without a discount, an endless return has no value. Give a horizon, or a discount "
                "below 1.",
                field="horizon",
            )
        return cls(horizon, discount)

    @property
    def length(self) -> float:
        """Σ γ^t."""
        if self.horizon is None:
            return 1 / (1 - self.discount)
        return math.fsum(self.discount**t for t in range(self.horizon))

    def extremes(self, model: Model) -> Bounds:
        """No value of this many steps, or fewer, is outside these."""
        return Bounds(
            float(model.rewards.min(initial=0)) * self.length,
            float(model.rewards.max(initial=0)) * self.length,
        )

    def rounding(self, model: Model) -> float:
        """More than rounding can move any value that backups have found.

        A backup sums at most so many terms, which together are no larger than the largest value.
        """
        terms = 2 * len(model.states) + len(model.observations) + 64
        if model.kind == "mdp":
            terms = (
                2 * int(np.diff(model.moves.indptr).max()) + int(np.count_nonzero(model.start)) + 64
            )
        summing = 4 * terms * ROUNDOFF * float(np.abs(model.rewards).max()) * self.length
        return (summing + model.reward_error) * self.length
