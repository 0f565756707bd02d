"""What every method returns."""

from typing import NamedTuple

import numpy as np

from cautio.lipschitz.chain import Chain
from cautio.lipschitz.leaf import Cuts
from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.jit import routine

# Columns of `ProofTree.links`. CHILD is the lower half of a split, with the upper half after it,
# or 0 for a leaf. A leaf's cuts are the rows FIRST_CUT to STOP_CUT.
PARENT, CHILD, SPLIT_STEP, SPLIT_AXIS, FIRST_CUT, STOP_CUT = range(6)
# Columns of `ProofTree.numbers`.
VALUE, SPLIT_AT = range(2)


class ProofTree(NamedTuple):
    """A box split into leaves, each with cuts. The Lagrangian's tree is a single leaf."""

    box: Floats
    links: Ints
    numbers: Floats
    cuts: Cuts


class Witness(NamedTuple):
    """A trajectory that breaks no rule by more than `slack`. Its value is inf if none was found."""

    value: float
    states: Floats
    rewards: Floats
    slack: float


class Bound(NamedTuple):
    value: float  # proved by the tree if it has nodes, otherwise by the chain
    limit: float  # no more effort would take this method above it
    status: int
    chain: Chain
    tree: ProofTree
    witness: Witness
    work: float  # beyond that of the chain
    is_settled: bool  # False if another solver might do better on the Lagrangian


@routine
def no_tree(box: Floats) -> ProofTree:
    cuts = Cuts(np.empty((0, 3), np.int64), np.empty((0, 2)))
    return ProofTree(box, np.empty((0, 6), np.int64), np.empty((0, 2)), cuts)


@routine
def no_witness() -> Witness:
    return Witness(np.inf, np.empty((0, 0)), np.empty(0), 0.0)
