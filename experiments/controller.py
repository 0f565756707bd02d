"""The picture of the controller guide, from that guide's own code."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parents[1] / "docs"


def main() -> None:
    guide, names = (DOCS / "guide-controller.md").read_text(encoding="utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)[:3]), names)
    steps, env = names["answer"]["steps"][:60], names["env"].unwrapped
    tube = np.array(
        [
            [own["enclosure"][side] + own["inputs"][side] for side in ("low", "high")]
            for own in steps
        ]
    )
    plt.rcParams |= {
        "svg.fonttype": "none",
        "svg.hashsalt": "cautio",
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    figure, panels = plt.subplots(1, 3, figsize=(10, 2.8), layout="constrained")
    for i, (panel, name) in enumerate(zip(panels, ("Angle", "Speed", "Torque"), strict=True)):
        panel.fill_between(
            range(len(steps)),
            *tube[:, :, i].T,
            color="#0b5cad",
            alpha=0.25,
            lw=0,
            label="Proved from the log",
        )
        panel.set(title=name, xlabel="Step")
    for k, start in enumerate(
        [(0.2, 0.2), (0.2, -0.2), (-0.2, 0.2), (-0.2, -0.2), (0.1, 0.0), (-0.05, 0.1)]
    ):
        env.state, run = np.array(start), []
        for _ in steps:
            run.append([*env.state, 2 * np.tanh(env.state @ [-5, -1])])
            env.step(run[-1][2:])
        for panel, values in zip(panels, np.transpose(run), strict=True):
            panel.plot(values, color="#0b5cad", lw=0.7, label=None if k else "True runs")
    for sign in (-1, 1):
        panels[0].plot(
            [0, 40, 40, 59],
            sign * np.array([0.25, 0.25, 0.01, 0.01]),
            "--",
            color="#b3261e",
            lw=1,
            label="Limits" if sign > 0 else None,
        )
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    figure.savefig(DOCS / "figures" / "controller.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
