"""Questions answered in this process. What they need is imported when they are first asked."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from io import BytesIO
from threading import Thread
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar, cast
from weakref import WeakValueDictionary

import orjson

from cautio.errors import InvalidInputError, NotFoundError
from cautio.interface.answers import Filtered
from cautio.interface.calls import Calls
from cautio.interface.encoding import Data, Source, as_files, encoded, is_transitions, name_of
from cautio.interface.states import in_order
from cautio.interface.status import AUDITING, READING, SOLVING, Status, closing_in
from cautio.interface.uploads import Log, Upload

if TYPE_CHECKING:
    from cautio.questions.call import Call
    from cautio.questions.limits import QuestionLimits

Result = TypeVar("Result")

_REFRESH_SECONDS = 0.1
# After Ctrl-C kernels stop at once. Reading and compiling cannot, and are left to end alone.
_STOPPING_SECONDS = 1.0
# Nobody else is waiting for this machine.
_LONGEST_SECONDS = 1e9


class Library(Calls):
    def __init__(self, limits: "QuestionLimits | None" = None) -> None:
        """By default the limits are those of the environment."""
        self._given_limits = limits
        self._held: WeakValueDictionary[tuple[str, str], Any] = WeakValueDictionary()

    @cached_property
    def _limits(self) -> "QuestionLimits":
        from cautio.questions.limits import QuestionLimits

        return self._given_limits or QuestionLimits(max_time_limit=_LONGEST_SECONDS)

    def _find(self, kind: str, id: str, field: str) -> Any:
        if (content := self._held.get((kind, id))) is None:
            raise NotFoundError(
                f"{field} was not read in this process. Read it first.", field=field
            )
        return content

    def _answer(self, kind: str, body: bytes) -> Mapping[str, Any]:
        from cautio.catalogue import request_of, resolve
        from cautio.questions.parsing import load

        def work(call: Callable[[str], "Call"]) -> Any:
            request = request_of(kind, load(body), body, self._limits)
            if request.is_audited():
                # As in a job, the time limit starts after the audit.
                patient = request.model_copy(update={"time_limit": _LONGEST_SECONDS})
                resolve("audit").operation.ask(patient, call(AUDITING))
            return resolve(kind).operation.ask(request, call(SOLVING))

        answer: Mapping[str, Any] = orjson.loads(orjson.dumps(self._watching(work)))
        return answer

    def safety_filter(self, log: Source, **fields: Any) -> Callable[[Any, Any], Filtered]:
        """A function from a state and an action to the nearest one after which `backup` is
        proved safe.
        """
        from cautio.catalogue import request_of
        from cautio.numerics.deadlines import deadline_in
        from cautio.operations.safety import FilterRequest, Proposed, SafetyFilter
        from cautio.questions.parsing import load, parse

        source, prepared = log if is_transitions(log) else self._log(log), list[SafetyFilter]()
        seconds = fields.get("time_limit") or self._limits.default_time_limit

        def prepare(state: Any, action: Any) -> SafetyFilter:
            body = encoded(self._request(source, fields | {"state": state, "action": action})[1])
            request = cast(
                FilterRequest, request_of("safety-filter", load(body), body, self._limits)
            )
            patient = request.model_copy(update={"time_limit": _LONGEST_SECONDS})
            return self._watching(lambda call: SafetyFilter(patient, call(AUDITING)))

        def filtered(state: Any, action: Any) -> Filtered:
            """A control loop cannot wait for the whole question to be read at each step."""
            prepared[:] = prepared or [prepare(state, action)]
            given = parse(
                Proposed,
                load(
                    encoded(
                        in_order(
                            {"state": state, "action": action}, lambda: prepared[0].coordinates
                        )
                    )
                ),
            )
            return Filtered(prepared[0].filter(given.state, given.action, deadline_in(seconds)))

        return filtered

    def _upload(self, path: str, runs: list[Data], options: dict[str, Any]) -> tuple[Any, Any]:
        from cautio.questions.parsing import load

        fields = load(encoded({n: v for n, v in options.items() if v is not None}))

        def work(call: Callable[[str], "Call"]) -> tuple[Any, Any]:
            with as_files(runs) as files:
                return _READERS[path](files, name_of(files[0]), fields, call(READING))

        content, description = self._watching(work)
        return description, self._held.setdefault((path, description["id"]), content)

    def _watching(self, work: Callable[[Callable[[str], "Call"]], Result]) -> Result:
        """The work has a thread of its own, since Ctrl-C cannot interrupt a kernel."""
        from cautio.numerics.deadlines import cancel, deadline_in
        from cautio.numerics.jit import compiling
        from cautio.questions.call import Call

        switch, outcome, progress = deadline_in(0.0), list[Any](), list[Any]([READING, None])

        def note(stage: str, share: float | None = None) -> None:
            progress[:] = stage, share

        def call(stage: str) -> Call:
            note(stage)
            started = deadline_in(0.0, switch)
            return Call(
                self._limits,
                self._find,
                started,
                lambda bounds: note(closing_in(*bounds)),
                lambda share: note(stage, share),
            )

        def run() -> None:
            try:
                outcome[:] = work(call), None
            except BaseException as error:
                outcome[:] = None, error

        thread = Thread(target=run, daemon=True)
        with Status() as status:
            try:
                thread.start()
                while not outcome:
                    thread.join(_REFRESH_SECONDS)
                    status.show(*([waiting] if (waiting := compiling()) else progress))
            except KeyboardInterrupt:
                cancel(switch)
                thread.join(_STOPPING_SECONDS)
                raise
        result: Result = outcome[0]
        if outcome[1] is not None:
            raise outcome.pop()
        return result

    def _described(self, source: str | Mapping[str, Any]) -> Mapping[str, Any]:
        return self.read(source) if isinstance(source, str) else source

    def _coordinates(self, log: Mapping[str, Any]) -> Sequence[str]:
        return list(log["coordinates"])

    def rows(self, log: Log) -> list[Any]:
        from cautio.data.view import WHOLE
        from cautio.operations.rows import USUAL_ROWS, rows_of

        sample = self._find("datasets", log.id, "log").within(WHOLE)
        return rows_of(sample, [], USUAL_ROWS)["transitions"]

    def download(self, log: Log) -> BinaryIO:
        from cautio.data.export import write_parquet

        write_parquet(self._find("datasets", log.id, "log").log, file := BytesIO())
        return file

    def submit(self, kind: str, source: Source = None, **fields: Any) -> Any:
        raise InvalidInputError("Jobs run on a server. Ask the question, or use cautio.client.")

    def delete(self, dataset: Upload | Mapping[str, Any] | str) -> None:
        """Nothing is stored, so there is nothing to delete."""


def _log(files: list[BinaryIO], name: str, fields: dict[str, Any], call: "Call") -> tuple[Any, Any]:
    from cautio.data.view import IndexedLog
    from cautio.operations.datasets import description_of, read_log

    reading = read_log(files, fields, call.limits)
    return IndexedLog(reading.log), description_of(reading, reading.log.digest(), name)


def _model(files: list[BinaryIO], name: str, _: dict[str, Any], call: "Call") -> tuple[Any, Any]:
    from cautio.pomdp.operations.models import description_of, model_limits
    from cautio.pomdp.reading.read import read_model

    model = read_model(files[0].read(), model_limits(call.limits))
    return model, description_of(model, name)


def _episodes(
    files: list[BinaryIO], name: str, fields: dict[str, Any], call: "Call"
) -> tuple[Any, Any]:
    from cautio.pomdp.operations.episodes import read_table

    return read_table(files[0], name, fields, call)


_READERS = {"datasets": _log, "models": _model, "episodes": _episodes}
HERE = Library()
