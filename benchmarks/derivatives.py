"""Five-step bounds from limits on each derivative, on Gymnasium's own observations."""

import itertools
import time
from statistics import median

import numpy as np

import cautio
from benchmarks.harness import duration, row
from tests import control

COLUMNS = [
    "System",
    "Limits",
    "Width ÷ spread",
    "Worst log",
    "Answered",
    "Misses",
    "Bound",
    "Check",
]
CASES = {"Acrobot": control.ACROBOT, "Pendulum": control.PENDULUM, "CartPole": control.CART_POLE}
_HORIZON, _STARTS, _SEQUENCES = 5, 12, 4


def _spread(task, start, sequences):
    """Of the true returns of all sequences."""
    x, totals = np.tile(start, (len(sequences), 1)), 0.0
    for actions in sequences.T:
        x, totals = task.equations(x, actions), totals + task.reward(x, actions)
    return np.ptp(totals)


def measured(case, seed, assume):
    """Starts are from another log, within two standard deviations of this one's mean."""
    rng, task = np.random.default_rng(seed), case.task
    arrays = task.log(rng, 3000)
    log, states = cautio.read(arrays), arrays["observations"]
    assumed, others = assume(log), task.log(rng, 1000)["observations"]
    others = others[(np.abs(others - states.mean(axis=0)) <= 2 * states.std(axis=0)).all(axis=1)]
    every = [*itertools.product(range(len(task.controls)), repeat=_HORIZON)]
    ratios, asked, misses, times, checks = [], 0, 0, [], []
    for start in rng.permutation(others)[:_STARTS].tolist():
        runs = ((every[i], *task.run(start, every[i])) for i in rng.permutation(len(every))[:40])
        runs = (
            (actions, total)
            for actions, total, path in runs
            if len(path) > _HORIZON and task.stays(path)
        )
        spread = _spread(task, start, np.array(every))
        for actions, total in itertools.islice(runs, _SEQUENCES):
            asked, began = asked + 1, time.perf_counter()
            try:
                answer = cautio.bound(log, start, actions, upper=True, **assumed)
            except cautio.LeavesRegionError:
                continue
            times.append(time.perf_counter() - began)
            # The simulator's observations are float32, and its rewards here are computed from them.
            misses += not answer.lower_bound - 1e-6 <= total <= answer.upper_bound + 1e-6
            ratios.append((answer.upper_bound - answer.lower_bound) / spread)
            if len(checks) < 3:
                began = time.perf_counter()
                assert cautio.verify(answer.certificate)
                checks.append(time.perf_counter() - began)
    return ratios, asked, misses, times, checks


def run(seeds=range(3), orders=(3, 4, None), cases=CASES):
    for (name, case), order in itertools.product(cases.items(), orders):

        def assume(log, case=case, order=order):
            return case.assumptions(order) if order else log.propose().assumptions

        ratios, asked, misses, times, checks = zip(
            *(measured(case, s, assume) for s in seeds), strict=True
        )
        pooled = [*itertools.chain(*ratios)]
        widths = f"{median(pooled):.2g}", f"{max(map(median, filter(None, ratios))):.2g}"
        costs = (duration(median(itertools.chain(*own))) for own in (times, checks))
        limits = f"Declared, order {order}" if order else "Proposed"
        row(name, limits, *widths, f"{len(pooled) / sum(asked):.0%}", sum(misses), *costs)
