"""What the user says about a file, which comes before anything that names or values suggest."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from cautio.tables.names import folded, plays
from cautio.tables.source import listed, quoted, unreadable

# For each role, the columns that have it.
Roles = dict[str, list[str]]
FLAG_ROLES = ("terminal", "not_terminal", "timeout", "episode_start", "episode_end", "resumes")


@dataclass(frozen=True)
class Options:
    columns: Roles = field(default_factory=dict)
    lags: int = 0
    action_lags: int = 0
    float32: bool = False
    exact: bool | list[str] = False
    shift: dict[str, int] | None = None
    padding: bool | None = None
    jumps: Literal["ends", "real"] | None = None
    interval: float | None = None
    sheet: str | None = None
    # By role and column, the values that set a flag.
    marking: dict[str, dict[str, list[str]]] = field(default_factory=dict)

    @classmethod
    def of(cls, columns: Mapping[str, str | list[str]] | None = None, **fields: Any) -> "Options":
        """From the fields of an upload."""
        roles = {role: [x] if isinstance(x, str) else x for role, x in (columns or {}).items()}
        return cls(roles, **fields)

    def names(self, role: str, name: str) -> bool:
        """Whether this is a column of the role."""
        if role in self.columns:
            return folded(name) in map(folded, self.columns[role])
        return plays(role, name)

    def for_file(self, names: list[str]) -> "Options":
        """With names as the file spells them, and each flag `column=value` split in two."""
        spelt = partial(_spelt, {*names}, _by_folded(names))
        columns = {role: [*map(spelt, given)] for role, given in self.columns.items()}
        marking = dict[str, dict[str, list[str]]]()
        for role in (role for role in FLAG_ROLES if role in columns):
            own = marking[role] = {}
            for given in columns[role]:
                name, _, value = (given, "", None) if given in names else given.rpartition("=")
                own.setdefault(spelt(name or given), []).extend(
                    [value] if name and value is not None else []
                )
            columns[role] = [*own]
        exact = self.exact if isinstance(self.exact, bool) else [*map(spelt, self.exact)]
        shift = self.shift and {spelt(name): by for name, by in self.shift.items()}
        return replace(self, columns=columns, marking=marking, exact=exact, shift=shift)

    def values_marking(self, role: str, name: str) -> list[str]:
        return self.marking.get(role, {}).get(name, [])


def _by_folded(names: list[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        found.setdefault(folded(name), []).append(name)
    return found


def _spelt(names: set[str], alike: dict[str, list[str]], given: str) -> str:
    found = [given] if given in names else alike.get(folded(given), [given])
    if len(found) > 1:
        raise unreadable(
            f"{quoted(given)} could be any of {listed(found)}. Spell it as the file does.",
            column=given[:64],
        )
    return found[0]
