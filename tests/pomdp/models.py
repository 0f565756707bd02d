"""Random models, and their values by exhaustive search. Nothing here imports Cautio."""

import math
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

TIGER = (Path(__file__).parents[2] / "examples/tiger.POMDP").read_text()


@dataclass
class Dense:
    moves: np.ndarray  # action × state × next state
    signals: np.ndarray  # action × next state × observation
    rewards: np.ndarray
    start: np.ndarray
    actions: list  # how many each agent has
    observations: list

    @property
    def operators(self):
        return np.einsum("ast,ato->aost", self.moves, self.signals)

    def fields(self):
        sizes = {
            "actions": self.actions,
            "observations": self.observations,
            "agents": len(self.actions),
        }
        if len(self.actions) == 1:
            sizes = {"actions": self.actions[0], "observations": self.observations[0]}
        tables = {
            "transitions": self.moves,
            "observation_probabilities": self.signals,
            "rewards": self.rewards,
        }
        return {"states": len(self.start), "start": self.start, **sizes, **tables}

    def as_mdp(self):
        return {name: value for name, value in self.fields().items() if "observation" not in name}


def distributions(rng, shape, density):
    """Rows that sum to 1, often with zeros."""
    weights = rng.random(shape) ** 2 * (rng.random(shape) < density)
    weights[..., 0] += ~weights.any(axis=-1)
    return weights / weights.sum(axis=-1, keepdims=True)


def random_model(seed, agents=1, states=None, actions=None, observations=None):
    rng = np.random.default_rng(seed)
    size, density = states or int(rng.integers(1, 6)), rng.choice([0.4, 1.0])
    counts, seen = (
        [given or int(rng.choice([1, 2, 2, 2, 3 if agents == 1 else 2])) for _ in range(agents)]
        for given in (actions, observations)
    )
    a, o = math.prod(counts), math.prod(seen)
    rewards = rng.normal(size=(a, size)) * rng.choice([1e-3, 1, 1, 1e4]) + rng.choice([0, 0, 5])
    moves = 0.5 * distributions(rng, (a, size, size), density) + 0.5 * np.eye(size) * (seed % 2)
    moves /= moves.sum(axis=-1, keepdims=True)
    return Dense(
        moves,
        distributions(rng, (a, size, o), density),
        rewards,
        distributions(rng, (size,), 0.8),
        counts,
        seen,
    )


def best_value(model, horizon, discount):
    """Of one agent, over all histories."""
    operators = model.operators

    def value(belief, steps):
        if steps == 0 or not belief.any():
            return 0.0
        return max(
            belief @ r + discount * sum(value(belief @ g, steps - 1) for g in own)
            for r, own in zip(model.rewards, operators, strict=True)
        )

    return value(model.start, horizon)


def best_team_value(model, horizon, discount):
    """Over all joint trees. The values of each depth are an array by the agents' trees and the
    state.
    """
    agents, size = len(model.actions), len(model.start)
    rewards, operators = (
        model.rewards.reshape(*model.actions, size),
        model.operators.reshape(*model.actions, *model.observations, size, size),
    )
    values = rewards
    for _ in range(horizon - 1):
        trees = [
            np.array([*product(range(a), *[range(n)] * o)])
            for a, o, n in zip(model.actions, model.observations, values.shape, strict=False)
        ]
        firsts = np.ix_(*(own[:, 0] for own in trees))
        longer = rewards[firsts].copy()
        for seen in product(*map(range, model.observations)):
            later = values[np.ix_(*(trees[i][:, 1 + seen[i]] for i in range(agents)))]
            longer += discount * np.einsum("...st,...t->...s", operators[(*firsts, *seen)], later)
        values = longer
    return (values @ model.start).max()


def policy_value(model, policy, horizon, discount):
    """Of graphs whose names are positions: by recursion or, for ever, by one linear system."""
    graphs, operators = [own["nodes"] for own in policy.get("agents", [policy])], model.operators

    def action(nodes):
        return np.ravel_multi_index(
            [int(own[n]["action"]) for own, n in zip(graphs, nodes, strict=True)], model.actions
        )

    @cache
    def value(nodes, steps):
        total = model.rewards[action(nodes)]
        for o, seen in enumerate(product(*map(range, model.observations)) if steps > 1 else ()):
            following = tuple(
                own[n]["next"][z] for own, n, z in zip(graphs, nodes, seen, strict=True)
            )
            total = total + discount * operators[action(nodes), o] @ value(following, steps - 1)
        return total

    if horizon:
        return model.start @ value((0,) * len(graphs), horizon)
    (nodes,), size = graphs, len(model.start)
    chain = np.zeros((len(nodes), size, len(nodes), size))
    for i, node in enumerate(nodes):
        for o, following in enumerate(node["next"]):
            chain[i, :, following] += operators[action([i]), o]
    rewards = np.concatenate([model.rewards[action([i])] for i in range(len(nodes))])
    return (
        model.start
        @ np.linalg.solve(
            np.eye(len(rewards)) - discount * chain.reshape(len(rewards), -1), rewards
        )[:size]
    )


def random_controller(seed, observations, actions, nodes, sharpness=4):
    """Observation × action × from × to. The last observation is "none yet"."""
    weights = (
        np.random.default_rng(seed).random((observations + 1, actions, nodes, nodes)) ** sharpness
    )
    return weights / weights.sum(axis=(1, 3), keepdims=True)


def tiger_expert():
    """It listens until one side leads by two. Its node is the lead, plus 1, or 3 after a door."""
    matrices = np.zeros((3, 3, 4, 4))
    matrices[2, 0, :, 1] = matrices[:2, 0, 3, 1] = 1
    for heard, lead in product(range(2), (-1, 0, 1)):
        new = lead + (1, -1)[heard]
        matrices[
            (heard, {2: 2, -2: 1}[new], lead + 1, 3)
            if abs(new) == 2
            else (heard, 0, lead + 1, new + 1)
        ] = 1
    return matrices


def controller_value(model, matrices, horizon, discount):
    """By the dense chain over observation, state and node."""
    (seen, _, nodes, _), size = matrices.shape, len(model.start)
    chain = np.zeros((seen, size, nodes) * 2)
    chain[:, :, :, :-1] = np.einsum("oagh,apst->osgpth", matrices, model.operators)
    rewards, start = (
        np.einsum("oagh,as->osg", matrices, model.rewards).ravel(),
        np.zeros((seen, size, nodes)),
    )
    start[-1, :, 0], chain = model.start, discount * chain.reshape(len(rewards), -1)
    if horizon is None:
        return start.ravel() @ np.linalg.solve(np.eye(len(chain)) - chain, rewards)
    return sum(start.ravel() @ np.linalg.matrix_power(chain, t) @ rewards for t in range(horizon))


def episodes_of(model, matrices, count, length, seed):
    """A controller's episodes as columns, with each action's chance given what came before it."""
    rng, every = np.random.default_rng(seed), np.arange(count)

    def draw(chances):
        sums = chances.cumsum(axis=1)
        return (sums <= sums[:, -1:] * rng.random((count, 1))).sum(axis=1)

    states, seen, steps = draw(np.tile(model.start, (count, 1))), np.full(count, -1), []
    beliefs = np.tile(np.eye(1, matrices.shape[2]), (count, 1))
    for _ in range(length):
        joint = np.einsum("eg,eagh->eah", beliefs, matrices[seen])
        actions = draw(joint.sum(axis=2))
        chances, rewards = joint[every, actions].sum(axis=1), model.rewards[actions, states]
        beliefs, states = (
            joint[every, actions] / chances[:, None],
            draw(model.moves[actions, states]),
        )
        seen = draw(model.signals[actions, states])
        steps.append((every, actions, seen, rewards, chances.clip(max=1)))
    names = "episode", "action", "observation", "reward", "probability"
    return {
        name: np.array(column).T.ravel()
        for name, column in zip(names, zip(*steps, strict=True), strict=True)
    }


def dense_of(model):
    """From one of Cautio's own, with positions for names."""
    shape = *model.rewards.shape, -1
    moves, signals = (table.toarray().reshape(shape) for table in (model.moves, model.signals))
    return Dense(moves, signals, model.rewards, model.start, [len(moves)], [signals.shape[2]])
