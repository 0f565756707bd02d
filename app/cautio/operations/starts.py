"""Where a question starts, as a box for zonotopes or as a ball for the other methods."""

import math
from typing import Any

import numpy as np

from cautio.data.filters import after_history
from cautio.errors import InvalidInputError
from cautio.formulas.names import Names
from cautio.numerics.arrays import Floats
from cautio.operations.assumed import Region
from cautio.operations.assumed_taylor import sides_of
from cautio.operations.context import require_length
from cautio.operations.history import History, numbers_in
from cautio.reachability.plant import Plant

Start = list[float] | Region | History

_OFF_CIRCLE = 0.02


def as_ball(
    start: list[float] | Region, scale: list[float] | None, dimension: int
) -> tuple[list[float], float]:
    """The smallest around it, in scaled units."""
    if isinstance(start, list):
        return start, 0.0
    for name in ("low", "high"):
        require_length(getattr(start, name), dimension, f"initial_set.{name}")
    sides = np.array([start.low, start.high], np.float64)
    _require_box(sides)
    centre = sides.mean(axis=0)
    halves = np.abs(sides - centre).max(axis=0) + 2.0**-50 * np.abs(sides).max(axis=0)
    return centre.tolist(), math.hypot(*(halves / (scale or 1.0))) * (1 + 2.0**-48)


def _require_box(sides: Floats) -> None:
    for i in np.flatnonzero(~(np.isfinite(sides).all(axis=0) & (sides[0] <= sides[1])))[:1]:
        raise InvalidInputError(
            f"initial_set needs a number on each side of coordinate {i}, the low one first.",
            field=f"initial_set.low[{i}]",
        )


def is_own_box(start: Start, radius: float, names: Names) -> bool:
    """Whether `as_box` gives the start itself, and not more."""
    pairs = [i for angle in names.coordinates.angles for i in angle]
    if names.coordinates.filters:
        return False
    return not radius and not (
        pairs and (not isinstance(start, Region) or any(start.low[i] is not None for i in pairs))
    )


def past_of(start: Start, names: Names) -> dict[str, Any] | None:
    """The history that the filters are computed from, as a certificate has it."""
    if not (isinstance(start, History) and names.coordinates.filters):
        return None
    history, count = _with_lags(start, names), names.coordinates.inputs
    actions = [
        numbers_in(u, count, f"history.actions[{t}]") if count else []
        for t, u in enumerate(history.actions)
    ]
    found = {"states": history.states, "actions": actions}
    is_known = history.actions_before is not None and count > 0
    return found | (
        {"actions_before": numbers_in(history.actions_before, count, "history.actions_before")}
        if is_known
        else {}
    )


def _with_lags(history: History, names: Names) -> History:
    return history.with_lags(
        names.listed[: names.coordinates.measured], names.listed[names.coordinates.count :]
    )


def _stages(past: dict[str, Any] | None, names: Names) -> Floats:
    """With no history, they can be anywhere in their sources' ranges."""
    coordinates, given = names.coordinates, past or {"states": [], "actions": []}
    rows = np.array(
        [[*x, *u] for x, u in zip(given["states"], given["actions"], strict=False)], np.float64
    )
    return after_history(
        coordinates.filters, rows, coordinates.measured, given.get("actions_before")
    )


def as_box(start: Start, radius: float, plant: Plant, names: Names, field: str) -> Floats:
    """Of the state's variables. An angle is given by its own sides, or by its cosine and sine."""
    coordinates, d, past = plant.coordinates, plant.coordinates.measured, past_of(start, names)
    start = _with_lags(start, names).states[-1] if isinstance(start, History) else start
    if isinstance(start, list):
        require_length(start, d, field)
        sides = np.array(
            [[*start, *[far] * (coordinates.count - d)] for far in (-math.inf, math.inf)]
        )
    else:
        sides, field = sides_of(start, names, "initial_set"), "initial_set"
    if coordinates.filters:
        sides[:, d:] = np.where(np.isfinite(sides[:, d:]), sides[:, d:], _stages(past, names))
    if radius:
        reach = radius * np.array(plant.assumptions.scale[:d])
        # All of a history is measured as badly as its last state, and a stage is a mean of those.
        fed = [reach[own.of] if own.of < d else 0.0 for own in coordinates.filters]
        reach = np.append(reach, np.repeat(fed, [own.length for own in coordinates.filters]))
        widened = sides[:, : len(reach)]
        widened += np.outer([-1, 1], reach + 2.0**-48 * (reach + np.abs(widened).max(axis=0)))
    for a, pair in enumerate(coordinates.angles):
        if (
            np.isfinite(sides[:, d + a]).all()
            and not np.isfinite(sides[:, [*pair]]).any()
            and not radius
        ):
            sides[:, [*pair]] = 0.0
        elif np.isfinite(sides[:, [*pair]]).all() and not np.isfinite(sides[:, d + a]).any():
            sides[:, d + a] = _angles_in(sides[:, [*pair]], field, [names.listed[i] for i in pair])
        else:
            raise InvalidInputError(
                f"initial_set needs either {names.listed[d + a]} or its cosine and sine, with null "
                "for the other. An initial_radius needs the cosine and sine.",
                field="initial_set",
            )
    _require_box(sides)
    for of, low, high, change in coordinates.exogenous:
        if change < high - low and not low <= sides[0, of] <= sides[1, of] <= high:
            raise InvalidInputError(
                f"{names.listed[of]} starts outside its range in exogenous, which it has "
                "to move within.",
                field="exogenous",
            )
    box = sides[:, coordinates.variables[: coordinates.states]]
    for j, (_, period) in coordinates.branches.items():
        if not plant.periods[j] and (
            turns := round((plant.domain[:, j].mean() - box[:, j].mean()) / period)
        ):
            box[:, j] += turns * period + np.array([-1, 1]) * 2.0**-46 * period * (abs(turns) + 1)
    return np.ascontiguousarray(box)


def _angles_in(sides: Floats, field: str, names: list[str]) -> tuple[float, float]:
    nearest, furthest = np.hypot(*np.clip(0.0, *sides)), np.hypot(*np.abs(sides).max(axis=0))
    if (off := max(nearest - 1, 1 - furthest, 0.0)) > _OFF_CIRCLE:
        raise InvalidInputError(
            f"In {field}, {' and '.join(names)} are not a cosine and a sine.", field=field
        )
    if nearest == 0:
        return -math.pi, math.pi
    cos, sin = sides.mean(axis=0).tolist()
    turns = [
        math.atan2(y * cos - x * sin, x * cos + y * sin) for x in sides[:, 0] for y in sides[:, 1]
    ]
    # A point that is off the circle was rounded, perhaps along it too.
    middle, room = math.atan2(sin, cos), 2 * off + 1e-14
    return middle + min(turns) - room, middle + max(turns) + room
