"""A log with filters of its own past as further coordinates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cautio.checker.filters import Filter
from cautio.data.sample import Sample, Unlinked
from cautio.errors import InvalidInputError
from cautio.numerics.arrays import ROUNDOFF, Floats, Ints
from cautio.numerics.jit import kernel

# A row is used once no stage can be off by more than this share of its source's half-range.
FORGOTTEN = 2e-4


class Filtering(NamedTuple):
    """`before` are the inputs that were held before each run, if they are known."""

    filters: tuple[Filter, ...]
    before: tuple[float, ...] | None = None


class Chains(NamedTuple):
    """The rows of a table in time order. Each chain's rows follow from each other."""

    places: Ints
    starts: Ints
    begins_run: Ints  # for each chain, 1 unless it goes on from rows that are missing
    sources: Floats  # the coordinates and then any inputs


def chains_of(whole: Sample, with_inputs: bool) -> Chains:
    d, places, course = whole.dimension, whole.in_time_order(), whole.course
    table, rows = whole.tree.table[places], whole.rows[places]
    positions = course.positions_of(rows)
    follows = (table[1:, :d] == table[:-1, d:-1]).all(axis=1) & (np.diff(positions) == 1)
    follows &= ~np.isin(rows[:-1], course.last_rows) & ~np.isin(places[:-1], whole.terminal)
    starts = np.flatnonzero(np.append(True, ~follows))
    sources = np.hstack([table[:, :d], *([whole.inputs.values[rows]] if with_inputs else [])])
    return Chains(
        places, starts, np.isin(rows[starts], course.first_rows).astype(np.int64), sources
    )


@kernel
def _followed(source: Floats, starts: Ints, firsts: Floats, pole: float, length: int) -> Floats:
    """The stages before and after each row, from each chain's first value of them all."""
    found, stages, chain = np.empty((2, len(source), length)), np.empty(length), 0
    for t in range(len(source)):
        if chain < len(starts) and t == starts[chain]:
            for j in range(length):
                stages[j] = firsts[chain]
            chain += 1
        fed = source[t]
        for j in range(length):
            found[0, t, j], fed, stages[j] = (
                stages[j],
                stages[j],
                pole * stages[j] + (1.0 - pole) * fed,
            )
            found[1, t, j] = stages[j]
    return found


def stages_along(chains: Chains, own: Filter, before: float | None) -> tuple[Floats, Floats]:
    """(Before, after) × row × stage, and the share of the first values that is left in each."""
    is_unknown = np.ones(len(chains.starts)) - chains.begins_run * (before is not None)
    firsts = np.where(is_unknown > 0, 0.5 * (own.low + own.high), before or 0.0)
    source = np.ascontiguousarray(chains.sources[:, own.of])
    return (
        _followed(source, chains.starts, firsts, own.pole, own.length),
        _followed(0.0 * source, chains.starts, is_unknown, own.pole, own.length)[0],
    )


def held_before(own: Filter, measured: int, before: Sequence[float] | None) -> float | None:
    return before[own.of - measured] if before and own.of >= measured else None


def arithmetic_error(own: Filter, size: float) -> float:
    """Each step errs by a few roundoffs, and each stage sums those of its past and passes them
    on.
    """
    return 8 * ROUNDOFF * own.length * max(size, abs(own.low), abs(own.high)) / (1 - own.pole)


def after_history(
    filters: Sequence[Filter], rows: Floats, measured: int, before: Sequence[float] | None
) -> Floats:
    """A box of the stages, after these rows of coordinates and inputs."""
    sides = []
    for own in filters:
        held = held_before(own, measured, before)
        if len(rows) == 0:
            sides.append(
                np.array([[own.low], [own.high]] if held is None else [[held]] * 2).repeat(
                    own.length, axis=1
                )
            )
            continue
        source = np.ascontiguousarray(rows[:, own.of])
        ends = [
            _followed(
                source,
                np.zeros(1, np.int64),
                np.array([x if held is None else held]),
                own.pole,
                own.length,
            )[1, -1]
            for x in (own.low, own.high)
        ]
        sides.append(
            ends
            + np.array([[-1], [1]])
            * (arithmetic_error(own, max(np.abs(source).max(), abs(held or 0.0))) + 1e-40)
        )
    return np.hstack(sides)


def filtered(whole: Sample, filtering: Filtering) -> Sample:
    """Only the rows whose filters have all but forgotten what came before the log."""
    d, (filters, before) = whole.dimension, filtering
    chains = chains_of(whole, any(own.of >= d for own in filters))
    stages, left = zip(
        *(stages_along(chains, own, held_before(own, d, before)) for own in filters), strict=True
    )
    is_kept = np.hstack(left).max(axis=1) <= FORGOTTEN
    if not is_kept.any():
        raise InvalidInputError(
            "No run of the log is long enough for these filters to forget what came "
            "before it: the "
            f"longest has {np.diff([*chains.starts, len(is_kept)]).max()} rows that "
            "follow each other. "
            "Give actions_before if you know it, or take a lower pole or fewer stages.",
            field="filters",
        )
    floating, printing = _errors(whole, chains, filters, [own[is_kept].max(axis=0) for own in left])
    places, (now, then) = chains.places[is_kept], np.concatenate(stages, axis=2)[:, is_kept]
    plain = whole.tree.table[places]
    table = np.hstack([plain[:, :d], now, plain[:, d:-1], then, plain[:, -1:]])

    def widened(own: Floats, added: Floats) -> Floats:
        return np.concatenate([own[:d], added, own[d:-1], added, own[-1:]])

    errors = widened(whole.precision * whole.magnitudes, floating)
    found = Sample(
        table,
        whole.codes_of(places),
        whole.actions,
        precision=lambda rows: errors / (np.abs(rows).max(axis=0) + 1e-100),
        terminal=np.isin(places, whole.terminal),
    )
    found.rows = whole.rows[places][found.rows]
    whole.describing(found)
    found.coordinates = [f"x[{i}]" for i in range(found.dimension)]
    found.printing_errors = widened(whole.printing_errors, printing)
    found.may_terminate, found.episodes_end = whole.may_terminate, whole.episodes_end
    found.continuous = whole.inputs if chains.sources.shape[1] > d else whole.continuous
    found.unlinked = _left_out(whole, chains.places[~is_kept], table.shape[1])
    return found


def _errors(
    whole: Sample, chains: Chains, filters: Sequence[Filter], left: list[Floats]
) -> tuple[Floats, Floats]:
    """Of each stage: all but what comes from the source's last printed digit, and that."""
    d = whole.dimension
    every, printing = whole.column_errors[:d], whole.printing_errors[:d]
    if chains.sources.shape[1] > d:
        every, printing = (
            np.append(every, whole.inputs.errors),
            np.append(printing, whole.inputs.errors - whole.inputs.float_errors),
        )
    sizes = np.abs(chains.sources).max(axis=0)
    floating = [
        share * 0.5000001 * (own.high - own.low)
        + arithmetic_error(own, sizes[own.of])
        + every[own.of]
        - printing[own.of]
        for own, share in zip(filters, left, strict=True)
    ]
    return np.concatenate(floating), np.concatenate(
        [[printing[own.of]] * own.length for own in filters]
    )


def _left_out(whole: Sample, places: Ints, columns: int) -> Unlinked | None:
    """Their rewards still count, though their states are not known in full."""
    rewards, rows = whole.tree.table[places, -1], whole.rows[places]
    actions = [whole.actions[code] for code in whole.codes_of(places).tolist()]
    if own := whole.unlinked:
        rewards, rows, actions = (
            np.append(rewards, own.table[:, -1]),
            np.append(rows, own.rows),
            actions + own.actions,
        )
    table = np.column_stack([np.zeros((len(rows), columns - 1)), rewards])
    return Unlinked(table, actions, rows, np.zeros(len(rows), bool)) if actions else None
