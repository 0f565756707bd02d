"""A regret certificate: a lower bound on one sequence, and upper bounds that cover the others."""

from collections.abc import Callable, Collection
from typing import Any

from cautio.checker.exact import float_below
from cautio.checker.question import Question
from cautio.checker.reading import Action, Json
from cautio.checker.size import MOST_COVERING, require_at_most

REGRET_FORMAT = "cautio-regret-certificate"

Sequence = tuple[Action, ...]


def parts_of(document: Json) -> list[Json]:
    """Its certificates, the chosen sequence's first."""
    document.only("format", "version", "regret", "among", "chosen", "cover")
    document["version"].require(document["version"].number() == 1, "is not 1, the one known here")
    for name in ("among", "cover"):
        require_at_most(document[name], document[name].length(), MOST_COVERING, "entries")
    return [document["chosen"], *document["cover"]]


def check_regret(
    document: Json, check: Callable[[Json], Question], logged: Collection[Action]
) -> dict[str, Any]:
    """Returns the question, with the assumptions of all actions. `check` checks one bound."""
    chosen, *cover = parts_of(document)
    among = dict.fromkeys(item.action() for item in document["among"])
    for action in logged:
        document["among"].require(action in among, f"leaves out the log's action {action!r}")
    allowed = chosen["lower_bound"].exact() + document["regret"].exact(0)
    sequence = tuple(check(chosen).actions)
    covered, assumed = [sequence], dict[Action, Any]()
    for part in (chosen, *cover):
        question = part["question"]
        if part is not chosen:
            upper, proved = part["upper_bound"].exact(), check(part)
            covered.append(prefix := tuple(proved.actions))
            question.require(len(prefix) <= len(sequence), "has more steps than the chosen one")
            upper -= proved.range_floor(len(prefix), len(sequence))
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
    return {**chosen["question"].value, "assumptions": list(assumed.values())}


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
