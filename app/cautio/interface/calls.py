"""Every question as a function. The library answers it here, and the client asks a server."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from inspect import signature
from pathlib import Path
from typing import Any, BinaryIO, Concatenate, ParamSpec, TypeVar, get_args

from cautio import checker
from cautio.errors import InvalidInputError, TooLargeError
from cautio.interface import claims
from cautio.interface.answers import (
    Answer,
    Batch,
    BestSequence,
    BestSequences,
    Bound,
    Bounds,
    Comparison,
    Design,
    Diagnostics,
    Dispersion,
    Document,
    Exported,
    Filtered,
    Measurements,
    Proposal,
    Sensitivity,
    Verdict,
    typed,
)
from cautio.interface.encoding import (
    Data,
    Source,
    encoded,
    is_described,
    is_transitions,
    runs_in,
    with_networks,
)
from cautio.interface.states import added_names, by_name, in_order
from cautio.interface.uploads import Episodes, History, Log, Model, Upload, steps
from cautio.values import Method

Fields = ParamSpec("Fields")
Result = TypeVar("Result")


def _asking(
    method: Callable[Concatenate[Any, Fields], Result], reader: str
) -> Callable[Concatenate[Any, Any, Fields], Result]:
    """An upload's method as a call that takes the upload first, or reads it."""

    def call(calls: Any, subject: Any, /, *given: Fields.args, **fields: Fields.kwargs) -> Result:
        upload = subject if isinstance(subject, Upload) else getattr(calls, reader)(subject)
        return method(upload, *given, **fields)

    # For help(), which drops a bound method's first parameter.
    own = signature(method)
    first, *others = own.parameters.values()
    shown = [first, first.replace(name=reader.removeprefix("read_")), *others]
    call.__dict__["__signature__"] = own.replace(parameters=shown)
    call.__name__, call.__doc__ = method.__name__, method.__doc__
    return call


class Calls(ABC):
    """Keywords beyond the named ones are the request's fields, and may hold arrays.

    A question's `log` is a log, a list of transitions, or anything that `read` takes. A state
    is a list of numbers, or a mapping from the log's coordinates to them.
    """

    @abstractmethod
    def _answer(self, kind: str, body: bytes) -> Mapping[str, Any]: ...

    @abstractmethod
    def _upload(self, path: str, runs: list[Data], options: dict[str, Any]) -> tuple[Any, Any]:
        """The description, and the content if it is held in this process."""

    @abstractmethod
    def _described(self, source: str | Mapping[str, Any]) -> Mapping[str, Any]:
        """The log that a text or a description stands for. It has at least an id."""

    @abstractmethod
    def _coordinates(self, log: Mapping[str, Any]) -> Sequence[str]: ...

    @abstractmethod
    def rows(self, log: Log) -> list[Any]:
        """Some of its transitions, spread over the actions and states."""

    @abstractmethod
    def download(self, log: Log) -> BinaryIO:
        """All its rows, as Parquet."""

    @abstractmethod
    def submit(self, kind: str, source: Source = None, **fields: Any) -> Any: ...

    @abstractmethod
    def delete(self, dataset: Upload | Mapping[str, Any] | str) -> None: ...

    def read(self, data: Data, **options: Any) -> Log:
        """A file's path, a data frame or arrays by name; or a list of those, one for each run.

        `options` are those of an upload, such as `columns` and `lags`.
        """
        return Log(self, *self._upload("datasets", runs_in(data), options))

    def read_model(self, model: str | os.PathLike[str] | bytes | Mapping[str, Any]) -> Model:
        """A .POMDP, .dpomdp or JSON file, or the JSON's fields, which may hold arrays."""
        data = encoded(model) if isinstance(model, Mapping) else model
        return Model(self, *self._upload("models", [data], {}))

    def read_episodes(self, data: Data, **options: Any) -> Episodes:
        """A table of steps. `options` are `columns`, `observes_first` and `model`."""
        return Episodes(self, *self._upload("episodes", [data], options))

    def ask(self, kind: str, source: Source = None, **fields: Any) -> Any:
        """Any question, by its path after /v1/."""
        log, request = self._request(source, fields)
        names = [*log["coordinates"], *added_names(fields)] if log.get("coordinates") else []
        return typed(kind, self._answer(kind, encoded(request)), names)

    def _request(self, source: Source, fields: Mapping[str, Any]) -> tuple[Mapping[str, Any], Any]:
        fields = with_networks(fields)
        if source is None:
            return {}, fields
        if is_transitions(source):
            names = [f"x[{i}]" for i in range(len(source[0].get("state", ())))] if source else []
            return {}, {"transitions": source, **in_order(fields, lambda: names)}
        log = self._log(source)
        return log, {"dataset": log["id"], **in_order(fields, lambda: self._coordinates(log))}

    def _log(self, source: Source) -> Mapping[str, Any]:
        is_known = isinstance(source, str) or is_described(source)
        return self._described(source) if is_known else self.read(source)

    def diagnose(self, log: Source, **fields: Any) -> Diagnostics:
        """The smallest constants that the log allows, and a proposal if it supports one."""
        answer: Diagnostics = self.ask("diagnostics", log, **fields)
        return answer

    def propose(self, log: Source, **fields: Any) -> Proposal:
        """Assumptions that the log supports, tested on episodes that they have not seen.

        Raises InvalidInputError with the reason if there are none.
        """
        found = self.diagnose(log, **fields)
        if found.proposal is None:
            raise InvalidInputError(f"There is no proposal. {found.no_proposal}", field="dataset")
        return found.proposal

    def check_assumptions(self, log: Source, **fields: Any) -> Answer:
        """Audit assumptions against the log, as every question does first."""
        answer: Answer = self.ask("audit", log, **fields)
        return answer

    def bound(
        self,
        log: Source,
        initial_state: Any = None,
        actions: Any = None,
        *,
        method: str | None = None,
        **fields: Any,
    ) -> Bound:
        """The worst return of these actions or of a `policy`, and whether `constraints` are
        kept.
        """
        if method and method not in get_args(Method):
            raise InvalidInputError(
                f"method is none of {', '.join(get_args(Method))}.", field="method"
            )
        fields |= {"initial_state": initial_state, "actions": actions}
        answer: Bound = self.ask(f"bounds/{method}" if method else "bounds", log, **fields)
        return answer

    def bounds(
        self, log: Source, initial_states: Any, actions: Any = None, **fields: Any
    ) -> Bounds:
        """The same from each of many states, and a bound on the mean return."""
        fields |= {"initial_states": initial_states, "actions": actions}
        answer: Bounds = self.ask("bounds/batch", log, **fields)
        return answer

    def design(self, log: Source, initial_state: Any = None, **fields: Any) -> Design:
        """Search for the policy whose guarantee over the `horizon` is best, and prove it."""
        answer: Design = self.ask("design", log, initial_state=initial_state, **fields)
        return answer

    def safety_filter(self, log: Source, **fields: Any) -> Callable[[Any, Any], Filtered]:
        """A function from a state and an action to the nearest one after which `backup` is
        proved safe.
        """
        source = log if is_transitions(log) else self._log(log)
        return lambda state, action: self.ask(
            "safety-filter", source, state=state, action=action, **fields
        )

    def export(self, policy: Document, **fields: Any) -> Exported:
        """A controller as plain JSON, and as the source of a function."""
        answer: Exported = self.ask("policies/export", policy=policy, **fields)
        return answer

    def best_sequence(self, log: Source, initial_state: Any = None, **fields: Any) -> BestSequence:
        """The sequence of `horizon` actions whose worst case is best."""
        answer: BestSequence = self.ask("best-sequence", log, initial_state=initial_state, **fields)
        return answer

    def best_sequences(self, log: Source, initial_states: Any, **fields: Any) -> BestSequences:
        """The same from each of many states, on all cores."""
        found: Batch = self.ask("best-sequence/batch", log, initial_states=initial_states, **fields)
        return found.results

    def compare(
        self,
        log: Source,
        initial_state: Any = None,
        actions: Any = None,
        baseline: Any = None,
        **fields: Any,
    ) -> Comparison:
        """Whether the actions are proved better or worse than the baseline."""
        fields |= {"initial_state": initial_state, "actions": actions, "baseline": baseline}
        answer: Comparison = self.ask("compare", log, **fields)
        return answer

    def sensitivity(
        self, log: Source, initial_state: Any = None, actions: Any = None, **fields: Any
    ) -> Sensitivity:
        """How much larger the constants can be before a decision is no longer proved."""
        fields |= {"initial_state": initial_state, "actions": actions}
        answer: Sensitivity = self.ask("sensitivity", log, **fields)
        return answer

    def next_measurements(self, log: Source, initial_state: Any, **fields: Any) -> Measurements:
        """Which transitions to log next."""
        fields |= {"initial_state": initial_state}
        answer: Measurements = self.ask("next-measurements", log, **fields)
        return answer

    def dispersion(self, log: Source, box: Any, **fields: Any) -> Dispersion:
        """How well the log covers a box, which has `low` and `high`."""
        answer: Dispersion = self.ask("dispersion", log, box=box, **fields)
        return answer

    def verify(self, certificate: Any, log: Source = None, **fields: Any) -> Verdict:
        """Check a certificate, or those of a whole answer, in exact arithmetic.

        With the log, which may come first, it must hold the cited rows and fit the assumptions.
        """
        if log is not None and _is_log_first(certificate, log):
            certificate, log = log, certificate
        if isinstance(certificate, str | os.PathLike):
            certificate = checker.parse(Path(certificate).read_bytes())
        is_whole = claims.is_answer(certificate)
        if isinstance(certificate, Answer | BestSequences) and not is_whole:
            raise InvalidInputError(
                "This answer has no certificate of its own. Verify each side of a comparison, or "
                "each result of a batch that was asked with certificates=True.",
                field="certificate",
            )
        # A log under a wrong keyword must be refused, not left unchecked.
        is_alone = log is None and not fields
        if is_alone or is_whole:
            verdict = claims.joint_verdict(certificate, claims.check(certificate, _checked))
            if is_alone or not verdict["valid"]:
                return Verdict(verdict)
        log = log if log is None or is_transitions(log) else self._log(log)
        for own in claims.distinct(certificate):
            found: Verdict = self.ask("certificates/verify", log, certificate=own, **fields)
            if not found or not is_whole:
                return found
        return Verdict(verdict)

    def act(self, policy: Document, history: History = (), **fields: Any) -> Answer:
        """A controller's action in a `state`, or a policy's after a history."""
        if named := by_name(fields.get("state")):
            listed = in_order(
                {"initial_state": named}, lambda: fields.get("coordinates") or [*map(str, named)]
            )
            fields = {"coordinates": [*map(str, named)], **fields, "state": listed["initial_state"]}
        answer: Answer = self.ask("policies/act", policy=policy, history=steps(history), **fields)
        return answer

    psr = _asking(Model.psr, "read_model")
    predict = _asking(Model.predict, "read_model")
    plan = _asking(Model.plan, "read_model")
    compress = _asking(Model.compress, "read_model")
    evaluate = _asking(Model.evaluate, "read_model")
    simulate = _asking(Model.simulate, "read_model")
    policy_gradient = _asking(Model.policy_gradient, "read_model")
    minimise = _asking(Model.minimise, "read_model")
    soft_homomorphism = _asking(Model.soft_homomorphism, "read_model")
    transfer = _asking(Model.transfer, "read_model")
    inverse_reinforcement = _asking(Model.inverse_reinforcement, "read_model")
    reward_features = _asking(Model.reward_features, "read_model")
    imitate = _asking(Episodes.imitate, "read_episodes")
    departures = _asking(Episodes.departures, "read_episodes")


def _is_log_first(first: Any, second: Any) -> bool:
    """A malformed certificate does not look like one, so the log's looks count too."""
    is_path = isinstance(first, str | os.PathLike) and isinstance(second, Mapping)
    return claims.is_checkable(second) or (
        (is_described(first) or is_path) and not is_described(second)
    )


def _checked(certificate: Any) -> checker.Verdict:
    verdict = checker.verify(dict(certificate) if isinstance(certificate, dict) else certificate)
    if verdict.limit is not None:
        raise TooLargeError(str(verdict.reason), field="certificate", limit=verdict.limit)
    return verdict
