"""Constants that the data allow, with a margin. The true ones can still be larger."""

import math
from decimal import ROUND_CEILING, Context
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from cautio.assumptions.declared import Action, Assumptions, Mode, OutputLimits
from cautio.audit.curvature import rows_of
from cautio.audit.lipschitz import out_of_time, worst_pairs
from cautio.audit.whole import audit
from cautio.data.sample import Output, Sample
from cautio.errors import ContradictionError, InvalidInputError
from cautio.numerics.arrays import Floats
from cautio.numerics.deadlines import Deadline
from cautio.proposals.probes import deviations, most_rows, posed, require_time
from cautio.proposals.smooth import fits
from cautio.proposals.spacing import max_distances

# Each estimate is multiplied by its margin.
MARGINS = {"lipschitz": 1.25, "curvature": 2.0, "derivatives": 2.0, "disturbance": 1.25}
# Noise is taken to reach as far beyond its largest value as that lies beyond this many others.
# That adds little to noise with a sharp limit, and much to noise whose tail is still thinning out.
TAIL = 8
_MOST_COORDINATES = 12
# The steepest pair of a large log is slow to find, and so is the proof of a constant that is tight.
_ROOM_FOR_OTHER_ROWS = 1.05
_MOST_RAISES, _RAISE = 24, 1.2
# An action keeps constants of its own when the roughest action's are this much larger.
_MUCH_SMOOTHER = 3.0
_THREE_DIGITS_UP = Context(prec=3, rounding=ROUND_CEILING)


class Shape(NamedTuple):
    """One output under one action, in the data's own units."""

    noise: float
    gradients: Floats
    hessians: Floats


Shapes = dict[Action, list[Shape]]


def rounded_up(value: float) -> float:
    return float(_THREE_DIGITS_UP.create_decimal(repr(float(value))))


def shapes_of(sample: Sample, deadline: Deadline) -> Shapes:
    """For each coordinate of the successor and then the reward. `sample` is not scaled."""
    return {action: _shapes(sample, code, deadline) for action, code in sample.codes.items()}


def _shapes(sample: Sample, code: int, deadline: Deadline) -> list[Shape]:
    """Of all fits, the one that leaves the least doubt at a typical state."""
    d, rows = sample.dimension, rows_of(sample, code)
    table = np.unique(sample.tree.table[rows[:: math.ceil(len(rows) / most_rows(d))]], axis=0)
    units, errors = np.array(deviations(table[:, :d])), sample.column_errors
    states = table[:, :d] / units
    found = []
    for fit in fits(states, table[:, d:]):
        require_time(deadline)
        found.append(fit)
    # By the affine fit, since one that follows the noise is steep, and would call it rounding.
    rounding = errors[d:] + np.abs(found[0].gradients[0] / units) @ errors[:d]
    largest = np.array([np.sort(fit.misfits, axis=0)[-TAIL:] for fit in found])
    noises = np.where(largest[:, -1] > rounding, 2 * largest[:, -1] - largest[:, 0], 0.0)
    bends = np.array([np.linalg.norm(fit.hessians, axis=(2, 3)).max(axis=0) for fit in found])
    # Curvature acts over the distance to the nearest rows, and across an enclosure that a few steps
    # of noise have widened.
    distances = np.asarray(KDTree(states).query(states, [min(d + 2, len(states))])[0])
    blur = np.linalg.norm((noises.min(axis=0) + rounding)[:d] / units)
    doubts = 2 * noises + bends * (0.3 * np.median(distances) ** 2 + (2 * blur) ** 2)
    # All rows together pin an affine model down, so its noise counts little more than once.
    doubts[0] = 1.5 * noises[0]
    return [
        Shape(
            noises.item(k, o),
            found[k].gradients[:, o] / units,
            found[k].hessians[:, o] / np.outer(units, units),
        )
        for o, k in enumerate(doubts.argmin(axis=0).tolist())
    ]


def proposed_constants(sample: Sample, shapes: Shapes, deadline: Deadline) -> Assumptions:
    """The margins go on top of constants that pass the audit, so no row can have used them up."""
    stride = math.ceil(len(sample.rows) / most_rows(sample.dimension))
    some = sample.thinned(stride) if stride > 1 else sample
    modes = {u: _mode(sample, some, code, shapes[u], deadline) for u, code in sample.codes.items()}
    modes = _passing(sample, modes, deadline)
    own = {action: _with_margins(entry) for action, entry in modes.items()}
    shared = roughest(list(own.values()))

    def is_much_smoother(mode: Mode) -> bool:
        """Noise can hide roughness, and its few extremes are better pooled."""
        return any(
            assumed.disturbance <= limit.disturbance / _MUCH_SMOOTHER
            and (
                _MUCH_SMOOTHER * assumed.lipschitz < limit.lipschitz
                or _MUCH_SMOOTHER**2 * assumed.curvature < limit.curvature
            )
            for assumed, limit in ((mode.dynamics, shared.dynamics), (mode.reward, shared.reward))
        )

    chosen = {u: mode if is_much_smoother(mode) else shared for u, mode in own.items()}
    distances = max_distances(sample, shared.dynamics.disturbance)
    return Assumptions(chosen, sample.scope, max_distances=distances)


def with_rare_actions(assumptions: Assumptions, sample: Sample) -> Assumptions:
    """An action with too few rows is never counted, and gets noise that any of its rows fit."""
    modes, distances, d = {}, {}, sample.dimension
    shared = roughest(list(assumptions.modes.values()))
    for action, code in sample.codes.items():
        spans = np.ptp(sample.tree.table[rows_of(sample, code), d:], axis=0)
        noises = [math.hypot(*spans[:d]), spans[d], *spans[: len(shared.coordinates)]]
        dynamics, reward, *coordinates = (
            assumed._replace(disturbance=max(assumed.disturbance, rounded_up(noise)))
            for assumed, noise in zip(shared.named().values(), noises, strict=True)
        )
        modes[action] = assumptions.modes.get(action, Mode(dynamics, reward, tuple(coordinates)))
        distances[action] = assumptions.max_distances.get(action, 0.0)
    return Assumptions(modes, sample.scope, max_distances=distances)


def roughest(modes: list[Mode]) -> Mode:
    by_output = zip(*(entry.named().values() for entry in modes), strict=True)
    dynamics, reward, *coordinates = (
        OutputLimits(*map(max, *found, found[0])) for found in by_output
    )
    return Mode(dynamics, reward, tuple(coordinates))


def _mode(sample: Sample, some: Sample, code: int, shapes: list[Shape], deadline: Deadline) -> Mode:
    """Slopes are those between `some` of the rows. The audit then tests them on all."""
    d, scale = sample.dimension, np.array(sample.scope.scale)
    units = np.append(scale, 1.0)
    slopes = [shape.gradients * scale / unit for shape, unit in zip(shapes, units, strict=True)]
    *coordinates, reward = (
        OutputLimits(
            float(np.linalg.norm(slope, axis=1).max()),
            0.0,
            float(shape.noise / unit),
            float(np.abs(np.linalg.eigvalsh(shape.hessians * np.outer(scale, scale))).max() / unit),
        )
        for shape, slope, unit in zip(shapes, slopes, units, strict=True)
    )

    def sloped(assumed: OutputLimits, output: Output) -> OutputLimits:
        (worst,) = worst_pairs(some, output, assumed, deadline, by_constant=True, codes=[code])
        if not worst.finished:
            raise out_of_time()
        room = 1.0 if some is sample else _ROOM_FOR_OTHER_ROWS
        return assumed._replace(lipschitz=rounded_up(room * worst.test.lipschitz))

    whole = OutputLimits(*(math.hypot(*column) for column in zip(*coordinates, strict=True)))
    # Each output has its own places, so their gradients are paired by size only approximately.
    steepest = [slope[np.linalg.norm(slope, axis=1).argmax()] for slope in slopes[:d]]
    whole = sloped(whole._replace(lipschitz=float(np.linalg.norm(steepest, 2))), sample.successor)
    split = [
        sloped(assumed, sample.output(f"coordinates[{i}]"))
        for i, assumed in enumerate(coordinates if 1 < d <= _MOST_COORDINATES else ())
    ]
    return Mode(whole, sloped(reward, sample.reward), tuple(split))


def _with_margins(mode: Mode) -> Mode:
    dynamics, reward, *coordinates = (
        assumed._replace(
            **{
                kind: rounded_up(by * getattr(assumed, kind))
                for kind, by in MARGINS.items()
                if kind in assumed._fields
            }
        )
        for assumed in mode.named().values()
    )
    # As in a question, what holds for the whole state holds for each coordinate.
    return Mode(
        dynamics,
        reward,
        tuple(OutputLimits(*map(min, assumed, dynamics)) for assumed in coordinates),
    )


def _passing(sample: Sample, modes: dict[Action, Mode], deadline: Deadline) -> dict[Action, Mode]:
    """Raise the constants until all the data pass the audit."""
    for _ in range(_MOST_RAISES):
        assumptions = Assumptions(modes, sample.scope)
        try:
            audit(sample, assumptions, posed(sample, assumptions, deadline)[0])
        except ContradictionError as error:
            action, last = error.facts["action"], error
            # Larger constants would only hide that an episode ended inside the region.
            if error.facts["field"] == "region":
                break
            modes = modes | {action: _raised(modes[action], error)}
        else:
            return modes
    raise InvalidInputError(f"No constants were found that pass the audit. {last.detail}")


def _raised(mode: Mode, error: ContradictionError) -> Mode:
    """Raise the constant that an error names, or all of them if it names none."""
    kind, _, output = str(error.facts["field"]).partition(".")
    least = error.facts.get("smallest_constant") or math.inf

    def raised(assumed: OutputLimits, name: str) -> OutputLimits:
        if kind not in MARGINS or not output:
            return OutputLimits(*(_RAISE * constant for constant in assumed))
        if name != output:
            return assumed
        # Rows that need a far larger constant are more likely noise that the fit has not seen.
        if least <= _MUCH_SMOOTHER * getattr(assumed, kind):
            return assumed._replace(**{kind: 1.05 * least})
        return assumed._replace(
            disturbance=_RAISE * (assumed.disturbance + error.facts["smallest_tolerance"])
        )

    dynamics, reward, *coordinates = (
        raised(assumed, name) for name, assumed in mode.named().items()
    )
    if coordinates:
        norms = (math.hypot(*column) for column in zip(*coordinates, strict=True))
        dynamics = OutputLimits(*map(max, dynamics, OutputLimits(*norms)._replace(lipschitz=0.0)))
    return Mode(dynamics, reward, tuple(coordinates))
