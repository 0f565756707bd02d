"""How long each operation goes on after its time limit, and after a cancel, at full size."""

import time
from threading import Timer

from benchmarks.harness import row
from cautio.errors import CautioError
from cautio.numerics.deadlines import cancel, deadline_in
from tests.stopping import CASES, FULL, LIMITS

COLUMNS = ["Operation", "Hard because of", "After its time limit", "After a cancel", "Target"]
SECONDS = 1.0


def overshoot(ask, limit, started):
    began = time.perf_counter()
    try:
        ask(limit, started)
        outcome = "an answer"
    except CautioError as error:
        outcome = error.name
    late = time.perf_counter() - began - SECONDS
    return f"{late:.2f} s, {outcome}" if late > 0 else f"ended before, {outcome}"


def run():
    for case in CASES:
        ask = case.prepared(FULL)
        limited = overshoot(ask, SECONDS, deadline_in(0))
        timer = Timer(SECONDS, cancel, [started := deadline_in(0)])
        timer.start()
        cancelled = overshoot(ask, LIMITS.max_time_limit, started)
        timer.join()
        row(case.path, case.about, limited, cancelled, "1 s")
