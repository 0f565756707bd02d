"""Bounds on what the server works on, keeps waiting and holds in memory."""

import asyncio
import contextvars
import math
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import (
    AbstractContextManager,
    ExitStack,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from cautio.errors import BusyError, InvalidInputError, SlowBodyError
from cautio.numerics.deadlines import Deadline, cancel, deadline_in, is_cancelled
from cautio.server.settings import Settings

Result = TypeVar("Result")

_PIECE_BYTES = 2**20
_BLOCKING_SECONDS = 0.002
# Threads are made only as they are needed.
_MOST_THREADS = 4096


def _owner_of(request: Request) -> str:
    return str(request.scope["cautio.store"].jobs.owner)


class Shares:
    """So much of something, of which an owner can always have an equal share with those who
    hold any.
    """

    def __init__(self, most: int, refusal: str) -> None:
        self._most, self._refusal, self.held = most, refusal, Counter[str]()

    @contextmanager
    def taken(self, owner: str, amount: int = 1) -> Iterator[None]:
        held = self.held + Counter({owner: amount})
        if held.total() > self._most and held[owner] > math.ceil(self._most / len(held)):
            raise BusyError(self._refusal)
        self.held = held
        try:
            yield
        finally:
            self.held = self.held - Counter({owner: amount})


@dataclass(eq=False)
class _Turn:
    """`outcome` is pending until it has a thread."""

    owner: str
    work: Callable[[], Any]
    switch: Deadline
    outcome: Future[Any] = field(default_factory=Future)

    def run(self) -> None:
        try:
            self.outcome.set_result(self.work())
        except BaseException as error:
            self.outcome.set_exception(error)


class Admission:
    """So many pieces of work run, so many wait, and the rest are refused. For one event loop.

    An owner with nothing running starts at once, and a free thread goes to the one with the least.
    """

    def __init__(self, running: int, waiting: int, longest_wait: float) -> None:
        self._pool, self._longest_wait = ThreadPoolExecutor(_MOST_THREADS, "cautio"), longest_wait
        self._most_running, self._running, self._waiting = running, list[_Turn](), list[_Turn]()
        self._places = Shares(
            running + waiting, "Too many requests are waiting. Try again shortly, or submit a job."
        )

    @property
    def admitted(self) -> int:
        return self._places.held.total()

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def place(self, request: Request) -> AbstractContextManager[None]:
        return self._places.taken(_owner_of(request))

    async def run(self, request: Request, work: Callable[[Deadline], Result]) -> Result:
        with self.place(request):
            return await self.run_placed(request, work)

    async def run_placed(self, request: Request, work: Callable[[Deadline], Result]) -> Result:
        """`work` gets a deadline to follow, which is cancelled if the client hangs up."""
        switch = deadline_in(0.0)
        turn = _Turn(
            _owner_of(request), partial(contextvars.copy_context().run, work, switch), switch
        )
        future: Future[Result] = turn.outcome
        self._waiting.append(turn)
        try:
            self._start_turns()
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
            cancel(switch)
            for turns in (self._waiting, self._running):
                with suppress(ValueError):
                    turns.remove(turn)
            self._start_turns()

    def _start_turns(self) -> None:
        while self._waiting:
            busy = Counter(own.owner for own in self._running)
            turn = min(self._waiting, key=lambda own: busy[own.owner])
            if busy[turn.owner] and len(self._running) >= self._most_running:
                return
            self._waiting.remove(turn)
            if turn.outcome.set_running_or_notify_cancel():
                self._running.append(turn)
                self._pool.submit(turn.run)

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
        for turn in (*self._running, *self._waiting):
            cancel(turn.switch)


async def _stop_on_hang_up(request: Request, future: Future[Any], switch: Deadline) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    cancel(switch)
    future.cancel()


class Bodies:
    """Reads bodies, of which the server holds only so many bytes at once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._bytes = Shares(
            max(settings.max_buffered_bytes, settings.max_body_bytes),
            "The server holds too many large requests. Try again shortly.",
        )

    @property
    def held(self) -> int:
        return self._bytes.held.total()

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[bytes]:
        with ExitStack() as holding:
            pieces = []
            async for piece in limited_body(request, self._settings, "max_body_bytes"):
                holding.enter_context(self._bytes.taken(_owner_of(request), len(piece)))
                pieces.append(piece)
            body = b"".join(pieces)
            pieces.clear()
            yield body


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
