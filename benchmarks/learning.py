"""Each way of learning over HTTP, at its usual size and ten times that."""

from functools import partial

import numpy as np

from benchmarks.doors import Http, clocked
from benchmarks.harness import duration, megabytes, row, times
from cautio.client import Client
from tests.helpers import running_server
from tests.pomdp import programs
from tests.pomdp.domains import counted, grid, racetrack
from tests.pomdp.models import episodes_of, random_controller, random_model

COLUMNS = ["Method", "Size", "Time", "Memory", "CVXPY", "Ratio"]


def _cases(cautio):
    """Name, size, the upload, the question, its fields, and perhaps a peer."""
    for size in (16, 160):
        rng, dense = (
            np.random.default_rng(0),
            random_model(1, states=size, actions=4, observations=4),
        )
        dense.moves *= rng.random(dense.moves.shape) < 3 / size
        dense.moves += 1e-3 * np.eye(size)
        dense.moves /= dense.moves.sum(axis=2, keepdims=True)
        yield (
            "Exact policy gradient",
            f"{size} states",
            cautio.upload_model(dense.fields()),
            "policy-gradient",
            {"discount": 0.95},
            None,
        )
    for count in (1000, 10_000):
        episodes = cautio.upload_episodes(
            episodes_of(dense, random_controller(0, 4, 4, 3), count, 20, 0)
        )
        for name, question in (
            ("Policy gradient from episodes", "policy-gradient"),
            ("Imitation", "imitation"),
        ):
            yield name, f"{20 * count:,} rows", episodes, question, {}, None
    for size in (10, 32):
        pair = [random_model(seed, states=size, actions=4) for seed in (1, 3)]
        source, target = (cautio.upload_model(own.as_mdp()) for own in pair)
        fields = {"target": target, "discount": 0.9}
        yield (
            "Soft homomorphism",
            f"{size**2:,} pairs",
            source,
            "soft-homomorphism",
            fields,
            partial(programs.softest_error, *pair),
        )
    for track in (racetrack(), racetrack(3)):
        fields = {
            "demonstrations": cautio.upload_episodes(track.demonstrations(5, 60, 0)),
            "features": track.features,
        }
        yield (
            "Transfer",
            f"{track.size:,} states",
            cautio.upload_model(track.fields()),
            "transfer",
            fields,
            None,
        )
    for domain in (grid(32), grid(100)):
        model, size, shown = (
            cautio.upload_model(domain.fields()),
            f"{domain.size:,} states",
            domain.demonstrations(10, 50, 0),
        )
        fields = {"demonstrations": cautio.upload_episodes(shown), "features": domain.features}
        program = fields | {"method": "linear-program"}
        yield "Minimisation", size, model, "minimise", {}, None
        yield "Maximum margin, bootstrapped", size, model, "inverse-reinforcement", fields, None
        yield "Linear program, bootstrapped", size, model, "inverse-reinforcement", program, None
        yield (
            "Linear program, Monte Carlo",
            size,
            model,
            "inverse-reinforcement",
            program | {"estimate": "monte-carlo"},
            partial(programs.greatest_lead, domain, counted(domain, shown)),
        )
        yield (
            "Reward features, 200",
            size,
            model,
            "reward-features",
            {"features": domain.features, "max_dimension": 200},
            None,
        )


def run():
    with running_server() as server, Client(str(server.base_url)) as cautio:
        http = Http(server)
        for name, size, upload, question, fields, peer in _cases(cautio):
            (answer, seconds), peak = http.with_peak(
                clocked,
                lambda own=(upload, question, fields): own[0].ask(own[1], time_limit=300, **own[2]),
            )
            assert answer.get("status", "finished") == "finished"
            beside = "", ""
            if peer:
                value, theirs = clocked(peer)
                assert abs(value - answer.get("error", answer.get("objective"))) < 1e-3
                beside = duration(theirs), times(theirs / seconds)
            row(name, size, duration(seconds), megabytes(peak), *beside)
