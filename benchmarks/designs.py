"""Policies designed from a log with its proposal, and then run on the true simulator."""

import time

import numpy as np

import cautio
from benchmarks import measured
from benchmarks.doors import clocked
from benchmarks.harness import duration, row
from tests import designs, loops

COLUMNS = ["Task", "Log", "Proved", "Earned", "Best with the equations", "Time"]
_FILTER_STEPS, _FILTER_HORIZON = 10_000, 50


def _tasks(seeds):
    for name, task in designs.TASKS.items():
        best = f"{task.best():.5g}" if task.best else ""
        for seed in seeds:
            log = task.log(seed)
            try:
                assumed = log.propose(**task.space, time_limit=600).assumptions
                answer, seconds = clocked(cautio.design, log, **assumed | task.question)
            except cautio.InvalidInputError as error:
                row(name, seed, error.name, "", best, "")
                continue
            assert cautio.verify(answer, log)
            earned = task.earned(designs.function_of(answer)).min()
            row(name, seed, f"{answer.lower_bound:.5g}", f"{earned:.5g}", best, duration(seconds))


def _tclab():
    """The band is 50 °C ± (30 − the margin), from the tenth minute to the thirtieth."""
    log, assumed = measured.tclab()
    question = {
        "history": {"states": [[22]], "actions": [], "actions_before": 0},
        "policy": {"pid": {"measure": "T1", "target": 50, "interval": 10, "bias": 50}},
        "constraints": [{"holds": "abs(T1 - 50) <= 30", "from": 60}],
        "horizon": 180,
    }
    usual = question["policy"]["pid"] | {"kp": 1, "ki": 0.002}
    given, first = clocked(cautio.bound, log, **assumed | question | {"policy": {"pid": usual}})
    free = [{"name": "kp", "low": 0.1, "high": 5}, {"name": "ki", "low": 1e-4, "high": 0.02}]
    tuned, second = clocked(cautio.design, log, **assumed | question, parameters=free)
    for gains, answer, seconds in ((usual, given, first), (tuned.parameters, tuned, second)):
        margin = answer.constraints[0].margin
        band = "unknown" if margin is None else f"±{30 - margin:.3g} °C"
        row(f"TCLab, kp {gains['kp']} and ki {gains['ki']}", "", band, "", "", duration(seconds))


def _filter():
    plant, times, verdicts = loops.CART_POLE, [], []
    filtered = cautio.safety_filter(
        plant.log(), **designs.UPRIGHT, horizon=_FILTER_HORIZON, **plant.proposed()
    )
    rng, states = np.random.default_rng(0), [np.zeros(4)]
    for _ in range(_FILTER_STEPS):
        start = time.perf_counter()
        answer = filtered(x := states[-1], rng.uniform(-1, 1, 1))
        times.append(time.perf_counter() - start)
        verdicts.append(answer.verdict)
        action = answer.action or [np.tanh(x @ loops.GAINS)]
        states.append(plant.step(x[None], np.array(action))[0])
    shares = ", ".join(f"{verdicts.count(own) / len(verdicts):.1%} {own}" for own in {*verdicts})
    reached = "within {:.2g} m and {:.2g} rad".format(*np.abs(states).max(axis=0)[::2])
    spent = f"{duration(np.median(times))}, and {duration(np.quantile(times, 0.99))} at 99%"
    row("A random agent behind the filter", 0, shares, reached, "", spent)


def run():
    _tasks(range(3))
    if measured.FOLDER.exists():
        _tclab()
    _filter()
