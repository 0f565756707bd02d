"""Rows that exporters add, but that are no transitions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cautio.data.jumps import SURPRISING
from cautio.data.lengths import is_chained_in_order
from cautio.data.log import ENDS_EPISODE, NO_SUCCESSOR, RESUMES, TERMINAL, TIMEOUT
from cautio.data.reading.links import misses_at
from cautio.data.reading.rows import Rows
from cautio.tables.column import Mask
from cautio.tables.flags import flags_of
from cautio.tables.names import compact
from cautio.tables.options import FLAG_ROLES, Options
from cautio.tables.source import quoted, unreadable

# A reward of 0 says something only in a log where fewer than this share of the rows have it.
_RARE = 0.05
_LONG_RUN = 10
_MINARI = {"terminations", "truncations"}


def drop_unfilled(rows: Rows, is_last: Mask) -> None:
    """Runs of zeros that no episode leads into, and from which none goes on."""
    if 0 not in rows.actions or not (is_zero := rows.rewards == 0).any():
        return
    is_zero &= rows.codes == rows.actions.index(0)
    is_zero &= ~rows.inputs.any(axis=1)
    is_zero[is_zero] = ~rows.table[is_zero].any(axis=1)
    if is_zero.all() or not is_zero.any():
        return
    is_chained = np.zeros(len(rows), bool) if rows.is_series else is_chained_in_order(rows.table)
    edges = np.flatnonzero(np.diff(is_zero, prepend=False, append=False))
    is_unfilled = np.zeros(len(rows), bool)
    for start, stop in edges.reshape(-1, 2).tolist():
        is_entered = start > 0 and is_chained[start - 1] and not rows.is_explained[start - 1]
        is_left = not is_last[stop - 1] and (rows.is_series or is_chained[stop - 1])
        # One such row among separate transitions is a system at rest.
        is_plain = stop - start > 1 or is_chained.mean() > 0.5
        if rows.is_series and not rows.is_explained[start - 1]:
            # A plant can come to rest at 0, too.
            is_plain = stop == len(rows) and stop - start >= _LONG_RUN
        is_unfilled[start:stop] = start > 0 and is_plain and not (is_entered or is_left)
    if is_unfilled.any():
        is_before = np.append(is_unfilled[1:] & ~is_unfilled[:-1], False)
        # Zeros that end an episode's rows, or follow its flag, say nothing about the next.
        is_open = ~(is_last | rows.is_last)
        after = np.flatnonzero(is_unfilled[:-1] & ~is_unfilled[1:]) + 1
        is_within = is_open[is_before][: len(after)] & is_open[after - 1]
        rows.flags[after[is_within]] |= RESUMES
        rows.flags[is_before] |= ENDS_EPISODE
        rows.note("unfilled", is_unfilled, "The zeros of a buffer that was not full were dropped.")
        rows.padding_rows += int(np.count_nonzero(is_unfilled))
        rows.keep(np.flatnonzero(~is_unfilled))


def shift_columns(rows: Rows, options: Options) -> Mask:
    """Move actions and rewards to the row that they belong to. Returns the rows left without."""
    lacking = np.zeros(len(rows), bool)
    for name, by in (options.shift or {}).items():
        moved: list[NDArray[Any]] = [rows.rewards] if name in rows.roles.get("reward", []) else []
        moved += [rows.codes] if rows.roles["action"] == [name] else []
        moved += [rows.inputs[:, j] for j, own in enumerate(rows.input_sources) if own == name]
        if not moved:
            raise unreadable(
                f"shift names {quoted(name)}, which is neither the action nor the reward.",
                column=name[:64],
            )
        for values in moved:
            values[:] = np.roll(values, by)
        lacking |= rows.is_last if by < 0 else rows.is_first
        way = "up" if by < 0 else "down"
        rows.note("shifted", np.ones(len(rows), bool), f"{quoted(name)} was moved {way} by a row.")
    if options.shift and rows.input_sources:
        rows.codes[:] = -np.isnan(rows.inputs).any(axis=1).astype(np.int32)
    return lacking


def drop_padding(rows: Rows, options: Options) -> None:
    """A row with only an observation gives the row before its successor, and its reason to end."""
    is_padding = shift_columns(rows, options)
    may_be_padded = options.padding is not False and not options.shift
    if may_be_padded and _rejoin_rows_after_ends(rows, is_declared=bool(options.padding)):
        is_padding = rows.is_last & (rows.codes < 0)
    elif options.padding:
        is_padding |= rows.is_last
    elif may_be_padded:
        is_padding = _padded_ends(rows, options)
    if not is_padding.any():
        return
    closing = np.flatnonzero(is_padding & rows.is_last & ~rows.is_first)
    rows.flags[closing - 1] |= rows.flags[closing] & (TERMINAL | TIMEOUT | ENDS_EPISODE)
    what = "that the shift left without a value" if options.shift else "with only an observation"
    rows.note("padding", is_padding, f"Rows {what} were dropped.")
    rows.padding_rows += int(np.count_nonzero(is_padding))
    rows.drop(is_padding)
    if len(rows) == 0:
        raise unreadable("Every row is the last of its episode, so none has a successor.")


def _rejoin_rows_after_ends(rows: Rows, is_declared: bool) -> bool:
    """Minari's last observation, and the step on which Gymnasium resets, follow the flagged row.

    If the log has such rows, each becomes the blank last row of its episode.
    """
    after = np.flatnonzero(rows.is_explained[:-1]) + 1
    if len(after) == 0 or rows.is_explained[after].any() or np.nansum(np.abs(rows.rewards[after])):
        return False
    if rows.is_series:
        linked = ~rows.is_last
        linked[after] = False
        size = rows.misses(linked).size
        entering, leaving = size[after - 1], size[after[after + 1 < len(rows)]]
        is_entered = entering <= SURPRISING
    else:
        is_entered = is_chained_in_order(rows.table)[after - 1]
        leaving, entering = misses_at(rows, after), misses_at(rows, after - 1)
    others = np.delete(rows.rewards, after)
    is_zero_rare = (others == 0).mean() < _RARE and others[0] != 0 and len(after) > 1
    has_reset = 2 * np.count_nonzero(leaving > SURPRISING) > len(leaving)
    is_marked = (rows.is_last[after] | (rows.codes[after] < 0)).all()
    is_marked &= len(after) > 1 or rows.columns.keys() >= _MINARI
    is_smooth = 2 * np.count_nonzero(is_entered & (entering <= SURPRISING)) > len(after)
    if not (is_smooth and (is_declared or is_zero_rare or has_reset or is_marked)):
        return False
    rows.flags[after - 1] &= ~np.uint8(ENDS_EPISODE)
    if rows.is_series:
        rows.flags[after[is_entered] - 1] &= ~np.uint8(NO_SUCCESSOR)
    rows.flags[after] |= ENDS_EPISODE
    rows.codes[after] = -1
    return True


def _padded_ends(rows: Rows, options: Options) -> Mask:
    """Last rows with no action, and those of RLDS, whose action and reward mean nothing."""
    is_last, (reward,) = rows.is_last, rows.roles.get("reward", [""])
    is_empty = np.isnan(rows.rewards) | (rows.rewards == 0)
    blank = is_last & (rows.codes < 0) & (is_empty | (reward in rows.roles["state"]))
    names = {compact(name): name for role in FLAG_ROLES for name in rows.roles.get(role, [])}
    if not rows.is_series or "islast" not in names or "episode_end" in options.columns:
        return np.asarray(blank)
    closing = is_last & flags_of(rows.columns[names["islast"]])
    is_rlds = bool(names.keys() & {"isfirst", "isterminal"})
    if is_empty[closing].all() and (is_rlds or not is_empty.all()):
        return np.asarray(blank | closing)
    if not is_rlds:
        return np.asarray(blank)
    action = rows.roles["action"][0]
    if is_empty[rows.is_first].all():
        raise unreadable(
            f"Each episode's first row has no reward and its last has one, so {quoted(action)} "
            f"and {quoted(reward)} may belong to the row before. If so, upload with shift="
            f'{{"{action}": -1, "{reward}": -1}}. If each row is a whole step, use padding=false.',
            column=reward[:64],
        )
    raise unreadable(
        f"The rows marked by {quoted(names['islast'])}, such as {rows.some(closing)}, have "
        "rewards. In RLDS such a row holds only the last observation: if so here, upload with "
        "padding=true. If it is a whole step, use padding=false.",
        column=names["islast"][:64],
        rows=rows.some(closing),
    )
