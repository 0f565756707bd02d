"""The running service: threads, time limits and start-up."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba.core.dispatcher import Dispatcher

from cautio.questions.examples import example_request
from cautio.questions.paths import ALL_KINDS
from cautio.services.warm_up import warm_up
from tests.helpers import ask, case_on, request_of, stored_model
from tests.predictive.examples import example_question
from tests.predictive.models import random_model
from tests.systems import wave


def test_health_answers_while_a_solve_runs(server):
    rng = np.random.default_rng(0)
    hard = request_of(case_on(wave(rng, 4), rng, 100, [0, 1] * 10)) | {"time_limit": 0.5}
    with ThreadPoolExecutor(1) as pool:
        solving, answered = pool.submit(server.post, "/v1/bounds/exact", json=hard), 0
        while not solving.done():
            answered += server.get("/health").status_code == 200
    assert solving.result().json()["status"] == "time_limit"
    assert answered > 10


def test_an_audit_that_outlasts_the_time_limit_gives_no_bound(server):
    rng = np.random.default_rng(0)
    request = request_of(case_on(wave(rng, 12, actions=1), rng, 50_000, [0]))
    response = server.post("/v1/bounds/cgrl", json=request | {"time_limit": 0.001})
    assert response.status_code == 503
    assert response.json()["type"] == "urn:cautio:time-limit"
    assert "Retry-After" in response.headers


def test_actions_come_back_as_sent_and_1_is_1_point_0(server):
    rows = [
        {"state": [x], "action": u, "reward": x, "next_state": [x]} for x, u in [(0, 1), (1, 1.0)]
    ]
    request = example_request("bounds") | {"transitions": rows, "actions": [1.0, 1]}
    request["lipschitz"] = {"dynamics": 1, "reward": 1}
    response = server.post("/v1/bounds", json=request)
    assert '"actions":[1.0,1]' in response.text
    assert abs(response.json()["lower_bound"] - 0.5) < 1e-6


def test_no_question_compiles_anything_after_the_warm_up():
    warm_up()
    gc.unfreeze()
    kernels = [thing for thing in gc.get_objects() if issubclass(type(thing), Dispatcher)]
    before = [len(kernel.signatures) for kernel in kernels]
    for path in ALL_KINDS:
        ask(*example_question(path))
    for agents in (1, 2, 3):
        model = stored_model(random_model(agents, agents=agents).fields())
        for horizon in (1, 2, 3, 4):
            ask(f"{model}/plan", horizon=horizon, time_limit=0.1)
    ask("bounds/lagrangian", example_request("bounds"), solver="scs", upper=True, time_limit=5)
    ask("best-sequence", example_request("best-sequence"), horizon=9, upper=True, time_limit=1)
    assert sum(before) > 10
    assert not [k for k, count in zip(kernels, before, strict=True) if len(k.signatures) > count]
