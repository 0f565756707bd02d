"""A guarantee laid out step by step, with the transitions that carry it."""

import math
from itertools import pairwise
from typing import NotRequired

import numpy as np
from typing_extensions import TypedDict

from cautio.assumptions.declared import Action
from cautio.certificates.enclosures import Enclosure, enclosures_of
from cautio.certificates.first_order import weighted_cuts
from cautio.certificates.format import Choice, OpenBox
from cautio.certificates.tube import interpolants_of
from cautio.data.sample import Sample
from cautio.lipschitz.chain import ENCLOSURE, REWARD_BALL, REWARD_ROW, ROW, Chain
from cautio.lipschitz.leaf import DYNAMICS, REWARD
from cautio.lipschitz.problem import Problem
from cautio.lipschitz.result import CHILD, FIRST_CUT, STOP_CUT, VALUE, ProofTree
from cautio.reachability.curvature.rewards import CHAIN, MODEL
from cautio.reachability.curvature.tube import Trace
from cautio.reachability.guarantee import Guarantee


class Step(TypedDict):
    """One step's discounted part of a bound. The parts add up to it; only their sum is proved.

    `reward_rows` limit this step's reward and `dynamics_rows` confine the next state. Rows count
    from 0 in the data as sent. A step that is `on_range` contributes `reward_range`. So does one
    that is not `in_region`, or not near the data, and the steps after that have no `enclosure`.
    A policy has no `action`, but the `inputs` or the `labels` that it may take.
    """

    action: Choice | None
    contribution: float
    reward_rows: list[int]
    dynamics_rows: list[int]
    in_region: bool
    on_range: bool
    enclosure: Enclosure | None
    inputs: NotRequired[OpenBox]
    labels: NotRequired[list[Action]]


class Invariant(TypedDict):
    """From this step on, the state stays in the box for ever."""

    step: int
    low: list[float]
    high: list[float]


def steps_of(
    sample: Sample, problem: Problem, actions: list[Action], found: Guarantee
) -> list[Step]:
    chain, tree, trace = found.first_order.chain, found.first_order.tree, found.trace
    enclosures = enclosures_of(sample, problem, found)
    counted, on_range = trace.counted if trace else len(actions), found.on_range
    steps: list[Step] = [
        {
            "action": action,
            "contribution": 0.0,
            "reward_rows": [],
            "dynamics_rows": [],
            "in_region": t < counted,
            "on_range": t in on_range,
            "enclosure": enclosures[t] if t < len(enclosures) else None,
        }
        for t, action in enumerate(actions)
    ]
    covered, shares = len(tree.box) if len(tree.links) else 0, chain.shares.tolist()
    chained = list(range(covered, len(actions)))
    if trace:
        shares = [after - before for before, after in pairwise([0.0, *trace.returns.tolist()])]
        chained = _read_tube(trace, covered, chain, steps)
    _read_chain(chain, chained, steps)
    if covered:
        _read_lowest_leaf(problem, tree, steps, shares)
    shares[(covered or len(shares)) - 1] += found.value - math.fsum(shares)
    for step, share in zip(steps, shares, strict=True):
        step["contribution"] = problem.sign * share
        for rows in (step["reward_rows"], step["dynamics_rows"]):
            rows[:] = map(sample.rows.item, dict.fromkeys(rows))
    return steps


def _read_tube(trace: Trace, covered: int, chain: Chain, steps: list[Step]) -> list[int]:
    """Returns the steps whose rewards come from the chain."""
    for t, (_, floor, reward, successor, *_) in enumerate(trace.moves):
        if floor.source == MODEL:
            interpolants = interpolants_of(reward, len(floor.slope) > 0)
            steps[t]["reward_rows"] += [row for _, rows, _ in interpolants for row in rows]
        interpolants = interpolants_of(successor, len(successor.jacobian) > 0)
        steps[t]["dynamics_rows"] += [row for _, rows, _ in interpolants for row in rows]
        if not interpolants and covered <= t + 1 < len(trace.centres):
            steps[t]["dynamics_rows"].append(chain.balls.item(chain.picks[t + 1, ENCLOSURE], ROW))
    return [t for t, move in enumerate(trace.moves) if t >= covered and move.floor.source == CHAIN]


def _read_chain(chain: Chain, chained: list[int], steps: list[Step]) -> None:
    balls, picks, seen = chain.balls.tolist(), chain.picks.tolist(), {0}
    for t in chained:
        if picks[t][REWARD_ROW] >= 0:
            steps[t]["reward_rows"].append(picks[t][REWARD_ROW])
        ball = picks[t][REWARD_BALL]
        while ball not in seen:
            seen.add(ball)
            step, row, ball = balls[ball]
            steps[step - 1]["dynamics_rows"].append(row)


def _read_lowest_leaf(
    problem: Problem, tree: ProofTree, steps: list[Step], shares: list[float]
) -> None:
    """A known reward keeps the chain's shares."""
    node = 0
    if len(tree.links) > 1:
        node = int(np.where(tree.links[:, CHILD] == 0, tree.numbers[:, VALUE], np.inf).argmin())
    cuts = weighted_cuts(tree, tree.links.item(node, FIRST_CUT), tree.links.item(node, STOP_CUT))
    rewards: dict[int, float] = {}
    constants = problem.constants.take(problem.actions, axis=0).tolist()
    for kind, t, row, _, distance in sorted(cuts, key=lambda cut: -cut[3]):
        if kind == DYNAMICS:
            steps[t]["dynamics_rows"].append(row)
        elif kind == REWARD:
            steps[t]["reward_rows"].append(row)
            _, _, l_r, eps_r, _ = constants[t]
            reward = problem.sign * problem.tree.table.item(row, -1) - eps_r - l_r * distance
            rewards[t] = max(rewards.get(t, -math.inf), reward)
    for t, reward in rewards.items():
        shares[t] = problem.discount**t * reward
