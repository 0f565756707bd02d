"""Refusals of columns that are missing or ambiguous."""

from collections import Counter
from collections.abc import Iterable

from cautio.tables.source import listed, quoted, unreadable


def require_present(given: Iterable[str], names: list[str]) -> None:
    for name in (name for name in given if name not in names):
        raise unreadable(
            f"columns names {quoted(name)}, but the file has {listed(names)}.", column=name[:64]
        )


def require_unique(used: Iterable[str], names: list[str]) -> None:
    counts = Counter(names)
    for name in (name for name in used if counts[name] > 1):
        raise unreadable(f"Two columns are called {quoted(name)}. Rename one.", column=name[:64])


def require_one(role: str, found: list[str], names: list[str], is_needed: bool) -> None:
    if len(found) > 1 or (not found and is_needed):
        problem = f"{listed(found)} could each be" if found else f"None of {listed(names)} is"
        raise unreadable(f'{problem} the {role}. Name it in columns, as {{"{role}": "…"}}.')
