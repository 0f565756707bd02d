"""How often a pasted proposal answers, and how often falsely, on simulated systems."""

import itertools
import zlib
from statistics import median

import numpy as np

from benchmarks.harness import row
from tests.plants import EXPLORING, FRESH, TUNING, user_path

COLUMNS = [
    "Logs",
    "With a proposal",
    "Questions",
    "False",
    "Answered",
    "From inside the data",
    "The same, five steps",
    "As logged, five steps",
    "Median width ÷ spread",
    "90th percentile",
]
ROWS = (200, 800, 3000)
_STARTS_FOR_EACH_PLACE = 10
# Seeds 0 to 2 were used in tuning.
_SEED = 3


def run():
    for title, plants in (("Tuning systems", TUNING), ("Fresh systems", FRESH)):
        results = {}
        for plant, logging, rows in itertools.product(plants, EXPLORING, ROWS):
            rng = np.random.default_rng(
                [_SEED, zlib.crc32(f"{plant.name}{logging}".encode()), rows]
            )
            results[plant.name, logging, rows] = user_path(
                plant, rng, rows, logging, _STARTS_FOR_EACH_PLACE
            )
        _report(title, results.values())
        for label in (*EXPLORING, *ROWS, *(plant.name for plant in plants)):
            _report(f"· {label}", [found for key, found in results.items() if label in key])


def _report(title, results):
    outcomes = [outcome for _, found in results for outcome in found]
    inside = [outcome for outcome in outcomes if outcome.place == "inside"]
    widths = [outcome.width for outcome in outcomes if outcome.width is not None]
    row(
        title,
        f"{sum(bool(found['proposal']) for found, _ in results)} of {len(results)}",
        f"{len(outcomes):,}",
        sum(outcome.is_false for outcome in outcomes),
        _answered(outcomes),
        _answered(inside),
        _answered([outcome for outcome in inside if outcome.horizon == 5]),
        _answered([outcome for outcome in inside if outcome.is_as_logged and outcome.horizon > 1]),
        *((f"{median(widths):.2g}", f"{np.quantile(widths, 0.9):.2g}") if widths else ("", "")),
    )


def _answered(outcomes):
    return f"{np.mean([outcome.is_answered for outcome in outcomes]):.0%}" if outcomes else ""
