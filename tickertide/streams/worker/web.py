"""A worker's HTTP endpoints."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Protocol

import aiohttp
import msgspec
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from tickertide.errors import InputError, RecordError
from tickertide.records import Signal, canonical_symbol

_RELAYED = "X-Tickertide-Relayed"


class Served(Protocol):
    def unhealthy(self) -> str | None: ...
    def unready(self) -> str | None: ...
    def board(self) -> dict[str, Signal] | None: ...
    def owner_url(self) -> str | None: ...


@asynccontextmanager
async def serving(worker: Served, registry: CollectorRegistry, host: str, port: int) -> AsyncIterator[None]:
    for name, path, problem in (
        ("healthy", "/healthz", worker.unhealthy),
        ("ready", "/readyz", worker.unready),
    ):
        gauge = Gauge(f"tickertide_{name}", f"1 while {path} answers 200.", registry=registry)
        gauge.set_function(partial(_passes, problem))

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def healthz(_: web.Request) -> web.Response:
        return _verdict(worker.unhealthy())

    async def readyz(_: web.Request) -> web.Response:
        return _verdict(worker.unready())

    async def signals(request: web.Request) -> web.Response:
        board = worker.board()
        if board is None:
            return await _relay(request, worker.owner_url())
        if "symbol" not in request.match_info:
            return _json([signal for _, signal in sorted(board.copy().items())])
        try:
            symbol = canonical_symbol(request.match_info["symbol"])
        except RecordError as error:
            return _json({"error": str(error)}, 400)
        signal = board.get(symbol)
        return _json(signal) if signal else _json({"error": f"{symbol} has had no signal"}, 404)

    app = web.Application()
    for path, handler in {
        "/metrics": metrics,
        "/healthz": healthz,
        "/readyz": readyz,
        "/signals": signals,
        "/signals/{symbol}": signals,
    }.items():
        app.router.add_get(path, handler)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise InputError(
                f"cannot serve on {host}:{port} ({error.strerror}): try another --web-port"
            ) from None
        yield
    finally:
        await runner.cleanup()


async def _relay(request: web.Request, owner: str | None) -> web.Response:
    """Only the market's owner has the signals, so the others ask it."""
    if owner is None or _RELAYED in request.headers:
        return _json({"error": "the market is starting or changing owner; try again"}, 503)
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(5), headers={_RELAYED: "1"}) as session,
            session.get(owner + request.rel_url.raw_path, allow_redirects=False) as answer,
        ):
            if answer.content_type == "application/json":
                return web.Response(
                    body=await answer.read(), status=answer.status, content_type=answer.content_type
                )
    except (aiohttp.ClientError, TimeoutError):
        pass
    return _json(
        {"error": f"the market's owner does not answer at {owner}; try again, or check --web-host"}, 503
    )


def _passes(problem: Callable[[], str | None]) -> float:
    return float(problem() is None)


def _verdict(problem: str | None) -> web.Response:
    return web.Response(text=f"{problem or 'ok'}\n", status=503 if problem else 200)


def _json(value: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")
