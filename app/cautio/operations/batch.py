"""The best sequence from each of many initial states."""

from dataclasses import replace

import orjson

from cautio.errors import LeavesRegionError, TimeLimitError
from cautio.numerics.cores import map_on_cores
from cautio.numerics.deadlines import Deadline, is_overdue, share_of
from cautio.operations.best_sequence import Choosing, choose, planner_for, ranked_count
from cautio.operations.context import Context, require_at_most


class Batch:
    """Prepared once, so that its parts can be answered anywhere and agree with the whole."""

    def __init__(
        self,
        context: Context,
        initial_states: list[list[float]],
        choosing: Choosing,
        allow_missing: bool = False,
    ) -> None:
        """With `allow_missing`, a state from which no sequence stays in the region gets null."""
        count, settings = len(initial_states), context.settings
        require_at_most(count, settings, "max_batch", "initial_states", "states")
        scaled = [context.state(x, f"initial_states[{i}]") for i, x in enumerate(initial_states)]
        self.context, self.starts, self._choosing = context, initial_states, choosing
        self._allow_missing = allow_missing
        self._planner = planner_for(context, scaled, choosing)
        ranked = count * ranked_count(self._planner, choosing)
        require_at_most(
            ranked, settings, "max_batch_ranking", "top", "sequences in the whole batch"
        )

    def answer(self, states: range, deadline: Deadline) -> list[bytes]:
        """Each result as JSON, which takes a tenth of the memory. It uses all cores."""
        context, size = replace(self.context, deadline=deadline), 0
        # The rest of the time is kept for a quick bound on any states that are left by then.
        searching = share_of(deadline, 0.9)

        def result(i: int) -> bytes:
            nonlocal size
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
            require_at_most(size, context.settings, "max_answer_bytes", "results", "bytes or more")
            return encoded

        return map_on_cores(result, states, len(states) > 1)
