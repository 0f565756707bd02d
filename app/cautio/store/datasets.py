"""Data sets: immutable, known by their content, and indexed once."""

from contextlib import suppress
from functools import partial
from typing import Any, cast

from sqlalchemy import Row, update
from sqlalchemy.exc import SQLAlchemyError

from cautio.errors import NotFoundError
from cautio.store.database import datasets
from cautio.store.shelf import Loaded, Shelf
from cautio.transitions.assumptions import Scope
from cautio.transitions.log import Log
from cautio.transitions.passes import Record
from cautio.transitions.sample import Sample

_SCOPES_REMEMBERED = 32


class Datasets(Shelf[Log]):
    table, noun, path = datasets, "data set", "datasets"
    field, content = "dataset", Log

    def sample(self, id: str, ready: Sample | None = None) -> Sample:
        """The indexed data set. `ready` spares building the index again."""
        return self._cached(id, partial(self._indexed, id, ready))

    def _indexed(self, id: str, ready: Sample | None, row: Row[Any]) -> Sample:
        sample = self._with_audits(id, "", ready or self._read(row).sample())
        roles = {column["role"] for column in row.description.get("columns", ())}
        sample.may_terminate |= bool(roles & {"terminal", "not_terminal"})
        return sample

    def within(self, id: str, scope: Scope) -> Sample:
        """The data set's rows in a scope, indexed once."""
        whole = self.sample(id)
        if not any(scope):
            return whole
        name = scope.name

        def load() -> Loaded:
            return Loaded(self.folder, self._with_audits(id, name, whole.within(scope)))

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
