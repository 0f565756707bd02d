"""Which filters explain a measured series, and how much they leave unexplained."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linprog

from cautio.checker.filters import Filter
from cautio.data.filters import FORGOTTEN, Chains, held_before, stages_along
from cautio.numerics.arrays import Floats, Ints

Mask = NDArray[np.bool_]

_POLES = (0.0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.985)
_LENGTHS = (1, 2, 3, 4, 6, 8, 10)
_MOST_UNKNOWNS, _ROWS_FOR_EACH_UNKNOWN, _LEAST_KEPT, _TIMES_SHOWN = 24, 8, 0.5, 2
# A question's history must be as long as the filters remember. So many steps count as twice the
# width.
# Squares cost much width where the inputs are uncertain, as they are under feedback.
_WORTH_SQUARES = 1.25
_LONG_MEMORY, _LEAST_APART = 1000, 5 * FORGOTTEN


class Structure(NamedTuple):
    """The outputs depend on the inputs, their filters, and `feedback` values of the outputs
    themselves.
    """

    pole: float
    length: int
    feedback: int = 0
    has_squares: bool = False
    is_prompt: bool = True  # whether the present values of what is filtered count too


@cache
def memory_of(structure: Structure) -> int:
    """The steps of history after which its filters have forgotten."""
    pole, shares, steps = structure.pole, [1.0] * structure.length, 0
    while shares[-1] > FORGOTTEN:
        shares, steps = (
            [
                pole * own + (1 - pole) * fed
                for own, fed in zip(shares, [0.0, *shares], strict=False)
            ],
            steps + 1,
        )
    return max(steps, structure.feedback - 1)


class Fit(NamedTuple):
    """`design` has a row for each of the `rows`, which count in time order."""

    structure: Structure
    rows: Ints
    design: Floats
    coefficients: Floats  # term × output
    misses: Floats  # row × output

    @property
    def noise(self) -> Floats:
        return np.asarray(np.abs(self.misses).max(axis=0))


def minimax(design: Floats, values: Floats) -> Floats:
    """The fit whose largest miss is least. Rows join the program as they are seen to matter."""
    start = np.linalg.lstsq(design, values)[0]
    basis, upper = np.linalg.qr(design)
    left, size = values - design @ start, design.shape[1]
    unit, step, used = np.abs(left).max() + 1e-300, np.zeros(size), np.zeros(len(values), bool)
    basis, left, level = basis * math.sqrt(len(values)), left / unit, 0.0
    while (misses := np.abs(left - basis @ step)).max() > level * (1 + 1e-6) + 1e-9:
        worst = np.argsort(-np.where(used, 0.0, misses))[: 12 * size]
        if used[worst].all():
            break
        used[worst] = True
        ones, own = np.ones((np.count_nonzero(used), 1)), basis[used]
        limits = np.block([[own, -ones], [-own, -ones]]), np.append(left[used], -left[used])
        found = linprog(np.eye(size + 1)[-1], *limits, bounds=(-1e3, 1e3)).x
        if found is None:
            break
        step, level = found[:-1], found[-1]
    return np.asarray(start + np.linalg.lstsq(upper, step * unit * math.sqrt(len(values)))[0])


@dataclass(eq=False)
class Series:
    """Columns count the measured coordinates and then the inputs. Rows are in time order."""

    chains: Chains
    successors: Floats  # of the outputs
    outputs: list[int]
    direct: list[int]  # the inputs and the exogenous coordinates
    driving: list[int]  # those of them that vary within a run, and so get filters
    ranges: Floats
    before: tuple[float, ...] | None
    measured: int
    is_inside: Mask  # the rows that start in the region

    def __post_init__(self) -> None:
        self._stages = cache(self._longest)

    def filters(self, structure: Structure) -> tuple[Filter, ...]:
        pole, length, feedback, *_ = structure
        shapes = [(of, pole, length) for of in self.driving] + [
            (of, 0.0, feedback - 1) for of in self.outputs if feedback > 1
        ]
        return tuple(Filter(*shape, *self.ranges[:, shape[0]].tolist()) for shape in shapes)

    def present(self, structure: Structure) -> list[int]:
        return [j for j in self.direct if structure.is_prompt or j not in self.driving]

    def _longest(self, of: int, pole: float) -> tuple[Floats, Floats]:
        own = Filter(of, pole, _LENGTHS[-1], *self.ranges[:, of].tolist())
        stages, left = stages_along(self.chains, own, held_before(own, self.measured, self.before))
        return stages[0], left

    def _design(self, structure: Structure, among: Mask) -> tuple[Ints, Floats]:
        """Its columns are the stages, any outputs, the direct causes, any squares, and 1."""
        found = [(own.length, *self._stages(own.of, own.pole)) for own in self.filters(structure)]
        is_kept = np.max([left[:, count - 1] for count, _, left in found], axis=0) <= FORGOTTEN
        rows = np.flatnonzero(is_kept & among & self.is_inside)
        stages = np.hstack([values[rows, :count] for count, values, _ in found])
        plain = self.chains.sources[rows][
            :, [*self.outputs * (structure.feedback > 0), *self.present(structure)]
        ]
        squares = (
            [(stages - stages.mean(axis=0)) ** 2] if structure.has_squares and len(rows) else []
        )
        return rows, np.hstack([stages, plain, *squares, np.ones((len(rows), 1))])

    def fit(self, structure: Structure, among: Mask, is_rough: bool = False) -> Fit | None:
        """None if too few rows are left, or they do not tell the terms apart."""
        # A slow response that the log shows only once could be anything.
        if _TIMES_SHOWN * memory_of(structure) > len(among):
            return None
        rows, design = self._design(structure, among)
        size = design.shape[1]
        if size > _MOST_UNKNOWNS or len(rows) < max(
            _ROWS_FOR_EACH_UNKNOWN * size, _LEAST_KEPT * np.count_nonzero(among)
        ):
            return None
        units = design.std(axis=0)
        if (units[:-1] == 0).any():
            return None
        centres, units[-1] = np.append(design[:, :-1].mean(axis=0), 0.0), 1.0
        plain, values = (design - centres) / units, self.successors[rows]
        found, _, _, singular = np.linalg.lstsq(plain, values)
        # What the stages have not forgotten must be small beside what tells them apart.
        if singular[-1] < _LEAST_APART * math.sqrt(len(rows)):
            return None
        found = found if is_rough else np.column_stack([minimax(plain, own) for own in values.T])
        return Fit(structure, rows, plain, found / units[:, None], values - plain @ found)

    def structures(self) -> Iterator[Structure]:
        for pole, length in product(_POLES, _LENGTHS):
            yield from (
                Structure(pole, length, 0, *own) for own in product((False, True), repeat=2)
            )
            yield from (Structure(pole, length, feedback) for feedback in (1, 2, 3) if length <= 4)

    def handicap(self, fit: Fit, among: Mask) -> float:
        """For the history that it needs, the rows that it is not tested on, and its bends."""
        return (
            _WORTH_SQUARES**fit.structure.has_squares
            * (1 + memory_of(fit.structure) / _LONG_MEMORY)
            * math.sqrt(np.count_nonzero(among) / len(fit.rows))
        )

    def guess(self, fit: Fit, horizon: int) -> float:
        """About the half-width at the horizon, in the outputs' standard deviations."""
        count, feedback = len(self.outputs), fit.structure.feedback
        widths, response = fit.noise, [np.eye(count)]
        first = len(self.driving) * fit.structure.length
        lags = fit.coefficients[first : first + count * max(feedback - 1, 0)].reshape(
            count, max(feedback - 1, 0), count
        )
        gains = [
            fit.coefficients[first + lags.shape[1] * count :][:count].T,
            *lags.transpose(1, 2, 0),
        ]
        for _ in range(min(horizon, 200) - 1 if feedback else 0):
            response.insert(
                0,
                sum(
                    (gain @ own for gain, own in zip(gains, response, strict=False)),
                    np.zeros((count, count)),
                ).clip(-1e6, 1e6),
            )
            widths = widths + np.abs(response[0]) @ fit.noise
        # Each unknown leaves the model a little less certain.
        return float(
            np.mean(widths / self.successors.std(axis=0))
            * (1 + 5 * fit.design.shape[1] / len(fit.rows))
        )
