"""Arrays as reinforcement-learning libraries hold them: by environment, in a ring, or joined."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cautio.tables.arrays import Arrays, episode_source, flat_source, is_state
from cautio.tables.names import coordinate_of, plays
from cautio.tables.options import Options
from cautio.tables.source import Limits, Source, Step, quoted, unreadable


def array_source(format: str, arrays: Arrays, options: Options, limits: Limits) -> Source:
    """Each array has a `shape`, and is loaded whole by `numpy.asarray`."""
    if arrays.keys() >= {"obs", "acts", "indices", "terminal"}:
        return _imitation(arrays, options, limits)
    states = [own.shape for name, own in arrays.items() if is_state(name, options)]
    for name, own in arrays.items():
        is_grid = len(own.shape) == 2 and (own.shape[1] > 1 or "pos" in arrays)
        is_by_step = options.names("reward", name) or plays("terminal", name)
        if is_by_step and is_grid and states and all(s[:2] == own.shape for s in states):
            return _environments(format, arrays, own.shape, options, limits)
    return flat_source(format, arrays, options, limits)


def with_last_flag(arrays: Arrays, action: str, flag: str, is_set: bool) -> Arrays:
    """For an episode that says only once whether it terminated."""
    steps = len(arrays[action])
    return {**arrays, flag: (np.arange(steps) == steps - 1) & bool(is_set)}


def ring_source(
    format: str, parts: list[Arrays], has_wrapped: list[bool], unfilled: int, options: Options
) -> Source:
    """Each part is one environment's rows, oldest first. A ring forgets how its first run began."""

    def episodes() -> Iterator[tuple[str, Arrays]]:
        for count, (arrays, is_cut) in enumerate(zip(parts, has_wrapped, strict=True)):
            is_first = np.arange(len(next(iter(arrays.values())))) == 0
            marks = {"resumes": is_first & is_cut} if any(has_wrapped) else {}
            yield str(count), {**arrays, **marks}

    rows = sum(len(next(iter(arrays.values()))) for arrays in parts)
    detail = "The buffer was read oldest first, with each environment's rows together."
    steps = [Step("reordered", rows, detail)] * (len(parts) > 1 or any(has_wrapped))
    steps += [Step("unfilled", unfilled, "The buffer's unused rows were not read.")] * (
        unfilled > 0
    )
    return replace(episode_source(format, episodes, options), preparation=steps)


def _imitation(arrays: Arrays, options: Options, limits: Limits) -> Source:
    """Trajectories are joined at `indices`, and each has one more observation than actions."""
    limits.require("rows", steps := len(arrays["acts"]))
    whole = {name: np.asarray(arrays[name]) for name in ("obs", "acts", "rews") if name in arrays}
    terminal = np.asarray(arrays["terminal"]).ravel()
    edges = np.array([0, *np.asarray(arrays["indices"]).ravel(), steps], np.int64)
    lengths = {"obs": steps + len(terminal), "acts": steps, "rews": steps}
    is_whole = all(len(array) == lengths[name] for name, array in whole.items())
    if not is_whole or len(edges) != len(terminal) + 1 or (np.diff(edges) < 0).any():
        raise unreadable(
            f"'indices' does not split {steps} actions and {len(whole['obs'])} observations into "
            f"the {len(terminal)} trajectories of 'terminal'.",
            column="indices",
        )

    def episodes() -> Iterator[tuple[str, Arrays]]:
        for i, has_ended in enumerate(terminal):
            own = {name: array[edges[i] : edges[i + 1]] for name, array in whole.items()}
            own["obs"] = whole["obs"][edges[i] + i : edges[i + 1] + i + 1]
            yield str(i), with_last_flag(own, "acts", "terminal", has_ended)

    return episode_source("imitation", episodes, options)


def _environments(
    format: str, arrays: Arrays, shape: tuple[int, int], options: Options, limits: Limits
) -> Source:
    """Stable-Baselines3 has step × environment, and others have episode × step."""
    is_ring = arrays.keys() >= {"pos", "full"}
    position = int(np.asarray(arrays["pos"]).item()) if is_ring else 0
    is_full = bool(np.asarray(arrays["full"]).item()) if is_ring else True
    if not 0 <= position <= shape[0]:
        raise unreadable(f"'pos' is {position}, but the buffer has {shape[0]} steps.", column="pos")
    limits.require("rows", (shape[0] if is_full else position) * shape[1])
    grids = {
        name: np.asarray(own)
        for name, own in arrays.items()
        if own.shape[:2] == shape and not (own.dtype.hasobject and name.startswith("info"))
    }
    others = [name for name in arrays if name not in grids]
    for name in others:
        if any(options.names(role, name) for role in ("action", "reward", "terminal", "timeout")):
            raise unreadable(
                f"{quoted(name)} does not have the {shape[0]} × {shape[1]} entries of the others.",
                column=name[:64],
            )
    if not is_ring and _runs_across(grids, options):
        parts: list[Arrays] = [{n: own[i] for n, own in grids.items()} for i in range(shape[0])]
        return replace(ring_source(format, parts, [False] * shape[0], 0, options), extras=others)
    order = np.roll(np.arange(shape[0]), -position) if is_full else np.arange(position)
    if is_ring and is_full and "dones" in grids and not any(coordinate_of(n)[1] for n in grids):
        # To save memory, the newest successor was written over the oldest observation.
        order = order[1:]
    parts = [{name: own[order, i] for name, own in grids.items()} for i in range(shape[1])]
    unfilled = (shape[0] - len(order)) * shape[1]
    has_wrapped = [is_full and "episode_starts" not in grids] * shape[1]
    return replace(ring_source(format, parts, has_wrapped, unfilled, options), extras=others)


def _runs_across(grids: dict[str, NDArray[Any]], options: Options) -> bool:
    """Whether time is the second axis. Successors tell, and so do the starts of episodes."""
    following = {coordinate_of(n)[0]: own for n, own in grids.items() if coordinate_of(n)[1]}
    name = next(name for name in grids if is_state(name, options))
    if (after := following.get(coordinate_of(name)[0])) is not None:
        state = grids[name]
        is_moving = after != state
        down = np.count_nonzero((after[:-1] == state[1:]) & is_moving[:-1])
        across = np.count_nonzero((after[:, :-1] == state[:, 1:]) & is_moving[:, :-1])
        return bool(across > down)
    if (starts := grids.get("episode_starts")) is not None and starts[0].all() != starts[
        :, 0
    ].all():
        return bool(starts[:, 0].all())
    raise unreadable(
        f"{quoted(name)} is {' × '.join(map(str, grids[name].shape))}, and time may run along "
        "either of the first two axes. Add the next observations, or a Stable-Baselines3 buffer's "
        "`pos` and `full`, or give each step its own row.",
        column=name[:64],
    )
