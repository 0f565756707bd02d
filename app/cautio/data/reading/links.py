"""Check that successors are successors. A doubtful link is refused until the user decides."""

import numpy as np

from cautio.data.jumps import ASTONISHING, SURPRISING, jumps_among, misses_of
from cautio.data.log import ENDS_EPISODE, NO_SUCCESSOR, TERMINAL
from cautio.data.reading.rows import Rows
from cautio.errors import UnreadableFileError
from cautio.numerics.arrays import Floats, Ints
from cautio.tables.column import GLANCE, Column, Mask
from cautio.tables.flags import follows_action
from cautio.tables.names import is_info, is_note
from cautio.tables.options import Options
from cautio.tables.source import listed, quoted, unreadable

# A column that changes at no more than this share of the links is a setting, not a measurement.
_HELD, _SENSOR_LEVELS = 0.25, 3
# Links that an affine model fits no better than this share of the spread may join several runs,
# and do if other links fit that much better.
_POOR_FIT, _FAR_BETTER = 0.02, 0.1
_USUAL_TURNS, _MOST_TURNS = (2, 3, 4, 5, 6, 8, 10, 16), 256
_CHOICE = 'If new runs start there, upload with jumps="ends". If they are real, use jumps="real".'


def check_own_links(rows: Rows, options: Options) -> None:
    """For successors that are taken from the next row."""
    linked = ~rows.is_last
    misses = rows.misses(linked)
    is_surprising = linked & (misses.size > SURPRISING)
    if misses.share > _POOR_FIT and options.jumps != "real":
        _require_one_run_at_a_time(rows)
    jumps = jumps_among(misses, rows.choices, linked)
    ends = _blank_lines(rows) & linked
    # With no clock to tell, an empty row may be a missing sample.
    ends &= (ends & is_surprising).any() or not (rows.roles.get("step") or options.jumps == "real")
    blank = ends.copy()
    named = _judge_changes(rows, linked & ~ends, is_surprising)
    ends |= named
    if options.jumps == "ends":
        wary = rows.misses(linked, is_wary=True)
        ends |= jumps | (jumps_among(wary, rows.choices, linked) & (wary.size > ASTONISHING))
    elif options.jumps is None and (jumps & ~ends).any():
        raise _jumping(rows, jumps & ~ends, "to the next row", _CHOICE)
    rows.flags[named] |= ENDS_EPISODE
    breaks = rows.break_after(ends)
    rows.flags[ends] |= NO_SUCCESSOR
    rows.note("gaps", blank, f"Runs break at empty rows, as after rows {rows.some(blank)}.")
    _note_jumps(rows, breaks & ~blank)


def _note_jumps(rows: Rows, ends: Mask) -> None:
    rows.note("jumps", ends, f"Runs break where the state jumps, as after rows {rows.some(ends)}.")


def check_given_links(rows: Rows, options: Options) -> None:
    """Where an episode was cut off, exporters often write the next one's first state, or zeros."""
    has_successor = ~rows.flagged(TERMINAL | NO_SUCCESSOR)
    tested = {"at the end of an episode": rows.is_last}
    tested |= {
        f"where {quoted(column.name)} changes": column.changes & ~rows.is_last
        for column in rows.having("unplaced")
        if column.changes.mean() <= _HELD
    }
    for place, marked in tested.items() if options.jumps != "real" else ():
        found = np.flatnonzero(marked[:-1] & has_successor[:-1])
        if not 0 < 2 * len(found) <= len(rows):
            continue
        is_surprising = misses_at(rows, found) > SURPRISING
        is_next = (rows.successors[found] == rows.states[found + 1]).all(axis=1)
        is_false = 3 * np.count_nonzero(is_surprising) >= len(found)
        if options.jumps == "ends":
            cut = np.isin(np.arange(len(rows)), found[is_surprising | is_next | is_false])
            rows.break_after(cut)
            _note_jumps(rows, cut)
            rows.flags[cut] |= NO_SUCCESSOR
            rows.flags[-1] |= NO_SUCCESSOR * is_false
        elif is_false:
            jumps = np.isin(np.arange(len(rows)), found[is_surprising])
            remedy = (
                'If these successors are not real, upload with jumps="ends". If they are, use '
                'jumps="real".'
            )
            raise _jumping(rows, jumps, place, remedy)


def misses_at(rows: Rows, tested: Ints) -> Floats:
    """How surprising these rows' successors are, by the rows within episodes."""
    others = ~rows.flagged(TERMINAL | NO_SUCCESSOR) & (rows.codes >= 0)
    others[tested] = False
    seen = np.flatnonzero(others)
    seen = np.append(tested, seen[:: len(seen) // (2 * GLANCE) + 1])
    states, successors = rows.states[seen], np.nan_to_num(rows.successors[seen], posinf=0, neginf=0)
    size = misses_of(
        states, successors, rows.codes[seen].clip(0), rows.inputs[seen], others[seen]
    ).size
    # Where the other rows are often as surprising, the model is at fault.
    usual = np.quantile(size[len(tested) :], 0.95) if len(seen) > len(tested) else 0.0
    return np.asarray(size[: len(tested)] / max(1.0, 3 * usual / SURPRISING))


def _jumping(rows: Rows, jumps: Mask, place: str, remedy: str) -> UnreadableFileError:
    row = int(jumps.argmax())
    spread = np.ptp(rows.states, axis=0) + 1e-300
    coordinate = int((np.abs(rows.successors[row] - rows.states[row]) / spread).argmax())
    name = rows.coordinates[coordinate]
    return unreadable(
        f"The state jumps {place} far more than elsewhere, after rows {rows.some(jumps)} "
        f"({np.count_nonzero(jumps)} in all): {quoted(name)} goes from "
        f"{rows.states[row, coordinate]:.6g} to {rows.successors[row, coordinate]:.6g}. {remedy}",
        column=name[:64],
        rows=rows.some(jumps),
    )


def _blank_lines(rows: Rows) -> Mask:
    if rows.lines is None:
        return np.zeros(len(rows), bool)
    skipped = np.abs(np.diff(rows.lines[rows.file_rows])) - np.abs(np.diff(rows.file_rows))
    return np.append(skipped > np.median(skipped), False) if len(skipped) else rows.is_last


def _judge_changes(rows: Rows, linked: Mask, is_surprising: Mask) -> Mask:
    """Where ids change. Any other column that seldom changes may be an input, or mark runs."""
    ends, doubted = np.zeros(len(rows), bool), list[Column]()
    held = [
        column
        for column in rows.having("unplaced")
        if 0 < np.count_nonzero(column.changes & linked) <= max(_HELD * linked.sum(), 1)
        or ((column.changes & linked).any() and _is_new_each_run(column))
    ]
    for column in held:
        changes = column.changes & linked
        has_resets = 2 * np.count_nonzero(changes & is_surprising) >= np.count_nonzero(changes)
        if _is_new_each_run(column) and has_resets:
            ends |= changes
            rows.assign(column.name, "episode")
        elif has_resets or not (is_info(column.name) or is_note(column.name) or _creeps(column)):
            doubted += [] if follows_action(column, rows.codes) else [column]
    if doubted := [column for column in doubted if (column.changes & linked & ~ends).any()]:
        changes = doubted[0].changes & linked & ~ends
        raise unreadable(
            f"The column {listed([column.name for column in doubted])} changes only now and then, "
            f"as after rows {rows.some(changes)}. It may mark a new run, or be a second input that "
            'changes the system. Say what it is in columns: "episode", "terminal", "state" or '
            '"ignore".',
            column=doubted[0].name[:64],
            rows=rows.some(changes),
        )
    return ends


def _is_new_each_run(column: Column) -> bool:
    runs = np.count_nonzero(column.changes) + 1
    return bool(runs == column.label_count and 3 * runs <= 2 * len(column))


def _creeps(column: Column) -> bool:
    """Whether it is a slow sensor, which moves up and down by its last digit."""
    if column.numbers is None or column.label_count < _SENSOR_LEVELS:
        return False
    steps = np.diff(column.numbers)[column.changes[:-1]]
    is_small = np.abs(steps) <= 2.5 * np.abs(steps).min()
    is_two_way = min((steps > 0).sum(), (steps < 0).sum()) >= _SENSOR_LEVELS
    return bool(is_two_way and is_small.mean() > 0.8 and (column.numbers % 1).any())


def _require_one_run_at_a_time(rows: Rows) -> None:
    """Several agents or environments may take turns, with or without a column that says so."""
    count = min(len(rows), GLANCE)
    states, at = rows.states[:count], np.arange(count)
    units = states / (states.std(axis=0) + 1e-300)
    turns = range(2, min(_MOST_TURNS, count // 8))
    nearest = sorted(turns, key=lambda k: np.median(np.abs(units[k:] - units[:-k]).sum(axis=1)))
    groupings: list[tuple[str | int, Ints]] = [
        (c.name, c.codes[:count].astype(np.int64))
        for c in (*rows.having("unplaced"), *rows.having("step"))
    ]
    groupings += [(k, at % k) for k in sorted({*_USUAL_TURNS, *nearest[:1]}) if k in turns]

    def fit(groups: Ints) -> float:
        order = np.argsort(groups, kind="stable")
        first, second = order[:-1], order[1:]
        linked = (groups[first] == groups[second]) & ~rows.is_explained[first]
        if 2 * np.count_nonzero(linked) < max(count, 8 * (states.shape[1] + 4)):
            return np.inf
        return misses_of(
            states[first], states[second], rows.codes[first], rows.inputs[first], linked
        ).share

    own = fit(np.append(0, rows.is_last[: count - 1].cumsum()))
    for by, groups in groupings if _POOR_FIT < own < np.inf else ():
        if fit(groups) < _FAR_BETTER * own:
            detail = (
                f"with the same {quoted(by)}. If that tells runs apart, name it as the "
                '"episode" in columns'
                if isinstance(by, str)
                else f"{by} further down. If {by} runs take turns, add a column `env` that tells "
                "them apart"
            )
            raise unreadable(
                f"Each row fits the next one far worse than the row {detail}. If the rows are one "
                'run, upload with jumps="real".',
                **({"column": by[:64]} if isinstance(by, str) else {}),
            )
