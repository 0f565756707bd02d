"""Chains and trees as they stand in a certificate."""

from cautio.certificates.format import Ball, ChainReward, Leaf, Split, StepBox
from cautio.lipschitz.chain import ENCLOSURE, REWARD_BALL, REWARD_ROW, Chain
from cautio.lipschitz.leaf import ANCHOR, DYNAMICS, REPEAT, REWARD
from cautio.lipschitz.result import SPLIT_AT, ProofTree


class Citations(dict[int, int]):
    """Numbers table rows in the order in which they are first cited."""

    def __missing__(self, row: int) -> int:
        self[row] = position = len(self)
        return position


class Balls:
    """Lists a chain's balls as they are cited, each after those that it follows from."""

    def __init__(self, chain: Chain, cited: Citations) -> None:
        self.listed: list[Ball] = []
        self._balls, self._picks = chain.balls.tolist(), chain.picks.tolist()
        self._cited, self._positions, self._multipliers = cited, {0: 0}, chain.multipliers

    def enclosure(self, t: int) -> int:
        return self._position(self._picks[t][ENCLOSURE])

    def reward(self, t: int) -> ChainReward:
        ball, row = self._position(self._picks[t][REWARD_BALL]), self._picks[t][REWARD_ROW]
        if row < 0:
            return {"ball": ball, "multiplier": self._multipliers.item(t)}
        return {"ball": ball, "transition": self._cited[row]}

    def _position(self, ball: int) -> int:
        if ball not in self._positions:
            _, row, parent = self._balls[ball]
            self.listed.append({"parent": self._position(parent), "transition": self._cited[row]})
            self._positions[ball] = len(self.listed)
        return self._positions[ball]


def boxes_of(tree: ProofTree, balls: Balls) -> list[StepBox]:
    return [
        {"ball": balls.enclosure(t), "low": low, "high": high}
        for t, (low, high) in enumerate(tree.box.tolist())
    ]


def nodes_of(tree: ProofTree, cited: Citations) -> list[Split | Leaf]:
    nodes: list[Split | Leaf] = []
    links, waiting = tree.links.tolist(), [0]
    while waiting:
        node = waiting.pop()
        _, child, step, axis, first, stop = links[node]
        if child:
            at = float(tree.numbers[node, SPLIT_AT])
            nodes.append({"kind": "split", "step": step, "coordinate": axis, "at": at})
            waiting += (child + 1, child)
        else:
            nodes.append(_leaf(tree, first, stop, cited))
    return nodes


def _leaf(tree: ProofTree, first: int, stop: int, cited: Citations) -> Leaf:
    leaf: Leaf = {"kind": "leaf", "rewards": [], "dynamics": [], "repeats": []}
    for kind, step, source, weight, distance in weighted_cuts(tree, first, stop):
        if kind in (REWARD, DYNAMICS):
            (leaf["rewards"] if kind == REWARD else leaf["dynamics"]).append(
                {"step": step, "transition": cited[source], "weight": weight, "distance": distance}
            )
        elif kind == REPEAT:
            leaf["repeats"].append({"step": step, "other_step": source, "weight": weight})
        elif kind == ANCHOR:
            if "anchors" not in leaf:
                leaf["anchors"] = [[0.0] * tree.box.shape[2] for _ in tree.box]
            leaf["anchors"][step][source] = distance
        else:
            leaf["start"] = weight
    return leaf


def weighted_cuts(
    tree: ProofTree, first: int, stop: int
) -> list[tuple[int, int, int, float, float]]:
    """Kind, step, source, weight and distance of each of these cuts that counts in the proof."""
    mode, numbers = tree.cuts.rules[first:stop].tolist(), tree.cuts.numbers[first:stop].tolist()
    return [
        (kind, step, source, weight, distance)
        for (kind, step, source), (weight, distance) in zip(mode, numbers, strict=True)
        if weight > 0
    ]
