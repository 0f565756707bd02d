"""Try limits on each derivative on episodes that played no part in choosing them."""

from statistics import median
from typing import NamedTuple

import numpy as np

from cautio.data.sample import Sample
from cautio.errors import ContradictionError
from cautio.numerics.arrays import Ints
from cautio.numerics.cores import map_on_cores
from cautio.numerics.deadlines import Deadline, without_grace
from cautio.proposals.back_test import BackTest, Split
from cautio.reachability.observations import observations_of
from cautio.reachability.plant import Plant
from cautio.reachability.policies import Choice, Fixed
from cautio.reachability.specification import Specification
from cautio.reachability.tube import Tubes


class _Trial(NamedTuple):
    counted: float = 0.0  # the share of its steps
    is_miss: bool = False
    width: float | None = None
    enclosure: float | None = None


def back_test_tubes(
    whole: Sample,
    held: Split,
    plant: Plant,
    horizon: int,
    trials: int,
    deadline: Deadline,
    preferred: Ints | None = None,
) -> BackTest:
    """`plant` has the other rows. Where a run is short, its actions are repeated for the width.

    Trials start at the `preferred` places among the held-out rows, or else at random.
    """
    coordinates, d, table = plant.coordinates, whole.dimension, whole.tree.table
    observations, count = (
        observations_of(whole, coordinates, plant.assumptions.domain),
        coordinates.states,
    )
    spreads = observations.spreads[:count]
    rows = np.concatenate(held.runs)
    stops = np.cumsum([*map(len, held.runs)]).repeat([*map(len, held.runs)])
    variables = observations.variables_of(table[rows], whole.rows[rows])
    is_usable = observations.is_inside(
        np.hstack([np.clip(variables[:, :count], *plant.domain[:, :count]), variables[:, count:]])
    )
    if not coordinates.inputs:
        is_usable &= np.array([action in plant.outputs for action in whole.actions])[
            whole.codes_of(rows)
        ]

    def trial(steps: Ints) -> _Trial:
        choices: list[Choice] = (
            variables[steps, count:].tolist()
            if coordinates.inputs
            else [whole.actions[code] for code in whole.codes_of(rows[steps])]
        )
        start = variables[steps[0], :count] + np.outer([-1, 1], plant.rounding[:count])
        # One step more than is taken, so that the last state is enclosed too.
        tubes = Tubes(plant, Specification(start, horizon + 1, 1.0, {}), without_grace(deadline))
        try:
            node = tubes.follow(Fixed(choices, coordinates), horizon)
        except ContradictionError:
            return _Trial(0.0, True)
        is_miss, total = False, 0.0
        for own, row in zip(node.path()[1:], rows[steps], strict=False):
            total, slack = total + table[row, -1], own.step * whole.reward.error
            box = own.state.box[:, :count]
            strays = coordinates.of_states(table[[row], d:-1])[0] - box.mean(axis=0)
            strays -= coordinates.lengths[:count] * np.rint(
                strays / (coordinates.lengths[:count] + (coordinates.lengths[:count] == 0))
            )
            is_miss |= (
                row in whole.terminal
                or not own.sides[0].value - slack <= total <= slack - own.sides[1].value
            )
            is_miss |= bool(
                (
                    np.abs(strays) > np.ptp(box, axis=0) / 2 + observations.output_rounding[:count]
                ).any()
            )
        if node.step < horizon:
            return _Trial(node.step / horizon, is_miss)
        enclosure = np.mean(
            (np.ptp(node.state.box[:, :count], axis=0) / 2 / spreads)[coordinates.learnt]
        )
        return _Trial(1.0, is_miss, abs(sum(side.value for side in node.sides)), float(enclosure))

    starts = np.flatnonzero(is_usable & observations.is_inside(variables))
    starts = (
        np.random.default_rng(0).permutation(starts)
        if preferred is None
        else preferred[np.isin(preferred, starts)]
    )
    runs = [np.arange(first, min(first + horizon, stops[first])) for first in starts[:trials]]
    found = map_on_cores(trial, [run[: np.append(is_usable[run], False).argmin()] for run in runs])
    widths = [own.width for own in found if own.width is not None]
    enclosures = [own.enclosure for own in found if own.enclosure is not None]
    return {
        "held_out": held.unit,
        "held_out_count": len(held.runs),
        "horizon": horizon,
        "trials": sum(own.counted > 0 or own.is_miss for own in found),
        "misses": sum(own.is_miss for own in found),
        "median_width": median(widths) if widths else None,
        "median_enclosure": median(enclosures) if enclosures else None,
        "steps_in_region": float(np.mean([own.counted for own in found])) if found else None,
    }
