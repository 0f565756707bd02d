"""The Lagrangian bound (Definition 7) at any horizon: the relaxation over the whole space."""

import math

import numpy as np

from cautio.lipschitz.chain import Chain
from cautio.lipschitz.leaf import proved_value
from cautio.lipschitz.problem import CONTRADICTION, REDUCED_ACCURACY, SOLVED, TIME_LIMIT, Problem
from cautio.lipschitz.relaxation import Relaxed, nearly_binding
from cautio.lipschitz.result import STOP_CUT, VALUE, Bound, ProofTree, no_tree, no_witness
from cautio.numerics.arrays import Floats
from cautio.numerics.deadlines import expired
from cautio.numerics.jit import kernel

# Horizon × (dimension + 2)² at which one step of the solver takes a noticeable part of a second.
_LARGEST_PROGRAM = 350_000


@kernel
def needs_solver(chain: Chain) -> bool:
    """False when the states are so well known that the chain is already the exact value."""
    return 2.0 * chain.doubt > chain.tolerance


@kernel
def fits_solver(problem: Problem) -> bool:
    return len(problem.actions) * (len(problem.start) + 2) ** 2 <= _LARGEST_PROGRAM


@kernel
def lagrangian(problem: Problem, chain: Chain, box: Floats, root: Relaxed) -> Bound:
    """The better of the trust-region chain and what a solver's weights prove."""
    value, tree = chain.value, no_tree(box)
    if root.value > value:
        links, numbers = np.zeros((1, 6), np.int64), np.zeros((1, 2))
        cuts = nearly_binding(root, True)
        links[0, STOP_CUT], numbers[0, VALUE] = len(cuts.rules), root.value
        value, tree = root.value, ProofTree(box, links, numbers, cuts)
    limit = min(max(root.estimate, value), chain.value + 2.0 * chain.doubt + chain.tolerance)
    if proved_value(problem, box, root.cuts, False) > 0.0:
        status, limit = CONTRADICTION, math.inf
    elif root.estimate - value <= chain.tolerance:
        status = SOLVED
    else:
        status = TIME_LIMIT if expired(problem.deadline) else REDUCED_ACCURACY
    return Bound(value, limit, status, chain, tree, no_witness(), root.work, status == SOLVED)
