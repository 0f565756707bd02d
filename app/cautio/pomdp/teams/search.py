"""The best joint policy, by branch and bound over the team's occupancies.

A rule for one step is limited by what the team could earn if all agents were told one another's
types, of this step or an earlier one. Those are smaller problems of the same kind, which are solved
and remembered in the same way.
"""

import math

import numpy as np

from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.deadlines import Deadline, seconds_left
from cautio.pomdp.model import Model
from cautio.pomdp.objective import Bounds, Objective
from cautio.pomdp.planning.planner import Plan, Report, Status
from cautio.pomdp.planning.upper import Upper
from cautio.pomdp.teams.endings import endings_of
from cautio.pomdp.teams.games import best_rules
from cautio.pomdp.teams.nodes import Node, Nodes, Part
from cautio.pomdp.teams.occupancy import SAMENESS, advance, joint_actions, team_of
from cautio.pomdp.teams.trees import Forest, Tree, grown

_MOST_NUMBERS, _LARGEST_STEP = 100_000_000, 4_000_000
_GREEDY_JOINT_TYPES, _TYPES_WORTH_SCREENING = 36, 20
_NO_MERGING = 2**62
# Each pass refutes the top of the gap, so that a search that is cut short has a good limit.
_SHARES_OF_THE_GAP = 0.3, 0.3, 0.3, 0.0


class _StopError(Exception):
    def __init__(self, status: Status) -> None:
        self.status = status


def search(
    model: Model, objective: Objective, gap: float, deadline: Deadline, report: Report
) -> Plan[list[Tree]]:
    return _Search(model, objective, deadline).run(gap, report)


class _Search:
    def __init__(self, model: Model, objective: Objective, deadline: Deadline) -> None:
        self._model, self._objective, self._deadline, self._team = (
            model,
            objective,
            deadline,
            team_of(model),
        )
        self._rules = np.array(
            np.unravel_index(np.arange(len(model.actions)), self._team.actions)
        ).T.copy()
        layers = Upper(model, objective, deadline).layers
        # By steps to go, for a team that shares all it sees and is told each state a step late.
        self._informed = [
            layer.limits[: len(model.states)] for layer in [layers[-1], *layers[::-1]]
        ]
        self._nodes = Nodes(self._informed, self._team.observations)
        self._endings = endings_of(self._team, objective.discount)
        self._tie = SAMENESS * float(np.abs(model.rewards).max()) * objective.length

    def run(self, gap: float, report: Report) -> Plan[list[Tree]]:
        root, history = (
            self._nodes.at_belief(self._model.start, len(self._informed) - 1),
            list[Bounds](),
        )
        self._begin_greedily(root)
        # At each step, near-copies among each agent's types and among the nodes count as equal.
        margin = (
            self._objective.rounding(self._model)
            + 4 * (len(root.types) + 2) * root.steps * self._tie
        )
        status: Status = "solved"

        def note() -> None:
            history.append(Bounds(root.low - margin, max(root.high, root.low) + margin))
            report(history[-1])

        try:
            for share in _SHARES_OF_THE_GAP:
                note()
                self._solve(root, root.low + max(share * (root.high - root.low), gap - 2 * margin))
        except _StopError as stop:
            status = stop.status
        note()
        return Plan([trees[0] for trees in root.forest or []], history, status)

    def _begin_greedily(self, root: Node) -> None:
        """The rule that looks best at each step, with few types."""
        masses, types, value, steps = root.masses, root.types, 0.0, []
        most = max(int(_GREEDY_JOINT_TYPES ** (1 / len(types))), 1)
        for t in range(root.steps):
            payoffs = masses @ self._informed[root.steps - t]
            rule = best_rules(payoffs, types, self._team.actions, -math.inf, 1, self._deadline)[0][
                0
            ]
            reward, after = advance(self._team, masses, types, rule, most)
            steps.append((types, rule, self._team.observations, after.heirs))
            value, masses, types = (
                value + self._objective.discount**t * reward,
                after.masses,
                after.types,
            )
        root.low, root.forest = value, []
        for step in reversed(steps):
            root.forest = grown(step[0], step[1], step[2], step[3], root.forest)

    def _target(self, node: Node, floor: float) -> float:
        """What a rule must beat to matter. A tie is wider than those of the steps that follow."""
        return max(floor, node.low + node.steps * self._tie)

    def _solve(self, node: Node, floor: float) -> None:
        """Until `high` is down to `floor` or to `low`."""
        if node.high <= self._target(node, floor):
            return
        if node.steps == 1 or (node.steps in self._endings and len(node.masses) > 1):
            self._finish(node, self._target(node, floor))
        elif len(node.masses) > 1:
            self._branch(node, floor)
        else:
            for action in np.argsort(-node.limits, kind="stable").tolist():
                self._refine(node, action, self._target(node, floor))

    def _finish(self, node: Node, floor: float) -> None:
        trees, counts, values = self._endings[node.steps]
        self._check(len(node.masses) * values.shape[1])
        rules, worth = self._best_rules(node.masses @ values, node.types, counts, floor, 1)
        node.high = worth[0] if worth else floor
        if worth:
            chosen = iter(rules[0].tolist())
            node.low = worth[0]
            node.forest = [
                [own[next(chosen)] for _ in range(count)]
                for own, count in zip(trees, node.types.tolist(), strict=True)
            ]

    def _refine(self, belief: Node, action: int, floor: float) -> float:
        """The limit for a first action, lowered to `floor` or to the truth."""
        limit = belief.limits.item(action)
        if limit > floor and not belief.is_exact[action]:
            low, limit = self._follow(belief, self._rules[action], floor, limit)
            belief.limits[action], belief.is_exact[action] = (
                limit,
                limit <= low + belief.steps * self._tie,
            )
            belief.high = min(belief.high, float(belief.limits.max()))
        return float(limit)

    def _branch(self, node: Node, floor: float) -> None:
        """Try the rules in order of their limits, in ever larger lots."""
        self._forget(node)
        joints, chances, beliefs = zip(*self._nodes.beliefs_in(node), strict=True)
        payoffs, most, seen = np.zeros((len(node.masses), len(self._rules))), 2, set[bytes]()
        while node.high > self._target(node, floor):
            payoffs[[*joints]] = (
                np.array([belief.limits for belief in beliefs]) * np.array(chances)[:, None]
            )
            rules, limits = self._best_rules(
                payoffs, node.types, self._team.actions, self._target(node, floor), most
            )
            for rule, limit in zip(rules, limits, strict=True):
                if min(limit, node.high) > self._target(node, floor) and rule.tobytes() not in seen:
                    seen.add(rule.tobytes())
                    self._try(node, rule, floor)
            target = self._target(node, floor)
            node.high, most = (
                min(node.high, max(target, limits[-1]) if len(limits) == most else target),
                4 * most,
            )

    def _try(self, node: Node, rule: Ints, floor: float) -> None:
        """Follow a rule, unless a cheaper limit rules it out."""
        self._check(0)
        taken, limit = self._taken(node, rule)
        target = self._target(node, floor)
        for weight, belief, action, before in taken:
            if limit > target and not belief.is_exact[action]:
                limit -= weight * (
                    before
                    - self._refine(belief, action, before - (limit - target + self._tie) / weight)
                )
        for lag in range(
            len(node.origins or ()) if len(node.masses) >= _TYPES_WORTH_SCREENING else 0
        ):
            if limit > (target := self._target(node, floor)):
                limit = min(limit, self._screen(self._nodes.by_origin(node, lag), rule, target))
        if limit > (target := self._target(node, floor)):
            self._follow(node, rule, target, limit)

    def _taken(self, node: Node, rule: Ints) -> tuple[list[tuple[float, Node, int, float]], float]:
        """Each joint type's probability, belief, action and limit, and then the rule's limit."""
        actions = joint_actions(self._team.actions, node.types, rule).tolist()
        taken = [
            (weight, belief, actions[j], belief.limits.item(actions[j]))
            for j, weight, belief in self._nodes.beliefs_in(node)
        ]
        return taken, sum([weight * limit for weight, _, _, limit in taken])

    def _forget(self, node: Node) -> None:
        """Agents may ignore their types, and after a fresh start that is often best."""
        blurred = self._nodes.at_belief(node.masses.sum(axis=0), node.steps)
        if blurred.forest and blurred.low > node.low:
            node.low, node.forest = (
                blurred.low,
                [
                    trees * count
                    for trees, count in zip(blurred.forest, node.types.tolist(), strict=True)
                ],
            )

    def _screen(self, parts: list[Part], rule: Ints, floor: float) -> float:
        """A limit on a rule from its worth in each part, lowered to `floor` if it can be."""
        known = []
        for _, node, places in parts:
            if (key := rule[places].tobytes()) not in node.tried:
                node.tried[key] = -math.inf, self._taken(node, rule[places])[1]
                self._nodes.held += len(places) + 30
            known.append(node.tried[key][1])
        limit = (
            sum([part.weight * high for part, high in zip(parts, known, strict=True)])
            if parts
            else math.inf
        )
        for (weight, node, places), before in zip(parts, known, strict=True):
            if limit <= floor:
                break
            low, high = node.tried[key := rule[places].tobytes()]
            if high > max(
                aim := before - (limit - floor + self._tie) / weight, low + node.steps * self._tie
            ):
                low, high = node.tried[key] = self._follow(node, rule[places], aim, high)
            limit -= weight * (before - high)
        return limit

    def _follow(self, node: Node, rule: Ints, floor: float, limit: float) -> tuple[float, float]:
        """Bounds on the value of beginning with this rule, which is known to be at most `limit`."""
        self._check(node.masses.size * len(self._model.observations))
        reward, after = advance(self._team, node.masses, node.types, rule, _NO_MERGING)
        discount, parts = self._objective.discount, self._nodes.following(node, after)
        high = reward + discount * sum([part.weight * part.node.high for part in parts])
        for (weight, child, _), before in [(part, part.node.high) for part in parts]:
            if high > floor:
                others = high - discount * weight * before
                if len(parts) == 1:
                    child.high = max(min(child.high, (limit - others) / discount), child.low)
                self._solve(child, (floor - others) / (discount * weight))
                high = others + discount * weight * child.high
        low = reward + discount * sum([part.weight * part.node.low for part in parts])
        if low > node.low:
            node.low, node.forest = (
                low,
                grown(
                    node.types,
                    rule,
                    self._team.observations,
                    after.heirs,
                    _joined(parts, after.types),
                ),
            )
        return low, min(high, limit)

    def _best_rules(
        self, payoffs: Floats, types: Ints, actions: Ints, floor: float, most: int
    ) -> tuple[Ints, list[float]]:
        self._check(most * int(types.sum()))
        rules, values, is_whole = best_rules(payoffs, types, actions, floor, most, self._deadline)
        if not is_whole:
            raise _StopError("time_limit")
        return rules, values.tolist()

    def _check(self, numbers: int) -> None:
        if seconds_left(self._deadline) <= 0:
            raise _StopError("time_limit")
        if numbers > _LARGEST_STEP or self._nodes.held > _MOST_NUMBERS:
            raise _StopError("size_limit")


def _joined(parts: list[Part], types: Ints) -> Forest:
    if len(parts) == 1:
        return parts[0].node.forest or []
    trees: dict[int, Tree] = {}
    for _, node, places in parts:
        trees.update(
            zip(places.tolist(), (tree for own in node.forest or [] for tree in own), strict=True)
        )
    ordered = (trees[place] for place in sorted(trees))
    return [[next(ordered) for _ in range(count)] for count in types.tolist()]
