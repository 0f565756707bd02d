"""What one question is asked in: its limits, its time, and where its uploads are found."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cautio.numerics.deadlines import Deadline, postponed
from cautio.questions.fields import TimedRequest
from cautio.questions.limits import QuestionLimits


def _ignore(*_: object) -> Any:
    return {}


@dataclass(frozen=True)
class Call:
    limits: QuestionLimits
    # From "datasets", "models" or "episodes", an id, and the field that gave it.
    find: Callable[[str, str, str], Any]
    # Its time counts from here. This deadline of zero length can also cancel it.
    started: Deadline
    # Told of the bounds so far, by a question that closes in on a value.
    report: Callable[[Any], None] = _ignore
    # Told of the share that is done, by a question that has many parts.
    advance: Callable[[float], None] = _ignore
    # The audits that transitions in a request have passed before, by their digest and view.
    audits: Callable[[str, str], Any] = _ignore

    def deadline(self, request: TimedRequest) -> Deadline:
        self.limits.require(request.time_limit or 0, "max_time_limit", "time_limit", "seconds")
        return postponed(self.started, request.time_limit or self.limits.default_time_limit)
