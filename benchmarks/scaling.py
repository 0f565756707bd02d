"""Every question over HTTP on 10,000 transitions and on a million."""

from benchmarks.doors import Http, features
from benchmarks.harness import duration, megabytes, row, times
from benchmarks.logs import log_of
from tests.helpers import running_server

COLUMNS = ["Question", "Log", "d", "T", "10,000", "A million", "Growth", "Memory"]
_BOUNDS = ["CGRL", "Trust region", "Lagrangian", "Tightest", "Curvature"]


def run():
    for kind, d in (("wave", 2), ("wave", 4), ("rollouts", 3), ("chain", 3), ("paper", 2)):
        with running_server() as server:
            http = Http(server)
            for horizon in (2, 10):
                small, large = (
                    log_of(kind, d, rows, horizon, room=1.1) for rows in (5000, 500_000)
                )
                names = [n for n in features(small) if n != "Diagnostics"]
                names = names if horizon == 2 and kind == "wave" else _BOUNDS
                few, many = (http.prepared(log, bool(log.curvature)) for log in (small, large))
                for name in names:
                    before = http.feature(small, few, name)[1]
                    (_, after), peak = http.with_peak(http.feature, large, many, name)
                    row(
                        name,
                        kind,
                        d,
                        horizon,
                        duration(before),
                        duration(after),
                        times(after / before),
                        megabytes(peak),
                    )
