"""A measured system: the hair dryer of the DaISy collection (KU Leuven)."""

import json
import os
from pathlib import Path
from statistics import median

import numpy as np

from tests.helpers import running_server

COLUMNS = ["Disturbance", "Half-width for each of ten steps", "Misses"]
ACTION_LAGS, HORIZON = 6, 10


def dryer_trials(server, path, disturbance):
    """The state is the outlet's voltage and the last six inputs, and the reward that voltage."""
    columns = json.dumps({"action": "0", "state": "1", "reward": "1"})
    form = {"columns": columns, "action_lags": str(ACTION_LAGS)}
    dataset = server.post("/v1/datasets", files={"file": path.read_bytes()}, data=form).json()["id"]
    request = {
        "dataset": dataset,
        "lipschitz": {"dynamics": 2, "reward": 1},
        "curvature": {"dynamics": 0, "reward": 0},
        "disturbance": {"coordinates": [disturbance] + [0] * ACTION_LAGS},
        "upper": True,
    }
    inputs, outputs = np.loadtxt(path).T.tolist()
    half_widths, misses = [], 0
    for t in range(10, len(inputs) - HORIZON, 25):
        state, actions = [outputs[t], *inputs[t - ACTION_LAGS : t][::-1]], inputs[t : t + HORIZON]
        answer = server.post(
            "/v1/bounds", json=request | {"initial_state": state, "actions": actions}
        ).json()
        low, high = answer["lower_bound"], answer["upper_bound"]
        half_widths.append((high - low) / 2 / HORIZON)
        misses += not low <= sum(outputs[t : t + HORIZON]) <= high
    return half_widths, misses


def run():
    path = Path(os.environ.get("CAUTIO_SHARED", "absent")) / "logs/dryer.dat"
    if not path.exists():
        print("CAUTIO_SHARED does not name a folder with logs/dryer.dat.")
        return
    with running_server() as server:
        for disturbance in (0.115, 0.125, 0.15):
            half_widths, misses = dryer_trials(server, path, disturbance)
            width, trials = median(half_widths), len(half_widths)
            print(f"| {disturbance} V | {width:.2f} V | {misses} of {trials} |")
