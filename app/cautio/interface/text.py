"""Values as text for people."""

import json
from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

_ITEMS_SHOWN = 8
_DOWN, _UP = (Context(prec=6, rounding=rounding) for rounding in (ROUND_FLOOR, ROUND_CEILING))
# How the names of such fields end.
_LOWER_LIMITS = (
    *("lower_bound", "low", "least_difference", "contribution"),
    *("proved_up_to", "margin", "share", "smallest_constant"),
)
_UPPER_LIMITS = ("upper_bound", "high", "greatest_difference", "regret", "gap", "rival")


def printable(text: object) -> str:
    """A name from a file must not be able to move the cursor."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def spelt(actions: Iterable[object]) -> str:
    return ", ".join(map(printable, actions))


def on_range(count: int, horizon: int, subject: str) -> str:
    return f"{subject} rests on the declared reward range alone for {count} of {horizon} steps."


def constraint_verdict(holds: str, found: Any) -> str:
    verdict, step = found["verdict"], found.get("step")
    text = f"{'Not proved' if verdict == 'unknown' else verdict.capitalize()}: {printable(holds)}"
    if verdict == "proved" and found["margin"] is not None:
        text += f", with a margin of at least {at_least(found['margin'])}"
    if verdict != "proved" and step is not None:
        text += f", {'first at' if verdict == 'unknown' else 'from every start by'} step {step}"
    start = found.get("counterexample")
    return f"{text}. The start {json.dumps(start)} is proved to break it." if start else f"{text}."


def goal_verdict(found: Any) -> str:
    return {
        "proved": f"Proved: the goal is reached by step {found.get('step')}.",
        "violated": "Violated: the goal is not reached within the horizon.",
        "unknown": "Not proved: the goal.",
    }[found["verdict"]]


def mean_return(found: Any) -> str:
    low, high = at_least(found.get("mean_lower_bound")), at_most(found.get("mean_upper_bound"))
    return f"The mean return is at least {low} and at most {high}."


def at_least(value: float | None) -> str:
    """Few digits, rounded so that the bound stays true."""
    return "unknown" if value is None else f"{float(_DOWN.create_decimal(repr(value))):.6g}"


def at_most(value: float | None) -> str:
    return "unknown" if value is None else f"{float(_UP.create_decimal(repr(value))):.6g}"


def shown(name: str, value: Any) -> str:
    """A field in a few characters. A limit is rounded so that it stays true."""
    if isinstance(value, list):
        items = [shown(name, item) for item in value[:_ITEMS_SHOWN]]
        return f"[{', '.join(items)}{', …' * (len(value) > _ITEMS_SHOWN)}]"
    if not isinstance(value, float):
        return repr(value)
    if name.endswith(_LOWER_LIMITS) or name == "value":
        return at_least(value)
    return at_most(value) if name.endswith(_UPPER_LIMITS) else f"{value:.6g}"
