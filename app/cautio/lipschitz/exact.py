"""The exact worst case (the paper's problem P_T), by branch and bound from the Lagrangian."""

import heapq
import math
from typing import NamedTuple

from cautio.data.tree import HIGH, LOW
from cautio.lipschitz.branching import Split, choose_split
from cautio.lipschitz.leaf import WEIGHT, Cuts, centres_of, proved_value
from cautio.lipschitz.problem import (
    CONTRADICTION,
    EFFORT_LIMIT,
    REDUCED_ACCURACY,
    SIZE_LIMIT,
    SOLVED,
    TIME_LIMIT,
    Problem,
)
from cautio.lipschitz.relaxation import Goal, Relaxed, nearly_binding, no_pull, relax
from cautio.lipschitz.result import (
    CHILD,
    FIRST_CUT,
    PARENT,
    SPLIT_AT,
    SPLIT_AXIS,
    SPLIT_STEP,
    STOP_CUT,
    VALUE,
    Bound,
    ProofTree,
    Witness,
    no_tree,
)
from cautio.lipschitz.witness import descend, realise
from cautio.numerics.arrays import Floats, copy_into, with_room
from cautio.numerics.deadlines import expired
from cautio.numerics.jit import inner, routine

# The rules between steps fill in the solver's band, which pays only in small programs.
_MOST_VARIABLES_WITH_REPEATS = 64
# The search aims inside the tolerance, so that two closed brackets can be compared within it.
_AIM = 0.25
_RUNNING = -1


class Effort(NamedTuple):
    """When to stop short of closing the bracket."""

    work: float  # counted by the solver, not timed, so that answers repeat; < 0 for the root alone
    cuts: int  # in all leaves together, which sets the size of the certificate
    gap: float  # a bracket this narrow counts as closed
    floor: float  # the caller has no use for a sequence whose witness is below this
    balls: float  # in all, for the chain that a solver starts from, which need not be the best


@routine
def branch_and_bound(problem: Problem, first: Bound, root: Relaxed, effort: Effort) -> Bound:
    """Raise the Lagrangian bound `first` by always splitting the lowest leaf."""
    chain, whole = first.chain, first.tree.box
    closed = max(_AIM * chain.tolerance, effort.gap)
    repeats = len(whole) * (len(problem.start) + 2) <= _MOST_VARIABLES_WITH_REPEATS
    witness, work = realise(problem, root.path.states)
    work += root.work
    split = choose_split(problem, whole, root, repeats)
    tree = _with_node(no_tree(whole), 0, 0, root.value, nearly_binding(root, True), split)
    leaves, count, cited = [(root.value, 0)], 1, _cited(tree, 0)
    latest, next_descent = root, 1

    while True:
        value, node = leaves[0]
        if witness.value - max(value, chain.value) <= closed:
            status = SOLVED
        elif expired(problem.deadline):
            status = TIME_LIMIT
        elif (
            witness.value < effort.floor
            or (work >= effort.work and next_descent > 1)
            or effort.work < 0
        ):
            status = EFFORT_LIMIT
        elif cited >= effort.cuts:
            status = SIZE_LIMIT
        elif tree.links[node, SPLIT_STEP] < 0 or value > chain.value + 3.0 * chain.doubt:
            status = REDUCED_ACCURACY
        else:
            status = _RUNNING
        if status != _RUNNING:
            break
        if count >= next_descent:
            targets, spent = descend(problem, whole, latest, closed, count)
            witness, work = _improved(problem, witness, targets, work + spent)
            next_descent = 4 * count + 12
            continue

        heapq.heappop(leaves)
        tree.links[node, CHILD], cited = count, cited - _cited(tree, node)
        lowest = math.inf
        for child in range(count, count + 2):
            goal = Goal(chain.tolerance, witness.value, repeats)
            tree, relaxed, split = _with_child(problem, tree, node, child, goal)
            heapq.heappush(leaves, (tree.numbers[child, VALUE], child))
            work, cited = work + relaxed.work, cited + _cited(tree, child)
            if relaxed.estimate + 0.5 * split.loss < witness.value - 0.1 * closed:
                witness, work = _improved(problem, witness, relaxed.path.states, work)
            if relaxed.estimate < lowest:
                latest, lowest = relaxed, relaxed.estimate
        count += 2

    if witness.value == math.inf:
        # With tolerances, a trajectory on the edge of the rules can reach a dead end.
        witness, work = _improved(problem, witness, centres_of(whole), work)
    if status != EFFORT_LIMIT and witness.value - max(value, chain.value) <= chain.tolerance:
        status = SOLVED
    tree = ProofTree(whole, tree.links[:count], tree.numbers[:count], tree.cuts)
    if _is_empty(problem, tree):
        status = CONTRADICTION
    if value <= first.value:
        value, tree = first.value, first.tree
    limit = min(max(witness.value, value), chain.value + 2.0 * chain.doubt + chain.tolerance)
    return Bound(value, limit, status, chain, tree, witness, work, first.is_settled)


@routine
def _improved(
    problem: Problem, witness: Witness, targets: Floats, work: float
) -> tuple[Witness, float]:
    found, spent = realise(problem, targets)
    return (found if found.value < witness.value else witness), work + spent


@routine
def _with_child(
    problem: Problem, tree: ProofTree, parent: int, child: int, goal: Goal
) -> tuple[ProofTree, Relaxed, Split]:
    """Solve half of a leaf. If the solver falters, the leaf's own cuts still hold there."""
    box, inherited = _child_box(tree, parent, child), cuts_of(tree, parent)
    relaxed = relax(problem, box, inherited.rules, goal, no_pull())
    split = choose_split(problem, box, relaxed, goal.repeats)
    value, cuts = relaxed.value, nearly_binding(relaxed, True)
    if value < tree.numbers[parent, VALUE]:
        kept = proved_value(problem, box, inherited, True)
        if kept > value:
            value, cuts = kept, inherited
    return _with_node(tree, child, parent, value, cuts, split), relaxed, split


@routine
def _with_node(
    tree: ProofTree, node: int, parent: int, value: float, cuts: Cuts, split: Split
) -> ProofTree:
    first = tree.links[node - 1, STOP_CUT] if node > 0 else 0
    stop = first + len(cuts.rules)
    pool = Cuts(with_room(tree.cuts.rules, stop), with_room(tree.cuts.numbers, stop))
    for j in range(len(cuts.rules)):
        copy_into(pool.rules[first + j], cuts.rules[j])
        copy_into(pool.numbers[first + j], cuts.numbers[j])
    links, numbers = with_room(tree.links, node + 1), with_room(tree.numbers, node + 1)
    links[node, PARENT], links[node, CHILD] = parent, 0
    links[node, SPLIT_STEP], links[node, SPLIT_AXIS] = split.step, split.axis
    links[node, FIRST_CUT], links[node, STOP_CUT] = first, stop
    numbers[node, VALUE], numbers[node, SPLIT_AT] = value, split.at
    return ProofTree(tree.box, links, numbers, pool)


@routine
def cuts_of(tree: ProofTree, node: int) -> Cuts:
    first, stop = tree.links[node, FIRST_CUT], tree.links[node, STOP_CUT]
    return Cuts(tree.cuts.rules[first:stop], tree.cuts.numbers[first:stop])


@inner
def _cited(tree: ProofTree, node: int) -> int:
    count = 0
    for j in range(tree.links[node, FIRST_CUT], tree.links[node, STOP_CUT]):
        count += tree.cuts.numbers[j, WEIGHT] > 0.0
    return count


@routine
def _child_box(tree: ProofTree, parent: int, child: int) -> Floats:
    box, links = tree.box.copy(), tree.links
    while child > 0:
        t, i = links[parent, SPLIT_STEP], links[parent, SPLIT_AXIS]
        if child == links[parent, CHILD]:
            box[t, HIGH, i] = min(box[t, HIGH, i], tree.numbers[parent, SPLIT_AT])
        else:
            box[t, LOW, i] = max(box[t, LOW, i], tree.numbers[parent, SPLIT_AT])
        child, parent = parent, links[parent, PARENT]
    return box


@routine
def _is_empty(problem: Problem, tree: ProofTree) -> bool:
    """Whether every leaf's cuts prove that no trajectory passes through it."""
    for node in range(len(tree.links)):
        if tree.links[node, CHILD] == 0:
            box = _child_box(tree, tree.links[node, PARENT], node)
            if not proved_value(problem, box, cuts_of(tree, node), False) > 0.0:
                return False
    return True
