"""A predictive policy from a low-rank factorisation of what follows the demonstrated histories."""

from typing import Any, NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.deadlines import Deadline
from cautio.pomdp.closure import require_time
from cautio.pomdp.operators import Operators, Tracks

_LONGEST_HISTORY, _LONGEST_TEST, _MOST_HISTORIES, _MOST_TESTS = 6, 3, 400, 120
_ROUNDS, _FLOOR = 25, 1e-6


class _Trie(NamedTuple):
    """Node 0 is the empty history. A letter is observation · actions + action."""

    keys: Ints  # parent · letters + letter, in order; node i + 1 has the i-th
    counts: Floats  # by node
    sums: Floats  # of the counts of the nodes from 1 up to each
    actions: int
    letters: int

    def step(self, nodes: Ints, letter: int) -> tuple[Ints, Floats, Floats]:
        """The nodes after a letter, its action's frequency, and how often its observation came."""
        sums, first = self.sums, nodes * self.letters + letter - letter % self.actions
        trials = (
            sums[self.keys.searchsorted(first + self.actions)] - sums[self.keys.searchsorted(first)]
        )
        at = self.keys.searchsorted(nodes * self.letters + letter).clip(max=len(self.keys) - 1)
        children = np.where(self.keys[at] == nodes * self.letters + letter, at + 1, -1)
        return children, (children > 0) * self.counts[children] / trials.clip(min=1), trials


def _trie_of(
    tracks: Tracks, observations: int, actions: int, deadline: Deadline
) -> tuple[_Trie, int]:
    """Also how many nodes are short enough to be histories."""
    letters, keys, counts = (
        (observations + 1) * actions,
        list[Ints](),
        [np.array([len(tracks.starts) - 1])],
    )
    rows, stops = tracks.starts[:-1], tracks.starts[1:]
    nodes = np.zeros(len(rows), np.int64)
    for _ in range(_LONGEST_HISTORY + _LONGEST_TEST):
        require_time(deadline)
        level, nodes, sizes = np.unique(
            nodes * letters + tracks.seen[rows] * actions + tracks.actions[rows],
            return_inverse=True,
            return_counts=True,
        )
        goes_on, nodes = rows + 1 < stops, nodes + 1 + sum(map(len, keys))
        rows, stops, nodes, keys, counts = (
            rows[goes_on] + 1,
            stops[goes_on],
            nodes[goes_on],
            [*keys, level],
            [*counts, sizes],
        )
    by_node = np.concatenate(counts).astype(float)
    trie = _Trie(
        np.concatenate(keys), by_node, np.append(0.0, by_node[1:].cumsum()), actions, letters
    )
    return trie, 1 + sum(map(len, keys[:_LONGEST_HISTORY]))


class Hankel:
    """H(history, test) is the chance of the test's actions, given its observations.

    It is a product of each step's frequencies: a ratio of whole counts would be biased, since
    actions sway later observations. An entry that was never tried is missing, not zero.
    """

    def __init__(self, tracks: Tracks, observations: int, actions: int, deadline: Deadline) -> None:
        trie, short = _trie_of(tracks, observations, actions, deadline)
        self._deadline = deadline
        # Where nothing is seen before the first action, the empty history is unlike all others.
        self._first = first = int(tracks.seen[0] == observations)
        self._trie, self._rows = (
            trie,
            first + np.argsort(-trie.counts[first:short], kind="stable")[:_MOST_HISTORIES],
        )
        usual = np.bincount(tracks.seen * actions + tracks.actions, minlength=trie.letters)[
            : observations * actions
        ]
        self._letters = np.flatnonzero(usual)
        frequent = np.argsort(-usual, kind="stable")[
            : min(len(self._letters), _MOST_TESTS)
        ].tolist()
        columns = latest = [(self._rows, np.ones(len(self._rows)), trie.counts[self._rows])]
        for _ in range(_LONGEST_TEST):
            longer = [self._extended(column, letter) for column in latest for letter in frequent]
            longer.sort(key=lambda column: -float(column[1] @ column[2]))
            latest = [column for column in longer if column[1] @ column[2] > 0][
                : _MOST_TESTS - len(columns)
            ]
            columns = columns + latest
        self._values: Floats = np.array([column[1] for column in columns]).T
        self._weights: Floats = np.array([column[2] for column in columns]).T

    def _extended(
        self, column: tuple[Ints, Floats, Floats], letter: int
    ) -> tuple[Ints, Floats, Floats]:
        """A column is each history's node after the test, its entry, and the trials behind that."""
        require_time(self._deadline)
        nodes, values, trials = column
        children, frequencies, own = self._trie.step(nodes, letter)
        return children, values * frequencies, np.where(values > 0, own, trials)

    def policy(self, rank: int) -> Operators | None:
        """None if the matrix is too small for this rank."""
        if rank > min(self._values.shape):
            return None
        trie, (states, tests) = self._trie, self._factors(rank)
        places = np.full(len(trie.counts) + 1, -1)
        places[self._rows] = np.arange(len(self._rows))
        matrices, normaliser = np.zeros((trie.letters, rank, rank)), tests[0]
        # A history with little after it has a doubtful state, and so does what it leads to.
        trust = (
            self._weights[:, 1:].max(axis=1, initial=0)
            * np.minimum((self._weights > 0).mean(axis=1), 1) ** 4
        )
        for letter in self._letters.tolist():
            require_time(self._deadline)
            children, frequencies, trials = trie.step(self._rows, letter)
            targets = places[children]
            weights = np.sqrt(
                np.where(
                    frequencies > 0,
                    (targets >= 0) * np.minimum(trust[targets] / frequencies.clip(min=1e-9), trust),
                    trust,
                ).clip(max=trials)
            )
            matrices[letter] = np.linalg.lstsq(
                weights[:, None] * states, (weights * frequencies)[:, None] * states[targets], 1e-6
            )[0]
        start = (
            trie.counts[self._rows] @ states / trie.counts[self._rows].sum()
            if self._first
            else states[0]
        )
        for letter in range(trie.letters - trie.actions, trie.letters) if self._first else ():
            (child,), (frequency,), _ = trie.step(np.zeros(1, np.int64), letter)
            matrices[letter] = frequency * np.outer(
                normaliser, states[places[child]] if places[child] >= 0 else start
            )
        return Operators.of(
            start, matrices.reshape(-1, trie.actions, rank, rank), normaliser, _FLOOR
        )

    def _factors(self, rank: int) -> tuple[Floats, Floats]:
        """Weighted least squares in turns, from the singular vectors of the well-known rows."""
        values, weights = self._values, self._weights / self._weights.max()
        means = (weights * values).sum(axis=0) / weights.sum(axis=0).clip(min=1e-300)
        filled = (
            np.where(weights > 0, values, means)
            * np.sqrt(weights[:, :1])
            * (weights > 0).mean(axis=1, keepdims=True) ** 8
        )
        tests: Any = np.linalg.svd(filled, full_matrices=False)[2][:rank].T
        for _ in range(_ROUNDS):
            require_time(self._deadline)
            states = _fitted(values, weights, tests)
            tests = _fitted(values.T, weights.T, states)
        return _fitted(values, weights, tests), tests


def _fitted(values: Floats, weights: Floats, others: Floats) -> Floats:
    rank = others.shape[1]
    grams = (weights @ (others[:, :, None] * others[:, None]).reshape(len(others), -1)).reshape(
        -1, rank, rank
    )
    ridge = 1e-11 * np.einsum("nii->n", grams)[:, None, None] + 1e-200
    return np.asarray(
        np.linalg.solve(grams + ridge * np.eye(rank), ((weights * values) @ others)[..., None])[
            ..., 0
        ]
    )
