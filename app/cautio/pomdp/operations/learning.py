"""Questions that learn a policy with memory: from rewards, or from demonstrations."""

from typing import Annotated, Literal, NotRequired

import numpy as np
from pydantic import Field
from typing_extensions import TypedDict

from cautio.errors import InvalidInputError, TimeLimitError
from cautio.numerics.deadlines import GRACE_SECONDS, postponed, seconds_left, share_of
from cautio.pomdp.closure import require_time
from cautio.pomdp.learning import imitation
from cautio.pomdp.learning.ascent import Learned, Schedule, ascend
from cautio.pomdp.learning.forms import Representation
from cautio.pomdp.learning.gradients import FromEpisodes, InModel, Sampled
from cautio.pomdp.learning.imitation import Method
from cautio.pomdp.names import Names
from cautio.pomdp.operations.plans import planning_for
from cautio.pomdp.operations.requests import (
    Discount,
    Iterations,
    Seed,
    Share,
    ValueRequest,
    episodes_of,
)
from cautio.pomdp.operators import OperatorPolicy, Operators
from cautio.pomdp.policy_format import Alphabet, PolicyDocument, operators_document, read_policy
from cautio.questions.call import Call
from cautio.questions.fields import TimedRequest
from cautio.questions.operation import operation

Memory = Annotated[int, Field(ge=1, le=64)]


class AscentRequest(TimedRequest):
    representation: Representation = "predictive"
    memory: Memory = 8
    """The number of core histories, or of a controller's nodes."""
    iterations: Iterations = 300
    restarts: Annotated[int, Field(ge=1, le=1000)] = 4
    step_size: Annotated[float, Field(gt=0, le=10)] = 0.2
    seed: Seed = 0


class GradientRequest(AscentRequest, ValueRequest):
    pass


class SampledGradientRequest(AscentRequest):
    memory: Memory = 4
    """The number of core histories, or of a controller's nodes."""
    iterations: Iterations = 150
    restarts: Annotated[int, Field(ge=1, le=1000)] = 2
    discount: Discount = 1.0


class ImitationRequest(TimedRequest):
    rank: Memory | None = None
    """By default, the least that predicts held-out episodes as well as any up to `max_rank`."""
    max_rank: Memory = 12
    method: Method | None = None
    """By default, both are tried."""
    window: Annotated[int, Field(ge=1, le=10**6)] = 5
    """How many steps the alarm averages over."""
    false_alarms: Share = 0.01
    """The share of held-out rows that may be flagged."""
    seed: Seed = 0


class DeparturesRequest(TimedRequest):
    policy: PolicyDocument


Ending = Literal["finished", "time_limit"]

_MOST_DEPARTURES = 10_000


class Response(TypedDict):
    """An observation, or null before any, and the action that answered it."""

    observation: str | None
    action: str


class Ascent(TypedDict):
    """`curve` follows the best run at every fifth iteration. It is a guide, not a bound."""

    status: Ending
    policy: PolicyDocument
    curve: list[float]
    core_histories: NotRequired[list[list[Response]]]


class GradientAnswer(Ascent):
    """The policy earns at least `value` in the model."""

    value: float


class SampledGradientAnswer(Ascent):
    """The estimate is on the held-out episodes, which chose the policy. It is no bound."""

    estimated_value: float
    standard_error: float
    effective_episodes: float
    logged_value: float


class RankTried(TypedDict):
    rank: int
    method: imitation.Method
    log_loss: float


class ImitationAnswer(RankTried):
    """Losses are in nats a step and, like `accuracy`, on held-out episodes."""

    status: Ending
    accuracy: float
    memoryless_log_loss: float
    tried: list[RankTried]
    policy: PolicyDocument


class Departure(TypedDict):
    """`row` is the first of a run of flagged rows, and `surprise` the highest in that run."""

    row: int
    rows: int
    surprise: float


class DeparturesAnswer(TypedDict):
    """`departures` lists at most 10,000."""

    log_loss: float
    accuracy: float
    threshold: float
    flagged_rows: int
    departures: list[Departure]


def _ascent(
    learned: Learned, document: PolicyDocument, actions: Names, observations: Names
) -> Ascent:
    answer: Ascent = {
        "status": "finished" if learned.is_whole else "time_limit",
        "policy": document,
        "curve": learned.curve,
    }
    if learned.histories:
        seen = [*observations, None]
        answer["core_histories"] = [
            [{"observation": seen[o], "action": actions[a]} for o, a in history]
            for history in learned.histories
        ]
    return answer


@operation
def ascend_in_model(request: GradientRequest, call: Call) -> GradientAnswer:
    """A policy with memory, by exact gradients."""
    planning, schedule = planning_for(request, call), _schedule(request)
    model, objective, deadline = planning.model, planning.objective, planning.deadline
    if model.kind == "dec-pomdp":
        raise InvalidInputError(
            "Policy gradient is for one agent. Plan for a team instead.", field="id"
        )
    climbing = share_of(deadline, 0.95)
    learned = ascend(
        InModel(model, objective, schedule.memory, climbing),
        len(model.observations),
        len(model.actions),
        schedule,
        climbing,
    )
    policy = OperatorPolicy(Operators.controller(learned.matrices), model.kind == "mdp")
    document = operators_document(policy, model.actions, model.observations)
    document["horizon"], document["discount"] = objective
    return {
        **_ascent(learned, document, model.actions, model.observations),
        "value": policy.value(model, objective, postponed(deadline, GRACE_SECONDS / 2)).low,
    }


@operation
def ascend_on_episodes(request: SampledGradientRequest, call: Call) -> SampledGradientAnswer:
    """A policy with memory, from logged episodes alone."""
    episodes, deadline = episodes_of(request, call).as_observed(), call.deadline(request)
    schedule, discount = _schedule(request), request.discount
    episodes.require("reward", "probability")
    actions, observations = episodes.names["action"], episodes.names["observation"]
    training, held_out = (
        Sampled(part, discount, deadline)
        for part in episodes.split(np.random.default_rng(schedule.seed))
    )
    require_time(deadline)
    logged = float(discount**episodes.steps @ episodes.rewards / (len(episodes.starts) - 1))
    landscape = FromEpisodes(training, held_out)
    learned = ascend(landscape, len(observations), len(actions), schedule, deadline)
    document = operators_document(
        OperatorPolicy(Operators.controller(learned.matrices), episodes.observes_first),
        actions,
        observations,
    )
    document["horizon"], document["discount"], found = (
        int(np.diff(episodes.starts).max()),
        discount,
        landscape.judged[learned.merit],
    )
    return {
        **_ascent(learned, document, actions, observations),
        "estimated_value": found.value,
        "standard_error": found.doubt,
        "effective_episodes": found.effective_episodes,
        "logged_value": logged,
    }


@operation
def imitate(request: ImitationRequest, call: Call) -> ImitationAnswer:
    """A predictive policy that acts as these demonstrations do."""
    episodes, deadline = episodes_of(request, call).as_observed(), call.deadline(request)
    ranks = range(request.rank or 1, (request.rank or request.max_rank) + 1)
    methods: list[Method] = [request.method] if request.method else ["likelihood", "spectral"]
    rng = np.random.default_rng(request.seed)
    actions, observations = episodes.names["action"], episodes.names["observation"]
    (training, held_out), shape = (
        (part.tracks() for part in episodes.split(rng)),
        (len(observations), len(actions)),
    )
    plain = imitation.judged(imitation.memoryless(training, shape), held_out, 1, deadline).loss
    judging = imitation.HeldOut(held_out, request.window, request.false_alarms)
    tried: list[imitation.Candidate] = []
    try:
        tried += imitation.candidates(training, judging, shape, ranks, methods, rng, deadline)
    except TimeLimitError:
        if not tried:
            raise
    if not tried:
        raise InvalidInputError(
            "The demonstrations are too few or too short for a spectral fit of this rank.",
            field="rank",
        )
    rank, method, loss, accuracy, threshold, policy = imitation.simplest_good(tried)
    document = operators_document(
        OperatorPolicy(policy, episodes.observes_first), actions, observations
    )
    document["alarm"] = {"window": request.window, "threshold": threshold}
    return {
        "status": "finished" if seconds_left(deadline) > 0 else "time_limit",
        "rank": rank,
        "method": method,
        "log_loss": loss,
        "accuracy": accuracy,
        "memoryless_log_loss": plain,
        "tried": [{"rank": c.rank, "method": c.method, "log_loss": c.loss} for c in tried],
        "policy": document,
    }


@operation
def departures(request: DeparturesRequest, call: Call) -> DeparturesAnswer:
    """Where these episodes depart from an imitated policy."""
    episodes, document = episodes_of(request, call).as_observed(), request.policy
    alphabet = Alphabet.of_policy(document)
    policy, alarm = read_policy(document, alphabet), document.get("alarm")
    if not (isinstance(policy, OperatorPolicy) and alarm):
        raise InvalidInputError(
            "This needs a policy with an alarm, as imitation gives.", field="policy.alarm"
        )
    if policy.observes_first != episodes.observes_first:
        raise InvalidInputError(
            "The policy and these episodes differ in whether the observation comes first.",
            field="policy.observes_first",
        )
    tracks = episodes.named(
        {"action": alphabet.actions[0], "observation": alphabet.observations[0]}
    ).tracks()
    loss, accuracy, scores = imitation.judged(
        policy.operators, tracks, alarm["window"], call.deadline(request)
    )
    flagged = np.flatnonzero(scores > alarm["threshold"])
    firsts = np.flatnonzero(
        (np.diff(flagged, prepend=-2) > 1) | np.isin(flagged, tracks.starts, kind="table")
    )
    runs = zip(
        episodes.rows[flagged[firsts[:_MOST_DEPARTURES]]].tolist(),
        np.diff(firsts, append=len(flagged))[:_MOST_DEPARTURES].tolist(),
        np.maximum.reduceat(scores[flagged], firsts)[:_MOST_DEPARTURES].tolist(),
        strict=True,
    )
    return {
        "log_loss": loss,
        "accuracy": accuracy,
        "threshold": alarm["threshold"],
        "flagged_rows": len(flagged),
        "departures": [
            {"row": row, "rows": rows, "surprise": surprise} for row, rows, surprise in runs
        ],
    }


def _schedule(request: AscentRequest) -> Schedule:
    return Schedule(*(getattr(request, name) for name in Schedule._fields))
