"""The best sequence from each of many initial states."""

from typing import Annotated, Any, cast

import orjson
from pydantic import Field
from typing_extensions import TypedDict

from cautio.errors import LeavesRegionError, TimeLimitError
from cautio.numerics.cores import map_on_cores
from cautio.numerics.deadlines import Deadline, is_overdue, share_of
from cautio.operations.best_sequence import RankingQuestion, chooser_for
from cautio.operations.choices import BestSequenceAnswer, ranked_count
from cautio.operations.starts import Start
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
        choosing = request.choosing(top=request.top, certificates=request.certificates)
        self.starts, self._limits = request.initial_states, call.limits
        call.limits.require(len(self.starts), "max_batch", "initial_states", "states")
        named: dict[str, Start] = {f"initial_states[{i}]": x for i, x in enumerate(self.starts)}
        self._allow_missing, self._advance = request.allow_missing, call.advance
        self.chooser = chooser_for(request, call, named, choosing)
        ranked = len(self.starts) * ranked_count(self.chooser.sequences, choosing)
        call.limits.require(ranked, "max_batch_ranking", "top", "sequences in the whole batch")

    def answer(self, states: range, deadline: Deadline) -> list[bytes]:
        """Each result as JSON, which takes a tenth of the memory. It uses all cores."""
        # The rest of the time is kept for a quick bound on any states that are left by then.
        size, searching = 0, share_of(deadline, 0.9)

        def result(i: int) -> bytes:
            nonlocal size
            self._advance(i / len(self.starts))
            if is_overdue(deadline):
                raise TimeLimitError(
                    f"Only about {i - states.start} of {len(states)} initial states were answered "
                    "in time. Raise time_limit, or submit the batch as a job."
                )
            try:
                answer = self.chooser.choose(f"initial_states[{i}]", searching, 1.0)
            except LeavesRegionError as error:
                if self._allow_missing:
                    return b"null"
                field = f"initial_states[{i}]"
                raise type(error)(
                    f"{field}: {error.detail} With allow_missing, the other states are answered.",
                    **error.facts,
                ) from None
            # orjson's own buffer is kilobytes longer than its text.
            encoded = bytes(memoryview(orjson.dumps(answer)))
            size += len(encoded)
            self._limits.require(size, "max_answer_bytes", "results", "bytes or more")
            return encoded

        return map_on_cores(result, states, len(states) > 1)


@operation
def best_sequences(request: BatchRequest, call: Call) -> BatchAnswer:
    """The best sequence from each of many initial states."""
    batch = Batch(request, call)
    results = batch.answer(range(len(batch.starts)), batch.chooser.deadline)
    return {"results": cast(Any, [*map(orjson.Fragment, results)])}
