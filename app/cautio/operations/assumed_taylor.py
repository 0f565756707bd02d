"""What a request's assumptions come to for a zonotope tube, in the data's own units."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cautio.assumptions.coordinates import Angle, Coordinates, Period
from cautio.assumptions.declared import Action, KnownReward
from cautio.assumptions.domain import domain_of
from cautio.assumptions.taylor import UNUSED, Smoothness, TaylorAssumptions, TaylorMode
from cautio.certificates.question import region_of
from cautio.checker.formula import CONSTANT
from cautio.data.sample import Sample
from cautio.errors import InvalidInputError
from cautio.formulas.names import Names
from cautio.numerics.arrays import Floats
from cautio.operations.assumed import (
    Assumed,
    Constants,
    Derivatives,
    Limits,
    action_space_of,
    known_reward_of,
    layers_by_action,
    no_reward,
    range_of,
)
from cautio.operations.assumed import Region as Box
from cautio.operations.assumed_filters import filtering_of, with_filters
from cautio.operations.context import require_length

# Each product of two doubles is rounded up by this.
_UP = 1 + 2.0**-50


def names_of(request: Assumed, whole: Sample) -> Names:
    if request.filters or request.exogenous:
        return with_filters(request, whole)
    d, m = whole.dimension, len(request.action_space.low) if request.action_space else 0
    plain, taken = Names(Coordinates(d), whole.coordinates), set[int]()

    def own(name: str, field: str) -> int:
        if (number := plain.column(name, field)) >= d or number in taken:
            fault = "is not a coordinate" if number >= d else "is in another angle or period"
            raise InvalidInputError(f"{field} {fault}.", field=field)
        taken.add(number)
        return number

    angles, periods, names = [], [], [*whole.coordinates]
    for j, angle in enumerate(request.angles):
        angles.append(Angle(own(angle.cos, f"angles[{j}].cos"), own(angle.sin, f"angles[{j}].sin")))
        if angle.name in (*names, *whole.input_names):
            raise InvalidInputError(f"angles[{j}].name is taken.", field=f"angles[{j}].name")
        names.append(angle.name)
    for j, period in enumerate(request.periods):
        periods.append(Period(own(period.of, f"periods[{j}].of"), period.low, period.high))
        if not 1e-6 * max(abs(period.low), 1e-20) < period.high - period.low:
            raise InvalidInputError(
                f"periods[{j}].low is not below its high.", field=f"periods[{j}].low"
            )
        _require_principal(whole, periods[-1], f"periods[{j}]")
    return Names(Coordinates(d, m, tuple(angles), tuple(periods)), names, whole.input_names)


def _require_principal(whole: Sample, period: Period, field: str) -> None:
    """Formulas see the principal value, so the log must have it too."""
    of, low, high = period
    least, most = (
        whole.tree.boxes[whole.roots, :, of].min(),
        whole.tree.boxes[whole.roots, :, of].max(),
    )
    if max(low - least, most - high) > whole.column_errors[of] + 1e-4 * (high - low):
        raise InvalidInputError(
            f"{whole.coordinates[of]} runs from {least:.6g} to {most:.6g} in the log, so it "
            f"does not wrap from {high:.6g} to {low:.6g}. One that never wraps needs no period.",
            field=field,
        )


def taylor_assumptions(
    request: Assumed, whole: Sample, names: Names, has_return: bool = True
) -> TaylorAssumptions:
    coordinates, d = names.coordinates, whole.dimension
    space = action_space_of(request, whole)
    if request.scale:
        require_length(request.scale, d, "scale")
    stages = [1.0] * (coordinates.logged - d)
    scale = (
        *(request.scale or [1.0] * d),
        *stages,
        *(request.action_scale or [1.0] * coordinates.inputs),
    )
    unlimited = Box(low=[None] * d, high=[None] * d)
    domain = domain_of(
        sides_of(request.region or unlimited, names, "region"), space, coordinates, whole.tree.table
    )
    formula, fixed = None, None
    if request.reward is not None and has_return:
        read = names.read(request.reward, "reward")
        formula, (kind, *_, number) = names.by_number(read), read.operations[read.result]
        fixed = (number, number) if kind == CONSTANT else None
    reader = _Reader(names, scale, whole, has_return)
    by_label: dict[Action | None, dict[str, Constants]] = {None: {"": request}}
    if not coordinates.inputs:
        by_label = {**layers_by_action(request, whole, whole.actions)}  # type: ignore[dict-item]
    shared = (
        None
        if all(len(own) > 1 for own in by_label.values())
        else reader.mode({"": request}, formula)
    )
    modes = {
        label: shared if shared and len(layers) == 1 else reader.mode(layers, formula)
        for label, layers in by_label.items()
    }
    may_stop = bool(request.region) or any(own.max_distance < math.inf for own in modes.values())
    limits = (
        range_of(request, whole, fixed if may_stop else None, may_stop=may_stop)
        if has_return
        else None
    )
    return TaylorAssumptions(
        coordinates,
        domain,
        modes,
        bool(request.region),
        limits,
        scale,
        request.max_distance_where_sparse,
        filtering.before
        if (filtering := filtering_of(coordinates, request.actions_before))
        else None,
    )


def sides_of(box: Box, names: Names, field: str) -> Floats:
    """With a column for each stage or angle too, which is open if the box has none."""
    coordinates = names.coordinates
    for name, side in (("low", box.low), ("high", box.high)):
        if len(side) != coordinates.count:
            require_length(side, coordinates.measured, f"{field}.{name}")
    padded = ([*side, *[None] * (coordinates.count - len(side))] for side in (box.low, box.high))
    sides = np.array(region_of(*padded))
    for i in np.flatnonzero(sides[0] > sides[1])[:1]:
        raise InvalidInputError(
            f"{field}.low[{i}] is above {field}.high[{i}].", field=f"{field}.low[{i}]"
        )
    return sides


class _Reader:
    def __init__(
        self, names: Names, scale: Sequence[float], whole: Sample, has_return: bool
    ) -> None:
        self.has_return = has_return
        self.names, self.coordinates, self.whole = names, names.coordinates, whole
        d, angles = self.coordinates.logged, len(self.coordinates.angles)
        # By the number of a coordinate or an input.
        self.units = [*scale[:d], *[1.0] * angles, *scale[d:]]

    def mode(self, layers: dict[str, Constants], formula: str | None) -> TaylorMode:
        """Later layers replace earlier ones."""

        def last(name: str) -> tuple[str, Constants] | None:
            return next(
                (own for own in reversed(layers.items()) if getattr(own[1], name) is not None), None
            )

        known, outputs = None, self.coordinates.variables[: self.coordinates.states]
        if (
            self.has_return
            and formula is None
            and (found := last("known_reward"))
            and found[1].known_reward
        ):
            known = known_reward_of(
                found[1].known_reward, self.whole.dimension, f"{found[0]}known_reward"
            )
            formula = _as_formula(known)
        if self.has_return and formula is None and not self.whole.has_reward:
            raise no_reward()
        declared = (own := last("derivatives")) and own[1].derivatives
        entries = self._entries(declared, f"{own[0]}derivatives") if own and declared else {}
        if (self.coordinates.angles or self.coordinates.periods) and not declared:
            raise InvalidInputError("angles and periods need derivatives.", field="derivatives")

        def smoothness(number: int | None) -> Smoothness:
            if number in self.coordinates.known:
                return UNUSED
            noises: dict[str, Any] = {
                k: self._constant(layers, k, number) or 0.0 for k in ("tolerance", "disturbance")
            }
            if declared:
                listed = tuple(sorted(entries.get(number, {}).items()))
                return Smoothness(declared.order, declared.others, listed, **noises)
            return self._from_constants(layers, number)._replace(**noises)

        distance = (own := last("max_distance_to_data")) and own[1].max_distance_to_data
        tolerance, disturbance = (
            self._constant(layers, k, None) or 0.0 for k in ("tolerance", "disturbance")
        )
        return TaylorMode(
            tuple(map(smoothness, outputs)),
            None if formula or not self.has_return else smoothness(None),
            formula,
            disturbance if known else 0.0,
            (known, tolerance + disturbance)
            if known and known.logged and self.whole.has_reward
            else None,
            math.inf if distance is None else distance,
        )

    def _entries(
        self, declared: Derivatives, field: str
    ) -> dict[int | None, dict[tuple[int, ...], float]]:
        found, coordinates = dict[int | None, dict[tuple[int, ...], float]](), self.coordinates

        def variable(name: str, place: str) -> int:
            if (number := self.names.column(name, place)) in coordinates.variables:
                return coordinates.variables.index(number)
            angle = next((j for j, own in enumerate(coordinates.angles) if number in own), None)
            fault = (
                "is the action, which is a label unless action_space is given"
                if angle is None
                else f"is part of an angle, so name {self.names.listed[coordinates.logged + angle]}"
            )
            raise InvalidInputError(f"{place} {fault}.", field=place)

        def output(name: str, place: str) -> int | None:
            return (
                None if name == "reward" else coordinates.variables[variable(name, f"{place}.of")]
            )

        for k, entry in enumerate(declared.entries):
            of = output(entry.of, place := f"{field}.entries[{k}]")
            by = tuple(
                sorted(variable(name, f"{place}.by[{i}]") for i, name in enumerate(entry.by))
            )
            faults = {
                "is of an input, not of an output": (of or 0) >= coordinates.count,
                f"is of a higher order than {declared.order}": len(by) > declared.order,
                "repeats an earlier entry": by in found.setdefault(of, {}),
            }
            for fault in filter(faults.get, faults):
                raise InvalidInputError(f"{place} {fault}.", field=place)
            found[of][by] = entry.at_most
        for k, own in enumerate(declared.depends):
            limits = found.setdefault(output(own.of, place := f"{field}.depends[{k}]"), {})
            causes = {variable(name, f"{place}.on[{i}]") for i, name in enumerate(own.on)}
            if any(limit and not causes.issuperset(by) for by, limit in limits.items()):
                raise InvalidInputError(
                    f"{place} leaves out a variable that an entry has.", field=place
                )
            limits |= {(j,): 0.0 for j in range(len(coordinates.variables)) if j not in causes}
        return found

    def _constant(
        self, layers: dict[str, Constants], kind: str, number: int | None
    ) -> float | None:
        """For a coordinate, or for the reward if None. It is in that output's own units."""
        given: list[tuple[str, Limits]] = [
            (p, own) for p, layer in layers.items() if (own := getattr(layer, kind))
        ]
        if number is None:
            return next((own.reward for _, own in reversed(given) if own.reward is not None), None)
        for place, own in reversed(given):
            if own.coordinates or own.dynamics is not None:
                listed, d = (
                    own.coordinates or [math.inf] * self.whole.dimension,
                    self.whole.dimension,
                )
                if len(listed) != self.coordinates.count:
                    require_length(listed, d, f"{place}{kind}.coordinates")
                if d <= number < len(listed):
                    return listed[number]
                whole = math.inf if own.dynamics is None else own.dynamics
                parts = self.coordinates.angles[number - d] if number >= d else [number]
                sizes = [min(listed[i], whole) * self.units[i] * _UP for i in parts]
                # A point within a chord c of the circle is within asin c of its own angle.
                chord = min(math.hypot(*sizes), whole * max(self.units[i] for i in parts)) * _UP
                return sizes[0] if number < d else math.asin(chord) * _UP if chord < 1 else math.pi
        return None

    def _from_constants(self, layers: dict[str, Constants], number: int | None) -> Smoothness:
        """A curvature K limits the remainder by K/2·‖a‖², and a Lipschitz constant each slope."""
        units = self.units
        if (curvature := self._constant(layers, "curvature", number)) is not None:
            entries = tuple(((j, j), curvature / unit / unit * _UP) for j, unit in enumerate(units))
            return Smoothness(2, 0.0, entries, declared_as="curvature")
        if (slope := self._constant(layers, "lipschitz", number)) is None:
            field = "lipschitz." + ("reward" if number is None else "dynamics")
            raise InvalidInputError(
                f"derivatives or {field} is required. Cautio never guesses a constant; diagnostics "
                "propose some.",
                field=field,
            )
        entries = tuple(((j,), slope / unit * _UP) for j, unit in enumerate(units))  # type: ignore[misc]
        return Smoothness(1, 0.0, entries, declared_as="lipschitz")


def _as_formula(known: KnownReward) -> str:
    terms = [f"{b!r}*x[{i}]" for i, b in enumerate(known.linear) if b]
    rows = enumerate(known.quadratic)
    terms += [f"{q!r}*(x[{i}]*x[{j}])" for i, row in rows for j, q in enumerate(row) if q]
    return " + ".join([repr(float(known.constant)), *terms])
