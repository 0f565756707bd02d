"""The audit of curvature: each transition must be where the others predict it."""

import math
from typing import Any, NamedTuple

import numpy as np

from cautio.assumptions.declared import Assumptions
from cautio.audit.leave_out import Predictions, predict_left_out
from cautio.audit.lipschitz import Check, out_of_time, refuse, rounded_up
from cautio.data.sample import Sample
from cautio.errors import ContradictionError
from cautio.lipschitz.problem import CONTRADICTION, Problem
from cautio.numerics.arrays import Ints
from cautio.numerics.cores import map_on_cores
from cautio.numerics.deadlines import is_overdue, with_grace
from cautio.reachability.curvature.arrays import (
    CURVATURE,
    DECLARED,
    DISTURBANCE,
    LIPSCHITZ,
    NOISE,
    Outputs,
    SystemArrays,
    arrays_of,
)
from cautio.reachability.curvature.tube import one_step

_CHUNK = 2048
# With noise, all rows together can refute what no small group does. This many states try that.
_THOROUGH_STATES = 24
_MOST_RAISES = 8
# Other constants call for other weights, which may then need a little more.
_HEADROOM = 1.002


class _Breach(NamedTuple):
    row: int
    sources: list[int]
    output: int  # a row of the limits
    curvature: float  # the least that would do, with these weights
    noise: float


def outputs_named(name: str, d: int) -> Outputs:
    return Outputs(0, d, d + 1) if name == "dynamics" else Outputs(d, 1, d)


def predictions(
    problem: Problem, system: SystemArrays, code: int, outputs: Outputs, rows: Ints
) -> Predictions:
    problem = problem._replace(deadline=with_grace(problem.deadline))

    def predict(first: int) -> Predictions:
        chunk = rows[first : first + _CHUNK].copy()
        found = predict_left_out(problem, system, code, outputs, chunk)
        if len(found.gaps) < len(chunk):
            raise out_of_time()
        return found

    chunks = map_on_cores(predict, range(0, len(rows), _CHUNK), len(rows) > _CHUNK)
    return Predictions(*map(np.concatenate, zip(*chunks, strict=True)))


def audit_curvature(
    sample: Sample, assumptions: Assumptions, problem: Problem, checks: list[Check]
) -> None:
    system, found = arrays_of(sample, assumptions), dict[str, dict[str, Any]]()
    for check in checks:
        name = check.name.split(".")[1]
        outputs, rows = outputs_named(name, sample.dimension), rows_of(sample, check.code)
        if breach := _worst_breach(problem, system, check.code, outputs, rows):
            is_whole = breach.output == outputs.norm
            field = f"curvature.{name if is_whole else f'coordinates[{breach.output}]'}"
            if not any(other.startswith(name) and other != name + field for other in found):
                facts = _facts(sample, problem, system, check.code, outputs, breach)
                found[name + field] = _merged(found.get(name + field), {"field": field, **facts})
    refuse(list(found.values()), _advice)
    for code in {check.code for check in checks}:
        _audit_thoroughly(sample, problem, system, code)


def rows_of(sample: Sample, code: int) -> Ints:
    return np.arange(*sample.offsets[code : code + 2])


def _worst_breach(
    problem: Problem,
    system: SystemArrays,
    code: int,
    outputs: Outputs,
    rows: Ints,
    only: int | None = None,
) -> _Breach | None:
    gaps, measures, sources = predictions(problem, system, code, outputs, rows)
    tested = np.flatnonzero(measures[:, 0] < math.inf)
    gaps, (miss, spread, mass) = gaps[tested], measures[tested].T
    sizes = {outputs.norm: np.linalg.norm(gaps, axis=1) * (1 - 1e-13)}
    sizes |= {outputs.first + o: np.abs(gaps[:, o]) for o in range(outputs.size)}
    for output, size in sizes.items():
        limits = system.limits[code, output]
        unexplained = size - limits[LIPSCHITZ] * miss
        bent, noisy = 0.5 * limits[CURVATURE] * spread, limits[NOISE] * (1 + mass)
        broken = np.flatnonzero(unexplained > bent + noisy)
        if len(broken) and only in (None, output):
            with np.errstate(divide="ignore"):
                needed = 2 * (unexplained - noisy)[broken] / spread[broken]
            worst = tested[broken[needed.argmax()]]
            noise = ((unexplained - bent) / (1 + mass)).max()
            cited = [source for source in sources[worst].tolist() if source >= 0]
            return _Breach(int(rows[worst]), cited, output, float(needed.max()), float(noise))
    return None


def _facts(
    sample: Sample,
    problem: Problem,
    system: SystemArrays,
    code: int,
    outputs: Outputs,
    first: _Breach,
) -> dict[str, Any]:
    """Raise one constant at a time until every row passes."""
    rows, limits = rows_of(sample, code), system.limits[code, first.output]
    # A coordinate without constants of its own follows the whole state.
    followers = (system.limits[code, :, CURVATURE] == limits[CURVATURE]) & (
        first.output == outputs.norm
    )
    followers[[first.output, sample.dimension]] = True, first.output == sample.dimension
    least, is_complete = {}, True
    for column in (CURVATURE, NOISE):
        raised, breach = system._replace(limits=system.limits.copy()), first
        for _ in range(_MOST_RAISES):
            least[column] = _HEADROOM * (breach.curvature if column == CURVATURE else breach.noise)
            if least[column] == math.inf:
                break
            raised.limits[code, followers, column] = least[column]
            later = _worst_breach(problem, raised, code, outputs, rows, first.output)
            if later is None:
                break
            breach = later
        else:
            is_complete = False
    rounding = limits[NOISE] - limits[DECLARED]
    return {
        "action": sample.actions[code],
        "rows": sample.rows[[first.row, *first.sources]].tolist(),
        "smallest_constant": rounded_up(least[CURVATURE]) if least[CURVATURE] < math.inf else None,
        "smallest_tolerance": rounded_up(least[NOISE] - rounding - limits[DISTURBANCE]),
        "complete": is_complete,
    }


def _merged(known: dict[str, Any] | None, new: dict[str, Any]) -> dict[str, Any]:
    """What lets both actions pass."""
    if known is None:
        return new
    worst = max(known, new, key=lambda facts: facts["smallest_constant"] or math.inf)
    tolerance = max(known["smallest_tolerance"], new["smallest_tolerance"])
    return worst | {
        "smallest_tolerance": tolerance,
        "complete": known["complete"] and new["complete"],
    }


def _advice(contradiction: dict[str, Any]) -> str:
    field, (row, *others) = contradiction["field"], contradiction["rows"]
    tolerance = field.replace("curvature", "tolerance")
    remedy = f"{tolerance} to at least {contradiction['smallest_tolerance']}"
    if contradiction["smallest_constant"] is not None:
        remedy = f"it to at least {contradiction['smallest_constant']}, or {remedy}"
    return (
        f"Row {row} (action {contradiction['action']!r}) is further from what rows {others} "
        f"predict than {field} allows. Raise {remedy}. If a wall or a jump lies among these rows, "
        "leave it out of the region."
    )


def refuting_row(sample: Sample, problem: Problem, system: SystemArrays, code: int) -> int | None:
    """A row around which no value and derivative fit all the transitions at once."""
    rows, problem = rows_of(sample, code), problem._replace(deadline=with_grace(problem.deadline))
    for row in rows[:: math.ceil(len(rows) / _THOROUGH_STATES)].tolist():
        state = sample.tree.table[row, : sample.dimension].copy()
        if one_step(problem, system, code, state).status == CONTRADICTION:
            return int(sample.rows[row])
        # A step that was cut short has not tried everything.
        if is_overdue(problem.deadline):
            raise out_of_time()
    return None


def _audit_thoroughly(sample: Sample, problem: Problem, system: SystemArrays, code: int) -> None:
    row = refuting_row(sample, problem, system, code) if sample.has_successors else None
    if row is not None:
        raise ContradictionError(
            f"Around row {row} (action {sample.actions[code]!r}), the transitions agree in small "
            "groups, but no system with this curvature fits them all. Raise tolerance, "
            "disturbance or curvature.",
            field="curvature",
            action=sample.actions[code],
            rows=[row],
        )
