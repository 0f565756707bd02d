"""Answers from zonotope tubes."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, cast

from cautio.assumptions.declared import Action
from cautio.assumptions.taylor import TaylorAssumptions, TaylorMode
from cautio.audit.taylor import audit_taylor
from cautio.certificates.format import Certificate
from cautio.certificates.zonotope import certify_cover
from cautio.data.sample import Sample
from cautio.decisions.choice import highest_other
from cautio.decisions.ranking import Entry
from cautio.decisions.tube_search import USUAL_STEPS, Sweep, sweep
from cautio.errors import InvalidInputError
from cautio.formulas.names import Names
from cautio.formulas.program import Program
from cautio.numerics.deadlines import Deadline
from cautio.operations.assumed import widened_by
from cautio.operations.assumed_filters import filtering_of
from cautio.operations.assumed_taylor import names_of, taylor_assumptions
from cautio.operations.context import Episodes
from cautio.operations.control_fields import Decision, Requirements
from cautio.operations.decision import Asked, DecisionReader
from cautio.operations.edges import stopped
from cautio.operations.evidence import BoundAnswer, Evidence
from cautio.operations.requests import Question, SearchQuestion
from cautio.operations.requirements import constraints_of, goal_of
from cautio.operations.starts import Start, as_box, is_own_box, past_of
from cautio.operations.tube_answers import bounds_in, coverage_in, evidence_in, verdicts_in
from cautio.questions.call import Call
from cautio.questions.limits import QuestionLimits
from cautio.reachability.findings import findings, is_proved, legs_of
from cautio.reachability.plant import Label, Plant
from cautio.reachability.specification import Specification
from cautio.reachability.splitting import Cover, Effort, Splitter
from cautio.reachability.tube import Tubes

_NO_REQUIREMENTS = Requirements()
# The fields that a question needs only for its return.
_OF_RETURN = ("reward", "lipschitz.reward", "goal_reward", "discount")
_USUAL_PIECES = 256


def _may_lack_return(request: Question) -> bool:
    """A ranking needs one."""
    return (
        isinstance(request, Requirements)
        and request.has_requirements
        and not isinstance(request, SearchQuestion)
    )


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
    call: Call
    start_field: str = "initial_state"
    no_return: str | None = None  # the reason, if there is none to bound

    @classmethod
    def of(
        cls, request: Question, call: Call, start: Start, field: str = "initial_state"
    ) -> "TubeProver":
        """A question with requirements is answered even if nothing can be assumed of its reward."""
        deadline, whole = call.deadline(request), request.sample(call, None, request.episodes_end)
        names = names_of(request, whole)
        filtering = filtering_of(names.coordinates, request.actions_before)
        rows = request.sample(call, None, request.episodes_end, filtering) if filtering else whole

        def prover(no_return: str | None) -> "TubeProver":
            assumptions = taylor_assumptions(request, whole, names, no_return is None)
            return cls(rows, assumptions, names, request, start, deadline, call, field, no_return)

        try:
            found = prover(None)
            found._require_return()
        except InvalidInputError as error:
            is_of_logged_reward = (
                error.facts.get("output") == "reward" or error.facts.get("field") in _OF_RETURN
            )
            if not (_may_lack_return(request) and is_of_logged_reward) or (
                request.reward and error.facts.get("field") != "discount"
            ):
                raise
            return prover(error.detail)
        return found

    def without_return(self, reason: str) -> "TubeProver":
        modes = {
            label: TaylorMode(own.dynamics, max_distance=own.max_distance)
            for label, own in self.assumptions.modes.items()
        }
        return replace(
            self,
            assumptions=replace(self.assumptions, modes=modes, reward_range=None),
            no_return=reason,
        )

    def _require_return(self) -> None:
        asked = self.requirements
        if (
            getattr(self.request, "horizon", None) == "forever"
            and self.request.discount == 1
            and not asked.goal
        ):
            raise InvalidInputError("A return for ever needs a discount below 1.", field="discount")
        is_logged = any(mode.reward or mode.known for mode in self.assumptions.modes.values())
        if asked.goal and asked.goal_reward is None and is_logged and len(self.whole.terminal):
            raise InvalidInputError(
                "The log's last steps may be paid more or less than the others. Give "
                "goal_reward, which may be 0.",
                field="goal_reward",
            )
        if asked.has_requirements:
            audit_taylor(self.plant, self.deadline, self.goal)

    @property
    def limits(self) -> QuestionLimits:
        return self.call.limits

    @property
    def requirements(self) -> Requirements:
        return self.request if isinstance(self.request, Requirements) else _NO_REQUIREMENTS

    @cached_property
    def goal(self) -> Program | None:
        return goal_of(self.requirements.goal, self.names)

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

    def tubes(self, horizon: int, field: str) -> Tubes:
        """None are handed out before the audit has passed."""
        if horizon > 1 or self.whole.episodes_end:
            episodes = Episodes(self.whole, self.request.episodes_end, self.deadline)
            episodes.require_going_on(self.assumptions.has_region, field)
        start = as_box(
            self.start, self.request.initial_radius, self.plant, self.names, self.start_field
        )
        constraints = constraints_of(
            self.requirements, self.names, horizon, self.limits.max_tube_horizon
        )
        for constraint, label in product(constraints, self.labels):
            constraint.holds.require_number(label)
        bonus, has_return = self.requirements.goal_reward or 0.0, self.no_return is None
        specification = Specification(
            start,
            horizon,
            self.request.discount,
            self.formulas,
            constraints,
            self.goal,
            bonus,
            has_return,
        )
        audit_taylor(self.plant, self.deadline, self.goal)
        return Tubes(self.plant, specification, self.deadline)

    def asked(self, decision: Decision, field: str) -> Asked:
        """A request's decision is read once."""
        if field not in self._asked:
            self._asked[field] = self.reader.read(decision, field)
        return self._asked[field]

    @cached_property
    def _asked(self) -> dict[str, Asked]:
        return {}

    @property
    def reader(self) -> DecisionReader:
        return DecisionReader(self.plant, self.names, self.request, self.limits)

    def check(self, actions: Decision, field: str) -> None:
        self.tubes(self.asked(actions, field).horizon, field)

    @property
    def _has_mean(self) -> bool:
        return bool(getattr(self.request, "mean", False))

    def cover(self, asked: Asked, share: float = 1.0, most_pieces: int = _USUAL_PIECES) -> Cover:
        tubes = self.tubes(asked.horizon, asked.field)
        is_exact = is_own_box(self.start, self.request.initial_radius, self.names)
        if self._has_mean and not is_exact:
            raise InvalidInputError(
                "mean needs a box of starts, with each angle by its own sides and no "
                "initial_radius.",
                field="mean",
            )
        is_plain = asked.actions and not (self.requirements.has_requirements or self._has_mean)
        pieces = getattr(self.request, "max_pieces", None) or (1 if is_plain else most_pieces)
        effort = Effort(
            pieces, self.limits.max_tube_horizon, share, self._has_mean, is_exact, self.call.advance
        )
        return Splitter(tubes, asked.policy, effort).cover()

    def answer(
        self, actions: Decision, *, upper: bool, field: str = "actions", share: float = 1.0
    ) -> BoundAnswer:
        cover = self.cover(asked := self.asked(actions, field), share)
        if not self.requirements.has_requirements and not any(map(is_proved, cover.runs)):
            self.require_bound(cover, "the sequence" if field == "actions" else f"the {field}")
        return {**self.summary(cover, asked, upper), **self.evidence(cover, asked, upper)}

    def summary(self, cover: Cover, asked: Asked, upper: bool) -> BoundAnswer:
        found = bounds_in(cover, upper, self._has_mean) | verdicts_in(cover)
        found |= {"status": "time_limit" if cover.is_cut_short else "solved", "method": "zonotope"}
        found["actions"] = asked.actions
        if found["lower_bound"] is None:
            found["no_bound"] = self.no_return or _first_stop(cover, "the run").detail
        is_plain = (
            found["actions"]
            and found["lower_bound"] is not None
            and not self.requirements.has_requirements
        )
        return cast(
            BoundAnswer, found if is_plain and not cover.root.halves else found | coverage_in(cover)
        )

    def require_bound(self, cover: Cover, subject: str) -> None:
        if cover.worst()[0].value == -math.inf:
            raise _first_stop(cover, subject)

    def certificate(self, cover: Cover, decision: Asked) -> Certificate:
        asked, stated = cover.root.run.tubes.specification, dict(decision.stated)
        if past := past_of(self.start, self.names):
            stated["history"] = past
        if asked.constraints:
            stated["constraints"] = [
                {"holds": self.names.by_number(holds.formula), "from": first}
                | ({"to": last} if last + has_action < asked.horizon else {})
                for holds, first, last, has_action in asked.constraints
            ]
        if asked.goal:
            stated |= {
                "goal": self.names.by_number(asked.goal.formula),
                "goal_reward": asked.goal_reward,
            }
        return certify_cover(
            cover, stated, self.start if isinstance(self.start, list) else None, self._has_mean
        )

    def evidence(self, cover: Cover, asked: Asked, upper: bool) -> Evidence:
        return evidence_in(cover, asked.actions, self.certificate(cover, asked), upper)

    def _covered(self, decision: Decision, field: str) -> Cover:
        if field not in self._covers:
            self._covers[field] = self.cover(self.asked(decision, field))
        return self._covers[field]

    @cached_property
    def _covers(self) -> dict[str, Cover]:
        return {}

    def side(self, actions: Decision, field: str, sign: float, effort: object) -> tuple[float, int]:
        return (
            (-math.inf, 0)
            if self.no_return
            else self._covered(actions, field).worst()[sign < 0][:2]
        )

    def keeps(self, actions: Decision, field: str) -> bool:
        return all(own.verdict == "proved" for own in findings(self._covered(actions, field).runs))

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

    def starting(self, start: Start, deadline: Deadline, field: str) -> "TubeProver":
        """One of many, which has no progress of its own."""
        found = replace(
            self,
            start=start,
            deadline=deadline,
            start_field=field,
            call=replace(self.call, advance=lambda _: None),
        )
        found.plant, found.formulas, found._asked = (
            self.plant,
            self.formulas,
            self._asked,
        )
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
        found.formulas, found._asked = self.formulas, self._asked
        return found


def _first_stop(cover: Cover, subject: str) -> InvalidInputError:
    node = min((leg.last for leg in legs_of(cover.runs) if leg.last.stop), key=lambda own: own.step)
    return stopped(cover.root.run.tubes, node, subject)
