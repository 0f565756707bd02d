"""What a cover of the start proves, as the claims of a certificate."""

import math
from typing import Any

from cautio.assumptions.coordinates import Coordinates
from cautio.numerics.arrays import Floats
from cautio.reachability.findings import findings, is_proved
from cautio.reachability.splitting import Cover


def stated_box(coordinates: Coordinates, sides: Floats) -> Any:
    """Of the logged coordinates and then the angles, with null for what is open or is an
    angle's.
    """
    found: list[list[float | None]] = [[None] * coordinates.count for _ in sides]
    for own, side in zip(found, sides.tolist(), strict=True):
        for number, x in zip(coordinates.variables[: coordinates.states], side, strict=False):
            own[number] = x if math.isfinite(x) else None
    return {"low": found[0], "high": found[1]}


def claims_of(cover: Cover, has_mean: bool) -> list[dict[str, Any]]:
    """All but the counterexamples, which have tubes of their own."""
    tubes, claims = cover.root.run.tubes, list[dict[str, Any]]()
    sides = {"": [own.value for own in cover.worst()]} if tubes.specification.has_return else {}
    sides |= {"mean_": [*cover.mean()]} if sides and has_mean else {}
    for prefix, (lower, upper) in sides.items():
        if math.isfinite(lower + upper):
            claims += [
                {"kind": f"{prefix}lower_bound", "value": lower},
                {"kind": f"{prefix}upper_bound", "value": -upper},
            ]
    for i, (verdict, step, margin) in enumerate(findings(cover.runs)):
        is_goal = i == len(tubes.specification.constraints)
        head, proved = (
            ({"kind": "goal"}, {"step": step})
            if is_goal
            else ({"kind": "constraint", "constraint": i}, {"margin": margin})
        )
        claims += [head | {"verdict": verdict} | (proved if verdict == "proved" else {})] * (
            verdict != "unknown"
        )
    leaves = cover.root.leaves
    if (
        0
        < len(
            boxes := [
                stated_box(tubes.plant.coordinates, own.box) for own in leaves if is_proved(own.run)
            ]
        )
        < len(leaves)
    ):
        claims.append({"kind": "proved_part", "boxes": boxes})
    return claims
