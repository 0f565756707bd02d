"""A question small enough to check by hand, in each of the API's forms."""

from typing import Any

from cautio.catalogue import operation_at

_TRANSITIONS = [
    {"state": [0.0], "action": "rest", "reward": 0.0, "next_state": [0.0]},
    {"state": [1.0], "action": "rest", "reward": 1.0, "next_state": [0.5]},
    {"state": [0.0], "action": "dose", "reward": -0.25, "next_state": [1.0]},
    {"state": [1.0], "action": "dose", "reward": 0.75, "next_state": [1.5]},
]
_FIELDS = {
    "transitions": _TRANSITIONS,
    "lipschitz": {"dynamics": 0.75, "reward": 1.0},
    "curvature": {"dynamics": 0.1, "reward": 0.1},
    "initial_state": [0.25],
    "initial_states": [[0.25], [0.9]],
    "actions": ["dose", "rest"],
    "baseline": ["rest", "rest"],
    "box": {"low": [0.0], "high": [1.5]},
}
_CERTIFICATE = {
    "format": "cautio-certificate",
    "version": 1,
    "lower_bound": 0.3125,
    "question": {
        "initial_state": [0.25],
        "actions": ["dose", "rest"],
        "discount": 1.0,
        "assumptions": [
            {
                "action": action,
                "lipschitz": _FIELDS["lipschitz"],
                "tolerance": {"dynamics": 0.0, "reward": 0.0},
            }
            for action in ("dose", "rest")
        ],
    },
    "transitions": [{"row": row, **_TRANSITIONS[row]} for row in (2, 1)],
    "proof": {
        "kind": "chain",
        "balls": [{"parent": 0, "transition": 0}],
        "rewards": [{"ball": 0, "transition": 0}, {"ball": 1, "transition": 1}],
    },
}
# The level halves, and the valve adds to it.
_TANK = {
    "transitions": [
        {"state": [x], "action": u, "reward": x, "next_state": [0.5 * x + u]}
        for x in (0.0, 1.0, 2.0)
        for u in (0.0, 0.5, 1.0)
    ],
    "action_space": {"low": [0.0], "high": [1.0]},
    "derivatives": {"order": 2, "others": 0.0},
    "constraints": ["x[0] <= 1.2"],
    "horizon": 3,
}
_WHOLE: dict[str, dict[str, Any]] = {
    "design": _TANK | {"initial_state": [0.5]},
    "safety-filter": _TANK | {"state": [1.0], "action": 0.9, "backup": {"formula": ["0.1"]}},
    "policies/export": {
        "policy": {"formula": ["1 - 0.5*level"]},
        "coordinates": ["level"],
        "action_space": _TANK["action_space"],
    },
}
# A machine wears out unseen. It rattles more when it is worn.
EXAMPLE_MODEL = {
    "states": ["sound", "worn"],
    "actions": ["run", "service"],
    "observations": ["quiet", "rattle"],
    "discount": 0.9,
    "start": "sound",
    "transitions": [[[0.8, 0.2], [0, 1]], [[1, 0], [1, 0]]],
    "observation_probabilities": [[[0.9, 0.1], [0.3, 0.7]], [[0.5, 0.5], [0.5, 0.5]]],
    "rewards": [[3, -1], [-2, -2]],
}
_HIDDEN_FIELDS = {
    "dimension": 2,
    "features": [[1.0, 0.0]],
    "target": "ID",
    "demonstrations": "ID",
    "policy": {
        "kind": "graph",
        "observations": ["quiet", "rattle"],
        "nodes": [{"action": "run", "next": [0, 1]}, {"action": "service", "next": [0, 0]}],
    },
}
_IMITATED = {
    "kind": "operators",
    "actions": ["run", "service"],
    "observations": ["quiet", "rattle"],
    "start": [1.0],
    "operators": [[[[1.0]], [[0.0]]], [[[0.2]], [[0.8]]], [[[1.0]], [[0.0]]]],
    "normaliser": [1.0],
    "alarm": {"window": 1, "threshold": 2.0},
}


def example_job() -> dict[str, Any]:
    return {"kind": "bounds/exact", "request": example_request("bounds/exact")}


def example_request(path: str) -> dict[str, Any]:
    if path in _WHOLE:
        return {**_WHOLE[path]}
    values = {**_FIELDS, **_HIDDEN_FIELDS, "certificate": _CERTIFICATE}
    values |= {"policy": _IMITATED} if path.endswith("departures") else {}
    fields = operation_at(path).request.model_fields
    # Each of these has another field that can take its place.
    usual = ("lipschitz", "initial_state", "actions")
    required = [name for name, field in fields.items() if field.is_required() or name in usual]
    required += ["curvature"] if path == "bounds/curvature" else []
    return {name: values[name] for name in ["transitions", *required] if name in fields}
