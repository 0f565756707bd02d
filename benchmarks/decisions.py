"""The best of 3^8 sequences beside bounding them all, and a batch beside a general solver."""

import itertools
from dataclasses import replace
from statistics import median

from benchmarks.doors import Http, assumed, clocked
from benchmarks.harness import audited, report, timed
from benchmarks.logs import logs
from cautio.lipschitz.methods import bound
from cautio.lipschitz.problem import LAGRANGIAN
from cautio.operations.choices import Choosing, choose, planner_for
from tests import peers
from tests.helpers import running_server


def enumerated(context, case):
    problems = (context.problem(case.start, u) for u in itertools.product(range(3), repeat=8))
    return max(bound(problem, LAGRANGIAN).value for problem in problems)


def searched(context, start, choosing):
    planner = planner_for(context, [start], choosing)
    return choose(context, planner, start.tolist(), choosing, context.deadline)


def batch(http, log, method):
    request = (
        http.prepared(log)
        | assumed(log)
        | {"method": method, "initial_states": log.starts.tolist()}
    )
    answer, seconds = http.ask("best-sequence/batch", request)
    cases = (replace(log.case, actions=u) for u in itertools.product(range(2), repeat=2))
    values, spent = zip(*(timed(peers.corollary_4, case) for case in cases), strict=True)
    assert answer["results"][0]["lower_bound"] > max(values) - 1e-4
    return seconds / len(log.starts), sum(spent)


def run():
    for d, rows, count in ((2, 200, 3), (4, 2000, 1)):
        pairs, solves = [], []
        for case in (log.case for log in logs("wave", d, rows, 8, count, actions=3)):
            choosing = Choosing(8, "lagrangian", top=1, is_patient=True)
            answer, seconds = clocked(searched, audited(case), case.start, choosing)
            best, enumeration = timed(enumerated, audited(case), case)
            assert answer["search"]["proved_best"]
            assert abs(answer["lower_bound"] - best) < 1e-5
            pairs.append((seconds, enumeration))
            solves.append(answer["search"]["sequences_bounded"])
        work = f"Best of 3^8, d = {d}, n = {rows:,}: {median(solves)} solves (most {max(solves)})"
        report(work, "6,561 of our solves", pairs, "328 solves")

    with running_server() as server:
        for kind, method in itertools.product(("paper", "wave"), ("lagrangian", "exact")):
            pairs = [batch(Http(server), log, method) for log in logs(kind, 2, 225, 2, 3)]
            work = f"Batch of 5,000 over HTTP, {method}, {kind}, for each state"
            report(work, "4 × Corollary 4, Clarabel", pairs, "200x")
