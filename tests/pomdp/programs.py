"""The linear programs of apprenticeship, written plainly for CVXPY."""

import cvxpy as cp
import numpy as np
from scipy import sparse


def softest_error(source, target):
    """Between two dense models, with rewards as a share of their range."""
    weights, error = cp.Variable((len(source.start), len(target.start)), nonneg=True), cp.Variable()
    unit = np.ptp(np.hstack([source.rewards, target.rewards]))
    misses = [
        ours @ weights - weights @ theirs
        for ours, theirs in zip(source.moves, target.moves, strict=True)
    ]
    misses.append((source.rewards.T - weights @ target.rewards.T) / unit)
    return cp.Problem(
        cp.Minimize(error),
        [cp.sum(weights, axis=1) == 1, *(cp.abs(miss) <= error for miss in misses)],
    ).solve()


def greatest_lead(domain, targets):
    """The most by which one policy can lead these expectations in every feature."""
    visits, lead = cp.Variable(domain.moves.shape[0], nonneg=True), cp.Variable()
    by_state = sparse.hstack([sparse.eye_array(domain.size)] * domain.actions)
    flow = (by_state - domain.discount * domain.moves.T) @ visits == domain.start
    return cp.Problem(
        cp.Maximize(lead),
        [flow, sparse.csr_array(domain.features) @ by_state @ visits - targets >= lead],
    ).solve()
