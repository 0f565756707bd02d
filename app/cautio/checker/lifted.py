"""A first-order proof with continuous actions, as one about a system with labels.

The lifted state is the state and the action together. A step's label stands for the next action.
"""

from typing import Any

from cautio.checker.reading import Json


def lifted(certificate: Json, side: str, claim: float) -> Json:
    """The certificate of version 2 that this one stands for."""
    question, proof = certificate["question"], certificate["proof"].only("kind", "labels", "proof")
    m = question["action_space"]["low"].length()
    space = [
        question["action_space"].only("low", "high")[name].vector(m) for name in ("low", "high")
    ]

    def inputs(action: Json) -> list[float]:
        found = [*action.vector(m)]
        action.require(
            all(a <= u <= b for u, a, b in zip(found, *space, strict=True)),
            "is outside action_space",
        )
        return found

    def joined(state: Json, action: list[float]) -> list[float]:
        return [*state.vector(question["initial_state"].length()), *action]

    actions = [*map(inputs, question["actions"])]
    question["actions"].require(len(actions) > 0, "is empty")
    following, firsts = [*actions[1:], actions[-1]], dict[Any, int]()
    labels = [firsts.setdefault((*u, *following[t]), t) for t, u in enumerate(actions)]
    question["assumptions"].require(question["assumptions"].length() == 1, "are not one entry")
    # A Lipschitz constant holds beyond the action space too, by clipping. A curvature does not.
    entry = next(iter(question["assumptions"])).only(
        "lipschitz", "tolerance", "disturbance", "known_reward"
    )
    proof["labels"].require(
        proof["labels"].length() == certificate["transitions"].length(), "are not one for each row"
    )
    rows = []
    for row, label in zip(certificate["transitions"], proof["labels"], strict=True):
        successor = joined(row["next_state"], following[label.index(len(actions))])
        state = joined(row["state"], inputs(row["action"]))
        rows.append(row.value | {"state": state, "action": label.value, "next_state": successor})
    stated = {name: value for name, value in question.value.items() if name != "action_space"} | {
        "initial_state": joined(question["initial_state"], actions[0]),
        "actions": labels,
        "assumptions": [entry.value | {"action": label} for label in firsts.values()],
    }
    parts = {"question": stated, "transitions": rows, "proof": proof["proof"].value}
    return Json({"format": certificate["format"].value, "version": 2, side: claim, **parts})
