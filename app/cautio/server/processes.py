"""The two long-running processes, a server and a worker, from start to clean stop."""

import logging
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from socket import socket
from threading import Thread
from typing import NoReturn

from alembic.util import CommandError
from pydantic import ValidationError
from sqlalchemy.exc import SQLAlchemyError

from cautio.compilation import Compilation, in_background
from cautio.numerics.jit import compiling
from cautio.server.http.access import configured_keys, is_loopback
from cautio.server.http.server import run_server
from cautio.server.http.service import Service
from cautio.server.jobs.worker import Worker
from cautio.server.logging import log_as_json
from cautio.server.settings import Settings
from cautio.server.store.keys import make_key, stored_keys
from cautio.server.store.store import Store
from cautio.warm_up import warm_up

_log = logging.getLogger("cautio")
_PROGRESS_SECONDS = 10


def serve(host: str, sockets: list[socket], compilation: Compilation | None) -> None:
    with _opened() as (settings, store), ExitStack() as stack:
        owners = configured_keys(settings)
        if not owners and not is_loopback(host):
            if key := make_key(store.engine, replace=False):
                print(f"Your API key, which is shown only this once: {key}", flush=True)
            owners = stored_keys(store.engine)
        _load_solvers(compilation)
        if settings.run_jobs:
            stack.enter_context(Worker(settings, store).working())
        run_server(Service(settings, store, compilation), owners, sockets)


def work() -> None:
    with _opened() as (settings, store):
        _load_solvers(compilation := in_background())
        if compilation:
            compilation.join()
        with Worker(settings, store).working():
            _log.info("The worker is ready")
            while True:
                signal.pause()


def new_key() -> str | None:
    with _opened() as (_, store):
        return make_key(store.engine, replace=True)


def _load_solvers(compilation: Compilation | None) -> None:
    if compilation:
        Thread(target=_report, args=[compilation], daemon=True).start()
    else:
        warm_up()


def _report(compilation: Compilation) -> None:
    while compilation.is_alive():
        _log.info("%s", compilation)
        compilation.join(_PROGRESS_SECONDS)
    if compilation.error:
        _log.error("The solvers could not be compiled", exc_info=compilation.error)
    else:
        _log.info("The solvers are compiled")


@contextmanager
def _opened() -> Iterator[tuple[Settings, Store]]:
    for stop in (signal.SIGTERM, signal.SIGINT):
        # Python's own exit would wait for the compiler.
        signal.signal(stop, lambda *_: os._exit(0) if compiling() else sys.exit(0))
    try:
        settings = Settings()
    except ValidationError as error:
        faults = (
            f"CAUTIO_{str(e['loc'][0]).upper()}: {e['msg'].removeprefix('Value error, ')}."
            for e in error.errors()
        )
        _give_up("\n".join(faults))
    log_as_json(settings.log_level)
    try:
        store = Store.open(settings)
    except (OSError, ValueError, RuntimeError, SQLAlchemyError, CommandError) as error:
        _give_up(
            f"Cannot open CAUTIO_DATA_DIR or CAUTIO_DATABASE_URL: {getattr(error, 'orig', error)}"
        )
    # Uploads are spooled beside the data, as the system's temporary folder may be in memory.
    tempfile.tempdir = str(store.datasets.folder)
    with closing(store):
        yield settings, store


def _give_up(reason: str) -> NoReturn:
    print(reason, file=sys.stderr)
    sys.exit(2)
