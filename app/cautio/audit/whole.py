"""The audit of everything that is assumed. No bound is given before it has passed."""

import hashlib
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from cautio.assumptions.declared import Action, Assumptions, Mode, Scope
from cautio.audit.curvature import audit_curvature
from cautio.audit.lipschitz import Check, audit_pairs, out_of_time, pair_checks, rounded_up
from cautio.audit.misreading import doubtful_rows
from cautio.data.sample import Sample, is_inside
from cautio.errors import ContradictionError, TimeLimitError
from cautio.lipschitz.problem import Problem, pose
from cautio.numerics.arrays import ROUNDOFF, Floats, Ints
from cautio.numerics.cores import map_on_cores
from cautio.numerics.deadlines import is_overdue, with_grace
from cautio.reachability.curvature.arrays import NOISE, SystemArrays, arrays_of
from cautio.reachability.curvature.tube import one_step

_NEAR_MISS = 1.25

_Audit = Callable[[Sample, Assumptions, Problem, list[Check]], None]


def audit(
    sample: Sample, assumptions: Assumptions, problem: Problem, only: set[int] | None = None
) -> None:
    """Raise ContradictionError unless the data fit. `only` limits it to some actions."""
    try:
        _audit(sample, assumptions, problem, only)
    except ContradictionError as error:
        if error.facts["field"] in ("region", "reward_range") or _is_narrow(assumptions, error):
            raise
        doubts = doubtful_rows(sample.whole, error.facts["rows"])
        if doubts and _passes_without(sample, assumptions, problem, only, doubts.rows):
            raise doubts.explaining(error) from None
        raise


def _is_narrow(assumptions: Assumptions, error: ContradictionError) -> bool:
    """Some pair has to set the smallest constant, so a near miss says nothing about its rows."""
    kind, _, output = error.facts["field"].partition(".")
    if (needed := error.facts.get("smallest_constant")) is None:
        return False
    mode = assumptions.modes[error.facts["action"]]
    return bool(needed < _NEAR_MISS * getattr(mode.named().get(output, mode.dynamics), kind))


def _passes_without(
    sample: Sample, assumptions: Assumptions, problem: Problem, only: set[int] | None, rows: Ints
) -> bool:
    """Whether the other rows fit. If time runs out first, nothing speaks against them."""
    rest = sample.part(np.flatnonzero(~np.isin(sample.rows, rows)))
    rest.scope = sample.scope
    if rest.actions != sample.actions:
        return False
    try:
        _audit(rest, assumptions, _posed(rest, assumptions, problem), only)
    except ContradictionError:
        return False
    except TimeLimitError:
        pass
    return True


def _posed(sample: Sample, assumptions: Assumptions, like: Problem) -> Problem:
    return pose(sample, assumptions).asking(like.start, like.actions[:0], like.deadline)


def _audit(
    sample: Sample, assumptions: Assumptions, problem: Problem, only: set[int] | None
) -> None:
    stages: list[tuple[_Audit, list[Check]]] = [
        (_audit_range, _range_checks(sample, assumptions)),
        (_audit_unlinked, _unlinked_checks(sample, assumptions)),
        (_audit_known, _known_checks(sample, assumptions)),
        (_audit_pairs, pair_checks(sample, assumptions)),
        (audit_curvature, _curvature_checks(sample, assumptions)),
        (_audit_terminals, _terminal_checks(sample, assumptions)),
    ]
    passes = sample.passes

    def due(checks: list[Check]) -> list[Check]:
        return [
            check
            for check in checks
            if not passes.holds(check.key, check.constants) and (only is None or check.code in only)
        ]

    if not any(due(checks) for _, checks in stages):
        return
    passes.refresh()
    try:
        for run, checks in stages:
            if waiting := due(checks):
                run(sample, assumptions, problem, waiting)
                for check in waiting:
                    passes.add(check.key, check.constants)
    finally:
        passes.share()


def _audit_pairs(
    sample: Sample, assumptions: Assumptions, problem: Problem, checks: list[Check]
) -> None:
    audit_pairs(sample, assumptions, checks, problem.deadline)


def _unlinked_checks(sample: Sample, assumptions: Assumptions) -> list[Check]:
    unlinked = sample.whole.unlinked
    return [
        Check(f"unlinked.{_digest(mode.known)}", sample.codes[action], _constants(mode, "reward"))
        for action, mode in (assumptions.modes.items() if unlinked else ())
        if mode.known is None or mode.known.logged
    ]


def _audit_unlinked(
    sample: Sample, assumptions: Assumptions, problem: Problem, checks: list[Check]
) -> None:
    """A row without a successor still has a reward, which must fit those of all the others."""
    whole, (scale, region) = sample.whole, assumptions.scope
    assert whole.unlinked
    table, actions, rows, has_state = whole.unlinked
    is_tested = has_state & np.array([action in sample.codes for action in actions])
    is_tested &= is_inside(table[:, : whole.dimension], region) if region else True
    if not is_tested.any():
        return
    joined = whole.joined(rows[is_tested], rows[is_tested])
    kept = np.flatnonzero(np.isin(joined.rows, np.append(sample.rows, rows[is_tested])))
    # Having terminal rows, this sample is audited in its rewards alone.
    rewards = joined.part(kept).within(Scope(scale))
    anywhere = Assumptions(assumptions.modes, Scope(scale))
    _audit(rewards, anywhere, _posed(rewards, anywhere, problem), {check.code for check in checks})
    # What holds for more rows holds for the sample's own.
    for key, passed in rewards.passes.record.items():
        sample.passes.add(key, passed[0])


def _constants(mode: Mode, name: str) -> tuple[float, ...]:
    """A finite stand-in for infinity keeps the record plain JSON."""
    outputs = [mode.reward] if name == "reward" else [mode.dynamics, *mode.coordinates]
    return tuple(min(constant, 1e308) for assumed in outputs for constant in assumed)


def _curvature_checks(sample: Sample, assumptions: Assumptions) -> list[Check]:
    return [
        Check(f"curvature.{name}.{len(constants)}", sample.codes[action], constants)
        for action, mode in assumptions.modes.items()
        if mode.is_curved
        for name in (["dynamics", "reward"] if sample.has_successors else ["reward"])
        if getattr(mode, name).curvature < math.inf and (constants := _constants(mode, name))
    ]


def _terminal_checks(sample: Sample, assumptions: Assumptions) -> list[Check]:
    if assumptions.scope.region is None or sample.whole.has_successors:
        return []
    return [
        Check(f"terminal.{len(constants)}", sample.codes[action], constants)
        for action, mode in assumptions.modes.items()
        if (constants := _constants(mode, "dynamics"))
    ]


def _audit_terminals(
    sample: Sample, assumptions: Assumptions, problem: Problem, checks: list[Check]
) -> None:
    """An episode cannot have ended at a state that is proved to be inside the region."""
    whole, (scale, region), system = sample.whole, assumptions.scope, arrays_of(sample, assumptions)
    states = whole.tree.table[whole.terminal, : whole.dimension]
    for check in checks:
        action = sample.actions[check.code]
        is_tested = whole.codes_of(whole.terminal) == whole.codes[action]
        is_tested &= is_inside(states, region) if region else False
        tested = states[is_tested] / (scale or 1.0)
        stays = _stay_inside(problem, system, check.code, tested)
        if stays.any():
            row = int(whole.rows[whole.terminal[is_tested][stays]].min())
            raise ContradictionError(
                f"Row {row} (action {action!r}) is terminal, but the other rows prove that its "
                "successor is inside the region, where episodes must go on. Narrow the region. If "
                "the episode was only cut off there, upload that row as a timeout.",
                field="region",
                action=action,
                rows=[row],
            )


def _stay_inside(
    problem: Problem, system: SystemArrays, code: int, states: Floats
) -> NDArray[np.bool_]:
    """With a tolerance, the row's true state may be another than the logged one."""
    d, problem = states.shape[1], problem._replace(deadline=with_grace(problem.deadline))
    room = problem.region + np.outer([1, -1], system.limits[code, :d, NOISE])

    def stays(state: Floats) -> bool:
        step = one_step(problem, system, code, state)
        if is_overdue(problem.deadline):
            raise out_of_time()
        centre, widths = step.centres[1], step.sizes[1, :d]
        return bool(((room[0] <= centre - widths) & (centre + widths <= room[1])).all())

    return np.array(map_on_cores(stays, list(states), len(states) > 1000), bool)


def _known_checks(sample: Sample, assumptions: Assumptions) -> list[Check]:
    return [
        Check(f"known.{_digest(mode.known)}", sample.codes[action], (mode.reward.noise,))
        for action, mode in assumptions.modes.items()
        if mode.known and mode.known.logged
    ]


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


def _formula(sample: Sample, problem: Problem, code: int) -> tuple[Floats, Floats]:
    """A known reward at each of an action's states, and how far rounding can have moved it."""
    d, matrix = sample.dimension, problem.known[code]
    states = sample.tree.table[sample.offsets[code] : sample.offsets[code + 1], :d]
    pulls = states @ matrix[:d] + matrix[d]
    sizes = np.append(sample.magnitudes[:d], 1.0)
    doubt = 2 * np.linalg.norm(pulls[:, :d], axis=1) * sample.state.error
    # The logger's own arithmetic rounded each term.
    rounding = sample.precision[-1] + 8 * (d + 8) * ROUNDOFF
    doubt += rounding * (sizes @ np.abs(matrix) @ sizes)
    return np.einsum("ij,ij->i", pulls[:, :d], states) + pulls[:, d], doubt


def _audit_known(
    sample: Sample, assumptions: Assumptions, problem: Problem, checks: list[Check]
) -> None:
    for _, code, (noise,) in checks:
        first, stop = sample.offsets[code : code + 2]
        values, doubt = _formula(sample, problem, code)
        logged = sample.tree.table[first:stop, -1]
        excess = np.abs(logged - values) - doubt - sample.reward.error
        worst, action = int(excess.argmax()), sample.actions[code]
        if excess[worst] > noise:
            row, disturbance = sample.rows.item(first + worst), assumptions.modes[action].reward
            tolerance = rounded_up(excess[worst] - disturbance.disturbance)
            raise ContradictionError(
                f"Row {row} (action {action!r}) has the reward {logged[worst]}, but known_reward "
                f"gives {values[worst]} at its state. Correct the coefficients, or raise "
                f"tolerance.reward to at least {tolerance}. If the log holds another reward, set "
                "known_reward.logged to false.",
                field="known_reward",
                action=action,
                rows=[row],
                smallest_tolerance=tolerance,
            )


def _range_checks(sample: Sample, assumptions: Assumptions) -> list[Check]:
    if assumptions.reward_range is None:
        return []
    low, high = assumptions.reward_range
    return [
        Check(
            f"rewards.{_digest(mode.known) if mode.known and not mode.known.logged else ''}",
            sample.codes[action],
            (-low, high, mode.reward.tolerance),
        )
        for action, mode in assumptions.modes.items()
    ]


def _audit_range(
    sample: Sample, assumptions: Assumptions, problem: Problem, checks: list[Check]
) -> None:
    """The range holds everywhere: outside the region, at terminal rows and for every action."""
    for _, code, (negated, high, tolerance) in checks:
        action = sample.actions[code]
        known = assumptions.modes[action].known
        if known and not known.logged:
            rewards, doubt = _formula(sample, problem, code)
            rows = sample.rows[sample.offsets[code] : sample.offsets[code + 1]]
        else:
            whole, modes = sample.whole, assumptions.modes
            rewards, rows = map(np.array, zip(*reward_extremes(whole), strict=True))
            # Another action's rows may have that action's tolerance.
            tolerances = [
                modes.get(_action_at(whole, row), modes[action]).reward.tolerance for row in rows
            ]
            doubt = np.add(tolerances, whole.reward.error) + whole.precision[-1] * np.abs(rewards)
            own = sample.tree.table[sample.offsets[code] : sample.offsets[code + 1], -1]
            for i in (own.argmin(), own.argmax()):
                rewards, rows = (
                    np.append(rewards, own[i]),
                    np.append(rows, sample.rows[sample.offsets[code] + i]),
                )
                doubt = np.append(doubt, tolerance + sample.reward.error)
        excess = np.maximum(-negated - rewards, rewards - high) - doubt
        if excess[worst := int(excess.argmax())] > 0:
            row = int(rows[worst])
            raise ContradictionError(
                f"Row {row} has the reward {rewards[worst]}, which is outside reward_range. Widen "
                "the range: it must hold everywhere, at terminal rows too.",
                field="reward_range",
                action=_action_at(sample.whole, row),
                rows=[row],
            )


def reward_extremes(whole: Sample) -> list[tuple[float, int]]:
    """The least and the greatest logged reward, each with its row."""
    parts = [(whole.tree.table, whole.rows)]
    parts += [(whole.unlinked.table, whole.unlinked.rows)] if whole.unlinked else []
    found = [
        (table.item(i, -1), rows.item(i))
        for table, rows in parts
        for i in (table[:, -1].argmin(), table[:, -1].argmax())
    ]
    return [min(found), max(found)]


def _action_at(whole: Sample, row: int) -> Action:
    if whole.unlinked and row in whole.unlinked.rows:
        return whole.unlinked.actions[int((whole.unlinked.rows == row).argmax())]
    return whole.actions[int(whole.codes_of(np.flatnonzero(whole.rows == row))[0])]
