"""What a request's filters and exogenous inputs come to."""

import math
from collections.abc import Sequence

import numpy as np

from cautio.assumptions.coordinates import Coordinates
from cautio.checker.filters import MOST_STAGES, Exogenous, Filter
from cautio.data.filters import Filtering
from cautio.data.sample import Sample
from cautio.errors import InvalidInputError, TooLargeError
from cautio.formulas.names import Names
from cautio.numerics.arrays import Floats
from cautio.operations.assumed import (
    ActionSpace,
    Assumed,
    ExogenousFields,
    FilterFields,
    action_space_of,
)
from cautio.operations.context import require_length
from cautio.operations.history import numbers_in


def _fault(field: str, fault: str) -> InvalidInputError:
    return InvalidInputError(f"{field} {fault}.", field=field)


def exogenous_of(given: Sequence[ExogenousFields], plain: Names) -> tuple[Exogenous, ...]:
    found = list[Exogenous]()
    for j, own in enumerate(given):
        field = f"exogenous[{j}]"
        if (of := plain.column(own.of, f"{field}.of")) >= plain.coordinates.logged:
            raise _fault(f"{field}.of", "is an action column. Upload it as a column of the state")
        if any(of == other.of for other in found):
            raise _fault(f"{field}.of", "is given twice")
        if own.low > own.high:
            raise _fault(f"{field}.low", "is above its high")
        found.append(
            Exogenous(of, own.low, own.high, math.inf if own.change is None else own.change)
        )
    if len(found) == plain.coordinates.logged:
        raise _fault("exogenous", "leaves no coordinate to be an output")
    return tuple(found)


def with_filters(request: Assumed, whole: Sample) -> Names:
    """The stages follow the measured coordinates."""
    for name in ("angles", "periods"):
        if getattr(request, name):
            raise _fault(name, "cannot be declared with filters or exogenous")
    if not any(own.derivatives for own in (request, *request.by_action)):
        raise InvalidInputError("filters and exogenous need derivatives.", field="derivatives")
    if (stages := sum(own.length for own in request.filters)) > MOST_STAGES:
        raise TooLargeError(
            f"filters has {stages} stages, and the limit is {MOST_STAGES}.",
            field="filters",
            limit=MOST_STAGES,
        )
    d, space = whole.dimension, action_space_of(request, whole)
    inputs, names = len(space.low) if space else 0, [*whole.coordinates]
    plain = Names(Coordinates(d, inputs), whole.coordinates, whole.input_names)
    exogenous = exogenous_of(request.exogenous, plain)
    ranges = ranges_of(whole, request.action_space, exogenous)
    if request.region:
        for side, ends in enumerate((request.region.low, request.region.high)):
            require_length(ends[:d], d, "region")
            ranges[side, :d] = np.where(
                np.isnan(ranges[side, :d]), np.array(ends[:d], np.float64), ranges[side, :d]
            )
    filters = tuple(
        _filter(own, f"filters[{j}]", plain, whole, ranges) for j, own in enumerate(request.filters)
    )
    for j, own in enumerate(request.filters):
        added = [f"{own.name}{k + 1}" for k in range(own.length)]
        if {*added} & {*names, *whole.input_names}:
            raise _fault(f"filters[{j}].name", "gives a stage a name that is taken")
        names += added
    return Names(
        Coordinates(d + stages, inputs, filters=filters, exogenous=exogenous),
        names,
        whole.input_names,
    )


def ranges_of(whole: Sample, space: ActionSpace | None, exogenous: Sequence[Exogenous]) -> Floats:
    """What is declared of the coordinates and the inputs, with NaN for the outputs."""
    found = np.full((2, whole.dimension), math.nan)
    for own in exogenous:
        found[:, own.of] = own.low, own.high
    return np.hstack([found, [space.low, space.high]]) if space else found


def logged_range(whole: Sample, of: int) -> tuple[float, float]:
    d = whole.dimension
    values = whole.tree.table[:, of] if of < d else whole.inputs.values[whole.rows, of - d]
    return values.min().item(), values.max().item()


def _filter(given: FilterFields, field: str, plain: Names, whole: Sample, ranges: Floats) -> Filter:
    """A range that is not its own is widened to hold the log."""
    if (of := plain.column(given.of, f"{field}.of")) >= ranges.shape[1]:
        raise _fault(f"{field}.of", "is the action, which is a label unless action_space is given")
    (least, most), (low, high) = logged_range(whole, of), ranges[:, of].tolist()
    low, high = (
        min(low, least) if given.low is None else given.low,
        max(high, most) if given.high is None else given.high,
    )
    if math.isnan(low + high):
        raise _fault(
            field,
            f"needs low and high, or a region: the range of {plain.listed[of]} before the log",
        )
    if not low <= least <= most <= high:
        raise _fault(
            field, f"has a range that does not hold the log's own, {least:.6g} to {most:.6g}"
        )
    return Filter(of, float(given.pole), given.length, float(low), float(high))


def filtering_of(coordinates: Coordinates, before: object) -> Filtering | None:
    if not coordinates.filters:
        return None
    is_known = before is not None and coordinates.inputs > 0
    return Filtering(
        coordinates.filters,
        tuple(numbers_in(before, coordinates.inputs, "actions_before")) if is_known else None,
    )
