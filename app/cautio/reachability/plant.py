"""A plant as far as it is known: its log, and the limits on its Taylor remainders."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cautio.assumptions.declared import Action
from cautio.assumptions.taylor import Smoothness, TaylorAssumptions, TaylorMode
from cautio.checker.formula import COS, SIN
from cautio.checker.size import MOST_TERMS, MOST_UNKNOWNS
from cautio.data.sample import Sample
from cautio.data.tree import Tree
from cautio.errors import ContradictionError, TimeLimitError, TooLargeError
from cautio.formulas.enclosure import LOW
from cautio.formulas.functions import range_of
from cautio.formulas.names import Names
from cautio.formulas.program import Enclosure, Program, noisy, stacked
from cautio.numerics.arrays import Floats, Ints
from cautio.numerics.deadlines import Deadline, is_overdue
from cautio.numerics.jit import kernel
from cautio.reachability.lemma import (
    CEILING,
    CENTRE,
    CONTRADICTED,
    FLOOR,
    PERIOD,
    PROVED,
    REACH,
    ROUNDING,
    Proof,
    Rows,
    prove_lemma,
)
from cautio.reachability.local_model import Bank, Lemma, LocalModel, image
from cautio.reachability.monomials import expansion, monomials
from cautio.reachability.neighbours import Nearness, distance_beyond, pool_near, tree_of
from cautio.reachability.observations import Observations, Points, observations_of
from cautio.reachability.zonotope import Zonotope

Label = Action | None


class UndeterminedError(Exception):
    """The rows do not tell the effect of some variable from those of the others."""

    def __init__(self, output: int, factors: tuple[int, ...]) -> None:
        self.output, self.factors = output, factors


class Output:
    """One output under one mode."""

    def __init__(self, plant: "Plant", label: Label, number: int, points: Points) -> None:
        self.label, self.number, self.points = label, number, points
        self.smoothness: Smoothness = plant.assumptions.modes[label].outputs[number]
        self.expansion = expansion(self.smoothness, plant.terms)
        if len(self.expansion.unknown) > MOST_UNKNOWNS:
            raise _too_many(len(self.expansion.unknown), "unknown coefficients", MOST_UNKNOWNS)
        self.tolerance = self.smoothness.tolerance + plant.observations.output_rounding.item(number)
        is_periodic = number < plant.coordinates.states and number in plant.coordinates.branches
        noise = self.tolerance + self.smoothness.disturbance
        self.rows = Rows(
            points.tree.table, points.outputs[number], number if is_periodic else -1, noise
        )
        # Under noise, a bound rests on the few rows whose noise was extreme, so more rows help.
        is_noisy = self.smoothness.tolerance + self.smoothness.disturbance > 0
        self.pool = (8 * len(self.expansion.unknown) + 64) * (3 if is_noisy else 1)
        # A row need be near only in the directions that bend.
        bends = np.zeros(len(points.spreads))
        for t in np.flatnonzero(self.expansion.remainder).tolist():
            factors = [*plant.terms.factors[t]]
            bends[factors] += self.expansion.remainder[t] * points.spreads[factors].prod()
        bends = bends ** (1 / self.smoothness.order)
        self.weights = (bends / bends.max() + 0.01 if bends.any() else 1.0) / points.spreads


class Plant:
    def __init__(
        self,
        whole: Sample,
        assumptions: TaylorAssumptions,
        names: Sequence[str],
        rounding: Floats | None = None,
    ) -> None:
        """`names` are for messages. `rounding` is that of the variables, if not the log's own."""
        self.whole, self.assumptions, self.coordinates = whole, assumptions, assumptions.coordinates
        self.names = [names[number] for number in self.coordinates.variables]
        n, modes = len(self.names), assumptions.modes.values()
        order = max(own.order for mode in modes for own in mode.outputs)
        if math.comb(n + order, order) > MOST_TERMS:
            raise _too_many(math.comb(n + order, order), "terms", MOST_TERMS)
        self.terms = monomials(n, order)
        self.audited = set[str | None]()  # the goals with which the audit has passed
        self.observations: Observations = observations_of(
            whole, self.coordinates, assumptions.domain
        )
        self.domain = self.observations.domain
        self.rounding = self.observations.rounding if rounding is None else rounding
        # A variable with limits stays between them, and does not wrap.
        self.periods = np.where(np.isfinite(self.domain[0]), 0.0, self.coordinates.lengths)
        self.outputs = {
            label: [Output(self, label, i, points) for i in range(len(self.mode(label).outputs))]
            for label, points in self.observations.modes.items()
            if label in assumptions.modes
        }
        self.learnt = {
            label: [own[j] for j in self.coordinates.learnt] for label, own in self.outputs.items()
        }
        spelt = Names(self.coordinates, self.coordinates.by_number[: self.coordinates.count])
        self.known = [
            (Program(spelt.read(own.formula, "filters"), spelt, "filters"), own)
            for own in self.coordinates.known.values()
        ]
        self._order = np.argsort([*self.coordinates.learnt, *self.coordinates.known])
        self._circles = np.array(self.coordinates.angles, np.int64).reshape(-1, 2)
        self._variables = np.array(self.coordinates.variables)

    def mode(self, label: Label) -> TaylorMode:
        return self.assumptions.modes[label]

    def assumed_of(self, label: Label) -> list[Output]:
        """The outputs that the log must fit: those that are learnt, and any logged reward."""
        return [*self.learnt[label], *self.outputs[label][self.coordinates.states :]]

    def with_known(self, learnt: Enclosure, on: Zonotope) -> Enclosure:
        """The whole next state."""
        if not self.known:
            return learnt
        found = [learnt]
        for program, (_, noise, low, high) in self.known:
            found.append(noisy(program.enclose(*on, 0, math.nan), noise))
            ends = found[-1].bounds[0, LOW:]
            ends[:] = ends.clip(low, high)
        forms, bounds = stacked(found)
        return Enclosure(forms[self._order], bounds[self._order])

    def blank_model(self, outputs: Sequence[Output], precision: float = 0.0) -> LocalModel:
        """A lemma serves while its error is under this share of its variable's spread."""
        enough = [precision and precision * own.points.spreads.item(own.number) for own in outputs]
        periods = np.array(
            [self.periods[own.number] if own.rows.own >= 0 else 0.0 for own in outputs]
        )
        disturbances = [own.smoothness.disturbance for own in outputs]
        return LocalModel.empty(
            disturbances, periods, enough, len(self.names), len(self.terms.factors)
        )

    def local_model(
        self,
        outputs: Sequence[Output],
        model: LocalModel,
        on: Zonotope,
        bank: Bank | None = None,
        branch: Floats | None = None,
        deadline: Deadline | None = None,
    ) -> tuple[LocalModel, Enclosure]:
        """A lemma that no longer serves gives way to an earlier one, or else to a new one.

        A reward's stay in their `branch`.
        """
        periods, recalled = self.periods if branch is None else np.zeros_like(self.periods), -1
        while True:
            forms, bounds, stale = image(*model[1:], self.terms.tree, periods, *on)
            if stale < 0:
                if recalled >= 0:
                    model.note_first_errors()
                return model, Enclosure(forms, bounds)
            output, key = (
                outputs[stale],
                (outputs[stale], None if branch is None else branch.tobytes()),
            )
            lemma = (
                bank.nearest(key, on.forms[: len(periods), 0], output.weights, periods)
                if bank and stale > recalled
                else None
            )
            if lemma is None or lemma is model.lemmas[stale]:
                if deadline:
                    require_time(deadline)
                lemma = self._lemma(output, on, self.domain if branch is None else branch)
                if bank:
                    bank.add(key, lemma)
            recalled = stale
            model = model.replaced(
                stale, lemma, output.expansion.unknown, output.expansion.remainder
            )

    def _lemma(self, output: Output, on: Zonotope, domain: Floats) -> Lemma:
        n = len(self.names)
        frame = self.frame(domain)
        _centre(on.box, self.periods, frame)
        centre = frame[CENTRE, :n]
        pool = pool_near(
            output.points.tree, centre, output.weights, self.coordinates.lengths, output.pool
        )
        return Lemma(output.label, output.number, centre, self.prove(output, pool, frame, False))

    def frame(self, domain: Floats) -> Floats:
        """Rows at the very edge of a periodic variable's domain may belong beyond it."""
        frame, lengths = np.zeros((6, len(self.names))), self.coordinates.lengths
        frame[PERIOD], frame[ROUNDING] = lengths, self.rounding
        room = (lengths > 0) * (2 * frame[ROUNDING] + 1e-9 * lengths)
        frame[FLOOR], frame[CEILING] = domain[0] + room, domain[1] - room
        return frame

    def prove(self, output: Output, pool: Ints, frame: Floats, only_fits: bool) -> Proof:
        proof = prove_lemma(output.rows, pool, frame, self.terms.tree, output.expansion, only_fits)
        if proof.status == CONTRADICTED:
            raise self._contradiction(output, proof.bases[0])
        if proof.status != PROVED and not only_fits:
            term = output.expansion.unknown[proof.term]
            raise UndeterminedError(output.number, self.terms.factors[term])
        return proof

    def name_of(self, output: int) -> str:
        return (
            f"the next {self.names[output]}" if output < self.coordinates.states else "the reward"
        )

    def _contradiction(self, output: Output, found: Ints) -> ContradictionError:
        rows = sorted(set(self.whole_rows(output.points.places[found[found >= 0]]).tolist()))
        listed = ", ".join(map(str, rows[:12])) + " and more" * (len(rows) > 12)
        kind, label = output.smoothness.declared_as, output.label
        return ContradictionError(
            f"No function within the declared {kind} gives {self.name_of(output.number)} of rows "
            f"{listed}{'' if label is None else f' (action {label!r})'}. Raise its limits, or its "
            "tolerance or disturbance if it is noisy. If these rows lie at a wall, a clipped value "
            "or a wrapped angle, leave that out of the region.",
            field=kind,
            output=self.name_of(output.number).removeprefix("the ").removeprefix("next "),
            rows=rows,
            **({} if label is None else {"action": label}),
        )

    def whole_rows(self, places: Ints) -> Ints:
        """As the file counts them. Places past the table's end are those of unlinked rows."""
        whole = self.whole
        if whole.unlinked and places.max(initial=0) >= len(whole.rows):
            return np.append(whole.rows, whole.unlinked.rows)[places]
        return whole.rows[places]

    def as_logged(self, box: Floats) -> Floats:
        """A box of the variables, as one of the coordinates and then the inputs."""
        return _with_circles(box, self._variables, self._circles, self.coordinates.logged)

    @cached_property
    def nearness(self) -> dict[Label, Nearness]:
        """Distances are between logged states, with their inputs."""
        whole, coordinates, d = self.whole, self.coordinates, self.coordinates.logged
        weights = np.insert(
            1 / np.array(self.assumptions.scale), d, np.zeros(len(coordinates.angles))
        )
        if coordinates.filters:
            # The state is then made of noisy outputs and of stages, which no log fills.
            weights[:d] *= np.isin(range(d), [own.of for own in coordinates.exogenous])
        periods = np.zeros(len(weights))
        for of, low, high in coordinates.periods:
            periods[of] = high - low

        def tree(places: Ints) -> Tree:
            inputs = [whole.inputs.values[whole.rows[places]]] if coordinates.inputs else []
            angles = np.zeros((len(places), len(coordinates.angles)))
            columns = [
                whole.tree.table[places, :d],
                angles,
                *inputs,
                whole.stretches()[places, None],
            ]
            return tree_of(np.hstack(columns), np.append(weights, 0.0))[0]

        trees = whole.memo.get(
            (coordinates, self.assumptions.domain, self.assumptions.scale),
            lambda: {label: tree(own.places) for label, own in self.observations.modes.items()},
            lambda found: [array for own in found.values() for array in own],
        )
        return {
            label: Nearness(
                own,
                weights,
                periods,
                coordinates.count,
                float(self.mode(label).max_distance),
                float(self.assumptions.where_sparse),
                np.full(len(own.table), math.nan),
            )
            for label, own in trees.items()
            if label in self.assumptions.modes
        }

    def distance(self, label: Label, logged: Floats) -> tuple[float, bool]:
        """From a box's centre to the data, and whether some of it may be too far from them."""
        return distance_beyond(self.nearness[label], logged)


def require_time(deadline: Deadline) -> None:
    if is_overdue(deadline):
        raise TimeLimitError(
            "No bound was proved in time. Raise time_limit or shorten the horizon."
        )


@kernel
def _centre(box: Floats, periods: Floats, frame: Floats) -> None:
    """The middle of the box, within the frame's own limits. They wrap where `periods` say."""
    for j in range(len(periods)):
        centre = 0.5 * (box[0, j] + box[1, j])
        frame[REACH, j] = 0.5 * (box[1, j] - box[0, j])
        if periods[j] > 0.0 and frame[FLOOR, j] == -math.inf:
            centre -= periods[j] * np.rint(centre / periods[j])
        frame[CENTRE, j] = min(max(centre, frame[FLOOR, j]), frame[CEILING, j])


@kernel
def _with_circles(box: Floats, variables: Ints, circles: Ints, logged: int) -> Floats:
    found = np.empty((2, len(variables) + 2 * len(circles)))
    for j, number in enumerate(variables):
        found[0, number], found[1, number] = box[0, j], box[1, j]
    for a in range(len(circles)):
        for side in range(2):
            found[0, circles[a, side]], found[1, circles[a, side]] = range_of(
                SIN if side else COS, 0.0, found[0, logged + a], found[1, logged + a]
            )
    return found


def _too_many(count: int, what: str, limit: int) -> TooLargeError:
    return TooLargeError(
        f"A local model would have {count} {what}, and the limit is {limit}. Lower the order, or "
        "declare lower derivatives that are 0.",
        field="derivatives",
        limit=limit,
    )
