"""The ways in which one log can be read for a question."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from cautio.assumptions.declared import Scope
from cautio.data.filters import Filtering, filtered
from cautio.data.log import Log
from cautio.data.sample import Sample
from cautio.numerics.packing import digest_of

_VIEWS_KEPT = 8


class View(NamedTuple):
    scope: Scope
    is_terminating: bool = False  # whether the question declares that episodes end
    filtering: Filtering | None = None  # with no scope

    @property
    def name(self) -> str:
        """Under which its audits are stored."""
        filters = digest_of([repr(self.filtering)], [])[:24] if self.filtering else ""
        return self.scope.name + filters + "terminating" * self.is_terminating

    @property
    def source(self) -> "View":
        """The view that this one is made from. The log as it stands is its own source."""
        return View(Scope(), self.is_terminating and bool(any(self.scope) or self.filtering))

    def of(self, source: Sample) -> Sample:
        if self.filtering:
            return filtered(source, self.filtering)
        return source.within(self.scope) if any(self.scope) else source.terminating()


WHOLE = View(Scope())


@dataclass
class IndexedLog:
    """A log in memory, with an index for each of the last few views of it."""

    log: Log
    trusts_bits: bool = False
    samples: dict[View, Sample] = field(default_factory=dict)

    def within(self, view: View) -> Sample:
        if (sample := self.samples.get(view)) is None:
            is_whole = view.source == view
            sample = (
                self.log.sample(self.trusts_bits) if is_whole else view.of(self.within(view.source))
            )
            # A new dictionary, as other threads may be reading the old one. The whole log is first.
            kept = [*self.samples.items(), (view, sample)]
            self.samples = dict(kept[:1] + kept[1:][-_VIEWS_KEPT:])
        return sample

    @cached_property
    def digest(self) -> str:
        return digest_of([self.log.digest(), self.trusts_bits], [])
