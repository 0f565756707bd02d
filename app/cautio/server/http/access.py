"""Who may use the service: anyone on this machine, or anyone with a key."""

import ipaddress
import re

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from cautio.errors import CautioError, ForeignOriginError, KeyRequiredError
from cautio.server.http.page import FILES
from cautio.server.http.problems import refusal
from cautio.server.settings import Settings, named_keys
from cautio.server.store.keys import digest_of
from cautio.server.store.store import Store

# They hold nothing of any user's.
_PUBLIC = {"/health", "/openapi.json", *FILES}
_FORWARDED = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("[").removesuffix("]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def configured_keys(settings: Settings) -> dict[str, str]:
    """Owners by the digests of their keys. A key without a name is an owner of its own."""
    return {
        digest_of(key): name or digest_of(key)[:16] for name, key in named_keys(settings.api_keys)
    }


class Access:
    """Gives each request its owner's view of the store. With no `owners`, there is one for all."""

    def __init__(self, app: ASGIApp, store: Store, owners: dict[str, str], quota: int) -> None:
        self._app, self._open = app, store
        self._stores = {digest: store.owned_by(owner, quota) for digest, owner in owners.items()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            try:
                if not self._stores:
                    _require_local(headers, scope["path"])
                    scope["cautio.store"] = self._open
                elif scope["path"] not in _PUBLIC:
                    scope["cautio.store"] = self._store_for(headers)
            except CautioError as error:
                return await refusal(error)(scope, receive, send)
        return await self._app(scope, receive, send)

    def _store_for(self, headers: Headers) -> Store:
        scheme, _, key = headers.get("authorization", "").partition(" ")
        key = key if scheme.lower() == "bearer" else headers.get("x-api-key", "")
        # Only hashes are compared, so the time that this takes says nothing about a key.
        if store := self._stores.get(digest_of(key.strip())):
            return store
        raise KeyRequiredError("Send a key in the header Authorization: Bearer KEY.")


def _require_local(headers: Headers, path: str) -> None:
    """A browser reaches loopback for any page, even by a name that another site controls."""
    host = headers.get("host", "")
    if not is_loopback(re.sub(r":\d+$", "", host)) or any(name in headers for name in _FORWARDED):
        raise ForeignOriginError(
            "Without keys, the service answers only direct requests for localhost or 127.0.0.1. "
            "To serve other names or through a proxy, set CAUTIO_API_KEYS."
        )
    is_foreign = (
        headers.get("sec-fetch-site") in ("cross-site", "same-site") and path not in _PUBLIC
    )
    if is_foreign or headers.get("origin", f"http://{host}") != f"http://{host}":
        raise ForeignOriginError("A web page from elsewhere may not use this service.")
