"""What users hand to the library or the client, as files and JSON."""

import base64
import io
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote
from zipfile import ZipFile

from cautio.errors import InvalidInputError, UnreadableFileError
from cautio.interface.states import by_name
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
    """Rows as a request has them. Other rows are read as a table."""
    return _is_rows(source) and (not source or {"state", "next_state"} <= source[0].keys())


def _is_rows(source: Source) -> bool:
    """A list of rows, not of runs."""
    is_list = isinstance(source, list | tuple)
    return is_list and (not source or (isinstance(source[0], Mapping) and not _is_run(source[0])))


def _is_run(columns: Mapping[str, Any]) -> bool:
    """A run has a list for every column, where a row has one number for its action."""
    return all(
        hasattr(value, "__len__") and not isinstance(value, str) for value in columns.values()
    )


def runs_in(data: Data) -> list[Data]:
    return list(data) if isinstance(data, list | tuple) and not _is_rows(data) else [data]


def name_of(file: BinaryIO) -> str:
    return Path(getattr(file, "name", "log")).name


def segment(stored: Mapping[str, Any] | str) -> str:
    return quote(stored if isinstance(stored, str) else stored["id"], safe="").replace(".", "%2E")


def with_networks(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A policy, or its network's `onnx`, may be the path of an ONNX file or its bytes."""

    def is_file(value: Any) -> bool:
        return isinstance(value, bytes | os.PathLike) or (
            isinstance(value, str) and value.lower().endswith(".onnx")
        )

    def read(policy: Any) -> Any:
        policy = {"network": {"onnx": policy}} if is_file(policy) else policy
        network = policy.get("network") if isinstance(policy, Mapping) else None
        if not (isinstance(network, Mapping) and is_file(file := network.get("onnx"))):
            return policy
        content = file if isinstance(file, bytes) else Path(network["onnx"]).read_bytes()
        return {**policy, "network": {**network, "onnx": base64.b64encode(content).decode()}}

    return {
        name: read(value) if name in ("policy", "baseline", "backup") else value
        for name, value in fields.items()
    }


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
    labels = [*(by_name(value) or ())] if getattr(value, "ndim", 1) else []
    if any(isinstance(label, str) for label in labels):
        raise InvalidInputError(
            f"A {type(value).__name__} with the labels {labels[:8]} would be taken by position. "
            "Only states, scales and boxes go by name, so give this one as a list."
        )
    # A masked value becomes null, which no field takes for a number.
    return (
        value.tolist()
        if hasattr(value, "mask") and hasattr(value, "filled")
        else value.__array__().tolist()
    )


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
    elif _is_rows(data):
        file.write(encoded(data))
    else:
        raise TypeError(
            f"A {type(data).__name__} has no named columns. Give a path, a data frame, or arrays "
            'by name, as {"state": …, "action": …, "reward": …}.'
        )


def _write_arrays(columns: Mapping[str, Any], file: BinaryIO) -> None:
    import numpy as np

    if not columns:
        raise UnreadableFileError("There are no arrays to read.")
    with ZipFile(file, "w") as archive:
        for name, values in columns.items():
            try:
                array = np.asanyarray(values)
                # A masked value is a missing one, and objects would be pickled.
                if np.ma.is_masked(array):
                    array = np.where(np.ma.getmaskarray(array), np.nan, array)
                array = np.array(array.tolist()) if array.dtype == object else np.asarray(array)
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, array, allow_pickle=False)
            except (TypeError, ValueError):
                raise UnreadableFileError(
                    f"The column {name!r} is not one array of numbers or text, with an entry of "
                    "the same shape for each row. Give several runs as a list.",
                    column=str(name),
                ) from None
