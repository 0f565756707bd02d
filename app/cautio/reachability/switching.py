"""A set in which more than one rule may be taken: mix their outcomes, or part it between them."""

import numpy as np

from cautio.formulas.enclosure import ERROR, HIGH, LOW
from cautio.formulas.program import Enclosure
from cautio.numerics.arrays import ROUNDOFF, Floats
from cautio.numerics.outwards import FLOOR
from cautio.reachability.policies import Option, Policy
from cautio.reachability.zonotope import Zonotope, around


def mixed(
    options: list[Option], outcomes: list[Enclosure], rows: list[int]
) -> tuple[Enclosure, dict[int, float]]:
    """One enclosure of all outcomes, and a slope for each rule but the last.

    An outcome has the next values of these `rows`, or of none, and then the reward.
    """
    found, slopes = outcomes[-1], {}
    for option, own in zip(options[-2::-1], outcomes[-2::-1], strict=True):
        assert option.margin
        gaps = 0.5 * (own.forms[:-1, 0] - found.forms[:-1, 0])
        slopes[option.rule] = _slope(option.margin, option.joint.forms[rows[: len(gaps)], 1:], gaps)
        found = _either(option.margin, slopes[option.rule], own, found)
    return found, slopes


def _slope(margin: Enclosure, generators: Floats, gaps: Floats) -> float:
    """That of the linear feedback which would bring the margin to 0 in one step.

    Up to 2 ÷ the margin's size, a slope costs nothing.
    """
    units = np.abs(generators).sum(axis=1) + FLOOR
    effect = np.linalg.lstsq(generators.T / units, margin.forms[0, 1:], 1e-9)[0] @ (gaps / units)
    free = 2 / (np.abs(margin.bounds[0, LOW:]).max() + 1e-30)
    return float(f"{min(-1 / effect, free):.3g}") if effect < 0 else 0.0


def _either(margin: Enclosure, slope: float, first: Enclosure, other: Enclosure) -> Enclosure:
    """`first` where the margin is positive, and `other` elsewhere. They share one new generator.

    That is their mean plus w times half their difference, where the sign w is near slope·margin.
    """
    error, low, high = margin.bounds[0].tolist()
    least, most = min(-1.0, 1 - slope * high), max(1.0, -slope * low - 1)
    sign, mean = (
        np.zeros(other.forms.shape[1] + 1),
        np.zeros((len(other.forms), other.forms.shape[1] + 1)),
    )
    sign[: margin.forms.shape[1]], sign[-1] = (
        slope * margin.forms[0],
        slope * error + 0.5 * (most - least),
    )
    sign[0] += 0.5 * (least + most)
    mean[:, : first.forms.shape[1]] = 0.5 * first.forms
    gaps = mean[:, :-1] - 0.5 * other.forms
    mean[:, :-1] += 0.5 * other.forms
    forms = mean + np.outer(gaps[:, 0], sign)
    # Each entry takes a few roundings of these sizes.
    sizes = np.abs(mean).sum(axis=1) + np.abs(gaps).sum(axis=1) * (1 + np.abs(sign).sum())
    errors = np.maximum(first.bounds[:, ERROR], other.bounds[:, ERROR]) + np.abs(gaps[:, 1:]).sum(
        axis=1
    )
    errors += 2 * (len(sign) + 8) * ROUNDOFF * (sizes + errors)
    radii = np.abs(forms[:, 1:]).sum(axis=1) + errors
    lows = np.maximum(np.minimum(first.bounds[:, LOW], other.bounds[:, LOW]), forms[:, 0] - radii)
    highs = np.minimum(
        np.maximum(first.bounds[:, HIGH], other.bounds[:, HIGH]), forms[:, 0] + radii
    )
    return Enclosure(forms, np.column_stack([errors, lows, highs]))


def parts_of(policy: Policy, state: Zonotope, step: int, rows: list[int]) -> dict[int, Floats]:
    """For each rule that may be taken in the set, a box outside which it is not."""
    taken = [own.rule for own in policy.options(state, step)]
    if len(taken) == 1:
        return {taken[0]: state.box}
    whole = around(state.box, rows)
    options, found = policy.options(whole, step), {}
    for rule in taken:
        found[rule] = state.box.copy()
        for option in (own for own in options if own.margin and own.rule <= rule):
            assert option.margin
            needed = option.margin.forms[0] * (1 if option.rule == rule else -1)
            # The margin is at most this, and falls from there along each side of the box.
            most = needed[0] + np.abs(needed[1:]).sum() + option.margin.bounds[0, ERROR]
            for j, fall in zip(rows, needed[1:].tolist(), strict=False):
                if 0 <= 1.001 * most < 2 * abs(fall):
                    kept, slab = int(fall > 0), state.box.copy()
                    edge = slab[kept, j] + (slab[1 - kept, j] - slab[kept, j]) * 1.001 * most / (
                        2 * abs(fall)
                    )
                    slab[kept, j] = edge
                    if all(own.rule != rule for own in policy.options(around(slab, rows), step)):
                        found[rule][1 - kept, j] = np.clip(edge, *found[rule][:, j])
    return found
