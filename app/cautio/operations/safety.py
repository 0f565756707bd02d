"""A safety filter: the action nearest to a proposed one after which a backup policy is proved
safe.
"""

from dataclasses import replace
from typing import Any, Literal, NotRequired

import numpy as np
from typing_extensions import TypedDict

from cautio.certificates.format import Certificate, Choice
from cautio.errors import InvalidInputError
from cautio.numerics.deadlines import Deadline
from cautio.operations.acting import action_of
from cautio.operations.control_fields import ControllerFields, Horizon, Requirements, SensorError
from cautio.operations.controllers import ControllerReader
from cautio.operations.requests import Question
from cautio.operations.starts import as_box
from cautio.operations.tubes import TubeProver
from cautio.questions import fields
from cautio.questions.call import Call
from cautio.questions.limits import QuestionLimits
from cautio.questions.operation import operation
from cautio.reachability.findings import findings, is_proved
from cautio.reachability.local_model import Bank
from cautio.reachability.policies import Controller
from cautio.reachability.runs import Run
from cautio.reachability.splitting import Cover, Piece

_NARROWINGS = 2
# Lemmas that serve a wide neighbourhood spare most calls from making any.
_PRECISION = 1e-3


class Proposed(fields.Request):
    state: fields.State
    action: fields.Choice
    """The proposed one."""


class FilterRequest(Proposed, Requirements, Question):
    backup: ControllerFields
    """It takes over after this step."""
    horizon: Horizon
    sensor_error: SensorError | None = None
    """It also applies to `state`."""
    certificate: bool = False

    def takes_zonotopes(self, limits: QuestionLimits) -> bool:
        return True


class FilterAnswer(TypedDict):
    """With `none`, no action was found that is proved safe, and `action` is null."""

    verdict: Literal["passed", "changed", "none"]
    action: Choice | None
    margin: float | None
    certificate: NotRequired[Certificate]


class SafetyFilter:
    """Prepared once, for many states. It keeps the lemmas that it has made."""

    def __init__(self, request: FilterRequest, call: Call) -> None:
        if not request.constraints:
            raise InvalidInputError("A safety filter needs constraints.", field="constraints")
        self._prover = prover = TubeProver.of(request, call, request.state, "state").without_return(
            "A filter has no return."
        )
        self._asked = prover.asked(request.backup, "backup")
        assert isinstance(self._asked.policy, Controller)
        self._backup = replace(self._asked.policy, precision=_PRECISION)
        if self._backup.initial or self._backup.settled or prover.plant.coordinates.filters:
            raise InvalidInputError(
                "A filter sees one state, so its backup can have no memory and no "
                "schedule, and its plant no filters.",
                field="backup",
            )
        self._tubes, self._request = prover.tubes(self._asked.horizon, "horizon"), request
        self._tubes.bank = prover.plant.whole.memo.get(("bank", prover.plant), Bank, lambda _: [])
        self.coordinates = prover.whole.coordinates
        self._reader: ControllerReader = prover.reader.controllers("action")

    def filter(self, state: list[float], action: Any, deadline: Deadline) -> FilterAnswer:
        prover, proposed, self._tubes.deadline = (
            self._prover,
            self._reader.choice(action, "action"),
            deadline,
        )
        box = as_box(state, self._request.initial_radius, prover.plant, prover.names, "state")
        error = self._backup.sensor_error
        start = (
            box
            if error is None
            else box + np.outer([-1, 1], error + 1e-15 * (error + np.abs(box).max(axis=0)))
        )

        def tried(first: Any) -> Run | None:
            run = Run.of(
                self._tubes,
                replace(self._backup, first=first),
                start,
                False,
                prover.limits.max_tube_horizon,
                gives_up=True,
            )
            return run if is_proved(run) else None

        if run := tried(proposed):
            return self._answer(
                "passed" if np.array_equal(np.ravel(proposed), np.ravel(action)) else "changed",
                run,
                start,
            )
        own = action_of(self._backup, box.mean(axis=0), 0, None)["action"]
        if not prover.plant.coordinates.inputs:
            others = sorted(
                {*prover.labels} - {action},
                key=lambda label: (_distance(label, action), label != own, str(label)),
            )
            return self._answer("changed", next(filter(None, map(tried, others)), None), start)
        # The ends are halved between one that fails and one that is proved.
        failed, safe = np.array(proposed), np.clip(own, *self._backup.space)
        run = tried(safe.tolist())
        for _ in range(_NARROWINGS if run else 0):
            nearer = tried((middle := 0.5 * (failed + safe)).tolist())
            run, failed, safe = (nearer, failed, middle) if nearer else (run, middle, safe)
        return self._answer("changed", run, start)

    def _answer(
        self, verdict: Literal["passed", "changed"], run: Run | None, start: Any
    ) -> FilterAnswer:
        if run is None:
            return {"verdict": "none", "action": None, "margin": None}
        assert isinstance(run.policy, Controller)
        first: Any = run.policy.first
        answer: FilterAnswer = {
            "verdict": verdict,
            "action": first,
            "margin": min(
                (own.margin for own in findings([run]) if own.margin is not None), default=None
            ),
        }
        if self._request.certificate:
            run.tubes = run.tubes.forked(run.tubes.deadline)
            run.tubes.specification = replace(run.tubes.specification, start=start)
            stated = self._asked.stated | {
                "policy": self._asked.stated["policy"] | {"first": first}
            }
            answer["certificate"] = self._prover.certificate(
                Cover(Piece(start, run)), self._asked._replace(stated=stated)
            )
        return answer


def _distance(label: Any, other: Any) -> float:
    return 0.0 if isinstance(label, str) or isinstance(other, str) else float(abs(label - other))


@operation
def safety_filter(request: FilterRequest, call: Call) -> FilterAnswer:
    """The action nearest to a proposed one after which a backup policy is proved to keep the
    constraints.
    """
    return SafetyFilter(request, call).filter(request.state, request.action, call.deadline(request))
