"""Exact dynamic programming over policy trees, which are described by a few of their sequences.

A sequence is one path of a tree. A tree's value is linear in which sequences it has, so it is
enough to keep the values of a basis of them (Boularias and Chaib-draa, ICAPS 2008).
"""

import math
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from cautio.errors import TimeLimitError, TooLargeError
from cautio.numerics.arrays import Floats
from cautio.numerics.deadlines import Deadline, seconds_left
from cautio.pomdp.model import Model
from cautio.pomdp.objective import Bounds, Objective
from cautio.pomdp.planning.planner import Plan
from cautio.pomdp.teams.games import best_rules
from cautio.pomdp.teams.occupancy import team_of
from cautio.pomdp.teams.pruning import prune
from cautio.pomdp.teams.trees import Forest, Tree

_MOST_TREES, _MOST_NUMBERS = 20_000, 20_000_000
_INSTEAD = "The method `search` reaches longer horizons."


class Stage(NamedTuple):
    """By agent, for trees of one depth. Nothing is pruned at the last."""

    trees: list[int]
    sequences: list[int]
    trees_kept: list[int] | None
    sequences_kept: list[int] | None


@dataclass
class _Table:
    trees: Forest
    members: list[Floats]  # by agent, tree × sequence: 1 if it has it
    # By each agent's sequence, then (probability, reward times probability), then the state.
    worth: Floats

    @property
    def counts(self) -> tuple[list[int], list[int]]:
        return [*map(len, self.trees)], [own.shape[1] for own in self.members]

    def rebase(self, agent: int, is_compressed: bool) -> None:
        """Keep independent sequences only or, without compression, let each tree be its own."""
        members = self.members[agent]
        if is_compressed:
            _, upper, order = qr(members, mode="economic", pivoting=True)
            kept = members[:, np.sort(order[: np.count_nonzero(np.abs(upper.diagonal()) > 1e-9)])]
            weights = np.linalg.lstsq(kept, members)[0]
        else:
            _require_room(len(members) * max(self.worth.size // members.shape[1], len(members)))
            kept, weights = np.eye(len(members)), members
        self.members[agent] = kept
        self.worth = np.moveaxis(np.tensordot(weights, self.worth, (1, agent)), 0, agent)


def program(
    model: Model, objective: Objective, is_compressed: bool, deadline: Deadline
) -> tuple[Plan[list[Tree]], list[Stage]]:
    team, stages, loss = team_of(model), list[Stage](), 0.0
    sizes = [*zip(team.actions.tolist(), team.observations.tolist(), strict=True)]
    worth = np.stack([np.ones_like(model.rewards), model.rewards], axis=1).reshape(
        *team.actions, 2, -1
    )
    table = _Table(
        [[Tree(a, ()) for a in range(count)] for count, _ in sizes],
        [np.eye(count) for count, _ in sizes],
        worth,
    )
    if objective.horizon == 1:
        values = model.rewards @ model.start
        roots = [Tree(int(a), ()) for a in np.unravel_index(values.argmax(), team.actions)]
        value, counts = float(values.max()), table.counts
    for depth in range(1, objective.horizon or 0):
        generated = table.counts
        loss += _prune_all(table, is_compressed, deadline)
        stages.append(Stage(*generated, *table.counts))
        if depth + 1 < (objective.horizon or 0):
            table = _extended(model, objective.discount, table, sizes)
        else:
            value, roots = _best_roots(model, objective.discount, table, deadline)
            kept = [*zip(sizes, *table.counts, strict=True)]
            counts = (
                [a * trees**o for (a, o), trees, _ in kept],
                [a * o * k for (a, o), _, k in kept],
            )
    # A change of basis on matrices of zeros and ones loses only a few digits.
    margin = 1e3 * objective.rounding(model)
    return Plan(roots, [Bounds(value - margin, value + loss + margin)], "solved"), [
        *stages,
        Stage(*counts, None, None),
    ]


def _prune_all(table: _Table, is_compressed: bool, deadline: Deadline) -> float:
    """The agents take turns, until none has lost a tree since another's turn."""
    agents, loss = range(len(table.trees)), 0.0
    for agent in agents:
        table.rebase(agent, is_compressed)
    waiting = [*agents]
    while waiting:
        agent = waiting.pop(0)
        rewards = np.moveaxis(table.worth[..., 1, :], agent, 0)
        _require_room(len(table.trees[agent]) * rewards[0].size)
        is_kept, lost = prune(table.members[agent] @ rewards.reshape(len(rewards), -1), deadline)
        _require_time(deadline)
        if not is_kept.all():
            kept, loss = np.flatnonzero(is_kept), loss + lost
            table.trees[agent], table.members[agent] = (
                [table.trees[agent][i] for i in kept],
                table.members[agent][kept],
            )
            table.rebase(agent, is_compressed)
            waiting += [other for other in agents if other != agent and other not in waiting]
    return loss


def _extended(model: Model, discount: float, table: _Table, sizes: list[tuple[int, int]]) -> _Table:
    """One step more in front. A sequence is now an action, an observation and an old sequence."""
    agents, size, trees, members = len(sizes), len(model.states), [], []
    _require_room(table.worth.size * len(model.actions) * len(model.observations))
    for (actions, seen), subtrees, old in zip(sizes, table.trees, table.members, strict=True):
        count = actions * len(subtrees) ** min(seen, 64)
        if count > _MOST_TREES:
            raise TooLargeError(
                f"An agent would have over {_MOST_TREES} trees to prune. {_INSTEAD}",
                field="horizon",
                limit=_MOST_TREES,
            )
        _require_room(count * actions * seen * old.shape[1])
        choices = [*product(range(len(subtrees)), repeat=seen)]
        trees.append(
            [Tree(a, [subtrees[i] for i in choice]) for a in range(actions) for choice in choices]
        )
        members.append(
            np.kron(np.eye(actions), old[choices, :].reshape(len(choices), -1)).astype(
                float, copy=False
            )
        )
    # Action, observation, state, old sequences, and which of the two numbers.
    moved = (model.operators @ table.worth.reshape(-1, size).T).reshape(
        len(model.actions), -1, size, table.worth.size // (2 * size), 2
    )
    moved[..., 1] = model.rewards[:, None, :, None] * moved[..., 0] + discount * moved[..., 1]
    spread = moved.reshape(
        *(a for a, _ in sizes), *(o for _, o in sizes), size, *table.worth.shape[:-1]
    )
    order = [axis for i in range(agents) for axis in (i, agents + i, 2 * agents + 1 + i)]
    worth = spread.transpose(*order, -1, 2 * agents).reshape(
        *(own.shape[1] for own in members), 2, size
    )
    return _Table(trees, members, worth)


def _best_roots(
    model: Model, discount: float, table: _Table, deadline: Deadline
) -> tuple[float, list[Tree]]:
    """After each first action, the choice of subtrees is one game, whose types are observations."""
    team, values, counts = team_of(model), table.worth[..., 1, :], np.array(table.counts[0])
    _require_room(math.prod(table.counts[0]) * max(len(model.states), len(model.observations)))
    for agent, members in enumerate(table.members):
        values = np.moveaxis(np.tensordot(members, values, (1, agent)), 0, agent)
    values, best, roots = discount * values.reshape(-1, len(model.states)).T, -math.inf, []
    for action, reward in enumerate((model.rewards @ model.start).tolist()):
        beliefs = np.array(
            [model.after(model.start, action, o) for o in range(len(model.observations))]
        )
        rules, worth, _ = best_rules(
            beliefs @ values, team.observations, counts, best - reward, 1, deadline
        )
        _require_time(deadline)
        if len(rules):
            firsts, choices = (
                np.unravel_index(action, team.actions),
                np.split(rules[0], np.cumsum(team.observations)[:-1]),
            )
            best = reward + worth.item()
            roots = [
                Tree(int(a), [own[i] for i in chosen])
                for a, own, chosen in zip(firsts, table.trees, choices, strict=True)
            ]
    return best, roots


def _require_room(numbers: int) -> None:
    if numbers > _MOST_NUMBERS:
        raise TooLargeError(
            f"Dynamic programming would need a table of over {_MOST_NUMBERS} numbers. {_INSTEAD}",
            field="horizon",
            limit=_MOST_NUMBERS,
        )


def _require_time(deadline: Deadline) -> None:
    if seconds_left(deadline) <= 0:
        raise TimeLimitError(
            f"Dynamic programming did not end in time. Raise time_limit. {_INSTEAD}"
        )
