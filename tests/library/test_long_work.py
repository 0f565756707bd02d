"""Progress on a terminal, and Ctrl-C."""

import json
import os
import pty
import select
import signal
import subprocess
import sys
from contextlib import ExitStack

import cautio
from cautio.interface import status
from tests.library.plant import ASSUMED, RUNS, START
from tests.processes import eventually
from tests.workloads import endless

# The first question loads the kernels, which nothing can interrupt.
SESSION = """
import json, signal, sys, threading, cautio
signal.signal(signal.SIGINT, signal.default_int_handler)
request = json.load(open(sys.argv[1]))
rows = request.pop("transitions")
short = request | {"actions": [0, 1]}
before = cautio.bound(rows, method="exact", **short)
try:
    print("Asking", file=sys.stderr, flush=True)
    cautio.bound(rows, method="exact", **request)
except KeyboardInterrupt:
    for thread in {*threading.enumerate()} - {threading.main_thread()}:
        thread.join()
    assert cautio.bound(rows, method="exact", **short) == before
    sys.exit(7)
"""


def test_a_terminal_shows_progress_and_ctrl_c_stops_only_that_question(tmp_path):
    (tmp_path / "request.json").write_text(json.dumps(endless(10**6)))
    (terminal, side), shown = pty.openpty(), bytearray()

    def screen():
        if select.select([terminal], [], [], 0)[0]:
            shown.extend(os.read(terminal, 2**16))
        return shown.partition(b"Asking")[2]

    with ExitStack() as stack:
        command = [sys.executable, "-c", SESSION, tmp_path / "request.json"]
        process = stack.enter_context(subprocess.Popen(command, stderr=side))
        stack.callback(process.kill)
        stack.callback(os.close, terminal)
        stack.callback(os.close, side)
        eventually(lambda: b"Solving (" in screen(), 600)
        process.send_signal(signal.SIGINT)
        eventually(lambda: screen() and process.poll() is not None)
    assert process.returncode == 7, shown.decode()


def test_a_notebook_shows_progress_and_a_pipe_does_not(monkeypatch, capsys):
    monkeypatch.setattr(status, "QUIET_SECONDS", 0)
    cautio.bound(RUNS, START, ["left"], **ASSUMED)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    cautio.bound(RUNS, START, ["left"], **ASSUMED)
    *lines, blank, rest = capsys.readouterr().err.split("\r")
    assert lines[-1].startswith("Solving (")
    assert (blank.strip(), rest) == ("", "")
