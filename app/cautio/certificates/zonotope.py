"""Write a zonotope tube as a certificate of version 3."""

import math
from typing import Any, cast

import numpy as np

from cautio.assumptions.coordinates import Angle, Coordinates, Period
from cautio.assumptions.declared import Region
from cautio.assumptions.taylor import UNUSED, Smoothness, TaylorAssumptions, TaylorMode
from cautio.certificates.claims import claims_of, stated_box
from cautio.certificates.first_order import Citations
from cautio.certificates.format import Certificate
from cautio.certificates.question import region_of
from cautio.checker.filters import Exogenous, Filter
from cautio.reachability.local_model import Lemma
from cautio.reachability.plant import Label, Output, Plant
from cautio.reachability.policies import Controller
from cautio.reachability.runs import Leg, Run
from cautio.reachability.splitting import Cover
from cautio.reachability.tube import Tubes

_SIDES = "low", "high"


class _Writer:
    """It numbers the lemmas and the tubes as it meets them."""

    def __init__(self) -> None:
        self.lemmas, self.tubes = dict[Lemma, int](), list[dict[str, Any]]()

    def run(self, run: Run) -> int:
        numbers = {leg: len(self.tubes) + k for k, leg in enumerate(run.legs)}
        has_rules = isinstance(run.policy, Controller) and bool(run.policy.rules)
        for leg in run.legs:
            first, tube = leg.first, dict[str, Any]()
            if leg is not run.legs[0]:
                tube = {
                    "step": first.step,
                    "start": dict(
                        zip(_SIDES, first.state.box[:, first.rows].tolist(), strict=True)
                    ),
                }
                tube |= {} if leg.rule is None else {"rule": leg.rule}
            tube["steps"] = self._steps(
                leg, has_rules, bool(leg.then) or run.tubes.needs_last_state
            )
            self.tubes.append(
                tube | ({"then": [numbers[own] for own in leg.then]} if leg.then else {})
            )
        return numbers[run.legs[0]]

    def _steps(self, leg: Leg, has_rules: bool, needs_last_state: bool) -> list[dict[str, Any]]:
        in_use, steps = dict[object, object](), []
        ranged = [set(side.on_range) for side in leg.last.sides]
        for node in leg.last.path()[1:]:
            goes_on, entries = node is not leg.last or needs_last_state, dict[int, dict[str, Any]]()
            for label, rule, _, dynamics, reward in node.moves:
                for lemmas in filter(
                    None, [*((own,) for own in dynamics if own and goes_on), reward]
                ):
                    if in_use.get(key := (rule, label, lemmas[0].output)) != lemmas:
                        in_use[key] = lemmas
                        entries.setdefault(rule, {}).setdefault("lemmas", []).extend(
                            self.lemmas.setdefault(own, len(self.lemmas)) for own in lemmas
                        )
            for rule, slope in (node.slopes or {}).items():
                entries.setdefault(rule, {})["slope"] = slope
            step: dict[str, Any] = (
                {"rules": [{"rule": k} | own for k, own in entries.items()]}
                if has_rules and entries
                else entries.get(0, {})
            )
            if sides := [
                name for name, own in zip(_SIDES, ranged, strict=True) if node.step - 1 in own
            ]:
                step["range"] = sides
            if node.merge and node is not leg.last:
                step["merge"] = {"kept": node.merge.kept, "basis": node.merge.basis.tolist()}
            steps.append(step)
        return steps


def certify_cover(
    cover: Cover, asked: dict[str, Any], point: list[float] | None, has_mean: bool = False
) -> Certificate:
    """`asked` has the decision and the requirements.

    `point` is the initial state, if that is all of the start.
    """
    tubes, cited, writer = cover.root.run.tubes, Citations(), _Writer()
    plant, claims = tubes.plant, claims_of(cover, has_mean)
    splits = [
        {"of": _name(plant.coordinates, own.split[0]), "at": own.split[1]}
        if own.split
        else writer.run(own.run)
        for own in cover.root.preorder()
    ]
    claims += [
        {
            "kind": "counterexample",
            "constraint": i,
            "start": stated_box(plant.coordinates, own.box),
            "tube": writer.run(own.run),
        }
        for i, own in cover.counterexamples.items()
    ]
    lemmas = [_lemma(plant, lemma, cited) for lemma in writer.lemmas]
    found = {
        "format": "cautio-certificate",
        "version": 3,
        "claims": claims,
        "question": _question(tubes, asked, point),
        "transitions": transitions_of(plant, [*cited]),
        "proof": {"kind": "zonotope", "lemmas": lemmas, "splits": splits, "tubes": writer.tubes},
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


def _question(tubes: Tubes, asked: dict[str, Any], point: list[float] | None) -> dict[str, Any]:
    plant, (assumptions, start) = tubes.plant, (tubes.plant.assumptions, tubes.specification.start)
    policy = asked.get("policy", {})
    actions = asked.get("actions") or [rule["action"] for rule in policy.get("rules", ())]
    actions = [*actions, policy["first"]] if "first" in policy else actions
    coordinates, labels = (
        plant.coordinates,
        [None] if plant.coordinates.inputs else dict.fromkeys(actions),
    )
    is_point = point is not None and start.tolist() == [point, point]
    question: dict[str, Any] = (
        {"initial_state": point} if is_point else {"initial_set": stated_box(coordinates, start)}
    )
    question |= {**asked, "discount": tubes.specification.discount}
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
    if coordinates.filters:
        question["filters"] = [own._asdict() for own in coordinates.filters]
    if assumptions.before:
        question["actions_before"] = [*assumptions.before]
    if coordinates.exogenous:
        question["exogenous"] = [
            {k: x for k, x in own._asdict().items() if x < math.inf}
            for own in coordinates.exogenous
        ]
    if assumptions.has_region:
        question["region"] = stated_box(coordinates, plant.domain)
    if assumptions.has_region or (
        tubes.specification.horizon > 1 and plant.whole.has_unexplained_ends
    ):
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
    found["outputs"] = [*map(stated, plant.assumed_of(label))]
    found |= {"reward": mode.formula} if has_own_formula and mode.formula else {}
    return found | (
        {"reward_disturbance": mode.formula_disturbance} if mode.formula_disturbance else {}
    )


def filters_in(question: Any) -> tuple[Filter, ...]:
    return tuple(
        Filter(own["of"], float(own["pole"]), own["length"], float(own["low"]), float(own["high"]))
        for own in question.get("filters", ())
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
    coordinates = Coordinates(
        count - len(angles),
        len(space["low"]),
        angles,
        periods,
        filters_in(question),
        tuple(Exogenous(**own) for own in question.get("exogenous", ())),
    )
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
        outputs |= dict.fromkeys(coordinates.known, UNUSED)
        dynamics = tuple(outputs[i] for i in coordinates.variables[: coordinates.states])
        return TaylorMode(dynamics, None if formula else outputs.get(-1), formula)

    modes = {entry.get("action"): mode(entry) for entry in question["assumptions"]}
    rewards = (own := question.get("reward_range")) and (float(own["low"]), float(own["high"]))
    return TaylorAssumptions(coordinates, domain, modes, "region" in question, rewards)
