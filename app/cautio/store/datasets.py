"""Data sets: immutable, known by their content, and indexed once."""

import errno
import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import Row, delete, insert, select, update
from sqlalchemy.exc import IntegrityError, SQLAlchemyError

from cautio.errors import DiskFullError, NotFoundError, StorageError
from cautio.store.cache import Cache
from cautio.store.database import connect, datasets
from cautio.store.files import sweep, write_log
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


@contextmanager
def storage_errors() -> Iterator[None]:
    """Paths and connection details belong in the server's log, not in an answer."""
    try:
        yield
    except (OSError, SQLAlchemyError) as error:
        cause = getattr(error, "orig", error)
        codes = {getattr(cause, name, None) for name in ("errno", "sqlite_errorname", "sqlstate")}
        if codes & {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, "SQLITE_FULL", "53100"}:
            raise DiskFullError("Nothing was stored. Delete a data set or free space.") from error
        raise StorageError("The database or the data folder failed. Try again.") from error


class Store:
    def __init__(self, folder: Path, database_url: str | None, cache_bytes: int) -> None:
        self.folder = folder.expanduser().absolute() / "datasets"
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        sweep(self.folder)
        self._engine = connect(database_url, self.folder.parent)
        self._cache = Cache[Indexed](
            cache_bytes, lambda entry: entry.sample.nbytes + _OVERHEAD_BYTES
        )

    def close(self) -> None:
        self._engine.dispose()

    @storage_errors()
    def add(self, id: str, log: Log, description: Any) -> None:
        """Store a log under its digest, unless it is there already."""
        with suppress(NotFoundError):
            if (self.folder / self._row(id).file).exists():
                return
            self.delete(id)
        path = write_log(self.folder, log)
        values = {"id": id, "format_version": FORMAT_VERSION, "file": path.name, "audits": {}}
        try:
            with self._engine.begin() as connection:
                connection.execute(insert(datasets).values(**values, description=description))
        except SQLAlchemyError as error:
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
        query = select(datasets.c.position, datasets.c.description)
        if before is not None:
            query = query.where(datasets.c.position < before)
        with self._engine.connect() as connection:
            rows = connection.execute(
                query.order_by(datasets.c.position.desc()).limit(limit + 1)
            ).all()
        following = rows[limit - 1].position if len(rows) > limit else None
        return [row.description for row in rows[:limit]], following

    @storage_errors()
    def delete(self, id: str) -> None:
        name = self._row(id).file
        with self._engine.begin() as connection:
            connection.execute(delete(datasets).where(datasets.c.file == name))
        (self.folder / name).unlink(missing_ok=True)
        self._cache.drop(id)

    @storage_errors()
    def log(self, id: str) -> Log:
        return self._read(self._row(id))

    def sample(self, id: str, ready: Sample | None = None) -> Sample:
        """The indexed data set. `ready` spares building the index again."""

        @storage_errors()
        def load() -> Indexed:
            row = self._row(id)
            sample = self._with_audits(id, "", ready or self._read(row).sample())
            roles = {column["role"] for column in row.description.get("columns", ())}
            sample.may_terminate |= bool(roles & {"terminal", "not_terminal"})
            return Indexed(self.folder / row.file, sample)

        found = self._cache.get(id, load)
        if not found.path.exists():
            # Another server has deleted it.
            self._cache.drop(id)
            found = self._cache.get(id, load)
        return found.sample

    def within(self, id: str, scope: Scope) -> Sample:
        """The data set's rows in a scope, indexed once."""
        whole = self.sample(id)
        if not any(scope):
            return whole
        name = hashlib.sha256(repr(scope).encode()).hexdigest()

        def load() -> Indexed:
            return Indexed(self.folder, self._with_audits(id, name, whole.within(scope)))

        return self._cache.get(f"{id}/{name}", load).sample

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
            with suppress(SQLAlchemyError), self._engine.begin() as connection:
                connection.execute(
                    update(datasets).where(datasets.c.id == id).values(audits=audits)
                )

        sample.passes.load, sample.passes.save = lambda: stored().get(scope, {}), save
        return sample

    def _row(self, id: str) -> Row[Any]:
        row = None
        if re.fullmatch(r"[0-9a-f]{64}", id):
            with self._engine.connect() as connection:
                row = connection.execute(select(datasets).where(datasets.c.id == id)).first()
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
