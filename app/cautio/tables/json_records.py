"""JSON and JSON Lines: an object for each row, or objects of columns."""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, BinaryIO

import pyarrow as pa

from cautio.tables.arrays import Arrays, episode_source, flat_source
from cautio.tables.options import Options
from cautio.tables.source import Batch, Limits, Source, quoted, unreadable

_CHUNK = 2**20
_BATCH_ROWS = 8192
_BETWEEN = re.compile(r"[\s,]*")
# Where the list of records opens: at the very start, or as in a request's body.
_LIST = re.compile(r'\A\s*\[|"(transitions|data)"\s*:\s*\[(?=\s*[{\]])')


def read_json(file: BinaryIO, head: str, options: Options, limits: Limits) -> Source:
    opening = _LIST.search(head)

    def records() -> Iterator[dict[str, Any]]:
        return _records(file, opening.end() if opening else None)

    first = list(islice(records(), 20))
    if not first:
        raise unreadable("The file has no rows.")
    rewards = [
        value for record in first for name, value in record.items() if options.names("reward", name)
    ]
    is_nested = any(isinstance(value, list | dict) and len(value) > 1 for value in rewards)
    if is_nested and len(first) == 1:
        return flat_source("json", _columns(first[0]), options, limits)
    if is_nested:
        return episode_source(
            "json", lambda: ((str(i), _columns(r)) for i, r in enumerate(records())), options
        )

    names = list({name: None for row in islice(records(), _BATCH_ROWS) for name in _flat(row)})

    def batches(wanted: list[str]) -> Iterator[Batch]:
        rows, known, count = map(_flat, records()), set(names), 0
        while block := list(islice(rows, _BATCH_ROWS)):
            for row, record in enumerate(block, count):
                for name in () if known.issuperset(record) else record.keys() - known:
                    raise unreadable(
                        f"Row {row} has {quoted(name)}, which the first rows lack.", row=row
                    )
            count += len(block)
            yield Batch({name: _cells([row.get(name) for row in block]) for name in wanted})

    return Source("json", names, batches)


def _records(file: BinaryIO, list_start: int | None) -> Iterator[dict[str, Any]]:
    """The objects of a list, or of the top level, decoded one at a time."""
    file.seek(0)
    decode, scan = codecs.getincrementaldecoder("utf-8-sig")().decode, json.JSONDecoder().raw_decode
    text, at, lines, is_whole = decode(file.read(2 * _CHUNK)), list_start or 0, 0, False
    while True:
        at = gap.end() if (gap := _BETWEEN.match(text, at)) else at
        if list_start is not None and text.startswith("]", at):
            rest = text[at + 1 :] + decode(file.read(_CHUNK))
            if rest.lstrip()[:1] not in ("", ",", "}"):
                raise unreadable("More follows the end of the list. Join the rows into one list.")
            return
        if is_whole and at == len(text) and list_start is None:
            return
        try:
            record, at = scan(text, at)
        except json.JSONDecodeError as error:
            is_cut = error.pos > len(text) - 64 or error.msg.startswith("Unterminated")
            if is_whole or not is_cut:
                line = lines + error.lineno
                cause = "is truncated" if error.pos >= len(text.rstrip()) else "is broken"
                raise unreadable(
                    f"The JSON {cause} at line {line}: {error.msg}.", line=line
                ) from None
            chunk = file.read(max(_CHUNK, 3 * (len(text) - at)))
            lines, is_whole = lines + text.count("\n", 0, at), not chunk
            text, at = text[at:] + decode(chunk, is_whole), 0
            continue
        if not isinstance(record, dict):
            line = lines + text.count("\n", 0, at) + 1
            raise unreadable(
                f"Line {line} holds a value that is not an object of named fields.", line=line
            )
        yield record


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    if dict not in map(type, record.values()):
        return record
    flat = {}
    for name, value in record.items():
        parts = _flat(value).items() if type(value) is dict else None
        flat.update({name: value} if parts is None else {f"{name}.{k}": v for k, v in parts})
    return flat


def _columns(record: dict[str, Any]) -> Arrays:
    """Data frames write a column as an object from row labels to values."""
    lists: dict[str, Any] = {}
    for name, value in record.items():
        if (
            isinstance(value, dict)
            and not all(label.isdigit() for label in value)
            and list in map(type, value.values())
        ):
            lists |= _flat({name: value})
        else:
            lists[name] = list(value.values()) if isinstance(value, dict) else value
    return {name: _cells(v if isinstance(v, list) else []) for name, v in lists.items()}


def _cells(values: list[Any]) -> Any:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        # Values of mixed types go on as text, so that the odd one out is found and named.
        return pa.array([v if v is None or isinstance(v, str) else json.dumps(v) for v in values])
