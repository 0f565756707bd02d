"""The form of every stored file: a line of JSON, then arrays in NumPy's npy format."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any, BinaryIO

from numpy.lib import format as npy
from numpy.typing import NDArray

from cautio.errors import StorageError

# Version 2 adds optional fields to the header of a log, and an array.
FORMAT_VERSION = 2


def digest_of(header: Any, arrays: Iterable[NDArray[Any]]) -> str:
    digest = hashlib.sha256(json.dumps(header).encode())
    for array in arrays:
        digest.update(array.data)
    return digest.hexdigest()


def pack(file: BinaryIO, header: dict[str, Any], arrays: Iterable[NDArray[Any]]) -> None:
    file.write(json.dumps({"format_version": FORMAT_VERSION, **header}).encode() + b"\n")
    for array in arrays:
        # NumPy's own writer would hide the reason for a failed write.
        npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(array))
        file.write(array.data)


def unpack(file: BinaryIO, count: int) -> tuple[dict[str, Any], list[NDArray[Any]]]:
    header = json.loads(file.readline())
    if header.pop("format_version") > FORMAT_VERSION:
        raise StorageError("A later version of Cautio stored this. Upgrade to open it.")
    return header, [next_array(file) for _ in range(count)]


def next_array(file: BinaryIO) -> NDArray[Any]:
    return npy.read_array(file, allow_pickle=False)
