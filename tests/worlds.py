"""Random smooth systems with everything that can go wrong in a real log, and true assumptions."""

import numpy as np

from tests.helpers import stored

PENALTY = -7.0


def on_sphere(rng, shape, radius):
    """Noise of the largest size allowed, which is the hardest for a bound."""
    noise = rng.normal(size=shape)
    return radius * noise / np.linalg.norm(noise, axis=-1, keepdims=True)


class World:
    """In its own units, z ↦ A·z + b + a·sin(W·z + φ). The log sees x = z·scale + offset.

    With `has_edge`, the constants hold only for |z| ≤ 1. Beyond that is a wall, or the episode's
    end with a penalty.
    """

    def __init__(self, seed, **chosen):
        self.rng = rng = np.random.default_rng(seed)

        def pick(name, options):
            drawn = options[rng.integers(len(options))]
            return chosen.get(name, drawn)

        self.d = d = pick("d", [1, 2, 2, 3])
        self.edge = pick("edge", [None, None, "wall", "end"])
        self.reward_kind = pick("reward", ["smooth", "kinked", "known"])
        self.error, self.jolt = pick("error", [0, 0, 2e-3]), pick("jolt", [0, 0, 3e-3])
        self.is_split, self.is_own = pick("split", [False, True]), pick("own", [False, True])
        self.scale = 10 ** rng.uniform(-2, 2, d) if pick("scaled", [0, 1]) else np.ones(d)
        self.offset = self.scale * pick("offset", [0, 0, 50])
        self.linear = pick("gain", [0.5, 0.9, 1.05]) * np.linalg.qr(rng.normal(size=(2, d, d)))[0]
        self.push = rng.uniform(-0.15, 0.15, (2, d))
        self.height = (
            pick("height", [0, 0.02, 0.1]) * rng.uniform(0, 1, (2, d)) * (rng.random(d) < 0.8)
        )
        self.waves, self.phases = rng.normal(size=(2, d + 1, d)), rng.uniform(0, 7, (2, d + 1))
        self.form = rng.normal(size=(2, d + 1, d + 1)) * pick("form", [1, np.eye(d + 1)])
        self.rows = pick("rows", [30, 300, 1000])
        self.discount = pick("discount", [1, 1, 0.9])

    def _step(self, z, u):
        """Successors, rewards, and whether the episode ends."""
        rng, angles = self.rng, z @ self.waves[u].T + self.phases[u]
        y = z @ self.linear[u].T + self.push[u] + self.height[u] * np.sin(angles[:, :-1])
        y += on_sphere(rng, y.shape, self.jolt)
        reward = (
            np.sin(angles[:, -1]) if self.reward_kind == "smooth" else -abs(np.sin(angles[:, -1]))
        )
        if self.reward_kind == "known":
            padded = np.column_stack([z, np.ones(len(z))])
            reward = np.einsum("ni,ij,nj->n", padded, self.form[u], padded)
        reward += self.jolt * rng.choice([-1, 1], len(z))
        if self.edge is None:
            return y, reward, np.zeros(len(z), bool)
        beyond = (abs(z) > 1 + self.error).any(axis=1)
        y[beyond], reward[beyond] = -0.5 * z[beyond], rng.uniform(*self._range, beyond.sum())
        ends = (abs(y) > 1).any(axis=1) & (self.edge == "end")
        return y, np.where(ends, PENALTY, reward), ends

    @property
    def _range(self):
        most = 1.1 * abs(self.form).sum(axis=(1, 2)).max() if self.reward_kind == "known" else 1.01
        return min(-most, PENALTY), most

    def seen(self, z):
        return (z + on_sphere(self.rng, z.shape, self.error)) * self.scale + self.offset

    def log(self):
        columns = []
        for u in range(2):
            z = self.rng.uniform(-1, 1, (self.rows, self.d)) * (1.15 if self.edge else 1)
            y, reward, ends = self._step(z, u)
            # Exporters write anything as the successor of a terminal row.
            y[ends] = 0
            columns.append((self.seen(z), np.full(len(z), u), reward, self.seen(y), ends))
        names = ["observations", "actions", "rewards", "next_observations", "terminals"]
        return dict(zip(names, map(np.concatenate, zip(*columns, strict=True)), strict=True))

    def run(self, z, actions):
        """The return and the states as a log would have them without measurement error."""
        z, total, states = np.array([z]), 0.0, []
        for t, u in enumerate(actions):
            states.append(z[0] * self.scale + self.offset)
            z, reward, ends = self._step(z, u)
            total += self.discount**t * reward[0]
            if ends[0]:
                break
        return total, states

    def _constants(self, actions):
        sizes = np.linalg.norm(self.waves[actions], axis=2)
        slopes, bends = (
            self.height[actions] * sizes[:, :-1],
            self.height[actions] * sizes[:, :-1] ** 2,
        )
        l_f = float(
            (np.linalg.norm(self.linear[actions], 2, (1, 2)) + np.linalg.norm(slopes, axis=1)).max()
        )
        l_r = float(sizes[:, -1].max())
        if self.reward_kind == "known":
            l_r = 4.0 * float(abs(self.form).sum())
        constants = {
            "lipschitz": {"dynamics": l_f, "reward": l_r},
            "curvature": {"dynamics": float(np.linalg.norm(bends, axis=1).max())},
            "tolerance": {"dynamics": (1 + l_f) * self.error, "reward": l_r * self.error},
            "disturbance": {"dynamics": self.jolt, "reward": self.jolt},
        }
        if self.reward_kind == "smooth":
            constants["curvature"]["reward"] = l_r**2
        if self.reward_kind == "known":
            del constants["lipschitz"]["reward"]
        if self.is_split:
            rows = np.linalg.norm(self.linear[actions], axis=2) + slopes
            constants["lipschitz"]["coordinates"] = rows.max(axis=0).tolist()
            constants["curvature"]["coordinates"] = bends.max(axis=0).tolist()
        return constants

    def _known_reward(self, u):
        to_own = np.diag([*(1 / self.scale), 1.0])
        to_own[:-1, -1] = -self.offset / self.scale
        form = to_own.T @ self.form[u] @ to_own
        linear = (form[-1, :-1] + form[:-1, -1]).tolist()
        return {"constant": form[-1, -1], "linear": linear, "quadratic": form[:-1, :-1].tolist()}

    def request(self):
        request = {
            "dataset": stored(self.log()),
            "discount": self.discount,
            **self._constants([0, 1]),
        }
        request["initial_radius"], request["by_action"] = (
            self.error,
            [{"action": u} for u in (0, 1)],
        )
        for u, entry in enumerate(request["by_action"]):
            entry |= self._constants([u]) if self.is_own else {}
            entry |= {"known_reward": self._known_reward(u)} if self.reward_kind == "known" else {}
        if (self.scale != 1).any():
            request["scale"] = self.scale.tolist()
        if self.edge:
            low, high = ((self.offset + side * self.scale).tolist() for side in (-1, 1))
            request["region"] = {"low": low, "high": high}
            request["reward_range"] = dict(zip(("low", "high"), self._range, strict=True))
        return request

    def start(self, reach=None):
        """A true initial state, inside the logged ones or well outside, and how it is seen."""
        z = self.rng.uniform(-1, 1, self.d) * (reach or self.rng.choice([0.5, 1, 1.6]))
        return z, self.seen(z).tolist()
