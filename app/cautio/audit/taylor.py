"""Whether the log fits the limits on each derivative: near each row, some polynomial must."""

import hashlib
import math

import numpy as np

from cautio.audit.lipschitz import out_of_time
from cautio.audit.whole import reward_extremes
from cautio.errors import ContradictionError
from cautio.formulas.enclosure import HIGH, STEP
from cautio.formulas.program import Enclosure, Program
from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.cores import map_on_cores
from cautio.numerics.deadlines import Deadline, is_overdue
from cautio.numerics.jit import kernel
from cautio.reachability.branches import enclosed
from cautio.reachability.lemma import (
    CEILING,
    CENTRE,
    CONTRADICTED,
    FLOOR,
    ROUNDING,
    Rows,
    prove_lemma,
)
from cautio.reachability.monomials import Expansion
from cautio.reachability.neighbours import pool_near, tree_of
from cautio.reachability.observations import Points
from cautio.reachability.plant import Label, Output, Plant, UndeterminedError
from cautio.reachability.zonotope import around

# In multiplications, for each output: tests within cells, and tests with rows from afar.
_CELL_WORK, _WIDE_WORK = 2e8, 6e7
_ROWS_AT_ONCE, _MOST_TERMINALS = 4096, 2000


def audit_taylor(plant: Plant, deadline: Deadline, goal: Program | None = None) -> None:
    """Raise ContradictionError unless the data fit."""
    if (stated := goal.formula.text if goal else None) in plant.audited:
        return
    passes, assumptions = plant.whole.passes, plant.assumptions

    def record(output: Output) -> tuple[str, list[float]]:
        unknown, priors, remainder = output.expansion
        key = assumptions.coordinates, assumptions.domain, output.label, output.number
        name = hashlib.sha256(repr((key, output.smoothness.order, unknown.tolist())).encode())
        limits = [
            *priors.clip(max=1e308).tolist(),
            *remainder.tolist(),
            output.rows.noise,
            *plant.rounding.tolist(),
        ]
        return f"taylor.{name.hexdigest()[:32]}", limits

    def due() -> list[Output]:
        return [
            o
            for label in plant.outputs
            for o in plant.assumed_of(label)
            if not passes.holds(*record(o))
        ]

    def run(output: Output) -> None:
        audit_output(plant, output, deadline)
        passes.add(*record(output))

    _audit_rewards(plant)
    if due():
        passes.refresh()
        try:
            map_on_cores(run, due())
        finally:
            passes.share()
    if assumptions.has_region:
        _audit_terminals(plant, deadline, goal)
    plant.audited.add(stated)


def audit_output(plant: Plant, output: Output, deadline: Deadline) -> None:
    """Every row is tested with its neighbours, and some rows with the whole log.

    A remainder grows with distance, so the tests are sharpest at their centres. As many rows as
    the work allows get to be one.
    """
    is_reward = output.number == plant.coordinates.states
    if is_reward and (points := _with_unlinked(plant, output)):
        output = Output(plant, output.label, output.number, points)
    table, size = output.points.tree.table, len(output.expansion.unknown)
    frame, terms = plant.frame(plant.domain), len(plant.terms.factors)
    branches = np.zeros((2, table.shape[1]))
    for j, branch in plant.coordinates.branches.items() if is_reward else ():
        branches[:, j] = branch

    def test(centres: Ints, pools: Ints) -> None:
        if is_overdue(deadline):
            raise out_of_time()
        own, arguments = frame.copy(), (plant.terms.tree, output.expansion)
        if (k := _first_misfit(output.rows, centres, pools, own, branches, *arguments)) >= 0:
            plant.prove(output, pools[k], own, True)

    order = tree_of(table, output.weights)[1]
    cell = min(4 * size + 12, len(table))
    stride = (
        min(math.ceil(len(table) * cell * (4 * terms + 12 * size**2) / _CELL_WORK), cell // 2) or 1
    )
    places = np.arange(stride // 2, len(table) + stride // 2, stride).clip(max=len(table) - 1)
    for part in np.array_split(places, len(places) * cell // (16 * _ROWS_AT_ONCE) + 1):
        firsts = (part - cell // 2).clip(0, len(table) - cell)
        test(order[part], order[firsts[:, None] + np.arange(cell)])
    each = min(len(table), 4 * output.pool) * (4 * terms + 20 * size) + 60 * size**3
    count = min(max(int(_WIDE_WORK / each), 8), 200, len(table))
    for row in order[np.linspace(0, len(table) - 1, count).astype(np.int64)]:
        pool = pool_near(
            output.points.tree, table[row], output.weights, plant.coordinates.lengths, output.pool
        )
        test(np.array([row]), pool[None])


@kernel
def _first_misfit(
    rows: Rows,
    centres: Ints,
    pools: Ints,
    frame: Floats,
    branches: Floats,
    tree: Ints,
    expansion: Expansion,
) -> int:
    """It leaves `frame` at that test. Rows stay in the centre's own branch of any `branches`."""
    limits = frame[FLOOR:].copy()
    for k, row in enumerate(centres):
        for j in range(frame.shape[1]):
            frame[CENTRE, j] = centre = rows.points[row, j]
            start, period = branches[0, j], branches[1, j]
            if period > 0.0:
                start += period * np.floor((centre - start) / period)
                room = 2 * frame[ROUNDING, j] + 1e-9 * period
                frame[FLOOR, j] = max(limits[0, j], start + room)
                frame[CEILING, j] = min(limits[1, j], start + period - room)
        if prove_lemma(rows, pools[k], frame, tree, expansion, True).status == CONTRADICTED:
            return k
    return -1


def _with_unlinked(plant: Plant, output: Output) -> Points | None:
    """A row without a successor still has a reward, which must fit those of the others."""
    whole, observations, points = plant.whole, plant.observations, output.points
    if whole.unlinked is None:
        return None
    table, actions, rows, has_state = whole.unlinked
    variables = observations.variables_of(table, rows)
    is_own = np.array([output.label in (None, action) for action in actions])
    added = np.flatnonzero(has_state & is_own & observations.is_inside(variables))
    rewards = np.append(points.outputs[-1], table[added, -1])
    return Points.of(
        np.vstack([points.tree.table, variables[added]]),
        np.broadcast_to(rewards[:, None], (len(rewards), len(points.outputs))),
        np.append(points.places, len(whole.rows) + added),
    )


def _audit_rewards(plant: Plant) -> None:
    """The range holds for every logged row, and a known reward for those in the region."""
    whole, assumptions = plant.whole, plant.assumptions
    modes = [assumptions.modes[label] for label in plant.outputs]
    tolerances = [m.reward.tolerance for m in modes if m.reward] + [
        m.known[1] for m in modes if m.known
    ]
    if assumptions.reward_range and tolerances:
        (low, high), room = assumptions.reward_range, max(tolerances) + whole.reward.error
        for reward, row in reward_extremes(whole):
            if max(low - reward, reward - high) > room + whole.precision[-1] * abs(reward):
                raise ContradictionError(
                    f"Row {row} has the reward {reward}, which is outside reward_range. Widen the "
                    "range: it must hold everywhere, at terminal rows too.",
                    field="reward_range",
                    rows=[row],
                )
    for label, outputs in plant.outputs.items():
        if known := plant.mode(label).known:
            _audit_known(plant, outputs[0].points.places, known[0].matrix(None), known[1])


def _audit_known(plant: Plant, places: Ints, matrix: Floats, noise: float) -> None:
    whole, d = plant.whole, plant.whole.dimension
    table = whole.tree.table[places]
    states = np.column_stack([table[:, :d], np.ones(len(table))])
    pulls, sizes = states @ matrix, np.append(whole.magnitudes[:d], 1.0)
    room = 2 * np.abs(pulls[:, :d]) @ whole.column_errors[:d] + noise + whole.reward.error
    room += (whole.precision[-1] + 1e-13) * (sizes @ np.abs(matrix) @ sizes)
    values = np.einsum("ij,ij->i", pulls, states)
    for k in np.flatnonzero(np.abs(table[:, -1] - values) > room)[:1]:
        raise ContradictionError(
            f"Row {whole.rows[places[k]]} has the reward {table[k, -1]}, but known_reward gives "
            f"{values[k]} at its state. If the log holds another reward, give yours as `reward`.",
            field="known_reward",
            rows=[whole.rows.item(places[k])],
        )


def _audit_terminals(plant: Plant, deadline: Deadline, goal: Program | None) -> None:
    """An episode cannot have ended at a state that is proved to be inside the region, but at
    the goal.
    """
    whole, observations, count = plant.whole, plant.observations, plant.coordinates.states
    places = whole.terminal[:: len(whole.terminal) // _MOST_TERMINALS + 1]
    variables = observations.variables_of(whole.tree.table[places], whole.rows[places])
    for k in np.flatnonzero(observations.is_inside(variables)).tolist():
        label = None if plant.coordinates.inputs else whole.actions[whole.codes_of(places)[k]]
        if is_overdue(deadline):
            raise out_of_time()
        if label not in plant.outputs or not (found := one_step(plant, label, variables[k])):
            continue
        noises = np.array([output.tolerance for output in plant.outputs[label][:count]])
        low, high = plant.domain[:, :count]
        box = found.bounds[:, 1:].T + np.outer([-1, 1], noises)
        if (low <= box[0]).all() and (box[1] <= high).all() and not _may_be_at(goal, plant, box):
            row = whole.rows.item(places[k])
            raise ContradictionError(
                f"Row {row} is terminal, but the other rows prove that its successor is inside the "
                "region, where episodes must go on. Narrow the region. If the episode was only cut "
                "off there, upload that row as a timeout.",
                field="region",
                rows=[row],
            )


def _may_be_at(goal: Program | None, plant: Plant, box: Floats) -> bool:
    """A goal that depends on the step may be anywhere."""
    if goal is None or STEP in goal.rows:
        return goal is not None
    state = around(np.pad(box, ((0, 0), (0, 1))), range(box.shape[1]))
    return goal.formula.may_hold(
        enclosed(goal, plant.coordinates.branches, state, 0).bounds.item(0, HIGH)
    )


def one_step(plant: Plant, label: Label, variables: Floats) -> Enclosure | None:
    """From a logged row, whose variables are rounded. None if the other rows cannot tell."""
    outputs = plant.learnt[label]
    box = np.pad(variables + np.outer([-1, 1], plant.rounding), ((0, 0), (0, 1)))
    point = around(box, range(len(variables)))
    try:
        return plant.with_known(
            plant.local_model(outputs, plant.blank_model(outputs), point)[1], point
        )
    except UndeterminedError:
        return None
