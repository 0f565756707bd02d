"""Measured plants of other people, by the proposal alone and on rows that it has not seen."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat

import cautio
from benchmarks.harness import row
from cautio.library import HERE
from tests.measured import dryer, held_out, log_of, run_of

COLUMNS = ["Plant", "Steps", "Median half-width", "Worst", "Missed steps", "Refused"]
FOLDER = Path(os.environ.get("CAUTIO_SHARED", "absent")) / "logs"
_TCLAB = {"columns": {"state": "T1", "action": "Q1"}, "interval": 10}
_HEATER = {"action_space": {"low": [0], "high": [100]}, "actions_before": 0, "episodes_end": False}


def _tclab_files():
    return sorted(FOLDER.glob("plants/tclab_s*.csv"))


def tclab():
    """All eight runs, and their proposal."""
    log = cautio.read(_tclab_files(), **_TCLAB)
    return log, log.propose(**_HEATER, horizon=30, time_limit=600).assumptions


def _first_stretch(path):
    """As it is resampled, up to any break."""
    rows = sorted(HERE.rows(cautio.read(path, **_TCLAB)), key=lambda own: own["row"])
    states = [rows[0]["state"]]
    for own in rows:
        if own["state"] != states[-1]:
            break
        states.append(own["next_state"])
    return run_of(states[:-1], [own["action"] for own in rows[: len(states) - 1]])


def _report(name, horizon, trials):
    """A trial is a log, what is asked of its proposal, and held-out runs with their starts."""
    halves, misses, refused, count = [], 0, 0, 0
    for log, fields, runs in trials:
        try:
            assumed = log.propose(**fields, horizon=horizon, time_limit=600).assumptions
        except cautio.InvalidInputError as error:
            row(name, horizon, error.detail, "", "", "")
            return
        for own, starts in runs:
            found = held_out(log, assumed, own, starts, horizon, fields.get("actions_before"))
            halves += [*found[0]]
            misses, refused, count = misses + found[1], refused + found[2], count + len(starts)
    widths = (", ".join(f"{x:.3g}" for x in f(halves, axis=0)) for f in (np.median, np.max))
    row(name, horizon, *widths, misses, f"{refused} of {count}")


def _split(run, rows, starts, low, high):
    fields = {"action_space": {"low": low, "high": high}, "episodes_end": False}
    return [(log_of([run.part(slice(rows))]), fields, [(run, starts)])]


def _tclab_without(held):
    files = _tclab_files()
    log = cautio.read([own for k, own in enumerate(files) if k not in held], **_TCLAB)
    runs = [_first_stretch(files[k]) for k in held]
    return log, _HEATER, [(own, range(0, len(own.states) - 30, 29)) for own in runs]


def run():
    if not FOLDER.exists():
        return
    _report("Dryer", 50, _split(dryer(FOLDER), 500, range(500, 949, 50), [3.41], [6.41]))
    _report("TCLab", 30, [_tclab_without((k, k + 4)) for k in range(4)])

    tanks = pd.read_csv(FOLDER / "plants/cascaded_tanks.csv")[:1024]
    ((log, fields, _),) = _split(run_of(tanks.yEst.values, tanks.uEst.values), 1024, (), [0], [7])
    later = run_of(tanks.yVal.values, tanks.uVal.values)
    _report("Cascaded tanks", 100, [(log, fields, [(later, range(260, 924, 80))])])

    table = np.loadtxt(FOLDER / "plants/tclab_mimo.csv", delimiter=",", skiprows=1)
    both = run_of(table[:, 3:], table[:, 1:3])
    _report("Two-heater TCLab", 20, _split(both, 150, [150, 170], [0, 0], [100, 100]))

    saved = loadmat(FOLDER / "plants/two_tanks.mat")
    two = run_of(saved["y"].T if len(saved["y"]) == 2 else saved["y"], saved["u"].ravel())
    space = [two.inputs.min()], [two.inputs.max()]
    _report("Two tanks", 50, _split(two, 1500, range(1500, 2400, 100), *space))
