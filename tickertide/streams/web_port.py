"""The HTTP port of a worker or a feed, with bounds on what its clients can hold: sockets, memory and time."""

import asyncio
import logging
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from itertools import islice
from typing import NamedTuple, cast

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from tickertide.errors import InputError
from tickertide.streams.web_pacing import Shared, Turns

CONNECTIONS = 128
CLIENT_SECONDS = 45  # to send a request, and again to take its answer
REQUEST_BYTES = 32 << 10
PIECE_BYTES = 256 << 10
OLD_ANSWER_BYTES = 64 << 20  # that slow readers may keep in memory
JSON = "application/json"
_ACCEPTS = 8  # in one round of the loop: few, so that a request is read before newcomers can push it out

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
            with closing(await self._listen(cast(web.Server, runner.server), host, port, option)):
                yield
        finally:
            for connection in list(self._connections):
                connection.drop()
            await runner.cleanup()

    async def _listen(self, server: web.Server, host: str, port: int, option: str) -> asyncio.Server:
        try:
            listener = await asyncio.get_running_loop().create_server(
                lambda: _Connection(server, self._connections), host, port, backlog=_ACCEPTS
            )
        except OSError as error:
            raise InputError(
                f"cannot serve on {host}:{port} ({error.strerror}): try another {option}"
            ) from None
        for one in listener.sockets:
            with one.dup() as same:
                same.listen(socket.SOMAXCONN)  # asyncio's `backlog` also cut the kernel's queue short
                same.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, PIECE_BYTES)
        return listener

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
        return await self._send(request, await handler(request))

    async def _send(self, request: web.Request, answer: Answer) -> web.StreamResponse:
        connection, since = cast(_Connection, request.protocol), time.monotonic()
        headers = {"Content-Type": answer.content_type}
        if len(answer.pieces) == 1:
            return web.Response(body=answer.pieces[0], status=answer.status, headers=headers)
        response = web.StreamResponse(status=answer.status, headers=headers)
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


class _Sending(NamedTuple):
    since: float
    answer: Answer


class _Connection(web.RequestHandler):
    """At the limit a new connection pushes an old one out. Refusing it would let idle clients block /healthz."""

    def __init__(self, server: web.Server, connections: dict["_Connection", None]) -> None:
        loop = asyncio.get_running_loop()
        super().__init__(server, loop=loop, logger=_log, access_log=None, auto_decompress=False)  # type: ignore[arg-type]
        self.sending: _Sending | None = None
        self._connections = connections
        self._answering, self._received = False, 0
        self._deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._wire = cast(asyncio.Transport, transport)  # aiohttp forgets it before its output has gone
        if len(self._connections) >= CONNECTIONS:
            older = list(islice(self._connections, CONNECTIONS // 2))  # the others have had no time yet
            next((one for one in older if one._waits_for_client()), older[0]).drop()
        self._connections[self] = None
        self.begin(answering=False)

    def data_received(self, data: bytes) -> None:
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
        self._answering, self._received, self.sending = answering, 0, None
        if self._deadline:
            self._deadline.cancel()
        if self in self._connections:
            self._deadline = asyncio.get_running_loop().call_later(CLIENT_SECONDS, self.drop)
        self.stir()

    def stir(self) -> None:
        if self in self._connections:
            self._connections[self] = self._connections.pop(self)

    def drop(self) -> None:
        """With its unsent output, for which `close` would wait."""
        self._forget()
        self._wire.abort()

    def _forget(self) -> None:
        self._connections.pop(self, None)
        if self._deadline:
            self._deadline.cancel()

    def _waits_for_client(self) -> bool:
        return not self._answering or self._wire.get_write_buffer_size() > 0
