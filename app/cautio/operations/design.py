"""A policy with the best guarantee that a search finds."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import Annotated, Any, Literal, NotRequired

import numpy as np
from pydantic import Field
from scipy.optimize import minimize
from scipy.stats import qmc

from cautio.errors import InvalidInputError, NoDesignError, TimeLimitError
from cautio.numerics.arrays import Floats
from cautio.numerics.cores import single_threaded_blas
from cautio.numerics.deadlines import seconds_left, share_of, without_grace
from cautio.operations.candidates import Candidate, Contest, Form
from cautio.operations.control_fields import (
    Baseline,
    ControllerFields,
    Horizon,
    Requirements,
    SensorError,
)
from cautio.operations.design_forms import filled_in, replaying, shortened, tracking
from cautio.operations.evidence import BoundAnswer
from cautio.operations.losses import losses
from cautio.operations.requests import Starting
from cautio.operations.tubes import TubeProver
from cautio.policies.source import python_of
from cautio.questions.call import Call
from cautio.questions.fields import Number, Request
from cautio.questions.limits import QuestionLimits
from cautio.questions.operation import operation
from cautio.questions.parsing import parse
from cautio.reachability.findings import findings
from cautio.reachability.specification import FOREVER
from cautio.synthesis.beam import BOLDEST, LADDER, Plan, search
from cautio.synthesis.surrogate import Rooms, Surrogate
from cautio.synthesis.tracking import coming_to_rest, gains_along, improved

_THRIFTS, _WIDTHS = (3.0, 0.1, 40.0, 500.0), (300, 1000)
_PIECES, _STEPS_BEFORE_REST, _MOST_GATHERING, _BACK_OFFS = 32, 200, 150, 3
_SAMPLES_FOR_EACH_PARAMETER, _TRIALS_FOR_EACH_PARAMETER = 8, 30


class Parameter(Request):
    """A name in the policy's formulas, or one of kp, ki, kd and bias, or of a thermostat's low
    and high.
    """

    name: Annotated[str, Field(pattern=r"^[^\W\d]\w{0,63}$")]
    low: Number
    high: Number


class DesignRequest(Requirements, Starting):
    horizon: Horizon
    form: Literal["sequence", "feedback", "parameters"] | None = None
    """By default `parameters` if there are any, and otherwise whichever is proved to do better."""
    policy: ControllerFields | None = None
    """The policy whose `parameters` are free."""
    parameters: list[Parameter] = Field(default_factory=list, max_length=12, fail_fast=True)
    baseline: Baseline | None = None
    """The answer is never worse than this one, if it is proved."""
    sensor_error: SensorError | None = None
    seed: Annotated[int, Field(ge=0, le=2**32)] = 0
    upper: bool = True

    def takes_zonotopes(self, limits: QuestionLimits) -> bool:
        return True

    def finish(self, body: bytes, limits: QuestionLimits) -> None:
        if bool(self.policy) != bool(self.parameters) or (
            self.form and (self.form == "parameters") != bool(self.policy)
        ):
            raise InvalidInputError(
                "The form `parameters` takes a policy and its parameters, and the other "
                "forms take neither.",
                field="parameters",
            )
        if isinstance(self.horizon, int):
            limits.require(self.horizon, "max_tube_horizon", "horizon", "steps")
        if isinstance(self.baseline, list) and len(self.baseline) != self.horizon:
            raise InvalidInputError(
                "baseline needs an action for each step of the horizon.", field="baseline"
            )
        super().finish(body, limits)


class DesignAnswer(BoundAnswer):
    """All that was asked is proved of `policy`. For a sequence, the proof is of its `actions`.

    `python` is the policy as a function, and `candidates` counts the policies that were tried.
    """

    policy: dict[str, Any]
    form: Form
    parameters: NotRequired[dict[str, float]]
    python: str
    candidates: int
    baseline: NotRequired[BoundAnswer]


@operation
def design(request: DesignRequest, call: Call) -> DesignAnswer:
    """Search for the policy whose guarantee is best, and prove it."""
    prover = TubeProver.of(request, call, request.start)
    # Writing the answer needs time too.
    searching = without_grace(share_of(prover.deadline, 0.85))
    contest, values, is_late = (
        Contest(prover.starting(request.start, searching, "initial_state")),
        dict[str, float](),
        True,
    )
    baseline = (
        None
        if request.baseline is None
        else contest.enter(request.baseline, "baseline", 8 * _PIECES)
    )
    with suppress(TimeLimitError), single_threaded_blas():
        for share in (
            _tuning(request, contest, values) if request.policy else _planning(request, contest)
        ):
            call.advance(share)
        is_late = seconds_left(searching) <= 0
    if not (best := contest.best):
        raise contest.undefined or TimeLimitError("No policy was tried in time. Raise time_limit.")
    if not best.is_proved:
        raise _blocked(best, contest.count, is_late)
    found: Any = {
        **prover.summary(best.cover, best.asked, request.upper),
        **_handed_over(prover, best),
    }
    found |= {"candidates": contest.count, "status": "time_limit" if is_late else "solved"}
    found |= {"parameters": values} if best.form == "parameters" else {}
    found |= (
        {"baseline": prover.summary(baseline.cover, baseline.asked, request.upper)}
        if baseline
        else {}
    )
    answer: DesignAnswer = found | prover.evidence(best.cover, best.asked, request.upper)
    return answer


def _handed_over(prover: TubeProver, best: Candidate) -> dict[str, Any]:
    coordinates = prover.plant.coordinates
    space = prover.plant.domain[:, coordinates.states :] if coordinates.inputs else None
    policy = replaying(best.decision, space) if isinstance(best.decision, list) else best.decision
    stated = prover.reader.controllers("policy").read(policy)[1]
    source = python_of(stated, None if space is None else space.tolist(), coordinates.angles)
    return {"policy": policy.model_dump(exclude_defaults=True), "form": best.form, "python": source}


def _blocked(best: Candidate, count: int, is_late: bool) -> NoDesignError:
    asked, (loss, *_) = best.cover.root.run.tubes.specification, losses(best.cover)
    broken = [
        i
        for i, own in enumerate(findings(best.cover.runs)[: len(asked.constraints)])
        if own.verdict != "proved" and own.margin is not None
    ]
    blocks = (
        f" What blocks it is constraints[{broken[0]}], "
        f"{asked.constraints[broken[0]].holds.formula.text}."
        if broken
        else ""
    )
    return NoDesignError(
        f"None of the {count} policies that were tried {'in time ' * is_late}is "
        f"proved.{blocks} Of the nearest: {loss['detail']}",
        field=f"constraints[{broken[0]}]" if broken else "goal" if asked.goal else "dataset",
        cause=loss["cause"],
        step=loss["step"],
        log_next=loss["log_next"],
    )


def _tuning(request: DesignRequest, contest: Contest, values: dict[str, float]) -> Iterator[float]:
    """The guarantee itself is the objective: at spread samples, and then by Nelder and Mead's
    simplex.
    """
    assert request.policy
    names, template = (
        [own.name for own in request.parameters],
        request.policy.model_dump(exclude_defaults=True),
    )
    low, high = np.array([[own.low, own.high] for own in request.parameters]).T
    filled_in(template, dict.fromkeys(names, 0.0), used := set[str]())
    for j, name in enumerate(names):
        faults = {
            "is not in the policy": name not in used,
            "is taken": name in (*contest.prover.names.listed, *names[:j], "t", "pi"),
            "has its low above its high": low[j] > high[j],
        }
        for fault in filter(faults.get, faults):
            raise InvalidInputError(f"parameters[{j}], {name}, {fault}.", field=f"parameters[{j}]")
    tried: dict[tuple[float, ...], float] = {}

    def loss(shares: Floats, pieces: int = 1) -> float:
        point = tuple(
            np.clip([float(f"{x:.4g}") for x in low + shares * (high - low)], low, high).tolist()
        )
        if point not in tried or pieces > 1:
            given = dict(zip(names, point, strict=True))
            if (
                "thermostat" in (fields := filled_in(template, given, used))
                and fields["thermostat"]["low"] > fields["thermostat"]["high"]
            ):
                return _demerit(None)
            before, found = (
                contest.best,
                contest.enter(parse(ControllerFields, fields), "parameters", pieces),
            )
            values.update(given if contest.best is not before else {})
            tried[point] = _demerit(found)
        return tried[point]

    count = len(names)
    samples = np.vstack(
        [
            np.full(count, 0.5),
            qmc.Halton(count, rng=request.seed).random(_SAMPLES_FOR_EACH_PARAMETER * count),
        ]
    )
    for k, shares in enumerate(samples):
        loss(shares)
        yield 0.3 * k / len(samples)
    first = min(samples, key=loss)
    simplex = np.vstack([first, first + np.diag(np.where(first > 0.5, -0.2, 0.2))])
    options: Any = {
        "maxfev": _TRIALS_FOR_EACH_PARAMETER * count,
        "initial_simplex": simplex,
        "xatol": 1e-3,
    }
    last = minimize(loss, first, method="Nelder-Mead", bounds=[(0, 1)] * count, options=options).x
    yield 0.9
    for shares in [last, *sorted(samples, key=loss)[:2]]:
        if not contest.is_won:
            loss(shares, 2 * _PIECES)


def _demerit(found: Candidate | None) -> float:
    """Only the order matters to a simplex, and every proof is ahead of every failure."""
    return (
        9.0
        if not found
        else math.atan(-math.asinh(found.merit) / 50)
        if found.is_proved
        else 2 - found.merit
    )


def _planning(request: DesignRequest, contest: Contest) -> Iterator[float]:
    """Each plan leaves more room than the last, until one is proved."""
    prover, is_lasting = contest.prover, request.horizon == "forever"
    coordinates, horizon = (
        prover.plant.coordinates,
        FOREVER if isinstance(request.horizon, str) else request.horizon,
    )
    has_feedback = coordinates.inputs > 0 and not coordinates.filters
    forms = [
        own
        for own in ("feedback", "sequence")
        if request.form in (None, own) and (has_feedback if own == "feedback" else not is_lasting)
    ]
    if not forms:
        raise InvalidInputError(
            "Feedback needs action_space and no filters, and a sequence needs a number "
            "of steps. Give a policy with parameters instead.",
            field="form",
        )
    asked = prover.tubes(horizon, "horizon").specification
    surrogate, steps = (
        Surrogate(prover.plant, asked, prover.deadline),
        _STEPS_BEFORE_REST if is_lasting else horizon,
    )
    ladder = [*LADDER]
    if "feedback" in forms and np.ptp(asked.start, axis=0).any():
        gathering = min(steps // 4, _MOST_GATHERING)
        ladder[1:1] = [own._replace(gathering=gathering) for own in LADDER[:3]]
    rounds = [*product(_WIDTHS, ladder)]
    plans = dict[object, Plan]()
    for k, (width, rooms) in enumerate(rounds):
        if (
            contest.is_won
            and contest.best
            and contest.best.form != "baseline"
            and (request.time_limit is None or rooms != LADDER[0])
        ):
            continue
        # Labels cannot be nudged towards more room, so they are searched again.
        key = width, rooms if not coordinates.inputs else (rooms.actuator > 0.2, rooms.gathering)
        if key not in plans:
            plans[key] = search(
                surrogate,
                asked.start.mean(axis=0),
                steps,
                rooms,
                width,
                request.seed + k,
                share_of(prover.deadline, 0.5),
            )
        nearest = _entered(contest, surrogate, plans[key], rooms, forms, horizon)
        if nearest and nearest.is_proved and rooms == LADDER[0] and coordinates.inputs:
            _entered(contest, surrogate, plans[key], BOLDEST, forms, horizon)
        for _ in range(_BACK_OFFS if coordinates.inputs else 0):
            if not (nearest and (further := _backed_off(nearest, rooms))):
                break
            rooms, before = further, nearest
            nearest = _entered(contest, surrogate, plans[key], rooms, forms, horizon)
            if not nearest or nearest[:2] <= before[:2]:
                break
        yield (k + 1) / len(rounds)


def _backed_off(tried: Candidate, rooms: Rooms) -> Rooms | None:
    """By a little more than the tube passed each constraint. None if it passed none."""
    count = len(tried.cover.root.run.tubes.specification.constraints)
    passed = [max(-(own.margin or 0.0), 0.0) for own in findings(tried.cover.runs)[:count]]
    further = np.add(rooms.back_off or 0.0, 1.1 * np.array(passed))
    return rooms._replace(back_off=tuple(further.tolist())) if any(passed) else None


def _entered(
    contest: Contest, surrogate: Surrogate, plan: Plan, rooms: Rooms, forms: list[str], horizon: int
) -> Candidate | None:
    """The form of the plan that does best."""
    plant, d, tried = surrogate.plant, surrogate.states, list[Candidate | None]()
    space, deadline = plant.domain[:, d:], share_of(contest.prover.deadline, 0.5)
    points = (
        improved(surrogate, plan, rooms, deadline).points
        if plant.coordinates.inputs
        else plan.points
    )
    is_resting = horizon == FOREVER and not plan.arrives
    points = coming_to_rest(surrogate, points, rooms) if is_resting else points
    for thrift in _THRIFTS if "feedback" in forms else ():
        policy = tracking(
            points, gains_along(surrogate, points, thrift, is_resting), plant.coordinates, space
        )
        tried.append(last := contest.enter(policy, "feedback", 1))
        if last and last.is_proved:
            break
    if "sequence" in forms:
        actions = (
            np.clip(shortened(points[:, d:]), *space).tolist()
            if plant.coordinates.inputs
            else plan.labels
        )
        tried.append(
            contest.enter([*actions, *actions[-1:] * (horizon - len(actions))], "sequence", 1)
        )
    nearest = max(filter(None, tried), key=lambda own: own[:2], default=None)
    if nearest and not nearest.is_proved and np.ptp(nearest.cover.root.box, axis=0).any():
        nearest = contest.enter(nearest.decision, nearest.form, _PIECES)
    return nearest
