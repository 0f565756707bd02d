"""The refusal of a proof that stops at the region's edge."""

import math
from typing import Literal

import numpy as np

from cautio.errors import LeavesRegionError
from cautio.services.context import Context
from cautio.transitions.assumptions import Region
from cautio.tubes.walk import Trace

Remedy = Literal[
    "shorten_horizon",
    "start_inside",
    "widen_region",
    "narrow_enclosure",
    "declare_reward_range",
]


def leaves_region(
    context: Context, region: Region, trace: Trace, subject: str
) -> LeavesRegionError:
    """`subject` is what the proof was of."""
    taken, covered, d = len(trace.moves), trace.counted, context.sample.dimension
    centre, widths = (context.unscaled(rows[taken, :d]) for rows in (trace.centres, trace.sizes))
    rooms = np.array([centre - widths - region.low, region.high - centre - widths])
    side, i = divmod(int((rooms / context.unscaled(np.ones(d))).argmin()), d)
    # Scaling back rounds.
    half = widths[i] + 1e-15 * (widths[i] + abs(centre[i]))
    low, high, edge = float(centre[i] - half), float(centre[i] + half), region[side][i]
    name, side_name = context.sample.whole.coordinates[i], ("low", "high")[side]

    remedies: dict[Remedy, str] = {}
    is_outside = not region.low[i] <= centre[i] <= region.high[i]
    if covered:
        remedies["shorten_horizon"] = f"ask about {_steps(covered)}"
    if taken == 0:
        smaller = "" if is_outside else ", or with a smaller initial_radius"
        remedies["start_inside"] = f"start further inside the region{smaller}"
    elif high >= region.low[i] and low <= region.high[i]:
        is_curved = all(r.dynamics.curvature < math.inf for r in context.assumptions.rules.values())
        remedies["narrow_enclosure"] = (
            "narrow that interval with more transitions near the path"
            + ("" if is_curved else " or with a curvature")
        )
    remedies["widen_region"] = (
        f"log transitions with {name} {('below', 'above')[side]} {edge:.6g} and widen the region "
        "to hold them, if episodes go on there"
    )
    remedies["declare_reward_range"] = (
        "declare a reward_range, if you know one that holds everywhere, beyond the log too"
    )

    state = f"After {_steps(taken)}" if taken else "At the start"
    ending = " That step may end the episode, so it is not counted." * (taken > covered)
    advice = "; or ".join(remedies.values())
    return LeavesRegionError(
        f"The proof covers {covered} of the {_steps(len(trace.balances))} of {subject}. {state}, "
        f"{name} is between {low:.6g} and {high:.6g}, which is not proved to be inside the region: "
        f"its {side_name} side is at {edge:.6g}.{ending} You can {advice}.",
        field="reward_range",
        step=covered,
        steps_covered=covered,
        coordinate=i,
        coordinate_name=name,
        side=side_name,
        edge=edge,
        interval={"low": low, "high": high},
        remedies=list(remedies),
    )


def _steps(count: int) -> str:
    return f"{count} step{'s' * (count != 1)}"
