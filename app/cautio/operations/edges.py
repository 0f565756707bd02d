"""The refusal of a proof that stops at the region's edge, or too far from the data."""

import math
from typing import Literal

import numpy as np

from cautio.assumptions.declared import Region
from cautio.audit.curvature import rows_of
from cautio.errors import LeavesRegionError
from cautio.operations.context import Context
from cautio.reachability.curvature.tube import Trace

Remedy = Literal[
    "shorten_horizon",
    "start_inside",
    "widen_region",
    "narrow_enclosure",
    "log_nearby",
    "raise_max_distance",
    "declare_reward_range",
]
_DECLARE_RANGE = "declare a reward_range, if you know one that holds everywhere, beyond the log too"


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
        is_curved = all(r.dynamics.curvature < math.inf for r in context.assumptions.modes.values())
        remedies["narrow_enclosure"] = (
            "narrow that interval with more transitions near the path"
            + ("" if is_curved else " or with a curvature")
        )
    remedies["widen_region"] = (
        f"log transitions with {name} {('below', 'above')[side]} {edge:.6g} and widen the region "
        "to hold them, if episodes go on there"
    )
    remedies["declare_reward_range"] = _DECLARE_RANGE

    state = f"After {_steps(taken)}" if taken else "At the start"
    ending = " That step may end the episode, so it is not counted." * (taken > covered)
    advice = "; or ".join(remedies.values())
    return LeavesRegionError(
        f"The proof covers {covered} of the {_steps(len(trace.returns))} of {subject}. {state}, "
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


def too_far(context: Context, trace: Trace, subject: str) -> LeavesRegionError:
    """The step after the trace's moves is inside the region, but not near its action's rows."""
    sample, step, d = context.sample, len(trace.moves), context.sample.dimension
    action, centre, radius = (
        sample.actions[trace.far_action],
        trace.centres[step],
        trace.sizes.item(step, d),
    )
    states = sample.tree.table[rows_of(sample, trace.far_action), :d]
    distance = float(np.linalg.norm(states - centre, axis=1).min())
    limit = context.assumptions.max_distances[action]

    remedies: dict[Remedy, str] = {}
    if step:
        remedies["shorten_horizon"] = f"ask about {_steps(step)}"
    remedies["log_nearby"] = f"log action {action!r} near that state"
    if distance < limit:
        remedies["narrow_enclosure"] = "narrow the enclosure with " + (
            "more transitions near the path" if step else "a smaller initial_radius"
        )
    remedies["raise_max_distance"] = (
        "raise max_distance_to_data, if you know that the system is as smooth that far out"
    )
    remedies["declare_reward_range"] = _DECLARE_RANGE

    place = ", ".join(f"{value:.6g}" for value in context.unscaled(centre))
    doubt = f" The state may be {radius:.3g} further out." * (distance < limit)
    return LeavesRegionError(
        f"The proof covers {step} of the {_steps(len(trace.returns))} of {subject}. Step {step} "
        f"takes action {action!r} at about ({place}), which in scaled units is {distance:.3g} from "
        f"the nearest state where that action was logged.{doubt} Its max_distance_to_data is "
        f"{limit:.3g}. You can {'; or '.join(remedies.values())}.",
        field="max_distance_to_data",
        step=step,
        steps_covered=step,
        action=action,
        distance=distance,
        radius=radius,
        max_distance_to_data=limit,
        remedies=list(remedies),
    )


def _steps(count: int) -> str:
    return f"{count} step{'s' * (count != 1)}"
