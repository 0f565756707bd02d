"""A zonotope tube laid out step by step."""

import math
from functools import cache
from typing import Any

import numpy as np

from cautio.certificates.enclosures import Enclosure
from cautio.certificates.steps import Step
from cautio.numerics.arrays import Floats
from cautio.reachability.local_model import Lemma
from cautio.reachability.plant import Label, Plant
from cautio.reachability.tube import Node, Tubes


def tube_steps(tubes: Tubes, node: Node, actions: list[Any], sides: int) -> list[list[Step]]:
    """For the lower bound and, with two `sides`, the upper."""
    plant, nodes, counted = tubes.plant, node.path(), node.step

    @cache
    def rows_of(lemmas: tuple[Lemma | None, ...]) -> list[int]:
        """Those that limit the lemmas' values."""
        found = []
        for lemma in filter(None, lemmas):
            rows = lemma.proof.bases[lemma.proof.choices[:, 0]].ravel()
            places = plant.outputs[lemma.label][lemma.output].points.places[rows[rows >= 0]]
            found += plant.whole.rows[places].tolist()
        return [*dict.fromkeys(found)]

    boxes = [own.joint for own in nodes[1:] if own.joint is not None]
    labels = [own.label for own in nodes[1:]]
    if node.stop and node.stop.cause != "growth":
        boxes.append(node.state.box if node.stop.cause == "region" else node.stop.box)
        labels.append(None if plant.coordinates.inputs else actions[counted])
    enclosures = enclosures_of(plant, boxes, labels)
    shared = [
        {
            "action": action,
            "reward_rows": rows_of(reward.lemmas)
            if t < counted and (reward := nodes[t + 1].reward)
            else [],
            "dynamics_rows": rows_of(nodes[t + 1].dynamics) if t < counted else [],
            "in_region": t < counted,
            "enclosure": enclosures[t] if t < len(enclosures) else None,
        }
        for t, action in enumerate(actions)
    ]
    found: list[list[Any]] = []
    for side, (value, on_range) in enumerate(tubes.bounds(node)[:sides]):
        weights = tubes.specification.discount ** np.arange(counted, len(actions))
        shares = np.diff([own.sides[side].value for own in nodes]).tolist()
        rest = value - math.fsum(shares)
        if weights.sum() > 0:
            shares += (rest * weights / weights.sum()).tolist()
        else:
            shares[-1:] = [shares[-1] + rest, *weights.tolist()]
        ranged, sign = set(on_range), 1 - 2 * side
        found.append(
            [
                own | {"contribution": sign * shares[t], "on_range": t in ranged}
                for t, own in enumerate(shared)
            ]
        )
    return found


def enclosures_of(plant: Plant, boxes: list[Floats], labels: list[Label]) -> list[Enclosure]:
    """Of the logged coordinates and then the angles, as a log would have them."""
    if not boxes:
        return []
    coordinates, d = plant.coordinates, plant.coordinates.logged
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
