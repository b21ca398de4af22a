"""A worker's HTTP endpoints."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Protocol

import aiohttp
import msgspec
from aiohttp import web
from prometheus_client import CollectorRegistry, Gauge

from tickertide.errors import RecordError
from tickertide.records import Signal, canonical_symbol
from tickertide.streams.web_pacing import Shared, Turns
from tickertide.streams.web_port import JSON, PIECE_BYTES, Answer, WebPort, json_answer, metrics_handler

_RELAYED = "X-Tickertide-Relayed"
_RELAYS = 8  # at once, so that the other workers leave most of the owner's connections free
_RELAY_SECONDS = 10
_SIGNALS_A_PIECE = PIECE_BYTES // 1024
_NO_OWNER = json_answer({"error": "the market is starting or changing owner; try again"}, 503)


class Served(Protocol):
    def unhealthy(self) -> str | None: ...
    def unready(self) -> str | None: ...
    def board(self) -> dict[str, Signal] | None: ...
    def owner_url(self) -> str | None: ...


@asynccontextmanager
async def serving(worker: Served, registry: CollectorRegistry, host: str, port: int) -> AsyncIterator[None]:
    routes = {"/metrics": metrics_handler(registry)}
    for name, path, problem in (
        ("healthy", "/healthz", worker.unhealthy),
        ("ready", "/readyz", worker.unready),
    ):
        gauge = Gauge(f"tickertide_{name}", f"1 while {path} answers 200.", registry=registry)
        gauge.set_function(partial(_passes, problem))
        routes[path] = partial(_verdict, problem)
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=_RELAYS, force_close=True),
        timeout=aiohttp.ClientTimeout(_RELAY_SECONDS),
        headers={_RELAYED: "1"},
    ) as session:
        web_port = WebPort()
        signals = _Signals(worker, session, web_port.piece_turns)
        routes |= {"/signals": signals.of_all, "/signals/{symbol}": signals.of_one}
        async with web_port.listening(routes, host, port, "--web-port"):
            yield


class _Signals:
    """Only the market's owner has the signals, so the others ask it. A request is relayed at most once."""

    def __init__(self, worker: Served, session: aiohttp.ClientSession, turns: Turns) -> None:
        self._worker, self._session, self._turns = worker, session, turns
        self._all = Shared(self._whole_board)

    async def of_all(self, request: web.Request) -> Answer:
        if _RELAYED in request.headers and self._worker.board() is None:
            return _NO_OWNER
        return await self._all.get()

    async def of_one(self, request: web.Request) -> Answer:
        board = self._worker.board()
        if board is None:
            return _NO_OWNER if _RELAYED in request.headers else await self._relay(request.rel_url.raw_path)
        try:
            symbol = canonical_symbol(request.match_info["symbol"])
        except RecordError as error:
            return json_answer({"error": str(error)}, 400)
        signal = board.get(symbol)
        return json_answer(signal) if signal else json_answer({"error": f"{symbol} has had no signal"}, 404)

    async def _whole_board(self) -> Answer:
        """A piece in a turn, since a large board in one go would hold the loop up for a tenth of a second."""
        since = time.monotonic()
        await self._turns.take(since)  # those who are still being sent the last one go first
        board = self._worker.board()
        if board is None:
            return await self._relay("/signals")
        board = board.copy()  # the market's thread writes to it
        symbols, pieces = sorted(board), []
        for start in range(0, len(symbols), _SIGNALS_A_PIECE):
            end = start + _SIGNALS_A_PIECE
            items = msgspec.json.encode([board[symbol] for symbol in symbols[start:end]])[1:-1]
            pieces.append((b"," if start else b"[") + items + (b"" if end < len(symbols) else b"]"))
            await self._turns.take(since)
        return Answer(pieces or [b"[]"], JSON)

    async def _relay(self, path: str) -> Answer:
        owner = self._worker.owner_url()
        if owner is None:
            return _NO_OWNER
        with suppress(aiohttp.ClientError, TimeoutError):
            async with self._session.get(owner + path, allow_redirects=False) as answer:
                if answer.content_type == JSON:
                    return Answer(await _pieces(answer.content), JSON, answer.status)
        error = f"the market's owner does not answer at {owner}; try again, or check --web-host"
        return json_answer({"error": error}, 503)


async def _pieces(body: aiohttp.StreamReader) -> list[bytes]:
    pieces = []
    try:
        while True:
            pieces.append(await body.readexactly(PIECE_BYTES))
    except asyncio.IncompleteReadError as end:  # a body that was cut off raises a ClientError instead
        return [*pieces, end.partial]


def _passes(problem: Callable[[], str | None]) -> float:
    return float(problem() is None)


async def _verdict(problem: Callable[[], str | None], _: web.Request) -> Answer:
    cause = problem()
    return Answer([f"{cause or 'ok'}\n".encode()], "text/plain; charset=utf-8", 503 if cause else 200)
