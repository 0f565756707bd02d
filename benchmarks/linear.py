"""Five states from 120 noisy rows, beside Py-Data-Driven-Reachability-Analysis if it is there."""

from functools import partial
from importlib.util import find_spec
from statistics import median

import numpy as np

import cautio
from benchmarks.doors import clocked
from benchmarks.harness import duration, row
from tests import control

COLUMNS = ["Tool", "Width ÷ true width at step 5", "Worst", "First question", "A later one"]


def _ours(arrays):
    """The first question has the audit in it."""
    log = cautio.read(arrays)
    (answer, first), (_, later) = (
        clocked(cautio.bound, log, **control.FIVE_STATE_QUESTION) for _ in "12"
    )
    return np.subtract(answer.steps[5].enclosure.high, answer.steps[5].enclosure.low), first, later


def _peers(order, arrays):
    np.infty = np.inf
    import pydatadrivenreachability as peer
    from pyzonotope import Zonotope, concatenate_zonotope

    noise = Zonotope(np.zeros(5), 0.005 * np.eye(5))

    def models():
        return peer.compute_LTI_matrix_zonotope(
            arrays["state"],
            arrays["next_state"],
            arrays["action"],
            concatenate_zonotope(noise, 120),
        )

    start, action = Zonotope(np.ones(5), 0.1 * np.eye(5)), Zonotope([10.0], np.zeros((1, 1)))
    found, first = clocked(models)
    sets, later = clocked(peer.LTI_reachability, found, start, action, noise, steps=5, order=order)
    return 2 * np.abs(sets[5].generators).sum(axis=1), first + later, later


def run():
    orders = (5, 50, 400) if find_spec("pydatadrivenreachability") else ()
    tools = {"Cautio": _ours} | {f"Peer, order {k}": partial(_peers, k) for k in orders}
    for name, tool in tools.items():
        tool(control.five_state_log(99))
        widths, *times = zip(
            *(tool(control.five_state_log(seed)) for seed in range(10)), strict=True
        )
        ratios = np.array(widths) / control.five_state_widths()
        usual = np.median(ratios, axis=0)
        row(
            name,
            f"{usual.min():.2f} to {usual.max():.2f}",
            f"{ratios.max():.2f}",
            *(duration(median(t)) for t in times),
        )
