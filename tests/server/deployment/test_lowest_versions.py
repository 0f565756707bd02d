"""The oldest dependencies that pyproject.toml allows."""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.helpers import ROOT
from tests.processes import connected, free_port, needed

pytestmark = pytest.mark.slow

# Much is imported only when a question needs it, and CVXPY only logs a solver that fails to load.
IMPORT_ALL_AND_RUN = """
import importlib, pkgutil, cautio, highspy, scs
for module in pkgutil.walk_packages(cautio.__path__, "cautio."):
    importlib.import_module(module.name)
cautio.__main__.main()
"""


def test_the_lowest_versions_start_the_server():
    uv = needed("uv", [Path(sys.executable).parent])
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        python, port = folder / "venv/bin/python", free_port()
        subprocess.run([uv, "venv", "-q", "--python", sys.executable, folder / "venv"], check=True)
        lowest = [
            "--resolution",
            "lowest-direct",
            "--only-binary",
            ":all:",
            "--no-binary",
            "cautio",
        ]
        subprocess.run([uv, "pip", "install", "-q", "--python", python, *lowest, ROOT], check=True)
        # uv could take the project itself for the only direct requirement.
        lowest_httpx = re.search(r'"httpx>=([\d.]+)"', (ROOT / "pyproject.toml").read_text())[1]
        assert any(folder.glob(f"venv/lib/*/site-packages/httpx-{lowest_httpx}*"))
        variables = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")} | {
            "CAUTIO_DATA_DIR": str(folder / "data"),
            # What another numba compiles must not join the other tests' kernels.
            "NUMBA_CACHE_DIR": str(folder / "kernels"),
        }
        process = subprocess.Popen(
            [python, "-c", IMPORT_ALL_AND_RUN, "serve", "--port", str(port)], env=variables
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        server = connected(process, port, stack)
        for path in ("/metrics", "/docs", "/"):
            assert server.get(path).status_code == 200, path
        log = (ROOT / "examples/dosing.csv").read_bytes()
        id = server.post("/v1/datasets", files={"file": log}).json()["id"]
        download = server.get(f"/v1/datasets/{id}/download").content
        assert server.post("/v1/datasets", files={"file": download}).json()["id"] == id
