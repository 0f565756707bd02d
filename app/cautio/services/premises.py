"""All that follows from a sample and assumptions, whatever is asked of them."""

from cautio.bounds.problem import Problem, pose
from cautio.transitions.assumptions import Assumptions
from cautio.transitions.sample import Sample
from cautio.tubes.audit import audit
from cautio.tubes.terms import terms_of


class Premises:
    def __init__(self, sample: Sample, assumptions: Assumptions) -> None:
        self._assumptions, self._is_audited, rules = assumptions, False, assumptions.rules
        self.blank = pose(sample, assumptions)
        self.terms = terms_of(sample, assumptions)
        self.is_confined = bool(assumptions.scope.region or assumptions.reward_range)
        self.is_modelled = any(r.is_curved or r.coordinates or r.known for r in rules.values())
        rounded = {own: sample.with_rounding(own) for own in set(rules.values())}
        self.rounded = {action: rounded[own] for action, own in rules.items()}

    def require_audit(self, sample: Sample, problem: Problem) -> None:
        if not self._is_audited:
            audit(sample, self._assumptions, problem)
            self._is_audited = True


def premises_of(sample: Sample, assumptions: Assumptions) -> Premises:
    return sample.memo.get(
        assumptions,
        lambda: Premises(sample, assumptions),
        # Python's own copy of each number takes four times the room.
        lambda found: [found.blank.known, found.terms.limits] * 5,
    )
