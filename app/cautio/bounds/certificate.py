"""Write a bound as a certificate. docs/certificates.md specifies the format."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from cautio.bounds.chain import ENCLOSURE, REWARD_BALL, REWARD_ROW
from cautio.bounds.leaf import DYNAMICS, REWARD
from cautio.bounds.problem import Problem
from cautio.bounds.result import SPLIT_AT, Bound, ProofTree
from cautio.transitions.sample import Action, Sample


class Constants(TypedDict):
    dynamics: float
    reward: float


class ActionAssumptions(TypedDict):
    """The tolerances include the rounding allowance."""

    action: Action
    lipschitz: Constants
    tolerance: Constants


class CertifiedQuestion(TypedDict):
    initial_state: list[float]
    actions: list[Action]
    discount: float
    assumptions: list[ActionAssumptions]


class CitedTransition(TypedDict):
    """`row` is its position in the data, counted from 0."""

    row: int
    state: list[float]
    action: Action
    reward: float
    next_state: list[float]


class Ball(TypedDict):
    """Holds the state one step after ball `parent`. Ball 0 is the initial state."""

    parent: int
    transition: int


class ChainReward(TypedDict):
    ball: int
    transition: int


class ChainProof(TypedDict):
    kind: Literal["chain"]
    balls: list[Ball]
    rewards: list[ChainReward]


class StepBox(TypedDict):
    ball: int
    low: list[float]
    high: list[float]


class Cut(TypedDict):
    step: int
    transition: int
    weight: float
    distance: float


class Repeat(TypedDict):
    step: int
    other_step: int
    weight: float


class Leaf(TypedDict):
    kind: Literal["leaf"]
    rewards: list[Cut]
    dynamics: list[Cut]
    repeats: list[Repeat]


class Split(TypedDict):
    kind: Literal["split"]
    step: int
    coordinate: int
    at: float


class TreeProof(TypedDict):
    """`nodes` is in preorder, with the lower half of a split first."""

    kind: Literal["tree"]
    balls: list[Ball]
    boxes: list[StepBox]
    nodes: list[Split | Leaf]


class Certificate(TypedDict):
    """A claim, either `lower_bound` or `upper_bound`, with all that is needed to check it."""

    format: Literal["cautio-certificate"]
    version: Literal[1]
    lower_bound: NotRequired[float]
    upper_bound: NotRequired[float]
    question: CertifiedQuestion
    transitions: list[CitedTransition]
    proof: ChainProof | TreeProof


class _Citations(dict[int, int]):
    """Numbers table rows in the order in which they are first cited."""

    def __missing__(self, row: int) -> int:
        self[row] = position = len(self)
        return position


def certify(sample: Sample, problem: Problem, actions: list[Action], bound: Bound) -> Certificate:
    """`actions` are the problem's, as the user spelt them."""
    cited = _Citations()
    proof = _tree_proof(bound, cited) if len(bound.tree.links) else _chain_proof(bound, cited)
    assumptions: list[ActionAssumptions] = []
    for code, action in dict(zip(problem.actions.tolist(), actions, strict=True)).items():
        l_f, eps_f, l_r, eps_r = problem.constants[code].tolist()
        assumptions.append(
            {
                "action": action,
                "lipschitz": {"dynamics": l_f, "reward": l_r},
                "tolerance": {"dynamics": eps_f, "reward": eps_r},
            }
        )
    certificate: Certificate = {
        "format": "cautio-certificate",
        "version": 1,
        "question": {
            "initial_state": problem.start.tolist(),
            "actions": actions,
            "discount": problem.discount,
            "assumptions": assumptions,
        },
        "transitions": _transitions(sample, list(cited)),
        "proof": proof,
    }
    if problem.sign > 0:
        certificate["lower_bound"] = bound.value
    else:
        certificate["upper_bound"] = -bound.value
    return certificate


def _transitions(sample: Sample, rows: list[int]) -> list[CitedTransition]:
    d = sample.dimension
    return [
        {
            "row": row,
            "state": numbers[:d],
            "action": sample.actions[code - 1],
            "reward": numbers[-1],
            "next_state": numbers[d:-1],
        }
        for row, code, numbers in zip(
            sample.rows.take(rows).tolist(),
            sample.offsets.searchsorted(rows, side="right").tolist(),
            sample.tree.table.take(rows, axis=0).tolist(),
            strict=True,
        )
    ]


def supporting_balls(balls: list[list[int]], wanted: list[int]) -> list[int]:
    """The wanted balls of a chain and those they follow from, in order, without ball 0."""
    needed = {0}
    for ball in wanted:
        while ball not in needed:
            needed.add(ball)
            _, _, ball = balls[ball]
    return sorted(needed)[1:]


def _balls(bound: Bound, column: int, cited: _Citations) -> tuple[list[Ball], list[int]]:
    """The balls that one column of the picks rests on, and that column renumbered."""
    balls, wanted = bound.chain.balls.tolist(), bound.chain.picks[:, column].tolist()
    listed: list[Ball] = []
    position = {0: 0}
    for ball in supporting_balls(balls, wanted):
        _, row, parent = balls[ball]
        listed.append({"parent": position[parent], "transition": cited[row]})
        position[ball] = len(listed)
    return listed, [position[ball] for ball in wanted]


def _chain_proof(bound: Bound, cited: _Citations) -> ChainProof:
    balls, picked = _balls(bound, REWARD_BALL, cited)
    rows = bound.chain.picks[:, REWARD_ROW].tolist()
    rewards: list[ChainReward] = [
        {"ball": ball, "transition": cited[row]} for ball, row in zip(picked, rows, strict=True)
    ]
    return {"kind": "chain", "balls": balls, "rewards": rewards}


def _tree_proof(bound: Bound, cited: _Citations) -> TreeProof:
    balls, picked = _balls(bound, ENCLOSURE, cited)
    boxes: list[StepBox] = [
        {"ball": ball, "low": low, "high": high}
        for ball, (low, high) in zip(picked, bound.tree.box.tolist(), strict=True)
    ]
    links, nodes, waiting = bound.tree.links.tolist(), list[Split | Leaf](), [0]
    while waiting:
        node = waiting.pop()
        _, child, step, axis, first, stop = links[node]
        if child:
            at = float(bound.tree.numbers[node, SPLIT_AT])
            nodes.append({"kind": "split", "step": step, "coordinate": axis, "at": at})
            waiting += (child + 1, child)
        else:
            nodes.append(_leaf(bound.tree, first, stop, cited))
    return {"kind": "tree", "balls": balls, "boxes": boxes, "nodes": nodes}


def _leaf(tree: ProofTree, first: int, stop: int, cited: _Citations) -> Leaf:
    leaf: Leaf = {"kind": "leaf", "rewards": [], "dynamics": [], "repeats": []}
    for kind, step, source, weight, distance in weighted_cuts(tree, first, stop):
        if kind in (REWARD, DYNAMICS):
            (leaf["rewards"] if kind == REWARD else leaf["dynamics"]).append(
                {"step": step, "transition": cited[source], "weight": weight, "distance": distance}
            )
        else:
            leaf["repeats"].append({"step": step, "other_step": source, "weight": weight})
    return leaf


def weighted_cuts(
    tree: ProofTree, first: int, stop: int
) -> list[tuple[int, int, int, float, float]]:
    """Kind, step, source, weight and distance of each of these cuts that counts in the proof."""
    rules, numbers = tree.cuts.rules[first:stop].tolist(), tree.cuts.numbers[first:stop].tolist()
    return [
        (kind, step, source, weight, distance)
        for (kind, step, source), (weight, distance) in zip(rules, numbers, strict=True)
        if weight > 0
    ]
