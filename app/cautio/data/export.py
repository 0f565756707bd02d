"""Write a log as Parquet that reads back as the same transitions."""

import json
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from cautio.data.log import ENDS_EPISODE, NO_HISTORY, NO_SUCCESSOR, RESUMES, TERMINAL, TIMEOUT, Log
from cautio.tables.columnar import ROUNDING_KEY

_GROUP_ROWS = 262_144


def _inputs(log: Log, rows: Any) -> Any:
    assert log.inputs is not None
    values, count = (
        pa.array(log.inputs[rows].astype(f"float{log.input_bits}").ravel()),
        log.inputs.shape[1],
    )
    return values if count == 1 else pa.FixedSizeListArray.from_arrays(values, count)


def _metadata(log: Log) -> dict[bytes, str] | None:
    if not (errors := log.hidden_errors):
        return None
    names = [f"{part}.{name}" for part in ("state", "next_state") for name in log.coordinates]
    stated = {name: [error] for name, error in zip([*names, "reward"], errors, strict=False)}
    return {ROUNDING_KEY: json.dumps(stated | {"action": errors[len(log.bits) :]})}


def write_parquet(log: Log, file: BinaryIO) -> None:
    """Rows whose lagged state is incomplete are left out. `row` keeps the others' numbers."""
    ends = log.flags & ENDS_EPISODE > 0
    episodes, kept = ends.cumsum() - ends, np.flatnonzero(log.flags & NO_HISTORY == 0)
    is_text = any(isinstance(action, str) for action in log.actions)
    actions = pa.array([str(action) for action in log.actions] if is_text else log.actions)

    # A terminal column that is never set would say that no episode here terminated.
    may_terminate = log.marks_terminals or (log.flags & TERMINAL).any()

    resumes = log.flags & RESUMES > 0
    resumes[1:] |= (log.flags[:-1] & NO_HISTORY > 0) & ~ends[:-1]
    has_breaks = resumes[kept].any()

    def table(rows: Any) -> Any:
        numbers, flags, d = log.table[rows], log.flags[rows], len(log.coordinates)

        def column(i: int) -> Any:
            is_missing = flags & NO_SUCCESSOR > 0 if d <= i < 2 * d else None
            return pa.array(numbers[:, i].astype(f"float{log.bits[i]}"), mask=is_missing)

        state, successor = (
            pa.StructArray.from_arrays([column(first + i) for i in range(d)], log.coordinates)
            for first in (0, d)
        )
        return pa.table(
            {
                "row": log.in_file(rows),
                "episode": episodes[rows],
                "state": state,
                "action": actions.take(log.codes[rows])
                if log.inputs is None
                else _inputs(log, rows),
                **({"reward": column(2 * d)} if log.has_reward else {}),
                "next_state": successor,
                **({"terminal": flags & TERMINAL > 0} if may_terminate else {}),
                "timeout": flags & TIMEOUT > 0,
                **({"resumes": resumes[rows]} if has_breaks else {}),
            },
            metadata=_metadata(log),
        )

    with parquet.ParquetWriter(file, table(kept[:1]).schema) as writer:
        for start in range(0, len(kept), _GROUP_ROWS):
            writer.write_table(table(kept[start : start + _GROUP_ROWS]))
