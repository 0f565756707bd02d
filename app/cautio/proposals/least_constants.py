"""What a sample says about its own constants. Every figure is a lower limit on the truth."""

from typing import NamedTuple

import numpy as np
from typing_extensions import TypedDict

from cautio.assumptions.declared import Action, OutputLimits
from cautio.audit.lipschitz import least_constant, rounded_up, worst_pairs
from cautio.data.sample import Output, Sample
from cautio.numerics.deadlines import Deadline, seconds_left, share_of, without_grace

# Shares of the tolerance at which a constant of 0 fits.
_TOLERANCES = (1.0, 0.3, 0.1, 0.03, 0.01, 1e-3, 1e-4)
_SUBSAMPLES = (4, 16, 64)
_FEWEST_ROWS = 20
# A smooth system's constant levels off. Across a jump, 16 times the rows at least double it.
_JUMP_GROWTH = 2.0
_EXAMPLES = 10


class ActionConstant(TypedDict):
    """`rows` set the constant, which is null if they have one state and two outcomes."""

    action: Action
    smallest_constant: float | None
    rows: list[int]


class GrowthPoint(TypedDict):
    rows: int
    smallest_constant: float | None


class TradeOffPoint(TypedDict):
    tolerance: float
    smallest_constant: float | None


class Conflict(TypedDict):
    action: Action
    rows: list[int]
    difference: float


class OutputDiagnostics(TypedDict):
    """For the dynamics or the reward. Not `complete` if time ran out before all pairs were seen."""

    smallest_constant: float | None
    by_action: list[ActionConstant]
    conflicting_duplicates: int
    worst_conflicts: list[Conflict]
    growth: list[GrowthPoint]
    suggests_jump: bool
    trade_off: list[TradeOffPoint]
    complete: bool


class _Slopes(NamedTuple):
    by_action: list[ActionConstant]
    complete: bool

    @property
    def largest(self) -> float | None:
        constants = [entry["smallest_constant"] for entry in self.by_action]
        return None if None in constants else max(c for c in constants if c is not None)


def diagnose(sample: Sample, name: str, deadline: Deadline) -> OutputDiagnostics:
    output, count = sample.output(name), len(sample.rows)
    whole = _slopes(sample, output, 0.0, share_of(deadline, 0.6))
    sized, shuffled = [(count, whole)], np.random.default_rng(0).permutation(count)
    for rows in (count // share for share in _SUBSAMPLES):
        if rows >= _FEWEST_ROWS * len(sample.actions) and seconds_left(deadline) > 0:
            part = sample.part(np.sort(shuffled[:rows]))
            sized.insert(0, (rows, _slopes(part, output, 0.0, share_of(deadline, 0.4))))
    earlier = sized[-3][1].largest if len(sized) > 2 else None
    keeps_growing = earlier is not None and (whole.largest or 0.0) > _JUMP_GROWTH * earlier

    flat = worst_pairs(
        sample, output, OutputLimits(0.0), without_grace(share_of(deadline, 0.2)), by_constant=False
    )
    widest = max(pair.test.slack for pair in flat) / 2 - output.error
    tolerances = [rounded_up(widest * share) for share in _TOLERANCES] if widest > 0 else []
    curve = [
        (e, _slopes(sample, output, e, share_of(deadline, 0.5)))
        for e in tolerances
        if seconds_left(deadline) > 0
    ]
    may_conflict = whole.largest is None or (not whole.complete and seconds_left(deadline) > 0)
    conflicts, worst = _conflicts(sample, output) if may_conflict else (0, [])
    return {
        "smallest_constant": whole.largest,
        "by_action": whole.by_action,
        "conflicting_duplicates": conflicts,
        "worst_conflicts": worst,
        "growth": [{"rows": rows, "smallest_constant": found.largest} for rows, found in sized],
        "suggests_jump": keeps_growing,
        "trade_off": [
            {"tolerance": tolerance, "smallest_constant": found.largest}
            for tolerance, found in [(0.0, whole), *curve[::-1]]
        ],
        "complete": seconds_left(deadline) > 0
        and all(found.complete for _, found in [*sized, *curve]),
    }


def _slopes(sample: Sample, output: Output, tolerance: float, deadline: Deadline) -> _Slopes:
    pairs = worst_pairs(
        sample, output, OutputLimits(0.0, tolerance), without_grace(deadline), by_constant=True
    )
    by_action: list[ActionConstant] = [
        {
            "action": action,
            "smallest_constant": least_constant(sample, pair) if pair.row >= 0 else 0.0,
            "rows": sorted(sample.rows[[pair.row, pair.other]].tolist()) if pair.row >= 0 else [],
        }
        for action, pair in zip(sample.actions, pairs, strict=True)
    ]
    return _Slopes(by_action, all(pair.finished for pair in pairs))


def _conflicts(sample: Sample, output: Output) -> tuple[int, list[Conflict]]:
    """Rows that repeat an earlier row's state and action with another outcome."""
    count, worst, d = 0, list[Conflict](), sample.dimension
    for code, action in enumerate(sample.actions):
        start, stop = sample.offsets[code : code + 2]
        rows, table = sample.rows[start:stop], sample.tree.table[start:stop]
        order = np.lexsort([rows, *table[:, :d].T])
        is_new = np.concatenate(([True], np.diff(table[order, :d], axis=0).any(axis=1)))
        firsts = order[np.maximum.accumulate(np.where(is_new, np.arange(len(order)), 0))][~is_new]
        repeats, outputs = order[~is_new], table[:, output.first : output.stop]
        differences = np.linalg.norm(outputs[repeats] - outputs[firsts], axis=1)
        clashing = np.flatnonzero(differences > 2 * output.error)
        count += len(clashing)
        for i in clashing[np.argsort(-differences[clashing])[:_EXAMPLES]]:
            pair = rows[[firsts[i], repeats[i]]].tolist()
            worst.append({"action": action, "rows": pair, "difference": float(differences[i])})
    return count, sorted(worst, key=lambda conflict: -conflict["difference"])[:_EXAMPLES]
