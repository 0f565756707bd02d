"""Each limit at its default value, just under and just over, in a server whose memory is capped."""

import time
from pathlib import Path

from benchmarks.harness import duration
from cautio.server.settings import Settings
from tests.helpers import running_server
from tests.limits import LIMITS, cap_memory

COLUMNS = ["Limit", "Cap, above rest", "At the limit", "Peak memory", "Just over"]
UPLOADS = {"max_rows": 4, "max_upload_bytes": 6, "max_unpacked_bytes": 16}


def tried(send, server):
    began = time.perf_counter()
    status = send(server).status_code
    return f"{status} in {duration(time.perf_counter() - began)}"


def run():
    for setting, (request_of, step) in LIMITS.items():
        most, gigabytes = getattr(Settings(), setting), UPLOADS.get(setting, 1)
        with running_server() as server:
            server.timeout = 600
            cap_memory(server, gigabytes)
            under, over = (tried(request_of(size), server) for size in (most, most + step))
            status = Path(f"/proc/{server.process.pid}/status").read_text()
        peak = int(status.split("VmHWM:")[1].split()[0]) / 2**20
        print(f"| {setting} | {gigabytes} GiB | {under} | {peak:.1f} GiB | {over} |", flush=True)
