"""A regret certificate: a lower bound on one sequence, and upper bounds that cover the others."""

from collections.abc import Callable, Collection
from fractions import Fraction
from typing import Any, NamedTuple

from cautio.checker.exact import float_below
from cautio.checker.reading import Action, Json
from cautio.checker.size import MOST_COVERING, require_at_most

REGRET_FORMAT = "cautio-regret-certificate"

Sequence = tuple[Action, ...]


class Checked(NamedTuple):
    """What one certificate proves."""

    actions: list[Any]
    claim: dict[str, Any]
    # The most that the steps from one to another can add to an upper bound, by the range.
    most_on_range: Callable[[int, int], Fraction]

    def bound(self, part: Json, side: str) -> Fraction:
        part.require(side in self.claim, f"has no {side}")
        return Fraction(self.claim[side])


def parts_of(document: Json) -> list[Json]:
    """Its certificates, the chosen sequence's first."""
    document.only("format", "version", "regret", "among", "chosen", "cover")
    document["version"].require(document["version"].number() == 1, "is not 1, the one known here")
    for name in ("among", "cover"):
        require_at_most(document[name], document[name].length(), MOST_COVERING, "entries")
    return [document["chosen"], *document["cover"]]


def check_regret(
    document: Json, check: Callable[[Json], Checked], logged: Collection[Action]
) -> tuple[dict[str, Any], Checked]:
    """Returns the question, with the assumptions of all actions, and the chosen one's claim."""
    chosen, *cover = parts_of(document)
    among = dict.fromkeys(item.action() for item in document["among"])
    for action in logged:
        document["among"].require(action in among, f"leaves out the log's action {action!r}")
    for part in (chosen, *cover):
        is_plain = not any(
            name in part["question"] for name in ("action_space", "policy", "constraints", "goal")
        )
        part.require(is_plain, "is not about the return of a sequence of labels alone")
    checked = check(chosen)
    allowed = checked.bound(chosen, "lower_bound") + document["regret"].exact(0)
    sequence = tuple(checked.actions)
    covered, assumed = [sequence], dict[Action, Any]()
    for part in (chosen, *cover):
        question = part["question"]
        if part is not chosen:
            upper = (proved := check(part)).bound(part, "upper_bound")
            covered.append(prefix := tuple(proved.actions))
            question.require(len(prefix) <= len(sequence), "has more steps than the chosen one")
            upper += proved.most_on_range(len(prefix), len(sequence))
            part.require(
                upper <= allowed,
                f"allows a return of {-float_below(-upper)}, which the regret does not reach",
            )
        is_same = _setting(question) == _setting(chosen["question"]) and all(
            assumed.setdefault(entry["action"], entry) == entry
            for entry in question.value["assumptions"]
        )
        question.require(is_same, "differs from the other certificates' in more than its actions")
        question.require(among.keys() >= set(covered[-1]), "takes an action that is not in among")
    missed = _uncovered(covered, list(among))
    document["cover"].require(missed is None, f"has no bound on sequences that start {missed}")
    return {**chosen["question"].value, "assumptions": list(assumed.values())}, checked


def _setting(question: Json) -> dict[str, Any]:
    return {**question.value, "actions": None, "assumptions": None}


def _uncovered(covered: list[Sequence], among: list[Action]) -> list[Action] | None:
    """Follow the tree of the covered sequences. Each fork must have a branch for every action."""
    waiting: list[tuple[Sequence, list[Sequence]]] = [((), covered)]
    while waiting:
        prefix, below = waiting.pop()
        if not below:
            return list(prefix)
        if min(map(len, below)) > len(prefix):
            branches: dict[Action, list[Sequence]] = {action: [] for action in among}
            for sequence in below:
                branches[sequence[len(prefix)]].append(sequence)
            waiting += [((*prefix, action), found) for action, found in branches.items()]
    return None
