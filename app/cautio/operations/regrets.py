"""The certificate of a regret."""

import math
from collections.abc import Iterable
from typing import Any

import orjson

from cautio.assumptions.declared import Action
from cautio.certificates.format import Certificate, RegretCertificate
from cautio.checker import MOST_COVERING
from cautio.decisions.cover import cover
from cautio.decisions.ranking import Planner
from cautio.errors import TooLargeError
from cautio.numerics.arrays import excess
from cautio.numerics.deadlines import Deadline
from cautio.operations.context import Context
from cautio.operations.evidence import certificate_of
from cautio.questions.limits import QuestionLimits

_ADVICE = (
    "Shorten the horizon or leave out certify_regret. With a reward_range, one certificate can "
    "cover all sequences with a poor start."
)


def require_coverable(planner: Planner) -> None:
    """Without a range, every rival needs a certificate of its own."""
    has_range = planner.system is not None and planner.system.highest < math.inf
    if not has_range and planner.sequences - 1 > MOST_COVERING:
        raise _too_large(f"more than {MOST_COVERING} upper bounds", MOST_COVERING)


def _too_large(needed: str, limit: int) -> TooLargeError:
    return TooLargeError(
        f"Certifying this regret takes {needed}. {_ADVICE}", field="certify_regret", limit=limit
    )


def certify_regret(
    context: Context, planner: Planner, chosen: Certificate, regret: float, deadline: Deadline
) -> RegretCertificate | None:
    """It aims at the search's `regret`, and states its own. None if a rival has no bound."""
    lower, question = chosen["lower_bound"], chosen["question"]
    start = context.state(question["initial_state"], "initial_state")
    codes = context.sample.encode(question["actions"], "actions").tolist()
    rivals = cover(planner, start, codes, lower + regret, deadline)
    certified = (
        (
            upper < math.inf
            and certificate_of(
                context, question["initial_state"], context.spelt(actions), -1.0, proof
            ),
            upper,
        )
        for actions, proof, upper in rivals
    )
    return regret_certificate(chosen, lower, certified, context.sample.actions, context.limits)


def regret_certificate(
    chosen: Certificate,
    lower: float,
    rivals: Iterable[tuple[Any, float]],
    among: list[Action],
    limits: QuestionLimits,
) -> RegretCertificate | None:
    """From each rival's certificate, and its upper bound over the whole horizon."""
    # It must fit into a request to verify it, with room for spaces and the data.
    room, size = limits.max_body_bytes // 2, len(orjson.dumps(chosen))
    certificates, highest = list[Certificate](), lower
    for certificate, upper in rivals:
        if upper == math.inf:
            return None
        certificates.append(certificate)
        highest, size = max(highest, upper), size + len(orjson.dumps(certificate))
        if len(certificates) > MOST_COVERING:
            raise _too_large(f"more than {MOST_COVERING} upper bounds", MOST_COVERING)
        if size > room:
            raise _too_large(f"more than {room} bytes (half of CAUTIO_MAX_BODY_BYTES)", room)
    return {
        "format": "cautio-regret-certificate",
        "version": 1,
        "regret": excess(highest, lower),
        "among": among,
        "chosen": chosen,
        "cover": certificates,
    }
