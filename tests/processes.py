"""Real servers, workers and PostgreSQL clusters, on loopback and in temporary folders."""

import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import psutil
import psycopg
import pytest


def eventually(condition, seconds=60):
    """The first true value of `condition()`."""
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)
    return value


def needed(name, folders=()):
    """A program's path. Without it a test is skipped, but in CI it fails."""
    path = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    if path is None and not os.environ.get("CAUTIO_TEST_ALL"):
        pytest.skip(f"{name} is not installed")
    assert path, f"{name} is not installed"
    return path


def unprivileged(user):
    return {"user": user, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


def heed_ctrl_c():
    """A shell's background job ignores it, and so would a child of these tests."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def connected(process, port, stack):
    """A client of a server that is starting, once it answers."""
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)
    stack.enter_context(client).process = process

    def is_ready():
        assert process.poll() is None, "the server stopped"
        try:
            return client.get("/health").is_success
        except httpx.TransportError:
            return False

    eventually(is_ready, 600)
    return client


class Deployment(ExitStack):
    """Processes that share a data folder. Each has its output in the file `process.log`."""

    def __init__(self, folder, **settings):
        super().__init__()
        self.folder, self.settings = folder, {"data_dir": folder / "data", **settings}

    def start(self, *arguments, prefix=(), **settings):
        variables = {f"CAUTIO_{k.upper()}": str(v) for k, v in (self.settings | settings).items()}
        log = self.folder / f"{secrets.token_hex(4)}.log"
        with log.open("wb") as output:
            command = [*prefix, sys.executable, "-m", "cautio", *arguments]
            process = subprocess.Popen(
                command, env=os.environ | variables, stdout=output, stderr=output
            )
        self.callback(process.wait)
        self.callback(process.kill)
        process.log = log
        return process

    def serve(self, *arguments, **settings):
        port = free_port()
        return connected(
            self.start("serve", "--port", str(port), *arguments, **settings), port, self
        )

    def work(self, **settings):
        process = self.start("worker", **settings)
        eventually(lambda: "The worker is ready" in process.log.read_text() or process.poll(), 600)
        assert process.poll() is None, process.log.read_text()
        return process


class Postgres:
    """A cluster that listens on a socket in its own folder."""

    def __enter__(self):
        folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self._programs = Path(needed("initdb", folders)).parent
        self._folder = Path(tempfile.mkdtemp(dir="/tmp"))
        # PostgreSQL refuses to run as root.
        if os.geteuid() == 0:
            shutil.chown(self._folder, "nobody")
        self._run("initdb", "-U", "cautio", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self._folder / "data", *arguments]
        subprocess.run(
            command,
            cwd=self._folder,
            check=True,
            stdout=subprocess.DEVNULL,
            **unprivileged("nobody"),
        )

    def start(self):
        options = f"-k {self._folder} -c listen_addresses=''"
        self._run("pg_ctl", "-w", "-l", self._folder / "log", "-o", options, "start")

    def crash(self):
        self._run("pg_ctl", "-m", "immediate", "stop")

    def signal(self, number):
        main = psutil.Process(int((self._folder / "data/postmaster.pid").read_text().split()[0]))
        for process in (main, *main.children()):
            process.send_signal(number)

    def new_database(self):
        name = f"test_{secrets.token_hex(6)}"
        with psycopg.connect(
            f"postgresql://cautio@/postgres?host={self._folder}", autocommit=True
        ) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"postgresql://cautio@/{name}?host={self._folder}"


class SmallDisk(ExitStack):
    """A file system at `folder`, which only processes that start with `prefix` see."""

    def __init__(self, folder):
        super().__init__()
        folder.mkdir()
        script = 'mount -t tmpfs -o size=8m tmpfs "$0" && echo && exec sleep infinity'
        command = [needed("unshare"), "--mount", "sh", "-c", script, folder]
        holder = self.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        self.callback(holder.kill)
        if not holder.stdout.readline():
            assert not os.environ.get("CAUTIO_TEST_ALL"), "nothing can be mounted"
            pytest.skip("nothing can be mounted")
        self.prefix = ["nsenter", "--mount", "--target", str(holder.pid)]
        self._filler = Path(f"/proc/{holder.pid}/root{folder}/filler")

    def fill(self):
        with pytest.raises(OSError, match="No space"), self._filler.open("ab") as file:
            file.write(bytes(2**24))

    def free(self):
        self._filler.unlink()


def gauge(server, name):
    return float(
        re.search(rf"^cautio_{re.escape(name)} (.*)$", server.get("/metrics").text, re.M)[1]
    )


def sent(server, path, body, length=None, kind="application/json", key=None):
    """A connection on which a request, or the start of one, has been sent."""
    connection = socket.create_connection(("127.0.0.1", server.base_url.port))
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {kind}\r\n"
    head += f"Authorization: Bearer {key}\r\n" if key else ""
    head += f"Content-Length: {length or len(body)}\r\n\r\n"
    connection.sendall(head.encode() + body)
    return connection
