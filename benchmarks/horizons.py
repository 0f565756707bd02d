"""Ten-step bounds."""

from benchmarks.harness import cases, report, timed
from benchmarks.two_step import ours
from tests import peers


def run():
    for system, d in (("wave", 4), ("paper", 2)):
        for method, peer, name, target in (
            ("lagrangian", peers.joint_relaxation, "full program, Clarabel", "15x"),
            ("trust-region", peers.trust_region, "NumPy matrix", "2x"),
        ):
            pairs = []
            for case in cases(system, d, 2000, 10, 5):
                (value, seconds), (theirs, peer_seconds) = ours(case, method), timed(peer, case)
                assert abs(value - theirs) < 1e-3
                pairs.append((seconds, peer_seconds))
            report(f"{method}, {system}, T = 10, d = {d}, n = 2,000", name, pairs, target)
