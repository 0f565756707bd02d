"""The box around the logged states, cut clear of walls, jumps and the ends of episodes."""

import math
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from cautio.assumptions.declared import Action, Region, Scope
from cautio.audit.curvature import rows_of
from cautio.data.sample import Sample, is_inside
from cautio.errors import TimeLimitError
from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.deadlines import Deadline
from cautio.proposals.boxes import grown
from cautio.proposals.chance import lone_end, lone_shock
from cautio.proposals.geometry import Geometry, geometry_of
from cautio.proposals.probes import (
    Residuals,
    deviations,
    likely_successors,
    most_rows,
    require_time,
    residuals,
    with_actions,
)

Mask = NDArray[np.bool_]

_ROWS_FOR_EACH_DIMENSION = 8
_MOST_TERMINALS = 2000
_SEEDS, _MOST_WIDENINGS, _MOST_ASKED = 12, 4, 400
# A row is rough when it is this many times further from its prediction than is usual, and the
# slope changes there by this share. A smooth system's slope changes little between neighbours.
_ROUGH, _KINK = 20.0, 0.04
# A more careful box is preferred while it keeps this share of the other's transitions.
_WORTH_KEEPING = 0.4
# Room where no state can be, for the enclosure of one on the edge: shares of the gap between
# levels, of a constant coordinate, and of a circle's radius.
_BEYOND_LEVEL, _BEYOND_CONSTANT, _BEYOND_CIRCLE = 0.1, 1e-3, 0.1

# The share of the rows that must be at an end, and the room there as a share of the span.
_RESTING, _BEYOND_REST = 0.005, 2e-4


class ProposedRegion(NamedTuple):
    """Without a region, `reason` says why."""

    region: Region | None
    reason: str = ""
    rough_rows: tuple[int, ...] = ()  # that it leaves out, counted in the data as sent
    has_rough_reward: bool = False  # inside it
    ends_on_both_sides: bool = False  # of the logged states, in some coordinate


class _Rows(NamedTuple):
    """The transitions that go on, in the data's own units."""

    states: Floats
    successors: Floats
    codes: Ints
    errors: Floats  # of the states
    inputs: int


class _Box(NamedTuple):
    region: Region | None
    worth: int  # transitions that start and end inside; 0 if every action has too few rows


def rows_needed(dimension: int) -> int:
    return _ROWS_FOR_EACH_DIMENSION * (dimension + 1)


def proposed_region(whole: Sample, deadline: Deadline) -> ProposedRegion:
    try:
        return region_of(whole, deadline)
    except TimeLimitError:
        return ProposedRegion(None, "Time ran out.")


def region_of(whole: Sample, deadline: Deadline, inputs: int = 0) -> ProposedRegion:
    """The last `inputs` coordinates are an action's, and the box is never cut in those."""
    if len(whole.terminal) == len(whole.rows):
        return ProposedRegion(None, "Every row is terminal.")
    require_time(deadline)
    d, sample = whole.dimension, _going_on(whole)
    counts = np.diff(sample.offsets)
    if counts.max() < rows_needed(d):
        return ProposedRegion(None, _too_few(sample.actions, counts, d))
    # A rare action gets no bounds, so its rows say nothing about the box.
    sample = with_actions(sample, np.flatnonzero(counts >= rows_needed(d)))
    sample = sample.within(Scope(deviations(sample.tree.table[:, :d])))
    table, everything = sample.as_logged(list(range(len(sample.rows)))), np.arange(len(sample.rows))
    rows = _Rows(
        table[:, :d], table[:, d:-1], sample.codes_of(everything), whole.column_errors[:d], inputs
    )
    gaps, allowed = map(
        np.vstack,
        zip(
            *(_misfits(residuals(sample, c, deadline), sample) for c in sample.codes.values()),
            strict=True,
        ),
    )
    rough = gaps > allowed
    walls, is_rough = np.asarray(rough[:, :d].any(axis=1)), np.asarray(rough.any(axis=1))
    ends, ended = _ends(whole, sample, deadline)
    if reason := _chance(sample, is_rough, ends, ended):
        return ProposedRegion(None, reason)
    low, high = rows.states.min(axis=0), rows.states.max(axis=0)
    box = _best_box(rows, is_rough, ends, deadline)
    if (walls != is_rough).any():
        # A rough reward may stay inside, where a disturbance covers it.
        wider = _best_box(rows, walls, ends, deadline)
        box = box if box.worth >= _WORTH_KEEPING * wider.worth else wider
    for _ in range(_MOST_WIDENINGS if walls.any() else 0):
        if (
            found := _widened(
                box, sample, rows, is_rough, walls & ~rough[:, d], allowed[:, :d], ends, deadline
            )
        ) is None:
            break
        box, is_rough = found
    if box.region is None:
        return ProposedRegion(
            None,
            f"No action has {rows_needed(d)} rows in one box that is clear of walls, jumps and the "
            "ends of episodes. Log more, or declare the assumptions yourself.",
        )
    inside = is_inside(rows.states, box.region)
    return ProposedRegion(
        box.region,
        rough_rows=tuple(sorted(sample.rows[is_rough & ~inside].tolist())),
        has_rough_reward=bool((is_rough & inside).any()),
        ends_on_both_sides=bool(((ends < low).any(axis=0) & (ends > high).any(axis=0)).any()),
    )


def _going_on(whole: Sample) -> Sample:
    """Enough of the rows that are not terminal."""
    usable = np.setdiff1d(np.arange(len(whole.rows)), whole.terminal, assume_unique=True)
    by_action = np.split(usable, usable.searchsorted(whole.offsets[1:-1]))
    share = most_rows(whole.dimension) // len(by_action) + 4 * rows_needed(whole.dimension)
    some = np.concatenate([rows[:: math.ceil(len(rows) / share) or 1] for rows in by_action])
    # A system that sticks to a wall repeats one row, which would then pass for the usual.
    labelled = np.column_stack([whole.tree.table[some], whole.codes_of(some)])
    return whole.part(np.sort(some[np.unique(labelled, axis=0, return_index=True)[1]]))


def _misfits(found: Residuals, sample: Sample) -> tuple[Floats, Floats]:
    """Each row's gaps, and how large they may be before it is rough.

    Noise shows where the neighbours are near, and curvature where they are far.
    """
    d, errors = sample.dimension, sample.column_errors
    slopes = sample.tree.table[:, d:].std(axis=0)
    middle = np.median(found.spread)
    near, far = found.spread <= middle, found.spread >= middle
    noise = np.quantile(found.gaps[near] / (1 + found.mass[near, None]), 0.75, axis=0)
    bend = np.quantile(found.gaps[far] / np.maximum(found.spread[far, None], 1e-200), 0.75, axis=0)
    usual = np.outer(1 + found.mass, np.maximum(noise, errors[d:])) + np.outer(found.spread, bend)
    kinked = np.outer(np.sqrt(found.spread), _KINK * slopes)
    is_reached = found.miss[:, None] < 1e-9
    return found.gaps * is_reached, np.maximum(_ROUGH * usual, kinked)


def _widened(
    box: _Box,
    sample: Sample,
    rows: _Rows,
    is_rough: Mask,
    is_wall: Mask,
    allowed: Floats,
    ends: Floats,
    deadline: Deadline,
) -> tuple[_Box, Mask] | None:
    """A smooth row looks rough if rows at a wall help to predict it. So ask the box's rows alone.

    The rows that are still rough then keep the box as far away as the nearest that is vouched for.
    """
    if box.region is None:
        return None
    d, table = sample.dimension, sample.tree.table
    is_vouched = is_inside(rows.states, box.region) & ~is_rough
    inner, outer = sample.part(np.flatnonzero(is_vouched)), np.flatnonzero(~is_vouched)
    outer = outer[
        np.argsort(KDTree(table[is_vouched, :d]).query(table[outer, :d])[0])[:_MOST_ASKED]
    ]
    for action, code in inner.codes.items():
        own = outer[rows.codes[outer] == sample.codes[action]]
        if np.diff(inner.offsets)[code] >= rows_needed(d):
            gaps = np.abs(
                likely_successors(inner, code, table[own, :d], deadline) - table[own, d:-1]
            )
            is_vouched[own] = (gaps <= allowed[own]).all(axis=1)
    left = is_rough & ~(is_vouched & is_wall)
    wider = _best_box(rows, left, ends, deadline, is_vouched, box.region)
    return (wider, left) if (left != is_rough).any() and wider.worth > box.worth else None


def _ends(whole: Sample, sample: Sample, deadline: Deadline) -> tuple[Floats, Ints]:
    """Where the terminal rows probably led, and those rows in the data as sent."""
    d, scale = whole.dimension, np.array(sample.scope.scale)
    rows = whole.terminal[:: max(math.ceil(len(whole.terminal) / _MOST_TERMINALS), 1)]
    by_action = [rows[whole.codes_of(rows) == whole.codes[action]] for action in sample.actions]
    ends = [
        likely_successors(sample, code, whole.tree.table[own, :d] / scale, deadline) * scale
        for code, own in enumerate(by_action)
    ]
    return np.vstack(ends), whole.rows[np.concatenate(by_action)]


def _chance(sample: Sample, is_rough: Mask, ends: Floats, ended: Ints) -> str | None:
    d, table = sample.dimension, sample.tree.table
    if (end := lone_end(ends / np.array(sample.scope.scale), table[:, :d])) is not None:
        return (
            f"The episode ended at row {ended[end]}, amid states from which others went on. If "
            "that can happen anywhere, no region is safe. If it was only cut off, upload it as a "
            "timeout."
        )
    for own in (rows_of(sample, code) for code in sample.codes.values()):
        shock = lone_shock(np.flatnonzero(is_rough[own]), table[own, :d], table[own, d:])
        if shock is not None:
            return (
                f"Row {sample.rows[own[shock]]} is unlike all the rows around it. If that can "
                "happen anywhere, the log does not show how large it can be. If it is an error, "
                "remove it."
            )
    return None


def _best_box(
    rows: _Rows,
    is_rough: Mask,
    ends: Floats,
    deadline: Deadline,
    is_good: Mask | None = None,
    around: Region | None = None,
) -> _Box:
    """By default the good rows are all that are not rough, and the box may be anywhere."""
    is_good = ~is_rough if is_good is None else is_good
    geometry, best = geometry_of(rows.states, rows.successors), _Box(None, 0)
    points, stops = geometry.unit(rows.states), geometry.unit(ends)
    limits = np.array([points.min(axis=0), points.max(axis=0)])
    boxes = [limits] if geometry.free or not (is_rough.any() or len(ends)) else []
    stops = stops[
        ((limits[0] <= stops) & (stops <= limits[1]))[:, : len(geometry.free) - rows.inputs].all(
            axis=1
        )
    ]
    if geometry.free and (is_rough.any() or len(stops)):
        by_action = [rows.codes == code for code in np.unique(rows.codes)]
        pairs = [(points[own & is_rough], points[own & is_good]) for own in by_action]
        k = sum(i < rows.states.shape[1] - rows.inputs for i in geometry.free)
        pairs.append((stops[:, :k], points[:, :k]))
        centres = np.vstack([bad[:, :k] for bad, _ in pairs])
        # Trouble can begin anywhere between a bad point and the nearest good one.
        radii = np.concatenate([KDTree(good).query(bad)[0] for bad, good in pairs])
        among = points[is_inside(rows.states, around)] if around else points
        seeds = np.vstack(
            [np.median(among, axis=0), np.random.default_rng(0).permutation(among)[: 40 * _SEEDS]]
        )
        found = grown(limits[:, :k], centres, radii, seeds[:, :k], points.std(axis=0)[:k])
        boxes = [np.hstack([box, limits[:, k:]]) for box in islice(found, _SEEDS)]
    for box in boxes:
        require_time(deadline)
        low, high = _in_own_units(box, rows, geometry)
        d = len(low) - rows.inputs
        region = Region(
            (*low[:d], *[-math.inf] * rows.inputs), (*high[:d], *[math.inf] * rows.inputs)
        )
        inside = is_inside(rows.states, region)
        counts = np.bincount(rows.codes[inside], minlength=rows.codes.max() + 1)
        inside &= counts[rows.codes] >= rows_needed(len(region.low))
        # A box that every step leaves still answers questions of one step.
        worth = int(inside.any()) + int(is_inside(rows.successors[inside], region).sum())
        best = _Box(region, worth) if worth > best.worth else best
    return best


def _in_own_units(unit_box: Floats, rows: _Rows, geometry: Geometry) -> Region:
    box, span = np.zeros((2, rows.states.shape[1])), np.ptp(rows.states, axis=0)
    # A rounded state may have been a little further in than it was written.
    inwards = np.outer([1, -1], rows.errors[geometry.free])
    box[:, geometry.free] = geometry.origin + unit_box * geometry.span + inwards
    for side, ends in enumerate((rows.states.min(axis=0), rows.states.max(axis=0))):
        # A quantity that rests at one end, as a drug does at 0, needs room there for an enclosure.
        rests = (rows.states == ends).sum(axis=0) >= max(_RESTING * len(rows.states), 10)
        is_uncut = np.abs(box[side] - ends) <= 2 * rows.errors + 1e-9 * span
        for i in (
            i
            for i in geometry.free
            if rests[i] and is_uncut[i] and not rows.errors[i] > 1e-6 * span[i]
        ):
            box[side, i] = ends[i] + (2 * side - 1) * _BEYOND_REST * span[i]
    for i in (geometry.free[k] for pair in geometry.circles for k in pair):
        is_whole = np.array([-1, 1]) * box[:, i] > 1 - 2e-3
        box[:, i] = np.where(is_whole, np.array([-1, 1]) * (1 + _BEYOND_CIRCLE), box[:, i])
    for i in geometry.levels:
        levels = np.unique(rows.states[:, i])
        span[i] = span[i] or max(abs(levels[0]), 1.0)
        room = (
            _BEYOND_LEVEL * np.diff(levels).min() if len(levels) > 1 else _BEYOND_CONSTANT * span[i]
        )
        box[:, i] = levels[0] - room, levels[-1] + room
    return _rounded_inwards(box, span)


def _rounded_inwards(box: Floats, span: Floats) -> Region:
    def rounded(side: Floats, inwards: int) -> tuple[float, ...]:
        places = 4 - np.floor(np.log10(span)).astype(int)
        shifted = (side + inwards * 0.5 * 10.0**-places).tolist()
        return tuple(map(round, shifted, places.tolist()))

    return Region(rounded(box[0], 1), rounded(box[1], -1))


def _too_few(actions: list[Action], counts: Ints, dimension: int) -> str:
    lacking = [f"action {u!r} has {n}" for u, n in zip(actions, counts, strict=True)]
    more = f", and {len(lacking) - 5} more have too few" if len(lacking) > 5 else ""
    return (
        f"An action needs {rows_needed(dimension)} distinct rows that are not terminal, but "
        f"{', '.join(lacking[:5])}{more}."
    )
