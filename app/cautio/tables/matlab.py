"""MATLAB's files: version 5 to 7 through SciPy, and 7.3, which is HDF5."""

import math
import os
import struct
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import h5py
import numpy as np
from numpy.typing import NDArray

from cautio.tables.arrays import flat_source
from cautio.tables.hdf5 import arrays_in
from cautio.tables.options import Options
from cautio.tables.source import Limits, Source, listed, quoted, unreadable
from cautio.tables.text import CHUNK

_HEADER_BYTES, _COMPRESSED = 128, 15
_NUMERIC = (b"double", b"single", b"logical", b"int", b"uint")

# None for a variable that is not numbers.
Variables = dict[str, NDArray[Any] | None]


def read_matlab(file: BinaryIO, head: bytes, options: Options, limits: Limits) -> Source:
    variables = (_version_7_3 if head.startswith(b"MATLAB 7.3") else _version_5)(file, head, limits)
    limits.require("columns", len(variables))
    if len({name.partition(".")[0] for name in variables}) == 1:
        # The fields of a file's only struct need no prefix.
        variables = {name.partition(".")[2] or name: own for name, own in variables.items()}
    arrays = {name: own for name, own in variables.items() if own is not None and own.size > 1}
    if not arrays:
        raise unreadable(
            f"None of the variables ({listed([*variables])}) is an array of numbers. Tables, cells "
            "and objects are not read: save their columns as variables, or use writetable."
        )
    if len(arrays) == 1:
        ((name, matrix),) = arrays.items()
        columns = _by_row(name, matrix, max(matrix.shape)).T
        limits.require("columns", len(columns))
        variables, arrays = {}, {str(i): column for i, column in enumerate(columns)}
    actions = [own for name, own in arrays.items() if options.names("action", name)]
    steps = max(max(own.shape) for own in actions or arrays.values())
    arrays = {name: _by_row(name, own, steps) for name, own in arrays.items()}
    others = {name: np.empty(0) for name in variables if name not in arrays}
    return flat_source("matlab", arrays | others, options, limits)


def _by_row(name: str, array: NDArray[Any], steps: int) -> NDArray[Any]:
    """Time may run down or across."""
    if array.shape == (steps, steps):
        raise unreadable(
            f"{quoted(name)} is square, so time may run down it or across. Save each signal as a "
            "variable of its own.",
            column=name[:64],
        )
    is_across = len(array) != steps and abs(array.shape[-1] - steps) <= 1
    return np.moveaxis(array, -1, 0) if is_across else array


def _version_7_3(file: BinaryIO, _: bytes, limits: Limits) -> Variables:
    found: Variables = {}
    for name, array in arrays_in(h5py.File(file, "r"), limits, skipped="#").items():
        is_numeric = bytes(array.attrs.get("MATLAB_class", b"")).startswith(_NUMERIC)
        is_numeric &= "MATLAB_empty" not in array.attrs
        found[name.replace("/", ".")] = array[()].T if is_numeric else None
    return found


def _version_5(file: Any, head: bytes, limits: Limits) -> Variables:
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import MatReadError

    _require_unpacked_size(file, "<" if head[126:128] == b"IM" else ">", limits)
    try:
        listing = whosmat(file)
        limits.require("columns", len(listing))
        wanted = {n: shape for n, shape, kind in listing if kind not in ("sparse", "cell", "char")}
        limits.require("unpacked_bytes", 8 * sum(map(math.prod, wanted.values())))
        loaded = loadmat(file, variable_names=[*wanted])
    except MatReadError as error:
        raise ValueError(error) from None
    names = [name for name, _, _ in listing if not name.startswith("__")]
    return dict(pair for name in names for pair in _fields(name, loaded.get(name)))


def _fields(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any] | None]]:
    is_array = type(value) is np.ndarray
    if is_array and value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _fields(f"{name}.{field}", value.flat[0][field])
    else:
        yield name, value if is_array and value.dtype.kind in "biufc" else None


def _require_unpacked_size(file: BinaryIO, order: str, limits: Limits) -> None:
    """SciPy tells the size of a struct's fields only by loading them."""
    file.seek(_HEADER_BYTES)
    size = 0
    while len(tag := file.read(8)) == 8:
        kind, left = struct.unpack(order + "II", tag)
        if kind != _COMPRESSED:
            size += left
            file.seek(left, os.SEEK_CUR)
            continue
        inflater = zlib.decompressobj()
        # zlib unpacks to at most about a thousand times as much.
        while left and (packed := file.read(min(left, CHUNK // 64))):
            left, size = left - len(packed), size + len(inflater.decompress(packed))
            limits.require("unpacked_bytes", size)
    limits.require("unpacked_bytes", size)
    file.seek(0)
