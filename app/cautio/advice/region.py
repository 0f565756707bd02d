"""A box that every action's rows fill, clear of walls, jumps and the ends of episodes."""

import math
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from cautio.advice.boxes import Obstacles, balls, grown, joined
from cautio.advice.chance import lone_end, lone_shock
from cautio.advice.probes import (
    Residuals,
    chained,
    deviations,
    likely_successors,
    most_rows,
    require_time,
    residuals,
)
from cautio.advice.support import Geometry, geometry_of, has_all_levels, unseen
from cautio.compiled import Deadline, Floats, Ints
from cautio.errors import TimeLimitError
from cautio.transitions.assumptions import Action, Region, Scope
from cautio.transitions.sample import Sample, is_inside
from cautio.tubes.curvature_audit import rows_of

Mask = NDArray[np.bool_]

_ROWS_FOR_EACH_DIMENSION = 8
_MOST_TERMINALS = 2000
_SEEDS = 12
# A row is rough when it is this many times further from its prediction than is usual, and the
# slope changes there by this share. A smooth system's slope changes little between neighbours.
_ROUGH, _KINK = 20.0, 0.04
# A more careful box is preferred while it keeps this share of the other's transitions.
_WORTH_KEEPING = 0.4
# Room where no state can be, for the enclosure of one on the edge: shares of the gap between
# levels, of a constant coordinate, and of a circle's radius.
_BEYOND_LEVEL, _BEYOND_CONSTANT, _BEYOND_CIRCLE = 0.1, 1e-3, 0.1


class ProposedRegion(NamedTuple):
    """Without a region, `reason` says why."""

    region: Region | None
    reason: str = ""
    rough_rows: tuple[int, ...] = ()  # that it leaves out, counted in the data as sent
    has_rough_reward: bool = False  # inside it
    has_unreached_corners: bool = False
    ends_on_both_sides: bool = False  # of the logged states, in some coordinate


class _Rows(NamedTuple):
    """The transitions that go on, in the data's own units."""

    states: Floats
    successors: Floats
    codes: Ints
    actions: list[Action]
    errors: Floats  # of the states


class _Box(NamedTuple):
    region: Region | None
    counts: Ints  # of each action's rows inside
    worth: int  # transitions that start and end inside; 0 if some action has too few rows


def rows_needed(dimension: int) -> int:
    return _ROWS_FOR_EACH_DIMENSION * (dimension + 1)


def proposed_region(whole: Sample, deadline: Deadline) -> ProposedRegion:
    try:
        return region_of(whole, deadline)
    except TimeLimitError:
        return ProposedRegion(None, "Time ran out.")


def region_of(whole: Sample, deadline: Deadline) -> ProposedRegion:
    if len(whole.terminal) == len(whole.rows):
        return ProposedRegion(None, "Every row is terminal.")
    d, sample = whole.dimension, _going_on(whole)
    table, everything = sample.as_logged(list(range(len(sample.rows)))), np.arange(len(sample.rows))
    codes = sample.codes_of(everything)
    rows = _Rows(table[:, :d], table[:, d:-1], codes, sample.actions, whole.column_errors[:d])
    if (counts := np.bincount(codes)).min() < rows_needed(d):
        return ProposedRegion(None, _too_few(rows, counts, "distinct rows that are not terminal"))
    rough = np.vstack([_rough(residuals(sample, c, deadline), sample) for c in range(len(counts))])
    walls, is_rough = np.asarray(rough[:, :d].any(axis=1)), np.asarray(rough.any(axis=1))
    ends, ended = _ends(whole, sample, deadline)
    if reason := _chance(sample, is_rough, ends, ended):
        return ProposedRegion(None, reason)
    low, high = rows.states.min(axis=0), rows.states.max(axis=0)

    def careful(jointly: bool) -> _Box:
        """A rough reward may stay inside, where a disturbance covers it."""
        smooth = _best_box(rows, is_rough, ends, jointly, deadline)
        if (walls == is_rough).all():
            return smooth
        return _preferred(smooth, _best_box(rows, walls, ends, jointly, deadline))

    box = filled = careful(True)
    if _is_played_out(whole, rows, ends):
        box = _preferred(filled, careful(False))
    if box.region is None or box.worth == 0:
        return ProposedRegion(None, _no_box(rows, box, bool(walls.any()), len(ends) > 0))
    inside = is_inside(rows.states, box.region)
    return ProposedRegion(
        box.region,
        rough_rows=tuple(sorted(sample.rows[is_rough & ~inside].tolist())),
        has_rough_reward=bool((is_rough & inside).any()),
        has_unreached_corners=box is not filled,
        ends_on_both_sides=bool(((ends < low).any(axis=0) & (ends > high).any(axis=0)).any()),
    )


def _going_on(whole: Sample) -> Sample:
    """Enough of the rows that are not terminal, in standard deviations."""
    usable = np.setdiff1d(np.arange(len(whole.rows)), whole.terminal, assume_unique=True)
    by_action = np.split(usable, usable.searchsorted(whole.offsets[1:-1]))
    share = most_rows(whole.dimension) // len(by_action) + 4 * rows_needed(whole.dimension)
    some = np.concatenate([rows[:: math.ceil(len(rows) / share) or 1] for rows in by_action])
    # A system that sticks to a wall repeats one row, which would then pass for the usual.
    labelled = np.column_stack([whole.tree.table[some], whole.codes_of(some)])
    part = whole.part(np.sort(some[np.unique(labelled, axis=0, return_index=True)[1]]))
    return part.within(Scope(deviations(part.tree.table[:, : whole.dimension])))


def _rough(found: Residuals, sample: Sample) -> Mask:
    """Noise shows where the neighbours are near, and curvature where they are far."""
    d, errors = sample.dimension, sample.column_errors
    slopes = sample.tree.table[:, d:].std(axis=0)
    middle = np.median(found.spread)
    near, far = found.spread <= middle, found.spread >= middle
    noise = np.quantile(found.gaps[near] / (1 + found.mass[near, None]), 0.75, axis=0)
    bend = np.quantile(found.gaps[far] / np.maximum(found.spread[far, None], 1e-200), 0.75, axis=0)
    usual = np.outer(1 + found.mass, np.maximum(noise, errors[d:])) + np.outer(found.spread, bend)
    kinked = np.outer(np.sqrt(found.spread), _KINK * slopes)
    is_reached = found.miss[:, None] < 1e-9
    return np.asarray((found.gaps > np.maximum(_ROUGH * usual, kinked)) & is_reached)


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


def _is_played_out(whole: Sample, rows: _Rows, ends: Floats) -> bool:
    """Whether random actions ran on until episodes ended, and they ended at the sides of a box.

    Then neither a policy nor a time limit kept the log from a corner. No actions lead there.
    """
    if len(whole.terminal) < 0.8 * len(chained(whole)[1]):
        return False
    low, high = rows.states.min(axis=0), rows.states.max(axis=0)
    core = _as_region(np.array([0.98 * low + 0.02 * high, 0.02 * low + 0.98 * high]))
    states, n = rows.states / deviations(rows.states), len(rows.states)
    neighbours = np.asarray(KDTree(states).query(states, [2])[1])[:, 0]
    # Under a policy, neighbours take the same action more often than chance would have it.
    chance = float(np.sum((np.bincount(rows.codes) / n) ** 2))
    is_random = np.mean(rows.codes[neighbours] == rows.codes) <= chance + 0.02 + 1.5 / math.sqrt(n)
    return bool(is_random and not is_inside(ends, core).any())


def _preferred(careful: _Box, other: _Box) -> _Box:
    return careful if careful.worth >= _WORTH_KEEPING * other.worth else other


def _best_box(rows: _Rows, is_rough: Mask, ends: Floats, jointly: bool, deadline: Deadline) -> _Box:
    geometry, best = geometry_of(rows.states, rows.successors), _Box(None, rows.codes[:0], -1)
    points = geometry.unit(rows.states)
    by_action = (rows.states[rows.codes == code] for code in range(len(rows.actions)))
    if not all(has_all_levels(states, rows.states, geometry) for states in by_action):
        return best._replace(worth=0)
    boxes = [np.empty((2, 0))] if not (geometry.free or is_rough.any() or len(ends)) else []
    if geometry.free and (
        obstacles := _obstacles(rows, is_rough, ends, geometry, jointly, deadline)
    ):
        some = np.random.default_rng(0).permutation(points)[: 40 * _SEEDS]
        seeds = np.vstack([np.median(points, axis=0), some])
        boxes = list(islice(grown(obstacles, seeds, points.std(axis=0)), _SEEDS))
    for box in boxes:
        region = _in_own_units(box, rows, geometry)
        inside = is_inside(rows.states, region)
        counts = np.bincount(rows.codes[inside], minlength=len(rows.actions))
        # A box that every step leaves still answers questions of one step.
        worth = 1 + int(is_inside(rows.successors[inside], region).sum())
        found = _Box(region, counts, worth * int(counts.min() >= rows_needed(len(region.low))))
        if best.region is None or (found.worth, counts.min()) > (best.worth, best.counts.min()):
            best = found
    return best._replace(worth=max(best.worth, 0))


def _obstacles(
    rows: _Rows, is_rough: Mask, ends: Floats, geometry: Geometry, jointly: bool, deadline: Deadline
) -> Obstacles | None:
    """Each action must have been seen throughout the box, and at each level."""
    points, parts = geometry.unit(rows.states), []
    at_level = [
        rows.states[:, i] == v for i in geometry.levels for v in np.unique(rows.states[:, i])
    ]
    for code in range(len(rows.actions)):
        is_taken = rows.codes == code
        for group in at_level or [is_taken]:
            require_time(deadline)
            good = points[is_taken & group & ~is_rough]
            if len(good) < 2 or (found := unseen(good, geometry, jointly=jointly)) is None:
                return None
            parts.append(found)
        parts.append(_up_to(points[is_taken & is_rough], points[is_taken & ~is_rough]))
    outside, stops = joined(parts), geometry.unit(ends)
    is_among = [(outside.normals @ stop <= outside.offsets).all() for stop in stops]
    return joined([outside, _up_to(stops[np.array(is_among, bool)], points)])


def _up_to(bad: Floats, good: Floats) -> Obstacles:
    """Trouble can begin anywhere between a bad point and the nearest good one."""
    return balls(bad, np.asarray(KDTree(good).query(bad)[0]))


def _in_own_units(unit_box: Floats, rows: _Rows, geometry: Geometry) -> Region:
    box, span = np.empty((2, rows.states.shape[1])), np.ptp(rows.states, axis=0)
    # A rounded state may have been a little further in than it was written.
    inwards = np.outer([1, -1], rows.errors[geometry.free])
    box[:, geometry.free] = geometry.origin + unit_box * geometry.span + inwards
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


def _as_region(box: Floats) -> Region:
    return Region(*map(tuple, box.tolist()))


def _rounded_inwards(box: Floats, span: Floats) -> Region:
    def rounded(side: Floats, inwards: int) -> tuple[float, ...]:
        places = 4 - np.floor(np.log10(span)).astype(int)
        shifted = (side + inwards * 0.5 * 10.0**-places).tolist()
        return tuple(map(round, shifted, places.tolist()))

    return Region(rounded(box[0], 1), rounded(box[1], -1))


def _too_few(rows: _Rows, counts: Ints, what: str) -> str:
    needed = rows_needed(rows.states.shape[1])
    lacking = [
        f"action {u!r} has {n}" for u, n in zip(rows.actions, counts, strict=True) if n < needed
    ]
    more = f", and {len(lacking) - 5} more have too few" if len(lacking) > 5 else ""
    return f"Each action needs {needed} {what}, but {', '.join(lacking[:5])}{more}."


def _no_box(rows: _Rows, best: _Box, has_walls: bool, has_ends: bool) -> str:
    remedy = "Log every action across the states of interest, or declare the assumptions yourself."
    by_action = [rows.states[rows.codes == code] for code in range(len(rows.actions))]
    lows = np.array([states.min(axis=0) for states in by_action])
    highs = np.array([states.max(axis=0) for states in by_action])
    for i in np.flatnonzero(lows.max(axis=0) > highs.min(axis=0)).tolist():
        below, above = rows.actions[highs[:, i].argmin()], rows.actions[lows[:, i].argmax()]
        return (
            f"In coordinate {i}, action {below!r} has no rows above {highs[:, i].min():.6g} and "
            f"action {above!r} has none below {lows[:, i].max():.6g}. {remedy}"
        )
    clear = ", clear of walls and jumps" * has_walls + ", where episodes go on" * has_ends
    counts = best.counts if best.region else np.zeros(len(rows.actions), np.int64)
    lacking = _too_few(rows, counts, f"rows in one box that the rows of every action fill{clear}")
    return f"{lacking} {remedy}"
