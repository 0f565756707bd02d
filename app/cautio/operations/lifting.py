"""The paper's methods on continuous actions, by way of a log whose states include them."""

from dataclasses import replace
from typing import Any

from cautio.assumptions.declared import Assumptions, Scope
from cautio.data.lifting import Pairs, joint, lifted
from cautio.data.sample import Sample
from cautio.operations.assumed import (
    Assumed,
    KnownReward,
    Limits,
    Region,
    action_space_of,
    assumptions_of,
    known_reward_of,
    require_inputs,
    scope_of,
)
from cautio.operations.context import Context, require_length
from cautio.operations.requests import Question
from cautio.questions.call import Call


def within(sample: Sample, scope: Scope) -> Sample:
    found: Sample = sample.memo.get(scope, lambda: sample.within(scope), lambda own: [*own.tree])
    return found


class Lifting:
    """`context` has each row once, and is what the audit sees."""

    def __init__(self, request: Question, call: Call) -> None:
        assert request.action_space
        request.require_plain_reward()
        self._stated, self._whole = (
            request.action_space,
            request.sample(call, None, request.episodes_end),
        )
        space = action_space_of(request, self._whole)
        assert space
        self._space, both = space, _with_inputs(request, self._whole.dimension, len(space.low))
        sample = joint(self._whole, space)
        sample = within(sample, scope_of(both, sample.dimension))
        assumptions = assumptions_of(both, sample)
        self.context = Context(
            sample,
            assumptions,
            request.discount,
            call.deadline(request),
            call.limits,
            request.episodes_end,
        )
        self._samples: dict[str, Sample] = {}

    def of(
        self, context: Context, start: list[float], actions: list[Any], field: str
    ) -> tuple[Context, list[float], list[int]]:
        """The same question with labels. Each is the first step that has the same two actions."""
        require_length(start, self._whole.dimension, "initial_state")
        inputs = require_inputs(actions, self._stated, field)
        start = [*start, *inputs[0]]
        context.problem(context.state(start, "initial_state"), [0] * len(actions), field)
        steps, firsts = [*zip(inputs, [*inputs[1:], inputs[-1]], strict=True)], dict[str, int]()
        labels = [firsts.setdefault(repr(pair), t) for t, pair in enumerate(steps)]
        pairs: Pairs = {t: steps[t] for t in firsts.values()}
        if (key := repr(inputs)) not in self._samples:
            self._samples[key] = lifted(self._whole, self._space, pairs).within(
                context.sample.scope
            )
        sample, modes, distances = (
            self._samples[key],
            context.assumptions.modes,
            context.assumptions.max_distances,
        )
        assumptions: Assumptions = replace(
            context.assumptions,
            modes=dict.fromkeys(sample.actions, modes[0]),
            max_distances=dict.fromkeys(sample.actions, distances[0]) if distances else {},
        )
        found = replace(context, sample=sample, assumptions=assumptions)
        found.system.is_audited = True
        return found, start, labels

    def lowered(self, answer: dict[str, Any], field: str) -> dict[str, Any]:
        """An answer about the lifted log, as one about the log itself."""
        d, inputs = self._whole.dimension, require_inputs(answer["actions"], self._stated, field)
        for side in (side for side in ("", "upper_") if f"{side}steps" in answer):
            for step, action in zip(answer[f"{side}steps"], answer["actions"], strict=True):
                step["action"] = action
                for name in ("low", "high", "centre") if step["enclosure"] else ():
                    step["enclosure"][name] = step["enclosure"][name][:d]
            if witness := answer.get(f"{side}witness"):
                witness["states"] = [state[:d] for state in witness["states"]]
            answer[f"{side}certificate"] = self._certificate(answer[f"{side}certificate"], inputs)
        return answer

    def _certificate(self, inner: dict[str, Any], inputs: list[list[float]]) -> dict[str, Any]:
        d, question, rows = self._whole.dimension, inner["question"], inner["transitions"]
        kind = "lower_bound" if "lower_bound" in inner else "upper_bound"
        entry = {
            name: value for name, value in question["assumptions"][0].items() if name != "action"
        }
        question = question | {
            "initial_state": question["initial_state"][:d],
            "actions": inputs,
            "assumptions": [entry],
        }
        return {
            "format": inner["format"],
            "version": 3,
            "claims": [{"kind": kind, "value": inner[kind]}],
            "question": question | {"action_space": self._stated.model_dump()},
            "transitions": [
                row
                | {
                    "state": row["state"][:d],
                    "action": row["state"][d:],
                    "next_state": row["next_state"][:d],
                }
                for row in rows
            ],
            "proof": {
                "kind": "lifted",
                "labels": [row["action"] for row in rows],
                "proof": inner["proof"],
            },
        }


def _with_inputs(request: Question, d: int, m: int) -> Assumed:
    """The next action is known, so its coordinates have no slope and no noise."""
    scope_of(request, d)
    changes: dict[str, Any] = {"curvature": None}
    for kind in ("lipschitz", "tolerance", "disturbance"):
        given: Limits | None = getattr(request, kind)
        if given and given.coordinates:
            listed = (
                given.coordinates[:d]
                if len(given.coordinates) == d + len(request.angles)
                else given.coordinates
            )
            require_length(listed, d, f"{kind}.coordinates")
            changes[kind] = given.model_copy(update={"coordinates": [*listed, *[0.0] * m]})
    if request.scale or request.action_scale:
        changes["scale"] = [*(request.scale or [1.0] * d), *(request.action_scale or [1.0] * m)]
    if region := request.region:
        changes["region"] = Region(low=[*region.low, *[None] * m], high=[*region.high, *[None] * m])
    if request.known_reward:
        constant, linear, quadratic, logged = known_reward_of(
            request.known_reward, d, "known_reward"
        )
        rows = [[*row, *[0.0] * m] for row in quadratic] + [[0.0] * (d + m)] * m
        changes["known_reward"] = KnownReward(
            constant=constant, linear=[*linear, *[0.0] * m], quadratic=rows, logged=logged
        )
    return request.model_copy(update=changes | {"angles": []})
