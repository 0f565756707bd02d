"""Write a guarantee as a certificate."""

import math

import numpy as np

from cautio.certificates.first_order import Balls, Citations, boxes_of, nodes_of
from cautio.certificates.format import (
    ActionAssumptions,
    Certificate,
    CertifiedQuestion,
    ChainProof,
    CitedTransition,
    Constants,
    TreeProof,
    TubeProof,
)
from cautio.certificates.question import assumptions_in, is_version_1
from cautio.certificates.tube import tube_steps
from cautio.data.sample import Sample
from cautio.reachability.guarantee import Guarantee


def certify(
    sample: Sample, question: CertifiedQuestion, sign: float, found: Guarantee
) -> Certificate:
    """It has the lowest version that can express it, so that more checkers can read it."""
    cited = Citations()
    proof = _proof(found, sign, len(question["actions"]), cited)
    certificate: Certificate = {
        "format": "cautio-certificate",
        "version": 1 if found.trace is None and is_version_1(question) else 2,
        "question": _with_formula_rounding(sample, question),
        "transitions": transitions_at(sample, list(cited)),
        "proof": proof,
    }
    if sign > 0:
        certificate["lower_bound"] = found.value
    else:
        certificate["upper_bound"] = -found.value
    return certificate


def _with_formula_rounding(sample: Sample, question: CertifiedQuestion) -> CertifiedQuestion:
    """A rounded state moves a known reward, and a checker cannot know by how much it was rounded.

    So the reward's tolerance says it. No proof from a known reward uses that tolerance.
    """
    if "known_reward" not in question["assumptions"][0]:
        return question
    d, entries = sample.dimension, list[ActionAssumptions]()
    sizes, units = np.append(sample.magnitudes[:d], 1.0), sample.scope.scale
    for entry, mode in zip(
        question["assumptions"], assumptions_in(question).modes.values(), strict=True
    ):
        assert mode.known
        pulls = np.abs(mode.known.matrix(units)) @ sizes
        doubt = 2 * math.hypot(*pulls[:d]) * sample.state.error + sample.precision[-1] * (
            pulls @ sizes
        )
        tolerance: Constants = {
            **entry["tolerance"],
            "reward": float(mode.reward.tolerance + doubt),
        }
        entries.append({**entry, "tolerance": tolerance})
    return {**question, "assumptions": entries}


def _proof(
    found: Guarantee, sign: float, horizon: int, cited: Citations
) -> ChainProof | TreeProof | TubeProof:
    balls, tree = Balls(found.first_order.chain, cited), found.first_order.tree
    boxes = boxes_of(tree, balls) if len(tree.links) else []
    if found.trace is not None:
        steps = tube_steps(found.trace, sign, len(boxes), balls, cited)
        proof: TubeProof = {"kind": "tube", "balls": balls.listed, "steps": steps}
        return {**proof, "boxes": boxes, "nodes": nodes_of(tree, cited)} if boxes else proof
    if boxes:
        nodes = nodes_of(tree, cited)
        return {"kind": "tree", "balls": balls.listed, "boxes": boxes, "nodes": nodes}
    rewards = [balls.reward(t) for t in range(horizon)]
    return {"kind": "chain", "balls": balls.listed, "rewards": rewards}


def transitions_at(sample: Sample, rows: list[int]) -> list[CitedTransition]:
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
            sample.as_logged(rows).tolist(),
            strict=True,
        )
    ]
