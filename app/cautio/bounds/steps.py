"""A bound laid out step by step, with the transitions that carry it."""

import math

import numpy as np
from typing_extensions import TypedDict

from cautio.bounds.certificate import supporting_balls, weighted_cuts
from cautio.bounds.chain import REWARD_BALL, REWARD_ROW
from cautio.bounds.leaf import DYNAMICS, REWARD
from cautio.bounds.problem import Problem
from cautio.bounds.result import CHILD, FIRST_CUT, STOP_CUT, VALUE, Bound
from cautio.transitions.sample import Action, Sample


class Step(TypedDict):
    """One step's discounted part of a bound. The parts add up to it; only their sum is proved.

    `reward_rows` limit this step's reward and `dynamics_rows` confine the next state. Rows count
    from 0 in the data as sent.
    """

    action: Action
    contribution: float
    reward_rows: list[int]
    dynamics_rows: list[int]


def steps_of(sample: Sample, problem: Problem, actions: list[Action], bound: Bound) -> list[Step]:
    steps: list[Step] = [
        {"action": action, "contribution": 0.0, "reward_rows": [], "dynamics_rows": []}
        for action in actions
    ]
    read = _read_lowest_leaf if len(bound.tree.links) else _read_chain
    shares = read(sample, problem, bound, steps)
    shares[-1] += bound.value - math.fsum(shares)
    for step, share in zip(steps, shares, strict=True):
        step["contribution"] = problem.sign * share
    return steps


def _read_chain(sample: Sample, problem: Problem, bound: Bound, steps: list[Step]) -> list[float]:
    balls, picks = bound.chain.balls.tolist(), bound.chain.picks.tolist()
    for step, pick in zip(steps, picks, strict=True):
        step["reward_rows"].append(sample.rows.item(pick[REWARD_ROW]))
    for ball in supporting_balls(balls, [pick[REWARD_BALL] for pick in picks]):
        t, row, _ = balls[ball]
        steps[t - 1]["dynamics_rows"].append(sample.rows.item(row))
    return list(bound.chain.shares.tolist())


def _read_lowest_leaf(
    sample: Sample, problem: Problem, bound: Bound, steps: list[Step]
) -> list[float]:
    tree, node = bound.tree, 0
    if len(tree.links) > 1:
        node = int(np.where(tree.links[:, CHILD] == 0, tree.numbers[:, VALUE], np.inf).argmin())
    cuts = weighted_cuts(tree, tree.links[node, FIRST_CUT], tree.links[node, STOP_CUT])
    rewards, constants = [-math.inf] * len(steps), problem.constants[problem.actions].tolist()
    for kind, t, row, _, distance in sorted(cuts, key=lambda cut: -cut[3]):
        if kind == DYNAMICS:
            steps[t]["dynamics_rows"].append(sample.rows.item(row))
        elif kind == REWARD:
            steps[t]["reward_rows"].append(sample.rows.item(row))
            _, _, l_r, eps_r = constants[t]
            reward = problem.sign * sample.tree.table.item(row, -1) - eps_r - l_r * distance
            rewards[t] = max(rewards[t], reward)
    return [problem.discount**t * reward for t, reward in enumerate(rewards)]
