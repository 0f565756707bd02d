"""Connections that fail soon when PostgreSQL is silent, and can still delete on a full disk."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psycopg
from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import OperationalError

# A proxy or a frozen server still acknowledges packets, so TCP's own limits are not enough.
_TCP = {"connect_timeout": 5, "tcp_user_timeout": 8000, "keepalives_idle": 5}
_TCP |= {"keepalives_interval": 1, "keepalives_count": 3}
# Each must be over the one before: a lock is held for the first at most.
_IDLE_SECONDS, _LOCK_SECONDS, SILENT_SECONDS = 10, 12, 14.0
_SPARE_BYTES = 2**18


class _Impatient(psycopg.Connection[Any]):
    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        end = time.monotonic() + SILENT_SECONDS

        def limited() -> Any:
            try:
                wanted = next(gen)
                while (ready := (yield wanted)) or time.monotonic() < end:
                    wanted = gen.send(ready)
            except StopIteration as done:
                return done.value
            self.pgconn.finish()
            raise psycopg.OperationalError("The database is silent.")

        return super().wait(limited(), *arguments, **options)


def _postgres_connection(_dialect: Any, _record: Any, arguments: Any, options: Any) -> Any:
    """A machine that vanishes in mid-transaction must not keep its locks."""
    connection = _Impatient.connect(*arguments, **_TCP | options)
    connection.execute(
        f"SET idle_in_transaction_session_timeout = '{_IDLE_SECONDS}s';"
        f"SET lock_timeout = '{_LOCK_SECONDS}s'"
    )
    connection.commit()
    return connection


def _reserve_room(engine: Engine) -> None:
    """Even a deletion writes a journal.

    So the journal is kept, and grown now, as is the database.
    """
    event.listen(engine, "connect", lambda own, _: own.execute("PRAGMA journal_mode = PERSIST"))
    with suppress(OSError):
        if Path(f"{engine.url.database}-journal").stat().st_size >= _SPARE_BYTES:
            return
    # The disk may be full already, or another server may be doing the same.
    with suppress(OperationalError):
        for statement in (
            f"CREATE TABLE IF NOT EXISTS spare AS SELECT zeroblob({_SPARE_BYTES}) AS room",
            f"UPDATE spare SET room = randomblob({_SPARE_BYTES})",
            "DROP TABLE spare",
        ):
            with engine.begin() as connection:
                connection.exec_driver_sql(statement)


def engine_for(url: str | None, folder: Path) -> Engine:
    """The database at `url`, or SQLite in the data folder."""
    address = make_url(url) if url else URL.create("sqlite", database=str(folder / "cautio.db"))
    # Parameters are users' data, which an error would otherwise carry into the log.
    if address.get_backend_name() == "sqlite":
        engine = create_engine(address, hide_parameters=True, connect_args={"timeout": 30})
        _reserve_room(engine)
        return engine
    if address.get_backend_name() not in ("postgres", "postgresql"):
        raise ValueError("the URL must begin with postgresql://")
    address = address.set(drivername="postgresql+psycopg")
    engine = create_engine(address, hide_parameters=True, pool_pre_ping=True, pool_timeout=10)
    event.listen(engine, "do_connect", _postgres_connection)
    return engine
