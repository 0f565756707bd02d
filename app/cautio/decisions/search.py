"""An anytime search for the sequences with the highest bounds."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from cautio.decisions.prefixes import (
    DEPTH,
    Pruning,
    empty_prefix,
    first_best,
    grow,
    spell,
    with_room_for,
)
from cautio.decisions.tails import Tails
from cautio.decisions.viterbi import best_chains
from cautio.lipschitz.exact import Effort
from cautio.lipschitz.problem import (
    BRIEF_WORK,
    CGRL,
    CONTRADICTION,
    EFFORT_LIMIT,
    L_F,
    L_R,
    SIZE_LIMIT,
    SOLVED,
    TIME_LIMIT,
    Problem,
    varied,
    varied_until,
)
from cautio.lipschitz.prove import prove
from cautio.lipschitz.result import Bound
from cautio.numerics.arrays import Floats, Ints, copy_into, with_room
from cautio.numerics.deadlines import Deadline, expired
from cautio.numerics.jit import inner, kernel, routine

# Columns of `Found.numbers`. VALUE is the proved bound, lower or upper; no more effort would
# raise it above LIMIT.
VALUE, LIMIT, TOLERANCE, STATUS = range(4)

# How many sequences that tie with the last ranked one are still looked for.
_MOST_TIES = 16
_MOST_SEEDS = 10
_MOST_NUMBERS = 8_000_000


class Search(NamedTuple):
    method: int
    sign: float  # −1 ranks by upper bound
    top: int
    floor: float  # sequences below this are of no interest
    effort: Effort  # for each sequence
    work: float  # for the whole search
    until: Deadline  # a deadline for the search alone
    seeding: Deadline  # and an earlier one for its starting points


class Found(NamedTuple):
    sequences: Ints
    numbers: Floats
    unexplored: float  # no other sequence's bound is above this
    status: int
    prefixes: int
    kept: list[Bound]  # the first with the highest value, so that it need not be proved again


class _Board(NamedTuple):
    """The sequences bounded so far, and what a further one has to beat."""

    sequences: Ints
    numbers: Floats
    size: int
    last: float  # the value in place `top`
    ties: int
    tolerance: float
    work: float


@kernel
def search(problem: Problem, wanted: Search, pruning: Pruning, viterbi: Tails) -> Found:
    """Start from CGRL's best, then descend from the open prefix with the highest limit."""
    horizon, actions = len(problem.actions), len(problem.roots)
    problem = varied(problem, np.zeros(horizon, np.int64), 1.0)
    is_viterbi = wanted.method == CGRL and wanted.sign > 0 and len(viterbi.costs) > 0
    for action in range(actions):
        for slope in (L_F, L_R):
            is_viterbi &= problem.constants[action, slope] == problem.constants[0, slope]
    seeds = wanted.top + _MOST_TIES if is_viterbi else min(wanted.top, _MOST_SEEDS)
    seeded = best_chains(
        varied_until(problem, problem.actions, 1.0, wanted.seeding), viterbi, seeds
    )
    board = _Board(np.empty((8, horizon), np.int64), np.empty((8, 4)), 0, -math.inf, 0, 0.0, 0.0)
    leaders, kept = [math.inf], _no_bounds(problem, wanted.effort)
    for j in range(len(seeded)):
        board = _enter(problem, wanted, board, leaders, kept, seeded[j])
        status = _stop(wanted, board)
        if status != SOLVED and (status != EFFORT_LIMIT or not is_viterbi):
            break
    seeded = seeded[: board.size]
    if is_viterbi and len(seeded) > 0:
        is_whole = len(seeded) == seeds or len(seeded) == float(actions) ** horizon
        unexplored = board.numbers[board.size - 1, VALUE]
        status = _stop(wanted, board)
        if status < CONTRADICTION:
            status = SOLVED if is_whole else TIME_LIMIT
        return _found(board, unexplored, status, 0, kept)

    prefixes, size, limits = empty_prefix(problem), 1, np.empty(actions)
    waiting, pruned, status = [(-math.inf, 0)], -math.inf, _stop(wanted, board)
    while len(waiting) > 0 and status == SOLVED and -waiting[0][0] >= _to_beat(wanted, board):
        negated, node = heapq.heappop(waiting)
        limit, work = -negated, 0.0
        spell(prefixes.links, node, problem.actions)
        while prefixes.links[node, DEPTH] < horizon and limit >= _to_beat(wanted, board):
            t, prefixes = prefixes.links[node, DEPTH], with_room_for(prefixes, size + actions)
            for action in range(actions):
                problem.actions[t] = action
                own, spent = grow(problem, pruning, prefixes, node, size + action)
                limits[action], work = min(own, limit), work + spent
            problem.actions[t] = best = first_best(limits, board.tolerance)
            for action in range(actions):
                if action != best:
                    heapq.heappush(waiting, (-limits[action], size + action))
            node, limit, size = size + best, limits[best], size + actions
            if (board.size > 0 or work > BRIEF_WORK) and expired(wanted.until):
                break
        board = _charged(board, work)
        is_open = prefixes.links[node, DEPTH] < horizon or limit < _to_beat(wanted, board)
        if is_open:
            pruned = max(pruned, limit)
        # A first descent that was cut short goes on with any actions, so that there is an answer.
        if board.size == 0 or not (is_open or _is_among(seeded, problem.actions)):
            board = _enter(problem, wanted, board, leaders, kept, problem.actions)
        status = _stop(wanted, board)
        if status == SOLVED and size * prefixes.dominance.shape[1] > _MOST_NUMBERS:
            status = SIZE_LIMIT
    unexplored = max(pruned, -waiting[0][0]) if len(waiting) > 0 else pruned
    if status < CONTRADICTION and unexplored < _to_beat(wanted, board):
        status = SOLVED
    return _found(board, unexplored, status, size - 1, kept)


@routine
def _no_bounds(problem: Problem, effort: Effort) -> list[Bound]:
    """numba can type an empty list only from an expression for its items."""
    return [prove(problem, CGRL, effort) for _ in range(0)]


@routine
def _charged(board: _Board, work: float) -> _Board:
    sequences, numbers, size, last, ties, tolerance, _ = board
    return _Board(sequences, numbers, size, last, ties, tolerance, board.work + work)


@routine
def _found(
    board: _Board, unexplored: float, status: int, prefixes: int, kept: list[Bound]
) -> Found:
    size = board.size
    return Found(board.sequences[:size], board.numbers[:size], unexplored, status, prefixes, kept)


@inner
def _to_beat(wanted: Search, board: _Board) -> float:
    if board.ties < _MOST_TIES:
        return max(wanted.floor, board.last - board.tolerance)
    return max(wanted.floor, board.last + board.tolerance)


@inner
def _stop(wanted: Search, board: _Board) -> int:
    """Why the search must end now, or SOLVED if it need not."""
    if board.size == 0:
        return SOLVED
    if board.numbers[board.size - 1, STATUS] >= CONTRADICTION:
        return int(board.numbers[board.size - 1, STATUS])
    if expired(wanted.until):
        return TIME_LIMIT
    # A ranking that is not yet full may take more work, and one of all pairs whatever it needs.
    is_filling = board.size < wanted.top
    if is_filling and (board.work < 2.0 * wanted.work or board.sequences.shape[1] <= 2):
        return SOLVED
    return EFFORT_LIMIT if board.work >= wanted.work else SOLVED


@inner
def _is_among(sequences: Ints, actions: Ints) -> bool:
    for j in range(len(sequences)):
        same = True
        for t in range(len(actions)):
            same = same and sequences[j, t] == actions[t]
        if same:
            return True
    return False


@routine
def _enter(
    problem: Problem,
    wanted: Search,
    board: _Board,
    leaders: list[float],
    kept: list[Bound],
    actions: Ints,
) -> _Board:
    """Bound a sequence. `leaders` is a heap of the `top` best values, and one inf."""
    floor = _to_beat(wanted, board) if wanted.sign > 0 else -math.inf
    effort = Effort(
        wanted.effort.work, wanted.effort.cuts, wanted.effort.gap, floor, wanted.effort.balls
    )
    bound = prove(varied(problem, actions, wanted.sign), wanted.method, effort)
    value, tolerance, row = wanted.sign * bound.value, bound.chain.tolerance, board.size
    sequences, numbers = with_room(board.sequences, row + 1), with_room(board.numbers, row + 1)
    copy_into(sequences[row], actions)
    numbers[row, VALUE], numbers[row, LIMIT] = value, bound.limit if wanted.sign > 0 else value
    numbers[row, TOLERANCE], numbers[row, STATUS] = tolerance, bound.status

    # numba's `clear` would leak the arrays of the bound that it drops.
    if len(kept) == 0:
        kept.append(bound)
    elif value > wanted.sign * kept[0].value:
        kept[0] = bound
    heapq.heappush(leaders, value)
    if len(leaders) > wanted.top + 1:
        heapq.heappop(leaders)
    last = leaders[0] if len(leaders) > wanted.top else -math.inf
    ties = board.ties + (abs(value - last) <= tolerance) if last <= board.last + tolerance else 0
    tolerance = min(tolerance, board.tolerance) if row > 0 else tolerance
    return _Board(
        sequences,
        numbers,
        row + 1,
        last,
        ties,
        tolerance,
        board.work + bound.work + bound.chain.work,
    )
