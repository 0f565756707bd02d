"""Follow the tubes of all sequences at once, sharing their prefixes. Many make it a beam search."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, product
from typing import NamedTuple

from cautio.assumptions.declared import Action
from cautio.decisions.ranking import Entry, Ranking
from cautio.lipschitz.problem import EFFORT_LIMIT, SOLVED, TIME_LIMIT
from cautio.numerics.deadlines import Deadline, seconds_left
from cautio.reachability.policies import Fixed
from cautio.reachability.tube import Node, Side, Tubes

# Steps of tubes that a search takes unless it has a time limit, and for each second if it has.
USUAL_STEPS, STEPS_A_SECOND = 3300, 1000
# Bounds that are this close, for their size, are ties.
_TIE = 1e-9


class Leaf(NamedTuple):
    """Every sequence that starts with `codes` has these bounds."""

    codes: tuple[int, ...]
    node: Node
    lower: Side
    upper: float


@dataclass
class Sweep:
    labels: list[Action]
    horizon: int
    leaves: list[Leaf] = field(default_factory=list)
    dropped: list[Leaf] = field(default_factory=list)  # prefixes that were not followed
    status: int = SOLVED
    prefixes: int = 0

    def completions(self, leaf: Leaf) -> Iterator[list[int]]:
        rests = product(range(len(self.labels)), repeat=self.horizon - len(leaf.codes))
        return ([*leaf.codes, *rest] for rest in rests)

    def ranking(self, top: int, sign: float) -> Ranking:
        """By lower bound, or by upper with the sign −1. One more than `top` shows the gap."""

        def value(leaf: Leaf) -> float:
            return leaf.lower.value if sign > 0 else leaf.upper

        leaves, entries = [own for own in self.leaves if math.isfinite(value(own))], list[Entry]()
        unexplored = max((own.upper for own in self.dropped), default=-math.inf)
        for leaf in sorted(leaves, key=lambda own: (-value(own), own.codes)):
            found, tolerance = value(leaf), _TIE * abs(value(leaf))
            room = top + 1 - len(entries) if len(leaf.codes) < self.horizon else 1
            for codes in islice(self.completions(leaf), max(room, 2 if len(entries) <= top else 1)):
                entries.append(
                    Entry(codes, found, found, tolerance, SOLVED, None, leaf.lower.on_range)
                )
        if sign < 0 and len(leaves) < len(self.leaves):
            unexplored = math.inf
        return Ranking(entries, unexplored, self.status, self.prefixes)

    @cached_property
    def _by_codes(self) -> dict[tuple[int, ...], Leaf]:
        return {leaf.codes: leaf for leaf in self.leaves}

    def leaf_of(self, codes: list[int]) -> Leaf:
        prefixes = (tuple(codes[:length]) for length in range(len(codes), 0, -1))
        return next(filter(None, map(self._by_codes.get, prefixes)))

    def spelt(self, codes: list[int]) -> list[Action]:
        return [self.labels[code] for code in codes]


def sweep(tubes: Tubes, labels: list[Action], steps: float, deadline: Deadline) -> Sweep:
    """With too few `steps` for all prefixes, it keeps those that have earned the most so far."""
    horizon, policies = (
        tubes.specification.horizon,
        [Fixed([label], tubes.plant.coordinates) for label in labels],
    )
    found, level = Sweep(labels, horizon), [((), tubes.start(policies[0]))]

    def leaf(codes: tuple[int, ...], node: Node) -> Leaf:
        lower, upper = tubes.bounds(node)
        return Leaf(codes, node, lower, -upper.value)

    def is_kept(codes: tuple[int, ...], node: Node) -> bool:
        """A prefix that may break a constraint is not ranked, but unless it surely does it is a
        rival.
        """
        pairs = [*zip(tubes.specification.constraints, node.watches, strict=True)]
        if not any(
            watch.doubted is not None or (node.stop and node.step - own.has_action < own.last)
            for own, watch in pairs
        ):
            return True
        found.dropped += [leaf(codes, node)] * all(watch.broken is None for watch in node.watches)
        return False

    for t in range(horizon):
        left, count = steps - found.prefixes, len(level) * len(labels)
        is_whole = count * sum(len(labels) ** k for k in range(min(horizon - t, 40))) <= left
        width = len(level) if is_whole else max(int(left / len(labels) / (horizon - t)), 1)
        level.sort(key=lambda own: (-own[1].sides[0].value, own[0]))
        following: list[tuple[tuple[int, ...], Node]] = []
        for place, (codes, node) in enumerate(level):
            is_late = bool(following) and seconds_left(deadline) <= 0
            if is_late or place >= width:
                found.dropped.append(leaf(codes, node))
                found.status = (
                    max(found.status, TIME_LIMIT) if is_late else found.status or EFFORT_LIMIT
                )
                continue
            for code, policy in enumerate(policies):
                child, found.prefixes = (
                    node if node.is_over else tubes.advance(node, policy),
                    found.prefixes + 1,
                )
                if not is_kept((*codes, code), child):
                    continue
                if child.stop or child.is_over or t + 1 == horizon:
                    found.leaves.append(leaf((*codes, code), child))
                else:
                    following.append(((*codes, code), child))
        level = following  # type: ignore[assignment]
    return found


def add_sequence(found: Sweep, tubes: Tubes, codes: Sequence[int]) -> None:
    """One that another search has found, if it is proved to reach the goal within the
    constraints.
    """
    node = tubes.follow(Fixed(found.spelt([*codes]), tubes.plant.coordinates), len(codes))
    prefix, (lower, upper) = tuple(codes[: node.step]), tubes.bounds(node)
    is_new = not any(own.codes == prefix[: len(own.codes)] for own in found.leaves)
    if is_new and node.is_over and all(watch.doubted is None for watch in node.watches):
        found.leaves.append(Leaf(prefix, node, lower, -upper.value))


def is_told(found: Sweep, chosen: Leaf) -> bool:
    """False if the chosen sequence rests on the range, and no other is seen to be less safe."""
    if not chosen.lower.on_range or (len(found.labels) == 1 and chosen.node.step > 0):
        return True

    def doubt(leaf: Leaf) -> float:
        """All sequences start in one state, so there they may differ only in the nearby rows."""
        if chosen.node.step > 1:
            return 0.0
        if leaf.node.step == 0:
            # An action that was not logged here is unknown, not worse.
            return 0.0 if leaf.node.stop and leaf.node.stop.may_end else math.inf
        return -sum(side.value for side in leaf.node.sides)

    best, tolerance = chosen.lower.value, _TIE * abs(chosen.lower.value) + 1e-30
    if any(best - own.lower.value > tolerance + doubt(own) for own in found.leaves):
        return True
    # The range may only repeat what the rows prove. The tie is then a true one.
    return chosen.node.step == found.horizon and chosen.upper - best <= 1e-6 * abs(best) + 1e-30
