"""Bounds on what the server works on, keeps waiting and holds in memory."""

import asyncio
import contextvars
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from cautio.errors import BusyError, InvalidInputError, SlowBodyError
from cautio.numerics.deadlines import Deadline, cancel, deadline_in, is_cancelled
from cautio.server.settings import Settings

Result = TypeVar("Result")

_PIECE_BYTES = 2**20
_BLOCKING_SECONDS = 0.002


class Admission:
    """So many pieces of work run, so many wait, and the rest are refused. For one event loop."""

    def __init__(self, running: int, waiting: int, longest_wait: float) -> None:
        self._pool, self._longest_wait = ThreadPoolExecutor(running, "cautio"), longest_wait
        self._running, self._room, self._switches = (
            running,
            running + waiting,
            dict[object, Deadline](),
        )
        self.admitted = 0

    @property
    def waiting(self) -> int:
        return max(len(self._switches) - self._running, 0)

    @contextmanager
    def place(self) -> Iterator[None]:
        if self.admitted >= self._room:
            raise BusyError("Too many requests are waiting. Try again shortly, or submit a job.")
        self.admitted += 1
        try:
            yield
        finally:
            self.admitted -= 1

    async def run(self, request: Request, work: Callable[[Deadline], Result]) -> Result:
        with self.place():
            return await self.run_placed(request, work)

    async def run_placed(self, request: Request, work: Callable[[Deadline], Result]) -> Result:
        """`work` gets a deadline to follow, which is cancelled if the client hangs up."""
        switch = deadline_in(0.0)
        future = self._pool.submit(contextvars.copy_context().run, work, switch)
        self._switches[future] = switch
        try:
            if self.admitted == 1:
                # A quick answer is over before the event loop could have been told of it.
                with suppress(TimeoutError):
                    future.exception(_BLOCKING_SECONDS)
            if not future.done():
                await self._wait(request, future, switch)
            if future.cancelled() or is_cancelled(switch):
                raise BusyError(
                    "The request waited too long, or the server is stopping. Try again."
                )
            return future.result()
        finally:
            cancel(self._switches.pop(future))

    async def _wait(self, request: Request, future: Future[Any], switch: Deadline) -> None:
        """Even cancelled work keeps its place until its thread is free."""
        gone = asyncio.create_task(_stop_on_hang_up(request, future, switch))
        giving_up = asyncio.get_running_loop().call_later(self._longest_wait, future.cancel)
        try:
            await asyncio.gather(asyncio.wrap_future(future), return_exceptions=True)
        finally:
            gone.cancel()
            giving_up.cancel()

    def cancel_all(self) -> None:
        for switch in self._switches.values():
            cancel(switch)


async def _stop_on_hang_up(request: Request, future: Future[Any], switch: Deadline) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    cancel(switch)
    future.cancel()


class Bodies:
    """Reads bodies, of which the server holds only so many bytes at once."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self.held = settings, 0

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[bytes]:
        most, size = max(self._settings.max_buffered_bytes, self._settings.max_body_bytes), 0
        try:
            pieces = []
            async for piece in limited_body(request, self._settings, "max_body_bytes"):
                size, self.held = size + len(piece), self.held + len(piece)
                if self.held > most:
                    raise BusyError("The server holds too many large requests. Try again shortly.")
                pieces.append(piece)
            body = b"".join(pieces)
            pieces.clear()
            yield body
        finally:
            self.held -= size


async def limited_body(
    request: Request, settings: Settings, limit: str
) -> AsyncGenerator[bytes, None]:
    """The body in large pieces. FastAPI's own limit would not answer with a problem document."""
    settings.require(int(request.headers.get("content-length", 0)), limit, "body", "bytes")
    piece, size, chunks = bytearray(), 0, request.stream()
    try:
        while True:
            # The clock runs for a whole piece, so a trickle cannot hold a place for ever.
            async with asyncio.timeout(settings.body_timeout):
                async for chunk in chunks:
                    size += len(chunk)
                    settings.require(size, limit, "body", "bytes or more")
                    piece += chunk
                    if len(piece) >= _PIECE_BYTES:
                        break
                else:
                    break
            yield bytes(piece)
            piece.clear()
    except ClientDisconnect:
        raise InvalidInputError("The connection closed before the body ended.") from None
    except TimeoutError:
        raise SlowBodyError(
            f"Less than a megabyte of the body came in {settings.body_timeout} seconds "
            "(CAUTIO_BODY_TIMEOUT)."
        ) from None
    yield bytes(piece)
