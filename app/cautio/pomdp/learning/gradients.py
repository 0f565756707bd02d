"""The gradient of a policy's value by its matrices: exact in a model, or from episodes."""

from typing import NamedTuple, Protocol

import numpy as np

from cautio.numerics.arrays import Floats
from cautio.numerics.deadlines import Deadline
from cautio.pomdp.chains import add_gradient, back, chain_of, forth
from cautio.pomdp.closure import require_time
from cautio.pomdp.learning.episodes import Episodes
from cautio.pomdp.model import Model
from cautio.pomdp.objective import Objective
from cautio.pomdp.operators import Operators, follow, likelihood_gradient
from cautio.pomdp.psr import require_room

# How many standard errors the estimate is lowered by, so that ascent stays where there are data.
_CAUTION = 1.0


class Slope(NamedTuple):
    value: float
    gradient: Floats
    uses: Floats  # how often each node meets each observation


class Landscape(Protocol):
    def slope(self, matrices: Floats) -> Slope: ...

    def merit(self, matrices: Floats, slope: Slope) -> float:
        """By which the best of many policies is kept."""


class InModel:
    def __init__(
        self,
        model: Model,
        objective: Objective,
        nodes: int,
        deadline: Deadline,
        accuracy: float = 2e-2,
    ) -> None:
        self._chain, self._objective, self._deadline = (
            chain_of(model, model.kind == "mdp", nodes),
            objective,
            deadline,
        )
        require_room(model.rewards.size * nodes * (objective.horizon or 1))
        self._width, self._change = accuracy * max(float(np.ptp(model.rewards)), 1e-300), accuracy
        # The last solution is a close guess at the next.
        self._values = self._visits = np.empty((0, 0))

    def slope(self, matrices: Floats) -> Slope:
        chain, (horizon, discount), nodes = self._chain, self._objective, matrices.shape[2]
        gradient, uses = np.zeros(matrices.shape), np.zeros((len(matrices), nodes))
        source = np.outer(chain.start, np.eye(1, nodes))
        if horizon or self._values.shape != source.shape:
            self._values, self._visits = np.zeros(source.shape), source
        if horizon is None:
            self._values, worth, _ = back(
                chain, matrices, discount, self._values, self._width, self._deadline
            )
            self._visits = forth(
                chain, matrices, discount, source, self._visits, self._change, self._deadline
            )
            add_gradient(chain, self._visits, worth, gradient, uses, self._deadline)
        worths = []
        for _ in range(horizon or 0):
            require_time(self._deadline)
            self._values, worth, _ = back(
                chain, matrices, discount, self._values, -1.0, self._deadline
            )
            worths.append(worth)
        for worth in reversed(worths):
            require_time(self._deadline)
            add_gradient(chain, self._visits, worth, gradient, uses, self._deadline)
            self._visits = forth(
                chain, matrices, discount, 0 * source, self._visits, np.inf, self._deadline
            )
        # The kernels above stop where they are when it is overdue.
        require_time(self._deadline)
        return Slope(float(chain.start @ self._values[:, 0]), gradient, uses)

    def merit(self, matrices: Floats, slope: Slope) -> float:
        return slope.value


class Estimate(NamedTuple):
    value: float
    doubt: float  # a rough standard error
    effective_episodes: float  # at the median step, by weight
    pulls: Floats  # of value − doubt, by each row's log-probability


class Sampled:
    """Importance sampling step by step, with weights that are normalised at each step.

    Its gradient is the likelihood-ratio estimate with each step's weighted mean as the baseline. An
    episode that has ended keeps its weight and earns nothing.
    """

    def __init__(
        self, episodes: Episodes, discount: float, deadline: Deadline, caution: float = _CAUTION
    ) -> None:
        self._deadline = deadline
        self.tracks, lengths = episodes.tracks(), np.diff(episodes.starts)
        require_room(len(lengths) * int(lengths.max()))
        self._is_real = np.arange(lengths.max()) < lengths[:, None]
        self._rewards, self._logged = np.zeros(self._is_real.shape), np.log(episodes.chances)
        self._rewards[self._is_real] = episodes.rewards
        self._discounts, self._caution = discount ** np.arange(lengths.max()), caution
        spreads = (
            self._rewards.std(axis=0, ddof=1) if len(lengths) > 1 else np.ptp(episodes.rewards)
        )
        self._spreads = self._discounts * spreads

    def estimate(self, chances: Floats) -> Estimate:
        ratios = np.zeros(self._is_real.shape)
        ratios[self._is_real] = np.log(chances.clip(min=1e-200)) - self._logged
        require_time(self._deadline)
        ratios = ratios.cumsum(axis=1)
        weights = np.exp(ratios - ratios.max(axis=0))
        weights /= weights.sum(axis=0)
        require_time(self._deadline)
        means, squares = (weights * self._rewards).sum(axis=0), (weights**2).sum(axis=0)
        pulls = self._discounts * (self._rewards - means) - self._caution * self._spreads * (
            weights - squares
        ) / np.sqrt(squares)
        require_time(self._deadline)
        pulls = (weights * pulls)[:, ::-1].cumsum(axis=1)[:, ::-1]
        middle = self._discounts.cumsum().searchsorted(self._discounts.sum() / 2)
        return Estimate(
            float(self._discounts @ means),
            float(self._spreads @ np.sqrt(squares)),
            float(1 / squares[middle]),
            pulls[self._is_real],
        )

    def of(self, matrices: Floats) -> Estimate:
        return self.estimate(
            follow(Operators.controller(matrices), self.tracks, self._deadline).chances
        )

    def slope(self, matrices: Floats) -> Slope:
        followed = follow(policy := Operators.controller(matrices), self.tracks, self._deadline)
        found = self.estimate(followed.chances)
        uses = np.empty((len(matrices), matrices.shape[2]))
        for node, state in enumerate(followed.states.T):
            require_time(self._deadline)
            uses[:, node] = np.bincount(self.tracks.seen, state, len(matrices))
        return Slope(
            found.value - self._caution * found.doubt,
            likelihood_gradient(policy, self.tracks, followed, found.pulls, self._deadline),
            uses,
        )


class FromEpisodes:
    """It climbs on some episodes, and judges on others."""

    def __init__(self, training: Sampled, held_out: Sampled) -> None:
        self.slope, self.held_out = training.slope, held_out
        # By merit, since there may be no time to judge the best policy again.
        self.judged: dict[float, Estimate] = {}

    def merit(self, matrices: Floats, slope: Slope) -> float:
        found = self.held_out.of(matrices)
        merit = found.value - found.doubt
        self.judged.setdefault(merit, found._replace(pulls=np.empty(0)))
        return merit
