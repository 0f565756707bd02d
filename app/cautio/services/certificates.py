"""Check a certificate against the data that it is about."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from cautio import checker
from cautio.bounds.problem import pose
from cautio.compiled import Deadline, is_overdue
from cautio.errors import InvalidInputError, TimeLimitError
from cautio.proofs.format import Certificate
from cautio.proofs.question import assumptions_in
from cautio.services.answers import VerifyAnswer
from cautio.services.context import EPISODES_END
from cautio.transitions.assumptions import Scope
from cautio.transitions.sample import Sample
from cautio.tubes.audit import audit


def verify_certificate(
    sample: Sample, within: Callable[[Scope], Sample], certificate: Any, deadline: Deadline
) -> VerifyAnswer:
    """The exact check, and then the audit of all the data under the certificate's assumptions."""

    def tick() -> None:
        if is_overdue(deadline):
            raise TimeLimitError("The check did not end in time. Raise time_limit.")

    def has(action: Any, state: Any, reward: float, next_state: Any) -> bool:
        return sample.holds(action, np.array([*state, *next_state, reward]))

    reason = checker.verify(certificate, has, tick=tick).reason
    try:
        reason = reason or _objection(sample, within, certificate, deadline)
    except InvalidInputError as error:
        reason = f"The data contradict the certificate's assumptions. {error.detail}"
    return {"valid": False, "reason": reason} if reason else {"valid": True}


def _objection(
    whole: Sample, within: Callable[[Scope], Sample], certificate: Certificate, deadline: Deadline
) -> str | None:
    """A proof cites a few rows. The others can still refute what it rests on."""
    question = certificate["question"]
    if len(question["initial_state"]) != whole.dimension:
        return "The certificate's states have another length than those in the data."
    assumptions = assumptions_in(question)
    sample, scale = within(assumptions.scope), assumptions.scope.scale
    if not whole.has_successors:
        is_one_step = "region" not in question and len(question["actions"]) == 1
        if not (is_one_step or (question.get("episodes_end") and "region" in question)):
            return EPISODES_END
        for j, cited in enumerate(certificate["transitions"]):
            row = np.array([*cited["state"], *cited["next_state"], cited["reward"]], np.float64)
            if not sample.holds(cited["action"], row / ((*scale, *scale, 1) if scale else 1)):
                return f"certificate.transitions[{j}] is a terminal row."
    # Whether the last digit is exact is for the certificate's tolerances to say.
    printed = sample.as_printed()
    for action, stated in assumptions.rules.items():
        # Blends can magnify an error without limit, so even rounding must be owned up to.
        for name, rule in stated.named().items() if stated.is_curved else ():
            if rule.lipschitz < math.inf and rule.noise < printed.rounding(
                rule, printed.output(name)
            ):
                return f"tolerance.{name} of the action {action!r} is below the data's rounding."
    codes = sample.encode(question["actions"], "actions")
    # The other actions are not audited. Kernels only need some constants in their place.
    rules = {
        u: assumptions.rules.get(u) or assumptions.rules[question["actions"][0]]
        for u in sample.actions
    }
    if len({entry.known is None for entry in rules.values()}) > 1:
        return "The certificate has a known_reward for only some of its actions."
    assumptions = replace(assumptions, rules=rules)
    problem = pose(sample, assumptions).asking(np.zeros(whole.dimension), codes, deadline)
    audit(sample, assumptions, problem, set(codes.tolist()))
    return None
