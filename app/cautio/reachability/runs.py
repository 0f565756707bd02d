"""The runs from one box of starts, as tubes that lead into each other."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from cautio.formulas.enclosure import STEP
from cautio.numerics.arrays import Floats
from cautio.reachability.policies import Controller, Policy
from cautio.reachability.specification import FOREVER
from cautio.reachability.switching import parts_of
from cautio.reachability.tube import Node, Stop, Tubes
from cautio.reachability.watching import ROOM_FOR_SIZE, ROOM_FOR_WIDTH
from cautio.reachability.zonotope import hull

# A rule, if the tube is for one, and the memory that goes with it.
_Key = tuple[int | None, bytes]

# With more tubes than this side by side, all are merged.
_MOST_LIVE = 8
# A loop is first tried after the steps that carry 99% of the discount, within these limits.
_FIRST_TRY, _TAIL = (32, 512), 0.01
# After this many times as long, any loop will do.
_PATIENCE = 8
# How much an invariant box is grown each time, and how often: without rules, and with them.
_GROWTH, _ROUNDS = (0.25, 0.01), (3, 40)


@dataclass(eq=False)
class Leg:
    """One tube. Its first step takes `rule`, if it has one."""

    first: Node
    last: Node
    rule: int | None = None
    then: list["Leg"] = field(default_factory=list)

    @property
    def loops(self) -> bool:
        return any(own.first.step != self.last.step for own in self.then)


@dataclass(eq=False)
class Run:
    """`legs` are in the order of their first steps.

    If it `parts`, each rule gets a tube of its own.
    """

    tubes: Tubes
    policy: Policy
    legs: list[Leg]
    parts: bool = False
    gives_up: bool = False  # whether it stops as soon as a constraint is in doubt

    @classmethod
    def of(
        cls,
        tubes: Tubes,
        policy: Policy,
        box: Floats,
        parts: bool,
        most_steps: int,
        gives_up: bool = False,
    ) -> "Run":
        start, asked = tubes.start(policy, box), tubes.specification
        run = cls(tubes, policy, [Leg(start, start)], parts, gives_up)
        until = asked.horizon if asked.horizon < FOREVER else run._first_try(most_steps)
        live = run._extended([*run.legs], until)
        patience = min(_PATIENCE * until, most_steps)
        while asked.horizon == FOREVER and live:
            # A later loop is narrower, so one that loses a constraint is not taken at once.
            lost = _doubted(own.last for own in run.legs)
            if run._is_steady and run._closed(
                live, {*range(len(asked.constraints))} if until >= patience else lost
            ):
                break
            if until >= (patience if lost else most_steps) or any(
                own.last.stop for own in run.legs
            ):
                for leg in live:
                    leg.last = replace(leg.last, stop=Stop("unsettled", leg.last.state.box))
                break
            until = min(2 * until, most_steps)
            live = run._extended(live, until)
        return run

    @property
    def steps(self) -> int:
        return sum(leg.last.step - leg.first.step + 1 for leg in self.legs)

    def _extended(self, live: list[Leg], until: int) -> list[Leg]:
        while (live := [own for own in live if not (own.last.stop or own.last.is_over)]) and live[
            0
        ].last.step < until:
            if self.parts:
                parts = {leg: self._parts(leg.last) for leg in live}
                ending = {
                    leg: own for leg, own in parts.items() if len(own) > 1 or len(live) > _MOST_LIVE
                }
                started = self._restarted(live[0].last, _hulls(ending.values()))
                self._link(ending, started)
                live = [*(leg for leg in live if leg not in ending), *started.values()]
            for leg in live:
                self._advance(leg)
                if self.gives_up and _doubted([leg.last]):
                    leg.last = replace(leg.last, stop=Stop("unsettled", leg.last.state.box))
        return live

    def _advance(self, leg: Leg) -> None:
        leg.last = self.tubes.advance(
            leg.last, self.policy, leg.rule if leg.last is leg.first else None
        )

    def _parts(self, node: Node) -> dict[_Key, Floats]:
        """With room for a checker's own sets."""
        if not self.parts:
            return {(None, b""): self._grown(node.state.box, ROOM_FOR_WIDTH)}
        memory = node.state.box[:, node.rows[self.tubes.plant.coordinates.states :]]
        settled = memory[0, memory[0] == memory[1]].tobytes()
        boxes = parts_of(self.policy, node.state, node.step, node.rows)
        return {(rule, settled): self._grown(box, ROOM_FOR_WIDTH) for rule, box in boxes.items()}

    def _grown(self, box: Floats, share: float) -> Floats:
        """But not out of the region, and a point stays one."""
        widths, d = box[1] - box[0], self.tubes.plant.coordinates.states
        found = box + np.outer(
            [-1, 1], share * widths + ROOM_FOR_SIZE * np.abs(box).max(axis=0) * (widths > 0)
        )
        found[:, :d] = found[:, :d].clip(*hull([box[:, :d], self.tubes.plant.domain[:, :d]]))
        return found

    def _restarted(self, like: Node, boxes: dict[_Key, Floats]) -> dict[_Key, Leg]:
        starts = {key: self.tubes.restart(like, box) for key, box in boxes.items()}
        return {key: Leg(node, node, key[0]) for key, node in starts.items()}

    def _link(self, ending: dict[Leg, dict[_Key, Floats]], started: dict[_Key, Leg]) -> None:
        for leg, parts in ending.items():
            leg.then = [started[key] for key in parts]
        self.legs += started.values()

    @property
    def _is_steady(self) -> bool:
        """Whether every late step is asked the same."""
        asked = self.tubes.specification
        programs = [*asked.formulas.values(), *(own.holds for own in asked.constraints)]
        programs += self.policy.programs if isinstance(self.policy, Controller) else []
        return asked.goal is None and not any(STEP in own.rows for own in programs)

    def _first_try(self, most_steps: int) -> int:
        asked = self.tubes.specification
        is_discounted = asked.has_return and 0 < asked.discount < 1
        steps = int(np.clip(math.log(_TAIL, asked.discount) if is_discounted else 0, *_FIRST_TRY))
        changes = (
            own.last + 1 if own.last < FOREVER - 1 else own.first for own in asked.constraints
        )
        settled = self.policy.settled if isinstance(self.policy, Controller) else 0
        return max([min(steps, most_steps), settled, *changes])

    def _closed(self, live: list[Leg], may_lose: set[int]) -> bool:
        """Look for boxes from which tubes come back into those boxes, and go on in them.

        They must keep all constraints but those that it `may_lose`.
        """
        like, ending = live[0].last, {leg: self._parts(leg.last) for leg in live}
        recent = [
            node for leg in self.legs for node in leg.last.path() if 4 * node.step >= 3 * like.step
        ]
        seen = _hulls([*ending.values(), *map(self._parts, recent[:: len(recent) // 64 + 1])])
        boxes = {key: self._grown(box, _GROWTH[self.parts]) for key, box in seen.items()}
        for _ in range(_ROUNDS[self.parts]):
            started = self._restarted(like, boxes)
            landings = {leg: self._landing(leg, boxes, may_lose) for leg in started.values()}
            if not all(landings.values()):
                return False
            if not (
                beyond := [parts for parts in landings.values() if not _is_inside(parts, boxes)]
            ):
                self._link(ending | landings, started)
                return True
            # Only the sides that were passed move, or one box's growth would feed the next one's.
            for key, box in _hulls([boxes, *beyond]).items():
                boxes[key] = np.where(
                    box == boxes.get(key), box, self._grown(box, _GROWTH[self.parts])
                )
        return False

    def _landing(
        self, leg: Leg, boxes: dict[_Key, Floats], may_lose: set[int]
    ) -> dict[_Key, Floats]:
        """Follow it until it is inside the boxes, or has to be parted. It is empty if it fails."""
        while True:
            self._advance(leg)
            if leg.last.stop or _doubted([leg.last]) - may_lose:
                return {}
            parts = self._parts(leg.last)
            if len(parts) > 1 or leg.last.step >= 2 * leg.first.step or _is_inside(parts, boxes):
                return parts


def _doubted(nodes: Iterable[Node]) -> set[int]:
    return {i for node in nodes for i, own in enumerate(node.watches) if own.doubted is not None}


def _hulls(listed: Iterable[dict[_Key, Floats]]) -> dict[_Key, Floats]:
    found: dict[_Key, Floats] = {}
    for parts in listed:
        found |= {key: hull([found.get(key, box), box]) for key, box in parts.items()}
    return found


def _is_inside(parts: dict[_Key, Floats], boxes: dict[_Key, Floats]) -> bool:
    """The last row is the return."""
    return all(
        key in boxes and (hull([box, boxes[key]]) == boxes[key])[:, :-1].all()
        for key, box in parts.items()
    )
