"""The names of states, actions and observations."""

from collections.abc import Sequence
from difflib import get_close_matches
from functools import cached_property
from itertools import product
from unicodedata import normalize

from cautio.errors import InvalidInputError
from cautio.tables.source import listed, quoted

LONGEST_NAME = 256


class Names(tuple[str, ...]):
    @classmethod
    def counted(cls, count: int) -> "Names":
        return cls(map(str, range(count)))

    @classmethod
    def joint(cls, by_agent: Sequence["Names"]) -> "Names":
        """One name for each agent, with spaces between. The last agent's changes fastest."""
        return cls(map(" ".join, product(*by_agent)))

    @cached_property
    def codes(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self)}

    def code(self, name: object, what: str, field: str) -> int:
        """`field` names the place in an error."""
        if (code := self.codes.get(spelt(name))) is None:
            raise InvalidInputError(f"{field}: {self.lacking(name, what)}.", field=field)
        return code

    def lacking(self, name: object, what: str) -> str:
        close = get_close_matches(spelt(name)[:LONGEST_NAME], self[:1000], 1, 0.8)
        hint = f"Did you mean {quoted(close[0])}" if close else f"There are {listed([*self])}"
        return f"no {what} is called {quoted(spelt(name))}. {hint}"


def spelt(name: object) -> str:
    """A whole number, or an accent, names the same thing however it is written."""
    return (
        str(int(name))
        if isinstance(name, float) and name.is_integer()
        else normalize("NFC", str(name))
    )
