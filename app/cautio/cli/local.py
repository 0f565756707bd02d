"""Answers from this process, by the service's own code on a temporary store."""

import json
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import orjson

from cautio.catalogue import resolve
from cautio.cli.asking import AUDITING, SOLVING, RefusedError, Report, closing_in
from cautio.errors import CautioError
from cautio.numerics.deadlines import cancel, deadline_in
from cautio.operations.datasets import upload
from cautio.operations.requests import Question
from cautio.pomdp.objective import Bounds
from cautio.pomdp.operations.models import store_model
from cautio.questions.call import Call
from cautio.server.bodies import read_model_file, read_question, read_upload_options
from cautio.server.problems import problem_of
from cautio.server.settings import Settings
from cautio.server.store.store import Store
from cautio.warm_up import warm_up

_LOADING = "Loading the solvers (minutes, the first time)"


class Local:
    def __init__(self, report: Report) -> None:
        self._folder, self._report = tempfile.TemporaryDirectory(), report
        self._settings = Settings(data_dir=Path(self._folder.name), database_url=None).for_jobs()
        self._store, self._switch = Store.open(self._settings), deadline_in(0.0)

    def close(self) -> None:
        self._store.close()
        self._folder.cleanup()

    def upload(self, log: Path, options: dict[str, Any]) -> Any:
        self._report(_LOADING, None)
        warm_up(models=False)

        def read() -> Any:
            given = read_upload_options(options)
            with log.open("rb") as file:
                return upload(self._store.datasets, self._settings, file, log.name, given)

        return self._run("Reading", read)

    def upload_model(self, file: Path) -> Any:
        self._report(_LOADING, None)
        warm_up(logs=False)

        def read() -> Any:
            return store_model(
                self._store.models, read_model_file(file.read_bytes(), self._settings), file.name
            )

        return self._run("Reading", read)

    def ask(self, kind: str, request: dict[str, Any]) -> Any:
        def show(bounds: Bounds) -> None:
            self._report(closing_in(*bounds), None)

        def answer(name: str, question: Any) -> Any:
            return resolve(name).kind.ask(
                question, Call(self._settings, self._store, deadline_in(0.0, self._switch), show)
            )

        question = self._run(
            "Reading", lambda: read_question(kind, json.dumps(request).encode(), self._settings)
        )
        if isinstance(question, Question):
            # As in a job, the time limit starts after the audit.
            patient = question.model_copy(update={"time_limit": self._settings.max_time_limit})
            self._run(AUDITING, lambda: answer("audit", patient))
        return orjson.loads(orjson.dumps(self._run(SOLVING, lambda: answer(kind, question))))

    def _run(self, stage: str, work: Callable[[], Any]) -> Any:
        """In a thread, since Ctrl-C cannot interrupt a kernel."""
        self._report(stage, None)
        with ThreadPoolExecutor(1) as pool:
            try:
                return pool.submit(work).result()
            except CautioError as error:
                raise RefusedError(problem_of(error)) from None
            except KeyboardInterrupt:
                cancel(self._switch)
                raise
