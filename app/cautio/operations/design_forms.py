"""The policies that a design can give, as a request would have them."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from cautio.assumptions.coordinates import Coordinates
from cautio.numerics.arrays import Floats
from cautio.operations.control_fields import ControllerFields, RuleFields

_DIGITS = 7
# Names in quotes, numbers and subscripted names are passed over whole.
_WORD = re.compile(r"""'[^']*'|"[^"]*"|[0-9.]+(?:[eE][-+]?[0-9]+)?|[^\W\d](?:\w|\.\w)*\s*[\[(]?""")


def shortened(values: Floats) -> list[Any]:
    found: list[Any] = (
        np.array([float(f"{x:.{_DIGITS}g}") for x in values.ravel().tolist()])
        .reshape(values.shape)
        .tolist()
    )
    return found


def replaying(actions: list[Any], space: Floats | None) -> ControllerFields:
    """A sequence as a policy."""
    if space is not None:
        rows = [[*map(float, own if isinstance(own, list) else [own])] for own in actions]
        return ControllerFields(formula=[f"s[{j}]" for j in range(space.shape[1])], schedule=rows)
    labels = [*dict.fromkeys(actions)]
    rules = [
        RuleFields(when=f"s[0] < {k + 0.5}" if k + 1 < len(labels) else None, action=own)
        for k, own in enumerate(labels)
    ]
    return ControllerFields(rules=rules, schedule=[[float(labels.index(own))] for own in actions])


def tracking(
    points: Floats, gains: Floats, coordinates: Coordinates, space: Floats
) -> ControllerFields:
    """A row of the schedule has the inputs, the logged coordinates that are planned, and the gains.

    An angle's error is taken as its sine, which is linear in the logged cosine and sine.
    """
    d, m, states = coordinates.logged, coordinates.inputs, coordinates.states
    planned, pulls = (
        np.zeros((len(points), coordinates.count)),
        np.zeros((len(points), m, coordinates.count)),
    )
    planned[:, coordinates.variables[:states]], pulls[:, :, coordinates.variables[:states]] = (
        points[:, :states],
        gains,
    )
    for a, (cos, sin) in enumerate(coordinates.angles):
        planned[:, cos], planned[:, sin] = np.cos(planned[:, d + a]), np.sin(planned[:, d + a])
        pulls[:, :, cos], pulls[:, :, sin] = (
            -pulls[:, :, d + a] * planned[:, [sin]],
            pulls[:, :, d + a] * planned[:, [cos]],
        )
    errors = [f"(x[{i}] - s[{m + i}])" for i in range(d)]
    for of, low, high in coordinates.periods:
        rate = math.tau / (high - low)
        errors[of] = f"sin({rate!r}*{errors[of]})/{rate!r}"
    formulas = []
    for j, (low, high) in enumerate(space.T.tolist()):
        pulled = " + ".join(f"s[{m + d + j * d + i}]*{error}" for i, error in enumerate(errors))
        formulas.append(f"clip(s[{j}] + {pulled}, {low!r}, {high!r})")
    rows = np.hstack([points[:, states:], planned[:, :d], pulls[:, :, :d].reshape(len(points), -1)])
    return ControllerFields(formula=formulas, schedule=shortened(rows))


def filled_in(template: Any, values: Mapping[str, float], used: set[str], key: str = "") -> Any:
    """A policy's JSON with each parameter's value: in formulas, and for the short forms' own
    fields.
    """
    if isinstance(template, dict):
        own = {name: x for name, x in values.items() if name in _FIELDS.get(key, ())}
        used.update(own)
        return {name: filled_in(part, values, used, name) for name, part in template.items()} | own
    if isinstance(template, list):
        return [filled_in(part, values, used, key) for part in template]
    if not isinstance(template, str) or key not in _FORMULAS:
        return template

    def value(word: re.Match[str]) -> str:
        if (name := word[0].rstrip()) not in values:
            return word[0]
        used.add(name)
        return f"({values[name]!r}){word[0][len(name) :]}"

    return _WORD.sub(value, template)


_FIELDS = {"pid": ("kp", "ki", "kd", "bias"), "thermostat": ("low", "high")}
_FORMULAS = ("formula", "when", "next", "initial", "inputs", "measure", "target")
