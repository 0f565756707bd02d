"""Follow a sequence step by step: enclose the state, keep it near the data, and book rewards."""

import math
from typing import NamedTuple

import numpy as np

from cautio.lipschitz.chain import Chain
from cautio.lipschitz.problem import CONTRADICTION, SOLVED, TIME_LIMIT, Problem, varied
from cautio.numerics.arrays import Floats, copy_into
from cautio.numerics.deadlines import expired
from cautio.numerics.jit import kernel, routine
from cautio.reachability.enclosure import (
    Enclosure,
    ball,
    carry,
    extents_along,
    fresh,
    girth,
    is_within,
    principal_axes,
)
from cautio.reachability.ledger import Ledger, balance, blank_ledger, book, carried_over, closed
from cautio.reachability.model import Model, flattened, model_of, no_model
from cautio.reachability.nearness import is_near
from cautio.reachability.rewards import (
    CHAIN,
    RANGE,
    Floor,
    best_floor,
    better,
    flat_floor,
    reward_model,
)
from cautio.reachability.site import POOLED, WORK, site_at
from cautio.reachability.terms import CURVATURE, Terms, successor_outputs

_NO_PICKS, _NONE, _NO_PATH = np.empty((0, 3), np.int64), np.empty(0), np.empty((0, 0))
NO_CHAIN = Chain(
    0.0, _NO_PICKS, _NONE, _NO_PICKS, _NONE, _NONE, _NONE, 0.0, 0.0, 0.0, _NO_PATH, _NO_PATH
)


class Tube(NamedTuple):
    """A prefix of a sequence. Once it is not `is_inside`, only the range is known.

    That is when it may have left the region, or has taken a step too far from the data.
    """

    enclosure: Enclosure
    ledger: Ledger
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
    balances: Floats  # after each step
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
    return Tube(
        enclosure, blank_ledger(1, len(problem.start)), is_within(enclosure, problem.region)
    )


@routine
def _range_floor(terms: Terms, sign: float, may_have_ended: bool) -> Floor:
    level = terms.lowest if sign > 0 else -terms.highest
    return flat_floor(RANGE, min(level, 0.0) if may_have_ended and terms.episodes_end else level)


@routine
def advance(
    problem: Problem, terms: Terms, chain: Chain, tube: Tube, t: int, is_modelled: bool
) -> tuple[Tube, Move]:
    """Take step t. The chain may have no steps; unless `is_modelled`, it is all that is used."""
    action, enclosure, d = problem.actions[t], tube.enclosure, len(problem.start)
    limits, is_last = terms.limits[action], t + 1 == len(problem.actions)
    is_inside, cells, distance = tube.is_inside, 0, terms.max_distances[action]
    if is_inside and distance < math.inf:
        is_inside, cells = is_near(problem.tree, problem.roots[action], enclosure, distance)
    moves_on = is_inside and (terms.episodes_end or not is_last)
    has_ball = t + 1 < len(chain.picks)
    axes, reward, successor = np.empty((0, d)), no_model(), no_model()
    radius, following, work = enclosure.sizes[d], enclosure, 1000.0 + 200.0 * d * cells
    if is_inside and (is_modelled or (moves_on and not has_ball)):
        if radius > 0.0 and min(limits[d, CURVATURE], limits[d + 1, CURVATURE]) < math.inf:
            axes = principal_axes(enclosure)
        extents = extents_along(enclosure, axes)
        site = site_at(problem, action, limits, enclosure.centre, False)
        if moves_on:
            singles = site.rows[: min(site.tally[POOLED], d + 2)]
            successor = model_of(site, successor_outputs(d), singles, axes, extents)
        if is_modelled:
            reward = reward_model(problem, action, site, axes, extents)
        radius = extents[-1]
        work += 5000.0 + site.tally[WORK] + 8.0 * len(enclosure.carriers) * (d + 2) ** 3
    is_empty = reward.is_empty or successor.is_empty
    if moves_on:
        following, successor = _following(chain, enclosure, successor, t, has_ball)
    stays = is_inside and is_within(following, problem.region)
    is_counted = stays or (is_inside and not terms.episodes_end)

    ledger, kept = carried_over(tube.ledger, len(enclosure.carriers)), flat_floor(RANGE, 0.0)
    opposite = kept
    for side in range(2):
        sign = 1.0 - 2.0 * side
        floor = _range_floor(terms, sign, not is_inside)
        if is_counted and sign == problem.sign and t < len(chain.picks):
            floor = better(floor, flat_floor(CHAIN, chain.rewards[t]))
        if is_counted and is_modelled:
            signed = varied(problem, problem.actions, sign)
            floor = better(floor, best_floor(signed, action, enclosure, radius, reward))
        book(ledger, enclosure, side, problem.discount**t, floor.level, floor.slope)
        kept, opposite = (floor, opposite) if sign == problem.sign else (kept, floor)
    if len(successor.jacobian):
        ledger = carried_over(ledger, len(following.carriers))
    elif moves_on:
        ledger = closed(ledger, enclosure)
    is_too_far = tube.is_inside and not is_inside
    move = Move(axes, kept, reward, successor, is_counted, is_empty, work, opposite, is_too_far)
    return Tube(following, ledger, stays), move


@routine
def _following(
    chain: Chain, enclosure: Enclosure, model: Model, t: int, has_ball: bool
) -> tuple[Enclosure, Model]:
    """The smallest next enclosure: carried by the Jacobian, from the flat model, or the chain's."""
    following = enclosure
    if len(model.jacobian):
        following = carry(enclosure, model.jacobian, model.centre, model.error, model.flat_error)
        if not girth(following.sizes) < girth(model.flat_error):
            model = flattened(model)
    if len(model.centre) and len(model.jacobian) == 0:
        following = fresh(model.centre, model.flat_error)
    if has_ball:
        other = fresh(chain.centres[t + 1], chain.sizes[t + 1])
        if len(model.centre) == 0 or girth(other.sizes) < girth(following.sizes):
            return other, no_model()
    return following, model


@kernel
def walk(problem: Problem, terms: Terms, chain: Chain, is_modelled: bool) -> Trace:
    """When time runs out, the remaining steps use the chain alone."""
    horizon, d, side = len(problem.actions), len(problem.start), 0 if problem.sign > 0 else 1
    centres, sizes = np.empty((horizon + 1, d)), np.empty((horizon + 1, d + 1))
    tube, balances, status, work = first_tube(problem), np.empty(horizon), SOLVED, 0.0
    opposite, far = np.empty(horizon), -1
    moves = _no_moves(problem, terms, chain, tube)
    count = _note(tube, centres, sizes, 0)
    for t in range(horizon):
        was_inside = tube.is_inside
        tube, move = advance(problem, terms, chain, tube, t, is_modelled)
        balances[t], work = balance(tube.ledger, tube.enclosure, side), work + move.work
        opposite[t] = balance(tube.ledger, tube.enclosure, 1 - side)
        if is_modelled and status == SOLVED and expired(problem.deadline):
            status, is_modelled = TIME_LIMIT, False
        status = CONTRADICTION if move.is_empty else status
        if move.is_too_far:
            far = problem.actions[t]
        elif was_inside:
            moves.append(move)
            if t + 1 < horizon or terms.episodes_end:
                count = _note(tube, centres, sizes, count)
    return Trace(
        balances[-1], status, moves, centres[:count], sizes[:count], balances, opposite, work, far
    )


@routine
def _no_moves(problem: Problem, terms: Terms, chain: Chain, tube: Tube) -> list[Move]:
    return [advance(problem, terms, chain, tube, 0, False)[1] for _ in range(0)]


@routine
def _note(tube: Tube, centres: Floats, sizes: Floats, count: int) -> int:
    copy_into(centres[count], tube.enclosure.centre)
    copy_into(sizes[count], tube.enclosure.sizes)
    return count + 1


def mirrored(trace: Trace) -> Trace:
    """The trace for the other sign. Without a chain, one walk serves both."""
    moves = [move._replace(floor=move.opposite, opposite=move.floor) for move in trace.moves]
    return trace._replace(
        value=trace.opposite.item(-1), moves=moves, balances=trace.opposite, opposite=trace.balances
    )


def one_step(problem: Problem, terms: Terms, action: int, state: Floats) -> Trace:
    """Its second enclosure holds the successor of a state inside the region, however far out."""
    anywhere = np.full_like(terms.max_distances, math.inf)
    stepped = problem._replace(start=state, actions=np.array([action]), radius=0.0)
    return walk(stepped, terms._replace(episodes_end=True, max_distances=anywhere), NO_CHAIN, True)
