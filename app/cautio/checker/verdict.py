"""The whole check, in order. A certificate is valid only when every stage has passed."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from cautio.checker.chain import chain_value, read_balls
from cautio.checker.consistency import Lookup, require_consistent, require_in_data
from cautio.checker.exact import float_below
from cautio.checker.question import Question, read_question
from cautio.checker.reading import FORMAT, VERSION, Json, RejectedError
from cautio.checker.tree import tree_value
from cautio.checker.tube import tube_value


@dataclass(frozen=True)
class Verdict:
    valid: bool
    reason: str | None = None

    def __bool__(self) -> bool:
        return self.valid


def verify(
    certificate: Any,
    has: Lookup | None = None,
    *,
    tick: Callable[[], None] = lambda: None,
) -> Verdict:
    """Check a parsed certificate and, given `has`, that the data hold what it cites.

    `tick` is called often, and may raise to abandon a long check.
    """
    try:
        _check(Json(certificate), has, tick)
    except RejectedError as rejection:
        return Verdict(False, str(rejection))
    return Verdict(True)


def _check(certificate: Json, has: Lookup | None, tick: Callable[[], None]) -> None:
    certificate["format"].require(certificate["format"].value == FORMAT, f"is not {FORMAT}")
    version = certificate["version"]
    version.require(
        version.number() in range(1, VERSION + 1), f"is not 1 to {VERSION}, those known here"
    )
    side, sign = ("upper_bound", -1) if "upper_bound" in certificate else ("lower_bound", 1)
    certificate.only("format", "version", side, "question", "transitions", "proof")
    claim, proof = sign * certificate[side].exact(), certificate["proof"]
    proof["kind"].require(
        proof["kind"].value in ("chain", "tree", "tube"), "is not a kind of proof"
    )

    question = read_question(certificate, sign, tick)
    version.require(version.number() > 1 or _is_version_1(certificate), "is too low for its fields")
    if has is not None:
        require_in_data(certificate["transitions"], len(question.initial_state), has)
    require_consistent(question)
    proved = _value(question, proof)
    if claim > proved:
        raise RejectedError(
            f"certificate.{side} claims {certificate[side].number()}, but the proof gives only "
            f"{sign * float_below(proved)}."
        )


def _value(question: Question, proof: Json) -> Fraction:
    if proof["kind"].value == "tube":
        return tube_value(question, proof)
    proof.require(question.region is None, "does not show that the state stays in the region")
    if proof["kind"].value == "chain":
        return chain_value(question, proof)
    balls = read_balls(question, proof.only("kind", "balls", "boxes", "nodes")["balls"])
    return tree_value(question, balls, proof)


def _is_version_1(certificate: Json) -> bool:
    question = certificate["question"].value
    return (
        certificate["proof"]["kind"].value != "tube"
        and len(question) == 4
        and all(len(entry) == 3 for entry in question["assumptions"])
    )
