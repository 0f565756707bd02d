"""The ways in which one log can be read for a question."""

from typing import NamedTuple

from cautio.assumptions.declared import Scope
from cautio.data.sample import Sample


class View(NamedTuple):
    scope: Scope
    is_terminating: bool = False  # whether the question declares that episodes end

    @property
    def name(self) -> str:
        """Under which its audits are stored."""
        return self.scope.name + "terminating" * self.is_terminating

    @property
    def source(self) -> "View":
        """The view that this one is made from. The log as it stands is its own source."""
        return View(Scope(), self.is_terminating and any(self.scope))

    def of(self, source: Sample) -> Sample:
        return source.within(self.scope) if any(self.scope) else source.terminating()
