"""Policies as JSON: as they are given out, and as they are read back."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, NotRequired

import numpy as np
from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from cautio.errors import InvalidInputError
from cautio.numerics.arrays import Floats, Ints
from cautio.pomdp.graphs import END, Graph
from cautio.pomdp.model import Matrix, Model
from cautio.pomdp.names import Names
from cautio.pomdp.objective import Objective
from cautio.pomdp.operators import OperatorPolicy, Operators
from cautio.pomdp.policies import Graphs, Policy, Table, certain, require_room

_STRICT = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)
_Words = Annotated[list[str], Field(min_length=1, fail_fast=True)]
_Numbers = Annotated[list[Annotated[float, Field(ge=-1e50, le=1e50)]], Field(fail_fast=True)]
NumberRows = Annotated[list[_Numbers], Field(min_length=1, fail_fast=True)]


@with_config(_STRICT)
class PolicyNode(TypedDict):
    """`next` has a node for each observation, or is empty at the last step."""

    action: str
    next: Annotated[list[Annotated[int, Field(ge=0, lt=2**31)]], Field(fail_fast=True)]


@with_config(_STRICT)
class AgentPolicy(TypedDict):
    """It starts in the first node."""

    observations: _Words
    nodes: Annotated[list[PolicyNode], Field(min_length=1, fail_fast=True)]


@with_config(_STRICT)
class Alarm(TypedDict):
    """A row is flagged when the mean surprise of the last `window` steps is above `threshold`."""

    window: Annotated[int, Field(ge=1, le=10**6)]
    threshold: float


@with_config(_STRICT)
class PolicyDocument(TypedDict):
    """A graph has `observations` and `nodes`, and a joint policy has `agents`.

    A table has `states`, and either `choices` by step and state, or `actions` and `probabilities`.
    Operators have `actions`, `observations`, `start`, `operators` and `normaliser`. `horizon` and
    `discount` are what it was made for.
    """

    kind: Literal["graph", "joint", "table", "operators"]
    horizon: NotRequired[Annotated[int, Field(ge=1, le=10**9)] | None]
    discount: NotRequired[Annotated[float, Field(ge=0, le=1)]]
    observations: NotRequired[_Words]
    nodes: NotRequired[Annotated[list[PolicyNode], Field(min_length=1, fail_fast=True)]]
    agents: NotRequired[Annotated[list[AgentPolicy], Field(min_length=1, fail_fast=True)]]
    states: NotRequired[_Words]
    choices: NotRequired[Annotated[list[_Words], Field(min_length=1, fail_fast=True)]]
    actions: NotRequired[_Words]
    probabilities: NotRequired[NumberRows]
    start: NotRequired[_Numbers]
    operators: NotRequired[
        Annotated[list[Annotated[list[NumberRows], Field(fail_fast=True)]], Field(fail_fast=True)]
    ]
    normaliser: NotRequired[_Numbers]
    floor: NotRequired[Annotated[float, Field(ge=0, le=1)]]
    observes_first: NotRequired[bool]
    alarm: NotRequired[Alarm]


class Alphabet(NamedTuple):
    """The names that a policy is read against."""

    actions: list[Names]
    observations: list[Names]
    states: Names | None  # if they are observed

    @classmethod
    def of(cls, model: Model) -> "Alphabet":
        return cls(
            model.actions_by_agent,
            model.observations_by_agent,
            model.states if model.kind == "mdp" else None,
        )

    @classmethod
    def of_policy(cls, document: PolicyDocument) -> "Alphabet":
        if (kind := document["kind"]) == "joint":
            raise _fault("kind", "A joint policy needs its model")
        if kind == "graph":
            actions = [node["action"] for node in _field(document, "nodes")]
        else:
            actions = document.get("actions") or [
                name
                for step in _field(document, "choices" if kind == "table" else "actions")
                for name in step
            ]
        seen = Names(_field(document, "states" if kind == "table" else "observations"))
        return cls([Names(dict.fromkeys(actions))], [seen], seen)


def operators_document(
    policy: OperatorPolicy, actions: Names, observations: Names
) -> PolicyDocument:
    start, matrices, normaliser, _, floor = policy.operators
    return {
        "kind": "operators",
        "actions": [*actions],
        "observations": [*observations],
        "observes_first": policy.observes_first,
        "start": start.tolist(),
        "operators": matrices.tolist(),
        "normaliser": normaliser.tolist(),
        "floor": floor,
    }


def graphs_document(model: Model, graphs: list[Graph], objective: Objective) -> PolicyDocument:
    agents: list[AgentPolicy] = [
        {
            "observations": [*observations],
            "nodes": [
                {"action": actions[action], "next": [] if successors[0] == END else successors}
                for action, successors in zip(
                    graph.actions.tolist(), graph.successors.tolist(), strict=True
                )
            ],
        }
        for graph, actions, observations in zip(
            graphs, model.actions_by_agent, model.observations_by_agent, strict=True
        )
    ]
    document: PolicyDocument = {
        "kind": "joint",
        "horizon": objective.horizon,
        "discount": objective.discount,
    }
    if len(agents) > 1:
        return {**document, "agents": agents}
    return {
        **document,
        "kind": "graph",
        "observations": agents[0]["observations"],
        "nodes": agents[0]["nodes"],
    }


def table_document(model: Model, choices: Ints, objective: Objective) -> PolicyDocument:
    named = [[model.actions[action] for action in step] for step in choices.tolist()]
    return {
        "kind": "table",
        "horizon": objective.horizon,
        "discount": objective.discount,
        "states": [*model.states],
        "choices": named,
    }


def read_policy(document: PolicyDocument, alphabet: Alphabet) -> Policy:
    kind, agents = document["kind"], len(alphabet.actions)
    if (kind == "joint" and len(_field(document, "agents")) != agents) or (
        kind != "joint" and agents > 1
    ):
        raise _fault("kind", f"The model needs a policy for {agents} agent{'s' * (agents > 1)}")
    if kind == "table":
        return _table(document, alphabet)
    if kind == "operators":
        return _operators(document, alphabet)
    parts = (
        [(f"agents[{i}].", own) for i, own in enumerate(document["agents"])]
        if kind == "joint"
        else [("", document)]
    )
    graphs = [
        _graph(own, place, *names)
        for (place, own), *names in zip(parts, alphabet.actions, alphabet.observations, strict=True)
    ]
    return Graphs(graphs, [*map(len, alphabet.actions)])


def _fault(field: str, detail: str) -> InvalidInputError:
    return InvalidInputError(f"policy.{field}: {detail}.", field=f"policy.{field}")


def _field(document: Any, name: str) -> Any:
    if name not in document:
        raise _fault(name, "This kind of policy needs this field")
    return document[name]


def _order(given: Sequence[str], wanted: Names, what: str, field: str) -> list[int]:
    """Where each wanted name stands among those given."""
    own = Names(given)
    if len(own.codes) < len(own):
        raise _fault(field, "A name is given twice")
    return [own.code(name, what, f"policy.{field}") for name in wanted]


def _graph(document: Any, place: str, actions: Names, observations: Names) -> Graph:
    nodes, given = _field(document, "nodes"), _field(document, "observations")
    order = _order(given, observations, "observation", f"{place}observations")
    for i, node in enumerate(nodes):
        if node["next"] and (len(node["next"]) != len(given) or max(node["next"]) >= len(nodes)):
            raise _fault(
                f"{place}nodes[{i}].next",
                f"It needs one of the {len(nodes)} nodes for each of the {len(given)} "
                "observations, or none",
            )
    require_room(len(nodes) * len(given))
    codes = [
        actions.code(node["action"], "action", f"policy.{place}nodes[{i}].action")
        for i, node in enumerate(nodes)
    ]
    successors = np.array([node["next"] or [END] * len(given) for node in nodes])[:, order]
    return Graph(np.array(codes), np.ascontiguousarray(successors)).from_node(0)


def _table(document: PolicyDocument, alphabet: Alphabet) -> Table:
    if alphabet.states is None:
        raise _fault("kind", "A table needs the state, which this model hides")
    states, actions = _field(document, "states"), alphabet.actions[0]
    order = _order(states, alphabet.states, "state", "states")
    if "probabilities" in document:
        codes = _codes(document, "action", actions)
        chances = _array(document["probabilities"], (len(states), len(codes)), "probabilities")[
            order
        ]
        if chances.min() < 0 or np.abs(chances.sum(axis=1) - 1).max() > 1e-6:
            raise _fault("probabilities", "Each row must be nonnegative and sum to 1")
        spread = Matrix(chances / chances.sum(axis=1, keepdims=True)) @ certain(
            np.array(codes), len(actions)
        )
        return Table([spread])
    steps = []
    for t, step in enumerate(_field(document, "choices")):
        if len(step) != len(states):
            raise _fault(
                f"choices[{t}]", f"It needs an action for each of the {len(states)} states"
            )
        steps.append(
            certain(
                np.array([actions.code(step[i], "action", f"policy.choices[{t}]") for i in order]),
                len(actions),
            )
        )
    return Table(steps)


def _operators(document: PolicyDocument, alphabet: Alphabet) -> OperatorPolicy:
    """An observation that the policy has never met moves it as the mean of those that it has."""
    observes_first, start = (
        document.get("observes_first", False),
        np.array(_field(document, "start"), np.float64),
    )
    if observes_first and alphabet.states is None:
        raise _fault("observes_first", "This model gives no observation before the first action")
    seen, actions = (
        _codes(document, what, names[0])
        for what, names in (("observation", alphabet.observations), ("action", alphabet.actions))
    )
    given = _array(
        _field(document, "operators"),
        (len(seen) + 1, len(actions), len(start), len(start)),
        "operators",
    )
    require_room((len(alphabet.observations[0]) + 1) * len(alphabet.actions[0]) * len(start) ** 2)
    matrices = np.zeros(
        (len(alphabet.observations[0]) + 1, len(alphabet.actions[0]), len(start), len(start))
    )
    matrices[:, actions] = given[:-1].mean(axis=0)
    matrices[np.ix_([*seen, -1], actions)] = given
    normaliser = _array(_field(document, "normaliser"), start.shape, "normaliser")
    return OperatorPolicy(
        Operators.of(start, matrices, normaliser, document.get("floor", 0.0)), observes_first
    )


def _codes(document: PolicyDocument, what: str, names: Names) -> list[int]:
    codes = [
        names.code(name, what, f"policy.{what}s[{i}]")
        for i, name in enumerate(_field(document, f"{what}s"))
    ]
    if len(set(codes)) < len(codes):
        raise _fault(f"{what}s", "A name is given twice")
    return codes


def _array(numbers: Any, shape: tuple[int, ...], field: str) -> Floats:
    try:
        return np.array(numbers, np.float64).reshape(
            shape if np.shape(numbers) == shape else (-1, -1)
        )
    except ValueError:
        raise _fault(field, f"It must be {' × '.join(map(str, shape))} numbers") from None
