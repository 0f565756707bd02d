"""The audit: no bound is given under assumptions that the data contradict."""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, Context
from typing import Any

from cautio.compiled import Floats, seconds_left
from cautio.cores import map_on_cores
from cautio.errors import ContradictionError, TimeLimitError
from cautio.transitions.fits import Fits, fit_nodes, no_fits
from cautio.transitions.pairs import PairTest, WorstPair, loosen
from cautio.transitions.sample import Action, Assumptions, Output, Rule, Sample

_BLOCK_ROWS = 400
# With fewer rows per dimension than this, all pairs cost less than the fits that avoid them.
_ROWS_WORTH_FITTING = 64
_DENSE_ROWS = 4096
_ROWS_WORTH_THREADS = 4000
_PASSES_REMEMBERED = 16
_SIX_DIGITS_UP = Context(prec=6, rounding=ROUND_CEILING)


def audit(
    sample: Sample, assumptions: Assumptions, deadline: Floats, only: list[Action] | None = None
) -> None:
    """Raise ContradictionError unless every pair of transitions of each action fits."""
    codes = [
        code
        for code, action in enumerate(sample.actions)
        if (only is None or action in only)
        and not any(_implies(passed, assumptions) for passed in sample.passed[code])
    ]
    if not codes:
        return
    found = [
        contradiction
        for name, rule in assumptions._asdict().items()
        if (sample.has_successors or name == "reward")
        and (contradiction := _contradiction(sample, codes, name, rule, deadline))
    ]
    if found:
        raise ContradictionError(
            " ".join(_advice(contradiction) for contradiction in found),
            **found[0],
            contradictions=found,
        )
    for code in codes:
        sample.passed[code] = [assumptions, *sample.passed[code][: _PASSES_REMEMBERED - 1]]
    sample.on_pass(sample.passed)


def _implies(passed: Assumptions, asked: Assumptions) -> bool:
    return all(
        strict.lipschitz <= loose.lipschitz and strict.tolerance <= loose.tolerance
        for strict, loose in zip(passed, asked, strict=True)
    )


def worst_pairs(
    sample: Sample,
    output: Output,
    rule: Rule,
    deadline: Floats,
    *,
    by_constant: bool,
    codes: Sequence[int] | None = None,
) -> list[WorstPair]:
    """For each action, the least loosening of the rule under which all its pairs pass."""
    slacks = 2 * sample.state.error, 2 * (rule.tolerance + output.error)
    test = PairTest(output.first, output.stop, float(rule.lipschitz), *slacks)

    def worst_pair(code: int) -> WorstPair:
        is_late = seconds_left(deadline[1:]) <= 0
        fits = no_fits(sample.tree) if is_late else _fits(sample, code, output)
        root = sample.roots[code]
        return loosen(sample.tree, root, fits, test, by_constant, _BLOCK_ROWS, deadline)

    codes = range(len(sample.actions)) if codes is None else codes
    return map_on_cores(worst_pair, codes, len(sample.rows) >= _ROWS_WORTH_THREADS)


def _fits(sample: Sample, code: int, output: Output) -> Fits:
    rows, d = sample.offsets[code + 1] - sample.offsets[code], sample.dimension
    if rows < _ROWS_WORTH_FITTING * (d + 1):
        return no_fits(sample.tree)
    # Blocks of sparse data are too wide to be affine, unless the whole system is.
    least_rows = _BLOCK_ROWS // 2 if rows > _DENSE_ROWS * 2.0**d else rows
    return fit_nodes(sample.tree, sample.roots[code], output.first, output.stop, least_rows)


def _contradiction(
    sample: Sample, codes: list[int], name: str, rule: Rule, deadline: Floats
) -> dict[str, Any] | None:
    output = sample.output(name)
    pairs = worst_pairs(sample, output, rule, deadline, by_constant=True, codes=codes)
    broken = [(code, worst) for code, worst in zip(codes, pairs, strict=True) if worst.row >= 0]
    if not broken and not all(pair.finished for pair in pairs):
        raise TimeLimitError(
            "The audit of the data against the constants did not end in time, and no bound is "
            "given without it. Raise time_limit or send fewer transitions."
        )
    if not broken:
        return None
    code, worst = max(broken, key=lambda found: found[1].test.lipschitz)
    by_slack = worst_pairs(sample, output, rule, deadline, by_constant=False, codes=codes)
    slack = max(pair.test.slack for pair in by_slack)
    return {
        "field": f"lipschitz.{name}",
        "action": sample.actions[code],
        "rows": sorted(sample.rows[[worst.row, worst.other]].tolist()),
        "smallest_constant": least_constant(sample, worst),
        "smallest_tolerance": rounded_up(slack / 2 - output.error + output.magnitude * 1e-15),
        "complete": all(pair.finished for pair in [*pairs, *by_slack]),
    }


def least_constant(sample: Sample, worst: WorstPair) -> float | None:
    """None if the pair has one state, to within rounding."""
    states = sample.tree.table[[worst.row, worst.other], : sample.dimension]
    return (
        None if math.dist(*states) <= worst.test.state_slack else rounded_up(worst.test.lipschitz)
    )


def rounded_up(value: float) -> float:
    """Six digits, and enough above the value that sending it back passes the audit."""
    return float(_SIX_DIGITS_UP.create_decimal(value * (1 + 1e-13)))


def _advice(contradiction: dict[str, Any]) -> str:
    field, (row, other) = contradiction["field"], contradiction["rows"]
    pair = f"Rows {row} and {other} (action {contradiction['action']!r})"
    tolerance = field.replace("lipschitz", "tolerance")
    tolerance = f"{tolerance} to at least {contradiction['smallest_tolerance']}"
    if contradiction["smallest_constant"] is None:
        return f"{pair} have one state and two outcomes, so no {field} fits. Raise {tolerance}."
    return (
        f"{pair} differ by more than {field} allows. Raise it to at least "
        f"{contradiction['smallest_constant']}, or {tolerance}."
    )
