"""The answers of the library and the client. Each is also the API's JSON object, as a dictionary.

The fields that are listed are the main ones. docs/api.md and docs/models.md have them all.
"""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar, Literal, cast

from cautio.interface import plots
from cautio.interface.records import Record, Row, Tabular, flat, scalars

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Action = str | int | float
Document = dict[str, Any]

_FIELDS_SHOWN = 6


class Answer(Tabular, Record):
    _headline: ClassVar[tuple[str, ...]] = ()
    _table: ClassVar[str | None] = None  # the field that has a row for each of its entries
    _coordinates: Sequence[str] = ()

    def _summary(self) -> Mapping[str, Any]:
        headline = {name: self[name] for name in self._headline if name in self}
        if count := self.get("upper_steps_on_range"):
            headline["upper_steps_on_range"] = count
        return headline or dict(islice(scalars(self).items(), _FIELDS_SHOWN))

    def _rows(self) -> list[Row]:
        lists = (v for v in self.values() if isinstance(v, list) and v and isinstance(v[0], dict))
        return [flat(row) for row in (self[self._table] if self._table else next(lists, [self]))]

    def _named(self, state: Sequence[float], suffix: str = "") -> Row:
        names = self._coordinates[: len(state)] or [f"x[{i}]" for i in range(len(state))]
        return {name + suffix: value for name, value in zip(names, state, strict=True)}

    def _with_states(self, entries: list[Any]) -> list[Row]:
        """With a prefix, since a coordinate may be called `step` or `score`."""
        return [
            flat(entry | {"state": {}})
            | {f"state.{name}": value for name, value in self._named(entry["state"]).items()}
            for entry in entries
        ]


class Bound(Answer):
    """No system that fits the log and the assumptions returns less than `lower_bound`.

    With constraints or a goal there may be no return to bound, and `no_bound` then says why.
    """

    lower_bound: float | None
    upper_bound: float | None
    steps_on_range: int
    actions: list[Action | list[float]] | None
    constraints: list[Record] | None
    goal: Record | None
    proved_part: Record | None
    lost: list[Record] | None
    invariant: Record | None
    no_bound: str | None
    status: str
    method: str
    steps: list[Record]
    certificate: Document
    upper_certificate: Document | None

    _headline = "actions", "lower_bound", "upper_bound", "steps_on_range", "status"

    @property
    def is_proved(self) -> bool:
        """Whether every constraint and any goal is proved, from every start."""
        return "lost" not in self

    def _summary(self) -> Mapping[str, Any]:
        verdicts = {
            "constraints": [own["verdict"] for own in self.get("constraints", ())],
            "goal": self.get("goal", {}).get("verdict"),
        }
        bounds = {name: value for name, value in super()._summary().items() if value is not None}
        return {name: value for name, value in verdicts.items() if value} | bounds

    def _rows(self) -> list[Row]:
        rows = []
        for t, step in enumerate(self.get("steps", ())):
            rows.append({"step": t, **scalars(step | {"enclosure": {}})})
            rows[-1] |= flat({name: step[name] for name in ("inputs", "labels") if name in step})
            if box := step["enclosure"]:
                sides = (self._named(box[side], f"_{side}").items() for side in ("low", "high"))
                rows[-1] |= dict(cell for pair in zip(*sides, strict=True) for cell in pair)
        return rows

    def plot(self) -> "Figure":
        """Where each coordinate is proved to be, step by step."""
        boxes = [step["enclosure"] for step in self["steps"] if step["enclosure"]]
        return plots.tube(boxes, [*self._named(boxes[0]["low"] if boxes else [])])


class Design(Bound):
    """A policy, of which all that was asked is proved. `python` is its source as a function."""

    policy: Document
    form: str
    parameters: Record | None
    python: str

    _headline = "form", "lower_bound", "upper_bound", "steps_on_range", "status"


class Exported(Answer):
    """`python` is the source of a function, `policy`."""

    policy: Document
    python: str

    def __repr__(self) -> str:
        return f"Exported({len(self.python.splitlines())} lines of python)"


class Filtered(Answer):
    """`action` is proved safe. With the verdict `none` there is no such action, and it is None."""

    verdict: Literal["passed", "changed", "none"]
    action: Action | list[float] | None
    margin: float | None


class Bounds(Answer):
    """A bound from each initial state, and on the mean return over them."""

    mean_lower_bound: float | None
    mean_upper_bound: float | None

    _headline = "mean_lower_bound", "mean_upper_bound", "steps_on_range"

    @property
    def results(self) -> list[Bound]:
        return [typed("bounds", own, self._coordinates) for own in self["results"]]

    def _rows(self) -> list[Row]:
        return [dict(own._summary()) for own in self.results]


class BestSequence(Answer):
    """The sequence whose worst case is best. With `cannot_tell`, `actions` is None."""

    verdict: Literal["chosen", "cannot_tell"]
    actions: list[Action] | None
    lower_bound: float
    upper_bound: float | None
    steps_on_range: int
    regret: float | None
    proved_optimal: bool | None
    ranking: list[Record]
    certificate: Document | None
    regret_certificate: Document | None

    _headline = "verdict", "actions", "lower_bound", "upper_bound", "regret", "steps_on_range"
    _table = "ranking"

    def _summary(self) -> Mapping[str, Any]:
        status = self["search"]["status"]
        return {**super()._summary(), **({} if status == "solved" else {"search": status})}

    def plot(self) -> "Figure":
        """The return of each ranked sequence."""
        return plots.intervals(self["ranking"])


class BestSequences(Tabular, list[BestSequence | None]):
    """One for each initial state."""

    def _summary(self) -> Mapping[str, Any]:
        chosen = sum(result is not None and result.verdict == "chosen" for result in self)
        on_range = sum(result is not None and result.steps_on_range > 0 for result in self)
        return {"states": len(self), "chosen": chosen, "on_range": on_range}

    def _rows(self) -> list[Row]:
        return [dict(result._summary()) if result else {} for result in self]


class Batch(Answer):
    """A batch as a job gives it."""

    @property
    def results(self) -> BestSequences:
        return BestSequences(result and BestSequence(result) for result in self["results"])

    def _summary(self) -> Mapping[str, Any]:
        return self.results._summary()

    def _rows(self) -> list[Row]:
        return self.results._rows()


class Comparison(Answer):
    """The sequence's true return minus the baseline's lies between the two differences."""

    verdict: Literal["better", "worse", "cannot_tell"]
    least_difference: float
    greatest_difference: float
    steps_on_range: int

    _headline = "verdict", "least_difference", "greatest_difference", "steps_on_range"

    @property
    def sequence(self) -> Bound:
        return cast(Bound, typed("bounds", self["sequence"], self._coordinates))

    @property
    def baseline(self) -> Bound:
        return cast(Bound, typed("bounds", self["baseline"], self._coordinates))

    def _rows(self) -> list[Row]:
        return [dict(side._summary()) for side in (self.sequence, self.baseline)]

    def plot(self) -> "Figure":
        named = zip(("policy", "baseline"), self._rows(), strict=True)
        return plots.intervals([{"actions": [name]} | row for name, row in named])


class Sensitivity(Answer):
    """The decision is proved with the constants multiplied by up to `proved_up_to`."""

    decision: str
    proved_up_to: float | None
    fails_at: float | None
    steps_on_range: int
    curve: list[Record]

    _headline, _table = ("decision", "proved_up_to", "fails_at", "steps_on_range"), "curve"

    def plot(self) -> "Figure":
        return plots.lines(self["curve"], "factor", ["lower_bound", "upper_bound", "rival"])


class Measurements(Answer):
    """Where new transitions would most help to settle the choice."""

    verdict: Literal["chosen", "cannot_tell"]
    actions: list[Action] | None
    regret: float | None
    measurements: list[Record]

    _headline = "verdict", "actions", "lower_bound", "regret", "steps_on_range"

    def _rows(self) -> list[Row]:
        return self._with_states(self["measurements"])


class Dispersion(Answer):
    """The radius of the largest ball in a box that holds no logged state of some action."""

    dispersion: Record
    worst_gap: float | None
    by_action: list[Record]

    def _summary(self) -> Mapping[str, Any]:
        return flat(self)

    def _rows(self) -> list[Row]:
        return self._with_states(self["by_action"])


class Proposal(Answer):
    """`assumptions` can be passed to any question with `**`. Data can never confirm them."""

    assumptions: Document
    back_test: Record
    notes: list[str]
    in_words: list[str]

    def _summary(self) -> Mapping[str, Any]:
        tested = self["back_test"]
        return {"assumptions": [*self["assumptions"]], "back_test_trials": tested["trials"]}

    def _rows(self) -> list[Row]:
        fields = {**flat(self["assumptions"]), "by_action": self["assumptions"].get("by_action")}
        rows: list[Row] = [
            {"assumption": n, "value": v} for n, v in fields.items() if v is not None
        ]
        return rows + [{"assumption": "in words", "value": text} for text in self["in_words"]]


class Diagnostics(Answer):
    """What the log says of its own constants. `no_proposal` is the reason if there is none."""

    dynamics: Record | None
    reward: Record | None
    no_proposal: str | None

    @property
    def proposal(self) -> Proposal | None:
        return Proposal(self["proposal"]) if self["proposal"] else None

    def _summary(self) -> Mapping[str, Any]:
        found = {
            f"{row['output']}_smallest_constant": row["smallest_constant"] for row in self._rows()
        }
        return found | {"has_proposal": bool(self["proposal"])}

    def _rows(self) -> list[Row]:
        return [{"output": n, **scalars(self[n])} for n in ("dynamics", "reward") if self[n]]


class Verdict(Answer):
    """A valid certificate proves `claim` of `question`. It is true only if it is valid.

    `unchecked` names the fields of a whole answer that no certificate covers.
    """

    valid: bool
    reason: str | None
    claim: Record | None
    question: Document | None
    unchecked: list[str] | None

    def __bool__(self) -> bool:
        return self.valid

    def _summary(self) -> Mapping[str, Any]:
        return {**scalars(self), **self.get("claim", {})}


class Plan(Answer):
    """In the model, `policy` earns at least `lower_bound`, and none earns over `upper_bound`."""

    lower_bound: float
    upper_bound: float
    status: str
    policy: Document

    _headline, _table = ("lower_bound", "upper_bound", "status"), "progress"

    def plot(self) -> "Figure":
        """The bounds as they closed."""
        rounds = [{"round": i, **bounds} for i, bounds in enumerate(self["progress"])]
        return plots.lines(rounds, "round", ["lower_bound", "upper_bound"])


# By a question's path, or else by its last part or its first.
_TYPES: dict[str, type[Answer]] = {
    "bounds": Bound,
    "bounds/batch": Bounds,
    "design": Design,
    "policies/export": Exported,
    "safety-filter": Filtered,
    "best-sequence": BestSequence,
    "batch": Batch,
    "compare": Comparison,
    "sensitivity": Sensitivity,
    "next-measurements": Measurements,
    "dispersion": Dispersion,
    "diagnostics": Diagnostics,
    "verify": Verdict,
    "plan": Plan,
    "compress": Plan,
}


def typed(kind: str, fields: Mapping[str, Any], coordinates: Sequence[str] = ()) -> Any:
    parts = kind.split("/")
    answer = next(filter(None, map(_TYPES.get, (kind, parts[-1], parts[0]))), Answer)(fields)
    answer._coordinates = coordinates
    return answer
