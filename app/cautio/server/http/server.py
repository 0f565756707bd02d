"""Serve the application until a signal comes, and then stop cleanly."""

import asyncio
import socket

import uvicorn

from cautio.server.http.app import create_app
from cautio.server.http.service import Service

# For cancelled work to answer, and for the answers to leave.
_LAST_SECONDS = 3


class _Server(uvicorn.Server):
    service: Service

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for gate in self.service.gates.values():
            asyncio.get_running_loop().call_later(
                self.service.settings.shutdown_grace, gate.cancel_all
            )
        await super().shutdown(sockets)


def run_server(service: Service, owners: dict[str, str], host: str, port: int) -> None:
    config = uvicorn.Config(
        create_app(service, owners),
        host=host,
        port=port,
        log_config=None,
        # Uvicorn's own log would hold query strings.
        access_log=False,
        proxy_headers=False,
        server_header=False,
        lifespan="off",
        timeout_graceful_shutdown=round(service.settings.shutdown_grace) + _LAST_SECONDS,
    )
    server = _Server(config)
    server.service = service
    server.run()
