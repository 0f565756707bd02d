"""What every question starts from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cautio.assumptions.declared import Action, Assumptions, Region, Scope, Vector
from cautio.audit.whole import audit
from cautio.certificates.format import CertifiedQuestion
from cautio.certificates.question import open_box, stated_modes, with_scope
from cautio.data.sample import Sample
from cautio.errors import ContradictionError, EpisodesEndError, InvalidInputError
from cautio.lipschitz.problem import Problem, require_finite
from cautio.numerics.arrays import Floats
from cautio.numerics.deadlines import Deadline
from cautio.questions.limits import QuestionLimits
from cautio.reachability.system import System, system_of
from cautio.values import LARGEST_NUMBER

_NEEDS_REGION = (
    "A later reward may never be earned, so a bound beyond one step could be false. Declare a "
    "region in which episodes go on."
)
EPISODES_END = f"The data have terminal rows. {_NEEDS_REGION}"
_IF_TIME_LIMITS = (
    "If the terminal rows are only time limits, upload the file again with their column named as "
    'the timeout: {"timeout": "…"} in columns.'
)
_ROWS_NAMED = 5


@dataclass
class Context:
    sample: Sample  # within the assumptions' scope
    assumptions: Assumptions
    discount: float
    deadline: Deadline
    limits: QuestionLimits
    episodes_end: bool | None = None  # as declared

    def state(self, coordinates: list[float], field: str) -> Floats:
        """In scaled units."""
        require_length(coordinates, self.sample.dimension, field)
        state = np.array(coordinates, np.float64)
        scale, region = self.sample.scope
        if scale:
            if (np.abs(state) > LARGEST_NUMBER * np.array(scale)).any():
                raise InvalidInputError(
                    f"Divided by scale, {field} passes ±{LARGEST_NUMBER}.", field=field
                )
            state /= scale
            if region:
                # Dividing must not round a state from just outside the region onto its edge.
                outwards = np.greater(coordinates, region.high) * 1.0 - np.less(
                    coordinates, region.low
                )
                state += outwards * np.spacing(np.abs(state))
        return state

    def unscaled(self, states: Floats) -> Floats:
        return states * self.sample.scope.scale if self.sample.scope.scale else states

    @cached_property
    def system(self) -> System:
        return system_of(self.sample, self.assumptions)

    def problem(self, start: Floats, actions: list[Action], field: str = "actions") -> Problem:
        """The question for kernels. None is handed out before the audit has passed."""
        self.limits.require(len(actions), "max_horizon", field, "steps")
        if len(actions) > 1:
            noise = max(mode.dynamics.disturbance for mode in self.assumptions.modes.values())
            episodes = Episodes(
                self.sample.whole, self.episodes_end, self.deadline, self.sample.scope.scale, noise
            )
            episodes.require_going_on(self.sample.scope.region is not None, field)
        codes = self.sample.encode(actions, field)
        problem = self.system.blank.asking(start, codes, self.deadline, self.discount)
        require_finite(self.sample, problem)
        if not self.system.is_audited:
            audit(self.sample, self.assumptions, problem)
            self.system.is_audited = True
        return problem

    def open_problem(self, start: Floats, horizon: int) -> Problem:
        """A problem whose actions are still to be chosen."""
        self.limits.require(horizon, "max_horizon", "horizon", "steps")
        modes = self.assumptions.modes
        steepest = max(self.sample.actions, key=lambda action: modes[action].dynamics)
        return self.problem(start, [steepest] * horizon, "horizon")

    def spelt(self, codes: list[int]) -> list[Action]:
        return [self.sample.actions[code] for code in codes]

    def stated(
        self, initial_state: list[float], actions: list[Action], is_tube: bool
    ) -> CertifiedQuestion:
        question: CertifiedQuestion = {
            "initial_state": initial_state,
            "actions": [*actions],
            "discount": self.discount,
            "assumptions": stated_modes(self.sample, self.assumptions, actions, is_tube),
        }
        if len(actions) > 1 and self.sample.has_unexplained_ends:
            # The bound rests on the user's word that those episodes were only cut off.
            question["episodes_end"] = False
        return with_scope(question, self.sample, self.assumptions)


class Episodes(NamedTuple):
    """Whether later rewards are sure to be earned. `scale` and `noise` are for a proposal."""

    whole: Sample
    episodes_end: bool | None  # as declared
    deadline: Deadline
    scale: Vector | None = None
    noise: float = 0.0

    def require_going_on(self, has_region: bool, field: str) -> None:
        whole = self.whole
        if whole.has_unexplained_ends and self.episodes_end is None:
            rows = whole.course.unexplained_ends[:_ROWS_NAMED].tolist()
            raise EpisodesEndError(
                f"The log's episodes end at uneven lengths, as at rows {rows}, and nothing says "
                "whether they terminated or were cut off. If the system can terminate, a later "
                "reward may never be earned. Declare episodes_end as true or false, or upload the "
                "log with a terminal column.",
                field="episodes_end",
                rows=rows,
            )
        if whole.episodes_end and not has_region:
            raise self._episodes_end(field)

    def _episodes_end(self, field: str) -> EpisodesEndError:
        # Proposals need SciPy, which takes longer to import than most questions to answer.
        from cautio.proposals.region import proposed_region

        # With continuous actions, diagnostics propose one.
        region = (
            None if self.whole.continuous else proposed_region(self.whole, self.deadline).region
        )
        proposal = (
            " `region` proposes one from the data, and `max_distance_to_data` keeps proofs out of "
            "its empty parts. Check them against what you know."
        )
        detail = (
            f"Episodes can end, as declared. {_NEEDS_REGION}{proposal if region else ''}"
            if self.episodes_end
            else f"{EPISODES_END}{proposal if region else ''} {_IF_TIME_LIMITS}"
        )
        return EpisodesEndError(detail, field=field, **(self._proposed(region) if region else {}))

    def _proposed(self, region: Region) -> dict[str, Any]:
        from cautio.proposals.spacing import max_distances

        distance = min(
            max_distances(self.whole.within(Scope(self.scale, region)), self.noise).values()
        )
        return {"region": open_box(region), "max_distance_to_data": distance}


def require_no_terminal_rows(whole: Sample) -> None:
    if not whole.has_successors:
        row = int(whole.rows[whole.terminal].min())
        raise ContradictionError(
            f"episodes_end is false, but row {row} is terminal. {_IF_TIME_LIMITS}",
            field="episodes_end",
            rows=[row],
        )


def require_length(numbers: list[float] | list[float | None], dimension: int, field: str) -> None:
    if len(numbers) != dimension:
        raise InvalidInputError(
            f"{field} has {len(numbers)} coordinates, but the states in the data have {dimension}.",
            field=field,
        )
