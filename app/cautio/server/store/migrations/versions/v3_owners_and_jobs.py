"""Data sets get owners and sizes, and jobs, workers and keys get tables."""

from contextlib import suppress

from alembic import context, op
from sqlalchemy import JSON, BigInteger, Column, Double, Integer, String, text

revision = "3"
down_revision = "2"


def upgrade() -> None:
    connection = op.get_bind()
    # SQLite's constraint has no name until the table is copied, so it is given PostgreSQL's.
    with op.batch_alter_table(
        "datasets",
        naming_convention={"uq": "%(table_name)s_%(column_0_name)s_key"},
        table_kwargs={"sqlite_autoincrement": True},
    ) as datasets:
        datasets.add_column(Column("owner", String, nullable=False, server_default="local"))
        datasets.add_column(Column("bytes", BigInteger, nullable=False, server_default="0"))
        datasets.drop_constraint("datasets_id_key", type_="unique")
        datasets.create_unique_constraint("datasets_by_owner", ["owner", "id"])
    for name in connection.scalars(text("SELECT file FROM datasets")).all():
        with suppress(FileNotFoundError):
            size = (context.config.attributes["folder"] / "datasets" / name).stat().st_size
            sized = text("UPDATE datasets SET bytes = :size WHERE file = :name")
            connection.execute(sized, {"size": size, "name": name})

    op.create_table(
        "jobs",
        Column("position", Integer, primary_key=True),
        Column("id", String(32), nullable=False, unique=True),
        Column("owner", String, nullable=False, index=True),
        Column("kind", String(64), nullable=False),
        Column("status", String(16), nullable=False, index=True),
        Column("stage", String(16)),
        Column("progress", Double, nullable=False),
        Column("best", JSON),
        Column("error", JSON),
        Column("created", Double, nullable=False),
        Column("started", Double),
        Column("finished", Double),
        Column("parts", Integer, nullable=False),
        Column("attempts", Integer, nullable=False),
        Column("bytes", BigInteger, nullable=False),
        Column("quota", BigInteger),
        Column("fingerprint", String(64), index=True),
        Column("subject", String(64), index=True),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "workers",
        Column("id", String(32), primary_key=True),
        Column("seen", Double, nullable=False),
    )
    op.create_table(
        "api_keys",
        Column("owner", String, primary_key=True),
        Column("digest", String(64), nullable=False),
    )
