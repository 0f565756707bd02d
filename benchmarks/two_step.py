"""Two-step bounds with their certificates, on data that are already indexed and audited."""

import warnings

from benchmarks.harness import audited, cases, report, timed
from cautio.services.bounds import bound_sequence, full_effort
from tests import peers

SCIP_SECONDS = 10


def ours(case, method, **options):
    answer, seconds = timed(
        bound_sequence, audited(case), case.start.tolist(), case.actions, method, **options
    )
    assert answer["status"] == "solved"
    return answer["lower_bound"], seconds


def run():
    warnings.filterwarnings("ignore", "Solution may be inaccurate")
    for system, d in (("paper", 2), ("wave", 4)):
        for rows, target in ((225, "10x"), (20_000, "100x")):
            pairs = []
            for case in cases(system, d, rows, 2, 7):
                value, seconds = ours(case, "lagrangian")
                theirs, clarabel = timed(peers.corollary_4, case)
                # SCS is cut off well after Clarabel ends, as only the faster one counts.
                scs = timed(peers.corollary_4, case, "SCS", time_limit_secs=2 * clarabel)[1]
                assert abs(value - theirs) < 1e-4
                pairs.append((seconds, min(clarabel, scs)))
            work = f"Lagrangian, {system}, d = {d}, n = {rows:,}"
            report(work, "Corollary 4, Clarabel or SCS", pairs, target)
        for method, peer in (("cgrl", peers.cgrl), ("trust-region", peers.trust_region)):
            pairs = []
            for case in cases(system, d, 10_000, 2, 5):
                (value, seconds), (theirs, matrix) = ours(case, method), timed(peer, case)
                assert abs(value - theirs) < 1e-9
                pairs.append((seconds, matrix))
            report(f"{method}, {system}, d = {d}, n = 10,000", "NumPy matrix", pairs, "50x")
    for d in (4, 6, 8):
        pairs = []
        for case in cases("wave", d, 1000, 2, 9):
            value, seconds = ours(case, "exact", effort=full_effort(0))
            (low, high), scip = timed(peers.scip, case, SCIP_SECONDS, 1e-6)
            assert low - 1e-4 <= value <= high + 1e-4
            pairs.append((seconds, scip))
        report(f"Exact, wave, d = {d}, n = 1,000", f"SCIP, cut at {SCIP_SECONDS} s", pairs, "50x")
