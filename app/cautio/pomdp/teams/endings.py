"""Every joint tree of one step and, where they are few enough, of two. A game then settles them."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats, Ints
from cautio.pomdp.graphs import Graph, back_up
from cautio.pomdp.teams.occupancy import Team
from cautio.pomdp.teams.trees import Forest, Tree

_MOST_JOINT_TREES = 20_000


class Ending(NamedTuple):
    trees: Forest
    counts: Ints
    values: Floats  # state × joint tree


def endings_of(team: Team, discount: float) -> dict[int, Ending]:
    """By the number of steps."""
    sizes = [*zip(team.actions.tolist(), team.observations.tolist(), strict=True)]
    leaves = [[Tree(action, ()) for action in range(count)] for count, _ in sizes]
    endings = {1: Ending(leaves, team.actions, team.dynamics.rewards.T)}
    if sum((1 + seen) * math.log(count) for count, seen in sizes) > math.log(_MOST_JOINT_TREES):
        return endings
    tables = [np.array([*product(range(count), repeat=1 + seen)]) for count, seen in sizes]
    actions, successors = np.zeros(1, np.int64), np.zeros((1, 1), np.int64)
    for table, (count, _) in zip(tables, sizes, strict=True):
        actions = np.add.outer(actions * count, table[:, 0]).ravel()
        successors = (successors[:, None, :, None] * count + table[:, None, 1:]).reshape(
            len(actions), -1
        )
    values = back_up(team.dynamics, discount, Graph(actions, successors), team.dynamics.rewards)
    trees = [
        [Tree(first, [own[then] for then in rest]) for first, *rest in table.tolist()]
        for table, own in zip(tables, leaves, strict=True)
    ]
    return endings | {2: Ending(trees, np.array([*map(len, trees)]), values.T)}
