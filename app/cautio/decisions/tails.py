"""What the remaining steps can be worth from any state, whichever actions they take.

Both tables are CGRL's recursion run backwards over all actions at once. The cautious one is
Viterbi's; the hopeful one is a ceiling on the true return.
"""

import math
from typing import NamedTuple

import numpy as np

from cautio.data.tree import START, STOP, Tree
from cautio.lipschitz.cgrl import sensitivities
from cautio.lipschitz.cones import Cones, cones_over, lowest
from cautio.lipschitz.problem import EPS_F, EPS_R, Problem, levelled
from cautio.numerics.arrays import Floats, Ints, copy_into
from cautio.numerics.deadlines import overdue
from cautio.numerics.jit import kernel, routine

HOPEFUL, CAUTIOUS = 1.0, -1.0


class Tails(NamedTuple):
    """From x at step t, an action is worth outlook·min_k (costs[t, k] + slopes[t]·‖x − x_k‖).

    A table with no steps says nothing. Its tree may hold only some of the transitions. The slopes
    are those of the steepest action, so Viterbi's table is exact only if all actions share them.
    """

    tree: Tree
    roots: Ints
    costs: Floats
    floors: Floats
    slopes: Floats
    gentlest: Floats  # the least that the slopes can be


def no_tails(problem: Problem) -> Tails:
    slopes, gentlest = (sensitivities(levelled(problem, pick)) for pick in (np.max, np.min))
    return Tails(problem.tree, problem.roots, np.empty((0, 0)), np.empty((0, 0)), slopes, gentlest)


@routine
def cones_of(tails: Tails, t: int) -> Cones:
    return Cones(tails.tree, tails.costs[t], tails.floors[t], tails.slopes[t])


@kernel
def tabulate(problem: Problem, tree: Tree, roots: Ints, blank: Tails, outlook: float) -> Tails:
    """The table over the transitions of `tree`. It is `blank` if time ran out."""
    horizon, d, table = len(problem.actions), len(problem.start), tree.table
    costs, floors = np.empty((horizon, len(table))), np.empty((horizon, len(tree.nodes)))
    tails = Tails(tree, roots, costs, floors, blank.slopes, blank.gentlest)
    # In many dimensions each row is compared with nearly all others.
    period = 1 + 256 // d
    for t in range(horizon - 1, -1, -1):
        later, weight = cones_of(tails, min(t + 1, horizon - 1)), problem.discount**t
        for action in range(len(roots)):
            noise = weight * problem.constants[action, EPS_R]
            noise += tails.slopes[t + 1] * problem.constants[action, EPS_F]
            for row in range(tree.nodes[roots[action], START], tree.nodes[roots[action], STOP]):
                best = -math.inf if t + 1 < horizon else 0.0
                for root in roots[: len(roots) if t + 1 < horizon else 0]:
                    point = table[row, d : 2 * d]
                    # An action is passed over as soon as it is known not to be the best.
                    ceiling = math.inf if outlook == HOPEFUL else -best
                    enough = best if outlook == HOPEFUL else -math.inf
                    best = max(
                        best, outlook * lowest(later, root, point, point, ceiling, enough)[0]
                    )
                costs[t, row] = outlook * (weight * table[row, -1] + best) + noise
                if row % period == 0 and overdue(problem.deadline):
                    return blank
        copy_into(floors[t], cones_over(tree, costs[t], 0.0).floors)
    return tails
