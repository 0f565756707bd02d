"""The sequence whose worst case is best."""

from dataclasses import replace
from typing import Any, Protocol

from cautio.certificates.format import RegretCertificate
from cautio.decisions.ranking import Planner
from cautio.numerics.deadlines import Deadline, share_of
from cautio.operations.choices import BestSequenceAnswer, Choosing, choose, planner_for
from cautio.operations.context import Context
from cautio.operations.control_fields import Requirements
from cautio.operations.regrets import certify_regret, require_coverable
from cautio.operations.requests import SearchQuestion, Starting
from cautio.operations.starts import Start
from cautio.operations.tube_choices import TubeChooser
from cautio.operations.tubes import TubeProver
from cautio.questions.call import Call
from cautio.questions.fields import Actions, Count
from cautio.questions.operation import operation


class RankingQuestion(Requirements, SearchQuestion):
    """Only sequences that are proved to keep the constraints are ranked."""

    upper: bool = False
    """Also give upper bounds, the regret, and the sequences that could still be optimal."""
    baseline: Actions | None = None
    """Compare each ranked sequence with this one. Implies `upper`."""

    def choosing(self, **options: Any) -> Choosing:
        return Choosing(
            self.horizon, self.method, upper=self.upper, baseline=self.baseline, **options
        )


class BestSequenceRequest(RankingQuestion, Starting):
    top: Count | None = None
    """How many sequences to rank. By default all of them up to horizon 2, and then 10."""
    certify_regret: bool = False
    """Also give `regret_certificate`, with an upper bound on every rival. Implies `upper`."""

    def is_anytime(self) -> bool:
        return self.time_limit is not None


class Chooser(Protocol):
    """Prepared for some starts, by the names of their fields."""

    deadline: Deadline
    sequences: int

    def choose(self, field: str, deadline: Deadline, share: float) -> BestSequenceAnswer:
        """It searches for this share of the time."""

    def with_certified_regret(
        self, field: str
    ) -> tuple[BestSequenceAnswer, RegretCertificate | None]: ...


class _BallChooser:
    def __init__(
        self, context: Context, starts: dict[str, list[float]], choosing: Choosing
    ) -> None:
        self._context, self._starts, self._choosing = context, starts, choosing
        scaled = [context.state(start, field) for field, start in starts.items()]
        self._planner: Planner = planner_for(context, scaled, choosing)
        self.deadline, self.sequences = context.deadline, self._planner.sequences

    def choose(self, field: str, deadline: Deadline, share: float) -> BestSequenceAnswer:
        context = (
            self._context
            if deadline is self.deadline
            else replace(self._context, deadline=deadline)
        )
        searching = share_of(deadline, share) if share < 1 else deadline
        return choose(context, self._planner, self._starts[field], self._choosing, searching)

    def with_certified_regret(
        self, field: str
    ) -> tuple[BestSequenceAnswer, RegretCertificate | None]:
        require_coverable(self._planner)
        answer = self.choose(field, self.deadline, 0.5)
        if (regret := answer["regret"]) is None:
            return answer, None
        return answer, certify_regret(
            self._context, self._planner, answer["certificate"], regret, self.deadline
        )


def chooser_for(
    request: RankingQuestion, call: Call, starts: dict[str, Start], choosing: Choosing
) -> Chooser:
    if request.takes_zonotopes(call.limits):
        return TubeChooser(TubeProver.of(request, call, []), starts, choosing)
    context = request.context(call)
    if isinstance(request, Starting):
        context, centre = request.from_ball(context)
        starts = dict.fromkeys(starts, centre)
    return _BallChooser(context, {k: x for k, x in starts.items() if isinstance(x, list)}, choosing)


@operation
def best_sequence(request: BestSequenceRequest, call: Call) -> BestSequenceAnswer:
    """The sequence whose worst case is best."""
    choosing = request.choosing(top=request.top, is_patient=request.is_anytime())
    choosing.upper |= request.certify_regret
    chooser = chooser_for(request, call, {"initial_state": request.start}, choosing)
    if not request.certify_regret:
        return chooser.choose("initial_state", chooser.deadline, 1.0)
    answer, proof = chooser.with_certified_regret("initial_state")
    answer["regret_certificate"], answer["regret"] = proof, proof["regret"] if proof else None
    answer["proved_optimal"] = answer["regret"] == 0
    return answer
