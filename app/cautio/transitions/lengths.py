"""Find the episodes that end before others do. A time limit cannot have ended those."""

import numpy as np
from numpy.typing import NDArray

from cautio.compiled import Floats, Ints

Mask = NDArray[np.bool_]

_PROBES, _GLANCE = 8, 10_000
_MIXER = np.uint64(0x9E3779B97F4A7C15)
# A successor is the next row's state if they differ by less than this share of the step.
_SAME_STATE = 1e-3


def early_ends(
    table: Floats, codes: NDArray[np.int32], is_end: Mask, lacks_successor: Mask
) -> Ints:
    """The last rows of the episodes that are shorter than the longest.

    Besides the marked ends, an episode ends where no row starts at its successor. The last row of
    the log needs no other reason.
    """
    following, is_marked = np.arange(1, len(table) + 1), is_end[:-1].any()
    if lacks_successor[:-1].any() or _may_be_chained(table):
        if not is_marked and _is_grid(table, codes):
            return following[:0]
        is_chained = is_chained_in_order(table)
        if 2 * np.count_nonzero(is_chained & ~is_end) > np.count_nonzero(~is_end):
            following[~is_chained] = -1
        elif (found := _links_by_content(table)) is not None:
            following, is_end = found, lacks_successor
    elif not is_marked:
        return following[:0]
    following[is_end | (following == len(table))] = -1
    ends, lengths = _episode_lengths(following)
    return np.asarray(ends[(lengths < lengths.max(initial=0)) & (ends < len(table) - 1)])


def _is_grid(table: Floats, codes: NDArray[np.int32]) -> bool:
    """A table that tries each action once in each state was not made by running episodes."""
    if (
        len(table) > _GLANCE
        and len(np.unique(table[:, 0][:: len(table) // _GLANCE])) > 0.9 * _GLANCE
    ):
        return False
    states = _keys(table, False)
    is_repeated = len(np.unique(states)) <= 0.6 * len(table)
    return is_repeated and len(np.unique(states * _MIXER + codes.astype(np.uint64))) == len(table)


def is_chained_in_order(table: Floats) -> Mask:
    """Whether each row's successor is the next row's state."""
    d, is_chained = table.shape[1] // 2, np.ones(len(table), bool)
    for i in range(d):
        states, successors = table[:, i], table[:, d + i]
        usual = np.abs(successors[:1000] - states[:1000]).mean()
        is_chained[:-1] &= np.abs(states[1:] - successors[:-1]) <= _SAME_STATE * usual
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


def _links_by_content(table: Floats) -> Ints | None:
    """For rows that were shuffled or interleaved: the row that starts at each successor, or −1."""
    strides = np.diff(table[:_GLANCE, : table.shape[1] // 2], axis=0)
    if np.isclose(strides[1:], strides[:-1], atol=0).all(axis=1).sum() > len(strides) / 2:
        # Evenly spaced states are a sweep, whose successors land on each other by design.
        return None
    states, first, counts = np.unique(_keys(table, False), return_index=True, return_counts=True)
    successors = _keys(table, True)
    at = states.searchsorted(successors).clip(max=len(states) - 1)
    following = np.where((states[at] == successors) & (counts[at] == 1), first[at], -1)
    # A state that several rows lead to is a point of a grid, or a reset.
    following[np.bincount(following + 1)[following + 1] > 1] = -1
    following[following == np.arange(len(table))] = -1
    return following if 2 * np.count_nonzero(following >= 0) > len(table) else None


def _episode_lengths(following: Ints) -> tuple[Ints, Ints]:
    """The last rows, and the number of rows that lead to each. A cycle has no last row."""
    rows, ends = np.arange(len(following)), np.flatnonzero(following < 0)
    if ((following < 0) | (following == rows + 1)).all():
        return ends, np.diff(ends, prepend=-1)
    last = np.where(following < 0, rows, following)
    for _ in range(len(rows).bit_length()):
        last = last[last]
    return ends, np.bincount(last, minlength=len(rows))[ends]
