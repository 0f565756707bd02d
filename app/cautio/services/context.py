"""What every question starts from."""

from dataclasses import dataclass

import numpy as np

from cautio.bounds.problem import Problem, pose
from cautio.compiled import Floats
from cautio.errors import EpisodesEndError, InvalidInputError, TooLargeError
from cautio.settings import Settings
from cautio.transitions.audit import audit
from cautio.transitions.sample import Action, Assumptions, Sample

EPISODES_END = (
    "The data set has terminal rows, so an episode can end before a later reward is earned, and a "
    "bound beyond one step could be false. Ask about one step. If those rows are only time limits, "
    'upload the file again with their column named as the timeout: {"timeout": "…"} in columns.'
)


@dataclass
class Context:
    sample: Sample
    assumptions: Assumptions
    discount: float
    deadline: Floats
    settings: Settings

    def state(self, coordinates: list[float], field: str) -> Floats:
        if len(coordinates) != self.sample.dimension:
            raise InvalidInputError(
                f"{field} has {len(coordinates)} coordinates, but the states in the data have "
                f"{self.sample.dimension}.",
                field=field,
            )
        return np.array(coordinates, np.float64)

    def problem(self, start: Floats, actions: list[Action], field: str = "actions") -> Problem:
        """The question for kernels. None is handed out before the audit has passed."""
        require_at_most(len(actions), self.settings, "max_horizon", field, "steps")
        if len(actions) > 1 and not self.sample.has_successors:
            raise EpisodesEndError(EPISODES_END, field=field)
        problem = pose(
            self.sample,
            self.assumptions,
            start,
            self.sample.encode(actions, field),
            discount=self.discount,
            deadline=self.deadline,
        )
        audit(self.sample, self.assumptions, self.deadline)
        return problem

    def open_problem(self, start: Floats, horizon: int) -> Problem:
        """A problem whose actions are still to be chosen."""
        require_at_most(horizon, self.settings, "max_horizon", "horizon", "steps")
        return self.problem(start, self.sample.actions[:1] * horizon, "horizon")

    def spelt(self, codes: list[int]) -> list[Action]:
        return [self.sample.actions[code] for code in codes]


def require_at_most(count: float, settings: Settings, limit: str, field: str, what: str) -> None:
    most = getattr(settings, limit)
    if count > most:
        raise TooLargeError(
            f"{field} has {count} {what}, and this server allows {most} (CAUTIO_{limit.upper()}).",
            field=field,
            limit=most,
        )
