"""The reachable sets of a sequence, step by step, and the rewards over them."""

import math
from typing import NamedTuple

import numpy as np

from cautio.lipschitz.chain import Chain
from cautio.lipschitz.problem import (
    BRIEF_WORK,
    CONTRADICTION,
    NO_ANSWER,
    SOLVED,
    TIME_LIMIT,
    Problem,
    varied,
)
from cautio.numerics.arrays import Floats, copy_into
from cautio.numerics.deadlines import expired, overdue
from cautio.numerics.jit import kernel, routine
from cautio.reachability.curvature.arrays import CURVATURE, SystemArrays, successor_outputs
from cautio.reachability.curvature.enclosure import (
    Enclosure,
    ball,
    carry,
    extents_along,
    fresh,
    girth,
    is_within,
    principal_axes,
)
from cautio.reachability.curvature.model import Model, flattened, model_of, no_model
from cautio.reachability.curvature.nearness import is_near
from cautio.reachability.curvature.neighbourhood import POOLED, WORK, neighbourhood_of
from cautio.reachability.curvature.returns import (
    AffineReturn,
    add_reward,
    carried_over,
    closed,
    least_return,
    zero_return,
)
from cautio.reachability.curvature.rewards import (
    CHAIN,
    RANGE,
    Floor,
    best_floor,
    better,
    flat_floor,
    reward_model,
)

# Transitions that a model tries alone once time is up.
_MOST_WHEN_LATE = 8

_NO_PICKS, _NONE, _NO_PATH = np.empty((0, 3), np.int64), np.empty(0), np.empty((0, 0))
NO_CHAIN = Chain(
    0.0, _NO_PICKS, _NONE, _NO_PICKS, _NONE, _NONE, _NONE, 0.0, 0.0, 0.0, _NO_PATH, _NO_PATH
)


class Tube(NamedTuple):
    """A prefix of a sequence. Once it is not `is_inside`, only the range is known.

    That is when it may have left the region, or has taken a step too far from the data.
    """

    enclosure: Enclosure
    total: AffineReturn
    is_inside: bool


class Move(NamedTuple):
    """The proof of one step, for the problem's sign."""

    axes: Floats
    floor: Floor
    reward: Model
    successor: Model  # empty if the next enclosure is a ball of the chain, or is not needed
    is_counted: bool  # whether the assumptions, not only the range, hold for its reward
    is_empty: bool
    work: float
    opposite: Floor  # for the other sign
    is_too_far: bool  # from its action's logged states, though inside the region


class Trace(NamedTuple):
    value: float
    status: int
    moves: list[Move]  # one for each step that starts inside the region and near the data
    centres: Floats  # one more than the moves, unless the last step needed no successor
    sizes: Floats
    returns: Floats  # after each step
    opposite: Floats  # the same for the other sign
    work: float
    far_action: int  # of the step after the moves, if that was too far from the data; else −1

    @property
    def counted(self) -> int:
        """How many steps have a reward that the assumptions, not only the range, limit."""
        return sum(move.is_counted for move in self.moves)


@routine
def first_tube(problem: Problem) -> Tube:
    enclosure = ball(problem.start, problem.radius)
    return Tube(enclosure, zero_return(1, len(problem.start)), is_within(enclosure, problem.region))


@routine
def _range_floor(system: SystemArrays, sign: float, may_have_ended: bool) -> Floor:
    level = system.lowest if sign > 0 else -system.highest
    return flat_floor(RANGE, min(level, 0.0) if may_have_ended and system.episodes_end else level)


class LocalModels(NamedTuple):
    """Of one step. A model that is not needed is empty."""

    axes: Floats
    radius: float  # of the enclosure, which the axes may have narrowed
    reward: Model
    successor: Model
    work: float


@routine
def advance(
    problem: Problem, system: SystemArrays, chain: Chain, tube: Tube, t: int, is_modelled: bool
) -> tuple[Tube, Move]:
    """Take step t. The chain may have no steps; unless `is_modelled`, it is all that is used."""
    action, state = problem.actions[t], tube.enclosure
    is_inside, work = is_covered(problem, system, tube, action)
    moves_on = is_inside and (system.episodes_end or t + 1 < len(problem.actions))
    is_needed = is_inside and (is_modelled or (moves_on and t + 1 >= len(chain.picks)))
    models = local_models(problem, system, action, state, is_needed, moves_on, is_modelled)

    following, successor = state, models.successor
    if moves_on:
        following, successor = apply(chain, state, models.successor, t)
    stays = is_inside and is_within(following, problem.region)
    is_counted = stays or (is_inside and not system.episodes_end)

    own, other = observe(
        problem, system, chain, state, models, t, is_inside, is_counted, is_modelled
    )
    total = carried_over(tube.total, len(state.generators))
    for side in range(2):
        floor = own if (side == 0) == (problem.sign > 0) else other
        add_reward(total, state, side, problem.discount**t, floor.level, floor.slope)
    if len(successor.jacobian):
        total = carried_over(total, len(following.generators))
    elif moves_on:
        total = closed(total, state)

    is_empty = models.reward.is_empty or models.successor.is_empty
    is_too_far, work = tube.is_inside and not is_inside, work + models.work
    move = Move(
        models.axes, own, models.reward, successor, is_counted, is_empty, work, other, is_too_far
    )
    return Tube(following, total, stays), move


@routine
def is_covered(
    problem: Problem, system: SystemArrays, tube: Tube, action: int
) -> tuple[bool, float]:
    """Whether the assumptions hold on the whole enclosure, and the work that it took to tell."""
    is_inside, cells, distance = tube.is_inside, 0, system.max_distances[action]
    if is_inside and distance < math.inf:
        is_inside, cells = is_near(problem.tree, problem.roots[action], tube.enclosure, distance)
    return is_inside, 1000.0 + 200.0 * len(problem.start) * cells


@routine
def local_models(
    problem: Problem,
    system: SystemArrays,
    action: int,
    state: Enclosure,
    is_needed: bool,
    of_successor: bool,
    of_reward: bool,
) -> LocalModels:
    limits, d = system.limits[action], len(problem.start)
    axes, reward, successor = np.empty((0, d)), no_model(), no_model()
    if not is_needed:
        return LocalModels(axes, state.sizes[d], reward, successor, 0.0)
    # A late model has no Jacobian, and so needs no axes.
    is_late = expired(problem.deadline)
    is_curved = min(limits[d, CURVATURE], limits[d + 1, CURVATURE]) < math.inf
    if state.sizes[d] > 0.0 and is_curved and not is_late:
        axes = principal_axes(state)
    extents = extents_along(state, axes)
    nearby = neighbourhood_of(problem, action, limits, state.centre, False)
    if of_successor:
        singles = nearby.rows[
            : min(nearby.tally[POOLED], min(d + 2, _MOST_WHEN_LATE) if is_late else d + 2)
        ]
        successor = model_of(nearby, successor_outputs(d), singles, axes, extents)
    if of_reward:
        reward = reward_model(problem, action, nearby, axes, extents)
    work = 5000.0 + nearby.tally[WORK] + 8.0 * len(state.generators) * (d + 2) ** 3
    return LocalModels(axes, extents[-1], reward, successor, work)


@routine
def observe(
    problem: Problem,
    system: SystemArrays,
    chain: Chain,
    state: Enclosure,
    models: LocalModels,
    t: int,
    is_inside: bool,
    is_counted: bool,
    is_modelled: bool,
) -> tuple[Floor, Floor]:
    """The best floor under the step's reward for the problem's sign, and for the other."""
    own = other = flat_floor(RANGE, 0.0)
    for sign in (1.0, -1.0):
        floor = _range_floor(system, sign, not is_inside)
        if is_counted and sign == problem.sign and t < len(chain.picks):
            floor = better(floor, flat_floor(CHAIN, chain.rewards[t]))
        if is_counted and is_modelled:
            signed, action = varied(problem, problem.actions, sign), problem.actions[t]
            floor = better(floor, best_floor(signed, action, state, models.radius, models.reward))
        own, other = (floor, other) if sign == problem.sign else (own, floor)
    return own, other


@routine
def apply(chain: Chain, enclosure: Enclosure, model: Model, t: int) -> tuple[Enclosure, Model]:
    """The smallest next enclosure: carried by the Jacobian, from the flat model, or the chain's."""
    following = enclosure
    if len(model.jacobian):
        following = carry(enclosure, model.jacobian, model.centre, model.error, model.flat_error)
        if not girth(following.sizes) < girth(model.flat_error):
            model = flattened(model)
    if len(model.centre) and len(model.jacobian) == 0:
        following = fresh(model.centre, model.flat_error)
    if t + 1 < len(chain.picks):
        other = fresh(chain.centres[t + 1], chain.sizes[t + 1])
        if len(model.centre) == 0 or girth(other.sizes) < girth(following.sizes):
            return other, no_model()
    return following, model


@kernel
def walk(problem: Problem, system: SystemArrays, chain: Chain, is_modelled: bool) -> Trace:
    """When time runs out, the remaining steps use the chain alone."""
    horizon, d, side = len(problem.actions), len(problem.start), 0 if problem.sign > 0 else 1
    centres, sizes = np.empty((horizon + 1, d)), np.empty((horizon + 1, d + 1))
    tube, returns, status, work = first_tube(problem), np.empty(horizon), SOLVED, 0.0
    opposite, far = np.empty(horizon), -1
    moves = _no_moves(problem, system, chain, tube)
    count = _note(tube, centres, sizes, 0)
    for t in range(horizon):
        if work > BRIEF_WORK and status != CONTRADICTION and overdue(problem.deadline):
            status = NO_ANSWER
            returns.fill(-math.inf)
            opposite.fill(-math.inf)
            break
        was_inside = tube.is_inside
        tube, move = advance(problem, system, chain, tube, t, is_modelled)
        returns[t], work = least_return(tube.total, tube.enclosure, side), work + move.work
        opposite[t] = least_return(tube.total, tube.enclosure, 1 - side)
        if is_modelled and status == SOLVED and expired(problem.deadline):
            status, is_modelled = TIME_LIMIT, False
        status = CONTRADICTION if move.is_empty else status
        if move.is_too_far:
            far = problem.actions[t]
        elif was_inside:
            moves.append(move)
            if t + 1 < horizon or system.episodes_end:
                count = _note(tube, centres, sizes, count)
    return Trace(
        returns[-1], status, moves, centres[:count], sizes[:count], returns, opposite, work, far
    )


@routine
def _no_moves(problem: Problem, system: SystemArrays, chain: Chain, tube: Tube) -> list[Move]:
    """numba can type an empty list only from an expression for its items."""
    return [advance(problem, system, chain, tube, 0, False)[1] for _ in range(0)]


@routine
def _note(tube: Tube, centres: Floats, sizes: Floats, count: int) -> int:
    copy_into(centres[count], tube.enclosure.centre)
    copy_into(sizes[count], tube.enclosure.sizes)
    return count + 1


def mirrored(trace: Trace) -> Trace:
    """The trace for the other sign. Without a chain, one walk serves both."""
    moves = [move._replace(floor=move.opposite, opposite=move.floor) for move in trace.moves]
    return trace._replace(
        value=trace.opposite.item(-1), moves=moves, returns=trace.opposite, opposite=trace.returns
    )


def one_step(problem: Problem, system: SystemArrays, action: int, state: Floats) -> Trace:
    """Its second enclosure holds the successor of a state inside the region, however far out."""
    anywhere = np.full_like(system.max_distances, math.inf)
    stepped = problem._replace(start=state, actions=np.array([action]), radius=0.0)
    return walk(stepped, system._replace(episodes_end=True, max_distances=anywhere), NO_CHAIN, True)
