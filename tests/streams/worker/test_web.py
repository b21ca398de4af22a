"""A worker's HTTP port, over a stand-in for the worker."""

import asyncio
import functools
import json
import tracemalloc
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from types import SimpleNamespace

import aiohttp
import msgspec
import psutil
import pytest
from prometheus_client import CollectorRegistry, Gauge

from tickertide.records import Signal
from tickertide.streams import web_port
from tickertide.streams.feeds.metrics import FeedMetrics
from tickertide.streams.kafka.local import free_port
from tickertide.streams.worker.web import serving

BLANK = Signal(*[None] * len(Signal.__struct_fields__))
ASK = b"GET /signals HTTP/1.1\r\nHost: test\r\n\r\n"
HALF = b"GET /metrics HTTP/1.1\r\nHost: te"


def board_of(stocks):
    symbols = [f"S{number}" for number in reversed(range(stocks))]
    return {one: msgspec.structs.replace(BLANK, symbol=one, id="x" * 250) for one in symbols}


@dataclass
class StandIn:
    signals: dict | None = None
    owner: str | None = None
    problem: str | None = None
    looks: int = 0

    def unhealthy(self):
        return self.problem

    unready = unhealthy

    def board(self):
        self.looks += 1
        return self.signals

    def owner_url(self):
        return self.owner


class Client:
    def __init__(self, port, stack):
        self.port, self.url, self._stack = port, f"http://127.0.0.1:{port}", stack

    async def get(self, path, method="GET"):
        async with aiohttp.request(method, self.url + path) as answer:
            return SimpleNamespace(status=answer.status, body=await answer.read())

    async def leave_open(self, sent):
        """A connection that sends this, and reads nothing until the test does."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port, limit=1024)
        self._stack.callback(lambda: writer.transport.abort())  # a writer that no one holds closes itself
        writer.transport.pause_reading()
        writer.write(sent)
        return reader, writer

    def held(self):
        """How many connections the server holds."""
        return sum(
            one.laddr.port == self.port and bool(one.raddr) for one in psutil.Process().net_connections()
        )


@asynccontextmanager
async def client_of(served, registry=None):
    port = free_port()
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(
            served.served("127.0.0.1", port)
            if isinstance(served, FeedMetrics)
            else serving(served, registry or CollectorRegistry(), "127.0.0.1", port)
        )
        yield Client(port, stack)


async def until(condition):
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(0.02)


def in_a_loop(test):
    """The limit only ends a test that hangs."""

    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), 40))

    return run


@pytest.mark.parametrize("stocks", [0, 1, 256, 257, 1000])
@in_a_loop
async def test_the_owner_and_a_relay_give_the_whole_board_in_order(stocks):
    board = board_of(stocks)
    whole = msgspec.json.encode([board[symbol] for symbol in sorted(board)])
    async with client_of(StandIn(board)) as owner, client_of(StandIn(owner=owner.url)) as other:
        for client in (owner, other):
            assert (await client.get("/signals")).body == whole
            assert (await client.get("/signals/s0")).status == (200 if stocks else 404)
            assert (await client.get("/signals/a!")).status == 400
            assert await client.get("/signals", "HEAD") == SimpleNamespace(status=200, body=b"")


@in_a_loop
async def test_no_answer_is_older_than_its_request():
    worker, registry = StandIn({}), CollectorRegistry()
    gauge = Gauge("step", "", registry=registry)
    async with client_of(worker, registry) as owner, client_of(StandIn(owner=owner.url)) as other:
        for step in range(3):
            worker.signals, worker.problem = board_of(step), f"stuck {step}"
            gauge.set(step)
            assert [len(json.loads((await one.get("/signals")).body)) for one in (owner, other)] == [step] * 2
            assert f"step {step}.0".encode() in (await owner.get("/metrics")).body
            assert await owner.get("/healthz") == SimpleNamespace(status=503, body=b"stuck %d\n" % step)


@in_a_loop
async def test_with_no_owner_or_two_that_name_each_other_the_answer_is_503():
    first = StandIn()
    async with client_of(first) as one, client_of(StandIn(owner=one.url)) as other:
        for first.owner in (None, other.url):
            for path in ("/signals", "/signals/A"):
                answer = await one.get(path)
                assert answer.status == 503 and b"changing owner" in answer.body


@pytest.mark.parametrize("path", ["/signals", "/signals/S0", "/healthz", "/readyz", "/metrics"])
@in_a_loop
async def test_an_unknown_query_parameter_is_named(path):
    async with client_of(StandIn(board_of(1))) as client:
        answer = await client.get(f"{path}?symbol%C2%9B=S0")
    assert answer.status == 400 and r"'symbol\x9b'" in json.loads(answer.body)["error"]


@pytest.mark.parametrize("relayed", [False, True])
@in_a_loop
async def test_pollers_share_the_work(relayed):
    worker = StandIn(board_of(3000))
    async with client_of(worker) as owner, client_of(StandIn(owner=owner.url)) as other:
        answers = await asyncio.gather(*((other if relayed else owner).get("/signals") for _ in range(20)))
    assert {len(json.loads(one.body)) for one in answers} == {3000}
    assert worker.looks <= 8


@in_a_loop
async def test_scrapers_share_the_work():
    registry, scrapes = CollectorRegistry(), []
    Gauge("scrapes", "", registry=registry).set_function(lambda: scrapes.append(1) or 0)
    async with client_of(StandIn(), registry) as client:
        answers = await asyncio.gather(*(client.get("/metrics") for _ in range(20)))
    assert {one.status for one in answers} == {200} and len(scrapes) <= 5


@pytest.mark.parametrize("sent", [b"", HALF, ASK], ids=["idle", "half-sent", "never reading"])
@in_a_loop
async def test_clients_that_hold_on_keep_neither_memory_nor_a_new_client_out(sent):
    async with client_of(StandIn(board_of(5000))) as client:
        tracemalloc.start()
        try:
            for _ in range(300):
                await client.leave_open(sent)
            for path in ("/healthz", "/readyz", "/metrics"):
                assert (await client.get(path)).status == 200
            while (answer := await client.get("/signals")).status == 503:  # until one is seen not to read
                pass
            assert len(json.loads(answer.body)) == 5000
            assert tracemalloc.get_traced_memory()[1] < 100e6  # an answer for each would be 1,100 MB
        finally:
            tracemalloc.stop()
        assert web_port.ANSWERS_A_PATH - 4 <= client.held() <= web_port.CONNECTIONS


@pytest.mark.parametrize("reconnecting", [True, False], ids=["reconnecting", "keeping alive"])
@in_a_loop
async def test_more_pollers_than_connections_get_the_board_or_a_503_and_block_no_other_path(
    reconnecting, monkeypatch
):
    for patience in ("IDLE_SECONDS", "STALLED_SECONDS"):  # however slow the machine, these clients are eager
        monkeypatch.setattr(web_port, patience, 40)
    answers, probed = Counter(), asyncio.Event()

    async def poll(url):
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=reconnecting)) as session:
            while not probed.is_set():
                async with session.get(url) as answer:
                    body = await answer.read()
                answers[answer.status, body == whole or b"try again" in body] += 1

    async with client_of(StandIn(board := board_of(1500))) as client, asyncio.TaskGroup() as pollers:
        whole = msgspec.json.encode([board[symbol] for symbol in sorted(board)])
        for _ in range(200):
            pollers.create_task(poll(f"{client.url}/signals"))
        while answers[200, True] < 300:
            for path in ("/healthz", "/readyz", "/metrics", "/signals/S0"):
                assert (await client.get(path)).status == 200
        probed.set()
    assert answers.keys() <= {(200, True), (503, True)}


@in_a_loop
async def test_requests_that_wait_for_the_owner_are_not_pushed_out_and_the_next_gets_a_503():
    asked = asyncio.Queue()
    async with await asyncio.start_server(
        lambda _, writer: asked.put_nowait(writer), "127.0.0.1", 0
    ) as owner:
        url = f"http://127.0.0.1:{owner.sockets[0].getsockname()[1]}"
        async with client_of(StandIn(owner=url)) as client:
            asking = [asyncio.create_task(client.get("/signals")) for _ in range(200)]
            await until(lambda: sum(one.done() for one in asking) == 200 - web_port.ANSWERS_A_PATH)
            assert (await client.get("/healthz")).status == 200
            while not all(one.done() for one in asking):
                while not asked.empty():
                    asked.get_nowait().close()
                await asyncio.sleep(0.02)
    causes = Counter((one.result().status, b"too many requests" in one.result().body) for one in asking)
    assert causes == {(503, True): 200 - web_port.ANSWERS_A_PATH, (503, False): web_port.ANSWERS_A_PATH}


@in_a_loop
async def test_a_request_in_hand_outlasts_a_stream_of_idle_connections():
    async with client_of(worker := StandIn(board_of(20_000))) as client:
        asking = asyncio.create_task(client.get("/signals"))
        await until(lambda: worker.looks)
        for _ in range(200):
            await client.leave_open(b"")
        assert len(json.loads((await asking).body)) == 20_000


@in_a_loop
async def test_a_feeds_port_has_the_same_bounds():
    async with client_of(FeedMetrics("test")) as client:
        for _ in range(200):
            await client.leave_open(HALF)
        assert b'tickertide_feed_connected{feed="test"} 0.0' in (await client.get("/metrics")).body
        assert web_port.CONNECTIONS - 4 <= client.held() <= web_port.CONNECTIONS
        assert (await client.get("/metrics?x=1")).status == 400


@in_a_loop
async def test_a_client_that_takes_too_long_is_dropped(monkeypatch):
    monkeypatch.setattr(web_port, "CLIENT_SECONDS", 0.3)
    async with client_of(worker := StandIn(board_of(10_000))) as client:
        for sent in (b"", HALF, ASK, HALF + b"st\r\n\r\n"):
            await client.leave_open(sent)
        await until(lambda: worker.looks)
        await until(lambda: not client.held())


@in_a_loop
async def test_slow_readers_cannot_each_keep_an_old_board_in_memory(monkeypatch):
    monkeypatch.setattr(web_port, "OLD_ANSWER_BYTES", 10_000_000)  # room for two, beside the newest
    async with client_of(StandIn(board_of(6000))) as client:
        for _ in range(5):
            reader, writer = await client.leave_open(ASK)
            writer.transport.resume_reading()
            assert await reader.readline() == b"HTTP/1.1 200 OK\r\n"
        await client.get("/healthz")
        await until(lambda: client.held() == 3)


@pytest.mark.parametrize(
    "sent", [b"\x16\x03\x01 not HTTP\r\n\r\n", b"GET / HTTP/1.1\r\n" + b"A: %s\r\n" % (b"a" * 4000) * 20]
)
@in_a_loop
async def test_a_malformed_or_endless_request_ends_its_connection_and_logs_nothing(sent, caplog):
    async with client_of(StandIn()) as client:
        for before in (b"", HALF + b"st\r\n\r\n"):
            reader, writer = await client.leave_open(before + sent)
            writer.transport.resume_reading()
            with suppress(ConnectionResetError):
                await reader.read()
        assert (await client.get("/healthz")).status == 200
    assert not caplog.records
