"""Write a zonotope tube as a certificate of version 3."""

import math
from typing import Any, cast

import numpy as np

from cautio.assumptions.coordinates import Angle, Coordinates, Period
from cautio.assumptions.declared import Region
from cautio.assumptions.taylor import Smoothness, TaylorAssumptions, TaylorMode
from cautio.certificates.first_order import Citations
from cautio.certificates.format import Certificate
from cautio.certificates.question import region_of
from cautio.numerics.arrays import Floats
from cautio.reachability.local_model import Lemma
from cautio.reachability.plant import Label, Output, Plant
from cautio.reachability.tube import Node, Tubes


def certify_tube(
    tubes: Tubes, node: Node, actions: list[Any], point: list[float] | None
) -> Certificate:
    """It claims both bounds. `point` is the initial state, if that is all of the start."""
    plant, cited = tubes.plant, Citations()
    numbered, steps = dict[Lemma, int](), []
    in_use: dict[tuple[Label, int], object] = {}
    nodes = node.path()[1:]
    for own in nodes:
        step: dict[str, Any] = {}
        goes_on = own is not node or tubes.episodes_end
        for lemma in filter(None, own.dynamics if goes_on else ()):
            if in_use.get((own.label, lemma.output)) is not lemma:
                in_use[own.label, lemma.output] = lemma
                step.setdefault("dynamics", []).append(numbered.setdefault(lemma, len(numbered)))
        if own.reward and own.reward.lemmas and in_use.get((own.label, -1)) != own.reward.lemmas:
            in_use[own.label, -1] = own.reward.lemmas
            step["reward"] = [
                numbered.setdefault(lemma, len(numbered)) for lemma in own.reward.lemmas
            ]
        if own.merge and own is not node:
            step["merge"] = {"kept": own.merge.kept, "basis": own.merge.basis.tolist()}
        steps.append(step)
    lemmas = [_lemma(plant, lemma, cited) for lemma in numbered]
    claims = [
        {"kind": kind, "value": sign * value, "on_range": [t for t in on_range if t < node.step]}
        for kind, sign, (value, on_range) in zip(
            ("lower_bound", "upper_bound"), (1, -1), tubes.bounds(node), strict=True
        )
    ]
    found = {
        "format": "cautio-certificate",
        "version": 3,
        "claims": claims,
        "question": _question(tubes, actions, point),
        "transitions": transitions_of(plant, [*cited]),
        "proof": {"kind": "zonotope", "lemmas": lemmas, "steps": steps},
    }
    return cast(Certificate, found)


def transitions_of(plant: Plant, places: list[int]) -> list[dict[str, Any]]:
    whole, d = plant.whole, plant.whole.dimension
    rows = whole.rows[places]
    if plant.coordinates.inputs:
        actions = whole.inputs.values[rows].tolist()
    else:
        actions = [
            whole.actions[code] for code in whole.codes_of(np.array(places, np.int64)).tolist()
        ]
    return [
        {"row": row, "state": own[:d], "action": action, "reward": own[-1], "next_state": own[d:-1]}
        for row, action, own in zip(
            rows.tolist(), actions, whole.tree.table[places].tolist(), strict=True
        )
    ]


def _name(coordinates: Coordinates, variable: int) -> str:
    return coordinates.spelt(coordinates.variables[variable])


def _head(coordinates: Coordinates, output: int) -> dict[str, Any]:
    return {"of": _name(coordinates, output) if output < coordinates.states else "reward"}


def _lemma(plant: Plant, lemma: Lemma, cited: Citations) -> dict[str, Any]:
    proof, places = lemma.proof, plant.outputs[lemma.label][lemma.output].points.places
    bases, used = proof.bases.tolist(), dict[int, dict[int, list[float]]]()
    for choices, weights in zip(proof.choices.tolist(), proof.weights.tolist(), strict=True):
        for term, basis in enumerate(choices):
            used.setdefault(basis, {})[term] = weights[term]
    fit, above, below = proof.coefficients.tolist()
    return {
        **({} if lemma.label is None else {"action": lemma.label}),
        **_head(plant.coordinates, lemma.output),
        "centre": lemma.centre.tolist(),
        "fit": fit,
        "above": above,
        "below": below,
        "bases": [
            {
                "rows": [row if row < 0 else cited[places.item(row)] for row in bases[basis]],
                "terms": [*weights],
                "weights": [*weights.values()],
            }
            for basis, weights in used.items()
        ],
    }


def _box(coordinates: Coordinates, sides: Floats) -> dict[str, list[float | None]]:
    found: list[list[float | None]] = [[None] * coordinates.count for _ in sides]
    for own, side in zip(found, sides.tolist(), strict=True):
        for number, x in zip(coordinates.variables[: coordinates.states], side, strict=False):
            own[number] = x if math.isfinite(x) else None
    return {"low": found[0], "high": found[1]}


def _question(tubes: Tubes, actions: list[Any], point: list[float] | None) -> dict[str, Any]:
    plant, (assumptions, start) = tubes.plant, (tubes.plant.assumptions, tubes.specification.start)
    coordinates, labels = (
        plant.coordinates,
        [None] if plant.coordinates.inputs else dict.fromkeys(actions),
    )
    is_point = point is not None and start.tolist() == [point, point]
    question: dict[str, Any] = (
        {"initial_state": point} if is_point else {"initial_set": _box(coordinates, start)}
    )
    question |= {"actions": actions, "discount": tubes.specification.discount}
    formulas = {mode.formula for mode in assumptions.modes.values()}
    if shared := len(formulas) == 1 and formulas.pop():
        question["reward"] = shared
    question["assumptions"] = [_mode(plant, label, not shared) for label in labels]
    question["rounding"] = plant.observations.rounding.tolist()
    if coordinates.inputs:
        question["action_space"] = dict(
            zip(("low", "high"), plant.domain[:, coordinates.states :].tolist(), strict=True)
        )
    if coordinates.angles:
        question["angles"] = [angle._asdict() for angle in coordinates.angles]
    if coordinates.periods:
        question["periods"] = [
            own._asdict() | {"of": f"x[{own.of}]"} for own in coordinates.periods
        ]
    if assumptions.has_region:
        question["region"] = _box(coordinates, plant.domain)
    if assumptions.has_region or (len(actions) > 1 and plant.whole.has_unexplained_ends):
        question["episodes_end"] = tubes.episodes_end
    if assumptions.reward_range:
        question["reward_range"] = dict(zip(("low", "high"), assumptions.reward_range, strict=True))
    return question


def _mode(plant: Plant, label: Label, has_own_formula: bool) -> dict[str, Any]:
    def stated(output: Output) -> dict[str, Any]:
        entries = [
            {"by": [_name(plant.coordinates, j) for j in by], "at_most": limit}
            for by, limit in output.smoothness.entries
        ]
        own = output.smoothness._asdict() | {"entries": entries, "tolerance": output.tolerance}
        return _head(plant.coordinates, output.number) | own

    mode, found = plant.mode(label), dict[str, Any]({} if label is None else {"action": label})
    found["outputs"] = [*map(stated, plant.outputs[label])]
    found |= {"reward": mode.formula} if has_own_formula and mode.formula else {}
    return found | (
        {"reward_disturbance": mode.formula_disturbance} if mode.formula_disturbance else {}
    )


def assumptions_in_tube(question: Any) -> TaylorAssumptions:
    """The question must have passed the checker. Its tolerances include the log's rounding."""
    angles = tuple(Angle(**own) for own in question.get("angles", ()))
    count = len(
        question["initial_set"]["low"] if "initial_set" in question else question["initial_state"]
    )
    space = question.get("action_space", {"low": [], "high": []})

    def number(name: str) -> int:
        return int(name[2:-1]) + count * (name[0] == "u")

    periods = tuple(
        Period(number(own["of"]), float(own["low"]), float(own["high"]))
        for own in question.get("periods", ())
    )
    coordinates = Coordinates(count - len(angles), len(space["low"]), angles, periods)
    stated = question.get("region", dict.fromkeys(space, [None] * count))
    sides = zip(
        region_of(stated["low"], stated["high"]), (space["low"], space["high"]), strict=True
    )
    domain = Region(
        *(tuple(float([*side, *own][i]) for i in coordinates.variables) for side, own in sides)
    )

    def smoothness(own: Any) -> Smoothness:
        entries = (
            (
                tuple(sorted(coordinates.variables.index(number(x)) for x in entry["by"])),
                float(entry["at_most"]),
            )
            for entry in own["entries"]
        )
        noises = float(own["tolerance"]), float(own["disturbance"])
        return Smoothness(own["order"], float(own["others"]), tuple(entries), *noises)

    def mode(entry: Any) -> TaylorMode:
        outputs = {
            -1 if own["of"] == "reward" else number(own["of"]): smoothness(own)
            for own in entry["outputs"]
        }
        formula = entry.get("reward", question.get("reward"))
        dynamics = tuple(outputs[i] for i in coordinates.variables[: coordinates.states])
        return TaylorMode(dynamics, None if formula else outputs[-1], formula)

    modes = {entry.get("action"): mode(entry) for entry in question["assumptions"]}
    rewards = (own := question.get("reward_range")) and (float(own["low"]), float(own["high"]))
    return TaylorAssumptions(coordinates, domain, modes, "region" in question, rewards)
