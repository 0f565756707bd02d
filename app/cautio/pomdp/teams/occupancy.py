"""Where a team stands: the probability of each state together with each agent's type.

A type stands for all of an agent's histories that tell it the same about the state and the others.
"""

from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.jit import inner, kernel, routine
from cautio.pomdp.model import Dynamics, Model
from cautio.pomdp.planning.outcomes import branch, outcomes_for

# Numbers that differ by less than this share are taken as equal.
SAMENESS = 2.0**-40
_DROPPED_BITS = 12


class Team(NamedTuple):
    dynamics: Dynamics
    actions: Ints  # how many each agent has
    observations: Ints


def team_of(model: Model) -> Team:
    by_agent = model.actions_by_agent, model.observations_by_agent
    return Team(model.dynamics, *(np.array([*map(len, names)]) for names in by_agent))


class Condensed(NamedTuple):
    """`heirs` and `groups` run agent after agent."""

    masses: Floats  # by joint type and state
    types: Ints  # how many each agent has, likeliest first
    heirs: Ints  # the new type of each old one
    groups: Ints  # of each new type. All agents know which group they are in.


@kernel
def joint_actions(actions: Ints, types: Ints, rule: Ints) -> Ints:
    """What each joint type does under a rule."""
    joint, first = np.zeros(1, np.int64), 0
    for agent in range(len(types)):
        longer = np.empty(len(joint) * types[agent], np.int64)
        for j in range(len(longer)):
            longer[j] = joint[j // types[agent]] * actions[agent] + rule[first + j % types[agent]]
        joint, first = longer, first + types[agent]
    return joint


@kernel
def advance(
    team: Team, masses: Floats, types: Ints, rule: Ints, most: int
) -> tuple[float, Condensed]:
    """The reward of a step and what follows. Before merging, a type is an old one and an
    observation.
    """
    agents, size, found = len(types), masses.shape[1], outcomes_for(team.dynamics)
    counts, total = np.empty(agents, np.int64), 1
    for agent in range(agents):
        counts[agent] = types[agent] * team.observations[agent]
        total *= counts[agent]
    after, reward = np.zeros((total, size)), 0.0
    for joint, action in enumerate(joint_actions(team.actions, types, rule)):
        reward += branch(team.dynamics, masses[joint], 0, action, found)
        for seen in range(team.dynamics.observations):
            place, stride, own, heard = 0, 1, joint, seen
            for agent in range(agents - 1, -1, -1):
                signals = team.observations[agent]
                place += stride * (own % types[agent] * signals + heard % signals)
                stride, own, heard = stride * counts[agent], own // types[agent], heard // signals
            for at in range(found.starts[seen], found.starts[seen + 1]):
                after[place, found.states[at]] = found.masses[at]
    return reward, _condense(after, counts, most)


@routine
def _condense(masses: Floats, types: Ints, most: int) -> Condensed:
    """Merge equal types and, past `most` for an agent, the closest ones too."""
    counts, length = types.copy(), 0
    for count in types:
        length += count
    heirs, first, before, flat = np.zeros(length, np.int64), 0, 1, masses.ravel()
    for agent in range(len(types)):
        count = counts[agent]
        merged = _merge(
            flat.reshape((before, count, len(flat) // (before * count))),
            most,
            heirs[first : first + count],
        )
        counts[agent], flat = merged.shape[1], merged.ravel()
        first, before = first + count, before * counts[agent]
    after = flat.reshape((before, masses.shape[1]))
    return Condensed(after, counts, heirs, _groups(after, counts))


@routine
def _merge(masses: Floats, most: int, heirs: Ints) -> Floats:
    """Along the middle axis. A type that cannot happen goes to the first."""
    before, count, behind = masses.shape
    chances, founders, sums = np.zeros(count), np.empty(count, np.int64), np.zeros(count)
    for i in range(before):
        for own in range(count):
            for k in range(behind):
                chances[own] += masses[i, own, k]
    kept = 0
    for own in _likeliest_first(chances):
        if chances[own] > 0.0:
            heirs[own], least = kept, np.inf
            for heir in range(kept):
                apart = _distance(
                    masses, chances, own, founders[heir], SAMENESS if kept < most else least
                )
                if apart <= SAMENESS or (kept == most and apart < least):
                    heirs[own], least = heir, apart
            if heirs[own] == kept:
                founders[kept], kept = own, kept + 1
            sums[heirs[own]] += chances[own]
    for rank, heir in enumerate(_likeliest_first(sums[:kept])):
        founders[heir] = rank
    merged = np.zeros((before, kept, behind))
    for own in range(count):
        heirs[own] = founders[heirs[own]] if chances[own] > 0.0 else 0
        for i in range(before):
            for k in range(behind):
                merged[i, heirs[own], k] += masses[i, own, k]
    return merged


@routine
def _likeliest_first(chances: Floats) -> Ints:
    """Near ties keep their order, so that rounding does not decide it."""
    order = np.empty(len(chances), np.int64)
    for own in range(len(chances)):
        place = own
        while place > 0 and chances[order[place - 1]] < chances[own] * (1.0 - 1e-9):
            order[place], place = order[place - 1], place - 1
        order[place] = own
    return order


@inner
def _distance(masses: Floats, chances: Floats, a: int, b: int, enough: float) -> float:
    """Between what two types believe, or some number above `enough`."""
    total = 0.0
    for i in range(masses.shape[0]):
        for k in range(masses.shape[2]):
            total += abs(masses[i, a, k] / chances[a] - masses[i, b, k] / chances[b])
            if total > enough:
                return float(total)
    return total


@routine
def _groups(masses: Floats, types: Ints) -> Ints:
    """Each type's label is the first type that it is joined to by a chain of possible meetings."""
    firsts = np.zeros(len(types) + 1, np.int64)
    for agent in range(len(types)):
        firsts[agent + 1] = firsts[agent] + types[agent]
    labels, members, has_changed = np.arange(firsts[-1]), np.empty(len(types), np.int64), True
    while has_changed:
        has_changed = False
        for joint in range(len(masses)):
            chance, least, rest = 0.0, firsts[-1], joint
            for mass in masses[joint]:
                chance += mass
            for agent in range(len(types) - 1, -1, -1):
                members[agent], rest = firsts[agent] + rest % types[agent], rest // types[agent]
                least = min(least, labels[members[agent]])
            for member in members[: len(members) if chance > 0.0 else 0]:
                has_changed |= labels[member] > least
                labels[member] = least
    return labels


def marks_of(masses: Floats) -> Ints:
    """Equal for numbers that differ only in their last bits, unless they straddle a boundary."""
    return (masses.view(np.int64) + (1 << _DROPPED_BITS - 1)) >> _DROPPED_BITS
