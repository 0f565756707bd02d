"""A zonotope tube laid out step by step."""

import math
from collections import defaultdict
from functools import cache
from typing import Any

import numpy as np

from cautio.certificates.enclosures import Enclosure
from cautio.certificates.steps import Invariant, Step
from cautio.numerics.arrays import Floats
from cautio.reachability.findings import Worst, legs_of
from cautio.reachability.local_model import Lemma
from cautio.reachability.plant import Label, Plant
from cautio.reachability.specification import FOREVER
from cautio.reachability.splitting import Cover
from cautio.reachability.tube import Move, Tubes
from cautio.reachability.zonotope import hull


def tube_steps(cover: Cover, actions: list[Any] | None, sides: int) -> list[list[Step]]:
    """For the lower bound and, with two `sides`, the upper. An enclosure is of all the pieces."""
    tubes, legs = cover.root.run.tubes, legs_of(cover.runs)
    plant, asked, moves = tubes.plant, tubes.specification, defaultdict[int, list[Move]](list)
    for node in (node for leg in legs for node in leg.last.path()[1:]):
        moves[node.step - 1] += node.moves
    # After a loop begins, its tubes no longer tell at which step a run is where.
    length = min((leg.then[0].first.step for leg in legs if leg.loops), default=len(moves))
    stops = [leg.last for leg in legs if leg.last.stop]
    counted = min([length, *(node.step for node in stops)])
    length = (asked.horizon if asked.horizon < FOREVER else counted + 1) if stops else length

    @cache
    def rows_of(lemmas: tuple[Lemma | None, ...]) -> list[int]:
        """Those that limit the lemmas' values."""
        found = []
        for lemma in filter(None, lemmas):
            rows = lemma.proof.bases[lemma.proof.choices[:, 0]].ravel()
            places = plant.outputs[lemma.label][lemma.output].points.places[rows[rows >= 0]]
            found += plant.whole.rows[places].tolist()
        return [*dict.fromkeys(found)]

    boxes = [hull(move.joint for move in moves[t]) for t in range(counted)]
    labels = [moves[t][0].label for t in range(counted)]
    if len(legs) == 1 and (stop := legs[0].last.stop) and stop.cause != "growth" and actions:
        boxes.append(legs[0].last.state.box if stop.cause == "region" else stop.box)
        labels.append(None if plant.coordinates.inputs else actions[counted])
    enclosures, inputs = (
        enclosures_of(plant, boxes, labels),
        slice(plant.coordinates.states, len(plant.names)),
    )
    shared: list[dict[str, Any]] = [
        {
            "action": actions[t] if actions else None,
            "reward_rows": rows_of(moves[t][0].reward) if t < counted else [],
            "dynamics_rows": rows_of(moves[t][0].dynamics) if t < counted else [],
            "in_region": t < counted,
            "enclosure": enclosures[t] if t < len(enclosures) else None,
        }
        for t in range(length)
    ]
    for t in range(0 if actions else counted):
        if plant.coordinates.inputs:
            shared[t]["inputs"] = dict(
                zip(("low", "high"), boxes[t][:, inputs].tolist(), strict=True)
            )
        else:
            shared[t]["labels"] = [*dict.fromkeys(move.label for move in moves[t])]
    worst = cover.worst() if asked.has_return else (Worst(-math.inf, 0, ()),) * 2
    found: list[list[Any]] = [
        [
            own | share
            for own, share in zip(shared, _shares(tubes, worst[side], side, length), strict=True)
        ]
        for side in range(sides)
    ]
    return found


def _shares(tubes: Tubes, worst: Worst, side: int, length: int) -> list[dict[str, Any]]:
    """Along the tubes that give the bound.

    What is left goes to the steps after those, or to the last.
    """
    if not math.isfinite(worst.value):
        return [{"contribution": 0.0, "on_range": False}] * length
    shares = [
        x
        for leg in worst.legs
        for x in np.diff([own.sides[side].value for own in leg.last.path()]).tolist()
    ][:length]
    weights, rest = (
        tubes.specification.discount ** np.arange(len(shares), length),
        worst.value - math.fsum(shares),
    )
    ranged = {t for leg in worst.legs for t in leg.last.sides[side].on_range}
    ranged |= {*range(len(shares), length)} if worst.legs[-1].last.stop else set()
    if weights.sum() > 0:
        shares += (rest * weights / weights.sum()).tolist()
    elif shares:
        shares[-1:] = [shares[-1] + rest, *weights.tolist()]
    return [
        {"contribution": (1 - 2 * side) * x, "on_range": t in ranged} for t, x in enumerate(shares)
    ]


def invariant_of(cover: Cover) -> Invariant | None:
    """If every run ends in a loop."""
    legs = legs_of(cover.runs)
    if not all(leg.then for leg in legs):
        return None
    first = max(leg.first.step for leg in legs)
    nodes = [node for leg in legs if leg.loops for node in leg.last.path()]
    label = next(node for node in nodes if node.moves).moves[0].label
    (found,) = enclosures_of(
        cover.root.run.tubes.plant, [hull(node.state.box for node in nodes)], [label]
    )
    return {"step": first, "low": found["low"], "high": found["high"]}


def enclosures_of(plant: Plant, boxes: list[Floats], labels: list[Label]) -> list[Enclosure]:
    """Of the logged coordinates and then the angles, as a log would have them."""
    if not boxes:
        return []
    coordinates, d = plant.coordinates, plant.coordinates.measured
    logged = [plant.as_logged(box) for box in boxes]
    distances = [plant.distance(label, box)[0] for label, box in zip(labels, logged, strict=True)]
    low, high = np.array(logged).transpose(1, 0, 2)[:, :, : coordinates.count]
    for i in (i for angle in coordinates.angles for i in angle):
        low[:, i] -= plant.whole.column_errors[i]
        high[:, i] += plant.whole.column_errors[i]
    for j, (start, period) in coordinates.branches.items():
        i = coordinates.variables[j]
        turns = period * np.floor((low[:, i] - start) / period)
        room = 2.0**-46 * np.abs(turns)
        is_cut = high[:, i] - turns + room >= start + period
        low[:, i] = np.where(is_cut, start, low[:, i] - turns - room)
        high[:, i] = np.where(is_cut, start + period, high[:, i] - turns + room)
    centres = (low + high) / 2
    halves = np.maximum(high - centres, centres - low)[:, :d] / plant.assumptions.scale[:d]
    radii = np.linalg.norm(halves, axis=1) * (1 + 1e-14)
    return [
        {"low": a, "high": b, "centre": centre, "radius": radius, "distance_to_data": distance}
        for a, b, centre, radius, distance in zip(
            low.tolist(), high.tolist(), centres.tolist(), radii.tolist(), distances, strict=True
        )
    ]
