"""Independent values: the definitions written out plainly, and given to general solvers.

Nothing here imports Cautio. The tests compare values with these, and the benchmarks times.
"""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from pyscipopt import Model, quicksum
from scipy.optimize import linprog
from scipy.spatial.distance import cdist, pdist


@dataclass
class Case:
    table: np.ndarray
    labels: np.ndarray
    l_f: float
    l_r: float
    start: np.ndarray
    actions: list
    discount: float = 1.0
    noise: float = 0.0

    def data(self, t):
        rows, d = self.table[self.labels == self.actions[t]], len(self.start)
        return rows[:, :d], rows[:, d:-1], rows[:, -1]

    def first_reward(self):
        x, _, r = self.data(0)
        return (r - self.l_r * np.linalg.norm(x - self.start, axis=1)).max() - self.noise


def cgrl(case):
    horizon, gamma = len(case.actions), case.discount
    value, y = np.zeros(1), np.array([case.start])
    for t in range(horizon):
        q = case.l_r * sum(gamma**s * case.l_f ** (s - t) for s in range(t, horizon))
        x, successors, r = case.data(t)
        matrix = cdist(y, x)
        matrix *= -q
        matrix += value[:, None]
        value = matrix.max(axis=0) + gamma**t * (r - case.noise) - q * case.noise * (t > 0)
        y = successors
    return value.max()


def trust_region(case):
    total, radii, y = 0.0, np.zeros(1), np.array([case.start])
    for t in range(len(case.actions)):
        x, successors, r = case.data(t)
        matrix = cdist(y, x)
        matrix += radii[:, None]
        reach = matrix.min(axis=0)
        total += case.discount**t * (r - case.noise - case.l_r * reach).max()
        radii, y = case.l_f * reach + case.noise, successors
    return total


def audit(table, labels, l_f, l_r):
    """The most by which a pair breaks the dynamics' constant, and the reward's."""
    d, worst = table.shape[1] // 2, np.full(2, -np.inf)
    for action in np.unique(labels):
        rows = table[labels == action]
        apart = pdist(rows[:, :d])
        excess = pdist(rows[:, d:-1]) - l_f * apart, pdist(rows[:, -1:]) - l_r * apart
        worst = np.maximum(worst, [e.max(initial=-np.inf) for e in excess])
    return worst


def corollary_4(case, solver="CLARABEL", **options):
    """Definition 7 with equations (14) and (15) as the paper prints them."""
    (x0, y0, _), (x1, _, r1) = case.data(0), case.data(1)
    lam, mu = cp.Variable(len(x0), nonneg=True), cp.Variable(len(x1), nonneg=True)
    big_l, big_m, l2 = cp.sum(lam), cp.sum(mu), case.l_r**2
    objective = (
        -cp.quad_over_lin(l2 * x1.T @ mu - y0.T @ lam, big_l - l2 * big_m)
        - cp.quad_over_lin(1 - 2 * r1 @ mu, 4 * big_m)
        + lam @ ((y0**2).sum(axis=1) - case.l_f**2 * ((x0 - case.start) ** 2).sum(axis=1))
        + mu @ (r1**2 - l2 * (x1**2).sum(axis=1))
    )
    return case.first_reward() + cp.Problem(cp.Maximize(objective)).solve(solver=solver, **options)


def joint_relaxation(case, solver="CLARABEL"):
    """The relaxation at any horizon over all rows, with linear rows where there is no noise."""
    horizon, d = len(case.actions), len(case.start)
    x, s = cp.Variable((horizon, d)), cp.Variable(horizon)
    r, q = cp.Variable(horizon), cp.Variable(horizon)
    rules = [r[0] == case.first_reward()]

    def squares(t, points):
        if t == 0:
            return ((points - case.start) ** 2).sum(axis=1)
        return s[t] - 2 * points @ x[t] + (points**2).sum(axis=1)

    for t in range(horizon):
        states, successors, rewards = case.data(t)
        here = squares(t, states)
        if t > 0:
            rules.append(cp.sum_squares(x[t]) <= s[t])
            if case.noise:
                rules.append(r[t] >= rewards - case.noise - case.l_r * cp.sqrt(here))
            else:
                rules.append(cp.square(r[t]) <= q[t])
                rules.append(q[t] - 2 * rewards * r[t] + rewards**2 <= case.l_r**2 * here)
        if t + 1 < horizon:
            radii = case.l_f**2 * here
            if case.noise:
                radii = radii + 2 * case.l_f * case.noise * cp.sqrt(here) + case.noise**2
            rules.append(squares(t + 1, successors) <= radii)
    objective = cp.Minimize(case.discount ** np.arange(horizon) @ r)
    return cp.Problem(objective, rules).solve(solver=solver)


def scip(case, seconds=60.0, feasibility=1e-8):
    """The paper's problem P_T, without noise. Returns SCIP's lower and upper values."""
    horizon, d = len(case.actions), len(case.start)
    model = Model()
    model.hideOutput()
    model.setParams({"limits/time": seconds, "limits/absgap": 1e-6})
    model.setParam("numerics/feastol", feasibility)
    xs, rs = [list(case.start)], [case.first_reward()]
    centre, radius = case.start, 0.0
    for t in range(1, horizon):
        states, successors, _ = case.data(t - 1)
        reach = np.linalg.norm(states - centre, axis=1) + radius
        centre, radius = successors[reach.argmin()], case.l_f * reach.min()
        xs.append([model.addVar(lb=c - radius, ub=c + radius) for c in centre])
        rs.append(model.addVar(lb=None))

    def squared(a, b):
        return quicksum((a[i] - b[i]) * (a[i] - b[i]) for i in range(d))

    for t in range(horizon):
        for state, successor, reward in zip(*case.data(t), strict=True):
            if t > 0:
                model.addCons((rs[t] - reward) ** 2 <= case.l_r**2 * squared(xs[t], state))
            if t + 1 < horizon:
                model.addCons(squared(xs[t + 1], successor) <= case.l_f**2 * squared(xs[t], state))
        for other in range(t):
            if case.actions[other] == case.actions[t]:
                apart = squared(xs[t], xs[other])
                model.addCons((rs[t] - rs[other]) ** 2 <= case.l_r**2 * apart)
                if t + 1 < horizon:
                    model.addCons(squared(xs[t + 1], xs[other + 1]) <= case.l_f**2 * apart)
    model.setObjective(quicksum(case.discount**t * rs[t] for t in range(horizon)))
    model.optimize()
    return model.getDualbound(), model.getPrimalbound()


def worst_breach(case, states, rewards):
    """The most by which a trajectory breaks any rule of the paper's problem."""
    states, worst = np.array(states), [np.abs(np.array(states[0]) - case.start).max()]
    for t, state in enumerate(states):
        x, y, r = case.data(t)
        apart = np.linalg.norm(x - state, axis=1)
        worst.append((np.abs(rewards[t] - r) - case.l_r * apart - case.noise).max())
        if t + 1 < len(states):
            misses = np.linalg.norm(y - states[t + 1], axis=1)
            worst.append((misses - case.l_f * apart - case.noise).max())
        for other in range(t):
            if case.actions[other] == case.actions[t]:
                apart = np.linalg.norm(state - states[other])
                worst.append(abs(rewards[t] - rewards[other]) - case.l_r * apart)
                if t + 1 < len(states):
                    worst.append(
                        np.linalg.norm(states[t + 1] - states[other + 1]) - case.l_f * apart
                    )
    return max(worst)


def reweighted_curvature(table, labels, constants, start, actions):
    """The second-order interval as a plain prototype finds it, for scaled states.

    The weights come from six rounds of reweighted least squares over 6(d + 1) neighbours, and the
    state's error grows by L_f at each step. `constants` is (L, K, ε) for dynamics and reward.
    """
    d, z, radius, middle, half = len(start), np.array(start), 0.0, 0.0, 0.0
    for action in actions:
        rows = table[labels == action]
        near = rows[np.argpartition(((rows[:, :d] - z) ** 2).sum(axis=1), 6 * d + 6)[: 6 * d + 6]]
        offsets = near[:, :d] - z
        squares, weights = (offsets**2).sum(axis=1) + 1e-12, np.ones(len(near))
        design, target = np.vstack([np.ones(len(near)), offsets.T]), np.eye(d + 1)[0]
        for _ in range(6):
            freedom = (np.abs(weights) + 1e-9) / squares
            weights = freedom * (design.T @ np.linalg.lstsq(design * freedom @ design.T, target)[0])
        weights /= weights.sum()
        sizes = np.linalg.norm(weights @ offsets), abs(weights) @ squares / 2, abs(weights).sum()
        middle += weights @ near[:, -1]
        half += constants[1][0] * radius + np.dot(constants[1], sizes)
        z, radius = weights @ near[:, d:-1], constants[0][0] * radius + np.dot(constants[0], sizes)
    return middle - half, middle + half


def optimal_blends(case, curvature):
    """The second-order lower bound with the best weights, by one HiGHS program for each step."""
    d, z, radius, total = len(case.start), case.start, 0.0, 0.0
    for t in range(len(case.actions)):
        x, y, r = case.data(t)
        near = np.argsort(((x - z) ** 2).sum(axis=1))[: 48 * (d + 1)]
        offsets = x[near] - z
        squares, design = (offsets**2).sum(axis=1), np.vstack([np.ones(len(near)), offsets.T])
        both = np.hstack([design, -design])
        parts = linprog(np.tile(squares, 2), A_eq=both, b_eq=np.eye(d + 1)[0]).x
        weights = parts[: len(near)] - parts[len(near) :]
        spread = np.abs(weights) @ squares / 2
        total += weights @ r[near] - case.l_r * radius - curvature["reward"] * spread
        z, radius = weights @ y[near], case.l_f * radius + curvature["dynamics"] * spread
    return total
