"""How far from its logged states an action can be trusted: about as far as they are apart."""

import math

import numpy as np
from scipy.spatial import KDTree

from cautio.assumptions.declared import Action
from cautio.audit.curvature import rows_of
from cautio.data.sample import Sample
from cautio.numerics.arrays import Floats, Ints
from cautio.proposals.geometry import Geometry, geometry_of
from cautio.proposals.probes import deviations

# A ball of the proposed radius holds this many other rows around the median row. Evenly spread rows
# then leave few gaps, and the sparse parts of a log cannot stretch the radius for its dense ones.
_NEIGHBOURS = 6
# A noisy enclosure lies over many gaps and needs them all closed. So the wider gaps count too, as
# far as one step's noise, or this many standard deviations, would carry a state across them.
_WIDER_GAPS, _FINE = 0.95, 0.01
# Finer gaps than those of this many rows would take too many cells to cover a noisy enclosure.
_MOST_ROWS, _MOST_PROBES = 4000, 500
# The log shows slopes and curvatures across a thin band only for about the band's own width, which
# is this many of its standard deviations.
_BAND_WIDTH, _BAND_ROWS_FOR_EACH_DIMENSION = 5.0, 8
# In standard deviations: a larger ball would reach the corners of a sparse log, and a smaller one
# would not hold an enclosure on a band that has no width.
_LARGEST, _ON_BAND = 1.0, 1e-6
# A scale that shrinks a coordinate must not let the ball reach much further along it.
_MOST_STRETCH = 1.25
# The share of held-out rows that must be within reach, and the most that reach is in deviations.
_HELD_OUT_GAPS, _FURTHEST = 0.99, 1.5
# Scattered rows are as far from held-out ones as from each other, and this is more than chance.
_SLOW_RUNS = 1.3


def max_distances(sample: Sample, noise: float, is_sparse: bool = False) -> dict[Action, float]:
    """For each action. They and `noise`, one step's, are in the sample's scaled units.

    Where the log `is_sparse`, only the limits that do not come from its spacing apply.
    """
    d, table = sample.dimension, sample.tree.table
    some = sample.as_logged(list(range(0, len(table), math.ceil(len(table) / _MOST_ROWS))))
    geometry, units = geometry_of(some[:, :d], some[:, d:-1]), np.array(deviations(table[:, :d]))
    stretch = min(
        _MOST_STRETCH * units[geometry.free].min(initial=math.inf),
        math.exp(np.log(units[geometry.free]).mean()) if geometry.free else math.inf,
    )
    # No row speaks for another level than its own.
    to_level = min(
        (np.diff(np.unique(table[:, i])).min(initial=math.inf) for i in geometry.levels),
        default=math.inf,
    )
    found = {}
    for action, code in sample.codes.items():
        rows = rows_of(sample, code)
        states = table[rows[:: math.ceil(len(rows) / _MOST_ROWS)], :d] / units
        gap = (
            stretch * _gap(states, geometry, noise / stretch, is_sparse)
            if geometry.free
            else _LARGEST
        )
        # Rounded states leave gaps of one digit, however many they are.
        found[action] = float(f"{max(min(gap, 0.5 * to_level), 1.5 * sample.state.error):.3g}")
    return found


def sparsest(sample: Sample, held_out: Ints, actions: list[Action]) -> float:
    """How far a row may reach where the log is sparse: as far as held-out rows are from it."""
    d, table = sample.dimension, sample.tree.table
    usual, found = math.exp(np.log(deviations(table[:, :d])).mean()), []
    dense, is_held_out = max_distances(sample, 0.0), np.isin(sample.rows, held_out)
    banded = max_distances(sample, 0.0, is_sparse=True)
    some = table[:: len(table) // _MOST_ROWS + 1]
    # No row speaks for another level than its own.
    if geometry_of(some[:, :d], some[:, d:-1]).levels:
        return 0.0
    for action in actions:
        rows = rows_of(sample, sample.codes[action])
        rows = rows[:: math.ceil(len(rows) / _MOST_ROWS)]
        new, old = (table[rows[is_held_out[rows] == own], :d] for own in (True, False))
        if len(new) == 0 or len(old) < 2:
            return 0.0
        to_runs, to_rows = KDTree(old).query(new)[0], np.median(_nearest(old, 2)[0][:, 1])
        apart = np.median(to_runs) / to_rows if to_rows else 0.0
        # Slow runs look like thin bands, and can be much further apart than their rows.
        between_runs = dense[action] * apart**2 if apart > _SLOW_RUNS else 0.0
        reach = min(max(banded[action], between_runs), np.quantile(to_runs, _HELD_OUT_GAPS))
        found.append(min(reach, _FURTHEST * usual))
    return float(f"{min(found):.3g}")


def _gap(states: Floats, geometry: Geometry, noise: float, is_sparse: bool) -> float:
    """All lengths are in standard deviations."""
    k, distinct = len(geometry.free) - len(geometry.circles), np.unique(states, axis=0)
    # Repeats count here: a place that was never visited among them is a hole, not a gap.
    usual = np.median(_nearest(states, _NEIGHBOURS + 1)[0][:, -1])
    wider = np.quantile(_nearest(distinct, _NEIGHBOURS + 1)[0][:, -1], _WIDER_GAPS)
    gap = min(max(usual, min(wider, max(noise, _FINE)), _LARGEST * is_sparse), _LARGEST)
    if k == 1:
        return float(gap)
    around = distinct[_nearest(distinct, _BAND_ROWS_FOR_EACH_DIMENSION * (k + 1))[1]]
    offsets = (around - around.mean(axis=1, keepdims=True))[:, :, geometry.free]
    spreads = np.linalg.eigvalsh(offsets.transpose(0, 2, 1) @ offsets / around.shape[1])
    thickness = math.sqrt(max(np.median(spreads[:, -k]), 0.0))
    return float(min(gap, max(_BAND_WIDTH * thickness, _ON_BAND)))


def _nearest(states: Floats, count: int) -> tuple[Floats, Ints]:
    """Of some of the states. Each is its own nearest."""
    probes = states[:: math.ceil(len(states) / _MOST_PROBES)]
    distances, rows = KDTree(states).query(probes, range(1, min(count, len(states)) + 1))
    return np.asarray(distances), np.asarray(rows, np.int64)
