"""What users hand to the client, as it goes on the wire."""

import io
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

from cautio.client.stored import Stored

# A file's path, a data frame, or arrays by name.
Data = Any
# A data set or its id, a list of transitions, or anything that `upload` takes but a path as text.
Source = Any


def is_stored(source: Source) -> bool:
    return isinstance(source, Mapping) and "coordinates" in source and "id" in source


def segment(stored: Mapping[str, Any] | str) -> str:
    return quote(stored if isinstance(stored, str) else stored["id"], safe="").replace(".", "%2E")


def encoded(value: Any) -> bytes:
    """Not by orjson, which would shorten a float32, and turn NaN into null and so into no limit."""
    return json.dumps(value, default=_as_json, separators=(",", ":")).encode()


def _as_json(array: Any) -> Any:
    if isinstance(array, Stored):
        return array.id
    if not hasattr(array, "__array__"):
        raise TypeError(f"A {type(array).__name__} cannot be sent: use numbers, lists or arrays.")
    return array.__array__().tolist()


def as_file(data: Data) -> BinaryIO:
    if isinstance(data, str | os.PathLike):
        return Path(data).open("rb")
    file = io.BytesIO()
    if hasattr(data, "to_parquet"):
        # The index may be what tells episodes apart.
        data.to_parquet(file)
    elif hasattr(data, "write_parquet"):
        data.write_parquet(file)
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
