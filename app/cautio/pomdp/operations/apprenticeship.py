"""Questions about an MDP's structure, and about demonstrations in it."""

from typing import Any, Literal, NamedTuple

import numpy as np
from typing_extensions import TypedDict

from cautio.errors import InvalidInputError
from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.deadlines import Deadline, seconds_left, share_of, with_grace
from cautio.pomdp.closure import Closure, closure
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
from cautio.pomdp.planning.mdp import iterate
from cautio.pomdp.policies import Table, certain
from cautio.pomdp.policy_format import PolicyDocument, table_document
from cautio.pomdp.psr import require_room

InverseMethod = Literal["max-margin", "linear-program"]
ExpertEstimate = Literal["bootstrapped", "monte-carlo"]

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


def minimisation(model: Model, objective: Objective, deadline: Deadline) -> MinimisationAnswer:
    blocks, whole = coarsest_blocks(model, deadline), Process(model.moves, model.rewards)
    small, count = quotient(whole, blocks), int(blocks.max()) + 1
    moves = small.moves.tocoo()
    entries = zip(
        moves.row.tolist(), moves.col.tolist(), moves.data.clip(max=1).tolist(), strict=True
    )
    return {
        **_tabled(
            model,
            objective,
            _worth(small, objective.discount, deadline).argmax(axis=0)[blocks],
            deadline,
        ),
        "block_count": count,
        "blocks": blocks.tolist(),
        "error": max(errors_of(whole, small, certain(blocks, count))),
        "model": {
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
        },
    }


def homomorphism(
    model: Model,
    target: Model,
    anchors: list[tuple[int, int]],
    objective: Objective,
    deadline: Deadline,
) -> HomomorphismAnswer:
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


def transferred(
    model: Model,
    shown: Episodes,
    features: Floats | None,
    depth: int,
    threshold: float,
    objective: Objective,
    deadline: Deadline,
) -> TransferAnswer:
    marks = model.rewards if features is None else features[:, 0]
    if not (ranges := np.ptp(marks, axis=1, keepdims=True)).any():
        raise InvalidInputError(
            "Nothing tells the states apart. Give features that vary.", field="features"
        )
    counts = np.zeros(model.rewards.shape).T
    np.add.at(counts, (shown.states, shown.actions), 1)
    matching, marks = (
        share_of(deadline, 0.9),
        np.unique(
            (marks - marks.min(axis=1, keepdims=True)) / np.where(ranges > 0, ranges, 1), axis=0
        ),
    )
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


def reward_features(
    model: Model, features: Floats, depth: int | None, most: int | None, deadline: Deadline
) -> FeaturesAnswer:
    found = _extended(model, features, depth, most, deadline)
    return {
        "dimension": len(found.words),
        "complete": found.is_closed,
        "features": found.vectors.tolist(),
        "words": _words(model, found),
    }


class Inverting(NamedTuple):
    method: InverseMethod
    estimate: ExpertEstimate
    margin: Margin
    depth: int


def inverse(
    model: Model,
    shown: Episodes,
    features: Floats,
    options: Inverting,
    objective: Objective,
    deadline: Deadline,
) -> InverseAnswer:
    if not features.any():
        raise InvalidInputError("Every feature is 0 everywhere.", field="features")
    found, depths = None, np.zeros(len(features))
    if options.depth:
        found = _extended(model, features, options.depth, None, deadline)
        features, depths = (
            found.vectors[:, None],
            np.array([len(word.letters) for word in found.words]),
        )
    # A feature counts the same in any unit.
    scales = _DEEPER**depths / np.abs(features).max(axis=(1, 2)).clip(min=1e-100)
    apprentice = Apprentice(
        model, objective.discount, features * scales[:, None, None], shown, share_of(deadline, 0.9)
    )
    is_bootstrapped = options.estimate == "bootstrapped"
    learned = (
        apprentice.by_margin(is_bootstrapped, options.margin)
        if options.method == "max-margin"
        else apprentice.by_program(is_bootstrapped)
    )
    return {
        **_tabled(model, objective, learned.policy, deadline),
        "status": "finished" if learned.is_whole else "time_limit",
        "weights": (learned.weights * scales).tolist(),
        "words": _words(model, found) if found else None,
        "objective": learned.objective,
    }
