"""HDF5: flat arrays as D4RL writes them, and the layouts of Minari, d3rlpy and Tianshou."""

import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import h5py
import numpy as np

from cautio.tables.arrays import Arrays, episode_source
from cautio.tables.buffers import array_source, ring_source, with_last_flag
from cautio.tables.options import Options
from cautio.tables.source import Limits, Source, quoted, unreadable

_DEEPEST = 8


def read_hdf5(file: BinaryIO, options: Options, limits: Limits) -> Source:
    root = h5py.File(file, "r")
    if "num_episodes" in root and "columns" in root:
        return episode_source("d3rlpy", lambda: _d3rlpy(root, limits), options)
    if "_meta" in root and "last_index" in root:
        return _tianshou(root, options, limits)
    labels = [name for name in root if re.fullmatch(r"episode_\d{1,18}", name)]
    if not labels:
        scalars = {name: _child(root, name) for name in ("pos", "full") if name in root}
        ring = {
            n: np.array([own[()]]) for n, own in scalars.items() if getattr(own, "shape", 0) == ()
        }
        return array_source("hdf5", {**arrays_in(root, limits), **ring}, options, limits)
    labels.sort(key=lambda label: int(label.removeprefix("episode_")))

    def episodes() -> Iterator[tuple[str, Arrays]]:
        for label in labels:
            group = _child(root, label)
            if not isinstance(group, h5py.Group):
                raise unreadable(f"{quoted(label)} is not a group of arrays.", episode=label)
            yield label, arrays_in(group, limits)

    return episode_source("minari", episodes, options)


def _d3rlpy(root: Any, limits: Limits) -> Iterator[tuple[str, Arrays]]:
    """Arrays are called `actions_7` by their episode, and `observations_7_0` by a tuple's part."""
    episodes: dict[int, dict[str, str]] = {}
    for name in root:
        if found := re.fullmatch(r"(\D+)_(\d{1,18})(_\d+)?", name):
            episodes.setdefault(int(found[2]), {})[found[1] + (found[3] or "")] = name
    count = _child(root, "num_episodes")
    if not episodes or getattr(count, "shape", None) != () or count[()] != len(episodes):
        raise unreadable(f"'num_episodes' is not {len(episodes)}, as the arrays have it.")
    for number, names in sorted(episodes.items()):
        limits.require("columns", len(names))
        arrays = {key: _child(root, name) for key, name in names.items()}
        if not all(isinstance(array, h5py.Dataset) for array in arrays.values()):
            raise unreadable(f"Episode {number} is not a set of arrays.", episode=str(number))
        limits.require("unpacked_bytes", sum(array.nbytes for array in arrays.values()))
        limits.require("rows", len(arrays["actions"]))
        yield str(number), with_last_flag(arrays, "actions", "terminated", arrays["terminated"][()])


def _tianshou(root: Any, options: Options, limits: Limits) -> Source:
    """A ring for each environment, one after another in the arrays of `_meta`."""
    stored, arrays = arrays_in(root, limits), {}
    for name, array in stored.items():
        key, kind = name.removeprefix("_meta/"), array.attrs.get("__data_type__", "ndarray")
        if key != name and kind in ("ndarray", "Tensor"):
            arrays[key] = array
        elif key != name and not key.startswith(("info", "policy")):
            raise unreadable(
                f"{quoted(key)} holds pickled Python objects, which are never loaded.",
                column=key[:64],
            )
    size = len(arrays["act"])
    starts = stored["_offset"][()] if "_offset" in stored else [0]
    lengths = stored["_lengths"][()] if "_lengths" in stored else [root.attrs["_size"]]
    limits.require("rows", rows := int(sum(lengths)))
    whole, parts, has_wrapped = {key: array[()] for key, array in arrays.items()}, [], []
    rings = zip(starts, [*starts[1:], size], lengths, stored["last_index"][()], strict=True)
    for start, stop, length, newest in rings:
        if not 0 <= start <= start + length <= stop <= size:
            raise ValueError("its buffers do not fit its arrays")
        order = start + np.roll(np.arange(length), start - newest - 1)
        parts.append({key: array[order] for key, array in whole.items()})
        has_wrapped.append(bool(start + length == stop))
    return ring_source("tianshou", [*parts], has_wrapped, size - rows, options)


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


def arrays_in(top: Any, limits: Limits, skipped: str | tuple[()] = ()) -> Arrays:
    """By their paths, without the members whose names start with `skipped`."""
    arrays, waiting, seen = {}, [(top, "")], 0
    for group, prefix in waiting:
        if prefix.count("/") > _DEEPEST:
            raise unreadable(f"Groups are nested more than {_DEEPEST} deep at {quoted(prefix)}.")
        seen += len(group)
        limits.require("columns", seen)
        for name in (name for name in group if not name.startswith(skipped)):
            child = _child(group, name)
            if isinstance(child, h5py.Group):
                waiting.append((child, f"{prefix}{name}/"))
            elif isinstance(child, h5py.Dataset) and child.shape:
                arrays[prefix + name] = child
    limits.require("unpacked_bytes", sum(array.nbytes for array in arrays.values()))
    return arrays
