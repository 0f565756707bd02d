import pytest

import cautio
from cautio.client import Client
from tests.library.plant import RUNS


@pytest.fixture(scope="module", params=["library", "client"])
def calls(request):
    """Both must pass the same tests."""
    if request.param == "library":
        yield cautio
        return
    with Client(str(request.getfixturevalue("server").base_url)) as client:
        yield client


@pytest.fixture(scope="module")
def log(calls):
    return calls.read(RUNS)
