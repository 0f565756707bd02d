"""The parts of the curvature tube's loop, each called on its own."""

import itertools

import numpy as np
import pytest

from cautio.assumptions.declared import Assumptions, Mode, OutputLimits
from cautio.data.sample import Sample
from cautio.numerics.deadlines import deadline_in
from cautio.reachability.curvature.enclosure import ball, carry, generated_support
from cautio.reachability.curvature.returns import (
    add_reward,
    carried_over,
    least_return,
    zero_return,
)
from cautio.reachability.curvature.tube import local_models
from cautio.reachability.system import System

TURN = np.array([[0.6, -0.8], [0.8, 0.6]])
NO_ERROR, NO_LIMIT = np.zeros(3), np.full(3, np.inf)


def test_turning_a_set_does_not_widen_it():
    state = ball(np.zeros(2), 1.0)
    for _ in range(20):
        state = carry(state, TURN, np.zeros(2), NO_ERROR, NO_LIMIT)
    assert generated_support(state, np.array([1.0, 0.0])) == pytest.approx(1.0, abs=1e-9)


def test_an_error_that_raises_one_reward_and_lowers_the_next_cancels():
    first, slope = ball(np.zeros(2), 1.0), np.array([1.0, 2.0])
    earned = zero_return(1, 2)
    add_reward(earned, first, 0, 1.0, 3.0, slope)
    assert least_return(earned, first, 0) == pytest.approx(3 - np.sqrt(5))
    second = carry(first, -np.eye(2), np.zeros(2), NO_ERROR, NO_LIMIT)
    earned = carried_over(earned, 2)
    add_reward(earned, second, 0, 1.0, 3.0, slope)
    assert 6 - 1e-9 < least_return(earned, second, 0) <= 6


def test_a_local_model_holds_on_the_whole_enclosure():
    def step(x):
        return np.sin(x) @ TURN.T

    x = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
    sample = Sample(np.column_stack([x, step(x), x[:, 0]]), np.zeros(2000, int), [0])
    limits = OutputLimits(1.0, curvature=1.0)
    system = System(sample, Assumptions({0: Mode(limits, limits)}))
    centre, radius = np.array([0.2, -0.3]), 0.05
    problem = system.blank.asking(centre, np.zeros(1, np.int64), deadline_in(1e6))
    model = local_models(
        problem, system.arrays, 0, ball(centre, radius), True, True, False
    ).successor
    assert model.error[-1] < radius / 5
    for offset in radius / np.sqrt(2) * np.array([*itertools.product([-1, 0, 1], repeat=2)]):
        gap = step(centre + offset) - model.centre - model.jacobian @ offset
        assert (np.abs(gap) <= model.error[:2]).all()
