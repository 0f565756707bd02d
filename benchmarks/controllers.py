"""Controllers proved from a log, against true runs."""

import json
import os
from pathlib import Path
from statistics import median

import numpy as np

import cautio
from benchmarks.doors import clocked
from benchmarks.harness import duration, row
from tests import control, loops
from tests.designs import function_of
from tests.helpers import ROOT

COLUMNS = [
    "Case",
    "Limits",
    "Proved",
    "Width ÷ return",
    "Worst",
    "Pieces",
    "Bound",
    "Check",
    "Size",
]
_UPRIGHT = {"initial_state": [0.1, 0], "constraints": ["abs(x[0]) <= 0.3"], "horizon": "forever"}


class _Labelled:
    """CartPole-v1 itself."""

    log = staticmethod(loops.cart_pole_log)

    def declared(self):
        return control.CART_POLE.assumptions(3)

    def proposed(self, seed):
        return self.log(seed).propose(time_limit=600).assumptions


def cases():
    found = {
        "Pendulum": (loops.PENDULUM, loops.BALANCE | {"initial_state": [0.2, 0]}),
        "Cart-pole": (loops.CART_POLE, loops.CENTRING),
        "Mountain car": (loops.MOUNTAIN_CAR, loops.CLIMBING),
        "CartPole-v1": (_Labelled(), loops.BANG_BANG | {"reward": "1", "max_pieces": 1}),
        "Noisy pendulum": (loops.NOISY_PENDULUM, loops.BALANCE | _UPRIGHT | {"discount": 0.95}),
    }
    if (folder := Path(os.environ.get("CAUTIO_SHARED", "absent")) / "controllers").exists():
        plants = loops.SINGLE_PENDULUM, loops.TORA
        found |= {
            name: (own, asked)
            for own, (name, asked) in zip(plants, loops.arch_comp(folder).items(), strict=True)
        }
    return found


def _measured(log, question):
    """The time is of a second question, after the audit."""
    try:
        cautio.bound(log, **question | {"max_pieces": 1})
        answer, seconds = clocked(cautio.bound, log, upper=True, **question)
    except cautio.InvalidInputError:
        return None
    if not answer.is_proved:
        return None
    verdict, checking = clocked(cautio.verify, answer.certificate)
    assert verdict
    width = (
        np.nan
        if answer.lower_bound is None
        else (answer.upper_bound - answer.lower_bound) / abs(answer.upper_bound)
    )
    return (
        width,
        answer.pieces,
        seconds,
        checking,
        len(json.dumps(answer.certificate, separators=",:")),
    )


def _proposed(plant, seed):
    try:
        return plant.proposed(seed)
    except cautio.InvalidInputError:
        return None


def _trained(seed):
    """SAC's actor, from a log of its own actions with noise, and from a grid over the reset box."""
    file = ROOT / "tests/data/onnx/pendulum_sac.onnx"
    policy = {"network": {"onnx": file}, "formula": ["2*y[0]"]}
    actor = function_of(cautio.export(policy, dimension=3, **loops.PENDULUM.space))

    def exploring(x, rng):
        return np.clip(actor(x.tolist()) + rng.normal(0, 0.7, 1), -2, 2)

    log = cautio.read(control.continuous_log("Pendulum-v1", seed, 3000, exploring))
    assumed = log.propose(**loops.PENDULUM.space, time_limit=600).assumptions
    question = assumed | {"policy": policy, "horizon": 200}
    question["constraints"] = [{"holds": "x[0] >= 0.9", "from": 150}]
    for speed in (-0.5, 0.5):
        for angle in np.linspace(-2.75, 2.75, 12):
            yield _measured(
                log, question | {"initial_state": [np.cos(angle), np.sin(angle), speed]}
            )


def _report(name, limits, found):
    cells = ["-"] * 6
    if proved := [*filter(None, found)]:
        width, pieces, *times, size = map(median, zip(*proved, strict=True))
        widths = f"{width:.2g}", f"{max(proved)[0]:.2g}"
        cells = [*widths, pieces, *map(duration, times), f"{size / 1000:.0f} KB"]
    row(name, limits, f"{len(proved)} of {len(found)}", *cells)


def run(seeds=range(3), names=None):
    for name, (plant, question) in cases().items():
        for limits in ("Declared", "Proposed")[: 1 + ("reward" in question)] * (
            name in (names or name)
        ):
            assumed = [
                plant.declared() if limits == "Declared" else _proposed(plant, seed)
                for seed in seeds
            ]
            found = [
                own and _measured(plant.log(seed), own | question)
                for seed, own in zip(seeds, assumed, strict=True)
            ]
            _report(name, limits, found)
    for seed in seeds:
        _report(f"SAC from 24 starts, log {seed}", "Proposed", [*_trained(seed)])
