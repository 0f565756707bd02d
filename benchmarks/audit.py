"""Indexing and auditing together, from arrays."""

from benchmarks.harness import audited, report, timed
from benchmarks.logs import logs
from tests import peers


def run():
    for system, d in (
        ("paper", 2),
        ("wave", 2),
        ("wave", 4),
        ("wave", 8),
        ("wave", 32),
        ("rollouts", 4),
    ):
        pairs = []
        for case in (log.case for log in logs(system, d, 10_000, 2, 3)):
            worst, seconds = timed(peers.audit, case.table, case.labels, case.l_f, case.l_r)
            assert worst.max() < 1e-12
            pairs.append((timed(audited, case)[1], seconds))
        report(f"Index and audit, {system}, d = {d}, n = 10,000", "pdist", pairs, "20x")
