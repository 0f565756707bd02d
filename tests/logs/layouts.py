"""One simulated log, laid out and named in the ways that exporters and people have."""

import numpy as np
import pandas as pd

LIMIT = 25


def simulated(seed, terminates=True):
    """A row for each step of a nonlinear plant, with the truth about it."""
    rng, rows = np.random.default_rng(seed), []
    noise, damping = rng.choice([0, 0, 1e-3]), rng.uniform(0.85, 1.0)
    for episode in range(int(rng.choice([12, 30]))):
        x = rng.uniform(-0.6, 0.6, 2)
        for step in range(LIMIT):
            u = int(rng.integers(3))
            pull = 0.25 * np.sin(x[0]) if terminates else -0.2 * np.sin(x[0])
            y = np.array([x[0] + 0.1 * x[1], damping * x[1] + 0.5 * pull + 0.08 * (u - 1)])
            y += rng.uniform(-noise, noise, 2)
            ended = terminates and abs(y[0]) > 1.2
            cut = step + 1 == LIMIT and not ended
            rows.append((episode, step, *x, u, 2 - x[0] ** 2, *y, ended, cut))
            x = y
            if ended:
                break
    names = ["episode", "step", "p", "v", "action", "reward", "next_p", "next_v", "ended", "cut"]
    return pd.DataFrame(rows, columns=names)


def _flag(values, marked):
    return np.where(marked, values[1], values[0])


FLAGS = {
    "crashed": ("no", "yes"),
    "died": ("", "1"),
    "status": ("ok", "failed"),
    "info.done": (False, True),
    "step_type": (1, 2),
    "episode_terminals": (0.0, 1.0),
    "alive": (1, 0),
    "discount": (0.99, 0.0),
    "Abbruch": ("", "x"),
    "terminated": (False, True),
    "done": (0, 1),
}
IDS = ["episode", "batch", "id", "run_uuid", "robot", "Patient ID"]
CLOCKS = {
    "step": lambda t, rng: t,
    "Time (s)": lambda t, rng: 10 * t + rng.uniform(-2, 2, len(t)),
    "t_ms": lambda t, rng: 100 * t,
    "zeit": lambda t, rng: 0.5 * t + rng.uniform(-0.05, 0.05, len(t)),
    "Time": lambda t, rng: _stamps(t, "%H:%M:%S"),
    "when": lambda t, rng: _stamps(t, "%d/%m/%Y %H:%M"),
    "Date": lambda t, rng: _stamps(t, "%m/%d/%Y %I:%M:%S %p"),
    "timestamp": lambda t, rng: _stamps(t, "%Y-%m-%dT%H:%M:%S+01:00"),
}


def _stamps(minutes, format):
    return (pd.Timestamp("2024-03-01 23:00") + pd.to_timedelta(minutes, "min")).strftime(format)


def laid_out(truth, rng):
    """A frame, what was done to it, and the columns that a refusal may name."""

    def pick(*options):
        return options[rng.integers(len(options))]

    has_next, flag, id = rng.random() < 0.35, pick(None, *FLAGS), pick(None, None, *IDS)
    clock, prefix = pick(None, None, None, *CLOCKS), pick("", "state_", "obs.")
    has_timeouts, padding = rng.random() < 0.5, pick(None, None, None, "rlds", "after", "zeros")
    frame = truth.copy()
    if padding in ("rlds", "after"):
        flag, has_timeouts, has_next = "terminated", True, has_next and padding == "after"
        frame = _padded(frame, padding)
    order = pick("oldest", "oldest", "newest", "turns")
    if (order == "newest" and not clock) or (order == "turns" and not id) or padding:
        order = "oldest"
    written = {prefix + name: frame[name] for name in "pv"}
    written |= {"action": frame.action, "reward": frame.reward}
    if has_next:
        written |= {f"next_{prefix}{name}": frame[f"next_{name}"] for name in "pv"}
    if padding == "rlds":
        written |= {"is_first": frame.step == 0, "is_last": frame.ended | frame.cut}
        written |= {"is_terminal": frame.ended}
    elif flag:
        written[flag] = _flag(FLAGS[flag], frame.ended)
    if has_timeouts and padding != "rlds":
        written["truncated"] = frame.cut
    if id:
        written[id] = frame.episode.map(lambda e: f"r{e * 7919 % 1000}" if "uuid" in id else e)
    if clock:
        pause = 0 if order == "turns" else pick(0, LIMIT + 5)
        written[clock] = CLOCKS[clock]((frame.step + pause * frame.episode).to_numpy(), rng)
    laid = pd.DataFrame(written)
    if padding == "zeros":
        zeros = {n: c.dtype.type(0) if c.dtype.kind in "bif" else "" for n, c in laid.items()}
        laid = pd.concat([laid, pd.DataFrame([zeros] * 40)], ignore_index=True)
    elif order != "oldest":
        laid = laid[::-1] if order == "newest" else laid.iloc[frame.step.argsort(kind="stable")]
    story = has_next, flag, id, clock, prefix, has_timeouts, padding, order
    return laid[rng.permutation(laid.columns)], story, [flag, id, clock]


def _padded(frame, kind):
    """After each episode, a row with its last observation. RLDS moves the flags there."""
    is_last = frame.ended | frame.cut
    extra = frame[is_last].assign(p=frame.next_p, v=frame.next_v, step=frame.step + 1)
    firsts = frame[frame.step == 0][["p", "v"]].to_numpy()
    extra = extra.assign(action=0, reward=0.0)
    extra[["next_p", "next_v"]] = np.roll(firsts, -1, axis=0)
    frame = frame.copy()
    (frame if kind == "rlds" else extra)[["ended", "cut"]] = False
    return pd.concat([frame, extra]).sort_index(kind="stable").reset_index(drop=True)
