"""Questions about an MDP's structure, and about demonstrations in it."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, with_config
from typing_extensions import TypedDict

from cautio.errors import InvalidInputError
from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.deadlines import Deadline, seconds_left, share_of, with_grace
from cautio.pomdp.closure import Closure, closure, require_time
from cautio.pomdp.learning.episodes import Episodes
from cautio.pomdp.learning.homomorphisms import (
    Process,
    coarsest_blocks,
    errors_of,
    quotient,
    softest,
)
from cautio.pomdp.learning.inverse import Apprentice, Margin
from cautio.pomdp.learning.transfer import transfer
from cautio.pomdp.model import Matrix, Model, Rows
from cautio.pomdp.objective import Objective
from cautio.pomdp.operations.learning import Ending
from cautio.pomdp.operations.requests import Discount, Id, Iterations, Share, model_of
from cautio.pomdp.planning.mdp import iterate
from cautio.pomdp.policies import Table, certain
from cautio.pomdp.policy_format import NumberRows, PolicyDocument, table_document
from cautio.pomdp.psr import require_room
from cautio.questions.call import Call
from cautio.questions.fields import STRICT, Action, Count, TimedRequest
from cautio.questions.operation import operation

InverseMethod = Literal["max-margin", "linear-program"]
ExpertEstimate = Literal["bootstrapped", "monte-carlo"]


class EndlessRequest(TimedRequest):
    discount: Discount | None = None
    """Below 1. By default, the model's."""


@with_config(STRICT)
class Anchor(TypedDict):
    state: Action
    target_state: Action


class HomomorphismRequest(EndlessRequest):
    target: Id
    """The other MDP, with the same actions."""
    anchors: Annotated[list[Anchor], Field(max_length=100_000, fail_fast=True)] = []


class TransferRequest(EndlessRequest):
    demonstrations: Id
    """Episodes with states."""
    features: NumberRows | None = None
    """Each is a list over the states. By default, the model's rewards."""
    depth: Annotated[int, Field(ge=1, le=4)] = 2
    threshold: Share = 0.05
    """The error up to which neighbourhoods match, as a share of each feature's range."""


class InverseRequest(EndlessRequest):
    demonstrations: Id
    """Episodes with states."""
    features: NumberRows
    """Each is a list over the states, or over the states for each action in turn."""
    method: InverseMethod = "max-margin"
    estimate: ExpertEstimate = "bootstrapped"
    depth: Annotated[int, Field(ge=0, le=8)] = 0
    """Add the predictive reward features that look this many steps ahead."""
    loss: Annotated[float, Field(ge=0, le=1e6)] = 0.01
    """The margin for each step that contradicts a demonstration."""
    regularisation: Annotated[float, Field(ge=0, le=1e6)] = 1e-3
    iterations: Iterations = 200


class FeaturesRequest(TimedRequest):
    features: NumberRows
    """Each is a list over the states."""
    depth: Annotated[int, Field(ge=0, le=10**6)] | None = None
    """The most steps to look ahead."""
    max_dimension: Count | None = None
    """By default, as many as make two million numbers."""


_USUAL_NUMBERS = 2_000_000
# Each step further ahead halves a feature, so that its weight is four times as dear.
_DEEPER = 0.5


class Tabled(TypedDict):
    """The policy earns at least `value` under the model's own rewards."""

    policy: PolicyDocument
    value: float


class MinimisationAnswer(Tabled):
    """`blocks` is by state. `model` can be uploaded, and `policy` is its best one, lifted."""

    block_count: int
    blocks: list[int]
    error: float
    model: dict[str, Any]


class HomomorphismAnswer(Tabled):
    """`weights` is by state and the target's state. `reward_error` is a share of the rewards'
    range.
    """

    error: float
    transition_error: float
    reward_error: float
    weights: list[list[float]]


class TransferAnswer(Tabled):
    """`errors` is each state's best match, or null if time ran out before it had one."""

    status: Ending
    demonstrated: int
    matched: int
    unmatched: int
    errors: list[float | None]
    programs: int


class FeatureName(TypedDict):
    """The expectation of a given feature after these actions."""

    feature: int
    actions: list[str]


class FeaturesAnswer(TypedDict):
    """Unless `complete`, a limit ended the search while the span was still growing."""

    dimension: int
    complete: bool
    features: list[list[float]]
    words: list[FeatureName]


class InverseAnswer(Tabled):
    """The learned reward is Σ weights·features, over `words` if the features were extended."""

    status: Ending
    weights: list[float]
    words: list[FeatureName] | None
    objective: float


def require_mdp(model: Model, field: str = "id") -> Model:
    if model.kind != "mdp":
        raise InvalidInputError(
            f"This applies to an MDP, and the model is of the kind {model.kind}.", field=field
        )
    return model


def features_in(model: Model, given: list[list[float]], by_action: bool = False) -> Floats:
    """Feature × (1 or action) × state."""
    size, count = len(model.states), len(model.actions)
    allowed = {size, size * count} if by_action else {size}
    for i in (i for i, own in enumerate(given) if len(own) not in allowed):
        more = f", or {size * count} for each action in turn" if by_action else ""
        raise InvalidInputError(
            f"features[{i}] has {len(given[i])} numbers. It needs one for each of the {size} "
            f"states{more}.",
            field=f"features[{i}]",
        )
    require_room(len(given) * (longest := max(map(len, given))))
    return np.array([own * (longest // len(own)) for own in given], np.float64).reshape(
        len(given), -1, size
    )


def _tabled(
    model: Model, objective: Objective, chosen: Ints | Floats, deadline: Deadline
) -> Tabled:
    """From an action for each state, or their probabilities."""
    if chosen.ndim == 2 and (chosen.max(axis=1) == 1).all():
        chosen = chosen.argmax(axis=1)
    actions = chosen if chosen.ndim == 1 else chosen.argmax(axis=1)
    document, step = (
        table_document(model, actions.astype(np.int64)[None], objective),
        certain(actions.astype(np.int64), len(model.actions)),
    )
    if chosen.ndim == 2:
        del document["choices"]
        document["actions"], document["probabilities"], step = (
            [*model.actions],
            chosen.tolist(),
            Matrix(chosen),
        )
    return {
        "policy": document,
        "value": Table([step]).value(model, objective, with_grace(deadline)).low,
    }


def _worth(process: Process, discount: float, deadline: Deadline) -> Floats:
    """The best value of each action and state, where the marks are rewards."""
    rewards, width = np.ascontiguousarray(process.marks), 1e-10 * float(np.abs(process.marks).max())
    values = iterate(
        Rows.of(process.moves), rewards, discount, np.zeros(rewards.shape[1]), width, deadline
    ).values
    return np.asarray(rewards + discount * (process.moves @ values).reshape(rewards.shape))


@operation
def minimisation(request: EndlessRequest, call: Call) -> MinimisationAnswer:
    """The smallest MDP that behaves the same."""
    (model, objective), deadline = _mdp(request, call), call.deadline(request)
    blocks, whole = coarsest_blocks(model, deadline), Process(model.moves, model.rewards)
    small, count = quotient(whole, blocks), int(blocks.max()) + 1
    moves = small.moves.tocoo()
    entries = zip(
        moves.row.tolist(), moves.col.tolist(), moves.data.clip(max=1).tolist(), strict=True
    )
    # What cannot be cut short comes before the iterations, which take whatever time is left.
    error = max(errors_of(whole, small, certain(blocks, count)))
    require_time(deadline)
    document: dict[str, Any] = {
        "states": count,
        "actions": [*model.actions],
        "discount": objective.discount,
        "start": np.bincount(blocks, model.start).tolist(),
        "transitions": [
            {
                "action": model.actions[row // count],
                "state": row % count,
                "next_state": following,
                "probability": chance,
            }
            for row, following, chance in entries
        ],
        "rewards": small.marks.tolist(),
    }
    actions = _worth(small, objective.discount, deadline).argmax(axis=0)[blocks]
    return {
        **_tabled(model, objective, actions, deadline),
        "block_count": count,
        "blocks": blocks.tolist(),
        "error": error,
        "model": document,
    }


@operation
def homomorphism(request: HomomorphismRequest, call: Call) -> HomomorphismAnswer:
    """The closest soft map onto another MDP."""
    (model, objective), deadline = _mdp(request, call), call.deadline(request)
    target = require_mdp(call.find("models", request.target, "target"), "target")
    anchors = [
        (
            model.states.code(own["state"], "state", f"anchors[{i}].state"),
            target.states.code(own["target_state"], "state", f"anchors[{i}].target_state"),
        )
        for i, own in enumerate(request.anchors)
    ]
    if set(model.actions) != set(target.actions):
        raise InvalidInputError("The two models must have the same actions.", field="target")
    if len(dict(anchors)) < len(set(anchors)):
        raise InvalidInputError("A state is anchored to two states of the target.", field="anchors")
    if not anchors and not np.ptp(model.rewards, axis=1).any():
        raise InvalidInputError(
            "The rewards are the same in every state, so mapping all states alike could have no "
            "error, whatever the two models are. Give anchors, or rewards that tell states apart.",
            field="anchors",
        )
    order, size = (
        np.array([target.actions.codes[name] for name in model.actions]),
        len(target.states),
    )
    unit = float(np.ptp(np.hstack([model.rewards, target.rewards]))) or 1.0
    other = Process(
        target.moves[np.add.outer(order * size, np.arange(size)).ravel()],
        target.rewards[order] / unit,
    )
    found = softest(Process(model.moves, model.rewards / unit), other, anchors, deadline)
    actions = (_worth(other, objective.discount, deadline) @ found.weights.T).argmax(axis=0)
    return {
        **_tabled(model, objective, actions, deadline),
        "error": found.error,
        "transition_error": found.transition_error,
        "reward_error": found.mark_error,
        "weights": found.weights.tolist(),
    }


@operation
def transferred(request: TransferRequest, call: Call) -> TransferAnswer:
    """Demonstrated actions, carried to states with like surroundings."""
    (model, objective), deadline = _mdp(request, call), call.deadline(request)
    shown, depth, threshold = (
        _shown(model, request.demonstrations, call),
        request.depth,
        request.threshold,
    )
    features = features_in(model, request.features) if request.features else None
    marks = model.rewards if features is None else features[:, 0]
    if not (ranges := np.ptp(marks, axis=1, keepdims=True)).any():
        raise InvalidInputError(
            "Nothing tells the states apart. Give features that vary.", field="features"
        )
    counts = np.zeros(model.rewards.shape).T
    np.add.at(counts, (shown.states, shown.actions), 1)
    marks = (marks - marks.min(axis=1, keepdims=True)) / np.where(ranges > 0, ranges, 1)
    # NumPy's `unique` is slow on rows as long as these.
    matching, marks = share_of(deadline, 0.9), np.array(sorted({*map(tuple, marks.tolist())}))
    actions, errors, programs = transfer(
        Process(model.moves, marks), counts, depth, threshold, matching
    )
    demonstrated = int(counts.any(axis=1).sum())
    return {
        **_tabled(model, objective, actions, deadline),
        "status": "finished" if seconds_left(matching) > 0 else "time_limit",
        "demonstrated": demonstrated,
        "matched": int((errors <= threshold).sum()) - demonstrated,
        "unmatched": int((errors > threshold).sum()),
        "errors": [error if error < np.inf else None for error in errors.tolist()],
        "programs": programs,
    }


def _extended(
    model: Model, features: Floats, depth: int | None, most: int | None, deadline: Deadline
) -> Closure:
    if features.shape[1] > 1:
        raise InvalidInputError(
            "Only features of the state alone can be extended.", field="features"
        )
    most = min(most or max(_USUAL_NUMBERS // len(model.states), len(features)), len(model.states))
    require_room(most * len(model.states))
    return closure(features[:, 0], model.moves, deadline, most, depth)


def _words(model: Model, found: Closure) -> list[FeatureName]:
    return [
        {"feature": seed, "actions": [model.actions[a] for a in letters]}
        for letters, seed in found.words
    ]


@operation
def reward_features(request: FeaturesRequest, call: Call) -> FeaturesAnswer:
    """Features, with what they are expected to become."""
    model, deadline = model_of(request, call), call.deadline(request)
    features = features_in(model, request.features)
    found = _extended(model, features, request.depth, request.max_dimension, deadline)
    return {
        "dimension": len(found.words),
        "complete": found.is_closed,
        "features": found.vectors.tolist(),
        "words": _words(model, found),
    }


@operation
def inverse(request: InverseRequest, call: Call) -> InverseAnswer:
    """A reward under which demonstrations are best, and its policy."""
    (model, objective), deadline = _mdp(request, call), call.deadline(request)
    shown = _shown(model, request.demonstrations, call)
    features = features_in(model, request.features, by_action=True)
    margin = Margin(request.loss, request.regularisation, request.iterations)
    if not features.any():
        raise InvalidInputError("Every feature is 0 everywhere.", field="features")
    found, depths = None, np.zeros(len(features))
    if request.depth:
        found = _extended(model, features, request.depth, None, deadline)
        features, depths = (
            found.vectors[:, None],
            np.array([len(word.letters) for word in found.words]),
        )
    # A feature counts the same in any unit.
    scales = _DEEPER**depths / np.abs(features).max(axis=(1, 2)).clip(min=1e-100)
    apprentice = Apprentice(
        model, objective.discount, features * scales[:, None, None], shown, share_of(deadline, 0.9)
    )
    is_bootstrapped = request.estimate == "bootstrapped"
    learned = (
        apprentice.by_margin(is_bootstrapped, margin)
        if request.method == "max-margin"
        else apprentice.by_program(is_bootstrapped)
    )
    return {
        **_tabled(model, objective, learned.policy, deadline),
        "status": "finished" if learned.is_whole else "time_limit",
        "weights": (learned.weights * scales).tolist(),
        "words": _words(model, found) if found else None,
        "objective": learned.objective,
    }


def _mdp(request: EndlessRequest, call: Call) -> tuple[Model, Objective]:
    model = require_mdp(model_of(request, call))
    discount = model.discount if request.discount is None else request.discount
    if discount is None or discount == 1:
        raise InvalidInputError("This needs a discount below 1.", field="discount")
    return model, Objective(None, float(discount))


def _shown(model: Model, id: str, call: Call) -> Episodes:
    episodes: Episodes = call.find("episodes", id, "demonstrations")
    episodes.require("state")
    return episodes.within(model)
