"""What a file claims, and what its certificates prove of that."""

import json
from collections.abc import Callable
from typing import Any

from cautio import checker
from cautio.interface.text import (
    at_least,
    at_most,
    constraint_verdict,
    goal_verdict,
    mean_return,
    on_range,
    spelt,
)

# In an answer, each certificate, and the fields that repeat its claim with their names there.
_PROOFS = {
    "certificate": {
        name: name
        for name in ("lower_bound", "steps_on_range", "mean_lower_bound", "mean_upper_bound")
    },
    "upper_certificate": {"upper_bound": "upper_bound", "upper_steps_on_range": "steps_on_range"},
    "regret_certificate": {"regret": "regret", "proved_optimal": "proved_optimal"},
}
_VERDICTS = "constraints", "goal", "proved_part"


def is_answer(content: Any) -> bool:
    return isinstance(content, dict) and "certificate" in content and "format" not in content


def is_checkable(content: Any) -> bool:
    return isinstance(content, dict) and (
        ("format" in content and "id" not in content) or is_answer(content)
    )


def joint_verdict(content: Any, verdicts: list[checker.Verdict]) -> dict[str, Any]:
    if not verdicts[0]:
        return {"valid": False, "reason": verdicts[0].reason}
    verdict = {"valid": True, "claim": verdicts[0].claim, "question": verdicts[0].question}
    if not is_answer(content):
        return verdict
    claim: dict[str, Any] = {}
    for proof, own in zip(certificates_in(content), verdicts, strict=True):
        proved = own.claim or {}
        names = _PROOFS[proof] | {name: name for name in ("among", *_VERDICTS)}
        claim |= {
            field: proved.get(field, proved[name])
            for field, name in names.items()
            if name in proved
        }
    return verdict | {"claim": claim, "unchecked": unchecked(content)}


def certificates_in(content: Any) -> dict[str, Any]:
    if not is_answer(content):
        return {"certificate": content}
    return {
        name: content[name]
        for name in _PROOFS
        if name == "certificate" or content.get(name) is not None
    }


def distinct(content: Any) -> list[Any]:
    """One certificate of version 3 has both bounds."""
    first, *others = certificates_in(content).values()
    return [first, *(own for own in others if own != first)]


def check(content: Any, verify: Callable[[Any], checker.Verdict]) -> list[checker.Verdict]:
    """A verdict for each certificate, or one that says why the file is not valid."""
    verdicts: dict[str, checker.Verdict] = {}
    for name, certificate in certificates_in(content).items():
        is_repeated = verdicts and certificate == content["certificate"]
        verdicts[name] = verdicts["certificate"] if is_repeated else verify(certificate)
        if not verdicts[name]:
            return [verdicts[name]]
    reason = _objection(content, verdicts) if is_answer(content) else None
    return [checker.Verdict(False, reason)] if reason else list(verdicts.values())


def _objection(answer: Any, verdicts: dict[str, Any]) -> str | None:
    """An answer must say what its certificates prove, and they must be of one question."""
    if "upper_bound" in answer and "upper_certificate" not in verdicts:
        return "The answer's upper_bound has no upper_certificate."
    question = verdicts["certificate"].question
    for proof, verdict in verdicts.items():
        for position, (field, name) in enumerate(_PROOFS[proof].items()):
            has_none = (
                answer.get(next(iter(_PROOFS[proof])), 0) is None
                and not verdict.claim.keys() & _PROOFS[proof].keys()
            )
            is_due = (position == 0 or field in answer) and not (has_none and not answer.get(field))
            if is_due and (
                name not in verdict.claim
                or answer.get(field) != verdict.claim.get(field, verdict.claim[name])
            ):
                return f"The answer's {field} is not what its {proof} proves."
        # A regret also assumes something of the actions that were not chosen.
        own = answer[proof]["chosen"]["question"] if "regret" in verdict.claim else verdict.question
        if differing := [key for key in own | question if own.get(key) != question.get(key)]:
            return (
                f"The answer's certificates are not of one question: they differ in {differing[0]}."
            )
    for name in _VERDICTS:
        if not _agrees(answer.get(name), verdicts["certificate"].claim.get(name), name):
            return f"The answer's {name} is not what its certificate proves."
    is_untold = answer.get("verdict") == "cannot_tell"
    actions = answer.get("actions")
    if "action_space" in question and isinstance(actions, list):
        actions = [own if isinstance(own, list) else [own] for own in actions]
    if actions != (None if is_untold else question.get("actions")):
        return "The answer and its certificates are not of one question: they differ in actions."
    return None


def _agrees(given: Any, proved: Any, name: str) -> bool:
    """A margin and a step are certified only where the verdict is `proved`."""
    if name == "proved_part":
        return bool((given.get("boxes") or None if isinstance(given, dict) else given) == proved)
    if isinstance(proved, list):
        return (
            isinstance(given, list)
            and len(given) == len(proved)
            and all(_agrees(*own, name) for own in zip(given, proved, strict=True))
        )
    if proved is None or not isinstance(given, dict):
        return given is None and proved is None
    return all(given.get(key) == proved.get(key) for key in (*proved, "counterexample"))


def unchecked(content: Any) -> list[str]:
    """An answer's other fields have no certificate."""
    if not is_answer(content):
        return []
    proved = {field for proof in certificates_in(content) for field in _PROOFS[proof]}
    return [name for name in content if name not in {"actions", *_VERDICTS, *_PROOFS, *proved}]


def statement(claim: Any, question: Any) -> str:
    assumed = dict(question)
    listed, box = assumed.pop("actions", None), assumed.pop("initial_set", None)
    horizon = len(listed) if listed else assumed.pop("horizon")
    actions = (
        spelt(listed)
        if listed
        else f"the policy, for {'ever' if horizon == 'forever' else f'{horizon} steps'},"
    )
    start = (
        f"({spelt(assumed.pop('initial_state'))})"
        if box is None
        else f"anywhere in {json.dumps(box)}"
    )
    if history := assumed.pop("history", None):
        start = (
            f"({spelt(history['states'][-1])}), after its history of "
            f"{len(history['actions'])} steps,"
        )
    sides = ("lower_bound", "at least", at_least), ("upper_bound", "at most", at_most)
    bound = " and ".join(
        f"{words} {shown(claim[side])}" for side, words, shown in sides if side in claim
    )
    returns = f"returns {bound}" if bound else "has no bound on its return"
    lines = [f"Valid: {actions} from {start} {returns}."]
    if "mean_lower_bound" in claim or "mean_upper_bound" in claim:
        lines.append(mean_return(claim))
    for stated, own in zip(
        assumed.pop("constraints", ()), claim.get("constraints", ()), strict=True
    ):
        lines.append(
            constraint_verdict(
                f"{stated['holds']}, from step {stated['from']} to {stated.get('to', 'the end')}",
                own,
            )
        )
    lines += [goal_verdict(claim["goal"])] if "goal" in claim else []
    if "proved_part" in claim:
        lines.append(
            f"All that was asked holds from these starts: {json.dumps(claim['proved_part'])}"
        )
    if "regret" in claim:
        lead = (
            "does better"
            if claim["proved_optimal"]
            else f"beats it by more than {at_most(claim['regret'])}"
        )
        lines.append(f"No other sequence of {spelt(claim['among'])} {lead}.")
    if count := claim.get("steps_on_range"):
        lines.append(on_range(count, horizon, "That bound"))
    if count := claim.get("upper_steps_on_range"):
        lines.append(on_range(count, horizon, "The upper bound"))
    return "\n  ".join([*lines, f"It assumes {json.dumps(assumed)}"])
