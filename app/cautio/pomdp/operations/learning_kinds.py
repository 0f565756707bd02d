"""Every question that learns: its path, its shapes, and the service function that answers it."""

from typing import Any

from cautio.errors import InvalidInputError
from cautio.pomdp.learning.ascent import Schedule
from cautio.pomdp.learning.episodes import Episodes
from cautio.pomdp.learning.inverse import Margin
from cautio.pomdp.model import Model
from cautio.pomdp.objective import Objective
from cautio.pomdp.operations import apprenticeship, learning
from cautio.pomdp.operations import learning_requests as requests
from cautio.pomdp.operations.apprenticeship import features_in, require_mdp
from cautio.pomdp.operations.hidden_kinds import planning_for
from cautio.questions.call import Call
from cautio.questions.operation import Kind


def _schedule(request: requests.AscentRequest) -> Schedule:
    return Schedule(*(getattr(request, name) for name in Schedule._fields))


def _ascend_in_model(request: requests.GradientRequest, call: Call) -> Any:
    planning = planning_for(request, call)
    return learning.ascend_in_model(
        planning.model, planning.objective, _schedule(request), planning.deadline
    )


def _ascend_on_episodes(request: requests.SampledGradientRequest, call: Call) -> Any:
    episodes = call.store.episodes.get(request.id)
    return learning.ascend_on_episodes(
        episodes, request.discount, _schedule(request), call.deadline(request)
    )


def _imitate(request: requests.ImitationRequest, call: Call) -> Any:
    ranks = range(request.rank or 1, (request.rank or request.max_rank) + 1)
    options = learning.Imitating(
        ranks,
        [request.method] if request.method else ["likelihood", "spectral"],
        request.window,
        request.false_alarms,
        request.seed,
    )
    return learning.imitate(call.store.episodes.get(request.id), options, call.deadline(request))


def _departures(request: requests.DeparturesRequest, call: Call) -> Any:
    return learning.departures(call.store.episodes.get(request.id), request.policy)


def _mdp(request: requests.EndlessRequest, call: Call) -> tuple[Model, Objective]:
    model = require_mdp(call.store.models.get(request.id))
    discount = model.discount if request.discount is None else request.discount
    if discount is None or discount == 1:
        raise InvalidInputError("This needs a discount below 1.", field="discount")
    return model, Objective(None, float(discount))


def _shown(model: Model, id: str, call: Call) -> Episodes:
    episodes = call.store.episodes.get(id, "demonstrations")
    episodes.require("state")
    return episodes.within(model)


def _minimise(request: requests.EndlessRequest, call: Call) -> Any:
    return apprenticeship.minimisation(*_mdp(request, call), call.deadline(request))


def _homomorphism(request: requests.HomomorphismRequest, call: Call) -> Any:
    (model, objective), target = (
        _mdp(request, call),
        require_mdp(call.store.models.get(request.target, "target"), "target"),
    )
    anchors = [
        (
            model.states.code(own["state"], "state", f"anchors[{i}].state"),
            target.states.code(own["target_state"], "state", f"anchors[{i}].target_state"),
        )
        for i, own in enumerate(request.anchors)
    ]
    return apprenticeship.homomorphism(model, target, anchors, objective, call.deadline(request))


def _transfer(request: requests.TransferRequest, call: Call) -> Any:
    model, objective = _mdp(request, call)
    shown, features = (
        _shown(model, request.demonstrations, call),
        features_in(model, request.features) if request.features else None,
    )
    return apprenticeship.transferred(
        model, shown, features, request.depth, request.threshold, objective, call.deadline(request)
    )


def _inverse(request: requests.InverseRequest, call: Call) -> Any:
    (model, objective), margin = (
        _mdp(request, call),
        Margin(request.loss, request.regularisation, request.iterations),
    )
    shown, features = (
        _shown(model, request.demonstrations, call),
        features_in(model, request.features, by_action=True),
    )
    options = apprenticeship.Inverting(request.method, request.estimate, margin, request.depth)
    return apprenticeship.inverse(
        model, shown, features, options, objective, call.deadline(request)
    )


def _features(request: requests.FeaturesRequest, call: Call) -> Any:
    model = call.store.models.get(request.id)
    return apprenticeship.reward_features(
        model,
        features_in(model, request.features),
        request.depth,
        request.max_dimension,
        call.deadline(request),
    )


# By the path after /v1/.
LEARNING_KINDS = {
    "models/{id}/policy-gradient": Kind(
        "A policy with memory, by exact gradients",
        requests.GradientRequest,
        learning.GradientAnswer,
        _ascend_in_model,
    ),
    "episodes/{id}/policy-gradient": Kind(
        "A policy with memory, from logged episodes alone",
        requests.SampledGradientRequest,
        learning.SampledGradientAnswer,
        _ascend_on_episodes,
    ),
    "episodes/{id}/imitation": Kind(
        "A predictive policy that acts as these demonstrations do",
        requests.ImitationRequest,
        learning.ImitationAnswer,
        _imitate,
    ),
    "episodes/{id}/departures": Kind(
        "Where these episodes depart from an imitated policy",
        requests.DeparturesRequest,
        learning.DeparturesAnswer,
        _departures,
    ),
    "models/{id}/minimise": Kind(
        "The smallest MDP that behaves the same",
        requests.EndlessRequest,
        apprenticeship.MinimisationAnswer,
        _minimise,
    ),
    "models/{id}/soft-homomorphism": Kind(
        "The closest soft map onto another MDP",
        requests.HomomorphismRequest,
        apprenticeship.HomomorphismAnswer,
        _homomorphism,
    ),
    "models/{id}/transfer": Kind(
        "Demonstrated actions, carried to states with like surroundings",
        requests.TransferRequest,
        apprenticeship.TransferAnswer,
        _transfer,
    ),
    "models/{id}/inverse-reinforcement": Kind(
        "A reward under which demonstrations are best, and its policy",
        requests.InverseRequest,
        apprenticeship.InverseAnswer,
        _inverse,
    ),
    "models/{id}/reward-features": Kind(
        "Features, with what they are expected to become",
        requests.FeaturesRequest,
        apprenticeship.FeaturesAnswer,
        _features,
    ),
}
