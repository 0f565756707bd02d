"""Timing, and the rows of the report."""

import gc
import time
from statistics import median

import numpy as np

from cautio.assumptions.declared import Assumptions, Mode, OutputLimits
from cautio.data.sample import Sample
from cautio.numerics.deadlines import deadline_in
from cautio.operations.context import Context
from cautio.server.settings import Settings

SETTINGS = Settings()


def indexed(case):
    sample = Sample(case.table, case.labels, np.unique(case.labels).tolist())
    rules = Mode(OutputLimits(case.l_f, case.noise), OutputLimits(case.l_r, case.noise))
    assumptions = Assumptions(dict.fromkeys(sample.actions, rules))
    return Context(sample, assumptions, case.discount, deadline_in(3600), SETTINGS)


def audited(case):
    context = indexed(case)
    context.problem(case.start, case.actions)
    return context


def timed(function, *arguments, **options):
    """The result and the median time of up to five calls, or of one that takes long."""
    spent = []
    gc.collect()
    while len(spent) < 5 and sum(spent) < 0.5:
        start = time.perf_counter()
        result = function(*arguments, **options)
        spent.append(time.perf_counter() - start)
    return result, median(spent)


def report(work, peer, pairs, target):
    """One row from (our time, peer's time) pairs: the medians, and the worst single ratio."""
    ours, theirs = map(median, zip(*pairs, strict=True))
    ratios = [peer_time / our_time for our_time, peer_time in pairs]
    least = f" (least {times(min(ratios))})" if len(ratios) > 1 else ""
    row(work, duration(ours), peer, duration(theirs), times(median(ratios)) + least, target)


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def times(ratio):
    return f"{float(f'{ratio:.2g}'):,g}x"


def megabytes(size):
    return f"{size / 2**20:.0f} MiB"


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.0f} µs"
