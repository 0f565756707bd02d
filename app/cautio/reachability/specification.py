"""What is asked of a run: where it starts, how long it is, what it earns, and what it must keep
to.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cautio.formulas.program import Enclosure, Program, noisy
from cautio.numerics.arrays import Floats
from cautio.reachability.branches import between, cases_of, enclosed, joined, turned_back
from cautio.reachability.local_model import Bank, Lemma, LocalModel
from cautio.reachability.plant import Label, Plant
from cautio.reachability.zonotope import Zonotope

# The local models that a run has in use, by what they are of.
Held = dict[object, LocalModel]


# A horizon that no tube reaches.
FOREVER = 10**9


class Constraint(NamedTuple):
    """It is about the steps from `first` to `last`."""

    holds: Program
    first: int
    last: int
    has_action: bool


class Reward(NamedTuple):
    enclosure: Enclosure
    lemmas: tuple[Lemma, ...] = ()


@dataclass(frozen=True)
class Specification:
    start: Floats  # a box of the state's variables
    horizon: int
    discount: float
    # The reward under each label. Without one it is the logged reward, if that is assumed of.
    formulas: dict[Label, Program]
    constraints: tuple[Constraint, ...] = ()
    goal: Program | None = None
    goal_reward: float = 0.0
    has_return: bool = True

    def reward(
        self, plant: Plant, label: Label, joint: Zonotope, step: int, held: Held, bank: Bank | None
    ) -> Reward:
        if label not in self.formulas and plant.mode(label).reward is None:
            return Reward(between(np.zeros(1), np.zeros(1), joint.forms.shape[1]))
        if label not in self.formulas:
            return _logged_reward(plant, label, joint, held, bank)
        found = enclosed(self.formulas[label], plant.coordinates.branches, joint, step, label)
        return Reward(noisy(found, plant.mode(label).formula_disturbance))


def _logged_reward(
    plant: Plant, label: Label, joint: Zonotope, held: Held, bank: Bank | None
) -> Reward:
    """It is smooth within a branch, and may have a kink or a jump at the cut."""
    outputs, branches = plant.outputs[label][-1:], plant.coordinates.branches
    cases, found, lemmas = cases_of(joint, branches), [], list[Lemma]()
    for turns, part in cases:
        domain, shifts = plant.domain.copy(), {}
        for j, k in turns.items():
            start, period = branches[j]
            if plant.periods[j]:
                shifts[j], k = k * period, 0
            domain[:, j] = np.clip([start + k * period, start + (k + 1) * period], *domain[:, j])
        key = label, domain.tobytes()
        model = held.get(key) or plant.blank_model(outputs)
        held[key], own = plant.local_model(outputs, model, turned_back(part, shifts), bank, domain)
        found.append(own)
        lemmas += filter(None, held[key].lemmas)
    return Reward(joined(joint, cases, found), tuple(lemmas))
