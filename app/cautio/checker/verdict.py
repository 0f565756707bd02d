"""The whole check, in order. A certificate is valid only when every stage has passed."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any

from cautio.checker.chain import chain_value, read_balls
from cautio.checker.consistency import Lookup, require_consistent, require_in_data
from cautio.checker.cover import REGRET_FORMAT, Checked, check_regret, parts_of
from cautio.checker.elementary import ONE
from cautio.checker.lifted import lifted
from cautio.checker.question import Question, read_question
from cautio.checker.reading import FORMAT, VERSION, Action, Json, RejectedError
from cautio.checker.size import Limits, OversizeError, require_small, require_small_tube
from cautio.checker.tree import tree_value
from cautio.checker.tube import steps_on_range, tube_value
from cautio.checker.zonotope import Proof, require_reached

_USUAL_LIMITS = Limits()


@dataclass(frozen=True)
class Verdict:
    """A valid certificate proves `claim` of `question`. One past a `limit` was not checked."""

    valid: bool
    reason: str | None = None
    claim: dict[str, Any] | None = None
    question: dict[str, Any] | None = None
    limit: int | None = None

    def __bool__(self) -> bool:
        return self.valid


def verify(
    certificate: Any,
    has: Lookup | None = None,
    *,
    logged_actions: Collection[Action] = (),
    limits: Limits = _USUAL_LIMITS,
    tick: Callable[[], None] = lambda: None,
) -> Verdict:
    """Check a parsed certificate and, given `has`, that the data hold what it cites.

    A regret must be over all the `logged_actions`. `tick` is called often, and may raise to
    abandon a long check.
    """
    try:
        check = partial(_checked, has=has, limits=limits, tick=tick)
        return _verdict(Json(certificate), check, logged_actions)
    except OversizeError as rejection:
        return Verdict(False, str(rejection), limit=rejection.limit)
    except RejectedError as rejection:
        return Verdict(False, str(rejection))


def _verdict(
    document: Json, check: Callable[[Json], Checked], logged: Collection[Action]
) -> Verdict:
    if document["format"].value != REGRET_FORMAT:
        return Verdict(True, claim=check(document).claim, question=document["question"].value)
    for part in parts_of(document):
        _require_known(part)
    (question, chosen), regret = check_regret(document, check, logged), document["regret"].number()
    claim = {"regret": regret, "proved_optimal": regret == 0, "among": document["among"].value}
    return Verdict(True, claim=chosen.claim | claim, question=question)


def _checked(
    certificate: Json, has: Lookup | None, limits: Limits, tick: Callable[[], None]
) -> Checked:
    _require_known(certificate)
    if certificate["version"].number() == 3:
        return _with_claims(certificate, has, limits, tick)
    require_small(certificate, limits)
    question, side = _check(certificate, has, tick), _side(certificate)[0]
    on_range = steps_on_range(certificate["proof"], len(question.actions))
    claim = {side: certificate[side].number(), "steps_on_range": on_range}
    return Checked(question.actions, claim, lambda *steps: -question.range_floor(*steps))


def _with_claims(
    certificate: Json, has: Lookup | None, limits: Limits, tick: Callable[[], None]
) -> Checked:
    certificate.only("format", "version", "claims", "question", "transitions", "proof")
    listed, kind = certificate["claims"], certificate["proof"]["kind"]
    kind.require(kind.value in ("zonotope", "lifted"), "is not a kind of proof")
    if kind.value == "lifted":
        listed.require(listed.length() == 1, "are not one, as a lifted proof gives")
        (claim,) = listed
        side = claim.only("kind", "value")["kind"]
        side.require(side.value in ("lower_bound", "upper_bound"), "is not a kind of bound")
        checked = _checked(
            lifted(certificate, side.value, claim["value"].number()), None, limits, tick
        )
    else:
        require_small_tube(certificate, limits)
        proof = Proof(certificate, 2 * max(limits.steps, limits.tube_steps), tick)
        actions = certificate["question"].value.get("actions", [])
        checked = Checked(
            actions,
            proof.claims(listed),
            lambda *steps: Fraction(proof.asked.on_range(*steps)[1], ONE),
        )
    for row in certificate["transitions"] if has else ():
        tick()
        state, reward, successor = (row[name].value for name in ("state", "reward", "next_state"))
        row.require(
            bool(has and has(row["action"].value, state, reward, successor)), "is not in the data"
        )
    return checked


def _require_known(certificate: Json) -> None:
    certificate["format"].require(certificate["format"].value == FORMAT, f"is not {FORMAT}")
    version = certificate["version"]
    version.require(
        version.number() in range(1, VERSION + 1), f"is not 1 to {VERSION}, those known here"
    )


def _side(certificate: Json) -> tuple[str, int]:
    return ("upper_bound", -1) if "upper_bound" in certificate else ("lower_bound", 1)


def _check(certificate: Json, has: Lookup | None, tick: Callable[[], None]) -> Question:
    (side, sign), version = _side(certificate), certificate["version"]
    certificate.only("format", "version", side, "question", "transitions", "proof")
    claim, proof = sign * certificate[side].exact(), certificate["proof"]
    proof["kind"].require(
        proof["kind"].value in ("chain", "tree", "tube"), "is not a kind of proof"
    )

    question = read_question(certificate, sign, tick)
    version.require(version.number() > 1 or _is_version_1(certificate), "is too low for its fields")
    if has is not None:
        require_in_data(question, certificate["transitions"], has)
    require_consistent(question, certificate["transitions"])
    require_reached(certificate[side], sign, _value(question, proof))
    certificate[side].require(claim <= _range_ceiling(question), "is more than reward_range allows")
    return question


def _range_ceiling(question: Question) -> Fraction | float:
    if question.reward_range is None:
        return math.inf
    low, high = question.reward_range
    return -replace(question, reward_range=(-high, -low)).range_floor(0, len(question.actions))


def _value(question: Question, proof: Json) -> Fraction:
    may_end_unseen = question.episodes_end and question.region is None and len(question.actions) > 1
    proof.require(not may_end_unseen, "has no region in which to show that the episode goes on")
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
