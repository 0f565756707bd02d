"""Two ways to write a policy's matrices as a product of two tables of probabilities."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from cautio.numerics.arrays import Floats

Representation = Literal["predictive", "controller"]
# Observations and the actions that answered them.
History = tuple[tuple[int, int], ...]

# Of observation × action × from × to, the axes along which the two tables sum to 1.
_AXES = 1, 3
_SPREAD = 0.5


@dataclass
class Form:
    """A controller draws its next node and then acts on it. A predictive policy acts on its core
    history, and then mixes core histories; where the longer history is itself core, it goes there.
    """

    logits: list[Floats]  # for the action, and for the next node
    histories: list[History] = field(default_factory=list)

    @classmethod
    def random(
        cls,
        representation: Representation,
        observations: int,
        actions: int,
        nodes: int,
        rng: np.random.Generator,
    ) -> "Form":
        """A predictive policy starts with the empty history alone."""
        if representation == "controller":
            shapes = (observations, actions, 1, nodes), (observations, 1, nodes, nodes)
            return cls([_SPREAD * rng.normal(size=shape) for shape in shapes])
        return cls([_SPREAD * rng.normal(size=(observations, actions, 1, 1)) for _ in _AXES], [()])

    def tables(self) -> list[Floats]:
        powers = [
            np.exp(own - own.max(axis, keepdims=True))
            for own, axis in zip(self.logits, _AXES, strict=True)
        ]
        return [own / own.sum(axis, keepdims=True) for own, axis in zip(powers, _AXES, strict=True)]

    def grown(self, uses: Floats, blur: float, rng: np.random.Generator) -> "Form":
        """With the most used history made core. Without `blur`, it acts just as before."""
        acting, mixing = self.tables()
        is_free = self.logits[1].min(axis=3) > -np.inf
        seen, action, node = map(
            int,
            np.unravel_index((uses[:, None] * acting[..., 0] * is_free).argmax(), is_free.shape),
        )
        if not is_free[seen, action, node]:
            return self
        # The new history copies the mixture that stood for it.
        copied = np.tensordot(acting * mixing, mixing[seen, action, node], (2, 0))[:, :, None]
        acting = np.concatenate([acting, copied.sum(axis=3, keepdims=True)], axis=2)
        mixing = np.concatenate([mixing, copied / acting[:, :, -1:].clip(min=1e-300)], axis=2)
        tables = acting, np.pad(mixing, [(0, 0)] * 3 + [(0, 1)])
        logits = [
            np.log(own + blur * rng.random(own.shape) / own.shape[axis] + 1e-300)
            for own, axis in zip(tables, _AXES, strict=True)
        ]
        histories = [*self.histories, (*self.histories[node], (seen, action))]
        for target, history in enumerate(histories[1:], 1):
            fixed = logits[1][(*history[-1], histories.index(history[:-1]))]
            fixed[:] = np.where(np.arange(len(histories)) == target, 0.0, -np.inf)
        return Form(logits, histories)


def by_logits(tables: list[Floats], gradient: Floats) -> list[Floats]:
    """A gradient by the matrices, as one by each table's logits."""
    found = []
    for own, other, axis in zip(tables, tables[::-1], _AXES, strict=True):
        shared = tuple(i for i in range(4) if own.shape[i] < gradient.shape[i])
        pull = own * (gradient * other).sum(shared, keepdims=True)
        found.append(pull - own * pull.sum(axis, keepdims=True))
    return found
