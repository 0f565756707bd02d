import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT, running_server

pytestmark = pytest.mark.slow

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance"
CHECKS += ",response_schema_conformance"


@pytest.mark.long
def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_schema(tmp_path):
    with running_server(max_jobs=10**6, default_time_limit=3, default_job_time_limit=1) as server:
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            ROOT / "openapi/openapi.json",
        ]
        command += ["--url", str(server.base_url), "--checks", CHECKS, "--seed", "1"]
        command += [
            "--max-examples",
            "10",
            "--phases",
            "examples,fuzzing",
            "--suppress-health-check",
            "all",
        ]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-6000:]
    assert "passed" in done.stdout
