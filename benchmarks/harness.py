"""Timing, and the rows of the report."""

import gc
import time
from statistics import median

import numpy as np

from cautio.compiled import deadline_in
from cautio.services.context import Context
from cautio.settings import Settings
from cautio.transitions.assumptions import Assumptions, Rule, Rules
from cautio.transitions.sample import Sample
from tests.helpers import case_on
from tests.systems import paper, wave

# The solvers were tuned on seeds below this one.
FIRST_SEED = 9000
SETTINGS = Settings()


def cases(system_name, d, rows, horizon, count, actions=2):
    """Questions that each have their own system, data, initial state and sequence."""
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        rng = np.random.default_rng(seed)
        system = paper(d) if system_name == "paper" else wave(rng, d, actions)
        case = case_on(system, rng, rows, rng.integers(0, actions, horizon).tolist())
        if system_name == "paper":
            # So that the second state is inside the data too.
            case.start = 0.1 + 0.5 * case.start
        yield case


def indexed(case):
    sample = Sample(case.table, case.labels, np.unique(case.labels).tolist())
    rules = Rules(Rule(case.l_f, case.noise), Rule(case.l_r, case.noise))
    assumptions = Assumptions(dict.fromkeys(sample.actions, rules))
    return Context(sample, assumptions, case.discount, deadline_in(3600), SETTINGS)


def audited(case):
    context = indexed(case)
    context.problem(case.start, case.actions)
    return context


def timed(function, *arguments, **options):
    """The result and the median time of up to five calls, or of one that takes long."""
    times = []
    gc.collect()
    while len(times) < 5 and sum(times) < 0.5:
        start = time.perf_counter()
        result = function(*arguments, **options)
        times.append(time.perf_counter() - start)
    return result, median(times)


def report(work, peer, pairs, target):
    """One row from (our time, peer's time) pairs: the medians, and the worst single ratio."""
    ours, theirs = (median(times) for times in zip(*pairs, strict=True))
    ratios = [peer_time / our_time for our_time, peer_time in pairs]
    least = f" (least {min(ratios):,.1f}x)" if len(ratios) > 1 else ""
    ratio = f"{median(ratios):,.1f}x{least}"
    print(
        f"| {work} | {duration(ours)} | {peer} | {duration(theirs)} | {ratio} | {target} |",
        flush=True,
    )


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.0f} µs"
