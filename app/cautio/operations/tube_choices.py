"""The sequence whose worst case is best, by zonotope tubes."""

import math
from contextlib import suppress
from typing import Any

from cautio.certificates.format import RegretCertificate
from cautio.decisions.choice import compare, regret_in, tie_groups
from cautio.decisions.tube_search import (
    STEPS_A_SECOND,
    USUAL_STEPS,
    Leaf,
    Sweep,
    add_sequence,
    is_told,
)
from cautio.errors import InvalidInputError, NoSafeSequenceError, TimeLimitError
from cautio.numerics.cores import single_threaded_blas
from cautio.numerics.deadlines import Deadline, seconds_left, share_of
from cautio.operations.choices import (
    BestSequenceAnswer,
    Choosing,
    choice_answer,
    ranked_count,
    regret_answer,
    require_baseline_fits,
)
from cautio.operations.edges import stopped
from cautio.operations.regrets import regret_certificate
from cautio.operations.starts import Start
from cautio.operations.tube_answers import verdicts_in
from cautio.operations.tubes import TubeProver
from cautio.reachability.splitting import Cover
from cautio.reachability.tube import Tubes

_PLANNING_WIDTH = 600


class TubeChooser:
    def __init__(self, prover: TubeProver, starts: dict[str, Start], choosing: Choosing) -> None:
        self._prover, self._starts, self._choosing = prover, starts, choosing
        prover.require_labels()
        prover.limits.require(choosing.horizon, "max_tube_horizon", "horizon", "steps")
        require_baseline_fits(choosing, prover.limits)
        if choosing.baseline is not None:
            prover.asked(choosing.baseline, "baseline")
        for field, start in starts.items():
            prover.starting(start, prover.deadline, field).tubes(choosing.horizon, "horizon")
        self.deadline, self.sequences = prover.deadline, len(prover.labels) ** choosing.horizon

    def choose(self, field: str, deadline: Deadline, share: float) -> BestSequenceAnswer:
        return self._searched(field, deadline, share)[0]

    def _searched(
        self, field: str, deadline: Deadline, share: float
    ) -> tuple[BestSequenceAnswer, Tubes, Sweep, Leaf]:
        prover, choosing = (
            self._prover.starting(self._starts[field], deadline, field),
            self._choosing,
        )
        tubes, searching = (
            prover.tubes(choosing.horizon, "horizon"),
            share_of(deadline, 0.7 * share),
        )
        steps = STEPS_A_SECOND * seconds_left(searching) if choosing.is_patient else 0
        found, top = (
            prover.sweep(tubes, max(steps, USUAL_STEPS), searching),
            ranked_count(self.sequences, choosing),
        )
        if found.dropped and tubes.specification.goal:
            _add_planned(found, tubes, searching)
        if not (ranking := found.ranking(top, 1.0)).entries:
            if not found.leaves:
                raise NoSafeSequenceError(
                    "No sequence that was searched is proved to keep the constraints. Ask for the "
                    "bound of one, to see where its proof fails.",
                    field="constraints",
                )
            furthest = max(found.leaves, key=lambda leaf: leaf.node.step)
            raise stopped(tubes, furthest.node, "the sequence that gets furthest")
        groups = tie_groups(ranking.entries)
        chosen = found.leaf_of(groups[0][0].actions)
        actions, told = found.spelt(groups[0][0].actions), is_told(found, chosen)
        answer = choice_answer(found.spelt, ranking, groups, top, told, "zonotope")
        with_upper = choosing.upper or choosing.baseline is not None
        asked = prover.reader.read(actions, "actions")
        cover = Cover.of(tubes, asked.policy, chosen.node)
        answer = {**answer, **verdicts_in(cover)}
        if choosing.certificates:
            answer = {**answer, **prover.evidence(cover, asked, with_upper)}
        if with_upper:
            uppers = found.ranking(32, -1.0)
            uppers.unexplored = uppers.unexplored if prover.has_all_actions else math.inf
            answer = {**answer, **regret_answer(found.spelt, regret_in(uppers, groups[0][0]), told)}
            answer["upper_bound"] = chosen.upper
            answer["upper_steps_on_range"] = len(tubes.bounds(chosen.node)[1].on_range)
            for entry in answer["ranking"]:
                entry["upper_bound"] = found.leaf_of(
                    [*map(found.labels.index, entry["actions"])]
                ).upper
        if choosing.baseline is not None:
            _compare_with(prover, choosing.baseline, answer)
        return answer, tubes, found, chosen

    def with_certified_regret(
        self, field: str
    ) -> tuple[BestSequenceAnswer, RegretCertificate | None]:
        if self._prover.requirements.has_requirements:
            raise InvalidInputError(
                "A regret is not certified with constraints or a goal.", field="certify_regret"
            )
        answer, _, found, chosen = self._searched(field, self.deadline, 0.5)
        if answer["regret"] is None:
            return answer, None
        prover = self._prover.starting(self._starts[field], self.deadline, field)
        codes = next(found.completions(chosen))

        def certified(leaf: Leaf) -> tuple[Any, float]:
            tubes = prover.tubes(len(leaf.codes), "horizon")
            asked = prover.reader.read(found.spelt([*leaf.codes]), "actions")
            certificate = prover.certificate(Cover.of(tubes, asked.policy, leaf.node), asked)
            # The checker adds the range to the prefix's own claim, and rounds that once more.
            return certificate, leaf.upper + 1e-12 * (
                abs(leaf.upper) + abs(certificate["claims"][1]["value"])
            )

        rivals = (leaf for leaf in (*found.leaves, *found.dropped) if [*leaf.codes] != codes)
        cover = map(certified, rivals)
        return answer, regret_certificate(
            answer["certificate"], chosen.lower.value, cover, found.labels, prover.limits
        )


def _add_planned(found: Sweep, tubes: Tubes, deadline: Deadline) -> None:
    """A beam of tubes is too narrow to find a distant goal, which a fitted model's can."""
    # These load SciPy, which most questions do not need.
    from cautio.synthesis.beam import LADDER, search
    from cautio.synthesis.surrogate import Surrogate

    asked = tubes.specification
    with suppress(TimeLimitError), single_threaded_blas():
        surrogate = Surrogate(tubes.plant, asked, deadline)
        for rooms in LADDER[:2]:
            plan = search(
                surrogate,
                asked.start.mean(axis=0),
                asked.horizon,
                rooms,
                _PLANNING_WIDTH,
                0,
                deadline,
            )
            add_sequence(
                found, tubes, [found.labels.index(own) for own in plan.labels if own is not None]
            )


def _compare_with(prover: TubeProver, baseline: list[Any], answer: BestSequenceAnswer) -> None:
    prover.require_bound(cover := prover.cover(prover.asked(baseline, "baseline")), "the baseline")
    below, above = cover.worst()
    answer["baseline"] = {
        "actions": baseline,
        "lower_bound": below.value,
        "steps_on_range": below.steps_on_range,
        "upper_bound": -above.value,
        "upper_steps_on_range": above.steps_on_range,
    }
    for entry in answer["ranking"]:
        entry["versus_baseline"] = compare(
            (entry["lower_bound"], entry["upper_bound"]), (below.value, -above.value)
        )
