"""The key that the service makes for itself. Only its hash is kept."""

import hashlib
import secrets

from sqlalchemy import Engine, delete, insert, select

from cautio.server.store.database import LOCAL, keys, locked, storage_errors


def digest_of(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


@storage_errors()
def make_key(engine: Engine, *, replace: bool) -> str | None:
    """A new key, unless there is one already and it is to be kept."""
    key = f"cautio_{secrets.token_urlsafe(32)}"
    with locked(engine, "keys") as connection:
        if replace:
            connection.execute(delete(keys))
        if connection.scalar(select(keys.c.digest)):
            return None
        connection.execute(insert(keys).values(owner=LOCAL, digest=digest_of(key)))
    return key


@storage_errors()
def stored_keys(engine: Engine) -> dict[str, str]:
    """Owners by the digests of their keys."""
    with engine.connect() as connection:
        return {key.digest: key.owner for key in connection.execute(select(keys))}
