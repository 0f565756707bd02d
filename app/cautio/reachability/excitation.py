"""Which inputs the log does not vary enough to show their effect."""

import numpy as np

from cautio.numerics.arrays import Floats
from cautio.reachability.neighbours import pool_near
from cautio.reachability.plant import Plant
from cautio.reachability.tube import Node

_ROWS_FOR_EACH_VARIABLE, _STEPS_SEEN = 16, 16
# An input is unexcited if the asked value is this many times further from the logged ones than
# those are from each other.
_FAR = 5.0


def unexcited_along(plant: Plant, node: Node) -> list[str]:
    """At the first step, at one that adds much error, and where the tube stops."""
    if not plant.coordinates.inputs:
        return []
    nodes, count = node.path()[1 :: node.step // _STEPS_SEEN + 1], plant.coordinates.states
    worst = max(nodes, key=lambda own: np.abs(own.state.forms[:count, -count:]).sum(), default=node)
    boxes = [
        move.joint
        for own in {id(own): own for own in (*nodes[:1], worst)}.values()
        for move in own.moves
    ]
    boxes += (
        [node.stop.box] if node.stop and node.stop.cause in ("distance", "undetermined") else []
    )
    return [*{name: None for box in boxes for name in _unexcited(plant, box)}]


def _unexcited(plant: Plant, box: Floats) -> list[str]:
    """In the rows at states near this box, those that the other variables all but fix."""
    points, states, n = plant.observations.modes[None], plant.coordinates.states, len(plant.names)
    centre, lengths = box[:, :n].mean(axis=0), plant.coordinates.lengths
    count = min(_ROWS_FOR_EACH_VARIABLE * (n + 1), len(points.places))
    weights = (np.arange(n) < states) / points.spreads
    offsets = points.tree.table[pool_near(points.tree, centre, weights, lengths, count)] - centre
    offsets -= lengths * np.rint(offsets / np.where(lengths > 0, lengths, 1.0))
    offsets = (
        offsets[np.argpartition((offsets**2) @ weights**2, count - 1)[:count]] / points.spreads
    )
    found = []
    for j in range(states, n):
        others = offsets.copy()
        others[:, j] = 1.0
        fit = np.linalg.lstsq(others, offsets[:, j])[0]
        left = np.abs(offsets[:, j] - others @ fit).max()
        if left <= max(abs(fit[j]) / _FAR, 1e-4):
            found.append(plant.names[j])
    return found
