"""What the user says about a file, which comes before anything that names or values suggest."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from cautio.tables.names import plays

# For each role, the columns that have it.
Roles = dict[str, list[str]]
FLAG_ROLES = ("terminal", "not_terminal", "timeout", "episode_start", "episode_end")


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
    # By role and column, the values that set a flag.
    marking: dict[str, dict[str, list[str]]] = field(default_factory=dict)

    @classmethod
    def of(cls, columns: Mapping[str, str | list[str]] | None = None, **fields: Any) -> "Options":
        """From the fields of an upload."""
        listed = {role: [x] if isinstance(x, str) else x for role, x in (columns or {}).items()}
        return cls(listed, **fields)

    def names(self, role: str, name: str) -> bool:
        """Whether this is a column of the role."""
        if role in self.columns:
            return name.strip() in self.columns[role]
        return plays(role, name)

    def for_file(self, names: list[str]) -> "Options":
        """With each flag that is given as `column=value` split in two."""
        columns, marking = dict(self.columns), dict[str, dict[str, list[str]]]()
        for role in (role for role in FLAG_ROLES if role in columns):
            own = marking[role] = {}
            for given in self.columns[role]:
                name, _, value = (given, "", None) if given in names else given.rpartition("=")
                own.setdefault(name or given, []).extend(
                    [value] if name and value is not None else []
                )
            columns[role] = [*own]
        return replace(self, columns=columns, marking=marking)

    def values_marking(self, role: str, name: str) -> list[str]:
        return self.marking.get(role, {}).get(name, [])
