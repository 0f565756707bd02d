"""The best of 3^8 sequences beside bounding them all, and a batch beside a general solver."""

import itertools
from dataclasses import replace
from statistics import median

import numpy as np

from benchmarks.harness import audited, cases, report, timed
from cautio.bounds.methods import bound
from cautio.bounds.problem import LAGRANGIAN
from cautio.services.batches import Batch
from cautio.services.sequences import Choosing, best_sequence
from tests import peers


def enumerated(context, case):
    problems = (context.problem(case.start, u) for u in itertools.product(range(3), repeat=8))
    return max(bound(problem, LAGRANGIAN).value for problem in problems)


def batch(context, starts, choosing):
    return Batch(context, starts, choosing).answer(range(len(starts)), context.deadline)


def run():
    for d, rows in ((2, 200), (4, 2000)):
        pairs, solves = [], []
        for case in cases("wave", d, rows, 8, 3, actions=3):
            choosing = Choosing(8, "lagrangian", top=1, is_patient=True)
            answer, seconds = timed(best_sequence, audited(case), case.start.tolist(), choosing)
            best, enumeration = timed(enumerated, audited(case), case)
            assert answer["search"]["proved_best"]
            assert abs(answer["lower_bound"] - best) < 1e-5
            pairs.append((seconds, enumeration))
            solves.append(answer["search"]["sequences_bounded"])
        work = f"Best of 3^8, d = {d}, n = {rows:,}: {median(solves)} solves (most {max(solves)})"
        report(work, "6,561 of our solves", pairs, "328 solves")

    starts = np.random.default_rng(0).random((5000, 2)).tolist()
    for method in ("lagrangian", "exact"):
        pairs = []
        for case in cases("wave", 2, 225, 2, 3):
            choosing = Choosing(2, method, top=1, certificates=False)
            seconds = timed(batch, audited(case), starts, choosing)[1]
            pair_cases = (replace(case, actions=u) for u in itertools.product(range(2), repeat=2))
            peer = sum(timed(peers.corollary_4, pair)[1] for pair in pair_cases)
            pairs.append((seconds / len(starts), peer))
        report(f"Batch of 5,000 by {method}, per state", "4 × Corollary 4, Clarabel", pairs, "2x")
