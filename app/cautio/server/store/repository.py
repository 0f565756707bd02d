"""Uploads of one kind: immutable, known by their content, each a row and a file."""

import os
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, Generic, NamedTuple, Protocol, TypeVar, cast

from sqlalchemy import ColumnElement, Engine, Row, Table, delete, insert, select
from sqlalchemy.exc import IntegrityError, SQLAlchemyError

from cautio.errors import NotFoundError, OverQuotaError, StorageError
from cautio.numerics.packing import FORMAT_VERSION
from cautio.server.store.cache import Cache
from cautio.server.store.database import locked, require_room, storage_errors
from cautio.server.store.files import written

# What an entry of the cache costs besides its arrays.
_OVERHEAD_BYTES = 50_000


class Storable(Protocol):
    def digest(self) -> str: ...

    def save(self, file: BinaryIO) -> None: ...


Content = TypeVar("Content", bound=Storable)
Value = TypeVar("Value")


class Loaded(NamedTuple):
    path: Path
    value: Any


def new_cache(most_bytes: int) -> Cache[Loaded]:
    return Cache(most_bytes, lambda entry: entry.value.nbytes + _OVERHEAD_BYTES)


@dataclass(frozen=True)
class Repository(Generic[Content]):
    """One owner's. Owners of the same content share nothing, so neither can tell of the other."""

    table: ClassVar[Table]
    noun: ClassVar[str]
    path: ClassVar[str]  # after /v1/
    field: ClassVar[str] = "id"
    content: ClassVar[Any]  # its type, which loads it

    engine: Engine
    folder: Path
    cache: Cache[Loaded]
    owner: str
    quota: int | None = None

    @storage_errors()
    def add(self, id: str, content: Content, description: Any) -> None:
        """Store it under its digest, unless it is there already and whole."""
        with suppress(NotFoundError):
            if self._intact(self._row(id)) is not None:
                return
            self.delete(id)
        path = self.folder / f"{secrets.token_hex(16)}.log"
        with written(path) as file:
            content.save(file)
        size = path.stat().st_size
        values = {"id": id, "format_version": FORMAT_VERSION, "file": path.name}
        values |= {"description": description, "owner": self.owner, "bytes": size}
        try:
            with locked(self.engine, self.owner) as connection:
                require_room(connection, self.owner, size, self.quota)
                connection.execute(insert(self.table).values(**values))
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
        query = select(self.table.c.position, self.table.c.description).where(
            self.table.c.owner == self.owner
        )
        if before is not None:
            query = query.where(self.table.c.position < before)
        with self.engine.connect() as connection:
            rows = connection.execute(
                query.order_by(self.table.c.position.desc()).limit(limit + 1)
            ).all()
        following = rows[limit - 1].position if len(rows) > limit else None
        return [row.description for row in rows[:limit]], following

    @storage_errors()
    def delete(self, id: str) -> None:
        name = self._row(id).file
        with self.engine.begin() as connection:
            connection.execute(delete(self.table).where(self.table.c.file == name))
        (self.folder / name).unlink(missing_ok=True)
        self.cache.drop(self._key(id))

    @storage_errors()
    def read(self, id: str) -> Content:
        return self._read(self._row(id))

    def get(self, id: str, field: str = "id") -> Content:
        """Like `read`, but kept in memory. `field` is where the request gave the id."""
        try:
            return self._cached(id, self._read)
        except NotFoundError:
            raise self._missing(field) from None

    def _missing(self, field: str) -> NotFoundError:
        detail = f"No {self.noun} has this id. GET /v1/{self.path} lists them."
        return NotFoundError(detail, field=field)

    def _cached(self, id: str, make: Callable[[Row[Any]], Value]) -> Value:
        load = partial(self._loaded, id, make)
        found = self.cache.get(self._key(id), load)
        if not os.access(found.path, os.F_OK):
            # Another server has deleted it.
            self.cache.drop(self._key(id))
            found = self.cache.get(self._key(id), load)
        return cast(Value, found.value)

    @storage_errors()
    def _loaded(self, id: str, make: Callable[[Row[Any]], Any]) -> Loaded:
        row = self._row(id)
        return Loaded(self.folder / row.file, make(row))

    def _key(self, id: str) -> str:
        return f"{self.path}{self.owner!r}{id!r}"

    def _is(self, id: str) -> tuple[ColumnElement[bool], ...]:
        return self.table.c.id == id, self.table.c.owner == self.owner

    def _row(self, id: str) -> Row[Any]:
        row = None
        if re.fullmatch(r"[0-9a-f]{32,64}", id):
            with self.engine.connect() as connection:
                row = connection.execute(select(self.table).where(*self._is(id))).first()
        if row is None:
            raise self._missing(self.field)
        return row

    def _intact(self, row: Row[Any]) -> Content | None:
        try:
            with (self.folder / row.file).open("rb") as file:
                content: Content = self.content.load(file)
        except (ValueError, LookupError, TypeError, EOFError, FileNotFoundError):
            return None
        return content if content.digest() == row.id else None

    def _read(self, row: Row[Any]) -> Content:
        if (content := self._intact(row)) is None:
            raise StorageError(f"The {self.noun}'s file is missing or damaged. Upload it again.")
        return content
