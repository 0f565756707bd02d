"""What a zonotope tube assumes: a limit on the Taylor remainder of each output."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cautio.assumptions.coordinates import Coordinates
from cautio.assumptions.declared import Action, KnownReward, Region, Vector


class Smoothness(NamedTuple):
    """Limits on one output's partial derivatives, and its noise, in the data's own units.

    An entry is the sorted variables to differentiate by, and a limit. `others` limits those of
    the highest `order` that are not listed.
    """

    order: int
    others: float
    entries: tuple[tuple[tuple[int, ...], float], ...] = ()
    tolerance: float = 0.0
    disturbance: float = 0.0
    declared_as: str = "derivatives"  # or the constant from which it follows

    def multiplied(self, factor: float, kinds: Collection[str]) -> "Smoothness":
        by, tolerance, disturbance = (
            factor if kind in kinds else 1.0
            for kind in (self.declared_as, "tolerance", "disturbance")
        )
        return self._replace(
            others=by * self.others,
            entries=tuple((variables, by * limit) for variables, limit in self.entries),
            tolerance=tolerance * self.tolerance,
            disturbance=disturbance * self.disturbance,
        )


UNUSED = Smoothness(1, 0.0)


class TaylorMode(NamedTuple):
    """All that is assumed under one label, or under all continuous actions."""

    dynamics: tuple[Smoothness, ...]  # with UNUSED for the variables that are not learnt
    reward: Smoothness | None = None  # of the logged reward, where that is the one to bound
    formula: str | None = None  # or else the reward, with the variables by number
    formula_disturbance: float = 0.0
    known: tuple[KnownReward, float] | None = None  # what the log must match, and within what
    max_distance: float = math.inf

    @property
    def outputs(self) -> tuple[Smoothness, ...]:
        return (*self.dynamics, self.reward) if self.reward else self.dynamics


@dataclass(frozen=True)
class TaylorAssumptions:
    """With continuous actions, the only mode is that of the label None."""

    coordinates: Coordinates
    domain: Region  # of the variables: the region, and then the action space
    modes: dict[Action | None, TaylorMode]
    has_region: bool = False
    reward_range: tuple[float, float] | None = None
    # Of the logged coordinates and then the inputs, for distances to the data.
    scale: Vector = field(default_factory=tuple)
    where_sparse: float = 0.0  # `max_distance_where_sparse`
    before: tuple[float, ...] | None = None  # `actions_before`

    def __hash__(self) -> int:
        return hash((self.coordinates, self.domain, *self.modes.values(), self.reward_range))

    def multiplied(self, factor: float, kinds: Collection[str]) -> "TaylorAssumptions":
        def scaled(mode: TaylorMode) -> TaylorMode:
            return mode._replace(
                dynamics=tuple(own.multiplied(factor, kinds) for own in mode.dynamics),
                reward=mode.reward and mode.reward.multiplied(factor, kinds),
                formula_disturbance=mode.formula_disturbance * factor ** ("disturbance" in kinds),
            )

        return replace(self, modes={label: scaled(mode) for label, mode in self.modes.items()})
