"""The refusal of a proof that stops at the region's edge, or too far from the data."""

import math
from typing import Literal, NamedTuple

import numpy as np

from cautio.assumptions.declared import Region
from cautio.audit.curvature import rows_of
from cautio.errors import InvalidInputError, LeavesRegionError, UnboundedGrowthError, UnexcitedError
from cautio.numerics.arrays import Floats
from cautio.operations.context import Context
from cautio.reachability.curvature.tube import Trace
from cautio.reachability.excitation import unexcited_along
from cautio.reachability.specification import FOREVER
from cautio.reachability.tube import Node, Tubes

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


class _Progress(NamedTuple):
    """`subject` is what the proof was of. `taken` passes `covered` if that step may end it."""

    subject: str
    horizon: int
    covered: int
    taken: int
    hint: str = ""

    def __str__(self) -> str:
        if self.horizon == FOREVER:
            return f"The proof covers {_steps(self.covered)} of {self.subject}."
        return f"The proof covers {self.covered} of the {_steps(self.horizon)} of {self.subject}."


def leaves_region(
    context: Context, region: Region, trace: Trace, subject: str
) -> LeavesRegionError:
    taken, d = len(trace.moves), context.sample.dimension
    centre, widths = (context.unscaled(rows[taken, :d]) for rows in (trace.centres, trace.sizes))
    # Scaling back rounds.
    box = centre + np.outer([-1, 1], widths + 1e-15 * (widths + np.abs(centre)))
    is_curved = all(r.dynamics.curvature < math.inf for r in context.assumptions.modes.values())
    progress = _Progress(subject, len(trace.returns), trace.counted, taken)
    names, units = context.sample.whole.coordinates, context.unscaled(np.ones(d))
    return _outside(
        progress,
        box,
        np.array(region),
        units,
        [*enumerate(names)],
        "" if is_curved else " or with a curvature",
    )


def too_far(context: Context, trace: Trace, subject: str) -> LeavesRegionError:
    """The step after the trace's moves is inside the region, but not near its action's rows."""
    sample, step, d = context.sample, len(trace.moves), context.sample.dimension
    action, centre = sample.actions[trace.far_action], trace.centres[step]
    states = sample.tree.table[rows_of(sample, trace.far_action), :d]
    distance = float(np.linalg.norm(states - centre, axis=1).min())
    sizes = distance, trace.sizes.item(step, d), context.assumptions.max_distances[action]
    return _far(
        _Progress(subject, len(trace.returns), step, step), action, context.unscaled(centre), *sizes
    )


def stopped(tubes: Tubes, node: Node, subject: str) -> InvalidInputError:
    """Why a zonotope tube has no bound."""
    assert node.stop
    plant, (cause, box, label, error, may_end) = tubes.plant, node.stop
    coordinates, states = plant.coordinates, plant.coordinates.states
    weak = unexcited_along(plant, node)
    hint = (
        f" Near this path the log hardly varies {', '.join(weak)} apart from the state."
        if weak
        else ""
    )
    progress = _Progress(subject, tubes.specification.horizon, node.step, node.step + may_end, hint)
    if cause == "unsettled":
        return LeavesRegionError(
            f"{progress} No set was found that the run then stays in for ever. That needs "
            "a loop that "
            "settles, no goal, and no formula of the step t. You can ask about a number of steps.",
            field="horizon",
            step=node.step,
            steps_covered=node.step,
        )
    if cause == "region":
        spreads = plant.observations.spreads[:states]
        names = [*zip(coordinates.variables, plant.names, strict=True)]
        return _outside(progress, box[:, :states], plant.domain[:, :states], spreads, names, "")
    if cause == "distance":
        logged = plant.as_logged(box)
        place, inputs = np.split(logged.mean(axis=0), [coordinates.count])
        halves = np.delete(np.ptp(logged, axis=0) / 2, range(coordinates.logged, coordinates.count))
        radius = float(np.linalg.norm(halves / plant.assumptions.scale))
        sizes = plant.distance(label, logged)[0], radius, plant.mode(label).max_distance
        return _far(
            progress,
            inputs.tolist() if label is None else label,
            place[: coordinates.measured],
            *sizes,
        )
    if error is None:
        return UnboundedGrowthError(
            f"{progress} After that the tube is too wide for floating point.{hint} Shorten the "
            "horizon, log more near the path, or declare tighter limits.",
            step=node.step,
        )
    name = weak[0] if weak else plant.names[max(error.factors, default=0)]
    is_input = plant.names.index(name) >= states
    remedy = (
        "Log it with exploration noise, and with at least as many values as the order"
        if is_input
        else "Log more widely, or drop a coordinate that the others fix. Declare a cosine and its "
        "sine in angles"
    )
    whose = "" if label is None else f" under the action {label!r}"
    return UnexcitedError(
        f"{progress} The log does not vary {name} enough, apart from the other variables, to show "
        f"how {plant.name_of(error.output)} depends on it{whose}. "
        f"{remedy}. If a lower derivative by it is 0, or has a limit, declaring that helps too.",
        field="action_space" if is_input else "dataset",
        step=node.step,
        steps_covered=node.step,
        variable=name,
    )


def _outside(
    progress: _Progress,
    box: Floats,
    region: Floats,
    units: Floats,
    names: list[tuple[int, str]],
    or_else: str,
) -> LeavesRegionError:
    rooms = np.array([box[0] - region[0], region[1] - box[1]]) / units
    side, i = divmod(int(rooms.argmin()), len(units))
    (low, high), edge, (number, name) = box[:, i].tolist(), region.item(side, i), names[i]
    covered, taken, side_name = progress.covered, progress.taken, ("low", "high")[side]

    remedies: dict[Remedy, str] = {}
    if covered:
        remedies["shorten_horizon"] = f"ask about {_steps(covered)}"
    if taken == 0:
        is_outside = not region[0, i] <= (low + high) / 2 <= region[1, i]
        smaller = "" if is_outside else ", or with a smaller initial_radius or initial_set"
        remedies["start_inside"] = f"start further inside the region{smaller}"
    elif high >= region[0, i] and low <= region[1, i]:
        remedies["narrow_enclosure"] = (
            f"narrow that interval with more transitions near the path{or_else}"
        )
    remedies["widen_region"] = (
        f"log transitions with {name} {('below', 'above')[side]} {edge:.6g} and widen the region "
        "to hold them, if episodes go on there"
    )
    remedies["declare_reward_range"] = _DECLARE_RANGE

    state = f"After {_steps(taken)}" if taken else "At the start"
    ending = " That step may end the episode, so it is not counted." * (taken > covered)
    return LeavesRegionError(
        f"{progress} {state}, {name} is between {low:.6g} and {high:.6g}, which is not proved to "
        f"be inside the region: its {side_name} side is at {edge:.6g}.{ending}{progress.hint} You "
        f"can {'; or '.join(remedies.values())}.",
        field="reward_range",
        step=covered,
        steps_covered=covered,
        coordinate=number,
        coordinate_name=name,
        side=side_name,
        edge=edge,
        interval={"low": low, "high": high},
        remedies=list(remedies),
    )


def _far(
    progress: _Progress,
    action: object,
    centre: Floats,
    distance: float,
    radius: float,
    limit: float,
) -> LeavesRegionError:
    step, remedies = progress.covered, dict[Remedy, str]()
    if step:
        remedies["shorten_horizon"] = f"ask about {_steps(step)}"
    remedies["log_nearby"] = f"log action {action!r} near that state"
    if distance < limit:
        remedies["narrow_enclosure"] = "narrow the enclosure with " + (
            "more transitions near the path" if step else "a smaller initial_radius or initial_set"
        )
    remedies["raise_max_distance"] = (
        "raise max_distance_to_data, if you know that the system is as smooth that far out"
    )
    remedies["declare_reward_range"] = _DECLARE_RANGE

    place = ", ".join(f"{value:.6g}" for value in centre)
    doubt = f" The state may be {radius:.3g} further out." * (distance < limit)
    return LeavesRegionError(
        f"{progress} Step {step} takes action {action!r} at about ({place}), which in scaled units "
        f"is {distance:.3g} from the nearest state where that action was logged.{doubt} Its "
        f"max_distance_to_data is {limit:.3g}.{progress.hint} "
        f"You can {'; or '.join(remedies.values())}.",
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
