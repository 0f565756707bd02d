"""Give a download back what its columns cannot hold."""

from dataclasses import replace

import numpy as np

from cautio.data.log import Log
from cautio.data.reading.rows import Rows
from cautio.tables.note import PARTS, Note
from cautio.tables.options import Options, Roles
from cautio.tables.source import Limits

# The doubts about these rows were settled when they were first uploaded.
SETTLED = Options(padding=False, jumps="real")


def stated_roles(note: Note | None, given: Roles) -> Roles:
    """A coordinate may have any name, also one that would suggest another role or order."""
    if note is None:
        return given
    stated = {part: note.columns(part) for part in PARTS}
    named = {name for names in given.values() for name in names}
    is_overruled = given.keys() & stated.keys() or any(named & {*own} for own in stated.values())
    return given if is_overruled else given | stated


def with_names_and_bits(log: Log, rows: Rows, note: Note) -> Log:
    names = dict(zip(note.columns("state"), note.coordinates.values(), strict=True))
    log = replace(
        log,
        coordinates=[names.get(name, name) for name in log.coordinates],
        bits=[
            min(own, note.bits.get(name or "reward", 64))
            for own, name in zip(log.bits, rows.sources, strict=True)
        ],
    )
    if rows.roles["action"] != ["action"]:
        return log
    if log.inputs is not None:
        log.input_bits = min(log.input_bits, note.bits.get("action", 64))
    if len(note.input_names) == max(rows.inputs.shape[1], 1):
        log.input_names = note.input_names
    return log


def as_downloaded(log: Log, rows: Rows, note: Note, limits: Limits) -> Log | None:
    """None if the file was changed, since what the user vouched for may then be untrue."""
    numbers = rows.columns["row"].numbers if "row" in rows.columns else None
    # Inputs are looked up in an array with an entry for every row of the first file.
    most = min(limits.rows, limits.unpacked_bytes // (8 * max(rows.inputs.shape[1], 1)))
    if numbers is None or not 0 <= numbers.min() <= numbers.max() < most:
        return None
    file_rows = numbers.astype(np.int64)
    is_in_place = np.array_equal(file_rows, np.arange(len(file_rows)))
    if not is_in_place and len(np.unique(file_rows)) < len(file_rows):
        return None
    log = replace(
        log,
        file_rows=None if is_in_place else file_rows,
        exact=sorted({*note.exact} & {*range(len(log.bits))}),
        has_exact_inputs=note.has_exact_inputs,
    )
    return log if log.digest() == note.id else None
