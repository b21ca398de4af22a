"""Keeps the work that an HTTP port does for its clients to a small share of the event loop's time."""

import asyncio
import heapq
import itertools
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

T = TypeVar("T")

_REST_PER_WORK = 19  # so that making a shared value takes a twentieth of the time
_LONGEST_REST_SECONDS = 1.0


class Turns:
    """Lets `count` callers go on in any `seconds`. One that is cancelled while it waits uses none."""

    def __init__(self, count: int, seconds: float) -> None:
        self._free, self._seconds = count, seconds
        self._waiting: list[tuple[float, int, asyncio.Future[None]]] = []
        self._tickets = itertools.count()

    async def take(self, since: float) -> None:
        """The work that began first goes first, so that under load some finishes rather than all crawls."""
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (since, next(self._tickets), turn))
        self._grant()
        await turn

    def _grant(self) -> None:
        while self._free and self._waiting:
            *_, turn = heapq.heappop(self._waiting)
            if not turn.cancelled():
                self._free -= 1
                turn.set_result(None)
                turn.get_loop().call_later(self._seconds, self._renew)

    def _renew(self) -> None:
        self._free += 1
        self._grant()


class Shared(Generic[T]):
    """A costly value, made once for all who wait for it. No caller gets one that was begun before its call."""

    def __init__(self, make: Callable[[], Awaitable[T]]) -> None:
        self._make = make
        self._next: asyncio.Task[T] | None = None
        self._making = asyncio.Lock()
        self._rested_at = 0.0

    async def get(self) -> T:
        self._next = self._next or asyncio.create_task(self._make_next())
        return await asyncio.shield(self._next)  # a caller that leaves must not cancel it for the others

    async def _make_next(self) -> T:
        async with self._making:
            await asyncio.sleep(self._rested_at - time.monotonic())
            self._next, started = None, time.thread_time()
            try:
                return await self._make()
            finally:
                rest = min(_REST_PER_WORK * (time.thread_time() - started), _LONGEST_REST_SECONDS)
                self._rested_at = time.monotonic() + rest
