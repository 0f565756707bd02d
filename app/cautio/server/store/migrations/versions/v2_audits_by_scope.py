"""Audits are kept by scope and by check, in place of a list by action."""

from alembic import op
from sqlalchemy import JSON, String, column, select, table, update

revision = "2"
down_revision = "1"


def upgrade() -> None:
    datasets = table(
        "datasets", column("id", String), column("description", JSON), column("audits", JSON)
    )
    connection = op.get_bind()
    for id, description, audits in connection.execute(select(datasets)).all():
        # With terminal rows, only the rewards had been tested.
        names = {"reward": 1} if description.get("terminal_rows") else {"dynamics": 0, "reward": 1}
        record = {
            f"{code}:{name}": [passed[part] for passed in passes]
            for code, passes in enumerate(audits)
            for name, part in names.items()
        }
        connection.execute(update(datasets).where(datasets.c.id == id).values(audits={"": record}))
