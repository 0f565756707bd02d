"""Values as text for people."""

from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

_ITEMS_SHOWN = 8
_DOWN, _UP = (Context(prec=6, rounding=rounding) for rounding in (ROUND_FLOOR, ROUND_CEILING))
# How the names of such fields end.
_LOWER_LIMITS = (
    *("lower_bound", "low", "least_difference", "contribution"),
    *("proved_up_to", "smallest_constant"),
)
_UPPER_LIMITS = ("upper_bound", "high", "greatest_difference", "regret", "gap", "rival")


def printable(text: object) -> str:
    """A name from a file must not be able to move the cursor."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def spelt(actions: Iterable[object]) -> str:
    return ", ".join(map(printable, actions))


def on_range(count: int, horizon: int, subject: str) -> str:
    return f"{subject} rests on the declared reward range alone for {count} of {horizon} steps."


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
