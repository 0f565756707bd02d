"""The tables and comparisons of the slides on predictive representations, through the API.

It draws docs/figures/slides-*.svg and prints the figures behind docs/slides.md. CAUTIO_SHARED names
a folder with the public models in models/.
"""

import os
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from cautio.client import Client
from experiments.figures import compare
from tests.helpers import ROOT, running_server, stored_content, stored_model
from tests.pomdp.domains import FINISHED, choices_of, driving, grid, lap_of, racetrack
from tests.pomdp.models import dense_of, episodes_of, random_controller, tiger_expert

SEEDS, FOLDER = range(10), ROOT / "docs/figures"


def public(name):
    return Path(os.environ["CAUTIO_SHARED"]) / "models" / name


def dense_public(name):
    return dense_of(stored_content(stored_model(public(name).read_text())))


def by_method(names, ticks, measure):
    """`measure` takes a tick and a seed, and gives a value for each method."""
    values = np.array([[measure(tick, seed) for seed in SEEDS] for tick in ticks])
    return {name: values[:, :, i] for i, name in enumerate(names)}


def compression(cautio):
    print("\n| Model | Dimension | Fit | Residual | Seconds | Reward a step | True value |")
    for name, dimensions in (("hallway", (20, 40)), ("hallway2", (20, 46))):
        model = cautio.upload_model(public(f"{name}.POMDP"))
        for dimension, fit in [
            (None, None),
            *((k, fit) for k in dimensions for fit in ("belief", "linear-program")),
        ]:
            began = time.perf_counter()
            plan = (
                model.compress(dimension, fit=fit, time_limit=20)
                if fit
                else model.plan(time_limit=5)
            )
            seconds, step = (
                time.perf_counter() - began,
                model.simulate(plan["policy"], horizon=1000, episodes=500)["reward_per_step"],
            )
            print(
                f"| {name} | {dimension or 'all'} | {fit} | {plan.get('residual', 0):.2f} | "
                f"{seconds:.1f} | {step['mean']:.4f} ± {step['high'] - step['mean']:.4f} | "
                f"{plan['lower_bound']:.3f} |",
                flush=True,
            )


def teams(cautio):
    print("\n| Problem | Horizon | Value | Trees | Sequences | Seconds, compressed and not |")
    for name in ("dectiger", "broadcastChannel"):
        model = cautio.upload_model(public(f"{name}.dpomdp"))
        for horizon in (2, 3, 4):
            seconds = []
            for compress in (False, True):
                began = time.perf_counter()
                plan = model.plan(
                    horizon=horizon,
                    discount=1,
                    method="dynamic-programming",
                    compress=compress,
                    time_limit=120,
                )
                seconds.insert(0, round(time.perf_counter() - began, 3))
            last = plan["stages"][-1]
            print(
                f"| {name} | {horizon} | {plan['lower_bound']:.6f} | {last['trees']} | "
                f"{last['sequences']} | {seconds} |",
                flush=True,
            )


def gradients(cautio):
    files = {"4x4": "4x4.95", "network": "network", "cheese": "cheese.95", "shuttle": "shuttle.95"}
    dense = {name: dense_public(f"{file}.POMDP") for name, file in files.items()}
    models = {
        name: cautio.upload_model(own.fields() | {"discount": 0.95}) for name, own in dense.items()
    }
    best, forms = (
        {name: own.plan(time_limit=2)["lower_bound"] for name, own in models.items()},
        ("predictive", "controller"),
    )

    def in_model(name, seed):
        return [
            models[name].policy_gradient(representation=form, seed=seed)["value"] / best[name]
            for form in forms
        ]

    def from_episodes(name, seed):
        (seen,), (actions,) = dense[name].observations, dense[name].actions
        logged = episodes_of(
            dense[name], np.full((seen + 1, actions, 1, 1), 1 / actions), 2000, 10, seed
        )
        episodes = cautio.upload_episodes(logged, model=models[name])
        policies = (
            episodes.policy_gradient(representation=form, discount=0.95, seed=seed)["policy"]
            for form in forms
        )
        short = models[name].plan(horizon=10, time_limit=2)["lower_bound"]
        return [models[name].evaluate(policy)["lower_bound"] / short for policy in policies]

    panels = {
        "Share of the optimum, exact gradients": by_method(forms, files, in_model),
        "The same at ten steps, from episodes": by_method(forms, files, from_episodes),
    }
    compare(FOLDER / "slides-gradient.svg", panels, "Model", [*files], is_curve=False)


def imitation(cautio):
    counts, panels = (10, 100, 1000, 10_000), {}
    options = {"spectral": {"method": "spectral"}, "default": {}, "memoryless": {"rank": 1}}
    for title, name, expert in (
        ("Tiger's expert", "tiger.95", lambda _: tiger_expert()),
        (
            "Random controllers in shuttle",
            "shuttle.95",
            lambda seed: random_controller(seed, 5, 3, 3, 12),
        ),
    ):
        dense = dense_public(f"{name}.POMDP")
        model = cautio.upload_model(dense.fields())

        def excess(count, seed, dense=dense, model=model, expert=expert):
            shown, fresh = (
                episodes_of(dense, expert(seed), n, 10, own)
                for n, own in ((count, seed), (1000, 100 + seed))
            )
            training, testing = (cautio.upload_episodes(own, model=model) for own in (shown, fresh))
            losses = (
                testing.departures(training.imitate(seed=seed, max_rank=6, **own)["policy"])[
                    "log_loss"
                ]
                for own in options.values()
            )
            return [loss + np.log(fresh["probability"]).mean() for loss in losses]

        panels[f"{title}: excess log loss"] = by_method(options, counts, excess)
    compare(FOLDER / "slides-imitation.svg", panels, "Demonstrations of ten steps", counts)


def transfer(cautio):
    track, counts = racetrack(), (1, 5, 25)
    model, places = (
        cautio.upload_model(track.fields()),
        np.array([[-99] * 4 if state == FINISHED else state[:4] for state in track.states]),
    )

    def laps(count, seed):
        shown = track.demonstrations(count, 25, seed)
        carried = model.transfer(
            cautio.upload_episodes(shown), features=track.features, time_limit=120
        )
        cloned = shown["action"][KDTree(places[shown["state"]]).query(places)[1]]
        return [
            lap_of(track, actions)
            for actions in (choices_of(carried["policy"]), cloned, track.expert)
        ]

    found = by_method(("transfer", "nearest neighbour", "expert"), counts, laps)
    panels = {
        title: {name: own[..., i] for name, own in found.items()}
        for i, title in enumerate(("Steps in a lap, at most 200", "Share of steps off the track"))
    }
    compare(FOLDER / "slides-transfer.svg", panels, "Demonstrated laps", counts)


@cache
def uploaded(cautio, domain):
    return cautio.upload_model(domain.fields())


def shares(cautio, domain, shown, variants):
    model, episodes = uploaded(cautio, domain), cautio.upload_episodes(shown)
    values = (
        model.inverse_reinforcement(episodes, domain.features, **own)["value"]
        for own in variants.values()
    )
    return [value / domain.value(domain.expert) for value in values]


def bootstrapping(cautio):
    counts, road, panels = (1, 3, 10, 30, 100), driving(), {}
    variants = {
        f"{estimate}, {method}": {"estimate": estimate, "method": method}
        for method in ("max-margin", "linear-program")
        for estimate in ("bootstrapped", "monte-carlo")
    }
    # The linear program takes weights to be nonnegative.
    road.features[0] = 1 - road.features[0]
    for title, domain_of in (
        ("Grid", cache(lambda seed: grid(12, seed))),
        ("Driving", lambda _: road),
    ):

        def measure(count, seed, domain_of=domain_of):
            return shares(
                cautio, domain := domain_of(seed), domain.demonstrations(count, 5, seed), variants
            )

        panels[f"{title}: share of the optimum"] = by_method(variants, counts, measure)
    compare(FOLDER / "slides-bootstrapping.svg", panels, "Demonstrations of five steps", counts)


def features(cautio):
    counts, variants, panels = (
        (1, 3, 10, 30),
        {"base": {}, "one step ahead": {"depth": 1}, "two steps ahead": {"depth": 2}},
        {},
    )
    for title, road in (
        ("Reward in the base features", driving()),
        ("With a cost for tailgating", driving(1.0)),
    ):

        def measure(count, seed, road=road):
            return shares(cautio, road, road.demonstrations(count, 30, seed), variants)

        panels[f"{title}: share of the optimum"] = by_method(variants, counts, measure)
    compare(FOLDER / "slides-features.svg", panels, "Demonstrations of 30 steps", counts)


PARTS = {
    part.__name__: part
    for part in (compression, teams, gradients, imitation, transfer, bootstrapping, features)
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"No part is called {', '.join(unknown)}. There are {', '.join(PARTS)}.")
    if not (Path(os.environ.get("CAUTIO_SHARED", "absent")) / "models").exists():
        sys.exit("CAUTIO_SHARED must name a folder with the public models in models/.")
    with running_server() as server, Client(str(server.base_url)) as client:
        for name in sys.argv[1:] or PARTS:
            PARTS[name](client)
