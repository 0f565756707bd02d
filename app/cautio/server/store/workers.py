"""Which workers are alive. One that stops reporting has its work taken over."""

from sqlalchemy import Engine, delete, insert, select, update

from cautio.server.store.database import now, storage_errors, workers


@storage_errors()
def report_alive(engine: Engine, id: str) -> None:
    with engine.begin() as connection:
        seen = update(workers).where(workers.c.id == id).values(seen=now(engine))
        if not connection.execute(seen).rowcount:
            connection.execute(insert(workers).values(id=id, seen=now(engine)))


@storage_errors()
def report_gone(engine: Engine, id: str) -> None:
    with engine.begin() as connection:
        connection.execute(delete(workers).where(workers.c.id == id))


@storage_errors()
def living(engine: Engine, timeout: float) -> set[str]:
    with engine.begin() as connection:
        connection.execute(delete(workers).where(workers.c.seen < now(engine) - timeout))
        return set(connection.scalars(select(workers.c.id)))
