"""Lagged states, taken from neighbouring rows but never across an episode's end."""

from dataclasses import replace

import numpy as np

from cautio.data.log import ENDS_EPISODE, NO_HISTORY, Log
from cautio.tables.source import Limits, unreadable


def with_lags(log: Log, lags: int, action_lags: int, limits: Limits) -> Log:
    """The state becomes this row's, then the `lags` before it, then the last few actions."""
    count, d = len(log.table), len(log.coordinates)
    m = 1 if log.inputs is None else log.inputs.shape[1]
    size = d * (1 + lags) + m * action_lags
    limits.require("dimensions", size)
    limits.require("unpacked_bytes", 8 * count * (2 * size + 1))
    if action_lags and any(isinstance(action, str) for action in log.actions):
        raise unreadable("action_lags needs actions that are numbers.")
    rows, table = np.arange(count), np.empty((count, 2 * size + 1))
    state, successor = table[:, :size], table[:, size:-1]
    for lag in range(1 + lags):
        earlier = np.maximum(rows - lag, 0)
        state[:, lag * d : (lag + 1) * d] = log.table[earlier, :d]
    successor[:, :d], successor[:, d : (1 + lags) * d] = log.table[:, d:-1], state[:, : lags * d]
    for lag in range(action_lags):
        taken = (
            np.array(log.actions, np.float64)[log.codes, None] if log.inputs is None else log.inputs
        )
        columns = slice((1 + lags) * d + lag * m, (1 + lags) * d + (lag + 1) * m)
        state[:, columns] = taken[np.maximum(rows - lag - 1, 0)]
        successor[:, columns] = taken[np.maximum(rows - lag, 0)]
    table[:, -1] = log.table[:, -1]

    starts = np.concatenate(([True], log.flags[:-1] & ENDS_EPISODE > 0))
    age = rows - np.maximum.accumulate(np.where(starts, rows, 0))
    log.flags[age < max(lags, action_lags)] |= NO_HISTORY
    lagged = [f"{name}[t-{lag}]" for lag in range(1, 1 + lags) for name in log.coordinates]
    inputs = log.input_names if m > 1 else ["action"]
    lagged += [f"{name}[t-{lag + 1}]" for lag in range(action_lags) for name in inputs]
    names = [*log.coordinates, *lagged]
    bits = [min(pair) for pair in zip(log.bits[:d], log.bits[d:-1], strict=True)] * (1 + lags)
    bits += [log.input_bits] * m * action_lags
    is_exact = [i in log.exact and d + i in log.exact for i in range(d)] * (1 + lags)
    is_exact += [log.inputs is None or log.has_exact_inputs] * m * action_lags
    exact = np.flatnonzero([*is_exact, *is_exact, 2 * d in log.exact]).tolist()
    bits = [*bits, *bits, log.bits[-1]]
    hidden = log.hidden_errors
    if hidden:
        of_inputs = hidden[2 * d + 1 :]
        own = [*map(max, hidden[:d], hidden[d : 2 * d])] * (1 + lags)
        own += (of_inputs or [0.0]) * action_lags
        hidden = [*own, *own, hidden[2 * d], *of_inputs]
    return replace(
        log, table=table, coordinates=names, bits=bits, exact=exact, hidden_errors=hidden
    )
