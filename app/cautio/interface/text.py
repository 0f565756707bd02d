"""Values as text for a terminal."""

from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

_DOWN, _UP = (Context(prec=6, rounding=rounding) for rounding in (ROUND_FLOOR, ROUND_CEILING))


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
