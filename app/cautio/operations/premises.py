"""All that follows from a sample and assumptions, whatever is asked of them."""

import math

from cautio.assumptions.declared import Action, Assumptions, Rules
from cautio.audit.whole import audit
from cautio.certificates.format import ActionAssumptions
from cautio.certificates.question import stated_rules
from cautio.data.sample import Sample
from cautio.lipschitz.problem import Problem, pose
from cautio.reachability.terms import terms_of


class Premises:
    def __init__(self, sample: Sample, assumptions: Assumptions) -> None:
        self._assumptions, self._is_audited, rules = assumptions, False, assumptions.rules
        self.blank = pose(sample, assumptions)
        self.terms = terms_of(sample, assumptions)
        self.is_confined = bool(
            assumptions.scope.region or assumptions.reward_range or assumptions.max_distances
        )
        self.is_modelled = any(r.is_curved or r.coordinates or r.known for r in rules.values())
        self._stated: dict[tuple[Action, bool], ActionAssumptions] = {}

    def stated(self, sample: Sample, action: Action, is_tube: bool) -> ActionAssumptions:
        """Only a tube can rest on curvature or on constants by coordinate."""
        if (action, is_tube) not in self._stated:
            rules = self._assumptions.rules[action]
            rules = sample.with_rounding(rules if is_tube else _first_order(rules))
            self._stated[action, is_tube] = stated_rules(action, rules)
        # 1 and 1.0 are one action, and each user gets their own spelling back.
        return {**self._stated[action, is_tube], "action": action}

    def require_audit(self, sample: Sample, problem: Problem) -> None:
        if not self._is_audited:
            audit(sample, self._assumptions, problem)
            self._is_audited = True


def _first_order(rules: Rules) -> Rules:
    dynamics, reward = (rule._replace(curvature=math.inf) for rule in rules[:2])
    return Rules(dynamics, reward, (), rules.known)


def premises_of(sample: Sample, assumptions: Assumptions) -> Premises:
    return sample.memo.get(
        assumptions,
        lambda: Premises(sample, assumptions),
        # Python's own copy of each number takes four times the room.
        lambda found: [found.blank.known, found.terms.limits] * 5,
    )
