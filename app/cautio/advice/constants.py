"""Constants that the data allow, with a margin. The true ones can still be larger."""

import math
from decimal import ROUND_CEILING, Context

import numpy as np

from cautio.advice.probes import LOOSE, Residuals, posed, residuals
from cautio.advice.region import ProposedRegion
from cautio.compiled import Deadline, Floats
from cautio.transitions.assumptions import Action, Assumptions, Rule, Rules
from cautio.transitions.audit import out_of_time, worst_pairs
from cautio.transitions.sample import Output, Sample
from cautio.tubes.curvature_audit import refuting_row, rows_of

# Each estimate is multiplied by its margin.
MARGINS = {"lipschitz": 1.25, "curvature": 2.0, "disturbance": 1.25}
# Neighbours seldom err in opposite directions all at once, so they show less noise than there is.
_UNSEEN_NOISE = 1.25
# Shares of the noise that would explain every gap.
_NOISE_SHARES = (0.0, 0.001, 0.01, 0.1, 0.3, 0.6, 1.0)
# Noise is proposed only where it explains the gaps this much better than curvature does.
_DOUBT_OF_NOISE = 4.0
_MOST_COORDINATES = 12
_MOST_DOUBLINGS = 24
# An action keeps constants of its own when the roughest action's are this much larger.
_MUCH_SMOOTHER = 3.0
_THREE_DIGITS_UP = Context(prec=3, rounding=ROUND_CEILING)


def rounded_up(value: float) -> float:
    return float(_THREE_DIGITS_UP.create_decimal(repr(float(value))))


def proposed_rules(
    sample: Sample, region: ProposedRegion, deadline: Deadline
) -> dict[Action, Rules]:
    own = {u: _rules_for(sample, code, region, deadline) for u, code in sample.codes.items()}
    shared = roughest(list(own.values()))

    def is_much_smoother(rules: Rules) -> bool:
        return any(
            _MUCH_SMOOTHER * rule.lipschitz < limit.lipschitz
            or _MUCH_SMOOTHER**2 * rule.curvature < limit.curvature
            for rule, limit in ((rules.dynamics, shared.dynamics), (rules.reward, shared.reward))
        )

    return {action: rules if is_much_smoother(rules) else shared for action, rules in own.items()}


def roughest(rules: list[Rules]) -> Rules:
    by_output = zip(*(entry.named().values() for entry in rules), strict=True)
    dynamics, reward, *coordinates = (Rule(*map(max, *found, found[0])) for found in by_output)
    return Rules(dynamics, reward, tuple(coordinates))


def _rules_for(sample: Sample, code: int, region: ProposedRegion, deadline: Deadline) -> Rules:
    d, found = sample.dimension, residuals(sample, code, deadline)
    table = sample.tree.table[rows_of(sample, code)]
    outcomes = table[:, d:] - table[0, d:]
    design = np.column_stack([table[:, :d] - table[:, :d].mean(axis=0), np.ones(len(table))])
    fit = np.linalg.lstsq(design, outcomes)[0]
    rounding = (sample.precision * sample.magnitudes)[d:] + np.abs(fit[:d]).sum(
        0
    ) * sample.state.error
    misfits = np.maximum(np.abs(design @ fit - outcomes) - 2 * rounding, 0.0)

    outputs = []
    for o in range(d + 1):
        noise, bend = _noise_and_curvature(found, o, misfits[:, o])
        rule = Rule(LOOSE.lipschitz, 0.0, rounded_up(MARGINS["disturbance"] * noise), bend)
        if noise and noise < misfits[:, o].max():
            rule = _fitting_all(sample, code, o, rule, deadline)
        is_kinked = region.has_rough_reward if o == d else region.has_rough_dynamics
        bend = math.inf if is_kinked else rounded_up(MARGINS["curvature"] * rule.curvature)
        outputs.append(rule._replace(curvature=bend))

    def sloped(rule: Rule, output: Output, least: float) -> Rule:
        (worst,) = worst_pairs(
            sample, output, rule._replace(lipschitz=0.0), deadline, by_constant=True, codes=[code]
        )
        if not worst.finished:
            raise out_of_time()
        slope = MARGINS["lipschitz"] * max(worst.test.lipschitz, least)
        return rule._replace(lipschitz=rounded_up(slope))

    *coordinates, reward = outputs
    whole = Rule(*(rounded_up(math.hypot(*column)) for column in zip(*coordinates, strict=True)))
    whole = sloped(whole, sample.successor, float(np.linalg.norm(fit[:d, :d], 2)))
    slopes = np.linalg.norm(fit[:d], axis=0).tolist()
    for i, rule in enumerate(coordinates if 1 < d <= _MOST_COORDINATES else ()):
        rule = sloped(rule, sample.output(f"coordinates[{i}]"), slopes[i])
        coordinates[i] = rule._replace(lipschitz=min(rule.lipschitz, whole.lipschitz))
    split = tuple(coordinates) if 1 < d <= _MOST_COORDINATES else ()
    return Rules(whole, sloped(reward, sample.reward, slopes[d]), split)


def _noise_and_curvature(found: Residuals, output: int, misfits: Floats) -> tuple[float, float]:
    """Of the pairs that explain every gap, the one with the least error at a typical state.

    `misfits` are those of one affine model for all rows.
    """
    affine_noise, shown = float(misfits.max()), found.gaps[:, output] / (1 + found.mass)
    if 2 * shown.max() >= affine_noise and 4 * np.median(shown) >= np.median(misfits) > 0:
        # Neighbours predict no better than that model does, so what it leaves is noise.
        return affine_noise, 0.0
    is_reached = found.miss < 1e-9
    gaps, spread, mass = (
        found.gaps[is_reached, output],
        found.spread[is_reached],
        found.mass[is_reached],
    )
    # An affine model's noise counts little more than once, since all rows then pin the model down.
    options = [(1.5 * affine_noise, affine_noise, 0.0)]
    for share in _NOISE_SHARES if len(gaps) else ():
        noise = share * float((gaps / (1 + mass)).max())
        bend = max(float((2 * (gaps - noise * (1 + mass)) / np.maximum(spread, 1e-200)).max()), 0.0)
        noise *= _UNSEEN_NOISE
        options.append((2 * noise + bend * float(np.median(spread)), noise, bend))
    _, noise, bend = min(options, key=lambda found: found[0] * (_DOUBT_OF_NOISE if found[1] else 1))
    return noise, bend


def _fitting_all(sample: Sample, code: int, output: int, rule: Rule, deadline: Deadline) -> Rule:
    """Noise hides curvature among neighbours, so raise it until far rows agree too."""
    d, bend = sample.dimension, rule.curvature
    least = (
        0.1
        * rule.disturbance
        / (float(np.sum(np.ptp(sample.tree.table[:, :d], axis=0) ** 2)) or 1.0)
    )
    for _ in range(_MOST_DOUBLINGS):
        outputs = [LOOSE._replace(disturbance=1e7)] * (d + 1)
        outputs[output] = rule._replace(curvature=bend)
        rules = Rules(LOOSE._replace(disturbance=1e7), outputs[d], tuple(outputs[:d]))
        assumptions = Assumptions(dict.fromkeys(sample.actions, rules))
        if refuting_row(sample, *posed(sample, assumptions, deadline), code) is None:
            break
        bend = max(2 * bend, least)
    return rule._replace(curvature=bend)
