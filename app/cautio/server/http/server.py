"""Serve the application until a signal comes, and then stop cleanly."""

import asyncio
import logging
import os
import socket
from types import FrameType

import uvicorn

from cautio.server.http.app import create_app
from cautio.server.http.service import Service

_log = logging.getLogger("cautio")
# For cancelled work to answer, and for the answers to leave.
_LAST_SECONDS = 3
# Above the client's and the minute of most proxies, so that they are the ones to close.
KEEP_ALIVE_SECONDS = 75


class _Server(uvicorn.Server):
    service: Service

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # Work that waits for the compiler cannot be cancelled, and the store survives any end.
        if self.service.compilation:
            os._exit(0)
        super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for admission in self.service.admissions.values():
            asyncio.get_running_loop().call_later(
                self.service.settings.shutdown_grace, admission.cancel_all
            )
        await super().shutdown(sockets)


def run_server(service: Service, owners: dict[str, str], sockets: list[socket.socket]) -> None:
    config = uvicorn.Config(
        create_app(service, owners),
        log_config=None,
        # Uvicorn's own log would hold query strings.
        access_log=False,
        proxy_headers=False,
        server_header=False,
        lifespan="off",
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=round(service.settings.shutdown_grace) + _LAST_SECONDS,
    )
    server = _Server(config)
    server.service = service
    for host, port, *_ in (own.getsockname() for own in sockets):
        _log.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, port)
    server.run(sockets)
