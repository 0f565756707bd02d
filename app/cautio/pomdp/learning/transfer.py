"""Give each state the demonstrated action of states whose surroundings look like its own."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.cores import map_on_cores
from cautio.numerics.deadlines import Deadline, seconds_left
from cautio.pomdp.closure import require_time
from cautio.pomdp.learning.homomorphisms import Process, softest
from cautio.pomdp.model import Matrix

# Programs are solved only for the few neighbourhoods whose expected features are nearest.
_SHORTLIST, _MOST_STATES = 3, 60
# A smaller share of the votes is a tie, which a deeper look may break.
_DECISIVE = 0.75


class Transferred(NamedTuple):
    actions: Ints
    errors: Floats  # of each state's best match: 0 if demonstrated, inf if time ran out first
    programs: int


class _Place(NamedTuple):
    """A state's neighbourhood: the state first, and last a sink for all that lies beyond."""

    process: Process
    outlook: Floats  # the features that each short run of actions leads to


def _cut_out(
    whole: Process, row: Callable[[int], list[tuple[int, float]]], centre: int, depth: int
) -> tuple[bytes, bytes, bytes]:
    """As bytes, which are equal for equal neighbourhoods."""
    size, order, done, edges = (
        whole.moves.shape[1],
        {centre: 0},
        0,
        list[tuple[int, int, int, float]](),
    )
    for _ in range(depth):
        for state in [*order][done:]:
            for action, first in enumerate(range(0, whole.moves.shape[0], size)):
                for following, chance in row(first + state):
                    place = (
                        order.setdefault(following, len(order))
                        if following in order or len(order) < _MOST_STATES
                        else -1
                    )
                    edges.append((action, done, place, round(chance, 9)))
            done += 1
    return np.array(edges).tobytes(), whole.marks[:, [*order]].round(9).tobytes(), done.to_bytes(4)


def _place_of(key: tuple[bytes, bytes, bytes], actions: int, features: int, depth: int) -> _Place:
    edges, marks = np.frombuffer(key[0]).reshape(-1, 4), np.frombuffer(key[1]).reshape(features, -1)
    size = marks.shape[1] + 1
    moves = np.zeros((actions, size, size))
    np.add.at(moves, tuple(edges[:, :3].T.astype(int)), edges[:, 3])
    moves[:, int.from_bytes(key[2]) :, -1] = 1.0
    marks = np.column_stack([marks, np.zeros(features)])
    reached = [np.eye(1, size)]
    for _ in range(depth):
        reached.append((reached[-1][:64] @ moves).reshape(-1, size))
    return _Place(
        Process(Matrix(moves.reshape(-1, size)), marks), (np.vstack(reached) @ marks.T).ravel()
    )


def transfer(
    whole: Process, shown: Floats, deepest: int, threshold: float, deadline: Deadline
) -> Transferred:
    """`shown` counts the demonstrations by state and action (Boularias and Chaib-draa, 2010)."""
    moves = whole.moves

    @cache
    def row(at: int) -> list[tuple[int, float]]:
        """The likeliest first, so that equal neighbourhoods are numbered alike."""
        require_time(deadline)
        own = slice(*moves.indptr[at : at + 2])
        pairs = zip(moves.indices[own].tolist(), moves.data[own].tolist(), strict=True)
        return sorted(pairs, key=lambda pair: -round(pair[1], 9))

    is_shown, votes, programs = shown.sum(axis=1) > 0, shown.copy(), 0
    errors, waiting = np.where(is_shown, 0.0, np.inf), np.flatnonzero(~is_shown).tolist()
    for depth in range(1, deepest + 1):
        examples: dict[tuple[bytes, bytes, bytes], Floats] = defaultdict(
            lambda: np.zeros(shown.shape[1])
        )
        alike = defaultdict(list)
        for state in [*np.flatnonzero(is_shown).tolist(), *waiting] if waiting else ():
            require_time(deadline)
            key = _cut_out(whole, row, state, depth)
            if is_shown[state]:
                examples[key] += shown[state] / shown[state].sum()
            else:
                alike[key].append(state)
        polled = (
            _poll(examples, [*alike], len(whole.marks), depth, threshold, deadline) if alike else []
        )
        waiting = []
        for states, (ballot, error, solved) in zip(alike.values(), polled, strict=True):
            # A deeper look that finds no match leaves the earlier votes standing.
            better = [state for state in states if depth == 1 or error <= threshold]
            votes[better], errors[better], programs = ballot, error, programs + solved
            waiting += better if ballot.max() < _DECISIVE * ballot.sum() else []
        if seconds_left(deadline) <= 0:
            break
    return Transferred(votes.argmax(axis=1), errors, programs)


def _poll(
    examples: dict[tuple[bytes, bytes, bytes], Floats],
    keys: list[tuple[bytes, bytes, bytes]],
    features: int,
    depth: int,
    threshold: float,
    deadline: Deadline,
) -> list[tuple[Floats, float, int]]:
    """For each neighbourhood: the votes, the least error, and how many programs it took."""
    ballots = np.array([*examples.values()])

    def place_of(key: tuple[bytes, bytes, bytes]) -> _Place:
        require_time(deadline)
        return _place_of(key, ballots.shape[1], features, depth)

    places = [*map(place_of, examples)]
    outlooks = np.array([place.outlook for place in places])

    def poll(key: tuple[bytes, bytes, bytes]) -> tuple[Floats, float, int]:
        if key in examples:
            return examples[key], 0.0, 0
        own = place_of(key)
        nearest = np.argsort(((outlooks - own.outlook) ** 2).sum(axis=1), kind="stable")[
            :_SHORTLIST
        ]
        if seconds_left(deadline) <= 0:
            return ballots[nearest[0]], np.inf, 0
        others, sink = [places[j].process for j in nearest], own.process.moves.shape[1] - 1
        errors = np.array(
            [
                softest(
                    own.process, other, [(0, 0), (sink, other.moves.shape[1] - 1)], deadline
                ).error
                for other in others
            ]
        )
        voters = (
            nearest[errors <= threshold]
            if errors.min() <= threshold
            else nearest[None, errors.round(6).argmin()]
        )
        return ballots[voters].sum(axis=0), float(errors.min()), len(nearest)

    return map_on_cores(poll, keys)
