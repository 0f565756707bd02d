"""Policy trees that share their subtrees, and the graphs that they are written as."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cautio.numerics.arrays import Ints
from cautio.pomdp.graphs import END, Graph


@dataclass(eq=False, slots=True)
class Tree:
    action: int
    subtrees: Sequence["Tree"]  # by observation; none at the last step


def graph_of(root: Tree, observations: int) -> Graph:
    """Equal subtrees become one node."""
    levels = [[root]]
    while levels[-1][0].subtrees:
        levels.append([*dict.fromkeys(sub for tree in levels[-1] for sub in tree.subtrees)])
    nodes: dict[tuple[int, ...], int] = {}
    places: dict[Tree, int] = {}
    for tree in (tree for level in reversed(levels) for tree in level):
        successors = [places[sub] for sub in tree.subtrees] or [END] * observations
        places[tree] = nodes.setdefault((tree.action, *successors), len(nodes))
    table = np.array([*nodes], np.int64)
    return Graph(table[:, 0].copy(), table[:, 1:].copy()).from_node(places[root])


# For each agent, a tree for each of its types.
Forest = list[list[Tree]]


def grown(types: Ints, rule: Ints, observations: Ints, heirs: Ints, later: Forest) -> Forest:
    """The trees that begin with a rule and go on as `later` does, or end if that is empty."""
    actions, following = iter(rule.tolist()), iter(heirs.tolist())
    return [
        [
            Tree(
                next(actions), [later[agent][next(following)] for _ in range(seen if later else 0)]
            )
            for _ in range(count)
        ]
        for agent, (count, seen) in enumerate(
            zip(types.tolist(), observations.tolist(), strict=True)
        )
    ]
