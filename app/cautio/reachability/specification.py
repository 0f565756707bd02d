"""What is asked of a run: where it starts, how long it is, and what it earns."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cautio.formulas.enclosure import ERROR
from cautio.formulas.program import Enclosure, Program
from cautio.numerics.arrays import Floats
from cautio.reachability.branches import between, cases_of, joined, turned_back
from cautio.reachability.local_model import Bank, Lemma, LocalModel
from cautio.reachability.plant import Label, Plant
from cautio.reachability.zonotope import Zonotope

# The local models that a run has in use, by what they are of.
Held = dict[object, LocalModel]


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

    def reward(
        self, plant: Plant, label: Label, joint: Zonotope, step: int, held: Held, bank: Bank | None
    ) -> Reward:
        if label not in self.formulas and plant.mode(label).reward is None:
            return Reward(between(np.zeros(1), np.zeros(1), joint.forms.shape[1]))
        if label not in self.formulas:
            return _logged_reward(plant, label, joint, held, bank)
        found = enclosed(self.formulas[label], plant, joint, step, label)
        if noise := plant.mode(label).formula_disturbance:
            room = noise + 2.0**-50 * (noise + np.abs(found.bounds).max())
            found.bounds[0, ERROR:] += room, -room, room
        return Reward(found)


def enclosed(program: Program, plant: Plant, on: Zonotope, step: int, label: Label) -> Enclosure:
    """A formula sees each periodic variable in its principal branch, as the log has it."""
    number = math.nan if label is None or isinstance(label, str) else float(label)
    branches = {j: own for j, own in plant.coordinates.branches.items() if j in program.rows}
    if not branches:
        return program.enclose(*on, step, number)
    cases, found = cases_of(on, branches), []
    for turns, part in cases:
        shifts = {j: k * branches[j][1] for j, k in turns.items()}
        found.append(program.enclose(*turned_back(part, shifts), step, number))
    return joined(on, cases, found)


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
