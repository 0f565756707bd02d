"""Logged episodes, with names in place of vectors."""

from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from cautio.errors import ImpossibleHistoryError, InvalidInputError
from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.jit import kernel
from cautio.numerics.packing import digest_of, pack, unpack
from cautio.pomdp.model import ID_LENGTH, Dynamics, Model
from cautio.pomdp.names import Names
from cautio.pomdp.operators import Tracks
from cautio.pomdp.planning.outcomes import branch, outcomes_for
from cautio.tables.source import quoted

# The observation after an episode's last action may be left blank.
BLANK = -1
_FEWEST_TO_SPLIT, _HELD_OUT = 4, 0.25


@dataclass
class Episodes:
    """Arrays are by row, and empty if the file had no such column."""

    names: dict[str, Names]  # for action, observation and state
    observes_first: bool  # whether a row's observation came before its action, not after
    starts: Ints  # each episode's first row, and then the number of rows
    rows: Ints  # where each stood in the file
    actions: Ints
    observations: Ints
    states: Ints
    rewards: Floats
    chances: Floats  # with which the logging policy took each action

    @property
    def steps(self) -> Ints:
        return np.arange(len(self.rows)) - self.starts[:-1].repeat(np.diff(self.starts))

    def require(self, *roles: str) -> None:
        columns = {
            "observation": self.observations,
            "state": self.states,
            "reward": self.rewards,
            "probability": self.chances,
        }
        for role in roles:
            if not len(columns[role]):
                raise InvalidInputError(
                    f"These episodes have no column for the {role}. Upload them with one, or name "
                    f'it in columns, as {{"{role}": "…"}}.',
                    field="episodes",
                )

    def as_observed(self) -> "Episodes":
        """A state stands in for an observation that was not logged."""
        if len(self.observations) or not len(self.states):
            self.require("observation")
            return self
        return replace(
            self,
            names=self.names | {"observation": self.names["state"]},
            observations=self.states,
            observes_first=True,
        )

    def tracks(self) -> Tracks:
        seen = self.observations
        if not self.observes_first:
            seen = np.roll(seen, 1)
            seen[self.starts[:-1]] = len(self.names["observation"])
        return Tracks(self.starts, seen, self.actions)

    def split(self, rng: np.random.Generator) -> tuple["Episodes", "Episodes"]:
        """Whole episodes to learn from, and a quarter to judge by."""
        if (count := len(self.starts) - 1) < _FEWEST_TO_SPLIT:
            raise InvalidInputError(
                f"Holding some episodes out needs at least {_FEWEST_TO_SPLIT}, and there are "
                f"{count}. Mark them with a column `episode`.",
                field="episodes",
            )
        is_held = rng.permutation(count) < _HELD_OUT * count
        return self._only(~is_held), self._only(is_held)

    def _only(self, is_kept: NDArray[np.bool_]) -> "Episodes":
        lengths = np.diff(self.starts)
        rows = is_kept.repeat(lengths)
        columns = (array[rows] if len(array) else array for array in self._arrays()[1:])
        return Episodes(
            self.names, self.observes_first, np.append(0, lengths[is_kept].cumsum()), *columns
        )

    def named(self, names: dict[str, Names]) -> "Episodes":
        """With these lists of names in place of the file's own."""
        recoded: dict[str, Any] = {}
        for role in names.keys() & self.names.keys():
            old = getattr(self, f"{role}s")
            codes = np.array(
                [*(names[role].codes.get(name, -2) for name in self.names[role]), BLANK]
            )[old]
            if (unknown := np.flatnonzero(codes == -2)).size:
                first = unknown[self.rows[unknown].argmin()]
                row = int(self.rows[first])
                raise InvalidInputError(
                    f"Row {row}: {names[role].lacking(self.names[role][old[first]], role)}.",
                    field="episodes",
                    row=row,
                )
            recoded[f"{role}s"] = codes
        return replace(
            self,
            names=self.names | {role: names[role] for role in names.keys() & self.names.keys()},
            **recoded,
        )

    def within(self, model: Model) -> "Episodes":
        """By the model's names. Every row must be possible in it, from any state at the start."""
        own = self.named(
            {"action": model.actions, "observation": model.observations, "state": model.states}
        )
        if model.kind == "mdp" and own.observes_first and not len(own.states):
            replace(own, states=own.observations, observations=own.states, names={}).within(model)
        lasts, observed = own.starts[1:] - 1, own.observations
        if len(own.states):
            is_possible = (
                model.moves[own.actions * len(model.states) + own.states, np.roll(own.states, -1)]
                > 0
            )
            is_possible[lasts] = True
            for at in np.flatnonzero(~is_possible)[:1]:
                raise own._impossible(
                    at + 1,
                    f"the state {quoted(model.states[own.states[at + 1]])} cannot follow the row "
                    "before",
                )
        if len(observed):
            if own.observes_first:
                observed = np.roll(observed, -1)
                observed[lasts] = BLANK
            if (
                at := _first_impossible(model.dynamics, Tracks(own.starts, observed, own.actions))
            ) >= 0:
                raise own._impossible(
                    at + own.observes_first,
                    f"{quoted(model.observations[observed[at]])} cannot be observed after the "
                    "episode's earlier steps",
                )
        return own

    def _impossible(self, at: int, detail: str) -> ImpossibleHistoryError:
        return ImpossibleHistoryError(
            f"Row {self.rows[at]}: in this model, {detail}.",
            field="episodes",
            row=int(self.rows[at]),
        )

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._arrays())

    def digest(self) -> str:
        return digest_of([self._header(), [*map(len, self._arrays())]], self._arrays())[:ID_LENGTH]

    def save(self, file: BinaryIO) -> None:
        pack(file, self._header(), self._arrays())

    @classmethod
    def load(cls, file: BinaryIO) -> "Episodes":
        header, arrays = unpack(file, 7)
        return cls(
            {role: Names(own) for role, own in header["names"].items()},
            header["observes_first"],
            *arrays,
        )

    def _header(self) -> dict[str, Any]:
        return {"names": dict(sorted(self.names.items())), "observes_first": self.observes_first}

    def _arrays(self) -> list[NDArray[Any]]:
        return [
            self.starts,
            self.rows,
            self.actions,
            self.observations,
            self.states,
            self.rewards,
            self.chances,
        ]


@kernel
def _first_impossible(dynamics: Dynamics, tracks: Tracks) -> int:
    """Here `seen` follows each action. Only which states are possible matters, not how likely."""
    found, possible = outcomes_for(dynamics), np.empty(dynamics.rewards.shape[1])
    for episode in range(len(tracks.starts) - 1):
        possible.fill(1.0)
        for row in range(tracks.starts[episode], tracks.starts[episode + 1]):
            seen = tracks.seen[row]
            if seen != BLANK:
                branch(dynamics, possible, 0, tracks.actions[row], found)
                if found.starts[seen] == found.starts[seen + 1]:
                    return row
                possible.fill(0.0)
                for at in range(found.starts[seen], found.starts[seen + 1]):
                    possible[found.states[at]] = 1.0
    return -1
