"""Awkward questions for each operation. Tests ask them small, and a benchmark at full size."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

import cautio
from cautio.catalogue import request_of, resolve
from cautio.interface.encoding import encoded
from cautio.library import HERE
from cautio.numerics.deadlines import deadline_in
from cautio.questions.call import Call
from cautio.questions.limits import QuestionLimits
from cautio.questions.parsing import load

LIMITS = QuestionLimits(max_time_limit=1e9)
_ONES = {"dynamics": 1, "reward": 1}


class Sizes(NamedTuple):
    dimensions: int
    actions: int
    horizon: int
    tube_horizon: int
    rows: int
    batch: int
    states: int
    units: int
    memory: int


FULL = Sizes(
    *(
        getattr(LIMITS, f"max_{name}")
        for name in ("dimensions", "actions", "horizon", "tube_horizon", "rows", "batch")
    ),
    LIMITS.max_model_states,
    units=1024,
    memory=64,
)
SMALL = Sizes(3, 3, 4, 6, 2000, 4, 20, 4, 2)


class Case(NamedTuple):
    """`fields` makes the request from the sizes. Its `id` is the upload in the path."""

    path: str
    about: str
    fields: Callable

    def __str__(self):
        return f"{self.path}: {self.about}"

    def prepared(self, sizes):
        """A function of a time limit and a `started` deadline, with reading, indexing and
        auditing done.
        """
        fields = self.fields(sizes)
        ids = {name: getattr(fields[name], "id", None) for name in fields}
        sent = fields | {name: id for name, id in ids.items() if id}
        path, body = self.path.format(id=sent.pop("id", None)), encoded(sent)
        assert len(body) <= LIMITS.max_body_bytes
        request = request_of(path, load(body), body, LIMITS)

        def ask(seconds, started, path=path, _uploads=fields):
            timed = request.model_copy(update={"time_limit": seconds})
            return resolve(path).operation.ask(timed, Call(LIMITS, HERE._find, started))

        if "dataset" in fields:
            request.sample(
                Call(LIMITS, HERE._find, deadline_in(0)),
                None,
                getattr(request, "episodes_end", None),
            )
        if request.is_audited() and path != "audit":
            ask(LIMITS.max_time_limit, deadline_in(0), "audit")
        return ask


def _random():
    return np.random.default_rng(0)


@lru_cache(6)
def _log(rows, d, actions):
    """With no `actions`, there is one input."""
    x = _random().uniform(-1, 1, (rows, d + 1))
    x, u = x[:, :d], np.arange(rows) % actions if actions else x[:, d]
    following = 0.5 * np.sin(np.roll(x, 1, axis=1)) + 0.1 * np.cos(u)[:, None]
    return cautio.read({"obs": x, "next_obs": following, "action": u, "reward": np.sin(x[:, 0])})


def _labelled(rows, d, actions, **fields):
    return {"dataset": _log(rows, d, actions), "lipschitz": _ONES, **fields}


def _wide(s):
    return _labelled(min(30 * s.dimensions, 8000), s.dimensions, 4)


def _long(s):
    return _labelled(s.rows // 5, 2, 4)


def _varied(s):
    return _labelled(40 * s.actions, min(s.dimensions, 8), s.actions)


def _curved(s):
    # The audit comes first, and in more dimensions it takes minutes.
    return _labelled(s.dimensions + 40, max(s.dimensions // 4, 2), 2, curvature=_ONES)


def _known(s, log=_wide):
    fields = log(s)
    half = _random().normal(size=(_dimension(fields),) * 2)
    reward = {"quadratic": half + half.T, "logged": False}
    return fields | {"lipschitz": {"dynamics": 1}, "known_reward": reward}


def _known_curved(s):
    return _known(s, _curved) | {"curvature": {"dynamics": 1}}


def _smooth(rows, d, order=2):
    return {
        "dataset": _log(rows, d, 0),
        "action_space": {"low": [-1], "high": [1]},
        "derivatives": {"order": order, "others": 0.5},
        "reward": "-x[0]^2",
        "max_distance_to_data": 99,
    }


def _smooth_long(s):
    return _smooth(s.rows // 10, 2, 3)


def _smooth_wide(s):
    return _smooth(min(s.rows, 3000), min(s.dimensions, 24)) | {
        "derivatives": {"order": 2, "others": 0},
        "disturbance": {"dynamics": 0.2},
        "max_distance_to_data": 1e6,
    }


def _filtered(s):
    filters = [{"name": "slow", "of": "u[0]", "pole": 0.9, "length": min(s.dimensions, 4)}]
    return _series(s, 3000) | {
        "derivatives": {"order": 2, "others": 0},
        "disturbance": {"dynamics": 1},
        "filters": filters,
        "reward": "x[0]",
        "max_distance_to_data": 99,
    }


def _series(s, rows, d=1):
    rows, rng = min(s.rows, rows), _random()
    u = rng.uniform(-1, 1, rows)
    y = np.convolve(u, 0.1 * 0.9 ** np.arange(50))[:rows, None] + rng.uniform(0, 0.05, (rows, d))
    log = cautio.read({"state": y, "action": u})
    return {"dataset": log, "action_space": {"low": [-1], "high": [1]}, "episodes_end": False}


def _dimension(fields):
    return len(fields["dataset"].coordinates)


def _network(s, d):
    rng, widths = _random(), [d, *[s.units] * 3, 1]
    layers = [
        {
            "weights": (rng.normal(size=(m, n)) / n).round(6),
            "bias": np.zeros(m),
            "activation": "tanh",
        }
        for n, m in pairwise(widths)
    ]
    return {"network": {"layers": layers}}


# What a question adds to its log, from the sizes and the length of a state.


def _start(s, d):
    return {"initial_state": [0.1] * d}


def _sequence(s, d):
    return _start(s, d) | {"actions": [0, 1] * (s.horizon // 2)}


def _search(s, d):
    return _start(s, d) | {"horizon": s.horizon}


def _starts(s, d):
    return {"initial_states": _random().uniform(-0.5, 0.5, (min(s.batch, 10**6 // d), d))}


def _feedback(s, d):
    return {"policy": {"formula": ["-x[0]/2"]}, "horizon": s.tube_horizon}


def _loop(s, d):
    return _start(s, d) | _feedback(s, d)


def _neural(s, d):
    return _loop(s, d) | {"policy": _network(s, d)}


def _pieces(s, d):
    box = {"low": [-0.5] * d, "high": [0.5] * d}
    return _feedback(s, d) | {"initial_set": box, "max_pieces": 4096, "constraints": ["x[0] < 0.6"]}


def _history(s, d):
    steps = min(s.rows, 20_000)
    past = {"states": np.zeros((steps + 1, d)), "actions": np.zeros(steps)}
    return _feedback(s, d) | {"history": past}


def _design(s, d):
    return _start(s, d) | {"horizon": s.tube_horizon, "constraints": ["x[0] < 0.9"]}


def _tuning(s, d):
    gains = [{"name": "k", "low": -1, "high": 1}]
    return _design(s, d) | {"policy": {"formula": ["k*x[0]"]}, "parameters": gains}


def _guard(s, d):
    asked = {"state": [0.1] * d, "action": [1], "backup": _network(s, d), "certificate": True}
    return asked | {"horizon": s.tube_horizon, "constraints": ["x[0] < 0.9"]}


def _box(s, d):
    return {"box": {"low": [-1] * d, "high": [1] * d}}


_LOGS = {
    _wide: "many dimensions",
    _long: "many rows",
    _varied: "many actions",
    _curved: "curvature",
    _known: "a dense known reward",
    _known_curved: "a dense known reward and curvature",
    _smooth_long: "derivatives on many rows",
    _smooth_wide: "derivatives in many dimensions",
    _filtered: "filters",
}


def _on(logs, path, *parts, about="", **more):
    def fields(log, s):
        own = log(s)
        for part in parts:
            own |= part(s, _dimension(own))
        return own | more

    return [Case(path, _LOGS[log] + about, partial(fields, log)) for log in logs]


def _bare(log):
    return lambda s: {k: v for k, v in log(s).items() if k in ("dataset", "action_space")}


def _proof(log, part, s):
    fields = log(s)
    fields |= part(s, _dimension(fields))
    bound = cautio.bound(dataset := fields.pop("dataset"), **fields)
    return {"dataset": dataset, "certificate": bound.certificate}


@cache
def _model(states, observations):
    """A ring with short cuts, which mixes slowly. With no `observations` it is an MDP."""
    rng, lines = _random(), [f"discount: 0.9999\nstates: {states}\nactions: 3"]
    lines += [f"observations: {observations}"] * bool(observations)
    for x in range(states):
        for u in range(3):
            lines += [f"T:{u}:{x}:{(x + u + 1) % states} 0.9", f"T:{u}:{x}:{(x - 7) % states} 0.1"]
        lines.append(f"R:{x % 3}:{x}:*:* {rng.random():.3f}")
        if observations:
            lines.append(f"O:*:{x} " + " ".join(map(str, rng.dirichlet([2] * observations))))
    return cautio.read_model("\n".join(lines).encode())


def _team(s):
    each = f"{s.memory}\n{s.memory}"
    text = f"agents: 2\ndiscount: 1\nstates: 20\nactions:\n{each}\nobservations:\n2\n2\n"
    text += "T: * : uniform\nO: * : uniform\n"
    text += "".join(
        f"R: {u % s.memory} {u // 7 % s.memory} : {u % 20} : * : * : {u % 11}\n" for u in range(400)
    )
    return {"id": cautio.read_model(text.encode()), "horizon": 4}


@lru_cache(1)
def _episodes(rows, names, length):
    rng = _random()
    seen, rewards = rng.integers(names, size=rows), rng.random(rows)
    columns = {"episode": np.arange(rows) // length, "observation": seen, "reward": rewards}
    actions = (np.roll(seen, 2) + (rewards < 0.2)) % names
    return cautio.read_episodes(
        columns | {"action": actions, "probability": np.full(rows, 0.5)}, observes_first=True
    )


def _controller(s, names=3):
    matrices = _random().random((names + 1, names, s.memory, s.memory))
    return {
        "kind": "operators",
        "actions": [*map(str, range(names))],
        "observations": [*map(str, range(names))],
        "start": np.eye(s.memory)[0],
        "operators": matrices / matrices.sum(axis=(1, 3), keepdims=True),
        "normaliser": np.ones(s.memory),
        "alarm": {"window": 5, "threshold": 1.0},
    }


def _largest_controller(s):
    return {"memory": s.memory, "representation": "controller"}


def _steps(s):
    return [{"action": 0, "observation": t % 3} for t in range(s.batch)]


def _hidden(question, about, fields=lambda s: {}, share=1, observations=3):
    def all_fields(s):
        return {"id": _model(max(s.states // share, 20), observations), **fields(s)}

    return Case(f"models/{{id}}/{question}", about, all_fields)


def _seen(question, about, fields=lambda s: {}, share=1):
    return _hidden(question, about, fields, share, 0)


def _logged(question, about, fields=lambda s: {}, names=3, length=50):
    def all_fields(s):
        return {"id": _episodes(s.rows, min(names, s.actions), length), **fields(s)}

    return Case(f"episodes/{{id}}/{question}", about, all_fields)


def _features(s):
    return {"features": _random().random((16, s.states)).round(3)}


def _shown(s):
    states = np.arange(s.states // 2)
    shown = cautio.read_episodes({"episode": states // 5, "state": states, "action": 0 * states})
    return _features(s) | {"demonstrations": shown}


_FIRST_ORDER, _TUBES = [_wide, _long, _varied], [_smooth_long, _smooth_wide]
CASES = [
    *_on([*_FIRST_ORDER, _known, _curved, _known_curved], "bounds", _sequence, upper=True),
    *_on([_wide, _known], "bounds/cgrl", _sequence),
    *_on([_wide, _long, _known], "bounds/trust-region", _sequence),
    *_on([_wide, _known], "bounds/lagrangian", _sequence),
    *_on([_varied], "bounds/lagrangian", _sequence, about=", by SCS", solver="scs"),
    *_on([_wide, _known], "bounds/exact", _sequence),
    *_on([_curved, _known_curved], "bounds/curvature", _sequence),
    *_on([*_TUBES, _filtered], "bounds", _loop, about=", a policy"),
    *_on(_TUBES, "bounds", _neural, about=", a network"),
    *_on(_TUBES, "bounds", _pieces, about=", a box in pieces"),
    *_on([_filtered], "bounds", _history, about=", a history"),
    *_on([_long, _smooth_wide], "bounds/batch", _starts, actions=[0, 1] * 10),
    *_on([_smooth_long], "bounds/batch", _starts, _feedback),
    *_on([*_FIRST_ORDER, _known, _curved, _known_curved], "best-sequence", _search),
    *_on(_FIRST_ORDER, "best-sequence", _start, about=", CGRL", method="cgrl", horizon=50),
    *_on([_wide, _varied], "best-sequence", _start, about=", a ranking", horizon=8, top=65_536),
    *_on(_FIRST_ORDER, "best-sequence/batch", _starts, horizon=3, allow_missing=True),
    *_on([*_TUBES, _filtered], "design", _design),
    *_on(_TUBES, "design", _tuning, about=", parameters"),
    *_on(_TUBES, "safety-filter", _guard),
    *_on([_wide, _known], "compare", _sequence, baseline=[1, 0]),
    *_on([_smooth_wide], "compare", _neural, baseline={"formula": ["0"]}),
    *_on([_wide, _long, _known], "sensitivity", _sequence),
    *_on([_smooth_long], "sensitivity", _loop, threshold=-1),
    *_on(_FIRST_ORDER, "next-measurements", _search, count=1000),
    *_on(_FIRST_ORDER, "dispersion", _box),
    *_on([_wide, _long, *_TUBES, _filtered], "audit"),
    *_on([_wide], "audit", about=", curvature", curvature=_ONES),
    *(Case("diagnostics", _LOGS[log], _bare(log)) for log in [*_FIRST_ORDER, *_TUBES]),
    Case("diagnostics", "a long series", lambda s: _series(s, s.rows // 10)),
    Case("diagnostics", "a wide series", lambda s: _series(s, 20_000, min(s.dimensions, 16))),
    Case(
        "certificates/verify",
        "a chain",
        partial(_proof, _wide, lambda s, d: _start(s, d) | {"actions": [0, 1] * min(s.horizon, 2)}),
    ),
    Case("certificates/verify", "a tube", partial(_proof, _smooth_long, _loop)),
    _hidden("psr", "a high rank", share=50),
    _hidden("predict", "a long history", lambda s: {"history": _steps(s)}, 500),
    _hidden("plan", "many states"),
    _hidden("plan", "a long horizon", lambda s: {"horizon": s.horizon}, 50),
    _hidden("plan", "predictive", lambda s: {"representation": "predictive"}, 200),
    _hidden("compress", "a high rank", lambda s: {"dimension": s.memory}, 50),
    _hidden(
        "compress",
        "linear programs",
        lambda s: {"dimension": s.memory, "fit": "linear-program"},
        50,
    ),
    _hidden("evaluate", "a large controller", lambda s: {"policy": _controller(s)}, 4),
    _hidden(
        "simulate",
        "many episodes",
        lambda s: {"policy": _controller(s), "episodes": s.rows, "horizon": s.horizon},
    ),
    _hidden("act", "a long history", lambda s: {"policy": _controller(s), "history": _steps(s)}),
    _hidden("policy-gradient", "a large memory", _largest_controller, 4),
    Case("models/{id}/plan", "a team", _team),
    Case(
        "models/{id}/plan",
        "a team, by stages",
        lambda s: _team(s) | {"method": "dynamic-programming"},
    ),
    _seen("plan", "an MDP"),
    _seen("minimise", "many states"),
    _seen("soft-homomorphism", "many states", lambda s: {"target": _model(20, 0)}, 50),
    _seen("transfer", "many states", _shown),
    _seen("inverse-reinforcement", "many states", _shown),
    _seen(
        "inverse-reinforcement",
        "a linear program",
        lambda s: _shown(s) | {"method": "linear-program"},
    ),
    _seen("reward-features", "many states", lambda s: _features(s) | {"depth": s.tube_horizon}),
    _logged("policy-gradient", "many rows"),
    _logged("policy-gradient", "a large memory", _largest_controller),
    _logged("imitation", "many rows"),
    _logged("imitation", "a high rank", lambda s: {"rank": s.memory // 4 + 1}),
    _logged(
        "departures",
        "a large controller",
        lambda s: {"policy": _controller(s) | {"observes_first": True}},
    ),
    _logged("imitation", "many names", lambda s: {"method": "spectral"}, 256, 10),
    Case(
        "policies/act", "a long history", lambda s: {"policy": _controller(s), "history": _steps(s)}
    ),
    Case("policies/act", "a network", lambda s: {"policy": _network(s, 3), "state": [0.1] * 3}),
    Case("policies/export", "a network", lambda s: {"policy": _network(s, 3), "dimension": 3}),
]
