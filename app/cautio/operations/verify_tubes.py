"""What the data have against a certificate of version 3, whose cited rows they hold."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from cautio.assumptions.declared import Region
from cautio.audit.taylor import audit_taylor
from cautio.audit.whole import audit
from cautio.certificates.question import assumptions_in
from cautio.certificates.zonotope import assumptions_in_tube, filters_in
from cautio.data.filters import Filtering
from cautio.data.lifting import joint
from cautio.data.sample import Sample
from cautio.errors import InvalidInputError
from cautio.formulas.names import Names
from cautio.lipschitz.problem import pose
from cautio.numerics.deadlines import Deadline
from cautio.operations.assumed import ActionSpace, box_of_inputs, require_labels
from cautio.operations.assumed_filters import logged_range
from cautio.operations.requirements import goal_of
from cautio.reachability.plant import Plant

NO_REWARD = "The certificate bounds a logged reward, and the data have none."


def filtering_in(question: Any, whole: Sample) -> Filtering | None:
    """Raises InvalidInputError if the data cannot have these filters."""
    if not (filters := filters_in(question)):
        return None
    count = len(
        question["initial_set"]["low"] if "initial_set" in question else question["initial_state"]
    )
    inputs = len(question["action_space"]["low"]) if "action_space" in question else 0
    if count - sum(own.length for own in filters) != whole.dimension or (
        inputs and inputs != whole.inputs.values.shape[1]
    ):
        raise InvalidInputError("Its states or its actions have another length.")
    for own in filters:
        least, most = logged_range(whole, own.of)
        if least < own.low or own.high < most:
            raise InvalidInputError("A filter's range does not hold the log's own.")
    before = question.get("actions_before")
    return Filtering(filters, tuple(map(float, before)) if before else None)


def objection(whole: Sample, certificate: Any, deadline: Deadline) -> str | None:
    """Raises InvalidInputError if the data contradict its assumptions."""
    question, space = certificate["question"], None
    if "action_space" in question:
        space = box_of_inputs(ActionSpace.model_construct(**question["action_space"]), None, whole)
    else:
        require_labels(whole)
    if not whole.has_successors and not question.get("episodes_end"):
        return "The data have terminal rows, and the certificate does not allow for an end."
    is_open = whole.has_unexplained_ends or (whole.may_terminate and "region" in question)
    if (
        is_open
        and (len(question.get("actions", ())) or question["horizon"]) != 1
        and "episodes_end" not in question
    ):
        return "Episodes may end in these data, and the certificate does not state episodes_end."
    if space and certificate["proof"]["kind"] == "lifted":
        return _to_lifted(whole, space, question, deadline)
    return _to_zonotopes(whole, question, deadline)


def _to_zonotopes(whole: Sample, question: Any, deadline: Deadline) -> str | None:
    try:
        assumptions = assumptions_in_tube(question)
    except KeyError:
        return "The certificate assumes nothing of some coordinate or of the reward."
    coordinates = assumptions.coordinates
    if coordinates.logged != whole.dimension:
        return "The certificate's states have another length than those in the data."
    if not whole.has_reward and any(mode.reward for mode in assumptions.modes.values()):
        return NO_REWARD
    # Whether the last digit is exact is for the certificate to say, but float rounding is not.
    names = coordinates.by_number
    printed = whole.memo.get("as printed", whole.as_printed, lambda _: [])
    rounding = Plant(printed, assumptions, names).observations
    stated = np.array(question["rounding"], np.float64)
    modes = {}
    for label, mode in assumptions.modes.items():
        tolerances = [
            math.inf if j in coordinates.known else own.tolerance
            for j, own in enumerate(mode.outputs)
        ]
        if (stated < rounding.rounding).any() or (
            tolerances < rounding.output_rounding[: len(tolerances)]
        ).any():
            return "The certificate allows for less than the rounding of the data's numbers."
        # The audit adds that rounding again.
        outputs = [
            own._replace(tolerance=own.tolerance - e)
            for own, e in zip(mode.outputs, rounding.output_rounding.tolist(), strict=False)
        ]
        modes[label] = mode._replace(
            dynamics=tuple(outputs[: coordinates.states]), reward=mode.reward and outputs[-1]
        )
    goal = goal_of(question.get("goal"), Names(coordinates, names[: coordinates.count]))
    audit_taylor(Plant(printed, replace(assumptions, modes=modes), names, stated), deadline, goal)
    return None


def _to_lifted(whole: Sample, space: Region, question: Any, deadline: Deadline) -> str | None:
    if len(question["initial_state"]) != whole.dimension:
        return "The certificate's states have another length than those in the data."
    assumptions = assumptions_in(
        question | {"assumptions": [question["assumptions"][0] | {"action": 0}]}
    )
    if not whole.has_reward and not ((known := assumptions.modes[0].known) and not known.logged):
        return NO_REWARD
    sample = joint(whole, space).within(assumptions.scope)
    start, actions = np.zeros(sample.dimension), np.zeros(1, np.int64)
    audit(sample, assumptions, pose(sample, assumptions).asking(start, actions, deadline))
    return None
