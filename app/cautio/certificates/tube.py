"""A tube as it stands in a certificate."""

from cautio.certificates import format as written
from cautio.certificates.first_order import Balls, Citations
from cautio.reachability.curvature.model import Model
from cautio.reachability.curvature.rewards import CHAIN, KNOWN, MODEL
from cautio.reachability.curvature.tube import Trace


def tube_steps(
    trace: Trace, sign: float, covered: int, balls: Balls, cited: Citations
) -> list[written.TubeStep]:
    """A tree stands in for the rewards of the first `covered` steps."""
    steps = []
    for t, (axes, floor, reward, successor, *_) in enumerate(trace.moves):
        step: written.TubeStep = {"axes": axes.tolist()} if len(axes) else {}
        source = floor.source if t >= covered else None
        if source == CHAIN:
            step["chain_reward"] = balls.reward(t)
        elif source == MODEL:
            step["model_reward"] = _model(reward, sign, len(floor.slope) > 0, cited)
        elif source == KNOWN:
            step["known_reward"] = {"multiplier": floor.multiplier}
            if len(floor.slope):
                step["known_reward"]["slope"] = floor.slope.tolist()
        if len(successor.centre):
            step["next_model"] = _model(successor, 1.0, len(successor.jacobian) > 0, cited)
        elif t + 1 < len(trace.centres):
            step["next_ball"] = balls.enclosure(t + 1)
        steps.append(step)
    return steps


def interpolants_of(model: Model, has_jacobian: bool) -> list[tuple[int, list[int], list[float]]]:
    """The target, transitions and weights of each interpolant that counts."""
    found = []
    for rows, weights, target in zip(
        *(array.tolist() for array in model.interpolants), strict=True
    ):
        if has_jacobian or target == 0:
            count = rows.index(-1) if rows[-1] < 0 else len(rows)
            found.append((target, rows[:count], weights[1:count]))
    return found


def _model(model: Model, sign: float, has_jacobian: bool, cited: Citations) -> written.Model:
    interpolants: list[written.Blend] = []
    for target, rows, weights in interpolants_of(model, has_jacobian):
        interpolants.append({"transitions": [cited[row] for row in rows], "weights": weights})
        if target:
            interpolants[-1]["axis"] = target - 1
    described: written.Model = {"centre": (sign * model.centre).tolist(), "blends": interpolants}
    if has_jacobian:
        described["jacobian"] = (sign * model.jacobian).tolist()
    return described
