"""A proposal for a measured series, as fields to paste into a question, and in words."""

import math
import re
from typing import Any, cast

from cautio.assumptions.declared import Region
from cautio.certificates.question import open_box
from cautio.data.sample import Sample
from cautio.operations.proposed import ProposedAssumptions, listed, plain_names
from cautio.proposals.series import ProposedSeries


def _names(found: ProposedSeries, whole: Sample) -> tuple[list[str], list[str], list[str]]:
    """Of the filters' sources, of the filters, and of all variables."""
    coordinates, stems = found.assumptions.coordinates, list[str]()
    sources = plain_names(whole, coordinates.inputs)
    for own in coordinates.filters:
        stem = re.sub(r"^(?=\d)|^$", "c", re.sub(r"\W+", "_", sources[own.of][:40]).strip("_")) + (
            "_filter" if own.pole else "_lag"
        )
        while any(
            name.startswith(stem)
            for name in (*sources, *whole.coordinates, *whole.input_names, *stems)
        ):
            stem += "_"
        stems.append(stem)
    stages = [
        f"{stem}{k + 1}"
        for stem, own in zip(stems, coordinates.filters, strict=True)
        for k in range(own.length)
    ]
    return sources, stems, [*sources[: whole.dimension], *stages, *sources[whole.dimension :]]


def series_block(found: ProposedSeries, whole: Sample, space: Region) -> ProposedAssumptions:
    assumptions, d, (sources, stems, variables) = (
        found.assumptions,
        whole.dimension,
        _names(found, whole),
    )
    coordinates, mode = assumptions.coordinates, assumptions.modes[None]
    outputs = {variables[j]: mode.dynamics[j] for j in coordinates.learnt} | (
        {"reward": mode.reward} if mode.reward else {}
    )
    limits = {
        "order": mode.dynamics[coordinates.learnt[0]].order,
        "others": 0,
        "entries": [
            {"of": of, "by": [variables[j] for j in by], "at_most": 0}
            for of, own in outputs.items()
            for by, _ in own.entries
            if len(by) > 1
        ],
        "depends": [
            {
                "of": of,
                "on": [name for j, name in enumerate(variables) if (j,) not in dict(own.entries)],
            }
            for of, own in outputs.items()
        ],
    }
    block: dict[str, Any] = {
        "action_space": open_box(space),
        "filters": [
            own._asdict() | {"name": stem, "of": sources[own.of]}
            for stem, own in zip(stems, coordinates.filters, strict=True)
        ],
        "derivatives": limits,
        "disturbance": {"coordinates": [own.disturbance for own in mode.dynamics[:d]]}
        | ({"reward": mode.reward.disturbance} if mode.reward else {}),
        "region": open_box(Region(*(side[:d] for side in assumptions.domain))),
        "scale": [*assumptions.scale[:d]],
        "action_scale": [*assumptions.scale[coordinates.logged :]],
        "max_distance_to_data": mode.max_distance,
    }
    return cast(ProposedAssumptions, block)


def series_in_words(found: ProposedSeries, whole: Sample) -> list[str]:
    coordinates, (sources, _, _), mode = (
        found.assumptions.coordinates,
        _names(found, whole),
        found.assumptions.modes[None],
    )
    pole, length, feedback, has_squares, is_prompt = found.structure
    causes = listed(
        [sources[own.of] for own in coordinates.filters if own.of not in coordinates.learnt]
    )
    past = (
        f"{length} filters of {causes} in a row, each with a time constant of "
        f"{-1 / math.log(pole):.3g} steps"
        if pole
        else f"the last {length} values of {causes}"
    )
    past += f", and the last {feedback} values of the outputs" * (feedback > 0)
    present = "the present inputs and " * is_prompt
    shape = "a sum of quadratics in" if has_squares else "affine in"
    return [
        f"The next {sources[j]} is {shape} {present}{past}. Noise and all "
        f"that this leaves out move it by at most {mode.dynamics[j].disturbance:g}."
        for j in coordinates.learnt
    ]


def series_notes(found: ProposedSeries, whole: Sample) -> list[str]:
    names = [whole.coordinates[j] for j in found.assumptions.coordinates.learnt]
    widths = listed(
        [f"{half:.3g} in {name}" for name, half in zip(names, found.half_widths, strict=True)]
    )
    reach = found.assumptions.modes[None].max_distance
    notes = [
        f"Give each question a history of {found.memory} steps or more. A shorter one "
        "widens its bounds.",
        f"In the back-test, the half-width after {found.back_test['horizon']} steps was "
        f"about {widths}.",
        "The region is wider than the logged outputs by about that much, so that a tube "
        "fits around them, "
        "unless they saturate. Narrow it if the plant changes there.",
        f"Inputs count only within {reach:.0%} of their logged range from a logged value.",
    ]
    drifts = [
        f"{name} by about {x:.3g}" for name, x in zip(names, found.drift or (), strict=False) if x
    ]
    return notes + [
        f"The plant drifts over the log: {listed(drifts)}. Propose again from newer rows "
        "before as long again has passed."
    ] * bool(drifts)
