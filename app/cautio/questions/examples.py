"""A question small enough to check by hand, in each of the API's forms."""

from typing import Any

from cautio.questions.kinds import KINDS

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


def example_job() -> dict[str, Any]:
    return {"kind": "bounds/exact", "request": example_request("bounds/exact")}


def example_request(path: str) -> dict[str, Any]:
    values = {**_FIELDS, "certificate": _CERTIFICATE}
    fields = KINDS[path].request.model_fields
    required = [
        name for name, field in fields.items() if field.is_required() or name == "lipschitz"
    ]
    required += ["curvature"] if path == "bounds/curvature" else []
    return {name: values[name] for name in ["transitions", *required]}
