"""A first plan by forward dynamic programming: of the runs in each cell of states, the best
goes on.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.deadlines import Deadline, seconds_left
from cautio.reachability.plant import Label
from cautio.synthesis.surrogate import Rooms, Surrogate

# From the usual to the most careful. The boldest is worth trying once the usual has been proved.
LADDER = (
    Rooms(0.03, 0.02, 0.12),
    Rooms(0.1, 0.06, 0.2),
    Rooms(0.25, 0.15, 0.3),
    Rooms(0.45, 0.3, 0.4),
)
BOLDEST = Rooms(0.004, 0.004, 0.04)
_MOST_CHOICES, _FOR_EACH_OUTERMOST = 27, 3
# Once some run is at the goal, the others get this much longer to do better.
_PATIENCE = 0.6
# A run that has used this many whole rooms is as good as lost, unless all have.
_LOST = 1.0


class Plan(NamedTuple):
    """`points` has the variables at each step. If it `arrives`, its last step reaches the goal."""

    labels: list[Label]
    points: Floats
    arrives: bool
    score: float


def _choices(
    surrogate: Surrogate, rooms: Rooms, step: int, rng: np.random.Generator
) -> list[tuple[Label, Floats]]:
    if not (count := surrogate.plant.coordinates.inputs):
        return [(label, np.empty((1, 0))) for label in surrogate.labels]
    shares = [0, 0.25, 0.5, 0.75, 1] if count == 1 else [0, 0.5, 1]
    is_few = len(shares) ** count <= _MOST_CHOICES
    grid = (
        np.array([*product(shares, repeat=count)])
        if is_few
        else rng.choice(shares, (_MOST_CHOICES, count))
    )
    low, high = surrogate.limits(rooms, step)
    return [(None, low + grid * (high - low))]


def _best_of_each_cell(
    surrogate: Surrogate, states: Floats, scores: Floats, width: int, rng: np.random.Generator
) -> Ints:
    periods, d = surrogate.plant.coordinates.lengths[: surrogate.states], surrogate.states
    places = np.where(periods > 0, np.mod(states, periods + (periods == 0)), states)
    low, sizes = (
        places.min(axis=0),
        np.ptp(places, axis=0) / max(1.1 * width ** (1 / d), 3) + 1e-300,
    )
    cells = np.floor((places - low) / sizes + rng.random(d)).astype(np.int64) @ rng.integers(
        2**40, size=d
    )
    order = np.argsort(-scores, kind="stable")
    best = order[np.sort(np.unique(cells[order], return_index=True)[1])[:width]]
    # One step's effort moves a state by less than a cell, so cells alone would wear the edge away.
    directions = rng.normal(size=(d, width // _FOR_EACH_OUTERMOST))
    outermost = ((states / (np.ptp(states, axis=0) + 1e-300)) @ directions).argmax(axis=0)
    return np.union1d(best, outermost)


def search(
    surrogate: Surrogate,
    start: Floats,
    horizon: int,
    rooms: Rooms,
    width: int,
    seed: int,
    deadline: Deadline,
) -> Plan:
    """Where time runs out, it goes on with one run."""
    rng, asked = np.random.default_rng(seed), surrogate.asked
    states, scores, lost, choices = (
        start[None],
        np.zeros(1),
        np.zeros(1),
        _choices(surrogate, rooms, 0, rng),
    )
    trail, best, last = list[tuple[Ints, Ints, Floats]](), None, horizon

    def plan(step: tuple[Ints, Ints, Floats], k: int, arrives: bool, score: float) -> Plan:
        labels, points = [], []
        for parents, codes, rows in (step, *trail[::-1]):
            labels.append(choices[codes[k]][0])
            points.append(rows[k])
            k = parents[k]
        return Plan(labels[::-1], np.array(points[::-1]), arrives, score)

    for t in range(horizon):
        choices = _choices(surrogate, rooms, t, rng) if t == rooms.gathering > 0 else choices
        tried = [
            np.hstack([states.repeat(len(own), axis=0), np.tile(own, (len(states), 1))])
            for _, own in choices
        ]
        parents = np.concatenate([np.arange(len(states)).repeat(len(own)) for _, own in choices])
        codes = np.arange(len(choices)).repeat([*map(len, tried)])
        found = [
            surrogate.outcomes(label, own, np.full(len(own), float(t)), rooms)
            for (label, _), own in zip(choices, tried, strict=True)
        ]
        successors, rewards, shortfall, beyond, to_goal = map(
            np.concatenate, zip(*found, strict=True)
        )
        totals = np.nan_to_num(scores[parents] + rewards - shortfall, nan=-1e300)
        step = parents, codes, np.vstack(tried)
        if (to_goal == 0).any():
            k = int(np.argmax(np.where(to_goal == 0, totals, -np.inf)))
            if best is None or totals[k] + asked.discount**t * asked.goal_reward > best.score:
                best = plan(step, k, True, totals[k] + asked.discount**t * asked.goal_reward)
            last = min(last, t + int(_PATIENCE * (t - rooms.gathering)) + 10)
        used = np.maximum(lost[parents], (shortfall + beyond) / surrogate.penalty)
        going = np.flatnonzero(
            (to_goal > 0)
            & (used <= max(_LOST, 2 * used.min()))
            & np.isfinite(successors).all(axis=1)
        )
        if t + 1 >= last or not len(going):
            break
        totals -= beyond
        kept = going[
            _best_of_each_cell(
                surrogate,
                successors[going],
                totals[going],
                width if seconds_left(deadline) > 0 else 1,
                rng,
            )
        ]
        trail.append((parents[kept], codes[kept], step[2][kept]))
        states, scores, lost = (
            successors[kept].clip(*surrogate.fitted[:, : surrogate.states]),
            totals[kept],
            used[kept],
        )
    nearest = totals - beyond - (surrogate.penalty * to_goal**2 if asked.goal else 0.0)
    return best or plan(step, k := int(np.argmax(nearest)), False, float(nearest[k]))
