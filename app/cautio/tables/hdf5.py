"""HDF5: flat arrays as D4RL writes them, or a group for each episode as Minari does."""

import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import h5py

from cautio.tables.arrays import Arrays, episode_source, flat_source
from cautio.tables.options import Options
from cautio.tables.source import Limits, Source, quoted, unreadable

_DEEPEST = 8


def read_hdf5(file: BinaryIO, options: Options, limits: Limits) -> Source:
    root = h5py.File(file, "r")
    labels = [name for name in root if re.fullmatch(r"episode_\d{1,18}", name)]
    if not labels:
        return flat_source("hdf5", _arrays(root, limits), options)
    labels.sort(key=lambda label: int(label.removeprefix("episode_")))

    def episodes() -> Iterator[tuple[str, Arrays]]:
        for label in labels:
            group = _child(root, label)
            if not isinstance(group, h5py.Group):
                raise unreadable(f"{quoted(label)} is not a group of arrays.", episode=label)
            yield label, _arrays(group, limits)

    return episode_source("minari", episodes, options)


def _child(group: Any, name: str) -> Any:
    """A soft link can lead through an external one, so only plain members are followed."""
    child = group[name] if isinstance(group.get(name, getlink=True), h5py.HardLink) else None
    if child is None or (isinstance(child, h5py.Dataset) and (child.is_virtual or child.external)):
        raise unreadable(
            f"{quoted(name)} is a link or is stored in another file, which is never followed. "
            "Copy the data into the file itself.",
            column=name[:64],
        )
    return child


def _arrays(top: Any, limits: Limits) -> Arrays:
    arrays, waiting, seen = {}, [(top, "")], 0
    for group, prefix in waiting:
        if prefix.count("/") > _DEEPEST:
            raise unreadable(f"Groups are nested more than {_DEEPEST} deep at {quoted(prefix)}.")
        seen += len(group)
        limits.require("columns", seen)
        for name in group:
            child = _child(group, name)
            if isinstance(child, h5py.Group):
                waiting.append((child, f"{prefix}{name}/"))
            elif isinstance(child, h5py.Dataset) and child.shape:
                arrays[prefix + name] = child
    limits.require("unpacked_bytes", sum(array.nbytes for array in arrays.values()))
    return arrays
