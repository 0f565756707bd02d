"""Find the episodes that end before others do. A time limit cannot have ended those."""

import numpy as np
from numpy.typing import NDArray

from cautio.numerics.arrays import Floats, Ints

Mask = NDArray[np.bool_]

_PROBES, _FIRST_ROWS, _GLANCE = 8, 2000, 10_000
_MOSTLY = 0.7
_MIXER = np.uint64(0x9E3779B97F4A7C15)
# A successor is the next row's state if they differ by less than this share of the step.
_SAME_STATE = 1e-3


def early_ends(
    table: Floats, codes: NDArray[np.int32], is_end: Mask, lacks_successor: Mask, errors: Floats
) -> Ints:
    """The last rows of the episodes that are shorter than the longest.

    Besides the marked ends, an episode ends where no row starts at its successor, to within the
    columns' rounding `errors`. The last row of the log needs no other reason.
    """
    following, is_marked = np.arange(1, len(table) + 1), is_end[:-1].any()
    is_in_order = _runs_in_order(table[:_FIRST_ROWS], errors)
    is_scattered = not is_in_order and _may_be_chained(table)
    if not is_marked and (not (is_in_order or is_scattered) or _is_table(table, codes)):
        return following[:0]
    if is_scattered and len(ends := _early_ends_by_content(table)):
        return ends
    if is_in_order:
        following[~is_chained_in_order(table, errors) & ~lacks_successor] = -1
    following[is_end | (following == len(table))] = -1
    return _shorter_than_the_longest(following)


def _runs_in_order(table: Floats, errors: Floats) -> bool:
    """Whether more successors are the next row's state than chance would have it."""
    chained = np.count_nonzero(is_chained_in_order(table, errors))
    if chained < max(len(table) / 20, 2):
        return False
    scattered = table[np.random.default_rng(0).permutation(len(table))]
    by_chance = np.count_nonzero(is_chained_in_order(scattered, errors))
    return bool(2 * chained > len(table) or chained > 3 * by_chance + 5)


def _is_table(table: Floats, codes: NDArray[np.int32]) -> bool:
    """Whether it tries each action once in each state, or repeats states that never move."""
    d = table.shape[1] // 2
    if (table[:_GLANCE, :d] == table[:_GLANCE, d:-1]).all(axis=1).mean() > 0.9:
        return True
    if (
        len(table) > _GLANCE
        and len(np.unique(table[:, 0][:: len(table) // _GLANCE])) > 0.9 * _GLANCE
    ):
        return False
    states = _keys(table, False)
    is_repeated = len(np.unique(states)) <= 0.6 * len(table)
    return is_repeated and len(np.unique(states * _MIXER + codes.astype(np.uint64))) == len(table)


def is_chained_in_order(table: Floats, errors: Floats | None = None) -> Mask:
    """Whether each row's successor is the next row's state."""
    d, is_chained = table.shape[1] // 2, np.ones(len(table), bool)
    for i in range(d):
        states, successors = table[:, i], table[:, d + i]
        usual = np.abs(successors[:1000] - states[:1000]).mean()
        # Rounded alike, the two are equal.
        rounding = 0.0 if errors is None or errors[i] == errors[d + i] else errors[[i, d + i]].sum()
        is_chained[:-1] &= np.abs(states[1:] - successors[:-1]) <= _SAME_STATE * usual + rounding
        if not is_chained[:-1].any():
            break
    is_chained[-1] = False
    return is_chained


def _may_be_chained(table: Floats) -> bool:
    """A quick look, since most logs of separate transitions have no links at all."""
    d = table.shape[1] // 2
    probes = table[:: -(-len(table) // _PROBES), d, None]
    found = np.abs(table[:, 0] - probes) <= 1e-6 * np.abs(probes)
    return bool(np.count_nonzero(found.any(axis=1)) > len(probes) // 4)


def _keys(table: Floats, of_successor: bool) -> NDArray[np.uint64]:
    """A hash of each state, to eleven digits."""
    d, keys = table.shape[1] // 2, np.zeros(len(table), np.uint64)
    for i in range(d):
        # Adding 0 turns −0 into 0. Round numbers differ only in their high bits.
        bits = (table[:, i + d * of_successor] + 0.0).view(np.uint64)
        bits = (bits + np.uint64(2**15)) >> np.uint64(16)
        keys = (keys + (bits ^ (bits >> np.uint64(24)))) * _MIXER
    return keys


def _early_ends_by_content(table: Floats) -> Ints:
    """For rows that were shuffled or interleaved."""
    none, d = np.empty(0, np.int64), table.shape[1] // 2
    strides = np.diff(table[:_GLANCE, :d], axis=0)
    if np.isclose(strides[1:], strides[:-1], atol=0).all(axis=1).sum() > len(strides) / 2:
        # Evenly spaced states are a sweep, whose successors land on each other by design.
        return none
    states, first, counts = np.unique(_keys(table, False), return_index=True, return_counts=True)
    successors = _keys(table, True)
    at = states.searchsorted(successors).clip(max=len(states) - 1)
    is_found = states[at] == successors
    arrivals = np.bincount(at[is_found], minlength=len(states))
    linked = np.minimum(arrivals, counts).sum()
    if counts.max() == arrivals.max() == 1 and 2 * linked > len(table):
        following = np.where(is_found, first[at], -1)
        following[following == np.arange(len(table))] = -1
        return _shorter_than_the_longest(following)
    # Where states repeat, lengths cannot be told, so any dead end may be an early one.
    dead_ends = np.flatnonzero(~is_found)
    return dead_ends if linked > _MOSTLY * len(table) and len(dead_ends) > 1 else none


def _shorter_than_the_longest(following: Ints) -> Ints:
    """Of the rows that none follows. A cycle has no such row."""
    rows, ends = np.arange(len(following)), np.flatnonzero(following < 0)
    if ((following < 0) | (following == rows + 1)).all():
        lengths = np.diff(ends, prepend=-1)
    else:
        last = np.where(following < 0, rows, following)
        for _ in range(len(rows).bit_length()):
            last = last[last]
        lengths = np.bincount(last, minlength=len(rows))[ends]
    return np.asarray(ends[(lengths < lengths.max(initial=0)) & (ends < len(rows) - 1)])
