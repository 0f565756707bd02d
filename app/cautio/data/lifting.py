"""Continuous actions as part of the state, so that methods for labels can take them."""

from collections.abc import Sequence

import numpy as np

from cautio.assumptions.declared import Region
from cautio.data.sample import Sample, Unlinked, is_inside
from cautio.errors import InvalidInputError
from cautio.numerics.arrays import Floats

# A lifted sample has a copy of the log for each label, up to about this many rows in all.
_MOST_ROWS, _LEAST_FOR_EACH = 400_000, 500

# By label: a step's action, and the next one.
Pairs = dict[int, tuple[Sequence[float], Sequence[float]]]


def joint(whole: Sample, space: Region) -> Sample:
    """Each row once, with the label 0. Its successor's inputs are the middle of the space."""
    middle = np.mean(space, axis=0).tolist()
    return whole.memo.get(
        ("joint", space),
        lambda: lifted(whole, space, {0: (middle, middle)}),
        lambda own: [*own.tree],
    )


def lifted(whole: Sample, space: Region, pairs: Pairs) -> Sample:
    """Under a label, (x, u) leads to (f(x, u), the next action), which is as smooth as f is."""
    d, inputs = whole.dimension, whole.inputs
    values = inputs.values[whole.rows]
    usable = np.flatnonzero(is_inside(values, space))
    if len(usable) == 0:
        raise InvalidInputError("No logged action is inside action_space.", field="action_space")
    each = max(_MOST_ROWS // len(pairs), _LEAST_FOR_EACH) if len(pairs) > 1 else len(usable)
    units, picked = np.where(inputs.magnitudes > 0, inputs.magnitudes, 1.0), []
    for action, _ in pairs.values():
        distances = np.linalg.norm((values[usable] - action) / units, axis=1)
        picked.append(
            usable[np.argpartition(distances, each)[:each]] if len(usable) > each else usable
        )
    places, codes = np.concatenate(picked), np.arange(len(pairs)).repeat(len(picked[0]))
    following = np.array([pair[1] for pair in pairs.values()], np.float64)

    def widened(columns: Floats, now: Floats | float, then: Floats | float) -> Floats:
        shape = (*columns.shape[:-1], values.shape[1])
        own = [columns[..., :d], np.broadcast_to(now, shape), columns[..., d:-1]]
        return np.concatenate([*own, np.broadcast_to(then, shape), columns[..., -1:]], axis=-1)

    found = Sample(
        widened(whole.tree.table[places], values[places], following[codes]),
        codes,
        [*pairs],
        precision=lambda _: widened(whole.precision, 0.0, 0.0),
        terminal=np.isin(places, whole.terminal),
    )
    found.rows, found.course = whole.rows[places[found.rows]], whole.course
    found.coordinates = [*whole.coordinates, *whole.names_of_inputs]
    found.printing_errors = widened(whole.printing_errors, inputs.errors, 0.0)
    found.magnitudes = np.maximum(
        found.magnitudes, widened(whole.magnitudes, inputs.magnitudes, np.abs(space).max(axis=0))
    )
    found.may_terminate, found.episodes_end = whole.may_terminate, whole.episodes_end
    found.has_reward = whole.has_reward
    if whole.unlinked and len(pairs) == 1:
        table, _, rows, has_state = whole.unlinked
        has_state = has_state & is_inside(inputs.values[rows], space)
        found.unlinked = Unlinked(
            widened(table, inputs.values[rows], following[0]), [*pairs] * len(rows), rows, has_state
        )
    return found
