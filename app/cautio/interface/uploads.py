"""Logs, models and episodes that were read here or uploaded to a server."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from cautio.interface import plots
from cautio.interface.answers import Answer, Document, Plan, Proposal
from cautio.interface.records import Record, Row, Tabular, scalars

if TYPE_CHECKING:
    import pandas
    from plotly.graph_objects import Figure

    from cautio.interface.calls import Calls

# Pairs of an action and an observation, or objects with those two fields.
History = Iterable[Any]


def steps(history: History) -> list[Mapping[str, Any]]:
    names = "action", "observation"
    return [s if isinstance(s, Mapping) else dict(zip(names, s, strict=True)) for s in history]


class Log(Tabular, Record):
    """Logged transitions. Its fields say how they were read."""

    id: str
    rows: int
    coordinates: list[str]

    def __init__(self, calls: "Calls", description: Mapping[str, Any], content: Any = None) -> None:
        """The library keeps the `content` for as long as this object lives."""
        super().__init__(description)
        self._calls, self._content = calls, content

    def __reduce__(self) -> Any:
        if self._content is not None:
            raise TypeError("A log cannot be pickled or copied. Read its file where it is needed.")
        # A server knows it by its id, so the connection can stay behind.
        return dict, (dict(self),)

    def propose(self, **fields: Any) -> Proposal:
        return self._calls.propose(self, **fields)

    def _summary(self) -> Mapping[str, Any]:
        counts = {name: self[name] for name in ("name", "rows", "terminal_rows", "coordinates")}
        if self.get("inputs"):
            return counts | {"inputs": [entry["name"] for entry in self["inputs"]]}
        return counts | {"actions": [entry["action"] for entry in self["actions"]]}

    def _rows(self) -> list[Row]:
        return [{"column": column["name"], "role": column["role"]} for column in self["columns"]]

    def to_frame(self) -> "pandas.DataFrame":
        """The transitions as they were read. It needs pandas."""
        from pyarrow import parquet

        return parquet.read_table(self._calls.download(self)).flatten().to_pandas()

    def plot(self) -> "Figure":
        """Each coordinate, at up to 2,000 rows."""
        return plots.states(self._calls.rows(self), self["coordinates"])


class Upload:
    """Other keywords are the request's fields, where an upload stands for its id."""

    path: ClassVar[str]

    def __init__(self, calls: "Calls", description: Mapping[str, Any], content: Any = None) -> None:
        self._calls, self._content, self.description = calls, content, Record(description)
        self.id: str = description["id"]

    def __repr__(self) -> str:
        fields = scalars(self.description).items()
        shown = [f"{name}={value!r}" for name, value in fields if name not in ("id", "created_at")]
        return f"{type(self).__name__}({', '.join(shown)})"

    def ask(self, question: str, **fields: Any) -> Any:
        """Any question, by the last part of its path."""
        return self._calls.ask(f"{self.path}/{self.id}/{question}", None, **fields)

    def submit(self, question: str, **fields: Any) -> Any:
        """The same as a job, on a server."""
        return self._calls.submit(f"{self.path}/{self.id}/{question}", **fields)

    def delete(self) -> None:
        self._calls.delete(self)

    def policy_gradient(self, /, **fields: Any) -> Answer:
        """A policy with memory: by exact gradients in a model, or from logged episodes."""
        return self._answer("policy-gradient", fields)

    def _answer(self, question: str, fields: Mapping[str, Any], **named: Any) -> Answer:
        answer: Answer = self.ask(question, **fields, **named)
        return answer


class Episodes(Upload):
    """Episodes of named actions and observations."""

    path = "episodes"

    def imitate(self, /, **fields: Any) -> Answer:
        """A predictive policy that acts as these demonstrations do."""
        return self._answer("imitation", fields)

    def departures(self, /, policy: Document, **fields: Any) -> Answer:
        """Where these episodes depart from an imitated policy."""
        return self._answer("departures", fields, policy=policy)


class Model(Upload):
    """An MDP, a POMDP or a Dec-POMDP."""

    path = "models"

    def psr(self, /, **fields: Any) -> Answer:
        """The exact predictive state representation."""
        return self._answer("psr", fields)

    def predict(
        self, /, history: History = (), tests: Iterable[History] = (), **fields: Any
    ) -> Answer:
        """The state after a history, and the probability of any tests."""
        return self._answer("predict", fields, history=steps(history), tests=[*map(steps, tests)])

    def plan(self, /, **fields: Any) -> Plan:
        """A policy, and bounds on the best value."""
        return Plan(self.ask("plan", **fields))

    def compress(self, /, dimension: int, **fields: Any) -> Plan:
        """A policy that is planned in fewer dimensions, and its value in the true model."""
        return Plan(self.ask("compress", dimension=dimension, **fields))

    def act(self, policy: Document, history: History = (), **fields: Any) -> Answer:
        """A policy's action after a history."""
        return self._answer("act", fields, policy=policy, history=steps(history))

    def evaluate(self, /, policy: Document, **fields: Any) -> Answer:
        """Bounds on a policy's own value."""
        return self._answer("evaluate", fields, policy=policy)

    def simulate(self, /, policy: Document, **fields: Any) -> Answer:
        """Seeded episodes of a policy, with a confidence interval."""
        return self._answer("simulate", fields, policy=policy)

    def minimise(self, /, **fields: Any) -> Answer:
        """The smallest MDP that behaves the same."""
        return self._answer("minimise", fields)

    def soft_homomorphism(self, /, target: "Model | str", **fields: Any) -> Answer:
        """The closest soft map onto another MDP."""
        return self._answer("soft-homomorphism", fields, target=target)

    def transfer(self, /, demonstrations: Episodes | str, **fields: Any) -> Answer:
        """Demonstrated actions, carried to states with like surroundings."""
        return self._answer("transfer", fields, demonstrations=demonstrations)

    def inverse_reinforcement(
        self, /, demonstrations: Episodes | str, features: Any, **fields: Any
    ) -> Answer:
        """A reward under which the demonstrations are best, and its policy."""
        shown = {"demonstrations": demonstrations, "features": features}
        return self._answer("inverse-reinforcement", fields, **shown)

    def reward_features(self, /, features: Any, **fields: Any) -> Answer:
        """Features, with what they are expected to become."""
        return self._answer("reward-features", fields, features=features)
