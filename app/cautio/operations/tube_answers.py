"""An answer from the tubes that cover a start."""

import math
from typing import Any

from cautio.certificates.claims import stated_box
from cautio.certificates.zonotope_steps import invariant_of, tube_steps
from cautio.operations.evidence import ConstraintVerdict, Evidence
from cautio.operations.losses import losses
from cautio.reachability.excitation import unexcited_along
from cautio.reachability.findings import findings, is_proved
from cautio.reachability.splitting import Cover


def bounds_in(cover: Cover, upper: bool, has_mean: bool = False) -> dict[str, Any]:
    """They are null if there is no return, or if no range covers the steps that the tubes do
    not.
    """
    sides = cover.worst() if cover.root.run.tubes.specification.has_return else None
    if sides is None or not math.isfinite(sides[0].value):
        return {"lower_bound": None, "steps_on_range": 0} | (
            {"upper_bound": None, "upper_steps_on_range": 0} if upper else {}
        )
    found = {"lower_bound": sides[0].value, "steps_on_range": sides[0].steps_on_range}
    found |= (
        {"upper_bound": -sides[1].value, "upper_steps_on_range": sides[1].steps_on_range}
        if upper
        else {}
    )
    return found | (
        {"mean_lower_bound": (mean := cover.mean())[0], "mean_upper_bound": -mean[1]}
        if has_mean
        else {}
    )


def verdicts_in(cover: Cover) -> Evidence:
    tubes, found, answer = cover.root.run.tubes, findings(cover.runs), Evidence()
    asked, coordinates = tubes.specification, tubes.plant.coordinates
    for i, (constraint, own) in enumerate(zip(asked.constraints, found, strict=False)):
        entry: ConstraintVerdict = {
            "holds": constraint.holds.formula.text,
            "verdict": own.verdict,
            "margin": own.margin,
            "step": own.step,
        }
        if i in cover.counterexamples:
            entry["counterexample"] = stated_box(coordinates, cover.counterexamples[i].box)
        answer.setdefault("constraints", []).append(entry)
    if asked.goal:
        answer["goal"] = {"verdict": found[-1].verdict, "step": found[-1].step}
    return answer


def coverage_in(cover: Cover) -> Evidence:
    leaves, coordinates = cover.root.leaves, cover.root.run.tubes.plant.coordinates
    proved, answer = [own for own in leaves if is_proved(own.run)], Evidence(pieces=len(leaves))
    if len(proved) < len(leaves):
        boxes = [stated_box(coordinates, own.box) for own in proved]
        answer["proved_part"], answer["lost"] = (
            {"share": math.fsum(own.share for own in proved), "boxes": boxes},
            losses(cover),
        )
    if invariant := invariant_of(cover):
        answer["invariant"] = invariant
    return answer


def evidence_in(cover: Cover, actions: list[Any] | None, certificate: Any, upper: bool) -> Evidence:
    """One certificate has all the claims."""
    steps, first = tube_steps(cover, actions, 1 + upper), cover.runs[0]
    found: Evidence = {"steps": steps[0], "certificate": certificate}
    if first.tubes.plant.coordinates.inputs:
        found["unexcited_inputs"] = unexcited_along(first.tubes.plant, first.legs[0].last)
    if upper:
        found |= {
            "upper_status": "time_limit" if cover.is_cut_short else "solved",
            "upper_steps": steps[1],
            "upper_certificate": certificate,
        }
    return found
