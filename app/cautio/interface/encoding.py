"""What users hand to the library or the client, as files and JSON."""

import io
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

from cautio.interface.uploads import Log, Upload

# A file's path, a data frame, or arrays by name.
Data = Any
# A log, a list of transitions, or anything that `read` takes.
Source = Any

# More runs than this are read into memory, since a process may have only 256 files open.
_MOST_OPEN_FILES = 128


def is_described(source: Source) -> bool:
    return isinstance(source, Mapping) and "coordinates" in source and "id" in source


def is_transitions(source: Source) -> bool:
    """A list of rows, not of runs."""
    is_list = isinstance(source, list | tuple)
    return is_list and (not source or (isinstance(source[0], Mapping) and not _is_run(source[0])))


def _is_run(columns: Mapping[str, Any]) -> bool:
    """A run has a list for every column, where a row has one number for its action."""
    return all(
        hasattr(value, "__len__") and not isinstance(value, str) for value in columns.values()
    )


def runs_in(data: Data) -> list[Data]:
    return list(data) if isinstance(data, list | tuple) and not is_transitions(data) else [data]


def name_of(file: BinaryIO) -> str:
    return Path(getattr(file, "name", "log")).name


def segment(stored: Mapping[str, Any] | str) -> str:
    return quote(stored if isinstance(stored, str) else stored["id"], safe="").replace(".", "%2E")


def encoded(value: Any) -> bytes:
    """Not by orjson, which would shorten a float32, and turn NaN into null and so into no limit."""
    return json.dumps(value, default=_as_json, separators=(",", ":")).encode()


def _as_json(value: Any) -> Any:
    if isinstance(value, Upload):
        return value.id
    if isinstance(value, Mapping | range):
        return dict(value) if isinstance(value, Mapping) else list(value)
    if not hasattr(value, "__array__"):
        raise TypeError(f"A {type(value).__name__} cannot be sent: use numbers, lists or arrays.")
    return value.__array__().tolist()


@contextmanager
def as_files(runs: list[Data]) -> Iterator[list[BinaryIO]]:
    # Runs need the same columns, and pandas writes an index as one unless it is a range.
    indexes = [run.index for run in runs if hasattr(run, "to_parquet")]
    if any(type(index).__name__ != "RangeIndex" for index in indexes):
        runs = [run.to_parquet(index=True) if hasattr(run, "to_parquet") else run for run in runs]
    if len(runs) > _MOST_OPEN_FILES:
        runs = [Path(run).read_bytes() if _is_path(run) else run for run in runs]
    with ExitStack() as stack:
        yield [stack.enter_context(_as_file(run)) for run in runs]


def _is_path(data: Data) -> bool:
    return isinstance(data, str | os.PathLike)


def _as_file(data: Data) -> BinaryIO:
    if _is_path(data):
        return Path(data).open("rb")
    if isinstance(data, Log | Upload):
        raise TypeError(f"A {type(data).__name__} has been read already, and is not data to read.")
    if isinstance(data, io.IOBase):
        data = data.read()
        data = data.encode() if isinstance(data, str) else data
    if isinstance(data, bytes):
        return io.BytesIO(data)
    file = io.BytesIO()
    _write(data, file)
    file.seek(0)
    return file


def _write(data: Data, file: BinaryIO) -> None:
    if hasattr(data, "to_parquet"):
        # The index may be what tells episodes apart.
        data.to_parquet(file)
    elif hasattr(data, "write_parquet"):
        data.write_parquet(file)
    elif hasattr(data, "column_names"):
        from pyarrow import parquet

        parquet.write_table(data, file)
    elif isinstance(data, Mapping):
        _write_arrays(data, file)
    elif names := getattr(getattr(data, "dtype", None), "names", None):
        _write_arrays({name: data[name] for name in names}, file)
    elif is_transitions(data):
        file.write(encoded(data))
    else:
        raise TypeError(
            f"A {type(data).__name__} has no named columns. Give a path, a data frame, or arrays "
            'by name, as {"state": …, "action": …, "reward": …}.'
        )


def _write_arrays(columns: Mapping[str, Any], file: BinaryIO) -> None:
    import numpy as np

    arrays = {name: np.asarray(values) for name, values in columns.items()}
    # An array of objects would be pickled, which the reader refuses.
    plain = {n: np.array(a.tolist()) if a.dtype == object else a for n, a in arrays.items()}
    np.savez(file, **plain, allow_pickle=False)
