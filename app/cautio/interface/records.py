"""JSON objects whose fields are attributes too, and that show as tables."""

from collections.abc import Iterable, Mapping
from html import escape
from typing import TYPE_CHECKING, Any

from cautio.interface.text import printable, shown

if TYPE_CHECKING:
    import pandas

Row = dict[str, Any]

_ROWS_SHOWN = 20
# These are handed on to the checker or to another question, so they stay plain.
_DOCUMENTS = ("certificate", "policy", "assumptions", "question")


class Record(dict[str, Any]):
    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name] if name.endswith(_DOCUMENTS) else _wrapped(self[name])
        if any(name in getattr(kind, "__annotations__", ()) for kind in type(self).__mro__):
            # A field that this question did not ask for.
            return None
        raise AttributeError(f"There is no field {name!r}, only {', '.join(self)}.")

    def __dir__(self) -> Iterable[str]:
        return [*super().__dir__(), *self]


def _wrapped(value: Any) -> Any:
    if type(value) is list and value and type(value[0]) is dict:
        return [_wrapped(item) for item in value]
    return Record(value) if type(value) is dict else value


class Tabular:
    """A short repr, a table in a notebook, and a data frame."""

    def _summary(self) -> Mapping[str, Any]:
        raise NotImplementedError

    def _rows(self) -> list[Row]:
        raise NotImplementedError

    def __repr__(self) -> str:
        fields = [f"{name}={shown(name, value)}" for name, value in self._summary().items()]
        return f"{type(self).__name__}({', '.join(fields)})"

    def _repr_html_(self) -> str:
        rows = self._rows()
        names = [*{name: None for row in rows[:_ROWS_SHOWN] for name in row}]
        lines = ["".join(f"<th>{escape(name)}</th>" for name in names)]
        for row in rows[:_ROWS_SHOWN]:
            cells = (_cell(name, row.get(name, "")) for name in names)
            lines.append("".join(f"<td>{escape(cell)}</td>" for cell in cells))
        table = "".join(f"<tr>{line}</tr>" for line in lines)
        more = f"<p>{len(rows) - _ROWS_SHOWN:,} more rows</p>" if len(rows) > _ROWS_SHOWN else ""
        return f"<p><code>{escape(repr(self))}</code></p><table>{table}</table>{more}"

    def to_frame(self) -> "pandas.DataFrame":
        """It needs pandas."""
        import pandas

        return pandas.DataFrame(self._rows())


def _cell(name: str, value: Any) -> str:
    return printable(value) if isinstance(value, str) else shown(name, value)


def flat(record: Mapping[str, Any]) -> Row:
    """Its numbers, words and lists of those. An inner object's fields get a prefix."""
    row: Row = {}
    for name, value in record.items():
        if isinstance(value, dict) and not name.endswith(_DOCUMENTS):
            row |= {f"{name}_{inner}": own for inner, own in flat(value).items()}
        elif not isinstance(value[0] if isinstance(value, list) and value else value, dict):
            row[name] = value
    return row


def scalars(record: Mapping[str, Any]) -> Row:
    return {name: value for name, value in record.items() if not isinstance(value, list | dict)}
