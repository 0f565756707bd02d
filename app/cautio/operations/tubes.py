"""Answers from zonotope tubes."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from cautio.assumptions.declared import Action
from cautio.assumptions.taylor import TaylorAssumptions
from cautio.audit.taylor import audit_taylor
from cautio.certificates.format import Certificate
from cautio.certificates.zonotope import certify_tube
from cautio.certificates.zonotope_steps import tube_steps
from cautio.data.sample import Sample
from cautio.decisions.choice import highest_other
from cautio.decisions.ranking import Entry
from cautio.decisions.tube_search import USUAL_STEPS, Sweep, sweep
from cautio.errors import InvalidInputError, UnknownActionError
from cautio.formulas.names import Names
from cautio.formulas.program import Program
from cautio.lipschitz.exact import Effort
from cautio.numerics.deadlines import Deadline
from cautio.operations.assumed import require_inputs, widened_by
from cautio.operations.assumed_taylor import names_of, taylor_assumptions
from cautio.operations.context import Episodes
from cautio.operations.edges import stopped
from cautio.operations.evidence import BoundAnswer, Evidence
from cautio.operations.requests import Question
from cautio.operations.starts import Start, as_box
from cautio.questions.call import Call
from cautio.questions.limits import QuestionLimits
from cautio.reachability.excitation import unexcited_along
from cautio.reachability.plant import Label, Plant
from cautio.reachability.policies import Fixed
from cautio.reachability.specification import Specification
from cautio.reachability.tube import Node, Tubes


def plant_of(whole: Sample, assumptions: TaylorAssumptions, names: Names) -> Plant:
    """Questions come in runs, so a sample keeps its last few."""
    return whole.memo.get(
        (assumptions, *names.listed),
        lambda: Plant(whole, assumptions, names.listed),
        lambda found: found.observations.arrays,
    )


@dataclass
class TubeProver:
    whole: Sample
    assumptions: TaylorAssumptions
    names: Names
    request: Question
    start: Start
    deadline: Deadline
    limits: QuestionLimits

    @classmethod
    def of(cls, request: Question, call: Call, start: Start) -> "TubeProver":
        deadline, whole = call.deadline(request), request.sample(call, None, request.episodes_end)
        names = names_of(request, whole)
        return cls(
            whole,
            taylor_assumptions(request, whole, names),
            names,
            request,
            start,
            deadline,
            call.limits,
        )

    @cached_property
    def plant(self) -> Plant:
        plant = plant_of(self.whole, self.assumptions, self.names)
        if not plant.outputs:
            where = "the region and action_space" if plant.coordinates.inputs else "the region"
            raise InvalidInputError(
                f"No transition with a successor starts inside {where}.", field="region"
            )
        return plant

    @property
    def labels(self) -> list[Action]:
        return [label for label in self.plant.outputs if label is not None]

    @cached_property
    def formulas(self) -> dict[Label, Program]:
        programs, found = dict[str, Program](), dict[Label, Program]()
        for label, mode in self.assumptions.modes.items():
            if mode.formula is None:
                continue
            if (text := self.request.reward or mode.formula) not in programs:
                programs[text] = Program(self.names.read(text, "reward"), self.names, "reward")
            found[label] = programs[text]
            found[label].require_number(label)
        return found

    def tubes(self, horizon: int, field: str, start_field: str = "initial_state") -> Tubes:
        """None are handed out before the audit has passed."""
        self.limits.require(horizon, "max_tube_horizon", field, "steps")
        if horizon > 1 or self.whole.episodes_end:
            episodes = Episodes(self.whole, self.request.episodes_end, self.deadline)
            episodes.require_going_on(self.assumptions.has_region, field)
        start = as_box(self.start, self.request.initial_radius, self.plant, self.names, start_field)
        specification = Specification(start, horizon, self.request.discount, self.formulas)
        audit_taylor(self.plant, self.deadline)
        return Tubes(self.plant, specification, self.deadline)

    def checked(self, actions: list[Any], field: str) -> list[Any]:
        """The actions as a certificate has them."""
        self.limits.require(len(actions), "max_tube_horizon", field, "steps")
        if self.request.action_space:
            return require_inputs(actions, self.request.action_space, field)
        self.whole.encode(actions, field)
        for step, action in enumerate(actions):
            if action not in self.plant.outputs:
                raise UnknownActionError(
                    f"{field}[{step}] is {action!r}, which no transition that starts inside the "
                    "region and goes on took.",
                    field=f"{field}[{step}]",
                    action=action,
                )
        return actions

    def check(self, actions: list[Any], field: str) -> None:
        self.checked(actions, field)
        self.tubes(len(actions), field)

    def follow(self, actions: list[Any], field: str) -> tuple[Tubes, Node]:
        choices, tubes = self.checked(actions, field), self.tubes(len(actions), field)
        return tubes, tubes.follow(Fixed(choice, tubes.inputs) for choice in choices)

    def answer(
        self, actions: list[Any], *, upper: bool, field: str = "actions", share: float = 1.0
    ) -> BoundAnswer:
        tubes, node = self.follow(actions, field)
        lower = self.require_bound(
            tubes, node, "the sequence" if field == "actions" else f"the {field}"
        )
        evidence = self.evidence(tubes, node, actions, upper)
        head: Any = {
            name: evidence[name] for name in ("upper_bound", "upper_steps_on_range") if upper
        }
        return {
            "lower_bound": lower,
            "steps_on_range": len(tubes.bounds(node)[0].on_range),
            **head,
            "status": "solved",
            "method": "zonotope",
            "actions": actions,
            **evidence,
        }

    def require_bound(self, tubes: Tubes, node: Node, subject: str) -> float:
        if (value := tubes.bounds(node)[0].value) == -math.inf:
            raise stopped(tubes, node, subject)
        return value

    def certificate(self, tubes: Tubes, node: Node, actions: list[Any]) -> Certificate:
        point = self.start if isinstance(self.start, list) else None
        return certify_tube(tubes, node, self.checked(actions, "actions"), point)

    def evidence(self, tubes: Tubes, node: Node, actions: list[Any], upper: bool) -> Evidence:
        """One certificate has both claims."""
        steps, certificate = (
            tube_steps(tubes, node, actions, 1 + upper),
            self.certificate(tubes, node, actions),
        )
        found: Evidence = {"steps": steps[0], "certificate": certificate}
        if self.plant.coordinates.inputs:
            found["unexcited_inputs"] = unexcited_along(self.plant, node)
        if upper:
            value, on_range = tubes.bounds(node)[1]
            found |= {
                "upper_bound": -value,
                "upper_steps_on_range": len(on_range),
                "upper_status": "solved",
            }
            found |= {"upper_steps": steps[1], "upper_certificate": certificate}
        return found

    def side(self, actions: list[Any], sign: float, effort: Effort) -> tuple[float, int]:
        key = repr(actions)
        if key not in self._bounds:
            tubes, node = self.follow(actions, "actions")
            self._bounds[key] = tubes.bounds(node)
        value, on_range = self._bounds[key][sign < 0]
        return value, len(on_range)

    @cached_property
    def _bounds(self) -> dict[str, Any]:
        return {}

    def require_labels(self) -> None:
        if self.request.action_space:
            raise InvalidInputError(
                "With action_space there is no list of sequences to rank. Compare with a baseline, "
                "or leave action_space out to take the logged actions as labels.",
                field="action_space",
            )

    def sweep(self, tubes: Tubes, steps: float, deadline: Deadline) -> Sweep:
        self.require_labels()
        return sweep(tubes, self.labels, steps, deadline)

    def starting(self, start: Start, deadline: Deadline) -> "TubeProver":
        found = replace(self, start=start, deadline=deadline)
        found.plant, found.formulas = self.plant, self.formulas
        return found

    @property
    def has_all_actions(self) -> bool:
        return len(self.labels) == len(self.whole.actions) and not self.whole.unbounded_actions

    def highest_other(self, actions: list[Any]) -> tuple[float, int]:
        tubes = self.tubes(len(actions), "actions")
        found = self.sweep(tubes, USUAL_STEPS, self.deadline)
        uppers, codes = found.ranking(2, -1.0), [*map(self.labels.index, actions)]
        rival = next((own.actions for own in uppers.entries if own.actions != codes), None)
        on_range = tubes.bounds(found.leaf_of(rival).node)[1].on_range if rival else ()
        highest = highest_other(uppers, Entry(codes, 0.0, 0.0, 0.0, 0))
        return highest if self.has_all_actions else math.inf, len(on_range)

    def varied(self, factor: float, kinds: Collection[str], deadline: Deadline) -> "TubeProver":
        assumptions = self.assumptions.multiplied(factor, kinds)
        if "reward_range" in kinds and assumptions.reward_range:
            assumptions = replace(
                assumptions, reward_range=widened_by(assumptions.reward_range, factor)
            )
        found = replace(self, assumptions=assumptions, deadline=deadline)
        found.formulas = self.formulas
        return found
