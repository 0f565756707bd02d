"""A model and a controller together are a Markov chain, whose value and gradient are exact."""

from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.deadlines import Deadline, expired, overdue
from cautio.numerics.jit import inner, kernel
from cautio.pomdp.closure import out_of_time, require_time
from cautio.pomdp.graphs import conclude
from cautio.pomdp.model import Matrix, Model, Rows
from cautio.pomdp.objective import Bounds, Objective
from cautio.pomdp.psr import require_room

# Products between two looks at the clock. A sweep with fewer is finished however late it is.
_BETWEEN_LOOKS = 50_000_000


class Chain(NamedTuple):
    """A situation is a state with the observation that came with it."""

    arrivals: Rows  # from action and state to situation
    observations: Ints
    states: Ints
    start: Floats
    rewards: Floats


def chain_of(model: Model, observes_first: bool, nodes: int) -> Chain:
    size, signals, begun = len(model.states), model.signals.tocoo(), np.flatnonzero(model.start)
    require_room(max(model.outcome_count, (signals.nnz + size) * nodes))
    firsts = (begun if observes_first else len(model.observations)) * size + begun
    keys, places = np.unique(
        np.concatenate([signals.col.astype(np.int64) * size + signals.row % size, firsts]),
        return_inverse=True,
    )
    situations = Matrix(
        (signals.data, (signals.row, places[: signals.nnz])), (signals.shape[0], len(keys))
    )
    moves = Matrix(
        (model.moves.data, model.arrivals(), model.moves.indptr), (signals.shape[0],) * 2
    )
    start = np.bincount(places[signals.nnz :], model.start[begun], len(keys)).astype(float)
    return Chain(Rows.of(moves @ situations), keys // size, keys % size, start, model.rewards)


@inner
def _is_late(place: int, matrices: Floats, deadline: Deadline) -> bool:
    each = matrices.size // len(matrices)
    return (place + 1) % (1 + _BETWEEN_LOOKS // each) == 0 and overdue(deadline)


@inner
def _back(
    chain: Chain,
    matrices: Floats,
    discount: float,
    later: Floats,
    worth: Floats,
    values: Floats,
    deadline: Deadline,
) -> bool:
    """`worth` is by action and state, then next node. `values` is by situation, then node.

    False if time ran out.
    """
    (starts, columns, chances), (actions, size), nodes = (
        chain.arrivals,
        chain.rewards.shape,
        values.shape[1],
    )
    for row in range(len(worth)):
        worth[row].fill(chain.rewards[row // size, row % size])
        for at in range(starts[row], starts[row + 1]):
            chance, place = discount * chances[at], columns[at]
            for node in range(nodes):
                worth[row, node] += chance * later[place, node]
    for place, seen in enumerate(chain.observations):
        if _is_late(place, matrices, deadline):
            return False
        state = chain.states[place]
        for node in range(nodes):
            total = 0.0
            for action in range(actions):
                for other in range(nodes):
                    total += (
                        matrices[seen, action, node, other] * worth[action * size + state, other]
                    )
            values[place, node] = total
    return True


@inner
def _forth(
    chain: Chain,
    matrices: Floats,
    discount: float,
    visits: Floats,
    flows: Floats,
    onward: Floats,
    deadline: Deadline,
) -> None:
    """Add the discounted visits of the next step to `onward`."""
    (starts, columns, chances), (actions, size), nodes = (
        chain.arrivals,
        chain.rewards.shape,
        visits.shape[1],
    )
    flows.fill(0.0)
    for place, seen in enumerate(chain.observations):
        if _is_late(place, matrices, deadline):
            return
        for action in range(actions):
            row = action * size + chain.states[place]
            for node in range(nodes):
                share = visits[place, node]
                for other in range(nodes):
                    flows[row, other] += share * matrices[seen, action, node, other]
    for row in range(len(flows)):
        for at in range(starts[row], starts[row + 1]):
            chance, place = discount * chances[at], columns[at]
            for node in range(nodes):
                onward[place, node] += chance * flows[row, node]


@kernel
def back(
    chain: Chain,
    matrices: Floats,
    discount: float,
    values: Floats,
    width: float,
    deadline: Deadline,
) -> tuple[Floats, Floats, float]:
    """Values, their `worth`, and how much higher they can be. A negative width means one step.

    If time ran out within a step, they can be infinitely higher, and mean nothing.
    """
    later, values, worth = (
        values.copy(),
        np.empty_like(values),
        np.empty((chain.rewards.size, values.shape[1])),
    )
    while True:
        if not _back(chain, matrices, discount, later, worth, values, deadline):
            return later, worth, np.inf
        left = (
            conclude(values.ravel(), later.ravel(), discount, width, expired(deadline))
            if width >= 0.0
            else 0.0
        )
        if left >= 0.0:
            return values, worth, left
        later, values = values, later


@kernel
def forth(
    chain: Chain,
    matrices: Floats,
    discount: float,
    source: Floats,
    visits: Floats,
    change: float,
    deadline: Deadline,
) -> Floats:
    """Repeat visits ← source + γ·(visits one step on), until they change by `change` in all."""
    flows = np.empty((chain.rewards.size, visits.shape[1]))
    while True:
        onward, moved = source.copy(), 0.0
        _forth(chain, matrices, discount, visits, flows, onward, deadline)
        for place in range(len(visits)):
            for node in range(visits.shape[1]):
                moved += abs(onward[place, node] - visits[place, node])
        if moved <= change or expired(deadline):
            return onward
        visits = onward


@kernel
def add_gradient(
    chain: Chain, visits: Floats, worth: Floats, gradient: Floats, uses: Floats, deadline: Deadline
) -> None:
    """By the matrices. `uses` sums the visits by observation and node."""
    actions, size = chain.rewards.shape
    for place, seen in enumerate(chain.observations):
        if _is_late(place, gradient, deadline):
            return
        for node in range(visits.shape[1]):
            uses[seen, node] += visits[place, node]
            for action in range(actions):
                for other in range(visits.shape[1]):
                    gradient[seen, action, node, other] += (
                        visits[place, node] * worth[action * size + chain.states[place], other]
                    )


def value_in(
    model: Model,
    chain: Chain,
    matrices: Floats,
    start: Floats,
    objective: Objective,
    deadline: Deadline,
) -> Bounds:
    # The matrices' rows sum to 1 only within a thousand roundings.
    rounding = objective.rounding(model) * (20 + matrices[0, :, 0].size + len(model.observations))
    values, width = np.zeros((len(chain.states), len(start))), 0.0
    for _ in range(objective.horizon or 1):
        require_time(deadline)
        values, _, width = back(
            chain,
            matrices,
            objective.discount,
            values,
            -1.0 if objective.horizon else rounding,
            deadline,
        )
        if width == np.inf:
            raise out_of_time()
    value = float(chain.start @ values @ start)
    return Bounds(value - rounding, value + width + rounding)
