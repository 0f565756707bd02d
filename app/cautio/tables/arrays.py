"""Named arrays, as npz, HDF5 and JSON columns hold them: flat, or one set for each episode."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from cautio.tables.names import compact, coordinate_of
from cautio.tables.options import Options
from cautio.tables.source import BATCH_ROWS, Batch, Source, listed, quoted, unreadable

# Anything with a length that gives cells when it is sliced, in order.
Arrays = Mapping[str, Any]


def flat_source(format: str, arrays: Arrays, options: Options) -> Source:
    rows = _steps(arrays, options, "The file")
    names = _per_step(arrays, options, rows, "The file")

    def batches(wanted: list[str]) -> Iterator[Batch]:
        for start in range(0, rows, BATCH_ROWS):
            yield Batch({name: arrays[name][start : start + BATCH_ROWS] for name in wanted})

    return Source(format, names, batches, rows, extras=[n for n in arrays if n not in names])


def episode_source(
    format: str, episodes: Callable[[], Iterable[tuple[str, Arrays]]], options: Options
) -> Source:
    """An episode with one more observation than actions has each step's successor in it."""
    label, first = next(iter(episodes()))
    steps = _steps(first, options, f"Episode {quoted(label)}")
    states = [name for name in first if _is_state(name, options)]
    has_last = format == "minari" or any(len(first[name]) == steps + 1 for name in states)
    extended = states if has_last else []
    rest = {name: array for name, array in first.items() if name not in extended}
    names = [*extended, *(f"next_{name}" for name in extended)]
    names += _per_step(rest, options, steps, f"Episode {quoted(label)}")

    def batches(wanted: list[str]) -> Iterator[Batch]:
        for label, arrays in episodes():
            steps, columns = _steps(arrays, options, f"Episode {quoted(label)}"), {}
            for name in wanted:
                is_next = name not in first
                key = name.removeprefix("next_") if is_next else name
                expected, found = steps + (key in extended), len(arrays.get(key, ()))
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


def _is_state(name: str, options: Options) -> bool:
    key, is_next = coordinate_of(name)
    return name in options.columns.get("state", []) or (key.startswith("state:") and not is_next)


def _steps(arrays: Arrays, options: Options, subject: str) -> int:
    for name, array in arrays.items():
        if options.names("action", name):
            return len(array)
    raise unreadable(
        f"{subject} has no array of actions among {listed(list(arrays))}. Name it in columns, as "
        '{"action": "…"}. An action with several parts must be discretised into one label.'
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
