"""What the user declares about the system. docs/assumptions.md says what each part means."""

import hashlib
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats

Action = str | int | float
Vector = tuple[float, ...]


class OutputLimits(NamedTuple):
    """Limits on one output. A constant that was not declared is infinite."""

    lipschitz: float
    tolerance: float = 0.0
    disturbance: float = 0.0
    curvature: float = math.inf

    @property
    def noise(self) -> float:
        """How far a logged value can be from the undisturbed system's."""
        return self.tolerance + self.disturbance


class KnownReward(NamedTuple):
    """constant + linear·x + xᵀ·quadratic·x, in the data's own units."""

    constant: float
    linear: Vector
    quadratic: tuple[Vector, ...]
    logged: bool = True  # whether the log's rewards are this one's

    def matrix(self, scale: Vector | None) -> Floats:
        """The symmetric M for which the reward is (x, 1)ᵀ·M·(x, 1), with x in scaled units."""
        d = len(self.linear)
        matrix = np.zeros((d + 1, d + 1))
        matrix[:d, :d], matrix[d] = self.quadratic, (*self.linear, self.constant)
        units = np.array([*(scale or [1.0] * d), 1.0])
        return np.asarray((matrix + matrix.T) / 2 * np.outer(units, units))


class Mode(NamedTuple):
    """All that is assumed under one action. `coordinates` is empty, or has limits for each."""

    dynamics: OutputLimits
    reward: OutputLimits
    coordinates: tuple[OutputLimits, ...] = ()
    known: KnownReward | None = None

    def named(self) -> dict[str, OutputLimits]:
        by_coordinate = {f"coordinates[{i}]": assumed for i, assumed in enumerate(self.coordinates)}
        return {"dynamics": self.dynamics, "reward": self.reward, **by_coordinate}

    @property
    def is_curved(self) -> bool:
        return min(self.dynamics.curvature, self.reward.curvature) < math.inf


class Region(NamedTuple):
    """A box in the data's own units. An open side is infinite."""

    low: Vector
    high: Vector


class Scope(NamedTuple):
    """The assumptions that decide which rows are used, and how far apart they are."""

    scale: Vector | None = None
    region: Region | None = None

    @property
    def name(self) -> str:
        """Under which its audits are stored."""
        return hashlib.sha256(repr(self).encode()).hexdigest() if any(self) else ""


@dataclass(frozen=True)
class Assumptions:
    modes: dict[Action, Mode]
    scope: Scope = field(default_factory=Scope)
    reward_range: tuple[float, float] | None = None
    initial_radius: float = 0.0
    # `max_distance_to_data`, for the actions that have one.
    max_distances: dict[Action, float] = field(default_factory=dict)

    def __hash__(self) -> int:
        distances = self.max_distances.values()
        return hash((*self.modes.values(), self.reward_range, self.initial_radius, *distances))

    def multiplied(self, factor: float, kinds: Collection[str]) -> "Assumptions":
        """With these fields of every output multiplied by a positive factor."""

        def scaled(assumed: OutputLimits) -> OutputLimits:
            return assumed._replace(**{kind: factor * getattr(assumed, kind) for kind in kinds})

        modes = {
            action: Mode(scaled(dynamics), scaled(reward), tuple(map(scaled, coordinates)), known)
            for action, (dynamics, reward, coordinates, known) in self.modes.items()
        }
        return replace(self, modes=modes)


def by_coordinate(
    whole: OutputLimits, given: Sequence[Sequence[float] | None]
) -> tuple[OutputLimits, ...]:
    """Limits for each coordinate, from a list or None for each field. Empty if all are None.

    What holds for the whole state holds for each coordinate too.
    """
    if not any(given):
        return ()
    d = max(len(constants or ()) for constants in given)
    columns = [
        [float(min(constant, limit)) for constant in constants or [limit] * d]
        for constants, limit in zip(given, whole, strict=True)
    ]
    return tuple(OutputLimits(*constants) for constants in zip(*columns, strict=True))
