"""A start that is given by the last few measurements and actions."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from cautio.checker.filters import LONGEST_HISTORY
from cautio.errors import InvalidInputError
from cautio.questions.fields import Choice, Request, State

_LAGGED = re.compile(r"(.+)\[t-([1-9][0-9]{0,5})\]")


class History(Request):
    """Oldest first. The last state is the start."""

    states: Annotated[
        list[State], Field(min_length=1, max_length=LONGEST_HISTORY + 1, fail_fast=True)
    ]
    actions: Annotated[list[Choice], Field(max_length=LONGEST_HISTORY, fail_fast=True)]
    """The one after each state but the last."""
    actions_before: Choice | None = None
    """What had long been held before the first state, if the history goes back to a run's start."""

    def with_lags(self, coordinates: Sequence[str], inputs: Sequence[str]) -> "History":
        """With states as a log that was uploaded with lags has them."""
        if len(self.actions) != len(self.states) - 1:
            raise InvalidInputError(
                f"history has {len(self.states)} states, so it needs "
                f"{len(self.states) - 1} actions, not {len(self.actions)}.",
                field="history.actions",
            )
        lags = [_LAGGED.fullmatch(name) for name in coordinates]
        plain = [name for name, lag in zip(coordinates, lags, strict=True) if not lag]
        size = len(coordinates) if len(self.states[0]) == len(coordinates) else len(plain)
        for t in (t for t, state in enumerate(self.states) if len(state) != size):
            raise InvalidInputError(
                f"history.states[{t}] has {len(self.states[t])} numbers, but a state has {size}.",
                field=f"history.states[{t}]",
            )
        if size == len(coordinates):
            return self
        sources = [
            (lag[1], int(lag[2])) if lag else (name, 0)
            for name, lag in zip(coordinates, lags, strict=True)
        ]
        if (first := max(back for _, back in sources)) > len(self.actions):
            raise InvalidInputError(
                f"The log's states look {first} steps back, so history needs {first + 1} "
                "states or more.",
                field="history.states",
            )

        def value(name: str, t: int) -> float:
            if name in plain:
                return self.states[t][plain.index(name)]
            listed = numbers_in(self.actions[t], max(len(inputs), 1), f"history.actions[{t}]")
            if len(listed) > 1 and name not in inputs:
                raise InvalidInputError(
                    f"A history does not give {name}. Give whole states.", field="history.states"
                )
            return listed[inputs.index(name) if len(listed) > 1 else 0]

        states = [
            [value(name, t - back) for name, back in sources]
            for t in range(first, len(self.states))
        ]
        return History.model_construct(
            states=states, actions=self.actions[first:], actions_before=None
        )


def numbers_in(action: Any, count: int, field: str) -> list[float]:
    listed = action if isinstance(action, list) else [action]
    if len(listed) != count or isinstance(listed[0], str):
        raise InvalidInputError(f"{field} needs {count} number{'s' * (count > 1)}.", field=field)
    return [*map(float, listed)]
