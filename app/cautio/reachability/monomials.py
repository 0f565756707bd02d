"""The terms of a Taylor polynomial, and what declared limits say of each."""

import math
from collections import Counter
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from cautio.assumptions.taylor import Smoothness
from cautio.numerics.arrays import Floats, Ints


class Monomials(NamedTuple):
    """By degree. Each is an earlier one, its parent, times a variable."""

    factors: list[tuple[int, ...]]
    tree: Ints  # term × (parent, variable)


class Expansion(NamedTuple):
    """One output's polynomial: the terms with unknown coefficients, and its remainder."""

    unknown: Ints
    priors: Floats  # a limit on each of those coefficients, or inf
    remainder: Floats  # for every term: the limit on its derivative, over its factorials


@lru_cache(32)
def monomials(variables: int, order: int) -> Monomials:
    factors = [
        own
        for degree in range(order + 1)
        for own in combinations_with_replacement(range(variables), degree)
    ]
    places = {own: t for t, own in enumerate(factors)}
    return Monomials(factors, np.array([(places[own[:-1]], (0, *own)[-1]) for own in factors]))


def expansion(smoothness: Smoothness, terms: Monomials) -> Expansion:
    """A derivative that is 0 throughout takes all of its own derivatives with it."""
    limits = dict(smoothness.entries)
    vanished = [
        Counter(by) for by, limit in limits.items() if not limit and len(by) < smoothness.order
    ]
    unknown, priors, remainder = [], [], np.zeros(len(terms.factors))
    for t, own in enumerate(terms.factors):
        if len(own) > smoothness.order or any(Counter(own) >= zero for zero in vanished):
            continue
        limit = limits.get(own, smoothness.others if len(own) == smoothness.order else math.inf)
        if limit:
            # Rounded up by more than a checker's own allowance for π.
            limit *= (1 + 2.0**-50) / math.prod(map(math.factorial, Counter(own).values()))
        if len(own) == smoothness.order:
            remainder[t] = limit
        else:
            unknown.append(t)
            priors.append(limit)
    return Expansion(np.array(unknown, np.int64), np.array(priors), remainder)
