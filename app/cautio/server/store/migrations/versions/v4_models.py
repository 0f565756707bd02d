"""Models and episodes get their tables."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, Integer, String, UniqueConstraint

revision = "4"
down_revision = "3"


def upgrade() -> None:
    for name in ("models", "episodes"):
        op.create_table(
            name,
            Column("position", Integer, primary_key=True),
            Column("id", String(64), nullable=False),
            Column("format_version", Integer, nullable=False),
            Column("file", String(128), nullable=False),
            Column("description", JSON, nullable=False),
            Column("owner", String, nullable=False),
            Column("bytes", BigInteger, nullable=False),
            UniqueConstraint("owner", "id", name=f"{name}_by_owner"),
            sqlite_autoincrement=True,
        )
