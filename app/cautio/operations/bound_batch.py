"""One sequence or one policy, from each of many initial states."""

import math
from typing import Annotated, Any, cast

import orjson
from pydantic import Field
from typing_extensions import TypedDict

from cautio.numerics.cores import map_on_cores
from cautio.operations.evidence import BoundAnswer
from cautio.operations.requests import Deciding
from cautio.operations.tubes import TubeProver
from cautio.questions.call import Call
from cautio.questions.fields import State
from cautio.questions.limits import QuestionLimits
from cautio.questions.operation import operation


class BoundsRequest(Deciding):
    initial_states: Annotated[list[State], Field(min_length=1, fail_fast=True)]
    upper: bool = False
    certificates: bool = False
    """Also give each result's certificate and steps."""

    def takes_zonotopes(self, limits: QuestionLimits) -> bool:
        return True


class BoundsAnswer(TypedDict):
    """The means are over the initial states, and are null unless each of them has a bound."""

    mean_lower_bound: float | None
    mean_upper_bound: float | None
    steps_on_range: int
    results: list[BoundAnswer]


@operation
def bounds_from_each(request: BoundsRequest, call: Call) -> BoundsAnswer:
    """Bounds and verdicts from each of many initial states, and on their mean return."""
    starts, size = request.initial_states, 0
    call.limits.require(len(starts), "max_batch", "initial_states", "states")
    prover = TubeProver.of(request, call, starts[0], "initial_states[0]")
    prover.check(request.decision, request.field)
    asked = prover.asked(request.decision, request.field)

    def result(i: int) -> tuple[bytes, float | None, float | None, int]:
        nonlocal size
        call.advance(i / len(starts))
        own = prover.starting(starts[i], prover.deadline, f"initial_states[{i}]")
        found: Any = own.summary(cover := own.cover(asked), asked, True)
        bounds = (
            found["lower_bound"],
            found["upper_bound"],
            max(found["steps_on_range"], found["upper_steps_on_range"]),
        )
        found |= own.evidence(cover, asked, request.upper) if request.certificates else {}
        encoded = bytes(
            memoryview(
                orjson.dumps(
                    {k: x for k, x in found.items() if request.upper or not k.startswith("upper_")}
                )
            )
        )
        size += len(encoded)
        call.limits.require(size, "max_answer_bytes", "results", "bytes or more")
        return encoded, *bounds

    results, lows, highs, counts = zip(
        *map_on_cores(result, range(len(starts)), len(starts) > 1), strict=True
    )

    def mean(values: tuple[Any, ...], towards: float) -> float | None:
        return (
            None
            if None in values
            else math.nextafter(math.nextafter(math.fsum(values), towards) / len(values), towards)
        )

    return {
        "mean_lower_bound": mean(lows, -math.inf),
        "mean_upper_bound": mean(highs, math.inf),
        "steps_on_range": max(counts),
        "results": cast(Any, [*map(orjson.Fragment, results)]),
    }
