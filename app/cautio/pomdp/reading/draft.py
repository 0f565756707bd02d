"""A model while it is being read, and the checks that every format shares."""

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cautio.errors import TooLargeError, UnreadableModelError
from cautio.numerics.arrays import ROUNDOFF, Floats
from cautio.pomdp.model import Dynamics, Kind, Matrix, Model, Rows
from cautio.pomdp.names import LONGEST_NAME, Names
from cautio.pomdp.reading.entries import Entries
from cautio.tables.source import quoted
from cautio.values import LARGEST_NUMBER

# A line of a text file, or a field of a JSON one.
Place = int | str

# Files are often written with five digits.
_SUM_TOLERANCE = 1e-4
_MOST_AGENTS = 8


class ModelLimits(NamedTuple):
    states: int
    actions: int
    observations: int
    entries: int

    def require(self, limit: str, count: int, place: Place | None = None) -> None:
        if count > (most := getattr(self, limit)):
            raise TooLargeError(
                f"{_opening(place)}The model has {count} {limit} or more, and this server allows "
                f"{most} (CAUTIO_MAX_MODEL_{limit.upper()}).",
                limit=most,
                **_facts(place),
            )


def fault(detail: str, place: Place | None = None) -> UnreadableModelError:
    return UnreadableModelError(f"{_opening(place)}{detail}", **_facts(place))


def _opening(place: Place | None) -> str:
    return "" if place is None else f"Line {place}: " if isinstance(place, int) else f"{place}: "


def _facts(place: Place | None) -> dict[str, Place]:
    return (
        {"field": "file", "line": place} if isinstance(place, int) else {"field": place or "file"}
    )


def require_probabilities(numbers: Floats | float, place: Place) -> None:
    least, most = (
        (numbers, numbers) if isinstance(numbers, float) else (numbers.min(), numbers.max())
    )
    if not 0 <= least <= most <= 1 + _SUM_TOLERANCE:
        raise fault(f"{most if least >= 0 else least:g} is not a probability.", place)


def require_rewards(numbers: Floats | float, place: Place) -> None:
    if (
        not (abs(numbers) if isinstance(numbers, float) else np.abs(numbers).max())
        <= LARGEST_NUMBER
    ):
        raise fault(f"Rewards must be within ±{LARGEST_NUMBER}.", place)


@dataclass
class Draft:
    limits: ModelLimits
    agents: Names = field(default_factory=Names)
    states: Names = field(default_factory=Names)
    actions: list[Names] = field(default_factory=list)
    observations: list[Names] = field(default_factory=list)
    discount: float | None = None
    is_cost: bool = False
    start: Floats | None = None
    _stored: int = 0

    def names(self, what: str, given: int | list[str], place: Place, times: int = 1) -> Names:
        """`times` is how many the earlier agents have together."""
        count = given if isinstance(given, int) else len(given)
        if count < 1:
            raise fault(f"A model needs at least one of its {what}.", place)
        if what != "agents":
            self.limits.require(what, count * times, place)
        elif count > _MOST_AGENTS:
            raise TooLargeError(
                f"{_opening(place)}A model has at most {_MOST_AGENTS} agents.",
                limit=_MOST_AGENTS,
                **_facts(place),
            )
        if isinstance(given, int):
            return Names.counted(count)
        for name, uses in Counter(given).items():
            if uses > 1:
                raise fault(f"Two of the {what} are called {quoted(name)}.", place)
            is_joined = len(self.agents) > 1 and what in ("actions", "observations")
            if name in ("", "*") or len(name) > LONGEST_NAME or (is_joined and " " in name):
                raise fault(f"{quoted(name)} cannot be the name of one of the {what}.", place)
        return Names(given)

    def by_agent(self, what: str, given: list[int | list[str]], place: Place) -> list[Names]:
        if len(given) != max(len(self.agents), 1):
            raise fault(
                f"Each of the {len(self.agents)} agents needs its own list of {what}, but there "
                f"are {len(given)}.",
                place,
            )
        found: list[Names] = []
        for own in given:
            found.append(self.names(what, own, place, math.prod(map(len, found))))
        return found

    def set_discount(self, discount: float, place: Place) -> None:
        if not 0 <= discount <= 1:
            raise fault("The discount must be from 0 to 1.", place)
        self.discount = float(discount)

    def set_start(self, chances: Floats, place: Place) -> None:
        require_probabilities(chances, place)
        if abs(chances.sum() - 1) > _SUM_TOLERANCE:
            raise fault(f"The start's probabilities sum to {chances.sum():.6g}, not 1.", place)
        self.start = chances / chances.sum()

    @property
    def first_belief(self) -> Floats:
        return np.full(len(self.states), 1 / len(self.states)) if self.start is None else self.start

    @cached_property
    def tables(self) -> dict[str, Entries]:
        """The sizes must be known by now. An MDP has one observation here."""
        a, s, o = (
            math.prod(map(len, self.actions)),
            len(self.states),
            math.prod(map(len, self.observations)),
        )
        self.limits.require("entries", a * s)
        shapes = {"T": (a, s, s), "O": (a, s, o), "R": (a, s, s, o)}
        return {name: Entries(shape, self._reserve) for name, shape in shapes.items()}

    def _reserve(self, count: int) -> None:
        self._stored += count
        self.limits.require("entries", self._stored)

    def finish(self) -> Model:
        size, kind = len(self.states), self._kind()
        moves = self._stochastic("T", "transition probabilities from")
        if kind == "mdp":
            rows = np.arange(moves.shape[0] + 1)
            signals = Matrix((np.ones(len(rows) - 1), rows[:-1] % size, rows), moves.shape)
        else:
            signals = self._stochastic("O", "observation probabilities in")
        rewards = np.zeros((moves.shape[0] // size, size))
        dynamics = Dynamics(Rows.of(moves), Rows.of(signals), rewards, int(signals.shape[1]))
        names = self.agents or Names.counted(1), self.actions, self.observations or [self.states]
        model = Model(
            kind, self.states, *names, self.discount, self.is_cost, self.first_belief, dynamics
        )
        expected, model.reward_error = self._expected_rewards(model)
        rewards += (-1 if self.is_cost else 1) * expected.reshape(rewards.shape)
        return model

    def _kind(self) -> Kind:
        return "dec-pomdp" if len(self.agents) > 1 else "pomdp" if self.observations else "mdp"

    def _stochastic(self, name: str, what: str) -> Matrix:
        table = self.tables[name]
        count, size, width = table.shape
        cells, values = table.nonzero(lambda entries: self.limits.require("entries", entries))
        rows, columns = np.divmod(cells, width)
        sums = np.bincount(rows, values, count * size)
        for row in np.flatnonzero(~(np.abs(sums - 1) <= _SUM_TOLERANCE))[:1].tolist():
            last = table.at(row * width + np.arange(width))[1].max()
            action, state = Names.joint(self.actions)[row // size], self.states[row % size]
            found = f"sum to {sums[row]:.6g}, not 1" if last >= 0 else "are never given"
            raise fault(
                f"The {what} the state {quoted(state)} under the action {quoted(action)} {found}.",
                table.places[last] if last >= 0 else None,
            )
        starts = rows.searchsorted(np.arange(count * size + 1))
        return Matrix((values / sums[rows], columns, starts), (count * size, width))

    def _expected_rewards(self, model: Model) -> tuple[Floats, float]:
        """With their rounding error. It looks only as far ahead as some entry does."""
        table, moves = self.tables["R"], model.moves.tocoo()
        _, size, _, width = table.shape
        if table.depth <= 2:
            return table.at(np.arange(moves.shape[0]) * size * width)[0], 0.0
        rows, chances = moves.row.astype(np.int64), moves.data
        cells = (rows * size + moves.col) * width
        if table.depth == 4 and width > 1:
            self.limits.require("entries", model.outcome_count)
            seen = model.signals[rows // size * size + moves.col].tocoo()
            rows, chances, cells = (
                rows[seen.row],
                chances[seen.row] * seen.data,
                cells[seen.row] + seen.col,
            )
        parts = chances * table.at(cells)[0]
        errors = 4 * ROUNDOFF * (np.bincount(rows) + 4) * np.bincount(rows, np.abs(parts))
        return np.asarray(np.bincount(rows, parts), float), float(errors.max())
