"""Measured plants of other people, and how a proposal does on rows that it has not seen."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

import cautio


class Run(NamedTuple):
    states: np.ndarray
    inputs: np.ndarray

    def part(self, rows):
        return Run(self.states[rows], self.inputs[rows])


def log_of(runs, names=None):
    """Each run is one file."""
    names = names or [f"y{i}" for i in range(runs[0].states.shape[1])]
    inputs = [f"u{j}" for j in range(runs[0].inputs.shape[1])]
    tables = [dict(zip([*names, *inputs], np.hstack(own).T, strict=True)) for own in runs]
    return cautio.read(tables, columns={"state": names, "action": inputs})


def run_of(states, inputs):
    return Run(*(np.reshape(own, (len(states), -1)) for own in (states, inputs)))


def held_out(log, assumed, run, starts, horizon, before=None):
    """The half-widths at the horizon, the steps that were outside their enclosures, and the
    refusals.
    """
    halves, misses, refused, d = [], 0, 0, run.states.shape[1]
    for t in starts:
        history = {
            "states": run.states[: t + 1],
            "actions": run.inputs[:t],
            "actions_before": before,
        }
        actions = run.inputs[np.minimum(np.arange(t, t + horizon + 1), len(run.inputs) - 1)]
        try:
            steps = cautio.bound(
                log, actions=actions, history=history, reward="x[0]", **assumed
            ).steps
        except cautio.LeavesRegionError:
            refused += 1
            continue
        low, high = (
            np.array([own["enclosure"][side][:d] for own in steps]) for side in ("low", "high")
        )
        truth = run.states[t : t + horizon + 1]
        misses += ((truth < low) | (truth > high)).any(axis=1).sum()
        halves.append((high[-1] - low[-1]) / 2)
    return np.array(halves), misses, refused


def simulated(seed, rows=1200, drift=0.0, outside=0.0):
    """A slow plant with a hidden state, a delay, a mild bend and a noisy sensor.

    With `outside`, a second coordinate that wanders between −1 and 1 warms it too.
    """
    rng = np.random.default_rng(seed)
    poles, delay, bend = (
        rng.uniform(0.5, 0.9, rng.integers(1, 4)),
        rng.integers(3),
        rng.uniform(0, 0.1),
    )
    inputs = rng.uniform(0, 1, rows).repeat(rng.integers(1, 25, rows))[:rows]
    weather = np.sin(np.cumsum(rng.normal(0, 0.15, rows)))
    signal = np.append(np.full(delay, 0.5), inputs)[:rows] - 0.5 + outside * weather
    for pole in poles:
        signal = lfilter([0, 1 - pole], [1, -pole], signal)
    noise = rng.choice([0.005, 0.02]) * (
        rng.uniform(-1, 1, rows) if seed % 2 else rng.normal(0, 0.4, rows)
    )
    level = signal + bend * signal**2 + noise + drift * np.linspace(0, 1, rows)
    return run_of(np.column_stack([level, weather][: 1 + (outside > 0)]), inputs)


def dryer(folder):
    return run_of(*np.loadtxt(folder / "dryer.dat").T[::-1])


def oven(rng, rows, power=None):
    """The oven of the series guide, from cold: its temperature and its power every 20 s.

    `power` is a function of the measured temperature, which is asked once a minute.
    """
    element = chamber = hall = rng.uniform(18, 22)
    found, level = [], 0.0
    for t in range(rows):
        measured = round(chamber + rng.uniform(-0.3, 0.3), 1)
        if t % 3 == 0 and power:
            level = power(measured)
        elif t % 3 == 0 and (t == 0 or rng.random() < 0.15):
            level = round(rng.uniform(0, 100))
        found.append((measured, level))
        chamber += 0.12 * (element - chamber)
        element += 0.07 * (hall + 1.2 * level - element)
        hall = np.clip(hall + rng.normal(0, 0.1), 17, 23)
    return np.array(found)
