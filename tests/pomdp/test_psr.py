"""Predictive state representations and their compression."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog

from cautio.errors import ImpossibleHistoryError, InvalidInputError
from cautio.numerics.deadlines import deadline_in
from cautio.pomdp.compression import minimax
from tests.helpers import ask, refusal, shared_file, stored_model
from tests.pomdp.domains import grid
from tests.pomdp.models import Dense, policy_value, random_model

# The matrix of the talk that introduced this compression (Boularias, 2010), by its first four
# tests.
OUTCOMES = np.array(
    [
        [0.2, 0.5, 1, 0],
        [0.5, 0.8, 0.3, 0.7],
        [0.5, 0.9, 0.1, 0.3],
        [1, 0, 1, 0.2],
        [0.5, 0.3, 0.8, 0.9],
        [0.9, 0.6, 0.7, 0.3],
        [0.9, 0.9, 0.5, 0],
    ]
)


def public(name):
    return stored_model(shared_file(f"models/{name}").read_text())


def steps(pairs):
    return [{"action": int(a), "observation": int(o)} for a, o in pairs]


def with_twins(model):
    """Each state gets a twin that differs only in its reward, which no test can see."""
    rewards = np.hstack([model.rewards, model.rewards + 1])
    return Dense(
        np.tile(model.moves, (1, 2, 2)) / 2,
        np.tile(model.signals, (1, 2, 1)),
        rewards,
        np.tile(model.start, 2) / 2,
        model.actions,
        model.observations,
    )


@pytest.mark.parametrize("seed", range(30))
def test_the_dimension_is_the_rank_of_all_tests_and_the_operators_predict_them(seed):
    model = with_twins(random_model(seed, states=1 + seed % 4))
    path, operators = (
        stored_model(model.fields()),
        model.operators.reshape(-1, *model.moves.shape[1:]),
    )
    for with_rewards in (False, True):
        found = ask(f"{path}/psr", with_rewards=with_rewards)
        vectors = np.vstack(
            [
                np.ones(len(model.start)),
                *(model.rewards / np.abs(model.rewards).max() if with_rewards else ()),
            ]
        )
        for _ in range(4):
            vectors = np.vstack(
                [
                    vectors,
                    np.einsum("lst,vt->lvs", operators, vectors).reshape(-1, len(model.start)),
                ]
            )
        rank = np.linalg.matrix_rank(vectors, 1e-11)
        assert (
            found["dimension_with_rewards" if with_rewards else "dimension"]
            == len(found["core_tests"])
            == rank
        )
        assert found["carries_rewards"] == with_rewards
        state, belief, rng = np.array(found["start"]), model.start, np.random.default_rng(seed)
        history = []
        for _ in range(8):
            a = rng.integers(model.actions[0])
            chances = (belief @ model.operators[a]).sum(axis=1)
            assert state @ np.array(found["operators"][a]) @ found["normaliser"] == pytest.approx(
                chances, abs=1e-9
            )
            o = rng.choice(len(chances), p=chances / chances.sum())
            state, belief = (
                state @ found["operators"][a][o] / chances[o],
                belief @ model.operators[a, o] / chances[o],
            )
            history.append((a, o))
        tests = [test for test in found["core_tests"] if "reward_of" not in test]
        predicted = ask(
            f"{path}/predict",
            history=steps(history),
            tests=[test["steps"] for test in tests],
            with_rewards=with_rewards,
        )
        assert predicted["belief"] == pytest.approx(belief, abs=1e-12)
        assert predicted["probabilities"] == pytest.approx(
            [state @ test["weights"] for test in tests], abs=1e-9
        )
        assert predicted["core_tests"] == pytest.approx(
            [state @ test["weights"] for test in found["core_tests"]], rel=1e-7, abs=1e-9
        )
    assert np.array(found["rewards"]) @ state == pytest.approx(
        model.rewards @ belief, rel=1e-7, abs=1e-9
    )


@pytest.mark.parametrize(
    ("name", "plain", "rewarded"),
    [
        ("tiger.95", 2, 2),
        ("paint.95", 2, 4),
        ("4x3.95", 10, 11),
        ("4x4.95", 16, 16),
        ("cheese.95", 11, 11),
        ("network", 7, 7),
        ("shuttle.95", 7, 7),
        ("hallway", 57, 57),
        ("hallway2", 89, 89),
        ("loadunload", 5, 9),
    ],
)
def test_public_models_have_their_known_dimensions(name, plain, rewarded):
    found = ask(f"{public(f'{name}.POMDP')}/psr")
    assert (found["dimension"], found["dimension_with_rewards"]) == (plain, rewarded)


def test_float_reset_and_a_walled_grid_have_their_known_dimensions():
    floating = 0.5 * (np.eye(5, k=1) + np.eye(5, k=-1) + np.diag([1, 0, 0, 0, 1]))
    # The observation depends on the state that was left, so a sixth state remembers it.
    moves = np.zeros((2, 6, 6))
    moves[0, :5, :5], moves[0, 5, :5], moves[1, 1:5, 0], moves[1, [0, 5], 5] = (
        floating,
        floating[0],
        1,
        1,
    )
    signals = np.tile(np.eye(2)[[0, 0, 0, 0, 0, 1]], (2, 1, 1))
    model = stored_model(Dense(moves, signals, np.zeros((2, 6)), np.eye(6)[0], [2], [2]).fields())
    assert ask(f"{model}/psr")["dimension"] == 5

    moves = np.zeros((4, 18, 18))
    for (a, (dx, dy)), x, y in product(
        enumerate([(0, 1), (0, -1), (1, 0), (-1, 0)]), range(3), range(3)
    ):
        is_free = 0 <= x + dx < 3 and 0 <= y + dy < 3
        moves[
            a, [3 * x + y, 9 + 3 * x + y], 3 * (x + dx) + y + dy if is_free else 9 + 3 * x + y
        ] = 1
    grid = Dense(
        moves,
        np.tile(np.eye(2).repeat(9, axis=0), (4, 1, 1)),
        np.zeros((4, 18)),
        np.eye(18)[0],
        [4],
        [2],
    )
    assert ask(f"{stored_model(grid.fields())}/psr")["dimension"] == 9


def test_an_unknown_name_or_an_impossible_observation_is_named_by_its_step():
    path = stored_model(
        "states: 2\nactions: stay\nobservations: 2\nT: stay identity\nO: stay identity"
    )
    history = [{"action": "stay", "observation": o} for o in (0, 0, 1)]
    assert refusal(ImpossibleHistoryError, f"{path}/predict", history=history).facts["step"] == 2
    assert ask(f"{path}/predict", tests=[history, history[:2]])["probabilities"] == [0, 0.5]
    assert (
        refusal(
            InvalidInputError, f"{path}/predict", tests=[[{"action": "go", "observation": 0}]]
        ).facts["field"]
        == "tests[0][0].action"
    )


def test_the_linear_program_reaches_the_least_largest_error():
    weights = minimax(OUTCOMES[:, :3], OUTCOMES[:, 3:], deadline_in(60))
    assert np.abs(OUTCOMES[:, :3] @ weights - OUTCOMES[:, 3:]).max() == pytest.approx(
        0.451382, abs=1e-6
    )
    rng = np.random.default_rng(0)
    basis, targets = rng.random((12, 4)), rng.random((12, 30))
    rules = np.block([[basis, -np.ones((12, 1))], [-basis, -np.ones((12, 1))]])
    least = max(
        linprog(np.eye(5)[4], rules, np.r_[y, -y], bounds=(None, None)).fun for y in targets.T
    )
    assert np.abs(
        basis @ minimax(basis, targets, deadline_in(60)) - targets
    ).max() == pytest.approx(least, rel=1e-5)


@pytest.mark.parametrize("fit", ["belief", "linear-program"])
@pytest.mark.parametrize("seed", range(6))
def test_a_compressed_policy_is_measured_in_the_true_model(seed, fit):
    model = random_model(seed, states=5, actions=2, observations=2)
    path, question = stored_model(model.fields()), {"discount": 0.8, "horizon": [None, 4][seed % 2]}
    best, scale = (
        ask(f"{path}/plan", question, gap=1e-4 * np.ptp(model.rewards)),
        np.ptp(model.rewards),
    )
    for dimension in (1, 3, 9):
        found = ask(f"{path}/compress", question, dimension=dimension, fit=fit, matrices=True)
        assert (
            found["lower_bound"]
            <= policy_value(model, found["policy"], question["horizon"], 0.8)
            <= found["lower_bound"] + 0.01 * scale
        )
        assert found["upper_bound"] >= best["lower_bound"]
        basis = np.array(found["basis"])
        misses = (
            basis @ found["operators"] - model.operators @ basis,
            basis @ np.transpose(found["rewards"]) - model.rewards.T,
        )
        assert found["residual"] == pytest.approx(
            max(np.abs(miss).max() for miss in misses), abs=1e-9 * max(scale, 1)
        )
    assert found["dimension"] <= 5
    assert found["residual"] < 1e-9 * max(np.abs(model.rewards).max(), 1)
    assert found["lower_bound"] == pytest.approx(best["lower_bound"], abs=0.01 * scale)


def test_hallway_keeps_its_reward_in_40_dimensions():
    path = public("hallway.POMDP")
    policy = ask(f"{path}/compress", dimension=40)["policy"]
    assert ask(f"{path}/evaluate", policy=policy, horizon=1000, discount=1)["lower_bound"] >= 60


def test_rounding_adds_no_tests_and_costs_no_accuracy_in_a_large_grid():
    """A sensor tells, with noise, whether one wall is touched."""
    moves, walls = grid(12, slip=0.2).moves.toarray().reshape(4, 144, 144), np.arange(144) % 12 == 0
    signals = np.tile(np.column_stack([0.1 + 0.8 * walls, 0.9 - 0.8 * walls]), (4, 1, 1))
    model = Dense(moves, signals, np.zeros((4, 144)), np.eye(144)[77], [4], [2])
    found, rng = ask(f"{stored_model(model.fields())}/psr"), np.random.default_rng(0)
    assert found["dimension"] == 12
    state, belief, operators = np.array(found["start"]), model.start, model.operators
    for action, seen in zip(rng.integers(4, size=60), rng.random(60) < 0.8, strict=True):
        state, belief = (
            state @ found["operators"][action][int(seen)],
            belief @ operators[action, int(seen)],
        )
        assert state @ found["normaliser"] == pytest.approx(belief.sum(), rel=1e-9)
