"""The database: its tables, and bringing it up to date."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import (
    JSON,
    URL,
    Column,
    Engine,
    Integer,
    MetaData,
    String,
    Table,
    create_engine,
    make_url,
    text,
)

metadata = MetaData()
datasets = Table(
    "datasets",
    metadata,
    # Counts up, so that a page of the list stays put while data sets come and go.
    Column("position", Integer, primary_key=True),
    Column("id", String(64), nullable=False, unique=True),
    Column("format_version", Integer, nullable=False),
    Column("file", String(128), nullable=False),
    Column("description", JSON, nullable=False),
    # By scope and by check, the constants that passed.
    Column("audits", JSON, nullable=False),
    sqlite_autoincrement=True,
)

_MIGRATION_LOCK = 0xCA0710


def connect(url: str | None, folder: Path) -> Engine:
    """Open and migrate the database at `url`, or SQLite in the data folder."""
    address = make_url(url) if url else URL.create("sqlite", database=str(folder / "cautio.db"))
    is_postgres = address.get_backend_name() in ("postgres", "postgresql")
    if is_postgres:
        engine = create_engine(address.set(drivername="postgresql+psycopg"), pool_pre_ping=True)
    else:
        engine = create_engine(address, connect_args={"timeout": 30})
    config = Config()
    config.set_main_option("script_location", "cautio.store:migrations")
    with engine.begin() as connection:
        # Several servers may start at once.
        lock = f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"
        connection.execute(text(lock if is_postgres else "BEGIN IMMEDIATE"))
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
    return engine
