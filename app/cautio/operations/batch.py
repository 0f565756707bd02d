"""The best sequence from each of many initial states."""

from dataclasses import replace
from typing import Annotated, Any, cast

import orjson
from pydantic import Field
from typing_extensions import TypedDict

from cautio.errors import LeavesRegionError, TimeLimitError
from cautio.numerics.cores import map_on_cores
from cautio.numerics.deadlines import Deadline, is_overdue, share_of
from cautio.operations.best_sequence import (
    BestSequenceAnswer,
    RankingQuestion,
    choose,
    planner_for,
    ranked_count,
)
from cautio.questions.call import Call
from cautio.questions.fields import Count, State
from cautio.questions.operation import operation


class BatchAnswer(TypedDict):
    """A result is null only with `allow_missing`."""

    results: list[BestSequenceAnswer | None]


class BatchRequest(RankingQuestion):
    initial_states: Annotated[list[State], Field(min_length=1, fail_fast=True)]
    top: Count = 1
    certificates: bool = False
    """Also give each result's certificate, steps and witness."""
    allow_missing: bool = False
    """Give null, not a refusal, for a state from which no sequence is proved to stay inside."""


class Batch:
    """Prepared once, so that its parts can be answered anywhere and agree with the whole."""

    def __init__(self, request: BatchRequest, call: Call) -> None:
        context, initial_states = request.context(call), request.initial_states
        choosing = request.choosing(top=request.top, certificates=request.certificates)
        count, limits = len(initial_states), context.limits
        limits.require(count, "max_batch", "initial_states", "states")
        scaled = [context.state(x, f"initial_states[{i}]") for i, x in enumerate(initial_states)]
        self.context, self.starts, self._choosing = context, initial_states, choosing
        self._allow_missing, self._advance = request.allow_missing, call.advance
        self._planner = planner_for(context, scaled, choosing)
        ranked = count * ranked_count(self._planner, choosing)
        limits.require(ranked, "max_batch_ranking", "top", "sequences in the whole batch")

    def answer(self, states: range, deadline: Deadline) -> list[bytes]:
        """Each result as JSON, which takes a tenth of the memory. It uses all cores."""
        context, size = replace(self.context, deadline=deadline), 0
        # The rest of the time is kept for a quick bound on any states that are left by then.
        searching = share_of(deadline, 0.9)

        def result(i: int) -> bytes:
            nonlocal size
            self._advance(i / len(self.starts))
            if is_overdue(deadline):
                raise TimeLimitError(
                    f"Only about {i - states.start} of {len(states)} initial states were answered "
                    "in time. Raise time_limit, or submit the batch as a job."
                )
            try:
                answer = choose(context, self._planner, self.starts[i], self._choosing, searching)
            except LeavesRegionError as error:
                if self._allow_missing:
                    return b"null"
                field = f"initial_states[{i}]"
                raise LeavesRegionError(
                    f"{field}: {error.detail} With allow_missing, the other states are answered.",
                    **error.facts,
                ) from None
            # orjson's own buffer is kilobytes longer than its text.
            encoded = bytes(memoryview(orjson.dumps(answer)))
            size += len(encoded)
            context.limits.require(size, "max_answer_bytes", "results", "bytes or more")
            return encoded

        return map_on_cores(result, states, len(states) > 1)


@operation
def best_sequences(request: BatchRequest, call: Call) -> BatchAnswer:
    """The best sequence from each of many initial states."""
    batch = Batch(request, call)
    results = batch.answer(range(len(batch.starts)), batch.context.deadline)
    return {"results": cast(Any, [*map(orjson.Fragment, results)])}
