"""A box that leaves out walls, jumps and the states at which episodes ended."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from cautio.advice.probes import Residuals, likely_successors, residuals
from cautio.compiled import Deadline, Floats
from cautio.errors import TimeLimitError
from cautio.transitions.assumptions import Region, Scope
from cautio.transitions.sample import Sample, is_inside

Mask = NDArray[np.bool_]

_MOST_TERMINALS = 2000
_PROBES, _PROBING_ROUNDS = 2000, 3
# A row is rough when it is this many times further from its prediction than is usual, and the
# slope changes there by this share. A smooth system's slope changes little between neighbours.
_ROUGH, _KINK = 20.0, 0.04
# Leaving out every rough row may lose the last of these shares of the rest. Failing that, a cut may
# lose so many smooth rows for each rough one, and the first share of all rows besides.
_PRICE, _FREE_SHARE, _MOST_LOST = 10, 0.02, 0.3
# Shares of a coordinate's span.
_BEYOND_DATA, _BEFORE_WALL, _BEYOND_LEVEL = 0.1, 0.02, 1e-3


class ProposedRegion(NamedTuple):
    region: Region | None
    rough_rows: list[int]  # that it leaves out, counted in the data as sent
    # Whether rough rows remain inside. A kink has no curvature.
    has_rough_dynamics: bool = False
    has_rough_reward: bool = False
    is_ragged: bool = False  # episodes end among the states at which others go on


def most_rows(dimension: int) -> int:
    """So many rows can each be predicted from the others in a fraction of a second."""
    return int(40_000 * min(1.0, (6 / (dimension + 1)) ** 2.5)) + 8 * dimension


def deviations(states: Floats) -> tuple[float, ...]:
    return tuple(spread or 1.0 for spread in states.std(axis=0).tolist())


def proposed_region(whole: Sample, deadline: Deadline) -> ProposedRegion:
    usable = np.setdiff1d(np.arange(len(whole.rows)), whole.terminal, assume_unique=True)
    if len(usable) == 0:
        return ProposedRegion(None, [])
    d = whole.dimension
    some = usable[:: math.ceil(len(usable) / most_rows(d))]
    # A system that sticks to a wall repeats one row, which would then pass for the usual.
    labelled = np.column_stack([whole.tree.table[some], whole.codes_of(some)])
    part = whole.part(np.sort(some[np.unique(labelled, axis=0, return_index=True)[1]]))
    scale = deviations(part.tree.table[:, :d])
    sample = part.within(Scope(scale))
    states = sample.as_logged(list(range(len(sample.rows))))[:, :d]
    slopes = sample.tree.table[:, d:].std(axis=0)
    try:
        rough = np.vstack(
            [_rough(residuals(sample, c, deadline), slopes) for c in sample.codes.values()]
        )
    except TimeLimitError:
        return ProposedRegion(None, [])

    # An episode went on from each logged state, but it may end just beyond them.
    box, span = _around(whole.tree.table[usable, :d], 0.0 if len(whole.terminal) else _BEYOND_DATA)
    walls = rough[:, :d].any(axis=1)
    for is_rough in (walls, rough[:, d] & ~walls):
        smooth, margin, whole_cut = states[~rough.any(axis=1)], _BEFORE_WALL * span, box.copy()
        _cut(whole_cut, smooth, states[is_rough], margin, True)
        if is_inside(smooth, _as_region(whole_cut)).sum() >= (1 - _MOST_LOST) * len(smooth):
            box = whole_cut
        _cut(box, smooth, states[is_rough], margin, False)
    ends = _ends(whole, sample, _as_region(box), deadline)
    is_ragged = _avoid(box, states, ends, span, np.array(scale))
    region = _rounded_inwards(box, span)
    inside = is_inside(states, region)
    left_out = sorted(sample.rows[rough.any(axis=1) & ~inside].tolist())
    remaining = bool((walls & inside).any()), bool((rough[:, d] & inside).any())
    return (
        ProposedRegion(region, left_out, *remaining, is_ragged)
        if inside.any()
        else ProposedRegion(None, [])
    )


def _rough(found: Residuals, slopes: Floats) -> Mask:
    """Noise shows where the neighbours are near, and curvature where they are far."""
    middle = np.median(found.spread)
    near, far = found.spread <= middle, found.spread >= middle
    noise = np.quantile(found.gaps[near] / (1 + found.mass[near, None]), 0.75, axis=0)
    bend = np.quantile(found.gaps[far] / np.maximum(found.spread[far, None], 1e-200), 0.75, axis=0)
    usual = np.outer(1 + found.mass, noise) + np.outer(found.spread, bend)
    kinked = np.outer(np.sqrt(found.spread), _KINK * slopes)
    is_reached = found.miss[:, None] < 1e-9
    return np.asarray((found.gaps > np.maximum(_ROUGH * usual, kinked)) & is_reached)


def _around(states: Floats, share: float) -> tuple[Floats, Floats]:
    """A coordinate that takes a few levels needs room for rounding around the outer ones."""
    box = np.array([states.min(axis=0), states.max(axis=0)])
    span = np.where(box[1] > box[0], box[1] - box[0], np.maximum(np.abs(box[0]), 1.0))
    for side, outwards in enumerate((-1, 1)):
        is_level = (states == box[side]).mean(axis=0) > max(0.05, 1 / len(states))
        box[side] += outwards * span * np.maximum(share, _BEYOND_LEVEL * is_level)
    return box, span


def _ends(whole: Sample, sample: Sample, region: Region, deadline: Deadline) -> Floats:
    """Where the terminal rows inside the region probably led."""
    d, scale = whole.dimension, np.array(sample.scope.scale)
    rows = whole.terminal[is_inside(whole.tree.table[whole.terminal, :d], region)]
    rows = rows[:: max(math.ceil(len(rows) / _MOST_TERMINALS), 1)]
    ends = [np.empty((0, d))]
    for action, code in sample.codes.items():
        states = whole.tree.table[rows[whole.codes_of(rows) == whole.codes[action]], :d]
        ends.append(likely_successors(sample, code, states / scale, deadline) * scale)
    return np.vstack(ends)


def _avoid(box: Floats, good: Floats, ends: Floats, span: Floats, scale: Floats) -> bool:
    """Cut off the ends of episodes. Returns whether no box could part them from the good states.

    Then the box's corners may be deadly though no row shows it, so any point that is nearer to an
    end than to a good state is cut off too.
    """
    core = box + np.outer([1, -1], _BEFORE_WALL * span)
    is_ragged = bool(is_inside(ends, _as_region(core)).any())
    known, before, rng = (
        KDTree(np.vstack([good, ends]) / scale),
        box.copy(),
        np.random.default_rng(0),
    )
    _cut(box, good, ends, 0 * span, True)
    for _ in range(_PROBING_ROUNDS if is_ragged else 0):
        probes = box[0] + rng.uniform(-0.3, 1.3, (_PROBES, len(span))).clip(0, 1) * (
            box[1] - box[0]
        )
        _cut(
            box,
            good,
            probes[known.query(probes / scale)[1] >= len(good)],
            _BEFORE_WALL * span,
            True,
        )
    kept = good[is_inside(good, _as_region(box))]
    if len(kept):
        # Somewhere between the last good state and the first end, episodes stop going on.
        box[:] = np.where(box == before, box, [kept.min(axis=0), kept.max(axis=0)])
    return is_ragged


def _cut(box: Floats, good: Floats, bad: Floats, margin: Floats, is_forced: bool) -> None:
    """Move one side at a time, always the one that drops most bad points for each good one."""
    count = len(good)
    while True:
        good, bad = (points[is_inside(points, _as_region(box))] for points in (good, bad))
        best = (0.0, 0, 0, 0.0)
        for side, i in np.ndindex(2, box.shape[1] if len(bad) else 0):
            inwards = 1 - 2 * side
            edges = np.sort(inwards * bad[:, i])
            dropped = edges.searchsorted(edges, side="right")
            edges += margin[i] + 1e-4 * (box[1, i] - box[0, i])
            lost = np.sort(inwards * good[:, i]).searchsorted(edges)
            is_worth = lost <= _PRICE * dropped + _FREE_SHARE * count
            is_worth &= len(good) - lost >= (1 - _MOST_LOST) * count
            merits = dropped / (lost + _FREE_SHARE * count + 1) * (is_worth | is_forced)
            best = max(best, (merits.max(), side, i, inwards * edges[merits.argmax()]))
        merit, side, i, edge = best
        if merit == 0:
            return
        box[side, i] = edge


def _as_region(box: Floats) -> Region:
    return Region(*map(tuple, box.tolist()))


def _rounded_inwards(box: Floats, span: Floats) -> Region:
    def rounded(side: Floats, inwards: int) -> tuple[float, ...]:
        places = 4 - np.floor(np.log10(span)).astype(int)
        shifted = (side + inwards * 0.5 * 10.0**-places).tolist()
        return tuple(map(round, shifted, places.tolist()))

    return Region(rounded(box[0], 1), rounded(box[1], -1))
