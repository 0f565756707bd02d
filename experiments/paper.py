"""Section 6 of Fonteneau, Ernst, Boigelot and Louveaux (JFPDA 2012), through the API.

It draws docs/figures/paper-*.svg and prints the figures behind docs/paper.md. It starts its own
server unless CAUTIO_URL names one.
"""

import os
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from cautio.client import Client
from experiments.figures import save
from tests.helpers import ROOT, running_server
from tests.systems import PAPER_START, paper, paper_grid

SIZES, SAMPLES = range(1, 16), 100
SYSTEM = paper()
OPTIMUM = SYSTEM.true_return(PAPER_START, [1, 1])
# By method: its name, colour and marker.
METHODS = {
    "cgrl": ("CGRL", "#666666", "s"),
    "trust-region": ("Trust region", "#e69f00", "^"),
    "lagrangian": ("Lagrangian", "#0072b2", "o"),
    "exact": ("Exact", "#009e73", "."),
}


def outcomes(cautio, table, labels):
    """For each method, its highest bound and the true return of the sequence that has it."""
    # The paper's actions are 0 and 0.1.
    request = SYSTEM.request(table, labels / 10, PAPER_START)
    rows = request.pop("transitions")
    answers = (cautio.best_sequence(rows, **request, method=method, top=1) for method in METHODS)
    return [
        (a["lower_bound"], SYSTEM.true_return(PAPER_START, np.multiply(a["actions"], 10)))
        for a in answers
    ]


def uniform_sample(rng, size):
    """2·size² draws from [0, 1]² × U. An action may get none, and is then never chosen."""
    states, labels = rng.random((2 * size**2, 2)), rng.integers(2, size=2 * size**2)
    successors = SYSTEM.dynamics(states, labels[:, None])
    return np.column_stack([states, successors, SYSTEM.reward(states, labels)]), labels


def measure(cautio, sizes=SIZES, samples=SAMPLES):
    """Size × method × (bound, return) on the grids, and the same with a second axis of samples."""
    rng = np.random.default_rng(0)
    grids = [outcomes(cautio, *paper_grid(size)) for size in sizes]
    drawn = [
        [outcomes(cautio, *uniform_sample(rng, size)) for _ in range(samples)] for size in sizes
    ]
    return np.array(grids), np.array(drawn)


def draw(path, title, label, sizes, values):
    figure = Figure(figsize=(5.4, 3.6), layout="constrained")
    axes, cardinals = figure.subplots(), [2 * size**2 for size in sizes]
    axes.axhline(OPTIMUM, color="black", linewidth=0.8, linestyle=":", label="Best true return")
    # Curves that coincide stay visible, as each is thinner than the one below it.
    for position, (name, colour, marker) in enumerate(METHODS.values()):
        style = {"linewidth": 3 - 0.7 * position, "markersize": 8 - 1.4 * position}
        axes.plot(cardinals, values[:, position], color=colour, marker=marker, label=name, **style)
    axes.set(title=title, xlabel="Transitions", ylabel=label, xscale="log")
    axes.set_xticks([2, 8, 18, 50, 128, 450], labels=["2", "8", "18", "50", "128", "450"])
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    save(figure, path)


def draw_all(folder, grids, drawn, sizes=SIZES, suffix="svg"):
    means = drawn.mean(axis=1)
    for number, (title, label, values) in enumerate(
        [
            ("Grids", "Highest bound", grids[..., 0]),
            ("Grids", "Return of the chosen sequence", grids[..., 1]),
            ("Random samples", "Mean highest bound", means[..., 0]),
            ("Random samples", "Mean return of the chosen sequence", means[..., 1]),
        ],
        start=1,
    ):
        draw(
            folder / f"paper-{number}.{suffix}",
            f"Figure {number}: {title.lower()}",
            label,
            sizes,
            values,
        )


def findings(grids, drawn):
    bounds = np.concatenate([grids[..., 0], drawn[..., 0].reshape(-1, len(METHODS))])
    gaps, losses = OPTIMUM - drawn[..., 0], OPTIMUM - drawn[..., 1]
    lead = (losses[..., 1] - losses[..., 2]).ravel()
    return {
        "samples": len(bounds),
        "out of order by more than 1e-6": int((np.diff(bounds) < -1e-6).any(axis=1).sum()),
        "bounds above the true return": int(
            (grids[..., 0] > grids[..., 1]).sum() + (drawn[..., 0] > drawn[..., 1]).sum()
        ),
        "sizes of grid on which the returns differ": (
            2 * (np.flatnonzero(np.ptp(grids[..., 1], axis=1) > 1e-9) + 1) ** 2
        ).tolist(),
        "gap to the optimum on the largest grid, by method": (OPTIMUM - grids[-1, :, 0])
        .round(4)
        .tolist(),
        "mean gap on random samples, by method": gaps.mean(axis=(0, 1)).round(4).tolist(),
        "the same at the largest size": gaps[-1].mean(axis=0).round(4).tolist(),
        "mean loss of return, by method": losses.mean(axis=(0, 1)).round(4).tolist(),
        "largest size with any loss, by method": [
            int(2 * (np.flatnonzero(np.r_[True, lost])[-1]) ** 2)
            for lost in (losses > 1e-9).any(axis=1).T
        ],
        "Lagrangian's choice better, and worse, than the trust region's": [
            int((lead > 1e-9).sum()),
            int((lead < -1e-9).sum()),
        ],
        "samples where exact is above the Lagrangian by 1e-5": int(
            (bounds[:, 3] - bounds[:, 2] > 1e-5).sum()
        ),
    }


def main(folder=ROOT / "docs/figures"):
    with ExitStack() as stack:
        url = os.environ.get("CAUTIO_URL") or str(stack.enter_context(running_server()).base_url)
        grids, drawn = measure(stack.enter_context(Client(url)))
    Path(folder).mkdir(exist_ok=True)
    draw_all(folder, grids, drawn)
    for name, value in findings(grids, drawn).items():
        print(f"{name}: {value}")


if __name__ == "__main__":
    main()
