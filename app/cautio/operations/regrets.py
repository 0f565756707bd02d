"""The certificate of a regret."""

import math

import orjson

from cautio.certificates.format import Certificate, RegretCertificate
from cautio.checker import MOST_COVERING
from cautio.decisions.cover import cover
from cautio.decisions.ranking import Planner
from cautio.errors import TooLargeError
from cautio.numerics.arrays import excess
from cautio.numerics.deadlines import Deadline
from cautio.operations.context import Context
from cautio.operations.evidence import certificate_of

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
    # It must fit into a request to verify it, with room for spaces and the data.
    room, size = context.limits.max_body_bytes // 2, len(orjson.dumps(chosen))
    certificates, highest = list[Certificate](), lower
    for actions, proof, upper in cover(planner, start, codes, lower + regret, deadline):
        if upper == math.inf:
            return None
        spelt = context.spelt(actions)
        certificates.append(certificate_of(context, question["initial_state"], spelt, -1.0, proof))
        highest, size = max(highest, upper), size + len(orjson.dumps(certificates[-1]))
        if len(certificates) > MOST_COVERING:
            raise _too_large(f"more than {MOST_COVERING} upper bounds", MOST_COVERING)
        if size > room:
            raise _too_large(f"more than {room} bytes (half of CAUTIO_MAX_BODY_BYTES)", room)
    return {
        "format": "cautio-regret-certificate",
        "version": 1,
        "regret": excess(highest, lower),
        "among": context.sample.actions,
        "chosen": chosen,
        "cover": certificates,
    }
