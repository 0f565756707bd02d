"""Certificates written by hand, on rows that fit their constants in pairs but not together."""

import math

from cautio import checker


def certificate_of(rows, proof, *, start, steps=1, claim=0.0, assumed=None, **question):
    """`rows` are (state, reward, next state), all of the action 0."""
    constants = {
        "lipschitz": {"dynamics": 1.0, "reward": 1.0},
        "tolerance": {"dynamics": 0.0, "reward": 0.0},
    }
    return {
        "format": "cautio-certificate",
        "version": 2,
        "lower_bound": claim,
        "question": {
            "initial_state": start,
            "actions": [0] * steps,
            "discount": 1.0,
            "assumptions": [{"action": 0, **constants, **(assumed or {})}],
            **question,
        },
        "transitions": [
            {"row": k, "state": x, "action": 0, "reward": r, "next_state": y}
            for k, (x, r, y) in enumerate(rows)
        ],
        "proof": proof,
    }


def tube(*steps):
    return {"kind": "tube", "balls": [], "steps": list(steps)}


def blend(weights, **more):
    """Of the first rows. The format leaves out the first weight."""
    return {"transitions": list(range(len(weights))), "weights": list(weights[1:]), **more}


def triangle_tree(tolerance, edge):
    """One state has three successors on the unit circle, and far away the reward is higher.

    The tree's first leaf holds the triangle and is empty below a tolerance of 1. The second is
    not proved empty, and has only the states beyond `edge`.
    """
    corners = [[math.cos(a), math.sin(a)] for a in (0, 2 * math.pi / 3, 4 * math.pi / 3)]
    rows = [([0.0, 0.0], 0.0, y) for y in corners] + [([10.0, 0.0], 8.0, [0.0, 0.0])]

    def cut(step, transition, weight=1.0, distance=1e-9):
        return {"step": step, "transition": transition, "weight": weight, "distance": distance}

    def leaf(dynamics, distance):
        rewards = [cut(0, 0, 1.0, 1e-3), cut(1, 3, 1.0, distance)]
        return {"kind": "leaf", "rewards": rewards, "dynamics": dynamics, "repeats": []}

    proof = {
        "kind": "tree",
        "balls": [{"parent": 0, "transition": 0}],
        "boxes": [
            {"ball": 0, "low": [0.0, 0.0], "high": [0.0, 0.0]},
            {"ball": 1, "low": [-2.0, -2.0], "high": [10.0, 2.0]},
        ],
        "nodes": [
            {"kind": "split", "step": 1, "coordinate": 0, "at": edge},
            leaf([cut(0, k, 1e9) for k in range(3)], 2.0),
            leaf([], math.hypot(10 - edge, 2)),
        ],
    }
    assumed = {"tolerance": {"dynamics": tolerance, "reward": 0.0}}
    return certificate_of(rows, proof, start=[0.0, 0.0], steps=2, claim=-100.0, assumed=assumed)


def reason(certificate):
    return checker.verify(certificate).reason or "valid"
