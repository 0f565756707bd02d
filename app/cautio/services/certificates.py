"""Check a certificate against the data that it is about."""

from typing import Any

import numpy as np

from cautio import checker
from cautio.compiled import GRACE_SECONDS, Floats, seconds_left
from cautio.errors import ContradictionError, TimeLimitError
from cautio.services.answers import VerifyAnswer
from cautio.services.context import EPISODES_END
from cautio.transitions.audit import audit
from cautio.transitions.sample import Assumptions, Rule, Sample


def verify_certificate(sample: Sample, certificate: Any, deadline: Floats) -> VerifyAnswer:
    """The exact check, and then the audit of all the data under the certificate's assumptions."""

    def tick() -> None:
        if seconds_left(deadline) < -GRACE_SECONDS:
            raise TimeLimitError("The check did not end in time. Raise time_limit.")

    def has(action: Any, state: Any, reward: float, next_state: Any) -> bool:
        return sample.holds(action, np.array([*state, *next_state, reward]))

    verdict = checker.verify(certificate, has, tick=tick)
    if verdict.reason is not None:
        return {"valid": False, "reason": verdict.reason}
    if len(certificate["question"]["actions"]) > 1 and not sample.has_successors:
        return {"valid": False, "reason": EPISODES_END}
    # A proof cites a few rows. The others can still refute the constants that it rests on.
    for entry in certificate["question"]["assumptions"]:
        rules = (
            Rule(entry["lipschitz"][name], entry["tolerance"][name]) for name in Assumptions._fields
        )
        try:
            audit(sample, Assumptions(*rules), deadline, [entry["action"]])
        except ContradictionError as error:
            reason = f"The data contradict the certificate's assumptions. {error.detail}"
            return {"valid": False, "reason": reason}
    return {"valid": True}
