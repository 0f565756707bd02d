"""Learn a policy from demonstrations, and tell when behaviour departs from it."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats
from cautio.numerics.deadlines import Deadline, seconds_left, with_grace
from cautio.pomdp.closure import require_time
from cautio.pomdp.learning.spectral import Hankel
from cautio.pomdp.operators import Operators, Tracks, follow, likelihood_gradient
from cautio.pomdp.psr import require_room

Method = Literal["spectral", "likelihood"]

# This share of the probability is spread over all actions, so that no surprise is infinite.
_SMOOTHING = 1e-3
# In nats a step: a larger rank must gain this much, and a departure pass the usual by this much.
_WORTH_A_RANK, _MARGIN = 0.002, 0.05
_RANKS_WITHOUT_GAIN, _STARTS, _FIRST_ROUNDS, _MOST_ROUNDS = 3, 4, 20, 200
# Starts are compared on about this many rows.
_ROWS_FOR_STARTS = 10_000


class Candidate(NamedTuple):
    rank: int
    method: Method
    loss: float  # mean surprise on the held-out episodes
    policy: Operators


def surprises(policy: Operators, tracks: Tracks) -> Floats:
    """Minus the logarithm of each row's probability."""
    chances = follow(policy, tracks).chances
    return np.asarray(-np.log((1 - _SMOOTHING) * chances + _SMOOTHING / policy.matrices.shape[1]))


def windowed(policy: Operators, tracks: Tracks, window: int) -> Floats:
    """The surprise of each row and those just before it in its episode, divided by the window."""
    sums, rows = np.append(0.0, surprises(policy, tracks).cumsum()), np.arange(len(tracks.actions))
    firsts = np.maximum(rows + 1 - window, tracks.starts[:-1].repeat(np.diff(tracks.starts)))
    return np.asarray((sums[rows + 1] - sums[firsts]) / window)


def threshold_of(policy: Operators, held_out: Tracks, window: int, false_alarms: float) -> float:
    return (
        float(np.quantile(windowed(policy, held_out, window), 1 - false_alarms, method="higher"))
        + _MARGIN
    )


def candidates(
    training: Tracks,
    held_out: Tracks,
    shape: tuple[int, int],
    ranks: range,
    methods: list[Method],
    rng: np.random.Generator,
    deadline: Deadline,
) -> Iterator[Candidate]:
    """By rising rank, until several in a row gain nothing. `shape` is observations and actions."""
    require_room(
        max((shape[0] + 1) * shape[1] * ranks[-1] ** 2, len(training.actions) * ranks[-1] // 8)
    )
    hankel, best, idle = Hankel(training, *shape) if "spectral" in methods else None, np.inf, 0
    for rank in ranks:
        idle += 1
        for method in methods:
            policy = (
                hankel.policy(rank)
                if hankel and method == "spectral"
                else fitted(training, shape, rank, rng, deadline)
            )
            if policy:
                loss = float(surprises(policy, held_out).mean())
                idle, best = (0, loss) if loss < best - _WORTH_A_RANK else (idle, best)
                yield Candidate(rank, method, loss, policy)
        if idle >= _RANKS_WITHOUT_GAIN or best < _WORTH_A_RANK or seconds_left(deadline) <= 0:
            return


def simplest_good(found: list[Candidate]) -> Candidate:
    return next(c for c in found if c.loss <= min(other.loss for other in found) + _WORTH_A_RANK)


def fitted(
    tracks: Tracks, shape: tuple[int, int], rank: int, rng: np.random.Generator, deadline: Deadline
) -> Operators:
    """The likeliest controller, by expectation maximisation from the best of a few starts."""
    starts = tracks.starts[: max(int(tracks.starts.searchsorted(_ROWS_FOR_STARTS)), 1) + 1]
    few = Tracks(starts, tracks.seen[: starts[-1]], tracks.actions[: starts[-1]])
    guesses = (
        rng.random((shape[0] + 1, shape[1], rank, rank)) ** 3
        for _ in range(_STARTS if rank > 1 else 1)
    )
    matrices = max(
        (_improved(few, guess, _FIRST_ROUNDS, deadline) for guess in guesses),
        key=lambda found: found[1],
    )[0]
    return Operators.controller(_improved(tracks, matrices, _MOST_ROUNDS, deadline)[0])


def _improved(
    tracks: Tracks, counts: Floats, rounds: int, deadline: Deadline
) -> tuple[Floats, float]:
    before, ones = -np.inf, np.ones(len(tracks.actions))
    for _ in range(rounds):
        require_time(with_grace(deadline))
        counts = counts + 1e-6 / counts[0, :, 0].size
        policy = Operators.controller(counts / counts.sum(axis=(1, 3), keepdims=True))
        followed = follow(policy, tracks)
        fit = float(np.log(followed.chances.clip(min=1e-200)).mean())
        if abs(fit - before) < 2e-5 or (before > -np.inf and seconds_left(deadline) <= 0):
            break
        counts, before = policy.matrices * likelihood_gradient(policy, tracks, followed, ones), fit
    return policy.matrices, fit
