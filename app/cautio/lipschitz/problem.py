"""The question as kernels see it, and the names of methods and outcomes."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

import numpy as np

from cautio.assumptions.declared import Assumptions, Mode, OutputLimits
from cautio.data.fits import Planes
from cautio.data.sample import Sample
from cautio.data.tree import HIGH, LOW, Tree
from cautio.errors import UnboundedGrowthError
from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.deadlines import Deadline, deadline_in
from cautio.numerics.jit import inline, routine
from cautio.values import Method as Method

METHODS: tuple[Method, ...] = get_args(Method)
CGRL, TRUST_REGION, LAGRANGIAN, EXACT, CURVATURE, TIGHTEST = range(6)

Status = Literal["solved", "reduced_accuracy", "effort_limit", "size_limit", "time_limit"]
STATUSES: tuple[Status, ...] = get_args(Status)
# The last two never reach an answer: they are raised as errors.
SOLVED, REDUCED_ACCURACY, EFFORT_LIMIT, SIZE_LIMIT, TIME_LIMIT, CONTRADICTION, NO_ANSWER = range(7)

# Columns of `Problem.constants`. An ε is all that a first-order rule allows besides the distance.
# REPEATS is 0 if a disturbance can make two equal steps end differently.
L_F, EPS_F, L_R, EPS_R, REPEATS = range(5)

# Squares of distances, times weights, must stay finite.
_LARGEST_RADIUS = 1e100
# Work of a few hundredths of a second is finished however late it is, so small questions get
# answers.
BRIEF_WORK = 3e7


class Problem(NamedTuple):
    """Find a lower bound on Σ γ^t·sign·r_t. With sign = −1, its negative is an upper bound."""

    tree: Tree
    roots: Ints  # by action
    constants: Floats  # by action, rounding allowance included
    discount: float
    sign: float
    start: Floats
    actions: Ints
    deadline: Deadline
    radius: float  # of the initial state
    known: Floats  # by action, `KnownReward.matrix`; empty unless the reward is known
    region: Floats  # (LOW, HIGH) × coordinate
    planes: Planes  # over the tree

    def asking(
        self, start: Floats, actions: Ints, deadline: Deadline, discount: float = 1.0
    ) -> "Problem":
        """`start` is in scaled units."""
        return self._replace(
            discount=float(discount), start=start, actions=actions, deadline=deadline
        )


def pose(sample: Sample, assumptions: Assumptions) -> Problem:
    """A problem with no steps and no time, for `asking` to fill in."""
    d, (scale, region) = sample.dimension, assumptions.scope
    by_action = [assumptions.modes[action] for action in sample.actions]
    rows = {mode: _constants(sample, mode) for mode in set(by_action)}
    known = [mode.known.matrix(scale) for mode in by_action if mode.known]
    box = np.array(region or [[-math.inf] * d, [math.inf] * d]) / (scale or 1.0)
    return Problem(
        sample.tree,
        sample.roots,
        np.array([rows[mode] for mode in by_action], np.float64),
        1.0,
        1.0,
        np.zeros(d),
        np.empty(0, np.int64),
        deadline_in(0.0),
        float(assumptions.initial_radius),
        np.array(known).reshape(-1, d + 1, d + 1),
        box,
        sample.planes,
    )


def _constants(sample: Sample, mode: Mode) -> tuple[float, ...]:
    dynamics, reward, _, known = sample.with_rounding(mode._replace(coordinates=()))
    l_r, eps_r = reward.lipschitz, _allowance(reward)
    if known:
        # Only heuristics use this slope.
        sizes = np.append(sample.magnitudes[: sample.dimension], 1.0)
        l_r = 2 * math.hypot(*(np.abs(known.matrix(sample.scope.scale)) @ sizes)[:-1])
        eps_r = reward.disturbance
    return dynamics.lipschitz, _allowance(dynamics), l_r, eps_r, dynamics.disturbance == 0


def _allowance(assumed: OutputLimits) -> float:
    """A disturbance moved the logged step, and moves the future one."""
    total = assumed.tolerance + 2 * assumed.disturbance
    return math.nextafter(total, math.inf) if assumed.disturbance else total


def require_finite(sample: Sample, problem: Problem) -> None:
    """Refuse a problem whose balls could overflow."""
    taken = problem.constants.take(problem.actions, axis=0).tolist()
    extent = math.hypot(*problem.start.tolist()) + problem.radius + sample.state.magnitude
    extent += sample.successor.magnitude + max([row[EPS_F] for row in taken])
    slopes = [max(row[L_F], 1.0) for row in taken]
    digits = math.log10(1 + extent) + sum(map(math.log10, slopes))
    if len(problem.known):
        digits = 2 * digits + math.log10(1 + np.abs(problem.known).max())
    if digits > math.log10(_LARGEST_RADIUS):
        raise UnboundedGrowthError(
            f"With lipschitz.dynamics = {max(slopes)}, the uncertainty after "
            f"{len(taken)} steps can pass {_LARGEST_RADIUS}. Shorten the horizon.",
            field="lipschitz.dynamics",
        )


def levelled(problem: Problem, pick: Callable[..., Floats]) -> Problem:
    """With the same constants for every action: the largest of each, or the smallest."""
    picked = pick(problem.constants, axis=0, keepdims=True)
    return problem._replace(constants=picked.repeat(len(problem.constants), axis=0))


@routine
def varied(problem: Problem, actions: Ints, sign: float) -> Problem:
    return varied_until(problem, actions, sign, problem.deadline)


@routine
def varied_until(problem: Problem, actions: Ints, sign: float, deadline: Deadline) -> Problem:
    tree, roots, constants, discount, _, start, _, _, radius, known, region, planes = problem
    return Problem(
        tree,
        roots,
        constants,
        discount,
        sign,
        start,
        actions,
        deadline,
        radius,
        known,
        region,
        planes,
    )


@routine
def rerouted(problem: Problem, tree: Tree, roots: Ints) -> Problem:
    """The same question of other transitions."""
    _, _, constants, discount, sign, start, actions, deadline, radius, known, region, planes = (
        problem
    )
    none = Planes(planes.slots[:0], planes.numbers)
    return Problem(
        tree,
        roots,
        constants,
        discount,
        sign,
        start,
        actions,
        deadline,
        radius,
        known,
        region,
        none,
    )


@inline
def fixed_steps(problem: Problem) -> int:
    """1 if the initial state is a point, so that a solver has nothing to choose there."""
    return 0 if problem.radius > 0.0 else 1


@inline
def repeats_at(problem: Problem, t: int, later: int) -> bool:
    """Whether the rule between two steps applies to these."""
    is_same = problem.actions[t] == problem.actions[later]
    return bool(is_same and problem.constants[problem.actions[t], REPEATS] > 0.0)


@inline
def reward_of(problem: Problem, row: int) -> float:
    return float(problem.sign * problem.tree.table[row, -1])


@inline
def best_reward_in(problem: Problem, node: int) -> float:
    side = HIGH if problem.sign > 0 else LOW
    return float(problem.sign * problem.tree.boxes[node, side, -1])


@inline
def constant_at(problem: Problem, step: int, which: int) -> float:
    return float(problem.constants[problem.actions[step], which])
