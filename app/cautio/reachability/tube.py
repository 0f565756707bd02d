"""Reachability: a zonotope that holds the state at each step, and the return along it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from cautio.errors import ContradictionError, TimeLimitError
from cautio.numerics.arrays import ROUNDOFF, Floats
from cautio.numerics.deadlines import Deadline, is_overdue
from cautio.numerics.outwards import FLOOR
from cautio.reachability.local_model import Bank, Lemma
from cautio.reachability.plant import Label, Plant, UndeterminedError
from cautio.reachability.policies import Policy
from cautio.reachability.specification import Held, Reward, Specification
from cautio.reachability.zonotope import Merge, Zonotope, advanced, around, reduced
from cautio.values import LARGEST_NUMBER

# Generators for each row: how many are kept by a reduction, and how many set one off.
_KEPT, _MOST = 6, 18
_SHORT = 30
# A checker's sets differ from these by rounding, and so do the lines that it fits to them.
_ROOM_FOR_WIDTH, _ROOM_FOR_SIZE = 1e-7, 1e-13


class Side(NamedTuple):
    """A lower limit on the return so far, or on minus the return."""

    value: float = 0.0
    on_range: tuple[int, ...] = ()  # the steps for which it takes the declared range


class Stop(NamedTuple):
    """Why a step is not counted. `box` is that of the variables at fault."""

    cause: Literal["region", "distance", "undetermined", "growth"]
    box: Floats
    label: Label = None
    error: UndeterminedError | None = None
    may_end: bool = False  # whether it is the state after the step that may be outside


@dataclass(slots=True)
class Node:
    """The tube after `step` steps. The fields from `label` on tell how it came from its parent."""

    state: Zonotope
    held: Held
    step: int = 0
    sides: tuple[Side, Side] = (Side(), Side())
    loose: float = 0.0  # the part of the return's error that has no generator
    parent: "Node | None" = None
    stop: Stop | None = None  # if so, the next step was tried and is not counted
    label: Label = None
    joint: Floats | None = None  # the box of the state and the inputs
    dynamics: tuple[Lemma | None, ...] = ()
    reward: Reward | None = None
    merge: Merge | None = None

    def path(self) -> list["Node"]:
        """From the start to here."""
        nodes = [self]
        while parent := nodes[-1].parent:
            nodes.append(parent)
        return nodes[::-1]


class Tubes:
    """Nodes never change, so sequences with a common start can share them."""

    def __init__(self, plant: Plant, specification: Specification, deadline: Deadline) -> None:
        self.plant, self.specification, self.deadline = plant, specification, deadline
        self._states, n = plant.coordinates.states, len(plant.names)
        self.inputs, self._rows = slice(self._states, n), [*range(self._states)]
        # Without it, a sequence's bound does not depend on those that were followed before.
        self.bank = Bank() if specification.horizon > _SHORT else None
        self.episodes_end = plant.whole.episodes_end
        self._limits = (
            plant.domain[:, : self._states].clip(-LARGEST_NUMBER, LARGEST_NUMBER).tolist()
        )

    def start(self, box: Floats | None = None) -> Node:
        whole = np.zeros((2, len(self.plant.names) + 1))
        whole[:, : self._states] = self.specification.start if box is None else box
        return Node(around(whole, self._states), {})

    def follow(self, policies: Iterable[Policy], node: Node | None = None) -> Node:
        node = node or self.start()
        for policy in policies:
            if (node := self.advance(node, policy)).stop:
                break
        return node

    def advance(self, node: Node, policy: Policy) -> Node:
        if is_overdue(self.deadline):
            raise TimeLimitError(
                "No bound was proved in time. Raise time_limit or shorten the horizon."
            )
        plant, step, held = self.plant, node.step, node.held.copy()
        if stop := self._outside(node.state.box):
            return replace(node, stop=stop)
        label, joint = policy.enclose(node.state, step)
        if (
            plant.mode(label).max_distance < math.inf
            and plant.distance(label, plant.as_logged(joint.box))[1]
        ):
            return replace(node, stop=Stop("distance", joint.box, label))
        # The last state matters only if the episode may end there.
        is_last = step + 1 == self.specification.horizon and not self.episodes_end
        outputs = plant.outputs[label][: 0 if is_last else self._states]
        try:
            model = (None if is_last else held.get(label)) or plant.blank_model(outputs)
            held[label], successor = plant.local_model(outputs, model, joint, self.bank)
            reward = self.specification.reward(plant, label, joint, step, held, self.bank)
        except UndeterminedError as error:
            return replace(node, stop=Stop("undetermined", joint.box, label, error))
        weight = self.specification.discount**step
        state = Zonotope(*advanced(joint.forms, *successor, reward.enclosure.forms, weight))
        if self.episodes_end and (stop := self._outside(state.box)):
            return replace(node, stop=stop._replace(may_end=True))
        found = Node(state, held, step + 1, parent=node, label=label, joint=joint.box)
        found.dynamics, found.reward = held[label].lemmas, reward
        self._add_reward(found, node, reward, weight)
        if state.forms.shape[1] > _MOST * self._states + _KEPT and not is_last:
            found.state, found.merge, lost = reduced(state, self._rows, _KEPT * self._states)
            found.loose += lost
        return found

    def _outside(self, box: Floats) -> Stop | None:
        for least, most, low, high in zip(*self._limits, *box.tolist(), strict=False):
            if not least <= low <= high <= most:
                return Stop("region" if max(-low, high) < LARGEST_NUMBER else "growth", box)
        return None

    def _add_reward(self, node: Node, parent: Node, reward: Reward, weight: float) -> None:
        """A side is the affine form's or, if better, the last one plus this step's interval."""
        (error, low, high), step = reward.enclosure.bounds[0].tolist(), parent.step
        least, most = node.state.box[:, -1].tolist()
        # The weight errs by an ulp, and each entry of the form by two roundoffs of these sizes.
        size = abs(least) + abs(most) + weight * (abs(low) + abs(high) + error)
        size += weight * np.abs(reward.enclosure.forms).sum().item()
        node.loose = (parent.loose + weight * error + 8 * ROUNDOFF * size) * (1 + 4 * ROUNDOFF)
        floor, ceiling = self.plant.assumptions.reward_range or (-math.inf, math.inf)
        if low > ceiling or high < floor:
            raise ContradictionError(
                f"The other assumptions put the reward of step {step} outside reward_range. Widen "
                "the range: it must hold everywhere.",
                field="reward_range",
                step=step,
            )
        sides = []
        for before, own, declared, whole in zip(
            parent.sides, (low, -high), (floor, -ceiling), (least, -most), strict=True
        ):
            is_ranged = declared - own > 1e-9 * (high - low + abs(declared))
            added = _added(before.value, weight * (declared if is_ranged else own))
            if (affine := _added(whole, -node.loose)) >= added:
                sides.append(Side(affine))
            else:
                sides.append(
                    Side(added, (*before.on_range, step) if is_ranged else before.on_range)
                )
        node.sides = sides[0], sides[1]

    def bounds(self, node: Node) -> tuple[Side, Side]:
        """Over the whole horizon, with the range for the steps after the node's."""
        rest = range(node.step, self.specification.horizon)
        low, high = self.plant.assumptions.reward_range or (-math.inf, math.inf)
        low, high = (min(low, 0.0), max(high, 0.0)) if self.episodes_end else (low, high)
        weights = math.fsum(self.specification.discount**t for t in rest)
        width = -node.sides[0].value - node.sides[1].value
        found = []
        for (value, on_range), declared in zip(node.sides, (low, -high), strict=True):
            value -= _ROOM_FOR_WIDTH * width + _ROOM_FOR_SIZE * abs(value) + FLOOR * node.step
            if rest:
                value = _added(value, weights * declared) if declared > -math.inf else declared
            found.append(Side(value, (*on_range, *rest)))
        return found[0], found[1]


def _added(total: float, term: float) -> float:
    """Rounded down. The term may itself be off by a few roundoffs."""
    return total + term - 8 * ROUNDOFF * (abs(total) + abs(term))
