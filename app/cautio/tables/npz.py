"""NumPy's npz. Arrays are read a slice at a time, and never unpickled."""

import math
from typing import IO, Any, BinaryIO
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from cautio.tables.buffers import array_source
from cautio.tables.options import Options
from cautio.tables.source import Limits, Source, quoted, unreadable


class _Member:
    """One array of the archive. Slicing it in order reads through it once."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        is_first_version = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        self.shape, self._is_transposed, self.dtype = read_header(stream)
        self._stream, self._name, self._start = stream, name, stream.tell()
        self._whole: Any = None
        self.size = math.prod(self.shape) * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 0

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        order: Any = "F" if self._is_transposed else "C"
        return self._read(0, self.size).reshape(self.shape, order=order)

    def __getitem__(self, rows: slice) -> Any:
        if self._is_transposed:
            if self._whole is None:
                self._whole = np.asarray(self)
            return self._whole[rows]
        start, stop, _ = rows.indices(len(self))
        width = self.size // len(self)
        return self._read(start * width, (stop - start) * width).reshape(stop - start, -1)

    def _read(self, offset: int, size: int) -> Any:
        if self.dtype.hasobject:
            raise unreadable(
                f"The array {quoted(self._name)} holds pickled Python objects, which are never "
                "loaded. Save it as an array of numbers or strings.",
                column=self._name[:64],
            )
        self._stream.seek(self._start + offset)
        data = self._stream.read(size)
        if len(data) < size:
            raise unreadable(
                f"The array {quoted(self._name)} is truncated.", column=self._name[:64]
            )
        return np.frombuffer(data, self.dtype)


def read_npz(file: BinaryIO, options: Options, limits: Limits) -> Source:
    archive = ZipFile(file)
    names = [name for name in archive.namelist() if name.endswith(".npy")]
    limits.require("columns", len(names))
    arrays = {name[:-4]: _Member(archive.open(name), name[:-4]) for name in names}
    limits.require("unpacked_bytes", sum(array.size for array in arrays.values()))
    return array_source("npz", arrays, options, limits)
