"""Learn a policy from demonstrations, and tell when behaviour departs from it."""

from collections.abc import Iterator
from functools import cache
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


class Judged(NamedTuple):
    loss: float  # the mean surprise, which is minus the logarithm of a row's probability
    accuracy: float
    # The surprise of each row and those just before it in its episode, divided by the window.
    scores: Floats


class HeldOut(NamedTuple):
    tracks: Tracks
    window: int
    false_alarms: float


class Candidate(NamedTuple):
    """It is judged in full at once, since there may be no time to follow it again."""

    rank: int
    method: Method
    loss: float
    accuracy: float
    threshold: float
    policy: Operators


def judged(policy: Operators, tracks: Tracks, window: int, deadline: Deadline) -> Judged:
    chances, likeliest, _ = follow(policy, tracks, deadline)
    surprises = -np.log((1 - _SMOOTHING) * chances + _SMOOTHING / policy.matrices.shape[1])
    sums = np.append(0.0, surprises.cumsum())
    firsts = np.maximum(
        np.arange(1 - window, len(sums) - window), tracks.starts[:-1].repeat(np.diff(tracks.starts))
    )
    accuracy = float((likeliest == tracks.actions).mean())
    return Judged(float(surprises.mean()), accuracy, (sums[1:] - sums[firsts]) / window)


def candidates(
    training: Tracks,
    held_out: HeldOut,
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
    hankel, best, idle = cache(lambda: Hankel(training, *shape, deadline)), np.inf, 0
    for rank in ranks:
        idle += 1
        for method in methods:
            policy = (
                hankel().policy(rank)
                if method == "spectral"
                else fitted(training, shape, rank, rng, deadline)
            )
            if policy:
                loss, accuracy, scores = judged(policy, held_out.tracks, held_out.window, deadline)
                usual = float(np.quantile(scores, 1 - held_out.false_alarms, method="higher"))
                idle, best = (0, loss) if loss < best - _WORTH_A_RANK else (idle, best)
                yield Candidate(rank, method, loss, accuracy, usual + _MARGIN, policy)
        if idle >= _RANKS_WITHOUT_GAIN or best < _WORTH_A_RANK or seconds_left(deadline) <= 0:
            return


def memoryless(tracks: Tracks, shape: tuple[int, int]) -> Operators:
    """With one node, the likeliest controller is each observation's frequencies of actions."""
    rows, actions = shape[0] + 1, shape[1]
    counts = np.bincount(tracks.seen * actions + tracks.actions, minlength=rows * actions)
    return _controller(counts.reshape(rows, actions, 1, 1).astype(float))


def _controller(counts: Floats) -> Operators:
    counts = counts + 1e-6 / counts[0, :, 0].size
    return Operators.controller(counts / counts.sum(axis=(1, 3), keepdims=True))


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
        policy = _controller(counts)
        followed = follow(policy, tracks, deadline)
        fit = float(np.log(followed.chances.clip(min=1e-200)).mean())
        if abs(fit - before) < 2e-5 or (before > -np.inf and seconds_left(deadline) <= 0):
            break
        counts, before = (
            policy.matrices * likelihood_gradient(policy, tracks, followed, ones, deadline),
            fit,
        )
    return policy.matrices, fit
