import os
import secrets

import pytest
from sqlalchemy import create_engine, make_url, text


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def database_url(request):
    """Empty for SQLite in the data folder, or a new database on the test server."""
    if request.param == "sqlite":
        yield ""
        return
    if "CAUTIO_TEST_POSTGRES_URL" not in os.environ:
        pytest.skip("CAUTIO_TEST_POSTGRES_URL does not name a PostgreSQL server")
    url, name = make_url(os.environ["CAUTIO_TEST_POSTGRES_URL"]), f"test_{secrets.token_hex(6)}"
    engine = create_engine(url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.execute(text(f"CREATE DATABASE {name}"))
        yield url.set(database=name).render_as_string(hide_password=False)
        connection.execute(text(f"DROP DATABASE {name} WITH (FORCE)"))
    engine.dispose()
