"""A policy as a Python function that needs only the standard library."""

from collections.abc import Sequence
from typing import Any

_HEAD = """from math import atan2, cos, exp, log, pi, sin, sqrt, tanh


def clip(value, low, high):
    return min(max(value, low), high)


"""
_NETWORK = """ACTIVATIONS = {
    "none": lambda z: z,
    "relu": lambda z: max(z, 0.0),
    "tanh": tanh,
    "sigmoid": lambda z: 0.5 + 0.5 * tanh(0.5 * z),
}


def network(values):
    for layer in LAYERS:
        activation, rows = ACTIVATIONS[layer["activation"]], zip(layer["weights"], layer["bias"])
        values = [activation(b + sum(w * v for w, v in zip(row, values))) for row, b in rows]
    return values


"""


def _code(formula: str) -> str:
    """It has passed the parser and has its variables by number, so it holds no other text."""
    return " ".join(formula.replace("^", "**").split())


def _listed(formulas: Sequence[str]) -> str:
    return f"[{', '.join(map(_code, formulas))}]"


def _table(name: str, rows: Sequence[object]) -> str:
    return "".join([f"{name} = [\n", *(f"    {row!r},\n" for row in rows), "]\n\n\n"])


def python_of(
    policy: dict[str, Any],
    space: Sequence[Sequence[float]] | None,
    angles: Sequence[tuple[int, int]],
) -> str:
    """`policy` is as a certificate has it. `space` has the inputs' lows and highs."""
    head, cells = _HEAD, policy.get("memory", [])
    turned = "".join(f", atan2(state[{sin}], state[{cos}])" for cos, sin in angles)
    lines = [f"x, t = [*state{turned}], step"]
    if "first" in policy:
        lines += ["if t == 0:", f"    return {policy['first']!r}"]
    if cells:
        lines.append(
            f"m = {_listed([own['initial'] for own in cells])} if memory is None else memory"
        )
    if "schedule" in policy:
        head += _table("SCHEDULE", policy["schedule"])
        lines.append("s = SCHEDULE[min(t, len(SCHEDULE) - 1)]")
    if "network" in policy:
        head += _table("LAYERS", policy["network"]["layers"]) + _NETWORK
        lines.append(f"y = network({_listed(policy['network']['inputs'])})")
    if space and "formula" in policy:
        clipped = (
            f"clip({text}, {low!r}, {high!r})"
            for text, low, high in zip(policy["formula"], *space, strict=True)
        )
        lines.append(f"action = {_listed([*clipped])}")
    for k, rule in enumerate(policy.get("rules", ())):
        taken = (
            f"action, kept = {rule['action']!r}, {rule['memory']!r}"
            if "memory" in rule
            else f"action = {rule['action']!r}"
        )
        opening = (
            f"{'elif' if k else 'if'} {_code(rule['when'])}:"
            if "when" in rule
            else "else:"
            if k
            else None
        )
        lines += [opening, f"    {taken}"] if opening else [taken]
    if cells and "next" in cells[0]:
        lines += [
            "u = action" if space else "u = [action]",
            f"kept = {_listed([own['next'] for own in cells])}",
        ]
    returned = "The action, and the memory for the next step." if cells else "The action."
    body = [f'"""{returned}"""', *lines, "return action, kept" if cells else "return action"]
    return f"{head}def policy(state, step=0{', memory=None' * bool(cells)}):\n" + "".join(
        f"    {line}\n" for line in body
    )
