"""Figures for the docs, whose files change only when their content does."""

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

_STYLES = ("#0072b2", "o"), ("#e69f00", "^"), ("#009e73", "s"), ("#666666", "D")


def save(figure, path):
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "cautio"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def compare(path, panels, across, ticks, is_curve=True):
    """`panels` is by title, method, tick and seed. It shows medians and quartiles."""
    figure = Figure(figsize=(4.4 * len(panels), 3.3), layout="constrained")
    for axes, (title, methods) in zip(
        np.atleast_1d(figure.subplots(1, len(panels))), panels.items(), strict=True
    ):
        print(
            f"\n{title}, by {across.lower()}: median (mean)\n\n| | {' | '.join(map(str, ticks))} |"
        )
        for i, ((name, values), (colour, marker)) in enumerate(
            zip(methods.items(), _STYLES, strict=False)
        ):
            low, middle, high = np.quantile(values, [0.25, 0.5, 0.75], axis=1)
            places = np.arange(len(ticks)) + 0.1 * (i - (len(methods) - 1) / 2)
            axes.errorbar(
                places,
                middle,
                [middle - low, high - middle],
                color=colour,
                marker=marker,
                label=name,
                linestyle="-" if is_curve else "",
            )
            print(
                f"| {name} |",
                *(
                    f"{a:.3g} ({b:.3g}) |"
                    for a, b in zip(middle, np.mean(values, axis=1), strict=True)
                ),
                flush=True,
            )
        axes.set(title=title, xlabel=across, xticks=range(len(ticks)), xticklabels=ticks)
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    save(figure, path)
