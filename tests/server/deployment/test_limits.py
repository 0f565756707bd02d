import pytest

from cautio.server.settings import Settings
from tests.helpers import running_server
from tests.limits import LIMITS, cap_memory

pytestmark = pytest.mark.slow

LOWERED = {
    "max_body_bytes": 20_000,
    "max_dimensions": 100,
    "max_actions": 4,
    "max_horizon": 5,
    "max_tube_horizon": 8,
    "max_time_limit": 500,
    "max_job_time_limit": 7,
    "max_ranking": 16,
    "max_batch": 20,
    "max_batch_ranking": 80,
    "max_columns": 300,
    "max_model_states": 60,
    "max_model_actions": 9,
    "max_model_observations": 7,
    "max_model_entries": 5000,
    "max_rows": 1000,
    "max_upload_bytes": 200_000,
    "max_unpacked_bytes": 500_000,
}
# test_load.py and the tests of jobs try these.
ON_LOAD = {
    "max_running",
    "max_waiting",
    "max_wait",
    "max_uploads",
    "max_buffered_bytes",
    "max_answer_bytes",
    "max_jobs",
}


@pytest.fixture(scope="module")
def capped():
    with running_server(**LOWERED) as server:
        cap_memory(server, 1)
        yield server


def test_no_limit_goes_untried():
    assert {
        name for name in Settings.model_fields if name.startswith("max_")
    } == LIMITS.keys() | ON_LOAD


@pytest.mark.parametrize("setting", LIMITS)
def test_a_limit_holds_just_under_and_refuses_just_over(capped, setting):
    (request_of, step), most = LIMITS[setting], LOWERED[setting]
    under, over = (request_of(size)(capped) for size in (most, most + step))
    assert under.is_success, under.text
    assert (over.status_code, over.json()["limit"]) == (413, most)
    assert setting.upper() in over.json()["detail"]


def test_a_body_with_no_stated_length_is_limited_too(capped):
    assert capped.post("/v1/bounds", content=iter([b" " * 15_000] * 2)).status_code == 413
