"""Data sets: immutable, known by their content, and indexed once."""

from contextlib import suppress
from functools import partial
from typing import Any, cast

from sqlalchemy import Row, update
from sqlalchemy.exc import SQLAlchemyError

from cautio.data.log import Log
from cautio.data.passes import Record
from cautio.data.sample import Sample
from cautio.data.view import View
from cautio.errors import NotFoundError
from cautio.server.store.database import datasets
from cautio.server.store.repository import Loaded, Repository

_SCOPES_REMEMBERED = 32


class Datasets(Repository[Log]):
    table, noun, path = datasets, "data set", "datasets"
    field, content = "dataset", Log

    def sample(self, id: str, ready: Sample | None = None) -> Sample:
        """The indexed data set. `ready` spares building the index again."""
        return self._cached(id, partial(self._indexed, id, ready))

    def _indexed(self, id: str, ready: Sample | None, row: Row[Any]) -> Sample:
        return self._with_audits(id, "", ready or self._read(row).sample())

    def _read(self, row: Row[Any]) -> Log:
        log = super()._read(row)
        if row.format_version == 1:
            log.marks_terminals = _has_terminal_column(row.description)
        return log

    def id_for(self, log: Log) -> str:
        """Format 1 left a terminal column that is never set out of the id, so it may be taken."""
        with suppress(NotFoundError):
            if not log.marks_terminals and _has_terminal_column(self.describe(log.digest())):
                log.marks_terminals = None if log.terminal().any() else False
        return log.digest()

    def within(self, id: str, view: View) -> Sample:
        """A view of the data set, indexed once."""
        if view.source == view:
            return self.sample(id)
        source, name = self.within(id, view.source), view.name

        def load() -> Loaded:
            return Loaded(self.folder, self._with_audits(id, name, view.of(source)))

        return cast(Sample, self.cache.get(self._key(id) + name, load).value)

    def _with_audits(self, id: str, scope: str, sample: Sample) -> Sample:
        # Losing the record costs only another audit, so it must not cost the answer.
        def stored() -> dict[str, Record]:
            with suppress(SQLAlchemyError, NotFoundError):
                return dict(self._row(id).audits)
            return {}

        def save(record: Record) -> None:
            records = stored()
            record = records.pop(scope, {}) | record
            audits = dict([*records.items(), (scope, record)][-_SCOPES_REMEMBERED:])
            with suppress(SQLAlchemyError), self.engine.begin() as connection:
                connection.execute(update(datasets).where(*self._is(id)).values(audits=audits))

        sample.passes.load, sample.passes.save = lambda: stored().get(scope, {}), save
        return sample


def _has_terminal_column(description: Any) -> bool:
    roles = {column["role"] for column in description.get("columns", ())}
    return bool(roles & {"terminal", "not_terminal"})
