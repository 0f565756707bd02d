import pytest

from tests.helpers import running_server
from tests.processes import Postgres


@pytest.fixture(scope="session")
def server():
    with running_server() as client:
        yield client


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as cluster:
        yield cluster


@pytest.fixture(
    scope="module", params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)]
)
def database_url(request):
    """Empty for SQLite in the data folder, or a new database."""
    return "" if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()
