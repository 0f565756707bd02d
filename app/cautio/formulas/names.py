"""What the names in a formula or a derivative stand for."""

import re
from collections.abc import Sequence
from copy import copy
from difflib import get_close_matches

from cautio.assumptions.coordinates import Coordinates
from cautio.checker.formula import LONGEST_FORMULA, Formula, FormulaError
from cautio.errors import InvalidInputError

_BY_NUMBER = re.compile(r"([xu])\[(\d{1,6})\]")
_USUAL_FOR_ACTIONS = ("action", "actions", "act", "a", "u")
_SHOWN_AROUND = 30


class Names:
    """Labels that are numbers count as one input, which is no variable of a model."""

    def __init__(
        self, coordinates: Coordinates, states: Sequence[str], inputs: Sequence[str] = ()
    ) -> None:
        self.coordinates, self._inputs = coordinates, max(coordinates.inputs, 1)
        usual = [name for name in _USUAL_FOR_ACTIONS if name not in states]
        self.listed = [*states, *(inputs or [f"u[{i}]" for i in range(self._inputs)])]
        self._aliases = dict.fromkeys(usual if self._inputs == 1 else (), coordinates.count)
        self.step = coordinates.count + self._inputs
        # What a controller has besides: each as a certificate spells it, and by any name of its
        # own.
        self.internal: list[tuple[str, ...]] = []

    def with_controller(
        self, memory: Sequence[str | None], scheduled: int, outputs: int
    ) -> "Names":
        found = copy(self)
        found.internal = [(f"m[{k}]", *filter(None, [name])) for k, name in enumerate(memory)]
        found.internal += [(f"s[{i}]",) for i in range(scheduled)]
        found.internal += [(f"y[{i}]",) for i in range(outputs)]
        return found

    def number(self, name: str) -> int:
        """In quotes, a name can only be a column's."""
        is_quoted, count = name[:1] in "\"'", self.coordinates.count
        name = name[1:-1] if is_quoted else name
        found = {i for i, own in enumerate(self.listed) if own == name}
        if not is_quoted and name == "t":
            found.add(self.step)
        if not is_quoted and (match := _BY_NUMBER.fullmatch(name)):
            first, size = (0, count) if match[1] == "x" else (count, self._inputs)
            found |= {first + int(match[2])} if int(match[2]) < size else set()
        found |= {
            self.step + 1 + k
            for k, own in enumerate(self.internal)
            if name in own and not is_quoted
        }
        if len(found) > 1:
            raise LookupError(f"has {name}, which could mean two things (quote a column's name)")
        if found or name in self._aliases:
            return found.pop() if found else self._aliases[name]
        close = get_close_matches(name[:64], self.listed, 1)
        known = ", ".join(self.listed[:12]) + ", …" * (len(self.listed) > 12)
        hint = f"did you mean {close[0]}?" if close else f"the variables are {known}"
        raise LookupError(f"has the unknown name {name[:64]} ({hint})")

    def column(self, name: str, field: str) -> int:
        """A name that stands alone needs no quotes."""
        try:
            is_plain = name in self.listed and not _BY_NUMBER.fullmatch(name)
            number = self.number(f'"{name}"' if is_plain else name or " ")
        except LookupError as error:
            raise InvalidInputError(f"{field} {error.args[0]}.", field=field) from None
        if number == self.step:
            raise InvalidInputError(f"{field} cannot be the step.", field=field)
        return number

    def read(self, text: str, field: str, is_condition: bool = False) -> Formula:
        try:
            found = Formula(text, self.number, is_condition)
            if len(self.by_number(found)) > LONGEST_FORMULA:
                raise FormulaError(
                    f"is over {LONGEST_FORMULA} characters with x[i] for its names", 0
                )
            return found
        except FormulaError as error:
            raise pointing(text, error.position, field, error.fault) from None

    def reads_action(self, formula: Formula) -> bool:
        return formula.reads(range(self.coordinates.count, self.step))

    def by_number(self, formula: Formula) -> str:
        """Its text with each variable as x[i], u[i], t, m[k], s[i] or y[i], as a certificate
        has it.
        """
        text = formula.text
        for start, stop, number in sorted(formula.mentions, reverse=True):
            name = "t" if number == self.step else self.coordinates.spelt(number)
            name = self.internal[number - self.step - 1][0] if number > self.step else name
            text = text[:start] + name + text[stop:]
        return text


def pointing(
    text: str,
    position: int,
    field: str,
    fault: str,
    kind: type[InvalidInputError] = InvalidInputError,
    **facts: int,
) -> InvalidInputError:
    before = text[max(position - _SHOWN_AROUND, 0) : position]
    after = text[position : position + _SHOWN_AROUND]
    return kind(
        f"{field} {fault}, at character {position + 1}: {before}⟨here⟩{after}",
        field=field,
        position=position,
        **facts,
    )
