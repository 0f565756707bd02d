"""Columns that mark the ends of episodes: those that say so, and those that behave so."""

import re

import numpy as np
from numpy.typing import NDArray

from cautio.errors import UnreadableFileError
from cautio.numerics.arrays import Floats
from cautio.tables.column import Column, Mask
from cautio.tables.source import CellError, quoted, unreadable

_TRUE, _FALSE = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0")
MOST_LABELS, _USUAL_SHARE = 8, 0.6


def flags_of(column: Column, values: list[str] | None = None) -> Mask:
    """Set where it has one of the `values` or, without those, where it is true."""
    labels = [_plain(label) for label in column.labels]
    if values:
        wanted = {_plain(value) for value in values}
        is_set = np.array([label in wanted for label in labels])
        if not is_set.any():
            raise CellError(0, f"is {quoted(column.labels[0])}, and no row is {quoted(values[0])}")
        return np.asarray(is_set[column.codes])
    # A column that is only ever filled in to say yes is blank for no.
    is_only_yes = any(labels) and not any(label in _FALSE for label in labels)
    known = _TRUE + (("",) if is_only_yes else _FALSE)
    for code in (code for code, label in enumerate(labels) if label not in known):
        row, label = int(np.argmax(column.codes == code)), column.labels[code]
        example = quoted(f"{column.name}={column.labels[-1]}")
        raise CellError(
            row,
            f"is {quoted(label)}, not true or false. In columns, name the value that marks a row, "
            f"as in {example}"
            if label
            else "is empty",
        )
    return np.asarray(np.array([label in _TRUE for label in labels])[column.codes])


def _plain(label: str) -> str:
    """True, 1 and 1.000 are one value."""
    label = re.sub(r"^-(?=0[.,]0*$)|(?<=\d)[.,]0*(e\+00)?$", "", label.strip().casefold())
    return {"true": "1", "false": "0"}.get(label, label)


def is_switch(column: Column) -> bool:
    """Whether it is off in some rows, and has one other value."""
    return column.label_count == 2 and sum(_plain(x) in _FALSE for x in column.labels) == 1


def unusual_rows(column: Column, among: Mask) -> Mask:
    """Where it differs from the value that it has most often `among` some rows."""
    counts = np.bincount(column.codes[among], minlength=1)
    return np.asarray(column.codes != counts.argmax())


def blips(column: Column) -> Mask | None:
    """The unusual rows of a column with few values, if they are rare and mostly stand alone."""
    if not 1 < column.label_count <= MOST_LABELS:
        return None
    marked = unusual_rows(column, np.ones(len(column), bool))
    is_repeated = marked & ~column.changes
    is_repeated[-1] = False
    is_rare = marked.mean() <= 1 - _USUAL_SHARE
    return marked if is_rare and 2 * np.count_nonzero(is_repeated) < marked.sum() else None


def marks_at_ends(column: Column, is_last: Mask) -> Mask | None:
    """The last rows that it marks, if it has one value everywhere within episodes."""
    is_first = np.append(True, is_last[:-1])
    within = ~is_last & ~is_first if (~is_last & ~is_first).any() else ~is_last
    marked = unusual_rows(column, within)
    return None if not within.any() or (marked & within).any() else marked & is_last


def latches(column: Column, is_last: Mask) -> Mask | None:
    """Where it leaves the value that episodes start with, if it never returns within one."""
    is_first = np.append(True, is_last[:-1])
    marked = unusual_rows(column, is_first)
    onsets = marked & (is_first | ~np.append(False, marked[:-1]))
    ages = np.flatnonzero(onsets) - np.flatnonzero(is_first)[is_first.cumsum()[onsets] - 1]
    # A phase begins at the same step of every episode.
    is_latch = not (marked & column.changes & ~is_last).any() and len(np.unique(ages)) > 1
    return onsets if is_latch else None


def beyond_the_rest(column: Column, successors: Floats) -> Mask | None:
    """The rows with another value than some one, if they lead out of that one's box."""
    for code in range(column.label_count):
        is_own = column.codes == code
        if 10 * np.count_nonzero(is_own) >= len(column):
            own, others = successors[is_own], successors[~is_own]
            if ((others < own.min(axis=0)) | (others > own.max(axis=0))).any(axis=1).mean() > 0.9:
                return np.asarray(~is_own)
    return None


def could_be_time_limit(marked: Mask, is_last: Mask) -> bool:
    """Whether the marked episodes are all of the greatest length. The log's last may be cut."""
    ends = np.flatnonzero(is_last)
    lengths = np.diff(ends, prepend=-1)
    own = lengths[:-1][marked[ends[:-1]]]
    return len(own) == 0 or bool(own.min() == lengths.max() and (lengths == own[0]).sum() > 1)


def follows_action(column: Column, actions: NDArray[np.int32]) -> bool:
    """Whether it is only another spelling of the action."""
    usual = np.zeros(actions.max() + 2, np.int64)
    usual[actions] = column.codes
    return bool((usual[actions] == column.codes).all())


def possible_flag(column: Column, marked: Mask, rows: list[int]) -> UnreadableFileError:
    """`rows` are the first few of the `marked` ones, as the file counts them."""
    value = column.labels[column.codes[marked.argmax()]]
    return unreadable(
        f"The column {quoted(column.name)} looks like a flag, and may mark the end of an episode, "
        f'as at rows {rows}. Say what it is in columns: "terminal", "not_terminal", "timeout", '
        f'"episode", "state" or "ignore". To name the value that marks a row, write '
        f"{quoted(f'{column.name}={value}')}.",
        column=column.name[:64],
        rows=rows,
    )
