"""The running service: threads, time limits and start-up."""

import gc
import json

from numba.core.dispatcher import Dispatcher

from cautio.server.http.examples import example_request
from cautio.warm_up import warm_up
from tests.helpers import OPERATIONS, ask, stored_model
from tests.pomdp.examples import example_question
from tests.pomdp.models import random_model
from tests.processes import eventually, gauge, sent
from tests.workloads import endless


def test_health_answers_while_a_solve_runs(server):
    with sent(server, "/v1/bounds/exact", json.dumps(endless()).encode()):
        eventually(lambda: gauge(server, 'admitted{gate="questions"}') == 1)
        assert server.get("/health").is_success
        assert gauge(server, 'admitted{gate="questions"}') == 1
    eventually(lambda: gauge(server, 'admitted{gate="questions"}') == 0)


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
    for path in OPERATIONS:
        ask(*example_question(path))
    for agents in (1, 2, 3):
        model = stored_model(random_model(agents, agents=agents).fields())
        for horizon in (1, 2, 3, 4):
            ask(f"{model}/plan", horizon=horizon, time_limit=0.1)
    ask("bounds/lagrangian", example_request("bounds"), solver="scs", upper=True, time_limit=5)
    ask("best-sequence", example_request("best-sequence"), horizon=9, upper=True, time_limit=1)
    assert sum(before) > 10
    assert not [k for k, count in zip(kernels, before, strict=True) if len(k.signatures) > count]
