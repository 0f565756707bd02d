"""The database: its tables, and bringing it up to date."""

import errno
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    Double,
    Engine,
    Integer,
    MetaData,
    String,
    Table,
    UniqueConstraint,
    func,
    select,
    text,
)
from sqlalchemy.exc import SQLAlchemyError

from cautio.errors import DiskFullError, OverQuotaError, StorageError
from cautio.server.store.engines import engine_for

# Owns what is stored without a key, or with the key that is made at first start.
LOCAL = "local"

metadata = MetaData()


def _shelf(name: str, *more: Column[Any]) -> Table:
    return Table(
        name,
        metadata,
        # Counts up, so that a page of the list stays put while uploads come and go.
        Column("position", Integer, primary_key=True),
        Column("id", String(64), nullable=False),
        Column("format_version", Integer, nullable=False),
        Column("file", String(128), nullable=False),
        Column("description", JSON, nullable=False),
        *more,
        Column("owner", String, nullable=False),
        Column("bytes", BigInteger, nullable=False),
        UniqueConstraint("owner", "id", name=f"{name}_by_owner"),
        sqlite_autoincrement=True,
    )


# Its audits are by scope and by check: the constants that passed.
datasets = _shelf("datasets", Column("audits", JSON, nullable=False, default=dict))
models, episodes = _shelf("models"), _shelf("episodes")
jobs = Table(
    "jobs",
    metadata,
    Column("position", Integer, primary_key=True),
    Column("id", String(32), nullable=False, unique=True),
    Column("owner", String, nullable=False, index=True),
    Column("kind", String(64), nullable=False),
    Column("status", String(16), nullable=False, index=True),
    Column("stage", String(16)),
    Column("progress", Double, nullable=False),
    Column("best", JSON),
    Column("error", JSON),
    # Seconds since 1970, by the database's clock.
    Column("created", Double, nullable=False),
    Column("started", Double),
    Column("finished", Double),
    # A batch's answer is in this many files. Any other has 0, and one file.
    Column("parts", Integer, nullable=False),
    # Of workers that were running it, since it last finished a part.
    Column("deaths", Integer, nullable=False),
    Column("bytes", BigInteger, nullable=False),
    # Its owner's, which a worker has no other way to know.
    Column("quota", BigInteger),
    # Hashes: of the request, if the job carries on another's audit, and of any inline rows.
    Column("fingerprint", String(64), index=True),
    Column("subject", String(64), index=True),
    sqlite_autoincrement=True,
)
workers = Table(
    "workers",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("seen", Double, nullable=False),
)
claims = Table(
    "claims",
    metadata,
    Column("job", String(32), primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("worker", String(32), nullable=False),
)
keys = Table(
    "api_keys",
    metadata,
    Column("owner", String, primary_key=True),
    Column("digest", String(64), nullable=False),
)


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


def is_postgres(engine: Engine | Connection) -> bool:
    return engine.dialect.name == "postgresql"


def now(engine: Engine) -> ColumnElement[Any]:
    """The database's clock, since machines disagree."""
    if is_postgres(engine):
        return func.date_part("epoch", func.clock_timestamp())
    return (func.julianday("now") - 2440587.5) * 86400.0


@contextmanager
def locked(engine: Engine, name: str) -> Iterator[Connection]:
    """A transaction that waits for all others with this name, on any machine."""
    with engine.begin() as connection:
        lock = f"SELECT pg_advisory_xact_lock({zlib.crc32(name.encode())})"
        connection.execute(text(lock if is_postgres(engine) else "BEGIN IMMEDIATE"))
        yield connection


def require_room(connection: Connection, owner: str, more: int, quota: int | None) -> None:
    """It is exact under the owner's lock."""
    if quota is None:
        return
    used = sum(
        int(connection.scalar(select(func.sum(table.c.bytes)).where(table.c.owner == owner)) or 0)
        for table in (datasets, models, episodes, jobs)
    )
    if used + more > quota:
        raise OverQuotaError(
            f"This needs {more} bytes, and the key already stores {used} of its {quota} "
            "(CAUTIO_QUOTA_BYTES). Delete uploads or jobs.",
            limit=quota,
        )


def connect(url: str | None, folder: Path) -> Engine:
    """Open and migrate the database."""
    engine = engine_for(url, folder)
    config = Config()
    config.set_main_option("script_location", "cautio.server.store:migrations")
    # Several servers may start at once.
    with locked(engine, "migrations") as connection:
        config.attributes.update(connection=connection, folder=folder)
        command.upgrade(config, "head")
    return engine
