"""The unnormalised beliefs that can follow a belief and an action."""

from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats, Ints, with_room
from cautio.numerics.jit import inner, kernel, routine
from cautio.pomdp.model import Dynamics


class Outcomes(NamedTuple):
    """Observation o leads to `states` and `masses` from starts[o] to starts[o + 1]."""

    starts: Ints
    states: Ints
    masses: Floats
    arrived: Floats  # scratch, all 0 between calls
    reached: Ints  # scratch


@routine
def outcomes_for(dynamics: Dynamics) -> Outcomes:
    size, room, starts = dynamics.rewards.shape[1], 0, dynamics.signals.starts
    for action in range(len(dynamics.rewards)):
        room = max(room, starts[(action + 1) * size] - starts[action * size])
    return Outcomes(
        np.empty(dynamics.observations + 2, np.int64),
        np.empty(room, np.int64),
        np.empty(room),
        np.zeros(size),
        np.empty(size, np.int64),
    )


@inner
def branch(dynamics: Dynamics, belief: Floats, first: int, action: int, found: Outcomes) -> float:
    """`belief` covers the states from `first` on. Returns the expected reward."""
    (moves, signals, rewards, _), (starts, states, masses, arrived, reached) = dynamics, found
    offset, count, reward = action * len(arrived), 0, 0.0
    for i, chance in enumerate(belief):
        if chance > 0.0:
            reward += chance * rewards[action, first + i]
            for at in range(moves.starts[offset + first + i], moves.starts[offset + first + i + 1]):
                state, mass = moves.columns[at], chance * moves.values[at]
                if mass > 1e-140:
                    if arrived[state] == 0.0:
                        reached[count], count = state, count + 1
                    arrived[state] += mass
    starts.fill(0)
    for state in reached[:count]:
        for at in range(signals.starts[offset + state], signals.starts[offset + state + 1]):
            starts[signals.columns[at] + 2] += signals.values[at] > 1e-140
    for o in range(2, len(starts)):
        starts[o] += starts[o - 1]
    for state in reached[:count]:
        for at in range(signals.starts[offset + state], signals.starts[offset + state + 1]):
            if signals.values[at] > 1e-140:
                place = starts[signals.columns[at] + 1]
                states[place], masses[place] = state, arrived[state] * signals.values[at]
                starts[signals.columns[at] + 1] += 1
        arrived[state] = 0.0
    return reward


@kernel
def children_of(dynamics: Dynamics, beliefs: Floats, rows: Ints) -> tuple[Floats, Ints]:
    """For rows of belief · actions + action: those possible, with their row and observation."""
    found, actions, count = outcomes_for(dynamics), len(dynamics.rewards), 0
    children, origins = np.empty((len(rows), beliefs.shape[1])), np.empty((len(rows), 2), np.int64)
    for row in rows:
        branch(dynamics, beliefs[row // actions], 0, row % actions, found)
        for o in range(dynamics.observations):
            if found.starts[o] < found.starts[o + 1]:
                children, origins = with_room(children, count + 1), with_room(origins, count + 1)
                children[count].fill(0.0)
                for at in range(found.starts[o], found.starts[o + 1]):
                    children[count, found.states[at]] = found.masses[at]
                origins[count, 0], origins[count, 1], count = row, o, count + 1
    return children[:count], origins[:count]
