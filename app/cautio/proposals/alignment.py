"""Notice an action or a reward that was written one row late."""

import numpy as np

from cautio.data.sample import Sample
from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.deadlines import Deadline
from cautio.proposals.probes import chained, deviations, require_time
from cautio.proposals.smooth import fits

_MUCH_BETTER = 10.0
_MOST_ROWS, _ROWS_FOR_EACH_DIMENSION = 2000, 5


def misalignment(whole: Sample, deadline: Deadline, has_inputs: bool = False) -> str | None:
    """What to tell the user, if a column is explained far better as part of the row before."""
    d, table = whole.dimension, whole.tree.table
    require_time(deadline)
    order, starts = chained(whole)
    middles = np.arange(len(order) - 1)
    middles = middles[~np.isin(middles, [starts, starts - 1], kind="table")]
    rows = order[middles[:, None] + np.arange(-1, 2)]
    rows = rows[~np.isin(rows[:, 2], whole.terminal)]
    before, own, after = rows[:: len(rows) // _MOST_ROWS + 1].T
    if len(own) == 0:
        return None
    states, errors = table[:, :d] / deviations(table[:, :d]), whole.column_errors

    def unexplained(outputs: Floats, by_states: Ints, by_actions: Ints) -> Floats:
        require_time(deadline)
        if has_inputs:
            inputs = whole.inputs.values[whole.rows[by_actions]]
            causes = np.hstack([states[by_states], inputs / deviations(inputs)])
            return _unexplained(causes, np.zeros_like(by_actions), outputs)
        return _unexplained(states[by_states], whole.codes_of(by_actions), outputs)

    successors = table[own, d:-1]
    usual, late, delayed = (unexplained(successors, own, by) for by in (own, after, before))
    # Under a periodic input, the next action can stand in for an earlier one that acts late.
    if (np.minimum(usual, delayed) > _MUCH_BETTER * (late + errors[d:-1])).any():
        return (
            "The next row's action explains a row's successor far better than its own does. If the "
            "action column holds the action that led into each row, upload the log again with "
            'shift={"<action column>": -1}, and shift the reward too if it is written that way. '
            "Otherwise the rows may run newest first."
        )
    rewards = table[after, -1:]
    usual, late = unexplained(rewards, after, after), unexplained(rewards, own, own)
    if (usual > _MUCH_BETTER * (late + errors[-1])).any():
        return (
            "A row's state and action explain the next row's reward far better than that row's own "
            "do. If the reward column holds the reward that was earned on the way into each row, "
            'upload the log again with shift={"<reward column>": -1}. Otherwise the rows may run '
            "newest first, or the state may lack the last action."
        )
    return None


def _unexplained(states: Floats, codes: Ints, outputs: Floats) -> Floats:
    """Each output's mean distance from a smooth function for each action. NaN with too few rows."""
    needed = _ROWS_FOR_EACH_DIMENSION * (states.shape[1] + 1)
    total, count = np.zeros(outputs.shape[1]), 0
    for code in np.flatnonzero(np.bincount(codes) >= needed):
        found = fits(states[codes == code], outputs[codes == code])
        total += np.min([fit.misfits.sum(axis=0) for fit in found], axis=0)
        count += int(np.sum(codes == code))
    return total / count if 2 * count > len(codes) else total + np.nan
