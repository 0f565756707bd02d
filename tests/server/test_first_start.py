"""A start whose compilation is held up at one kernel, as it would be by another process."""

import fcntl
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from cautio.numerics.kernel_files import writable_folder
from cautio.warm_up import warm_up
from tests.helpers import ROOT
from tests.processes import Deployment, eventually, gauge

pytestmark = pytest.mark.slow


@pytest.fixture
def held_up(tmp_path, monkeypatch):
    warm_up()
    (folder := tmp_path / "kernels").mkdir()
    for file in writable_folder().glob("*.kernel"):
        shutil.copy(file, folder)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with Deployment(tmp_path) as deployment:
        locks = []
        for file in folder.glob("*.pairs.loosen-*"):
            file.unlink()
            locks.append(deployment.enter_context((folder / f"{file.name}.lock").open("a")))
            fcntl.flock(locks[-1], fcntl.LOCK_EX)
        yield deployment.serve(default_time_limit=2), locks


def test_it_shows_progress_and_its_wait_is_not_counted(held_up):
    server, locks = held_up
    progress = server.get("/health").json()["compiling"]
    assert progress["done"] < progress["total"]
    assert "Compiling the solvers" in server.process.log.read_text()
    with ThreadPoolExecutor() as pool:
        example = (ROOT / "examples/dosing.json").read_bytes()
        asked = pool.submit(server.post, "/v1/best-sequence", content=example)
        eventually(lambda: gauge(server, 'admitted{gate="questions"}') == 1)
        time.sleep(3)
        assert not asked.done()
        for lock in locks:
            lock.close()
        assert asked.result().json()["status"] == "solved"
    eventually(lambda: "compiling" not in server.get("/health").json(), 600)


def test_ctrl_c_ends_it_quietly_and_leaves_no_compiler(held_up):
    process = held_up[0].process
    helpers = psutil.Process(process.pid).children()
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0
    assert "Traceback" not in process.log.read_text()
    assert helpers
    eventually(lambda: not any(p.is_running() and p.status() != "zombie" for p in helpers))
