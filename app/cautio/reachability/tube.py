"""Reachability: a zonotope that holds the state at each step, and the return along it."""

import math
from copy import copy
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from cautio.errors import ContradictionError
from cautio.formulas.program import Enclosure, stacked
from cautio.numerics.arrays import ROUNDOFF, Floats
from cautio.numerics.deadlines import Deadline
from cautio.numerics.outwards import FLOOR
from cautio.reachability.local_model import Bank, Lemma
from cautio.reachability.plant import Label, Plant, UndeterminedError, require_time
from cautio.reachability.policies import Option, Policy
from cautio.reachability.specification import FOREVER, Held, Specification
from cautio.reachability.switching import mixed
from cautio.reachability.watching import (
    ROOM_FOR_SIZE,
    ROOM_FOR_WIDTH,
    Watch,
    margin_of,
    short_of_goal,
    watched,
)
from cautio.reachability.zonotope import Merge, Zonotope, advanced, around, reduced
from cautio.values import LARGEST_NUMBER

# A reduction is due after this many steps' worth of new generators.
_BETWEEN_REDUCTIONS = 12
_SHORT = 30


class Side(NamedTuple):
    """A lower limit on the return so far, or on minus the return."""

    value: float = 0.0
    on_range: tuple[int, ...] = ()  # the steps for which it takes the declared range


class Stop(NamedTuple):
    """Why a step is not counted. `box` is that of the variables at fault."""

    cause: Literal["region", "distance", "undetermined", "growth", "unsettled"]
    box: Floats
    label: Label = None
    error: UndeterminedError | None = None
    may_end: bool = False  # whether it is the state after the step that may be outside


class Move(NamedTuple):
    """One of the options of a step, and the lemmas that it rests on."""

    label: Label
    rule: int
    joint: Floats  # the box of the state and the inputs
    dynamics: tuple[Lemma | None, ...]
    reward: tuple[Lemma, ...]


@dataclass(slots=True)
class Node:
    """The tube after `step` steps. The fields from `moves` on tell how it came from its parent."""

    state: Zonotope
    held: Held
    rows: list[int]  # those that last from step to step: the state's and the memory's
    step: int = 0
    watches: tuple[Watch, ...] = ()
    sides: tuple[Side, Side] = (Side(), Side())
    loose: float = 0.0  # the part of the return's error that has no generator
    ended: tuple[float, float] | None = None  # the sides of the runs that have reached the goal
    is_over: bool = False  # whether all have
    parent: "Node | None" = None
    stop: Stop | None = None  # if so, the next step was tried and is not counted
    moves: tuple[Move, ...] = ()
    slopes: dict[int, float] | None = None
    reward: tuple[float, float] = (0.0, 0.0)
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
        self._states = plant.coordinates.states
        # Without it, a sequence's bound does not depend on those that were followed before.
        self.bank = Bank() if specification.horizon > _SHORT else None
        self.episodes_end = plant.whole.episodes_end
        self._limits = (
            plant.domain[:, : self._states].clip(-LARGEST_NUMBER, LARGEST_NUMBER).tolist()
        )

        self.needs_last_state = bool(
            self.episodes_end or specification.constraints or specification.goal
        )

    def forked(self, deadline: Deadline) -> "Tubes":
        """It knows the lemmas made so far, and keeps its later ones to itself."""
        found = copy(self)
        found.bank, found.deadline = self.bank.copy() if self.bank else Bank(), deadline
        return found

    def start(self, policy: Policy, box: Floats | None = None) -> Node:
        (memory, outputs), n = policy.sizes, len(self.plant.names)
        whole = np.zeros((2, n + memory + outputs + 1))
        whole[:, : self._states] = self.specification.start if box is None else box
        state, rows = (
            policy.started(around(whole, range(self._states))),
            [*range(self._states), *range(n, n + memory)],
        )
        node = Node(state, {}, rows, 0, (Watch(),) * len(self.specification.constraints))
        self._arrive(node)
        return node

    def restart(self, like: Node, box: Floats) -> Node:
        """A tube that begins in a box at that node's step, with a return of its own."""
        whole = np.zeros_like(box)
        whole[:, like.rows] = box[:, like.rows]
        return Node(
            around(whole, like.rows),
            like.held,
            like.rows,
            like.step,
            (Watch(),) * len(like.watches),
        )

    def follow(self, policy: Policy, steps: int) -> Node:
        node = self.start(policy)
        while node.step < steps and not (node.stop or node.is_over):
            node = self.advance(node, policy)
        return node

    def advance(self, node: Node, policy: Policy, rule: int | None = None) -> Node:
        require_time(self.deadline)
        if stop := self._outside(node.state.box):
            return replace(node, stop=stop)
        found = Node(
            node.state,
            node.held.copy(),
            node.rows,
            node.step + 1,
            node.watches,
            ended=node.ended,
            parent=node,
        )
        is_last = found.step == self.specification.horizon and not self.needs_last_state
        order, precision = policy.fineness
        options, outcomes = policy.options(node.state, node.step, rule), []
        for option in options:
            if isinstance(outcome := self._outcome(found, option, is_last, precision), Stop):
                return replace(node, stop=outcome)
            outcomes.append(outcome)
        self._watch(found, [own[:2] for own in options], node.step, True)
        (forms, bounds), found.slopes = mixed(options, outcomes, node.rows)
        before, weight = options[0].joint.forms, self.specification.discount**node.step
        before = (
            np.hstack([before, np.zeros((len(before), len(found.slopes)))])
            if found.slopes
            else before
        )
        found.state = Zonotope(
            *advanced(before, forms[:-1], bounds[:-1], forms[-1:], weight, np.array(node.rows))
        )
        self._add_reward(found, node, Enclosure(forms[-1:], bounds[-1:]), weight)
        self._arrive(found)
        if self.episodes_end and not found.is_over and (stop := self._outside(found.state.box)):
            return replace(node, stop=stop._replace(may_end=True))
        if (
            found.state.forms.shape[1] > (order + _BETWEEN_REDUCTIONS) * len(node.rows) + order
            and not is_last
        ):
            found.state, found.merge, lost = reduced(found.state, node.rows, order * len(node.rows))
            found.loose += lost
        return found

    def _outcome(
        self, node: Node, option: Option, is_last: bool, precision: float
    ) -> Enclosure | Stop:
        """The next state and memory unless it `is_last`, and then the reward."""
        plant, (label, joint, memory, rule, _) = self.plant, option
        if (
            plant.mode(label).max_distance < math.inf
            and plant.distance(label, plant.as_logged(joint.box))[1]
        ):
            return Stop("distance", joint.box, label)
        outputs, key = (
            [] if is_last else plant.learnt[label],
            rule if label is None else (label,),
        )
        try:
            model = (None if is_last else node.held.get(key)) or plant.blank_model(
                outputs, precision
            )
            node.held[key], successor = plant.local_model(
                outputs, model, joint, self.bank, deadline=self.deadline
            )
            reward = self.specification.reward(
                plant, label, joint, node.step - 1, node.held, self.bank
            )
        except UndeterminedError as error:
            return Stop("undetermined", joint.box, label, error)
        node.moves += (Move(label, rule, joint.box, node.held[key].lemmas, reward.lemmas),)
        successor = successor if is_last else plant.with_known(successor, joint)
        return stacked([successor, *([memory] if memory and not is_last else []), reward.enclosure])

    def _watch(
        self, node: Node, sets: list[tuple[Label, Zonotope]], step: int, with_action: bool
    ) -> None:
        if node.watches:
            node.watches = tuple(
                watched(self.plant, own, watch, sets, step, node.ended is None)
                if own.has_action == with_action
                else watch
                for own, watch in zip(self.specification.constraints, node.watches, strict=True)
            )

    def _arrive(self, node: Node) -> None:
        """Test the state, end the runs that have reached the goal, and keep the others."""
        asked, sets = self.specification, list[tuple[Label, Zonotope]]([(None, node.state)])
        self._watch(node, sets, node.step, False)
        if asked.goal is None:
            return
        low, high = margin_of(self.plant, asked.goal, sets, node.step)
        if asked.goal.formula.may_hold(high):
            # The step that reaches the goal is paid for it.
            bonus = asked.discount ** max(node.step - 1, 0) * asked.goal_reward
            below, above = node.ended or (math.inf, math.inf)
            node.ended = (
                min(below, _added(node.sides[0].value, bonus)),
                min(above, _added(node.sides[1].value, -bonus)),
            )
            node.is_over = asked.goal.formula.must_hold(low)
            node.state = (
                node.state
                if node.is_over
                else short_of_goal(self.plant, asked.goal, node.state, node.step)
            )

    def _outside(self, box: Floats) -> Stop | None:
        for least, most, low, high in zip(*self._limits, *box.tolist(), strict=False):
            if not least <= low <= high <= most:
                return Stop("region" if max(-low, high) < LARGEST_NUMBER else "growth", box)
        return None

    def _add_reward(self, node: Node, parent: Node, reward: Enclosure, weight: float) -> None:
        """A side is the affine form's or, if better, the last one plus this step's interval."""
        (error, low, high), step = reward.bounds[0].tolist(), parent.step
        node.reward = low, high
        least, most = node.state.box[:, -1].tolist()
        # The weight errs by an ulp, and each entry of the form by two roundoffs of these sizes.
        size = abs(least) + abs(most) + weight * (abs(low) + abs(high) + error)
        size += weight * np.abs(reward.forms).sum().item()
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
                # Runs that have ended may still rest on the range.
                sides.append(Side(affine, before.on_range if node.ended else ()))
            else:
                sides.append(
                    Side(added, (*before.on_range, step) if is_ranged else before.on_range)
                )
        node.sides = sides[0], sides[1]

    def bounds(self, node: Node, rests: tuple[float, float] | None = None) -> tuple[Side, Side]:
        """To the horizon.

        `rests` are the sides after the node, and by default come from the range.
        """
        asked, found = self.specification, []
        is_left = rests is None and not node.is_over and node.step < asked.horizon
        left = range(node.step, asked.horizon if is_left and asked.horizon < FOREVER else 0)
        rests = rests or (self._on_range(left) if is_left else (0.0, 0.0))
        width = -node.sides[0].value - node.sides[1].value
        for (value, on_range), rest, ended in zip(
            node.sides, rests, node.ended or (math.inf,) * 2, strict=True
        ):
            least = ended if node.is_over else min(ended, _added(value, rest) if rest else value)
            room = ROOM_FOR_WIDTH * width + ROOM_FOR_SIZE * abs(value) + FLOOR * node.step
            found.append(Side(least - room, (*on_range, *left)))
        return found[0], found[1]

    def _on_range(self, steps: range) -> tuple[float, float]:
        """Wherever the state is, and if the episode ends or reaches the goal."""
        asked, declared = self.specification, self.plant.assumptions.reward_range
        if not (declared and steps):
            return -math.inf, -math.inf
        weights, bonus = (
            math.fsum(asked.discount**t for t in steps),
            asked.discount**steps.start * asked.goal_reward,
        )
        most = 0.0 if self.episodes_end or asked.goal else math.inf
        return _added(weights * min(declared[0], most), min(bonus, 0.0)), _added(
            weights * min(-declared[1], most), min(-bonus, 0.0)
        )


def _added(total: float, term: float) -> float:
    """Rounded down. The term may itself be off by a few roundoffs."""
    return total + term - 8 * ROUNDOFF * (abs(total) + abs(term))
