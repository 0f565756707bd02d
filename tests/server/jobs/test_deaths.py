"""Workers that are killed by a job, and a database that falls silent."""

import multiprocessing
import os
import signal
import time
from contextlib import closing

import pytest

from cautio.errors import StorageError
from cautio.server import processes
from cautio.server.jobs.tasks import Work
from cautio.server.jobs.worker import Worker
from cautio.server.settings import Settings
from cautio.server.store import engines
from cautio.server.store.store import Store
from tests.processes import Postgres, eventually

pytestmark = pytest.mark.slow


def work(settings, deadly):
    """The deadly job kills its worker. The others last for as long as it does."""

    def start(self, job):
        self.store.jobs.start(job.id, "solving")
        if job.id == deadly:
            time.sleep(0.2)
            os.kill(os.getpid(), signal.SIGKILL)
        eventually(lambda: job.deaths >= 2 or store.jobs.get(deadly).status == "failed")
        self.store.jobs.finish(job.id, "succeeded")

    Work.start, store = start, Store.open(settings)
    with Worker(settings, store).working():
        eventually(lambda: store.jobs.counts().keys() <= {"failed", "succeeded"})


def test_a_job_that_kills_workers_fails_alone_after_five_deaths(tmp_path):
    settings, deaths, place = Settings(data_dir=tmp_path, worker_timeout=0.5), 0, 1
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["cautio.server.processes"])
    with closing(Store.open(settings)) as store:
        owners = [store.owned_by("local" if k == place else str(k), None).jobs for k in range(3)]
        ids = [own.add("audit", b"{}", 1).id for own in owners]
        while owners[place].unfinished():
            (worker := context.Process(target=work, args=(settings, ids[place]))).start()
            worker.join()
            assert worker.exitcode in (0, -signal.SIGKILL)
            deaths += worker.exitcode != 0
        ended = [own.get(id).status for own, id in zip(owners, ids, strict=True)]
    assert (ended.pop(place), ended, deaths) == ("failed", ["succeeded"] * 2, 5)


def test_a_silent_database_is_an_error_and_is_then_used_again(tmp_path, monkeypatch):
    with Postgres() as postgres:
        url = postgres.new_database() + "&connect_timeout=2"
        with closing(Store.open(Settings(data_dir=tmp_path, database_url=url))) as store:
            postgres.signal(signal.SIGSTOP)
            monkeypatch.setattr(engines, "SILENT_SECONDS", 0.2)
            with pytest.raises(StorageError):
                store.jobs.unfinished()
            monkeypatch.undo()
            postgres.signal(signal.SIGCONT)
            assert store.jobs.unfinished() == []
            with store.engine.connect() as connection:
                assert "tcp_user_timeout" in connection.connection.driver_connection.info.dsn


@pytest.mark.parametrize("url", ["postgresql://cautio@?host=/absent", "mysql://", "nonsense"])
def test_a_database_that_cannot_be_opened_is_said_in_a_line(tmp_path, monkeypatch, capsys, url):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(processes, "log_as_json", lambda _: None)
    monkeypatch.setenv("CAUTIO_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("CAUTIO_DATABASE_URL", url)
    with pytest.raises(SystemExit):
        processes.new_key()
    assert capsys.readouterr().err.startswith("Cannot open")
