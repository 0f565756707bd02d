"""The upper bound: limits at chosen beliefs, carried through a finite process over them."""

import math
from collections.abc import Callable

import numpy as np

from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.deadlines import Deadline
from cautio.pomdp.model import Model
from cautio.pomdp.objective import Objective
from cautio.pomdp.planning.interpolation import Anchors
from cautio.pomdp.planning.links import Links, link, lower_limits, merge, spread
from cautio.pomdp.planning.outcomes import children_of
from cautio.pomdp.planning.points import Points

_GROWTH, _FEWEST_NEW = 0.25, 8
# Numbers held in beliefs and links, and in one round's candidates.
_MOST_NUMBERS, _MOST_CANDIDATE_NUMBERS = 40_000_000, 4_000_000
_SPREADING_ROUNDS = 12


class _Layer:
    """The points of one step or, at an infinite horizon, of all."""

    def __init__(self, links: Links, limits: Floats) -> None:
        self.links, self.limits, self.points = links, limits, Points(len(limits))
        self.later = self

    def add(self, beliefs: Floats) -> Ints:
        """Returns the new rows."""
        added, before = self.points.add(beliefs), self.limits.size
        self.limits = np.vstack([self.limits, added @ self.limits[: added.shape[1]]])
        return np.arange(before, self.limits.size)

    def anchors(self) -> Anchors:
        beliefs, values = self.points.beliefs, self.limits.max(axis=1)
        size = beliefs.shape[1]
        gains = beliefs @ values[:size] - values[size:]
        useful = np.flatnonzero(gains > 0)
        columns = np.ascontiguousarray(beliefs[useful].T)
        is_possible = columns > 0
        return Anchors(
            useful,
            beliefs,
            np.maximum(columns, 1e-30 * is_possible).astype(np.float32),
            is_possible.sum(axis=0, dtype=np.float32),
            (gains[useful] / gains.max(initial=0.0)).astype(np.float32),
        )


class Upper:
    def __init__(self, model: Model, objective: Objective, deadline: Deadline) -> None:
        """It starts from the fast informed bound."""
        self._model, self._objective, self._deadline, self.work = model, objective, deadline, 0.0
        (actions, size), (horizon, discount) = model.rewards.shape, objective
        end = _Layer(Links(*[np.empty(0)] * 4), np.zeros((size, actions)))  # type: ignore[arg-type]
        states = link(
            model.dynamics, end.points.beliefs, np.arange(size * actions), end.anchors(), deadline
        )[0]
        self.layers: list[_Layer] = []
        for step in range(horizon or 1):
            ceiling = model.rewards.max() * Objective(horizon and horizon - step, discount).length
            self.layers.append(_Layer(states, np.full((size, actions), ceiling)))
        if horizon:
            for layer, later in zip(self.layers, [*self.layers[1:], end], strict=True):
                layer.later = later
        spread_of_rewards = float(np.ptp(model.rewards))
        for layer in reversed(self.layers):
            self._sweep(layer, 1e-3 * spread_of_rewards, 2e8)
        self._relink(self.layers[0], self.layers[0].add(model.start[None]))
        self._sweep(self.layers[0], math.inf, 0.0)

    @property
    def value(self) -> float:
        """Rounding is not allowed for."""
        return float(self._first.max())

    @property
    def _first(self) -> Floats:
        return np.asarray(self.layers[0].limits[len(self._model.states)])

    @property
    def is_full(self) -> bool:
        return (
            sum(2 * len(layer.links.points) + layer.points.beliefs.size for layer in self.layers)
            > _MOST_NUMBERS
        )

    def improve(self, floor: Callable[[int, Floats], Floats], gap: float) -> None:
        """Add the beliefs that count most. `floor` is the lower bound on some of a step's."""
        count = sum(len(layer.points.beliefs) for layer in self.layers)
        wanted = max(int(_GROWTH * count), _FEWEST_NEW + 2 * len(self.layers))
        flows = self._flows()
        busiest = _largest(flows, 8 * wanted)
        found = [
            self._candidates(step, rows, flows[step], floor) for step, rows in enumerate(busiest)
        ]
        chosen = _largest([scores for _, scores in found], 0 if self.is_full else wanted)
        new = {
            layer.later: layer.later.add(beliefs[picks])
            for layer, (beliefs, _), picks in zip(self.layers, found, chosen, strict=True)
            if len(picks)
        }
        for layer, rows in reversed([*zip(self.layers, busiest, strict=True)]):
            before = self.work
            if layer in new:
                self._relink(layer, new[layer])
                self._sweep(layer, math.inf, 0.0)
            self._relink(layer, rows)
            self._sweep(
                layer, 0.01 * gap * (1 - self._objective.discount), max(self.work - before, 1e6)
            )

    def _flows(self) -> list[Floats]:
        flows, waiting = [], np.zeros(self.layers[0].limits.size)
        waiting[self._model.rewards.size + self._first.argmax()] = 1.0
        for layer in self.layers:
            is_endless, later = layer.later is layer, layer.later.limits
            onward, rounds = (
                (waiting, _SPREADING_ROUNDS) if is_endless else (np.zeros(later.size), 1)
            )
            flows.append(
                spread(layer.links, self._objective.discount, later, waiting, onward, rounds)
            )
            waiting = onward
        return flows

    def _candidates(
        self, step: int, rows: Ints, flows: Floats, floor: Callable[[int, Floats], Floats]
    ) -> tuple[Floats, Floats]:
        """New beliefs that follow these rows, and each one's part in the gap at the start."""
        layer, (actions, size) = self.layers[step], self._model.rewards.shape
        most = _MOST_CANDIDATE_NUMBERS // (size * len(self._model.observations) * len(self.layers))
        # At the last step, a value is linear in the belief.
        is_late = layer.later is not layer and step + 2 >= len(self.layers)
        rows = rows[: 0 if is_late else max(most, 1)]
        points, beliefs = rows // actions, np.zeros((len(rows), size))
        is_state = points < size
        beliefs[is_state, points[is_state]] = 1.0
        beliefs[~is_state] = layer.points.beliefs[points[~is_state] - size]
        children, origins = children_of(
            self._model.dynamics, beliefs, np.arange(len(rows)) * actions + rows % actions
        )
        parents = origins[:, 0] // actions
        gaps = layer.limits.ravel()[rows] - floor(step, beliefs)
        chances = children.sum(axis=1)
        scores = (flows[rows] * gaps.clip(min=0))[parents] * chances
        children /= chances[:, None]
        fresh = layer.later.points.unknown(children)
        fresh = fresh[np.count_nonzero(children[fresh], axis=1) > 1]
        self.work += 10.0 * children.size
        return children[fresh], scores[fresh]

    def _relink(self, layer: _Layer, rows: Ints) -> None:
        new, work = link(
            self._model.dynamics, layer.points.beliefs, rows, layer.later.anchors(), self._deadline
        )
        layer.links = merge(layer.links, rows, new, layer.limits.size)
        self.work += work + 1e5

    def _sweep(self, layer: _Layer, enough: float, most: float) -> None:
        most = most if layer.later is layer else 0.0
        self.work += lower_limits(
            layer.links,
            self._objective.discount,
            layer.limits,
            layer.later.limits,
            enough,
            most,
            self._deadline,
        )


def _largest(scores: list[Floats], count: int) -> list[Ints]:
    """Positions in each array, highest first, of about `count` largest positive scores of all."""
    together = np.concatenate([*scores, [0.0]])
    least = np.partition(together, -min(count + 1, len(together)))[-min(count + 1, len(together))]
    picked = [np.flatnonzero((own >= least) & (own > 0)) for own in scores]
    return [
        own[np.argsort(-values[own], kind="stable")][:count]
        for own, values in zip(picked, scores, strict=True)
    ]
