"""Bound one sequence by any method, under everything that is assumed."""

import math
from dataclasses import dataclass

import numpy as np

from cautio.errors import ContradictionError
from cautio.lipschitz.exact import Effort
from cautio.lipschitz.leaf import Cuts
from cautio.lipschitz.methods import ORDINARY_EFFORT, Solver, bound, raise_failure
from cautio.lipschitz.problem import (
    CGRL,
    CONTRADICTION,
    CURVATURE,
    EXACT,
    LAGRANGIAN,
    SOLVED,
    TIGHTEST,
    TIME_LIMIT,
    TRUST_REGION,
    Problem,
)
from cautio.lipschitz.result import Bound, ProofTree, Witness
from cautio.numerics.arrays import ROUNDOFF
from cautio.reachability.curvature.arrays import CURVATURE as BEND
from cautio.reachability.curvature.arrays import SystemArrays
from cautio.reachability.curvature.dominance import first_order_limit
from cautio.reachability.curvature.rewards import CHAIN, RANGE
from cautio.reachability.curvature.tube import NO_CHAIN, Trace, mirrored, walk

# An interval that is this narrow, for its size, is all rounding.
_EXACT_WIDTH = 1e-11

_NONE = np.empty(0)
_NO_TREE = ProofTree(_NONE, NO_CHAIN.picks, _NONE, Cuts(NO_CHAIN.picks, _NONE))
_NO_BOUND = Bound(
    0.0, 0.0, SOLVED, NO_CHAIN, _NO_TREE, Witness(math.inf, _NONE, _NONE, 0.0), 0.0, True
)


@dataclass(slots=True)
class Guarantee:
    """`first_order` is the whole proof unless there is a trace.

    With a trace, a tree in `first_order` stands in for the rewards of the steps that it covers.
    """

    value: float  # −inf if the state may leave the region, and there is no range
    limit: float  # no more effort would take this method above it
    status: int
    method: int  # whose proof it is
    first_order: Bound
    trace: Trace | None = None
    witness: Witness | None = None
    work: float = 0.0

    @property
    def on_range(self) -> list[int]:
        """The steps whose reward nothing limits better than the declared range."""
        if self.trace is None:
            return []
        tree, moves = self.first_order.tree, self.trace.moves
        steps = range(len(tree.box) if len(tree.links) else 0, len(self.trace.returns))
        return [t for t in steps if t >= len(moves) or moves[t].floor.source == RANGE]

    @property
    def tolerance(self) -> float:
        """Differences below this are ties. A first-order tolerance would be far too wide."""
        if self.trace is None:
            return self.first_order.chain.tolerance
        return 1e-9 * abs(self.value) if self.value > -math.inf else 0.0


def guarantee(
    problem: Problem,
    system: SystemArrays | None,
    method: int,
    effort: Effort = ORDINARY_EFFORT,
    solver: Solver = "auto",
    opposite: Guarantee | None = None,
) -> Guarantee:
    """`system` is None when the first-order rules are all that is assumed.

    `opposite`, the answer for the other sign, may spare some work.
    """
    if system is None:
        method = min(method, EXACT)
        return from_first_order(bound(problem, method, effort, solver), method)
    name = named_method(system, method)
    if method >= CURVATURE:
        if (
            opposite
            and opposite.trace
            and opposite.first_order is _NO_BOUND
            and opposite.trace.status == SOLVED
        ):
            alone = _traced(mirrored(opposite.trace), _NO_BOUND, name)
        else:
            alone = _walked(problem, system, _NO_BOUND, name, True)
        gain = _first_order_gain(problem, alone)
        if gain <= 0 or (method == CURVATURE and gain < math.inf):
            return alone
    chained = bound(problem, CGRL if method == CGRL else TRUST_REGION)
    found = _walked(
        problem, system, chained, name if method == CURVATURE else min(method, EXACT), False
    )
    if method < CURVATURE:
        return _with_tree(problem, system, found, effort, solver) if method >= LAGRANGIAN else found
    modelled = (
        _higher(_walked(problem, system, chained, name, True), alone) if gain == math.inf else alone
    )
    if method == TIGHTEST:
        effort = effort._replace(floor=max(effort.floor, modelled.value))
        found = _with_tree(problem, system, found, effort, solver)
    return _higher(modelled, found)


def _first_order_gain(problem: Problem, found: Guarantee) -> float:
    """The most that a first-order tree can add, or infinity if a chain can add to some step."""
    if found.trace is None or found.status != SOLVED:
        return math.inf
    if found.value + found.trace.opposite[-1] > -_EXACT_WIDTH * np.abs(found.trace.returns).max():
        return 0.0
    moves, horizon = found.trace.moves, len(problem.actions)
    floors = np.array([move.floor.least for move in moves if move.is_counted])
    centres, radii = found.trace.centres, found.trace.sizes[:, -1].copy()
    return first_order_limit(problem, centres[:horizon], radii, floors)


def named_method(system: SystemArrays | None, method: int) -> int:
    """The tightest goes by the name of the strongest method that the assumptions allow."""
    if method < TIGHTEST:
        return method
    return CURVATURE if system and system.limits[:, :, BEND].min() < math.inf else EXACT


def from_first_order(found: Bound, method: int) -> Guarantee:
    witness = found.witness if found.witness.value < math.inf else None
    work = found.work + found.chain.work
    return Guarantee(found.value, found.limit, found.status, method, found, None, witness, work)


def _walked(
    problem: Problem, system: SystemArrays, chained: Bound, method: int, is_modelled: bool
) -> Guarantee:
    return _traced(walk(problem, system, chained.chain, is_modelled), chained, method)


def _traced(trace: Trace, chained: Bound, method: int) -> Guarantee:
    if trace.status == CONTRADICTION:
        raise no_system_fits()
    raise_failure(trace.status)
    work = trace.work + chained.chain.work
    status = max(trace.status, chained.status)
    return Guarantee(trace.value, trace.value, status, method, chained, trace, None, work)


def no_system_fits() -> ContradictionError:
    return ContradictionError(
        "No system fits the data and the assumptions: near a state that these actions reach, the "
        "transitions agree in small groups but not all at once. Raise curvature, tolerance or "
        "disturbance.",
        field="curvature",
    )


def _higher(modelled: Guarantee, other: Guarantee) -> Guarantee:
    if modelled.value == other.value == -math.inf:
        # Of two failures, the one that gets further names the step.
        return max(modelled, other, key=lambda found: len(found.trace.moves) if found.trace else 0)
    # A witness is worth a last digit.
    lead = 1e-13 * abs(other.value) if other.witness else 0.0
    best = other if other.value + lead > modelled.value else modelled
    best.limit, best.work = max(modelled.limit, other.limit), modelled.work + other.work
    # An unfinished loser leaves the winner unfinished only if it could still overtake.
    loser = modelled if best is other else other
    if best.status == SOLVED and (loser.limit > best.value or loser.status == TIME_LIMIT):
        best.status = loser.status
    return best


def _with_tree(
    problem: Problem, system: SystemArrays, found: Guarantee, effort: Effort, solver: Solver
) -> Guarantee:
    """Solve up to the last step whose reward the chain bounds better than the range does."""
    if found.trace is None or found.value == -math.inf:
        return found
    moves, returns = found.trace.moves, found.trace.returns.tolist()
    steps = max((t + 1 for t, move in enumerate(moves) if move.floor.source == CHAIN), default=0)
    if steps == 0:
        return found
    tail = returns[-1] - returns[steps - 1]
    effort = effort._replace(floor=effort.floor - tail, balls=math.inf)
    head = bound(problem._replace(actions=problem.actions[:steps]), found.method, effort, solver)
    if steps < len(returns):
        # Three sums of these round, each by a roundoff of at most their total.
        tail -= 16 * ROUNDOFF * (abs(returns[-1]) + abs(returns[steps - 1]) + abs(head.value))
    if len(head.tree.links) and head.value + tail > found.value:
        # The trust region's first steps do not depend on its later ones, so the balls agree.
        found.value = head.value + tail
        found.first_order = found.first_order._replace(tree=head.tree)
    found.limit = max(found.value, head.limit + tail)
    found.status, found.work = head.status, found.work + head.work + head.chain.work
    lowest = system.lowest if problem.sign > 0 else -system.highest
    if len(head.witness.rewards) == len(returns) and head.witness.rewards.min() >= lowest:
        found.witness = head.witness
    return found
