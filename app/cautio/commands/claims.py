"""What a file claims, and what its certificates prove of that."""

import json
from typing import Any

from cautio import checker
from cautio.commands.text import at_least, at_most, spelt

# In an answer, each bound and the certificate that must prove it.
_PROOFS = {"lower_bound": "certificate", "upper_bound": "upper_certificate"}


def _is_answer(content: Any) -> bool:
    return isinstance(content, dict) and "certificate" in content and "format" not in content


def certificates_in(content: Any) -> list[Any]:
    if not _is_answer(content):
        return [content]
    return [content[name] for name in _PROOFS.values() if name in content]


def objection(content: Any) -> str | None:
    """Why the file is not valid. An answer's bounds must be proved, and be of one question."""
    certificates = certificates_in(content)
    reason = next(filter(None, (checker.verify(found).reason for found in certificates)), None)
    if reason or not _is_answer(content):
        return reason
    for bound, proof in _PROOFS.items():
        is_claimed = bound in content or proof in content
        if is_claimed and (
            bound not in content or content.get(proof, {}).get(bound) != content[bound]
        ):
            return f"The answer's {bound} is not what its {proof} proves."
    # Each proof states only the constants that it uses, so those may differ.
    first, last = (
        found["question"] | {"assumptions": None} for found in (certificates[0], certificates[-1])
    )
    if first != last or content.get("actions") != first["actions"]:
        return "The answer and its certificates are not of one question."
    return None


def unchecked(content: Any) -> list[str]:
    """An answer's other fields have no certificate."""
    proved = {"actions", *_PROOFS, *_PROOFS.values()}
    return [name for name in content if name not in proved] if _is_answer(content) else []


def statement(certificate: Any) -> str:
    assumed, low = dict(certificate["question"]), certificate.get("lower_bound")
    actions, start = spelt(assumed.pop("actions")), spelt(assumed.pop("initial_state"))
    claim = (
        f"at most {at_most(certificate['upper_bound'])}"
        if low is None
        else f"at least {at_least(low)}"
    )
    return f"Valid: {actions} from ({start}) returns {claim}.\n  It assumes {json.dumps(assumed)}"
