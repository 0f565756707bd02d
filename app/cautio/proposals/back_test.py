"""Try assumptions on episodes that played no part in choosing them."""

import math
from statistics import median
from typing import Literal, NamedTuple

import numpy as np
from typing_extensions import TypedDict

from cautio.assumptions.declared import Assumptions, Region
from cautio.data.sample import Sample, is_inside
from cautio.errors import ContradictionError
from cautio.lipschitz.problem import CURVATURE
from cautio.numerics.arrays import Ints
from cautio.numerics.deadlines import Deadline
from cautio.proposals.probes import chained, deviations, posed, require_time
from cautio.reachability.guarantee import guarantee

Unit = Literal["episodes", "blocks", "rows"]

_HELD_OUT_EVERY = 4
_BLOCKS = 8


class Split(NamedTuple):
    """Rows of a sample's table. Each run is consecutive steps of one episode."""

    training: Ints
    runs: list[Ints]
    unit: Unit
    region: Region


class BackTest(TypedDict):
    """A miss is a logged return outside its interval, or a logged state outside its enclosure.

    `held_out` is `blocks` when there are too few episodes, and `rows` when no row follows from
    another. Both understate misses. `trials` are those in which some step was counted.
    `steps_in_region` is the share of steps that were, being inside the region and near the data,
    and `median_width` is over the trials in which all were. So is
    `median_enclosure`, the mean half-width of the last enclosure in standard deviations.
    """

    held_out: Unit
    held_out_count: int
    horizon: int
    trials: int
    misses: int
    median_width: float | None
    median_enclosure: float | None
    steps_in_region: float | None


def split(whole: Sample, region: Region, most_training: int) -> Split:
    """Neighbouring rows of one episode flatter each other, so episodes are never divided."""
    (order, starts), unit = chained(whole), "episodes"
    if len(starts) < _HELD_OUT_EVERY:
        starts, unit = np.union1d(starts, np.arange(_BLOCKS) * len(order) // _BLOCKS), "blocks"
    elif len(starts) > 0.9 * len(order):
        unit = "rows"
    lengths = np.diff([*starts, len(order)])
    is_held_out = np.arange(len(starts)) % _HELD_OUT_EVERY == _HELD_OUT_EVERY - 1
    is_used = is_inside(whole.tree.table[order, : whole.dimension], region)
    training = np.sort(order[is_used & ~is_held_out.repeat(lengths)])
    held = zip(starts[is_held_out][:10_000], lengths[is_held_out], strict=False)
    runs = [order[start : start + length] for start, length in held]
    return Split(training[:: math.ceil(len(training) / most_training) or 1], runs, unit, region)  # type: ignore[arg-type]


def back_test(
    whole: Sample,
    held: Split,
    training: Sample,
    assumptions: Assumptions,
    horizon: int,
    trials: int,
    deadline: Deadline,
) -> BackTest:
    """Where a run is shorter than the horizon, random actions complete it for the width."""
    rng, d = np.random.default_rng(0), whole.dimension
    blank, terms = posed(training, assumptions, deadline)
    scale = np.array(assumptions.scope.scale or 1.0)
    codes = np.array([training.codes.get(action, -1) for action in whole.actions])
    places = np.cumsum([0, *map(len, held.runs)])
    widths, counted, misses = list[float](), list[float](), 0
    refuted = 0
    enclosures, usual = list[float](), deviations(training.tree.table[:, :d])
    is_start = is_inside(whole.tree.table[np.concatenate(held.runs), :d], held.region)
    for place in rng.permutation(np.flatnonzero(is_start))[: 4 * trials].tolist():
        run = int(places.searchsorted(place, side="right")) - 1
        rows = held.runs[run][place - places[run] :][:horizon]
        logged, actions = whole.tree.table[rows], rng.integers(len(training.actions), size=horizon)
        actions[: len(rows)] = codes[whole.codes_of(rows)]
        if len(counted) == trials or actions.min() < 0:
            continue
        require_time(deadline)
        start = logged[0, :d] / scale
        problem = blank._replace(start=start, actions=actions, radius=training.state.error)
        try:
            lower = guarantee(problem, terms, CURVATURE)
            upper = guarantee(problem._replace(sign=-1.0), terms, CURVATURE, opposite=lower)
        except ContradictionError:
            counted.append(0.0)
            refuted += 1
            continue
        if lower.trace is None or upper.trace is None:
            continue
        if lower.trace.counted == horizon:
            widths.append(-upper.value - lower.value)
            enclosures.append(float(np.mean(lower.trace.sizes[-1, :d] / usual)))
        counted.append(lower.trace.counted / horizon)
        has_ended = bool(np.isin(rows[-1], whole.terminal))
        # Every return so far is tested, since the interval is infinite once the region is left.
        totals = np.pad(logged[:, -1], (0, (horizon - len(rows)) * has_ended)).cumsum()
        low, high = lower.trace.returns[: len(totals)], -upper.trace.returns[: len(totals)]
        slack = horizon * whole.reward.error
        is_hit = ((low - slack <= totals) & (totals <= high + slack)).all()
        seen = min(len(rows) - has_ended, len(lower.trace.centres) - 1)
        strays = np.abs(logged[:seen, d:-1] / scale - lower.trace.centres[1 : seen + 1])
        misses += not (
            is_hit
            and (strays <= lower.trace.sizes[1 : seen + 1, :d] + training.successor.error).all()
        )
    width = median(widths) if widths else math.inf
    return {
        "held_out": held.unit,
        "held_out_count": len(held.runs),
        "horizon": horizon,
        "trials": sum(share > 0 for share in counted) + refuted,
        "misses": misses + refuted,
        "median_width": width if width < math.inf else None,
        "median_enclosure": median(enclosures) if enclosures else None,
        "steps_in_region": float(np.mean(counted)) if counted else None,
    }
