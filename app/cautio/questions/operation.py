"""What the service knows of each question, for requests and jobs alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cautio.operations.requests import TimedRequest
from cautio.questions.call import Call


@dataclass(frozen=True)
class Kind:
    summary: str
    request: type[TimedRequest]
    answer: type
    ask: Callable[[Any, Call], Any]
    # Whether a job should ask again with ever more time, to have a best answer so far.
    is_anytime: Callable[[TimedRequest], bool] = lambda request: False
