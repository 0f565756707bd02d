"""Named arrays, as npz, HDF5 and JSON columns hold them: flat, or one set for each episode."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from cautio.tables.names import compact, coordinate_of, is_info
from cautio.tables.options import FLAG_ROLES, Options
from cautio.tables.source import BATCH_ROWS, Batch, Limits, Source, listed, quoted, unreadable

# Anything with a length that gives cells when it is sliced, in order.
Arrays = Mapping[str, Any]


def flat_source(format: str, arrays: Arrays, options: Options, limits: Limits) -> Source:
    rows = _steps(arrays, options, "The file")
    limits.require("rows", rows)
    if _is_one_episode(arrays, options, rows):
        return episode_source(format, lambda: [("0", arrays)], options)
    names = _per_step(arrays, options, rows, "The file")

    def batches(wanted: list[str]) -> Iterator[Batch]:
        for start in range(0, rows, BATCH_ROWS):
            yield Batch({name: arrays[name][start : start + BATCH_ROWS] for name in wanted})

    return Source(format, names, batches, rows, extras=[n for n in arrays if n not in names])


def _is_one_episode(arrays: Arrays, options: Options, steps: int) -> bool:
    """Whether it has a last observation besides those of its steps, and no sign of other ends."""
    lengths = {len(array) for name, array in arrays.items() if is_state(name, options)}
    if lengths != {steps + 1} or any(coordinate_of(name)[1] for name in arrays):
        return False
    flags = [name for name in arrays if any(options.names(role, name) for role in FLAG_ROLES)]
    is_named = any(name.casefold().startswith(("ep", "traj")) for name in arrays)
    return not is_named and not any(np.any(arrays[name][0 : steps - 1]) for name in flags)


def episode_source(
    format: str, episodes: Callable[[], Iterable[tuple[str, Arrays]]], options: Options
) -> Source:
    """An episode with one more observation than actions has each step's successor in it."""
    label, first = next(iter(episodes()))
    steps = _steps(first, options, f"Episode {quoted(label)}")
    states = [name for name in first if is_state(name, options)]
    has_last = format == "minari" or any(len(first[name]) == steps + 1 for name in states)
    extended = states if has_last else []
    # Minari's first info is that of the reset, and belongs to no step.
    infos = [n for n in first if is_info(n) and n not in extended and len(first[n]) == steps + 1]
    rest = {name: array for name, array in first.items() if name not in (*extended, *infos)}
    names = [*extended, *(f"next_{name}" for name in extended), *infos]
    names += _per_step(rest, options, steps, f"Episode {quoted(label)}")

    def batches(wanted: list[str]) -> Iterator[Batch]:
        for label, arrays in episodes():
            steps, columns = _steps(arrays, options, f"Episode {quoted(label)}"), {}
            for name in wanted:
                is_next = name not in first
                key = name.removeprefix("next_") if is_next else name
                expected, found = steps + (key in extended), len(arrays.get(key, ()))
                if is_info(name) and key not in extended and found != steps:
                    is_whole = found == steps + 1
                    columns[name] = arrays[key][1:found] if is_whole else pa.nulls(steps)
                    continue
                if found != expected:
                    raise unreadable(
                        f"Episode {quoted(label)} has {steps} actions, so it needs {expected} "
                        f"entries in {quoted(key)}, but has {found}.",
                        episode=label[:64],
                        column=key[:64],
                    )
                if steps:
                    columns[name] = arrays[key][int(is_next) : steps + is_next]
            if steps:
                yield Batch(columns, episode=label)

    return Source(format, names, batches, extras=[name for name in first if name not in names])


def is_state(name: str, options: Options) -> bool:
    key, is_next = coordinate_of(name)
    is_named = "state" in options.columns and options.names("state", name)
    return is_named or (key.startswith("state:") and not is_next)


def _steps(arrays: Arrays, options: Options, subject: str) -> int:
    for name, array in arrays.items():
        if options.names("action", name):
            return len(array)
    raise unreadable(
        f"{subject} has no array of actions among {listed(list(arrays))}. Name it in columns, as "
        '{"action": "…"}.'
    )


def _per_step(arrays: Arrays, options: Options, steps: int, subject: str) -> list[str]:
    """The arrays with an entry for each step. One that matters must be among them."""
    for name, array in arrays.items():
        matters = any(options.names(role, name) for role in ("reward", "terminal", "timeout"))
        matters |= compact(name) == "episode" or (
            steps > 2 and abs(len(array) - steps) == 1 and "episode" not in name
        )
        if len(array) != steps and (matters or coordinate_of(name)[0].startswith("state:")):
            raise unreadable(
                f"{subject} has {steps} actions but {len(array)} entries in {quoted(name)}.",
                column=name[:64],
            )
    return [name for name, array in arrays.items() if len(array) == steps]
