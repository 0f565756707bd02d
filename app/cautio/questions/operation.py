"""The one definition of a question, for the library, HTTP, jobs and commands alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from cautio.questions.call import Call
from cautio.questions.fields import TimedRequest

Asked = TypeVar("Asked", bound=TimedRequest)


@dataclass(frozen=True)
class Operation(Generic[Asked]):
    summary: str
    request: type[Asked]
    answer: type
    ask: Callable[[Asked, Call], Any]


def operation(ask: Callable[[Asked, Call], Any]) -> Operation[Asked]:
    """Its summary is the function's docstring, and its shapes are the function's types."""
    shapes = ask.__annotations__
    return Operation(str(ask.__doc__).removesuffix("."), shapes["request"], shapes["return"], ask)
