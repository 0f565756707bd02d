"""Cassandra's .POMDP format, with its MDP form, and the MADP toolbox's .dpomdp."""

import math
import re
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from cautio.numerics.arrays import Floats
from cautio.pomdp.model import Model
from cautio.pomdp.names import Names
from cautio.pomdp.reading.draft import (
    Draft,
    ModelLimits,
    fault,
    require_probabilities,
    require_rewards,
)
from cautio.pomdp.reading.entries import Selector
from cautio.tables.source import quoted

_KEYWORD = re.compile(
    r"(?<![^\s])(agents|discount|values|states|actions|observations"
    r"|start(?:[ \t]+(?:in|ex)clude)?|[TOR])[ \t]*:"
)
# What would otherwise be taken for more names.
_SLIP = re.compile(
    r"\n[ \t]*(?:agents|discount|values|states|actions|observations|start)(?!\S)|(?<!\S)//"
)
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_NOT_NUMERIC = re.compile(r"[^-+.0-9eE\s]")
_INDEX = re.compile(r"[0-9]{1,18}")
_AXES = {
    "T": ("action", "state", "state"),
    "O": ("action", "state", "observation"),
    "R": ("action", "state", "state", "observation"),
}


class _Statement(NamedTuple):
    keyword: str
    body: str
    line: int

    def line_of(self, word: str) -> int:
        found = re.search(rf"(?<![^\s:]){re.escape(word)}(?![^\s:])", self.body)
        return self.line + self.body.count("\n", 0, found.start() if found else 0)


def read_text(text: str, limits: ModelLimits) -> Model:
    """`text` has no comments, and its lines end in newlines."""
    reader = _Reader(Draft(limits))
    for statement in reader.statements(text):
        reader.take(statement)
    return reader.finish()


class _Reader:
    def __init__(self, draft: Draft) -> None:
        self._draft, self._seen, self._names = draft, set[str](), set[str]()
        self._selectors: dict[tuple[str, str], Selector] = {}
        self._start: _Statement | None = None
        self._has_entries = False

    def statements(self, text: str) -> Iterator[_Statement]:
        keyword, begins, line = "", 0, 1
        for match in _KEYWORD.finditer(text):
            body = text[begins : match.start()]
            # An action may well be called R.
            if match[1] in self._names and not body.rstrip(" \t").endswith("\n"):
                continue
            yield _Statement(keyword, body, line)
            keyword, begins, line = match[1], match.end(), line + body.count("\n")
        yield _Statement(keyword, text[begins:], line)

    def take(self, statement: _Statement) -> None:
        keyword, body, line = statement
        if keyword in _AXES:
            return self._entry(statement)
        words, name = body.split(), keyword[:5] if keyword.startswith("start") else keyword
        for stray in [word for word in words if ":" in word or not keyword][:1]:
            stray = (
                words[words.index(stray) - 1] if stray[0] == ":" and words[0] != stray else stray
            )
            raise fault(
                f"{quoted(stray)} does not begin a statement such as states: or T:.",
                statement.line_of(stray.rstrip(":")),
            )
        if name != "start" and (slip := _SLIP.search(body.lstrip())):
            raise fault(
                f"{quoted(slip[0].strip())} is no name here. A statement needs a colon, and a "
                "comment begins with #.",
                statement.line + body.count("\n", 0, len(body) - len(body.lstrip()) + slip.end()),
            )
        if name in self._seen or (self._has_entries and name not in ("discount", "values")):
            raise fault(f"{name}: comes twice, or after the entries have begun.", line)
        self._seen.add(name)
        return self._declare(statement, words) if keyword else None

    def _declare(self, statement: _Statement, words: list[str]) -> None:
        (keyword, body, line), draft = statement, self._draft
        if keyword == "discount":
            draft.set_discount(_numbers(statement, body, 1).item(), line)
        elif keyword == "values":
            if words not in (["reward"], ["cost"], ["rewards"], ["costs"]):
                raise fault("values: must be reward or cost.", line)
            draft.is_cost = words[0].startswith("cost")
        elif keyword.startswith("start"):
            self._start = statement
        elif keyword in ("agents", "states"):
            if keyword == "agents" and (draft.actions or draft.observations):
                raise fault("agents: must come before actions: and observations:.", line)
            setattr(draft, keyword, draft.names(keyword, _count_or_names(words), line))
        else:
            rows = [row.split() for row in body.split("\n") if row.strip()]
            given = [*map(_count_or_names, rows if len(draft.agents) > 1 else [words])]
            setattr(draft, keyword, draft.by_agent(keyword, given, line))
        self._names.update(words)

    def _begin_entries(self, line: int | None) -> None:
        draft, self._has_entries = self._draft, True
        needed = ["states", "actions", *(["observations"] if draft.agents else [])]
        for name in needed:
            if name not in self._seen:
                raise fault(
                    f"{name}: is missing. It must come before the entries T:, O: and R:.", line
                )
        if self._start:
            draft.set_start(self._read_start(self._start), self._start.line)

    def _read_start(self, statement: _Statement) -> Floats:
        states, words = self._draft.states, statement.body.split()
        if words == ["uniform"] and statement.keyword == "start":
            return self._draft.first_belief
        is_vector = statement.keyword == "start" and words and _NUMBER.fullmatch(words[0])
        is_one_state = (
            len(words) == 1 and _INDEX.fullmatch(words[0]) and (len(states) > 1 or words == ["0"])
        )
        if is_vector and not is_one_state:
            return _numbers(statement, statement.body, len(states))
        chosen = np.zeros(len(states))
        for word in words:
            chosen[slice(None) if word == "*" else _position(statement, states, word, "state")] = 1
        chosen = 1 - chosen if statement.keyword.endswith("exclude") else chosen
        if not chosen.any():
            raise fault("This leaves no state to start in.", statement.line)
        return np.asarray(chosen / chosen.sum())

    def _entry(self, statement: _Statement) -> None:
        if not self._has_entries:
            self._begin_entries(statement.line)
        (keyword, body, line), draft = statement, self._draft
        if keyword == "O" and not draft.observations:
            raise fault("O: needs observations: to be declared.", line)
        axes, table = _AXES[keyword], draft.tables[keyword]
        *fields, values = body.split(":", len(axes))
        if len(draft.agents) > 1 and not fields:
            first, _, values = values.partition("\n")
            fields = [first]
        elif len(fields) < len(axes) and not (
            len(draft.agents) > 1 or self._is_whole(values, axes, fields)
        ):
            first, values = [*values.split(None, 1), "", ""][:2]
            fields.append(first)
        selectors = [
            self._selector(statement, axis, text.strip())
            for axis, text in zip(axes, fields, strict=False)
        ]
        shape, word = table.shape[len(selectors) :], values.strip()
        require = require_rewards if keyword == "R" else require_probabilities
        if math.prod(shape) == 1 and _NUMBER.fullmatch(word):
            require(float(word), line)
            table.put(selectors, float(word), line)
        elif word == "uniform" and shape and keyword != "R":
            table.put(selectors, 1 / shape[-1], line)
        elif word == "identity" and keyword != "R" and len(shape) == 2 and shape[0] == shape[1]:
            table.put_many(selectors, np.arange(shape[0]) * (shape[0] + 1), np.ones(shape[0]), line)
        elif word == "reset" and keyword == "T" and shape:
            table.put_all([*selectors, None][:2], draft.first_belief, line)
        else:
            require(numbers := _numbers(statement, values, math.prod(shape)), line)
            table.put_all(selectors, numbers, line)

    def _is_whole(self, last: str, axes: tuple[str, ...], fields: list[str]) -> bool:
        """Whether the last field is all values, as in .dpomdp, and names nothing."""
        if not fields:
            return False
        if len(axes) == 4 and len(fields) == 3 and not self._draft.observations:
            return len(last.split()) == 1
        return bool(self._draft.agents)

    def _selector(self, statement: _Statement, axis: str, text: str) -> Selector:
        if (axis, text) not in self._selectors:
            draft, words = self._draft, text.split()
            by_agent = {"action": draft.actions, "state": [draft.states]}.get(
                axis, draft.observations or [Names()]
            )
            self._selectors[axis, text] = _selected(statement, by_agent, words, axis)
        return self._selectors[axis, text]

    def finish(self) -> Model:
        if not self._has_entries:
            self._begin_entries(None)
        return self._draft.finish()


def _selected(
    statement: _Statement, by_agent: list[Names], words: list[str], axis: str
) -> Selector:
    count = math.prod(map(len, by_agent))
    if words in (["*"], ["*"] * len(by_agent)):
        return None
    if (
        len(by_agent) > 1
        and len(words) == 1
        and _INDEX.fullmatch(words[0])
        and int(words[0]) < count
    ):
        return [int(words[0])]
    if len(words) != len(by_agent):
        each = f" for each of the {len(by_agent)} agents" if len(by_agent) > 1 else ""
        raise fault(
            f"Expected one {axis}{each}, but found {quoted(' '.join(words))}.", statement.line
        )
    choices = [
        range(len(names)) if word == "*" else [_position(statement, names, word, axis)]
        for names, word in zip(by_agent, words, strict=True)
    ]
    sizes = [*map(len, by_agent)]
    strides = [math.prod(sizes[agent + 1 :]) for agent in range(len(sizes))]
    return [sum(i * n for i, n in zip(own, strides, strict=True)) for own in product(*choices)]


def _position(statement: _Statement, names: Names, word: str, what: str) -> int:
    if word in names.codes:
        return names.codes[word]
    if _INDEX.fullmatch(word) and int(word) < len(names):
        return int(word)
    detail = names.lacking(word, what) if names else f"no {what}s are declared"
    raise fault(f"{detail[0].upper()}{detail[1:]}.", statement.line_of(word))


def _count_or_names(words: list[str]) -> int | list[str]:
    if len(words) == 1 and re.fullmatch(r"[-+]?[0-9]+", words[0]):
        return int(words[0][:19])
    return words


def _numbers(statement: _Statement, text: str, count: int) -> Floats:
    words = text.split()
    try:
        if _NOT_NUMERIC.search(text):
            raise ValueError
        numbers = np.array(words, np.float64)
    except ValueError:
        word = next(word for word in words if not _NUMBER.fullmatch(word))
        raise fault(
            f"Expected a number, but found {quoted(word)}.", statement.line_of(word.rstrip(":"))
        ) from None
    if len(numbers) != count:
        raise fault(
            f"This {statement.keyword}: needs {count} number{'s' * (count > 1)}, but has "
            f"{len(numbers)}.",
            statement.line,
        )
    return numbers
