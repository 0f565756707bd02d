"""Write a log as Parquet that reads back as the same data set."""

import json
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from cautio.assumptions.declared import Action
from cautio.data.log import ENDS_EPISODE, NO_HISTORY, NO_SUCCESSOR, RESUMES, TERMINAL, TIMEOUT, Log
from cautio.numerics.arrays import Floats
from cautio.tables.columnar import ROUNDING_KEY
from cautio.tables.note import NOTE_KEY, PARTS, Note

_GROUP_ROWS = 262_144


def _with_whole_states(log: Log) -> Log:
    """Without the rows whose lagged state is incomplete. The runs resume after them."""
    is_kept = log.flags & NO_HISTORY == 0
    if is_kept.all():
        return log
    flags, kept = log.flags.copy(), np.flatnonzero(is_kept)
    flags[1:][log.flags[:-1] & (NO_HISTORY | ENDS_EPISODE) == NO_HISTORY] |= RESUMES
    taken, codes = np.unique(log.codes[kept], return_inverse=True)
    table, file_rows, d = log.table[kept], log.in_file(kept), len(log.coordinates)
    lacking = flags[kept] & NO_SUCCESSOR > 0
    table[lacking, d:-1] = table[lacking, :d]
    has_lost_terminals = (flags & TERMINAL).any() and not (flags[kept] & TERMINAL).any()
    return replace(
        log,
        table=table,
        codes=codes.astype(np.int32),
        flags=flags[kept],
        actions=[log.actions[code] for code in taken],
        marks_terminals=True if has_lost_terminals else log.marks_terminals,
        file_rows=None if np.array_equal(file_rows, np.arange(len(kept))) else file_rows,
        inputs=None if log.inputs is None else log.inputs[kept],
    )


def _fields(coordinates: list[str]) -> list[str]:
    """Readers trim the names of columns, and need them to differ."""
    fields = [name.replace("\0", "").strip() for name in coordinates]
    is_distinct = len({*fields}) == len(fields)
    return fields if is_distinct else [f"{name}#{i}" for i, name in enumerate(fields)]


def _spelt(actions: list[Action]) -> list[Action]:
    """A column has one type, so beside text a number is text too."""
    if not (texts := {action for action in actions if isinstance(action, str)}):
        return actions
    spelt: list[Action] = []
    for action in actions:
        text = str(action)
        while text in texts and text != action:
            text = f"number {text}"
        spelt.append(text)
    return spelt


def _type_for(values: Floats, bits: int) -> str:
    """A log that was only declared to be float32 has values that this type would round."""
    with np.errstate(over="ignore"):
        fits = bits < 64 and np.array_equal(values.astype(f"float{bits}"), values)
    return f"float{bits if fits else 64}"


def _metadata(log: Log) -> dict[bytes, str]:
    fields = _fields(log.coordinates)
    names = [*(f"{part}.{field}" for part in PARTS for field in fields), "reward"]
    bits = dict(zip(names, log.bits, strict=True)) | {"action": log.input_bits}
    spelt = zip(_spelt(log.actions), log.actions, strict=True)
    note = Note.model_validate(
        {
            "coordinates": dict(zip(fields, log.coordinates, strict=True)),
            "input_names": log.input_names,
            "has_inputs": log.inputs is not None,
            "numbers": {text: action for text, action in spelt if text != action},
            "bits": {name: own for name, own in bits.items() if own < 64},
            "id": log.digest(),
            "exact": log.exact,
            "has_exact_inputs": log.has_exact_inputs,
        }
    )
    metadata = {NOTE_KEY: note.model_dump_json()}
    if errors := log.hidden_errors:
        stated = {name: [error] for name, error in zip(names, errors, strict=False)}
        metadata[ROUNDING_KEY] = json.dumps(stated | {"action": errors[len(log.bits) :]})
    return metadata


def write_parquet(log: Log, file: BinaryIO) -> None:
    """Rows whose lagged state is incomplete are left out. `row` keeps the others' numbers."""
    ends = log.flags & ENDS_EPISODE > 0
    episodes = (ends.cumsum() - ends)[log.flags & NO_HISTORY == 0]
    log = _with_whole_states(log)
    actions, fields = pa.array(_spelt(log.actions)), _fields(log.coordinates)
    types = [_type_for(values, bits) for values, bits in zip(log.table.T, log.bits, strict=True)]
    input_type = None if log.inputs is None else _type_for(log.inputs, log.input_bits)
    metadata, d = _metadata(log), len(fields)
    # A terminal column that is never set would say that no episode here terminated.
    may_terminate = log.marks_terminals or (log.flags & TERMINAL).any()
    has_breaks = (log.flags & RESUMES).any()

    def action(rows: Any) -> Any:
        if log.inputs is None:
            return actions.take(log.codes[rows])
        values, count = pa.array(log.inputs[rows].astype(input_type).ravel()), log.inputs.shape[1]
        return values if count == 1 else pa.FixedSizeListArray.from_arrays(values, count)

    def table(rows: Any) -> Any:
        numbers, flags = log.table[rows], log.flags[rows]

        def column(i: int) -> Any:
            is_missing = flags & NO_SUCCESSOR > 0 if d <= i < 2 * d else None
            return pa.array(numbers[:, i].astype(types[i]), mask=is_missing)

        state, successor = (
            pa.StructArray.from_arrays([column(first + i) for i in range(d)], fields)
            for first in (0, d)
        )
        return pa.table(
            {
                "row": log.in_file(rows),
                "episode": episodes[rows],
                "state": state,
                "action": action(rows),
                **({"reward": column(2 * d)} if log.has_reward else {}),
                "next_state": successor,
                **({"terminal": flags & TERMINAL > 0} if may_terminate else {}),
                "timeout": flags & TIMEOUT > 0,
                **({"resumes": flags & RESUMES > 0} if has_breaks else {}),
            },
            metadata=metadata,
        )

    every = np.arange(len(log.table))
    with parquet.ParquetWriter(file, table(every[:1]).schema) as writer:
        for start in range(0, len(every), _GROUP_ROWS):
            writer.write_table(table(every[start : start + _GROUP_ROWS]))
