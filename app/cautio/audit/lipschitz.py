"""The audit of Lipschitz constants: every pair of one action's transitions must fit them."""

import math
from collections.abc import Callable, Sequence
from decimal import ROUND_CEILING, Context
from typing import Any, NamedTuple

from cautio.assumptions.declared import Assumptions, OutputLimits
from cautio.audit.pairs import PairTest, WorstPair, loosen
from cautio.data.fits import Fits, fit_nodes, is_dense, no_fits
from cautio.data.sample import Output, Sample
from cautio.errors import AuditTimeError, ContradictionError
from cautio.numerics.cores import map_on_cores
from cautio.numerics.deadlines import Deadline, is_overdue

_BLOCK_ROWS = 400
# With fewer rows per dimension than this, all pairs cost less than the fits that avoid them.
_ROWS_WORTH_FITTING = 64
_ROWS_WORTH_THREADS = 4000
_SIX_DIGITS_UP = Context(prec=6, rounding=ROUND_CEILING)


class Check(NamedTuple):
    """One test of one action's transitions. It only gets easier as its `constants` grow."""

    name: str
    code: int
    constants: tuple[float, ...]

    @property
    def key(self) -> str:
        return f"{self.code}:{self.name}"


def pair_checks(sample: Sample, assumptions: Assumptions) -> list[Check]:
    return [
        Check(name, sample.codes[action], (assumed.lipschitz, assumed.noise))
        for action, mode in assumptions.modes.items()
        for name, assumed in mode.named().items()
        if assumed.lipschitz < math.inf and (sample.has_successors or name == "reward")
    ]


def audit_pairs(
    sample: Sample, assumptions: Assumptions, checks: list[Check], deadline: Deadline
) -> None:
    """Raise ContradictionError unless every pair of transitions passes these checks."""
    groups: dict[tuple[str, OutputLimits], list[int]] = {}
    for name, code, _ in checks:
        assumed = assumptions.modes[sample.actions[code]].named()[name]
        groups.setdefault((name, assumed), []).append(code)
    found: dict[str, dict[str, Any]] = {}
    for (name, assumed), codes in groups.items():
        # A coordinate's rule is often the whole state's, and would repeat its contradiction.
        if name in found or (name.startswith("coordinates") and found):
            continue
        if contradiction := _contradiction(sample, codes, name, assumed, deadline):
            found[name] = contradiction
    refuse(list(found.values()), _advice)


def refuse(found: list[dict[str, Any]], advice: Callable[[dict[str, Any]], str]) -> None:
    if found:
        raise ContradictionError(" ".join(map(advice, found)), **found[0], contradictions=found)


def out_of_time() -> AuditTimeError:
    return AuditTimeError(
        "The audit of the data against the constants did not end in time, and no bound is "
        "given without it."
    )


def worst_pairs(
    sample: Sample,
    output: Output,
    assumed: OutputLimits,
    deadline: Deadline,
    *,
    by_constant: bool,
    codes: Sequence[int] | None = None,
) -> list[WorstPair]:
    """For each action, the least loosening of the rule under which all its pairs pass."""
    slacks = 2 * sample.state.error, 2 * (assumed.noise + output.error)
    test = PairTest(output.first, output.stop, float(assumed.lipschitz), *slacks)

    def worst_pair(code: int) -> WorstPair:
        is_late = is_overdue(deadline)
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
    least_rows = _BLOCK_ROWS // 2 if is_dense(sample.tree, sample.roots[code]) else rows
    return fit_nodes(sample.tree, sample.roots[code], output.first, output.stop, least_rows)


def _contradiction(
    sample: Sample, codes: list[int], name: str, assumed: OutputLimits, deadline: Deadline
) -> dict[str, Any] | None:
    output = sample.output(name)
    pairs = worst_pairs(sample, output, assumed, deadline, by_constant=True, codes=codes)
    broken = [(code, worst) for code, worst in zip(codes, pairs, strict=True) if worst.row >= 0]
    for code, pair in zip(codes, pairs, strict=True):
        if pair.finished and pair.row < 0:
            constants = assumed.lipschitz, assumed.noise
            sample.passes.add(Check(name, code, constants).key, constants)
    if not broken and not all(pair.finished for pair in pairs):
        raise out_of_time()
    if not broken:
        return None
    code, worst = max(broken, key=lambda found: found[1].test.lipschitz)
    by_slack = worst_pairs(sample, output, assumed, deadline, by_constant=False, codes=codes)
    noise = max(pair.test.slack for pair in by_slack) / 2 - output.error
    return {
        "field": f"lipschitz.{name}",
        "action": sample.actions[code],
        "rows": sorted(sample.rows[[worst.row, worst.other]].tolist()),
        "smallest_constant": least_constant(sample, worst),
        "smallest_tolerance": rounded_up(noise - assumed.disturbance + output.magnitude * 1e-15),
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
