"""Where a proof was lost, why, and what to log next."""

import numpy as np

from cautio.assumptions.declared import Action
from cautio.certificates.claims import stated_box
from cautio.numerics.arrays import Floats
from cautio.operations.edges import stopped
from cautio.operations.evidence import Cause, Loss, Place
from cautio.reachability.findings import findings, is_proved
from cautio.reachability.plant import Label, Plant
from cautio.reachability.policies import Controller
from cautio.reachability.runs import Run
from cautio.reachability.splitting import Cover, Piece
from cautio.reachability.tube import Node
from cautio.reachability.zonotope import hull, middle

_MOST_LISTED = 32
# A lemma whose error is within this many times the noise could gain little from more rows.
_NOISE_BOUND = 4.0
# A tube is narrow while it is under this share of the log's spread.
_NARROW = 0.1
_ADVICE: dict[Cause, str] = {
    "controller": "The actions themselves lead there.",
    "missing_data": "More rows near log_next would help most.",
    "noise": "Most of the tube's width is the declared noise, so more rows would help little.",
    "effort": (
        "Its centre is proved, so raise max_pieces and time_limit, or ask about this piece alone."
    ),
}


def losses(cover: Cover) -> list[Loss]:
    """The largest pieces."""
    lost = sorted(
        (own for own in cover.root.leaves if not is_proved(own.run)), key=lambda own: -own.share
    )
    return [_loss(own, [*cover.counterexamples.values()]) for own in lost[:_MOST_LISTED]]


def _loss(piece: Piece, counterexamples: list[Piece]) -> Loss:
    broken = next(
        (own.run for own in counterexamples if (hull([own.box, piece.box]) == piece.box).all()),
        None,
    )
    is_effort = not broken and bool(
        piece.box[1].tolist() != piece.box[0].tolist() and piece.centre and is_proved(piece.centre)
    )
    run = piece.run if is_effort else broken or piece.centre or piece.run
    node = _failing(run)
    step, detail = _what_failed(run, node)
    cause: Cause = "effort" if is_effort else _cause(run, node)
    return {
        "start": stated_box(run.tubes.plant.coordinates, piece.box),
        "share": piece.share,
        "cause": cause,
        "step": step,
        "detail": f"{detail} {_ADVICE[cause]}",
        "log_next": _least_known(run.tubes.plant, node) if cause == "missing_data" else None,
    }


def _failing(run: Run) -> Node:
    """The end of the tube that stops first, or else of the one with the least margin."""
    return min(
        (leg.last for leg in run.legs),
        key=lambda own: (
            own.step if own.stop else np.inf,
            min((w.margin for w in own.watches), default=0.0),
        ),
    )


def _what_failed(run: Run, node: Node) -> tuple[int | None, str]:
    asked, found = run.tubes.specification, findings([run])
    for i, own in enumerate(found[: len(asked.constraints)]):
        if own.verdict == "violated":
            return own.step, f"constraints[{i}] is broken by step {own.step}."
    for i, own in enumerate(found[: len(asked.constraints)]):
        if own.verdict == "unknown" and own.margin is not None:
            return own.step, f"constraints[{i}] may be broken at step {own.step}."
    if node.stop:
        return node.step, stopped(run.tubes, node, "the run").detail
    is_missed = found[-1].verdict == "violated"
    return None, f"The goal {'is not' if is_missed else 'may not be'} reached in time."


def _is_narrow(plant: Plant, box: Floats) -> bool:
    d = plant.coordinates.states
    return bool((np.ptp(box[:, :d], axis=0) < _NARROW * plant.observations.spreads[:d]).all())


def _cause(run: Run, node: Node) -> Cause:
    plant, stop = run.tubes.plant, node.stop
    if any(own.verdict == "violated" for own in findings([run])):
        return "controller"
    d, spreads = plant.coordinates.states, plant.observations.spreads
    if stop and _is_narrow(plant, node.state.box):
        return "controller" if stop.cause in ("region", "unsettled") else "missing_data"
    sensor = run.policy.sensor_error if isinstance(run.policy, Controller) else None
    error = noise = 0.0
    for move in (move for own in node.path() for move in own.moves):
        noise += 0.0 if sensor is None else float(sensor @ (1 / spreads[:d]))
        for lemma in filter(None, move.dynamics):
            own = plant.outputs[move.label][lemma.output].smoothness
            error += lemma.first_error / spreads[lemma.output]
            noise += (own.tolerance + own.disturbance) / spreads[lemma.output]
    return "noise" if 0 < error <= _NOISE_BOUND * noise else "missing_data"


def _least_known(plant: Plant, node: Node) -> Place | None:
    """Where a narrow tube stopped, or else the step that added the most error while it was
    narrow.
    """
    spreads = plant.observations.spreads
    places: list[tuple[float, Label, Floats]] = [
        (
            sum(own.first_error / spreads[own.output] for own in filter(None, move.dynamics)),
            move.label,
            move.joint,
        )
        for own in node.path()
        for move in own.moves
    ]
    places += (
        [(np.inf, node.stop.label, node.stop.box)]
        if node.stop and node.stop.cause in ("distance", "undetermined")
        else []
    )
    narrow = [own for own in places if _is_narrow(plant, own[2])]
    if not places:
        return None
    _, label, box = max(narrow or places[:1], key=lambda own: own[0])
    centre = plant.as_logged(middle(box)).mean(axis=0).tolist()
    action: Action | list[float] = centre[plant.coordinates.count :] if label is None else label
    return {"state": centre[: plant.coordinates.measured], "action": action}
