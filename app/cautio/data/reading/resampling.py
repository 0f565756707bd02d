"""A series at a longer interval: the state at each instant, and the mean input until the next."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cautio.data.digits import printing_errors
from cautio.data.log import ENDS_EPISODE, NO_SUCCESSOR, RESUMES, TERMINAL, TIMEOUT, Log
from cautio.data.reading.rows import Rows
from cautio.data.rounding import ERROR_BY_BITS, FLOAT64_ERROR, relative_errors
from cautio.numerics.arrays import Floats, Ints
from cautio.tables.source import quoted, unreadable

# A logger that aims at a step of 3 takes 3.002.
_SLACK = 0.01
# Relative to the interval, an instant this close to a sample differs from it only by rounding.
_SAME_INSTANT = 1e-9


class _Run(NamedTuple):
    """A row for each instant. The last has no successor, and the input that was held at it."""

    states: Floats
    inputs: Floats
    held: Ints  # the log's row whose input is held at the instant
    is_steady: Ints  # 1 where the input stays the same until the next instant
    flags: Ints


def resampled(log: Log, rows: Rows, interval: float) -> Log:
    """`log` has the `rows`. Each unbroken run gets its own instants, from its first sample."""
    times = _times(log, rows, interval)
    is_named = any(isinstance(action, str) for action in log.actions)
    labels = np.arange(len(log.actions)) if is_named else np.array(log.actions, np.float64)
    inputs = labels[log.codes, None].astype(np.float64) if log.inputs is None else log.inputs
    stops = np.flatnonzero(rows.is_last) + 1
    found = [
        _run(log, times, inputs, slice(start, stop), interval)
        for start, stop in zip([0, *stops[:-1]], stops, strict=True)
    ]
    if not any(found):
        raise unreadable(f"No run lasts an interval of {interval:g} in {quoted(rows.clock)}.")
    whole = _Run(*map(np.concatenate, zip(*filter(None, found), strict=True)))
    if is_named and not whole.is_steady.all():
        raise rows.fault(
            rows.roles["action"][0],
            int(whole.held[whole.is_steady.argmin()]),
            "begins an interval in which the action changes, and labels cannot be averaged. Give "
            "the actions as numbers, or an interval over which each is held",
        )
    is_short = np.repeat([run is None for run in found], np.diff(stops, prepend=0))
    rows.note("too_short", is_short, "Runs that are shorter than the interval were dropped.")
    keeps_labels = log.inputs is None and bool(whole.is_steady.all())
    rows.note(
        "resampled",
        ~is_short,
        f"They became {len(whole.held)} rows, {interval:g} apart in {quoted(rows.clock)}, with the "
        f"state at each instant and the {'' if keeps_labels else 'mean '}input until the next.",
    )
    new = _as_log(log, rows, whole)
    if keeps_labels:
        taken, codes = np.unique(log.codes[whole.held], return_inverse=True)
        return replace(new, codes=codes.astype(np.int32), actions=[log.actions[i] for i in taken])
    printing = np.zeros(inputs.shape[1]) if log.has_exact_inputs else printing_errors(inputs)
    errors = printing + _float_errors(inputs, [log.input_bits] * inputs.shape[1])
    return replace(
        new,
        inputs=whole.inputs,
        input_names=log.input_names or rows.roles["action"],
        hidden_errors=[*new.hidden_errors, *errors.tolist()],
    )


def _times(log: Log, rows: Rows, interval: float) -> Floats:
    """Of each row's state and of its successor, if the log can be resampled at all."""
    assert rows.times is not None
    if (is_terminal := rows.flagged(TERMINAL)).any():
        raise unreadable(
            f"Episodes terminate at rows {rows.some(is_terminal)}, and resampling would lose "
            "that. Upload the log without interval.",
            rows=rows.some(is_terminal),
        )
    for name in {*rows.roles.get("reward", [])} - {*rows.roles["state"]}:
        raise unreadable(
            f"The reward {quoted(name)} could be summed, averaged or taken at each instant. List "
            'it under "ignore" in columns and give the reward as a formula, or under "state" too '
            "if it is a measurement.",
            column=name[:64],
        )
    steps = np.diff(rows.times[log.usable()], axis=1)
    if len(steps) and interval < (1 - _SLACK) * (usual := np.median(steps)):
        raise unreadable(
            f"interval is {interval:g}, but {quoted(rows.clock)} usually moves by {usual:.4g}. A "
            "shorter interval would invent samples.",
            column=rows.clock[:64],
        )
    return rows.times


def _run(log: Log, times: Floats, inputs: Floats, own: slice, interval: float) -> _Run | None:
    d, last = len(log.coordinates), own.stop - 1
    at, states, inputs = times[own, 0], log.table[own, :d], inputs[own]
    if not log.flags[last] & NO_SUCCESSOR:
        at, states = np.append(at, times[last, 1]), np.vstack([states, log.table[last, d:-1]])
    if len(at) < 2:
        return None
    near = _SAME_INSTANT * interval + 4 * np.spacing(np.abs(at).max())
    at = at - at[0]
    instants = interval * np.arange((at[-1] + near) // interval + 1)
    if len(instants) < 2:
        return None
    before = at.searchsorted(instants + near, "right") - 1
    is_sampled = (instants - at[before] <= near) | (before == len(at) - 1)
    instants = np.where(is_sampled, at[before], instants)
    # Between two neighbouring edges, one input is held and one interval goes on.
    edges = np.union1d(at[at < instants[-1]], instants)
    pieces, firsts = inputs[at.searchsorted(edges[:-1], "right") - 1], edges.searchsorted(instants)
    low, high = (pick.reduceat(pieces, firsts[:-1]) for pick in (np.minimum, np.maximum))
    sums = np.add.reduceat(pieces * np.diff(edges)[:, None], firsts[:-1])
    means, held = (
        (sums / np.diff(instants)[:, None]).clip(low, high),
        before.clip(max=len(inputs) - 1),
    )
    flags = np.zeros(len(instants), np.int64)
    flags[0] = log.flags[own.start] & RESUMES
    flags[-1] = log.flags[last] & TIMEOUT | ENDS_EPISODE | NO_SUCCESSOR
    return _Run(
        np.column_stack([np.interp(instants, at, column) for column in states.T]),
        np.vstack([means, inputs[held[-1]]]),
        own.start + held,
        np.append((low == high).all(axis=1), 1),
        flags,
    )


def _as_log(log: Log, rows: Rows, whole: _Run) -> Log:
    """A weighted mean of two values is no further from the truth than the worse of them."""
    d, count = len(log.coordinates), len(whole.held)
    following = np.arange(count) + (whole.flags & NO_SUCCESSOR == 0)
    errors = log.printing_errors + _float_errors(log.table, log.bits)
    errors[:d] = errors[d:-1] = np.maximum(errors[:d], errors[d:-1])
    rewards = np.zeros(count)
    if log.has_reward:
        rewards = whole.states[:, rows.sources.index(rows.sources[-1])]
    return replace(
        log,
        table=np.column_stack([whole.states, whole.states[following], rewards]),
        codes=np.zeros(count, np.int32),
        flags=whole.flags.astype(np.uint8),
        actions=[0],
        bits=[64] * (2 * d + 1),
        input_bits=64,
        file_rows=None,
        hidden_errors=errors.tolist(),
    )


def _float_errors(values: Floats, bits: list[int]) -> Floats:
    """Of the columns that had a shorter type than the float64 in which means are kept."""
    shares = np.maximum(relative_errors(values), [ERROR_BY_BITS[min(width, 64)] for width in bits])
    return np.asarray(np.where(shares > FLOAT64_ERROR, shares, 0.0) * np.abs(values).max(axis=0))
