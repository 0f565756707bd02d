"""Try assumptions on episodes that played no part in choosing them."""

import math
from statistics import median
from typing import Literal, NamedTuple

import numpy as np
from typing_extensions import TypedDict

from cautio.advice.probes import posed
from cautio.advice.region import deviations
from cautio.bounds.problem import CURVATURE
from cautio.compiled import Deadline, Ints, seconds_left
from cautio.errors import ContradictionError
from cautio.transitions.assumptions import Assumptions
from cautio.transitions.audit import out_of_time
from cautio.transitions.sample import Sample, is_inside
from cautio.tubes.guarantee import guarantee

Unit = Literal["episodes", "blocks", "rows"]

_HELD_OUT_EVERY = 4
_BLOCKS = 8


class Split(NamedTuple):
    """Rows of a sample's table. Each run is consecutive steps of one episode."""

    training: Ints
    runs: list[Ints]
    unit: Unit


class BackTest(TypedDict):
    """A miss is a logged return outside its interval, or a logged state outside its enclosure.

    `held_out` is `blocks` when there are too few episodes, and `rows` when no row follows from
    another. Both understate misses. `steps_in_region` is the share of steps that were counted,
    and `median_width` is over the trials whose logged states stay in the region. So is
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


def split(whole: Sample, most_training: int) -> Split:
    """Neighbouring rows of one episode flatter each other, so episodes are never divided."""
    d, order = whole.dimension, np.argsort(whole.rows)
    table = whole.tree.table[order]
    follows = (table[1:, :d] == table[:-1, d:-1]).all(axis=1) & ~np.isin(order[:-1], whole.terminal)
    starts, unit = np.flatnonzero([True, *~follows]), "episodes"
    if len(starts) < _HELD_OUT_EVERY:
        starts, unit = np.union1d(starts, np.arange(_BLOCKS) * len(order) // _BLOCKS), "blocks"
    elif len(starts) > 0.9 * len(order):
        unit = "rows"
    lengths = np.diff([*starts, len(order)])
    is_held_out = np.arange(len(starts)) % _HELD_OUT_EVERY == _HELD_OUT_EVERY - 1
    training = np.sort(order[~is_held_out.repeat(lengths)])
    held = zip(starts[is_held_out][:10_000], lengths[is_held_out], strict=False)
    runs = [order[start : start + length] for start, length in held]
    return Split(training[:: math.ceil(len(training) / most_training)], runs, unit)  # type: ignore[arg-type]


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
    scale, region = np.array(assumptions.scope.scale or 1.0), assumptions.scope.region
    codes = np.array([training.codes.get(action, -1) for action in whole.actions])
    places = np.cumsum([0, *map(len, held.runs)])
    widths, counted, misses = list[float](), list[float](), 0
    enclosures, usual = list[float](), deviations(training.tree.table[:, :d])
    for place in rng.permutation(places[-1])[: 4 * trials].tolist():
        run = int(places.searchsorted(place, side="right")) - 1
        rows = held.runs[run][place - places[run] :][:horizon]
        logged, actions = whole.tree.table[rows], rng.integers(len(training.actions), size=horizon)
        actions[: len(rows)] = codes[whole.codes_of(rows)]
        if (
            len(counted) == trials
            or actions.min() < 0
            or (region and not is_inside(logged[:1, :d], region)[0])
        ):
            continue
        if seconds_left(deadline) <= 0:
            raise out_of_time()
        start = logged[0, :d] / scale
        problem = blank._replace(start=start, actions=actions, radius=training.state.error)
        try:
            lower = guarantee(problem, terms, CURVATURE)
            upper = guarantee(problem._replace(sign=-1.0), terms, CURVATURE, opposite=lower)
        except ContradictionError:
            counted.append(0.0)
            misses += 1
            continue
        if lower.trace is None or upper.trace is None:
            continue
        if region is None or is_inside(logged[:, d:-1], region).all():
            widths.append(-upper.value - lower.value)
            enclosures.append(float(np.mean(lower.trace.sizes[-1, :d] / usual)))
        counted.append(lower.trace.counted / horizon)
        has_ended = bool(np.isin(rows[-1], whole.terminal))
        last, slack = horizon - 1 if has_ended else len(rows) - 1, horizon * whole.reward.error
        total = logged[:, -1].sum()
        is_hit = lower.trace.balances[last] - slack <= total <= slack - upper.trace.balances[last]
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
        "trials": len(counted),
        "misses": misses,
        "median_width": width if width < math.inf else None,
        "median_enclosure": median(enclosures) if enclosures else None,
        "steps_in_region": float(np.mean(counted)) if counted else None,
    }
