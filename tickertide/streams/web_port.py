"""The HTTP port of a worker or a feed, with bounds on what its clients can hold: sockets, memory and time."""

import asyncio
import logging
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import partial
from typing import NamedTuple, cast

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from tickertide.errors import InputError
from tickertide.streams.web_pacing import Shared, Turns

CONNECTIONS = 128  # more wait in the kernel's queue
ANSWERS_A_PATH = 96  # in hand at once, so that one path's pollers leave connections for the others
# At those limits, a client that has sent no request, or taken no piece, for this long gives up its place.
IDLE_SECONDS, STALLED_SECONDS = 0.25, 1.0
CLIENT_SECONDS = 45  # to send a request, and again to take its answer
REQUEST_BYTES = 32 << 10
PIECE_BYTES = 256 << 10
OLD_ANSWER_BYTES = 64 << 20  # that slow readers may keep in memory
JSON = "application/json"
_RETRY_SECONDS = 0.01

_log = logging.getLogger(__name__)
# aiohttp answers a malformed request with 400, and would also log a traceback for each.
_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


class Answer(NamedTuple):
    pieces: Sequence[bytes]  # the body, in pieces of about PIECE_BYTES at most
    content_type: str
    status: int = 200

    @property
    def size(self) -> int:
        return sum(map(len, self.pieces))


Handler = Callable[[web.Request], Awaitable[Answer]]


def json_answer(value: object, status: int = 200) -> Answer:
    return Answer([msgspec.json.encode(value)], JSON, status)


_BUSY = json_answer({"error": "too many requests for this path at once; try again"}, 503)


def metrics_handler(registry: CollectorRegistry) -> Handler:
    async def scrape() -> Answer:
        return Answer([generate_latest(registry)], CONTENT_TYPE_LATEST)

    shared = Shared(scrape)
    return lambda _: shared.get()


class WebPort:
    def __init__(self) -> None:
        self.piece_turns = Turns(4, 0.004)  # for making or sending a piece of a long answer
        self._request_turns = Turns(25, 0.05)
        self._connections: dict[_Connection, None] = {}  # the one that has been quiet longest comes first

    @asynccontextmanager
    async def listening(
        self, routes: Mapping[str, Handler], host: str, port: int, option: str
    ) -> AsyncIterator[None]:
        """`option` is the one that sets the port."""
        app = web.Application(middlewares=[self._in_turn])
        for path, handler in routes.items():
            app.router.add_get(path, partial(self._respond, handler))
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=1)
        await runner.setup()
        try:
            async with AsyncExitStack() as stack:
                for listener in await _listeners(host, port, option):
                    stack.enter_context(listener)
                    accepting = asyncio.create_task(self._accept(listener, cast(web.Server, runner.server)))
                    stack.push_async_callback(asyncio.wait, [accepting])
                    stack.callback(accepting.cancel)
                yield
        finally:
            for connection in list(self._connections):
                connection.drop()
            await runner.cleanup()

    async def _accept(self, listener: socket.socket, server: web.Server) -> None:
        async with asyncio.TaskGroup() as opening:
            while True:
                try:
                    wire, _ = await asyncio.get_running_loop().sock_accept(listener)
                except OSError:  # the client has left, or the process is out of files
                    await asyncio.sleep(_RETRY_SECONDS)
                    continue
                try:
                    while not _make_room(self._connections, CONNECTIONS):  # noqa: ASYNC110
                        await asyncio.sleep(_RETRY_SECONDS)
                except asyncio.CancelledError:
                    wire.close()
                    raise
                opening.create_task(_Connection(server, self._connections).open(wire))

    @web.middleware
    async def _in_turn(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        connection = cast(_Connection, request.protocol)
        connection.begin(answering=True)
        try:
            await self._request_turns.take(time.monotonic())
            return await handler(request)
        finally:
            connection.begin(answering=False)

    async def _respond(self, handler: Handler, request: web.Request) -> web.StreamResponse:
        if request.query:
            error = f"unknown query parameter {next(iter(request.query))[:100]!r}: this path takes none"
            return await self._send(request, json_answer({"error": error}, 400))
        if not _make_room([one for one in self._connections if one.handler is handler], ANSWERS_A_PATH):
            return await self._send(request, _BUSY)
        cast(_Connection, request.protocol).handler = handler
        return await self._send(request, await handler(request))

    async def _send(self, request: web.Request, answer: Answer) -> web.StreamResponse:
        connection, since = cast(_Connection, request.protocol), time.monotonic()
        whole = len(answer.pieces) == 1
        response = web.Response(body=answer.pieces[0]) if whole else web.StreamResponse()
        response.set_status(answer.status)
        response.headers["Content-Type"] = answer.content_type
        if len(self._connections) > ANSWERS_A_PATH:
            response.force_close()  # or pollers that keep their connections would never let a newcomer in
        if whole:
            return response
        response.content_length = answer.size
        self._drop_old_readers(answer)
        connection.sending = _Sending(since, answer)
        with suppress(ConnectionError):
            await response.prepare(request)
            for piece in answer.pieces if request.method == "GET" else ():
                await self.piece_turns.take(since)
                await response.write(piece)  # this waits while the client is behind
                connection.stir()
        return response

    def _drop_old_readers(self, newest: Answer) -> None:
        """A slow reader keeps its answer in memory after newer ones have been made."""
        readers = [(one.sending, one) for one in self._connections if one.sending]
        sizes = {id(newest): 0}
        for sending, connection in sorted(readers, key=lambda reader: reader[0].since, reverse=True):
            if id(sending.answer) not in sizes:
                sizes[id(sending.answer)] = sending.answer.size
            if sending.answer is not newest and sum(sizes.values()) > OLD_ANSWER_BYTES:
                connection.drop()


async def _listeners(host: str, port: int, option: str) -> list[socket.socket]:
    """asyncio binds them. Its server is of no further use, since it cannot leave clients in the queue."""
    try:
        server = await asyncio.get_running_loop().create_server(
            asyncio.Protocol, host, port, start_serving=False
        )
        with closing(server):
            listeners = [one.dup() for one in server.sockets]
        for one in listeners:
            one.setblocking(False)
            one.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, PIECE_BYTES)
            one.listen(socket.SOMAXCONN)
    except OSError as error:
        raise InputError(f"cannot serve on {host}:{port} ({error.strerror}): try another {option}") from None
    return listeners


def _make_room(connections: Collection["_Connection"], limit: int) -> bool:
    """Whether one more fits. A client that is waiting for its answer, or taking it, is never pushed out."""
    if len(connections) < limit:
        return True
    if quietest := next((one for one in connections if one.is_neglected()), None):
        quietest.drop()
    return quietest is not None


class _Sending(NamedTuple):
    since: float
    answer: Answer


class _Connection(web.RequestHandler):
    """Holds a place in `connections` from when it is made until it is lost or dropped."""

    def __init__(self, server: web.Server, connections: dict["_Connection", None]) -> None:
        loop = asyncio.get_running_loop()
        super().__init__(server, loop=loop, logger=_log, access_log=None, auto_decompress=False)  # type: ignore[arg-type]
        self.sending: _Sending | None = None
        self.handler: Handler | None = None  # of the answer in hand
        self._connections = connections
        self._answering, self._received, self._stirred = False, 0, time.monotonic()
        self._deadline: asyncio.TimerHandle | None = None
        self._wire: asyncio.Transport | None = None  # aiohttp forgets it before its output has gone
        connections[self] = None

    async def open(self, wire: socket.socket) -> None:
        try:
            await asyncio.get_running_loop().connect_accepted_socket(lambda: self, wire)
        except OSError:
            self._forget()
            wire.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._wire = cast(asyncio.Transport, transport)
        self.begin(answering=False)

    def data_received(self, data: bytes) -> None:
        if not (self._received or self._answering):
            self.stir()  # only once, or a trickle would keep its place
        self._received += len(data)
        if self._received > REQUEST_BYTES:
            self.drop()
        else:
            super().data_received(data)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._forget()
        super().connection_lost(exc)

    def begin(self, *, answering: bool) -> None:
        """Start the time for an answer, or for the next request."""
        self._answering, self._received, self.sending, self.handler = answering, 0, None, None
        if self._deadline:
            self._deadline.cancel()
        if self in self._connections:
            self._deadline = asyncio.get_running_loop().call_later(CLIENT_SECONDS, self.drop)
        self.stir()

    def stir(self) -> None:
        self._stirred = time.monotonic()
        if self in self._connections:
            self._connections[self] = self._connections.pop(self)

    def drop(self) -> None:
        """With its unsent output, for which `close` would wait."""
        self._forget()
        if self._wire:
            self._wire.abort()

    def is_neglected(self) -> bool:
        """Whether it has waited too long for its client."""
        quiet = time.monotonic() - self._stirred
        if self._wire and self._wire.get_write_buffer_size():
            return quiet > STALLED_SECONDS
        return self._wire is not None and not self._answering and quiet > IDLE_SECONDS

    def _forget(self) -> None:
        self._connections.pop(self, None)
        if self._deadline:
            self._deadline.cancel()
