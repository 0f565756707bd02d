"""A finite model: an MDP, a POMDP or a Dec-POMDP. Several agents act as one, by joint names."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, BinaryIO, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.memo import Memo
from cautio.numerics.packing import digest_of, pack, unpack
from cautio.pomdp.names import Names

Kind = Literal["mdp", "pomdp", "dec-pomdp"]
Matrix = sparse.csr_array

# Short enough for the path of any question to be a job's kind.
ID_LENGTH = 32


class Rows(NamedTuple):
    """A sparse matrix by rows, in the types that kernels take."""

    starts: Ints
    columns: Ints
    values: Floats

    @classmethod
    def of(cls, matrix: Matrix) -> "Rows":
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data)

    def matrix(self, width: int) -> Matrix:
        shape = len(self.starts) - 1, width
        return Matrix((self.values, self.columns, self.starts), shape)


class Dynamics(NamedTuple):
    """Both matrices have a row for each action and state: action · states + state."""

    moves: Rows  # to the next state
    signals: Rows  # from the next state to the observation
    rewards: Floats  # expected, by action and state
    observations: int


@dataclass(eq=False)
class Model:
    kind: Kind
    states: Names
    agents: Names
    actions_by_agent: list[Names]
    observations_by_agent: list[Names]  # an MDP observes its state
    discount: float | None
    is_cost: bool  # the rewards are then the file's values, negated
    start: Floats
    dynamics: Dynamics
    reward_error: float = 0.0  # the most that rounding moved an expected reward
    memo: Memo = field(default_factory=Memo)

    @cached_property
    def actions(self) -> Names:
        return Names.joint(self.actions_by_agent)

    @cached_property
    def observations(self) -> Names:
        return Names.joint(self.observations_by_agent)

    @property
    def rewards(self) -> Floats:
        return self.dynamics.rewards

    @cached_property
    def moves(self) -> Matrix:
        return self.dynamics.moves.matrix(len(self.states))

    @cached_property
    def signals(self) -> Matrix:
        return self.dynamics.signals.matrix(len(self.observations))

    @cached_property
    def outcome_count(self) -> int:
        """How many (action, state, next state, observation) can happen."""
        return int(np.diff(self.signals.indptr)[self.arrivals()].sum())

    @cached_property
    def operators(self) -> Matrix:
        """G(s, s') = T(s, s')·Z(s', o), stacked by action and then by observation."""
        size, moves = len(self.states), self.moves.tocoo()
        seen = self.signals[self.arrivals()].tocoo()
        action, state = np.divmod(moves.row[seen.row].astype(np.int64), size)
        rows = (action * len(self.observations) + seen.col) * size + state
        shape = len(self.actions) * len(self.observations) * size, size
        return Matrix((moves.data[seen.row] * seen.data, (rows, moves.col[seen.row])), shape)

    def arrivals(self) -> Ints:
        """For each move, its row of `signals`."""
        size, moves = len(self.states), self.dynamics.moves
        offsets = np.arange(len(moves.starts) - 1) // size * size
        return np.asarray(offsets.repeat(np.diff(moves.starts)) + moves.columns)

    def after(self, beliefs: Floats, action: int, observations: int | Ints) -> Floats:
        """For one belief or several. Not normalised: each sums to its observation's probability."""
        rows = slice(action * len(self.states), (action + 1) * len(self.states))
        seen = self.signals[rows][:, np.atleast_1d(observations)].toarray().T
        return np.asarray(beliefs @ self.moves[rows] * seen.reshape(beliefs.shape))

    @property
    def nbytes(self) -> int:
        return 3 * sum(array.nbytes for array in self._arrays()) + self.memo.nbytes

    def digest(self) -> str:
        return digest_of(self._header(), self._arrays())[:ID_LENGTH]

    def save(self, file: BinaryIO) -> None:
        pack(file, self._header(), self._arrays())

    @classmethod
    def load(cls, file: BinaryIO) -> "Model":
        header, (start, rewards, *parts) = unpack(file, 8)
        actions, observations = (
            [*map(Names, header[name])] for name in ("actions", "observations")
        )
        count = int(np.prod([*map(len, observations)]))
        dynamics = Dynamics(Rows(*parts[:3]), Rows(*parts[3:]), rewards, count)
        names = Names(header["states"]), Names(header["agents"]), actions, observations
        return cls(
            header["kind"],
            *names,
            header["discount"],
            header["is_cost"],
            start,
            dynamics,
            header["reward_error"],
        )

    def _header(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "states": self.states,
            "agents": self.agents,
            "actions": self.actions_by_agent,
            "observations": self.observations_by_agent,
            "discount": self.discount,
            "is_cost": self.is_cost,
            "reward_error": self.reward_error,
        }

    def _arrays(self) -> list[NDArray[Any]]:
        return [self.start, self.rewards, *self.dynamics.moves, *self.dynamics.signals]
