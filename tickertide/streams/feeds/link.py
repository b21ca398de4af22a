"""A feed's link to its vendor: requests, reconnecting with back-off, and reading ahead of delivery."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, Literal, TypeVar

import aiohttp
from aiohttp.http_exceptions import HttpProcessingError
from msgspec import json

from tickertide.errors import TickertideError
from tickertide.operators.codec import Format
from tickertide.operators.trading_days import SECOND
from tickertide.streams.feeds.metrics import FeedMetrics
from tickertide.streams.feeds.outlet import Outlet
from tickertide.streams.feeds.stored import Stored, holding

T = TypeVar("T")
Failure = Literal["network", "server", "limit"]
log = logging.getLogger(__name__)

BODY_BYTES = 16 << 20
_HEALTHY_AFTER = 30 * SECOND
_LONGEST_WAIT = 86_400
_READ_AHEAD = 20_000  # messages
_TRIES = 6


class FeedError(TickertideError):
    """A vendor refuses in a way that no wait can mend."""


class Refused(FeedError):
    """An HTTP status that will not change by itself."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Dropped(Exception):
    """Worth another try, after at least `wait` seconds."""

    def __init__(self, cause: str, kind: Failure = "network", wait: float = 0) -> None:
        super().__init__(cause)
        self.kind = kind
        self.wait = wait


TRANSIENT = (Dropped, aiohttp.ClientError, HttpProcessingError, TimeoutError)


class Backoff:
    """X's published schedule, which suits the other vendors too."""

    def __init__(self) -> None:
        self._failures: Counter[str] = Counter()

    def wait_after(self, error: Exception) -> float:
        kind, asked = (error.kind, error.wait) if isinstance(error, Dropped) else ("network", 0)
        earlier = min(self._failures[kind], 64)
        self._failures[kind] += 1
        if kind == "network":
            return max(asked, 0.25 * earlier)
        if kind == "server":
            return max(asked, min(5 * 2**earlier, 320))
        return asked or min(60 * 2**earlier, 3840)


@dataclass
class Link:
    """`stem` starts the paths of this destination's cursors. `now` is in microseconds."""

    name: str
    http: aiohttp.ClientSession
    outlet: Outlet
    metrics: FeedMetrics
    stem: Path
    secrets: Sequence[str] = field(default=(), repr=False)
    now: Callable[[], int] = lambda: time.time_ns() // 1000
    sleep: Callable[[float], Awaitable[None]] = asyncio.sleep
    _working_since: dict[str, int | None] = field(default_factory=dict)

    def cursor(self, form: Format[T], part: str = "") -> AbstractContextManager[Stored[T]]:
        return holding(self.stem.with_name(f"{self.stem.name}{part}.json"), form)

    def quote(self, said: object) -> str:
        """A vendor's words, fit for a log: short, printable and without keys."""
        text = said.decode(errors="replace") if isinstance(said, bytes) else str(said)
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return "".join(one if one.isprintable() else " " for one in text[:300]).strip()

    def cause(self, error: Exception) -> str:
        if isinstance(error, aiohttp.ClientResponseError):  # its text holds the URL, and that may hold a key
            return f"HTTP {error.status} {self.quote(error.message)}"
        if isinstance(error, TimeoutError):
            return "no answer in time"
        plain = isinstance(error, Dropped | aiohttp.ClientConnectorError)
        return self.quote(error) if plain else f"the connection broke ({type(error).__name__})"

    def set_working(self, part: str, working: bool) -> None:
        if working and self._working_since.get(part) is None:
            log.info("%s: connected", part)
            self._working_since[part] = self.now()
        elif not working:
            self._working_since[part] = None
        self.metrics.connected.set(None not in self._working_since.values())

    def forget(self, part: str) -> None:
        del self._working_since[part]
        self.metrics.connected.set(bool(self._working_since) and None not in self._working_since.values())

    async def keep_connected(self, part: str, follow: Callable[[], Awaitable[None]]) -> None:
        """Run `follow` again whenever it ends. It calls `set_working` once the vendor has let it in."""
        backoff = Backoff()
        while True:
            self.set_working(part, False)
            try:
                await follow()
                raise Dropped("the connection was closed")
            except TRANSIENT as error:
                since = self._working_since[part]
                if since is not None and self.now() - since > _HEALTHY_AFTER:
                    backoff = Backoff()
                self.set_working(part, False)
                await self.wait(part, error, backoff.wait_after(error))

    async def wait(self, part: str, error: Exception, seconds: float) -> None:
        log.warning("%s: %s; trying again in %g s", part, self.cause(error), round(seconds, 2))
        await self.sleep(seconds)
        self.metrics.reconnects.inc()

    def failure(self, status: int, headers: Mapping[str, str], body: bytes = b"") -> Exception:
        """What an HTTP status other than success means."""
        cause = f"HTTP {status} {self.quote(body)}".strip()
        if status == 429:
            return Dropped(cause, "limit", self._asked_wait(headers))
        if status >= 500 or status == 408:
            return Dropped(cause, "server", self._asked_wait(headers) if "Retry-After" in headers else 0)
        return Refused(cause, status)

    def _asked_wait(self, headers: Mapping[str, str]) -> float:
        now, after = self.now() / SECOND, headers.get("Retry-After", "")
        with suppress(ValueError):
            if after:
                until = now + int(after) if after.isdigit() else parsedate_to_datetime(after).timestamp()
            else:
                until = int(headers.get("X-RateLimit-Reset") or headers.get("X-Rate-Limit-Reset") or "")
            return min(max(until - now, 1), _LONGEST_WAIT)
        return 0

    async def call(self, url: str, kind: type[T], headers: Mapping[str, str], **request: Any) -> T:
        """A REST call, tried several times. It is a POST if there is a `json` body."""
        backoff, method = Backoff(), "POST" if "json" in request else "GET"
        for attempt in range(1, _TRIES + 1):
            try:
                # A redirect would carry the keys to another host.
                async with self.http.request(
                    method, url, headers=headers, allow_redirects=False, **request
                ) as response:
                    body = await read_body(response, BODY_BYTES)
                if response.status >= 300:
                    raise self.failure(response.status, response.headers, body)
                try:
                    return json.decode(body, type=kind)
                except ValueError as error:
                    raise Dropped(f"the answer is not the JSON expected ({error})", "server") from None
            except TRANSIENT as error:
                if attempt == _TRIES:
                    raise
                await self.wait(self.name, error, backoff.wait_after(error))
        raise AssertionError("the last attempt returns or raises")

    @asynccontextmanager
    async def websocket(self, url: str, **params: str) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        try:
            socket = await self.http.ws_connect(url, params=params, heartbeat=30, max_msg_size=BODY_BYTES)
        except aiohttp.WSServerHandshakeError as error:
            if error.status < 400:  # a proxy's or a maintenance page
                raise Dropped(f"HTTP {error.status} in place of a websocket", "server") from None
            raise self.failure(error.status, error.headers or {}) from None
        async with socket:
            yield socket


async def read_body(response: aiohttp.ClientResponse, limit: int) -> bytes:
    body = bytearray()
    async with asyncio.timeout(120):
        async for block in response.content.iter_any():
            body += block
            if len(body) > limit:
                raise Dropped(f"the answer is larger than the limit of {limit:,} bytes", "server")
    return bytes(body)


async def frames(socket: aiohttp.ClientWebSocketResponse, silence: float | None = None) -> AsyncIterator[str]:
    """The text frames, until the socket closes or has sent none for `silence` seconds."""
    while True:
        async with asyncio.timeout(silence):
            message = await socket.receive()
        if message.type == aiohttp.WSMsgType.TEXT:
            yield message.data
        elif message.type != aiohttp.WSMsgType.BINARY:
            return


@asynccontextmanager
async def reading_ahead(messages: AsyncIterator[T]) -> AsyncIterator[AsyncIterator[list[T]]]:
    """Vendors drop slow readers, so a task reads on while the caller handles batches of what has come.

    What ends the reading is raised after the last batch.
    """
    waiting: asyncio.Queue[T] = asyncio.Queue(_READ_AHEAD)
    changed = asyncio.Event()

    async def read() -> None:
        async for message in messages:
            await waiting.put(message)
            changed.set()

    async def batches() -> AsyncIterator[list[T]]:
        while not (reader.done() and waiting.empty()):
            if waiting.empty():
                changed.clear()
                await changed.wait()
            else:
                yield [waiting.get_nowait() for _ in range(waiting.qsize())]
        reader.result()

    reader = asyncio.create_task(read())
    reader.add_done_callback(lambda _: changed.set())
    try:
        yield batches()
    finally:
        reader.cancel()
        await asyncio.gather(reader, return_exceptions=True)


async def together(*jobs: Coroutine[Any, Any, None]) -> None:
    """Run the jobs at once. The first error ends them all, and is raised as itself."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
