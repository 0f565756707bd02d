"""What one question is asked in: a request or a job, and its owner's store."""

from dataclasses import dataclass

from cautio.assumptions.declared import Scope
from cautio.data.sample import Sample
from cautio.data.view import View
from cautio.numerics.deadlines import Deadline, deadline_in, postponed
from cautio.operations.assumed import assumptions_of, scope_of
from cautio.operations.context import Context, require_at_most, require_no_terminal_rows
from cautio.operations.requests import DataRequest, Question, TimedRequest
from cautio.pomdp.planning.planner import Report
from cautio.server.settings import Settings
from cautio.server.store.store import Store

# With fewer inline rows, an audit costs less than looking for a job that has made it.
_WORTH_LOOKING_UP = 2000


@dataclass(frozen=True)
class Call:
    """Its time counts from `started`, a deadline of zero length that can also cancel it."""

    settings: Settings
    store: Store
    started: Deadline
    # Told of the bounds so far, by a question that closes in on a value.
    report: Report = lambda bounds: None

    @classmethod
    def now(cls, settings: Settings, store: Store, following: Deadline | None = None) -> "Call":
        return cls(settings, store, deadline_in(0.0, following))

    def deadline(self, request: TimedRequest) -> Deadline:
        limit = request.time_limit
        require_at_most(limit or 0, self.settings, "max_time_limit", "time_limit", "seconds")
        return postponed(self.started, limit or self.settings.default_time_limit)

    def sample(
        self, request: DataRequest, scope: Scope | None = None, episodes_end: bool | None = None
    ) -> Sample:
        rows, view = request.inline, View(scope or Scope(), bool(episodes_end))
        if rows is None:
            sample = self.store.datasets.within(str(request.dataset), view)
        else:
            sample = rows.within(view)
            if len(rows.log.table) >= _WORTH_LOOKING_UP:
                sample.passes.load = lambda: self.store.jobs.passes(rows.digest, view.name)
        if episodes_end is False:
            require_no_terminal_rows(sample.whole)
        return sample

    def context(self, request: Question) -> Context:
        deadline, sample = self.deadline(request), self.sample(request, None, request.episodes_end)
        if any(scope := scope_of(request, sample.dimension)):
            sample = self.sample(request, scope, request.episodes_end)
        assumptions = assumptions_of(request, sample)
        return Context(
            sample, assumptions, request.discount, deadline, self.settings, request.episodes_end
        )
