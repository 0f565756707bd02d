"""Single bounds with their certificates, beside a peer that computes the same value."""

import warnings
from dataclasses import replace
from statistics import median

from benchmarks.doors import Http, InProcess
from benchmarks.harness import duration, megabytes, row, timed, times
from benchmarks.logs import ABOUT_LOGS, logs
from tests import peers
from tests.helpers import running_server

COLUMNS = [
    "Bound",
    "Log",
    "d",
    "n",
    "T",
    "Peer",
    "In process",
    "Ratio",
    "HTTP",
    "Ratio",
    "Least",
    "Memory",
    "Check ÷ issue",
]
_SCIP_SECONDS = 10


def _corollary_4(case, log):
    value, clarabel = timed(peers.corollary_4, case)
    # SCS is cut off soon after Clarabel ends, as only the faster one counts.
    scs = timed(peers.corollary_4, case, "SCS", time_limit_secs=1.1 * clarabel)[1]
    # On 100,000 rows Clarabel stops short by more than its tolerance.
    return (value - 1e-4, value + 1e-3), min(clarabel, scs)


def _scip(case, log):
    (low, high), seconds = timed(peers.scip, case, _SCIP_SECONDS, 1e-6)
    return (low - 1e-4, high + 1e-4), seconds


def _blends(case, log):
    value, seconds = timed(peers.optimal_blends, case, log.curvature)
    return (value - 1e-3 * len(case.actions), float("inf")), seconds


def _equal_to(peer, tolerance):
    def run(case, log):
        value, seconds = timed(peer, case)
        return (value - tolerance, value + tolerance), seconds

    return run


def _grid():
    """Feature, peer, kind of log, d, rows for each action, horizon, number of systems."""
    two_step, joint = (
        ("Lagrangian", _corollary_4),
        ("Lagrangian", _equal_to(peers.joint_relaxation, 1e-3)),
    )
    cgrl, region = (
        ("CGRL", _equal_to(peers.cgrl, 1e-9)),
        ("Trust region", _equal_to(peers.trust_region, 1e-9)),
    )
    exact, curved = ("Exact", _scip), ("Curvature", _blends)
    yield from ((*two_step, kind, 2, 225, 2, 5) for kind in ABOUT_LOGS)
    yield from ((*two_step, "wave", d, n, 2, 3) for d, n in ((2, 50), (32, 225), (32, 5000)))
    yield from ((*two_step, kind, 2, 100_000, 2, 1) for kind in ("paper", "wave"))
    yield from ((*joint, kind, 4, 2000, 10, 3) for kind in ABOUT_LOGS)
    yield from ((*joint, "wave", d, 500, t, 3) for d, t in ((2, 50), (16, 10)))
    yield from ((*exact, kind, 6, 1000, 2, 5 if kind == "wave" else 1) for kind in ABOUT_LOGS)
    for method in (cgrl, region):
        yield from ((*method, kind, 4, 5000, 2, 3) for kind in ABOUT_LOGS)
        yield from ((*method, kind, 2, 2000, 10, 3) for kind in ("paper", "wave"))
        yield from ((*method, "wave", d, 2000, t, 3) for d, t in ((4, 50), (32, 2), (32, 10)))
    yield from ((*curved, kind, 4, 2000, 5, 3) for kind in ABOUT_LOGS if kind != "kinks")
    yield from ((*curved, "wave", d, 2000, t, 1) for d, t in ((2, 2), (2, 50), (8, 10)))


def _measured(log, name, peer, http):
    dataset = http.prepared(log, name == "Curvature")
    (answers, served), peak = http.with_peak(http.feature, log, dataset, name)
    checked = http.check(dataset, answers)
    local = InProcess()
    here = local.feature(log, local.prepared(log, name == "Curvature"), name)[1]
    spent = []
    for start, answer in zip(log.starts[:3], answers, strict=False):
        (low, high), seconds = peer(replace(log.case, start=start), log)
        assert low <= answer["lower_bound"] <= high, (low, answer["lower_bound"], high)
        if sum(spent := [*spent, seconds]) > 1:
            break
    return median(spent), here, served, peak, checked / served


def run():
    warnings.filterwarnings("ignore", "Solution may be inaccurate")
    with running_server() as server:
        http = Http(server)
        for name, peer, kind, d, rows, horizon, count in _grid():
            found = [
                _measured(log, name, peer, http) for log in logs(kind, d, rows, horizon, count)
            ]
            theirs, here, served, peaks, checks = zip(*found, strict=True)
            local, remote = (
                [p / t for p, t in zip(theirs, ours, strict=True)] for ours in (here, served)
            )
            row(
                name,
                kind,
                d,
                f"{rows:,}",
                horizon,
                duration(median(theirs)),
                duration(median(here)),
                times(median(local)),
                duration(median(served)),
                times(median(remote)),
                times(min(remote)),
                megabytes(max(peaks)),
                times(median(checks)),
            )
