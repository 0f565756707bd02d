"""The question as kernels see it, and the names of methods and outcomes."""

import math
from typing import Literal, NamedTuple, get_args

import numpy as np

from cautio.compiled import Floats, Ints
from cautio.errors import UnboundedGrowthError
from cautio.jit import inline, routine
from cautio.transitions.sample import Assumptions, Sample
from cautio.transitions.tree import HIGH, LOW, Tree

Method = Literal["cgrl", "trust-region", "lagrangian", "exact"]
METHODS: tuple[Method, ...] = get_args(Method)
CGRL, TRUST_REGION, LAGRANGIAN, EXACT = range(4)

Status = Literal["solved", "reduced_accuracy", "effort_limit", "size_limit", "time_limit"]
STATUSES: tuple[Status, ...] = get_args(Status)
# The last two never reach an answer: they are raised as errors.
SOLVED, REDUCED_ACCURACY, EFFORT_LIMIT, SIZE_LIMIT, TIME_LIMIT, CONTRADICTION, NO_ANSWER = range(7)

# Columns of `Problem.constants`.
L_F, EPS_F, L_R, EPS_R = range(4)

# Squares of distances, times weights, must stay finite.
_LARGEST_RADIUS = 1e100


class Problem(NamedTuple):
    """Find a lower bound on Σ γ^t·sign·r_t. With sign = −1, its negative is an upper bound."""

    tree: Tree
    roots: Ints  # by action
    constants: Floats  # by action, rounding allowance included
    discount: float
    sign: float
    start: Floats
    actions: Ints
    deadline: Floats


def pose(
    sample: Sample,
    assumptions: Assumptions,
    start: Floats,
    actions: Ints,
    *,
    discount: float,
    deadline: Floats,
) -> Problem:
    dynamics, reward = sample.with_rounding(assumptions)
    extent = math.hypot(*start) + sample.state.magnitude + sample.successor.magnitude
    growth = len(actions) * math.log(max(dynamics.lipschitz, 1.0))
    if math.log(1 + extent + dynamics.tolerance) + growth > math.log(_LARGEST_RADIUS):
        raise UnboundedGrowthError(
            f"With lipschitz.dynamics = {dynamics.lipschitz}, the uncertainty after "
            f"{len(actions)} steps can pass {_LARGEST_RADIUS}. Shorten the horizon.",
            field="lipschitz.dynamics",
        )
    constants = np.array([(*dynamics, *reward)] * len(sample.actions), np.float64)
    return Problem(
        sample.tree, sample.roots, constants, float(discount), 1.0, start, actions, deadline
    )


@routine
def varied(problem: Problem, actions: Ints, sign: float) -> Problem:
    tree, roots, constants, discount, _, start, _, deadline = problem
    return Problem(tree, roots, constants, discount, sign, start, actions, deadline)


@routine
def hurried(problem: Problem, deadline: Floats) -> Problem:
    tree, roots, constants, discount, sign, start, actions, _ = problem
    return Problem(tree, roots, constants, discount, sign, start, actions, deadline)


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
