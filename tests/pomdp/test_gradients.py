"""Policy gradient, in a model and from episodes."""

from statistics import median

import numpy as np
import pytest

from cautio.errors import InvalidInputError
from cautio.numerics.deadlines import deadline_in
from cautio.pomdp.learning.ascent import Schedule, ascend
from cautio.pomdp.learning.forms import Form, by_logits
from cautio.pomdp.learning.gradients import InModel, Sampled, Slope
from cautio.pomdp.objective import Objective
from tests.helpers import ask, refusal, shared_file, stored_content, stored_episodes, stored_model
from tests.pomdp.models import (
    TIGER,
    controller_value,
    dense_of,
    episodes_of,
    random_controller,
    random_model,
)

FORMS = "predictive", "controller"


def form_of(representation, rng):
    form = Form.random(representation, 3, 2, 3, rng)
    while 0 < len(form.histories) < 3:
        form = form.grown(rng.random((3, len(form.histories))), 0.3, rng)
    return form


def matrices_of(form):
    return np.multiply(*form.tables())


def assert_matches_differences(form, slope, value, rng):
    moves = [rng.normal(size=own.shape) for own in form.logits]
    above, below = (
        value(
            matrices_of(
                Form([own + h * move for own, move in zip(form.logits, moves, strict=True)])
            )
        )
        for h in (1e-5, -1e-5)
    )
    pulls = by_logits(form.tables(), slope(matrices_of(form)).gradient)
    assert sum(
        (pull * move).sum() for pull, move in zip(pulls, moves, strict=True)
    ) == pytest.approx((above - below) / 2e-5, rel=1e-5)


@pytest.mark.parametrize("representation", FORMS)
@pytest.mark.parametrize("seed", range(6))
def test_gradients_match_finite_differences(representation, seed):
    rng, dense = (
        np.random.default_rng(seed),
        random_model(seed, states=3, actions=2, observations=2),
    )
    form, objective = form_of(representation, rng), Objective([None, 4][seed % 2], 0.9)
    exact = InModel(
        stored_content(stored_model(dense.fields())), objective, 3, deadline_in(10), 1e-11
    )
    assert_matches_differences(
        form, exact.slope, lambda m: controller_value(dense, m, *objective), rng
    )
    logged = episodes_of(dense, random_controller(seed, 2, 2, 2, 1), 200, 5, seed)
    episodes = stored_content(
        stored_episodes(logged, model=stored_model(dense.fields()).split("/")[1])
    )
    sampled = Sampled(episodes, 0.9, deadline_in(600))
    assert_matches_differences(form, sampled.slope, lambda m: sampled.slope(m).value, rng)


def test_the_estimate_from_episodes_tends_to_the_exact_gradient():
    dense, form = (
        random_model(1, states=3, actions=2, observations=2),
        form_of("controller", np.random.default_rng(0)),
    )
    logged = episodes_of(dense, np.full((3, 2, 1, 1), 0.5), 100_000, 4, 0)
    landscapes = (
        InModel(
            stored_content(stored_model(dense.fields())), Objective(4, 0.9), 3, deadline_in(10)
        ),
        Sampled(stored_content(stored_episodes(logged)), 0.9, deadline_in(600), 0.0),
    )
    exact, sampled = (own.slope(matrices_of(form)) for own in landscapes)
    assert sampled.value == pytest.approx(exact.value, abs=0.02 * np.ptp(dense.rewards))
    wanted, found = (
        np.concatenate(by_logits(form.tables(), own.gradient), axis=None)
        for own in (exact, sampled)
    )
    assert np.linalg.norm(found - wanted) < 0.1 * np.linalg.norm(wanted)


def test_a_new_core_history_changes_no_value():
    rng, dense = np.random.default_rng(0), random_model(3, states=3, actions=2, observations=2)
    grown = (form := form_of("predictive", rng)).grown(rng.random((3, 3)), 0.0, rng)
    assert len(grown.histories) == 4
    assert all(history[:-1] in grown.histories for history in grown.histories)
    before, after = (controller_value(dense, matrices_of(own), None, 0.9) for own in (form, grown))
    assert after == pytest.approx(before, rel=1e-9)


def test_the_slides_example_traps_a_memoryless_form_and_not_one_with_core_histories():
    """Two steps earn 1/2 for taking action 0 twice, and 1 for taking action 1 twice."""
    first, second = np.random.default_rng(0).random((2, 20_000))
    for _ in range(2000):
        first, second = (
            (own + 0.02 * (1.5 * other - 1)).clip(0, 1)
            for own, other in ((first, second), (second, first))
        )
    assert np.mean(first > 0.5) == pytest.approx(2 / 9, abs=0.01)

    class Example:
        def slope(self, matrices):
            gradient, uses = np.zeros(matrices.shape), np.zeros(matrices.shape[::2])
            earnings, begun, ended = (
                np.array([[0.5], [1.0]]),
                matrices[1, :, 0],
                matrices[0].sum(axis=2),
            )
            gradient[1, :, 0], gradient[0], uses[1, 0] = (
                earnings * ended,
                (earnings * begun)[..., None],
                1,
            )
            return Slope((earnings * begun * ended).sum(), gradient, uses)

        def merit(self, matrices, slope):
            return slope.value

    for seed in range(20):
        assert (
            ascend(
                Example(), 1, 2, Schedule("predictive", 3, 100, 1, 0.2, seed), deadline_in(10)
            ).merit
            > 0.99
        )


@pytest.mark.parametrize("representation", FORMS)
@pytest.mark.parametrize(("name", "best"), [("4x4", 3.732274), ("cheese", 3.486208)])
def test_both_forms_near_the_optimum_by_default(representation, name, best):
    model = stored_model(shared_file(f"models/{name}.95.POMDP").read_text())
    values = [
        ask(f"{model}/policy-gradient", representation=representation, seed=seed)["value"]
        for seed in range(5)
    ]
    assert median(values) > 0.95 * best
    assert max(values) <= best


@pytest.mark.parametrize("seed", range(8))
def test_the_reported_value_is_the_policys_own(seed):
    dense, horizon = random_model(seed), [None, 3][seed // 4]
    model, request = stored_model(dense.fields()), {"discount": 0.8, "horizon": horizon}
    options = request | {
        "representation": FORMS[seed % 2],
        "iterations": 30,
        "memory": 3,
        "seed": seed,
    }
    learned = ask(f"{model}/policy-gradient", options)
    assert learned == ask(f"{model}/policy-gradient", options)
    true, scale = (
        controller_value(dense, np.array(learned["policy"]["operators"]), horizon, 0.8),
        np.abs(dense.rewards).max(),
    )
    assert (
        true - 1e-6 * scale
        <= learned["value"]
        <= true
        <= ask(f"{model}/plan", request)["upper_bound"]
    )
    assert ask(f"{model}/evaluate", policy=learned["policy"])["upper_bound"] >= true
    simulated = ask(f"{model}/simulate", policy=learned["policy"], confidence=0.9999)
    assert simulated["low"] - 1e-9 * scale <= true <= simulated["high"] + 1e-9 * scale


def test_episodes_alone_teach_a_policy_that_needs_memory():
    """A sign at the start says which of two doors pays, two steps later."""
    model = stored_model(
        "states: l0 r0 l1 r1 l2 r2 end\nactions: 2\nobservations: 3\nstart include: l0 r0\n"
        "T: * : l0 : l1 1\nT: * : r0 : r1 1\nT: * : l1 : l2 1\nT: * : r1 : r2 1\n"
        "T: * : l2 : end 1\nT: * : r2 : end 1\nT: * : end : end 1\n"
        "O: * : * : 2 1\nO: * : l1 1 0 0\nO: * : r1 0 1 0\nR: 0 : l2 : * : * 1\nR: 1 : r2 : * : * 1"
    )
    episodes = stored_episodes(
        episodes_of(dense_of(stored_content(model)), np.full((4, 2, 1, 1), 0.5), 2000, 3, 0)
    )
    for representation in FORMS:
        learned = ask(f"{episodes}/policy-gradient", representation=representation)
        assert ask(f"{model}/evaluate", policy=learned["policy"])["lower_bound"] > 0.95
        assert (learned["estimated_value"], learned["logged_value"]) == pytest.approx(
            (1, 0.5), abs=0.06
        )


def test_what_is_missing_is_named():
    episodes = stored_episodes(
        "episode,action,observation\n" + "".join(f"{i},a,o\n" for i in range(8))
    )
    assert "reward" in str(refusal(InvalidInputError, f"{episodes}/policy-gradient"))
    assert "horizon" in str(
        refusal(InvalidInputError, f"{stored_model(TIGER)}/policy-gradient", discount=1)
    )
