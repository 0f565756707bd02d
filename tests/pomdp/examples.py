"""The documented example of each question, with the uploads that it is about."""

from cautio.pomdp.operations.apprenticeship import EndlessRequest
from cautio.server.http.examples import EXAMPLE_MODEL, example_request
from tests.helpers import OPERATIONS, stored_episodes, stored_model, without

EPISODES = "episode,state,action,observation,reward,probability\n" + "".join(
    f"{i},sound,run,rattle,3,0.5\n{i},worn,service,quiet,-2,0.5\n" for i in range(4)
)
MDP = without(EXAMPLE_MODEL, "observations", "observation_probabilities")


def example_question(path, server=None):
    """Its real path and its request, for a server or for `ask`."""

    def model(fields):
        return (
            f"models/{server.post('/v1/models', json=fields).json()['id']}"
            if server
            else stored_model(fields)
        )

    def episodes(text):
        return (
            f"episodes/{server.post('/v1/episodes', files={'file': text}).json()['id']}"
            if server
            else stored_episodes(text)
        )

    request = example_request(path)
    if "{id}" not in path:
        return path, request
    if "target" in request:
        request["target"] = model(MDP).split("/")[1]
    if "demonstrations" in request:
        request["demonstrations"] = episodes("state,action\nsound,run\n").split("/")[1]
    needs_mdp = issubclass(OPERATIONS[path].request, EndlessRequest)
    subject = (
        episodes(EPISODES)
        if path.startswith("episodes")
        else model(MDP if needs_mdp else EXAMPLE_MODEL)
    )
    return f"{subject}/{path.split('/')[2]}", request
