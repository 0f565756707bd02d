"""Data sets."""

from alembic import op
from sqlalchemy import JSON, Column, Integer, String

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "datasets",
        Column("position", Integer, primary_key=True),
        Column("id", String(64), nullable=False, unique=True),
        Column("format_version", Integer, nullable=False),
        Column("file", String(128), nullable=False),
        Column("description", JSON, nullable=False),
        Column("audits", JSON, nullable=False),
        sqlite_autoincrement=True,
    )
