"""Gradient ascent by Adam, from several random starts."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cautio.errors import TimeLimitError
from cautio.numerics.arrays import Floats
from cautio.numerics.deadlines import Deadline, seconds_left
from cautio.pomdp.closure import out_of_time
from cautio.pomdp.learning.forms import Form, History, Representation, by_logits
from cautio.pomdp.learning.gradients import Landscape
from cautio.pomdp.psr import require_room

# Core histories are added in this first share of the iterations.
_GROWING, _BLUR = 0.4, 0.3
_MOMENTUM, _MEMORY = 0.8, 0.9
_JUDGED_EVERY = 5


class Schedule(NamedTuple):
    representation: Representation
    memory: int
    iterations: int
    restarts: int
    step_size: float
    seed: int


@dataclass
class Learned:
    matrices: Floats
    histories: list[History]
    merit: float = -math.inf
    # The best run's merit, at every few iterations.
    curve: list[float] = field(default_factory=list)
    is_whole: bool = True


def ascend(
    landscape: Landscape, observations: int, actions: int, schedule: Schedule, deadline: Deadline
) -> Learned:
    require_room(10 * (observations + 1) * actions * schedule.memory**2)
    rng, runs = np.random.default_rng(schedule.seed), list[Learned]()
    while len(runs) < schedule.restarts and (not runs or runs[-1].is_whole):
        form = Form.random(schedule.representation, observations + 1, actions, schedule.memory, rng)
        runs.append(run := Learned(np.empty(0), []))
        try:
            _climb(run, landscape, form, schedule, rng, deadline)
        except TimeLimitError:
            run.is_whole = False
    if not runs[0].curve:
        raise out_of_time()
    best = max(runs, key=lambda run: run.merit)
    best.is_whole = runs[-1].is_whole
    return best


def _climb(
    best: Learned,
    landscape: Landscape,
    form: Form,
    schedule: Schedule,
    rng: np.random.Generator,
    deadline: Deadline,
) -> None:
    """It keeps `best` up to date, since time may run out within an iteration."""
    age = 0
    for iteration in range(schedule.iterations + 1):
        tables = form.tables()
        slope = landscape.slope(matrices := tables[0] * tables[1])
        best.is_whole = seconds_left(deadline) > 0
        if iteration % _JUDGED_EVERY == 0 or iteration == schedule.iterations:
            best.curve.append(merit := landscape.merit(matrices, slope))
            if not merit <= best.merit:
                best.matrices, best.histories, best.merit = matrices, form.histories, merit
        if not best.is_whole:
            break
        due = 1 + iteration * schedule.memory / (_GROWING * schedule.iterations)
        if (
            0 < len(form.histories) < min(int(due), schedule.memory)
            and (grown := form.grown(slope.uses, _BLUR, rng)) is not form
        ):
            form, age = grown, 0
            continue
        if age == 0:
            means, squares = ([np.zeros(own.shape) for own in tables] for _ in range(2))
        age += 1
        for logits, pull, mean, square in zip(
            form.logits, by_logits(tables, slope.gradient), means, squares, strict=True
        ):
            mean += (1 - _MOMENTUM) * (pull - mean)
            square += (1 - _MEMORY) * (pull**2 - square)
            scale = np.sqrt(square / (1 - _MEMORY**age))
            logits += (
                schedule.step_size
                * mean
                / (1 - _MOMENTUM**age)
                / (scale + 1e-6 * scale.max() + 1e-300)
            )
