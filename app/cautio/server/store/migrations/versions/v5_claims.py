"""Workers claim tasks here, and a job counts the workers that died on it."""

from alembic import op
from sqlalchemy import Column, Integer, String

revision = "5"
down_revision = "4"


def upgrade() -> None:
    op.create_table(
        "claims",
        Column("job", String(32), primary_key=True),
        Column("part", Integer, primary_key=True),
        Column("worker", String(32), nullable=False),
    )
    op.execute("ALTER TABLE jobs RENAME COLUMN attempts TO deaths")
    op.execute("UPDATE jobs SET deaths = 0")
