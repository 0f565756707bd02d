"""Data sets: immutable, known by their content, and indexed once."""

import os
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, Engine, Row, delete, insert, select, update
from sqlalchemy.exc import IntegrityError, SQLAlchemyError

from cautio.errors import NotFoundError, OverQuotaError, StorageError
from cautio.store.cache import Cache
from cautio.store.database import datasets, locked, require_room, storage_errors
from cautio.store.files import written
from cautio.transitions.assumptions import Scope
from cautio.transitions.log import FORMAT_VERSION, Log
from cautio.transitions.passes import Record
from cautio.transitions.sample import Sample

# What an entry of the cache costs besides its arrays.
_OVERHEAD_BYTES = 50_000
_SCOPES_REMEMBERED = 32


@dataclass
class Indexed:
    path: Path
    sample: Sample


def new_cache(most_bytes: int) -> Cache[Indexed]:
    return Cache(most_bytes, lambda entry: entry.sample.nbytes + _OVERHEAD_BYTES)


@dataclass(frozen=True)
class Datasets:
    """One owner's. Two owners of the same log share nothing, so neither can tell of the other."""

    engine: Engine
    folder: Path
    cache: Cache[Indexed]
    owner: str
    quota: int | None = None

    @storage_errors()
    def add(self, id: str, log: Log, description: Any) -> None:
        """Store a log under its digest, unless it is there already."""
        with suppress(NotFoundError):
            if (self.folder / self._row(id).file).exists():
                return
            self.delete(id)
        path = self.folder / f"{secrets.token_hex(16)}.log"
        with written(path) as file:
            log.save(file)
        size = path.stat().st_size
        values = {"id": id, "format_version": FORMAT_VERSION, "file": path.name, "audits": {}}
        values |= {"description": description, "owner": self.owner, "bytes": size}
        try:
            with locked(self.engine, self.owner) as connection:
                require_room(connection, self.owner, size, self.quota)
                connection.execute(insert(datasets).values(**values))
        except (SQLAlchemyError, OverQuotaError) as error:
            # After a lost connection the row may have been committed, and then needs its file.
            if not getattr(error, "connection_invalidated", False):
                path.unlink()
            if not isinstance(error, IntegrityError):
                raise

    @storage_errors()
    def describe(self, id: str) -> Any:
        return self._row(id).description

    @storage_errors()
    def page(self, before: int | None, limit: int) -> tuple[list[Any], int | None]:
        """Descriptions, newest first, and where the next page starts."""
        query = select(datasets.c.position, datasets.c.description).where(
            datasets.c.owner == self.owner
        )
        if before is not None:
            query = query.where(datasets.c.position < before)
        with self.engine.connect() as connection:
            rows = connection.execute(
                query.order_by(datasets.c.position.desc()).limit(limit + 1)
            ).all()
        following = rows[limit - 1].position if len(rows) > limit else None
        return [row.description for row in rows[:limit]], following

    @storage_errors()
    def delete(self, id: str) -> None:
        name = self._row(id).file
        with self.engine.begin() as connection:
            connection.execute(delete(datasets).where(datasets.c.file == name))
        (self.folder / name).unlink(missing_ok=True)
        self.cache.drop(self._key(id))

    @storage_errors()
    def log(self, id: str) -> Log:
        return self._read(self._row(id))

    def sample(self, id: str, ready: Sample | None = None) -> Sample:
        """The indexed data set. `ready` spares building the index again."""
        load = partial(self._indexed, id, ready)
        found = self.cache.get(self._key(id), load)
        if not os.access(found.path, os.F_OK):
            # Another server has deleted it.
            self.cache.drop(self._key(id))
            found = self.cache.get(self._key(id), load)
        return found.sample

    @storage_errors()
    def _indexed(self, id: str, ready: Sample | None) -> Indexed:
        row = self._row(id)
        sample = self._with_audits(id, "", ready or self._read(row).sample())
        roles = {column["role"] for column in row.description.get("columns", ())}
        sample.may_terminate |= bool(roles & {"terminal", "not_terminal"})
        return Indexed(self.folder / row.file, sample)

    def within(self, id: str, scope: Scope) -> Sample:
        """The data set's rows in a scope, indexed once."""
        whole = self.sample(id)
        if not any(scope):
            return whole
        name = scope.name

        def load() -> Indexed:
            return Indexed(self.folder, self._with_audits(id, name, whole.within(scope)))

        return self.cache.get(self._key(id) + name, load).sample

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

    def _key(self, id: str) -> str:
        return f"{self.owner!r}{id!r}"

    def _is(self, id: str) -> tuple[ColumnElement[bool], ...]:
        return datasets.c.id == id, datasets.c.owner == self.owner

    def _row(self, id: str) -> Row[Any]:
        row = None
        if re.fullmatch(r"[0-9a-f]{64}", id):
            with self.engine.connect() as connection:
                row = connection.execute(select(datasets).where(*self._is(id))).first()
        if row is None:
            raise NotFoundError(
                "No data set has this id. GET /v1/datasets lists them.", field="dataset"
            )
        return row

    def _read(self, row: Row[Any]) -> Log:
        try:
            with (self.folder / row.file).open("rb") as file:
                log = Log.load(file)
        except (ValueError, FileNotFoundError):
            log = None
        if log is None or log.digest() != row.id:
            raise StorageError(
                "The data set's file is missing or damaged. Delete and upload it again."
            )
        return log
