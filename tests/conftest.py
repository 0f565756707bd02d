import pytest

from cautio.services.warm_up import warm_up
from tests.helpers import running_server


@pytest.fixture(scope="session", autouse=True)
def compiled():
    """Compile once, so that no test's time limit is spent on it."""
    warm_up()


@pytest.fixture(scope="session")
def server():
    with running_server() as client:
        yield client
