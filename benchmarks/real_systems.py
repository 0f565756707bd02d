"""How wide the intervals are on Gymnasium's own environments, and whether any misses the truth."""

import itertools
import time
from statistics import median

import numpy as np

from benchmarks.harness import duration
from benchmarks.logs import FIRST_SEED
from tests import gym, peers
from tests.helpers import ask, stored

COLUMNS = ["System", "Rows", "T", "Trust region", "Prototype", "Tightest", "Ordered"]
COLUMNS += ["By coordinate, reward known", "Ordered", "Misses", "Time", "Prototype's"]
TASKS = {
    "MountainCar": gym.MOUNTAIN_CAR,
    "CartPole": gym.CART_POLE,
    "Pendulum": gym.PENDULUM,
    "Pendulum, own reward": gym.PENDULUM_OWN,
    "Acrobot": gym.ACROBOT,
}
STARTS, SEQUENCES, LOGS = 15, 8, 3
# Wide enough for every task. It only counts where an enclosure leaves the region.
RANGE = {"low": -20, "high": 3}


def trials(task, rng, horizon):
    """Starts from another log, each with distinct sequences that truly stay in the region."""
    count, found = len(task.controls), []
    for start in rng.permutation(task.log(rng, 2000)["observations"]).astype(float):
        drawn = dict.fromkeys(map(tuple, rng.integers(count, size=(40, horizon)).tolist()))
        runs = ((list(actions), *task.run(start, actions)) for actions in drawn)
        kept = [(actions, total) for actions, total, states in runs if task.stays(states)]
        if len(kept) >= min(SEQUENCES, count**horizon):
            found.append((start.tolist(), kept[:SEQUENCES]))
        if len(found) == STARTS:
            return found
    raise AssertionError("too few starts stay in the region")


class Tally:
    def __init__(self):
        self.widths, self.ordered, self.misses, self.seconds = [], [], 0, []

    def add(self, interval_of, start, runs, count):
        began = time.perf_counter()
        intervals = [interval_of(start, actions) for actions, _ in runs[:count]]
        self.seconds.append((time.perf_counter() - began) / len(intervals))
        truths = [total for _, total in runs]
        self.widths += [(high - low) / np.ptp(truths) for low, high in intervals]
        self.misses += sum(not a <= x <= b for x, (a, b) in zip(truths, intervals, strict=False))
        self.ordered += [
            a[0] > b[1] or b[0] > a[1] for a, b in itertools.combinations(intervals, 2)
        ]

    @property
    def width(self):
        return f"{median(self.widths):.2g}" if self.widths else ""

    @property
    def share(self):
        return f"{np.mean(self.ordered):.0%}"


def ways_to_bound(task, log):
    scale = log["observations"].std(axis=0).astype(float)
    shared = {"dataset": stored(log), "reward_range": RANGE, "upper": True}
    plain, informed = (shared | task.assumptions(scale, split) for split in (False, True))

    def by(path, request):
        def interval(start, actions):
            answer = ask(path, request, initial_state=start, actions=actions)
            return answer["lower_bound"], answer["upper_bound"]

        return interval

    x, y = log["observations"], log["next_observations"]
    kept = ((x >= task.low) & (x <= task.high)).all(axis=1) & ~log["terminals"]
    table = np.column_stack([x / scale, y / scale, log["rewards"]])[kept]
    rounding = 2.0**-22 * np.linalg.norm(np.abs(x / scale).max(axis=0))
    constants = [
        (slope, plain["curvature"].get(name), (1 + slope) * rounding)
        for name, slope in plain["lipschitz"].items()
    ]

    def prototype(start, actions):
        return peers.reweighted_curvature(
            table, log["actions"][kept], constants, start / scale, actions
        )

    ways = {
        "first": by("bounds/trust-region", plain),
        "tightest": by("bounds", plain),
        "informed": by("bounds", informed),
    }
    return ways if task.kinked_reward is not None else ways | {"prototype": prototype}


def measure(task, rows, horizons, seeds):
    names = ("first", "prototype", "tightest", "informed")
    tallies = {horizon: {name: Tally() for name in names} for horizon in horizons}
    for seed in seeds:
        rng = np.random.default_rng(seed)
        ways = ways_to_bound(task, task.log(rng, rows))
        for horizon in horizons:
            for (start, runs), name in itertools.product(trials(task, rng, horizon), ways):
                # The trust region is slow on these logs, and far behind.
                if name != "first" or seed == seeds[0]:
                    count = 1 if name == "first" else SEQUENCES
                    tallies[horizon][name].add(ways[name], start, runs, count)
    return tallies


def run(
    tasks=TASKS,
    sizes=(3000, 30_000),
    horizons=(2, 5, 10),
    seeds=range(FIRST_SEED, FIRST_SEED + LOGS),
):
    for (name, task), rows in itertools.product(tasks.items(), sizes):
        for horizon, tallies in measure(task, rows, horizons, seeds).items():
            first, prototype, tightest, informed = tallies.values()
            misses = first.misses + tightest.misses + informed.misses
            cells = [name, f"{rows:,}", horizon, first.width, prototype.width, tightest.width]
            cells += [tightest.share, informed.width, informed.share, misses]
            cells += [
                duration(median(t.seconds)) if t.seconds else "" for t in (tightest, prototype)
            ]
            print("|", " | ".join(map(str, cells)), "|", flush=True)
