"""A system, as far as it is known: its log, and what is assumed of it."""

from cautio.assumptions.declared import Assumptions
from cautio.data.sample import Sample
from cautio.lipschitz.problem import CURVATURE, pose
from cautio.reachability.curvature.arrays import SystemArrays, arrays_of


class System:
    """Assumptions are held in one form. Kernels read it through the views that are made here."""

    def __init__(self, sample: Sample, assumptions: Assumptions) -> None:
        # For the first-order solvers. It has no steps and no time.
        self.blank = pose(sample, assumptions)
        self.arrays, self.is_audited = arrays_of(sample, assumptions), False
        modes = assumptions.modes.values()
        self._is_modelled = any(mode.is_curved or mode.coordinates or mode.known for mode in modes)
        self._is_confined = bool(
            assumptions.scope.region or assumptions.reward_range or assumptions.max_distances
        )

    def arrays_for(self, method: int) -> SystemArrays | None:
        """None if the first-order solvers use all that this method does."""
        is_needed = self._is_confined or (method >= CURVATURE and self._is_modelled)
        return self.arrays if is_needed else None


def system_of(sample: Sample, assumptions: Assumptions) -> System:
    """Questions come in runs, so a sample keeps its last few."""
    return sample.memo.get(
        assumptions,
        lambda: System(sample, assumptions),
        # Python's own copy of each number takes four times the room.
        lambda found: [found.blank.known, found.arrays.limits] * 5,
    )
