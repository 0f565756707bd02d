"""Maps between MDPs that keep rewards and transitions: exactly, or as nearly as can be."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from cautio.errors import TooLargeError
from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.deadlines import Deadline
from cautio.pomdp.closure import require_time
from cautio.pomdp.linear import minimise
from cautio.pomdp.model import Matrix, Model
from cautio.pomdp.policies import certain

_SAME, _MOST_PAIRS, _MOST_ENTRIES = 1e-12, 40_000, 3_000_000


def coarsest_blocks(model: Model, deadline: Deadline) -> Ints:
    """Each state's block. Within one, rewards and the chances of reaching each block are equal."""
    rng, blocks = np.random.default_rng(0), np.zeros(len(model.states), np.int64)
    # On this scale each reward is compared at its own size, however large another is.
    blocks = _split(blocks, np.arcsinh(model.rewards / max(2 * model.reward_error / _SAME, 1e-200)))
    while True:
        require_time(deadline)
        # Two distributions over blocks differ just if their means of random marks do.
        marks = rng.random((blocks.max() + 1, 2))[blocks]
        mixed = np.tensordot(
            rng.random(len(model.actions)),
            (model.moves @ marks).reshape(*model.rewards.shape, 2),
            1,
        )
        finer = _split(blocks, mixed.T / len(model.actions))
        if finer.max() == blocks.max():
            firsts = np.unique(blocks, return_index=True)[1]
            return np.asarray(firsts.argsort().argsort()[blocks])
        blocks = finer


def _split(blocks: Ints, keys: Floats) -> Ints:
    for key in keys:
        order = np.lexsort([key, blocks])
        is_new = (np.diff(blocks[order]) != 0) | (np.diff(key[order]) > _SAME)
        blocks = np.empty_like(blocks)
        blocks[order] = np.append(0, is_new.cumsum())
    return blocks


class Process(NamedTuple):
    moves: Matrix  # a row for each action and state
    marks: Floats  # rewards or features, each by state, in units of their range


class Match(NamedTuple):
    """`weights` maps each state to a distribution over the other process's."""

    weights: Floats
    transition_error: float
    mark_error: float

    @property
    def error(self) -> float:
        return max(self.transition_error, self.mark_error)


def quotient(process: Process, blocks: Ints) -> Process:
    """Each block behaves as its first state does."""
    firsts, size = np.unique(blocks, return_index=True)[1], len(blocks)
    rows = np.add.outer(np.arange(0, process.moves.shape[0], size), firsts).ravel()
    return Process(process.moves[rows] @ certain(blocks, len(firsts)), process.marks[:, firsts])


def errors_of(source: Process, target: Process, weights: Floats | Matrix) -> tuple[float, float]:
    """The largest entries of T·f − f·T̃ and of r − f·r̃."""
    spread = sparse.kron(sparse.eye_array(source.moves.shape[0] // weights.shape[0]), weights)
    return float(abs(source.moves @ Matrix(weights) - spread @ target.moves).max()), float(
        np.abs(source.marks - (weights @ target.marks.T).T).max()
    )


def softest(
    source: Process, target: Process, anchors: list[tuple[int, int]], deadline: Deadline
) -> Match:
    """The weights with the least error (Sorg and Singh, 2009). An anchor's weight is 1."""
    (rows, size), other, count = source.moves.shape, target.moves.shape[1], len(source.marks)
    if (
        size * other > _MOST_PAIRS
        or source.moves.nnz * other + target.moves.nnz * size > _MOST_ENTRIES
    ):
        raise TooLargeError(
            f"The two models may have at most {_MOST_PAIRS} pairs of states, and fewer if they are "
            "dense. Minimise them first.",
            field="target",
            limit=_MOST_PAIRS,
        )
    ours, theirs, states, others = (
        source.moves.tocoo(),
        target.moves.tocoo(),
        np.arange(size),
        np.arange(other),
    )
    action, origin = np.divmod(theirs.row, other)
    marked = rows * other + np.arange(count * size).reshape(count, size, 1)
    # Each part is rows, columns and values, which broadcast.
    parts = [
        (
            ours.row[:, None] * other + others,
            ours.col[:, None] * other + others,
            ours.data[:, None],
        ),
        (
            (action[:, None] * size + states) * other + theirs.col[:, None],
            states * other + origin[:, None],
            -theirs.data[:, None],
        ),
        (marked, states[:, None] * other + others, target.marks[:, None]),
    ]
    places, columns, values = (
        np.concatenate(own)
        for own in zip(
            *([array.ravel() for array in np.broadcast_arrays(*part)] for part in parts),
            strict=True,
        )
    )
    height, width = rows * other + count * size, size * other
    wanted, every = np.append(np.zeros(rows * other), source.marks), np.arange(height)
    # Twice for the two sides of the error, which is the last variable, and then the sums.
    rules = Matrix(
        (
            np.concatenate([values, -values, -np.ones(2 * height), np.ones(width)]),
            (
                np.concatenate(
                    [
                        places,
                        height + places,
                        every,
                        height + every,
                        2 * height + np.arange(width) // other,
                    ]
                ),
                np.concatenate([columns, columns, np.full(2 * height, width), np.arange(width)]),
            ),
        )
    )
    least = np.zeros(width + 1)
    least[[state * other + image for state, image in anchors]] = 1.0
    low, high = (
        np.append(np.full(2 * height, -np.inf), np.ones(size)),
        np.concatenate([wanted, -wanted, np.ones(size)]),
    )
    weights = (
        minimise(np.eye(1, width + 1, width)[0], rules, low, high, least, deadline)
        .point[:-1]
        .reshape(size, other)
        .clip(min=0)
    )
    weights /= weights.sum(axis=1, keepdims=True)
    misses = np.abs(np.bincount(places, values * weights.flat[columns], height) - wanted)
    return Match(weights, float(misses[: rows * other].max()), float(misses[rows * other :].max()))
