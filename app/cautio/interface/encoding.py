"""What users hand to the library or the client, as files and JSON."""

import io
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

from cautio.interface.uploads import Log, Upload

# A file's path, a data frame, or arrays by name.
Data = Any
# A data set or its id, a list of transitions, or anything that `upload` takes but a path as text.
Source = Any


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


def _as_json(array: Any) -> Any:
    if isinstance(array, Upload):
        return array.id
    if not hasattr(array, "__array__"):
        raise TypeError(f"A {type(array).__name__} cannot be sent: use numbers, lists or arrays.")
    return array.__array__().tolist()


def as_file(data: Data) -> BinaryIO:
    if isinstance(data, str | os.PathLike):
        return Path(data).open("rb")
    if isinstance(data, bytes):
        return io.BytesIO(data)
    file = io.BytesIO()
    if hasattr(data, "to_parquet"):
        # The index may be what tells episodes apart.
        data.to_parquet(file)
    elif hasattr(data, "write_parquet"):
        data.write_parquet(file)
    elif isinstance(data, Log):
        raise TypeError("This log has been read already. Give its file, or its to_frame().")
    elif isinstance(data, Mapping):
        import numpy as np

        arrays = {name: np.asarray(values) for name, values in data.items()}
        # An array of objects would be pickled, which the server refuses.
        np.savez(
            file,
            **{n: np.array(a.tolist()) if a.dtype == object else a for n, a in arrays.items()},
            allow_pickle=False,
        )
    else:
        file.write(encoded(data))
    file.seek(0)
    return file
