"""The `feed` commands as processes, on the real clock."""

import asyncio
import json
import os
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime

import aiohttp
import pytest

from tests.streams.feeds import vendors
from tests.workers import COMMAND, kafka_options, read_topic, running_worker
from tickertide.errors import InputError
from tickertide.operators.trading_days import calendar, to_date, to_micros
from tickertide.streams.feeds.running import checked_url, key_from
from tickertide.streams.kafka.local import free_port

KEYS = {
    "APCA_API_KEY_ID": vendors.KEY,
    "APCA_API_SECRET_KEY": vendors.SECRET,
    "X_BEARER_TOKEN": vendors.TOKEN,
}


@asynccontextmanager
async def command(*arguments, **variables):
    process = await asyncio.create_subprocess_exec(
        *COMMAND,
        *map(str, arguments),
        env={**os.environ, **KEYS, **variables},
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


def alpaca_at(server):
    return "alpaca", "--symbols", "ZZTOP", "--alpaca-api-url", server.http, "--alpaca-stream-url", server.ws


def test_keys_come_from_the_environment_and_travel_encrypted(monkeypatch):
    monkeypatch.setenv("A_KEY", "Bearer abc")
    for variable in ("A_KEY", "NO_SUCH_KEY"):
        with pytest.raises(InputError, match=variable):
            key_from(variable)
    with pytest.raises(InputError, match="unencrypted"):
        checked_url("--x-url", "http://api.example.com", "https", carries_key=True)
    with pytest.raises(InputError, match="https://"):
        checked_url("--url", "file:///feed.xml", "https")


async def test_a_bad_key_ends_the_command_with_one_line(tmp_path):
    async with vendors.XServer().serving() as server:
        arguments = (
            "x",
            "--symbols",
            "ACME",
            "--x-url",
            server.http,
            "--out",
            tmp_path,
            "--data-dir",
            tmp_path,
        )
        async with command("feed", *arguments, X_BEARER_TOKEN="mistyped") as feed:
            errors = (await feed.communicate())[1].decode()
    assert feed.returncode == 1 and "mistyped" not in errors and "Traceback" not in errors
    assert errors.splitlines()[-1].endswith("check X_BEARER_TOKEN")


async def test_history_is_saved_without_a_broker(tmp_path):
    async with vendors.AlpacaServer().serving() as server:
        period = "--from", "2025-03-03", "--to", "2025-03-09"
        async with command("feed", *alpaca_at(server), *period, "--out", tmp_path) as feed:
            assert await feed.wait() == 0
    [file] = tmp_path.glob("bars/*.jsonl")
    assert [json.loads(line)["time"][-1] for line in file.read_text().splitlines()] == list("34567")


@pytest.fixture
def worker(cluster, tmp_path):
    with running_worker(cluster, tmp_path / "worker") as started:
        yield started


async def test_all_four_feeds_reach_a_live_signal_for_an_unknown_ticker(cluster, worker, tmp_path):
    stamp = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    metrics_port = free_port()
    # Just after a close there is no official bar yet, and the stream's running total stands in.
    ended = to_date(calendar().last_ended(to_micros(datetime.now(UTC))))
    mocks = (
        vendors.AlpacaServer(
            [[vendors.prices("d", f"{ended}T05:00:00Z", 41, "ZZTOP")]],
            news=[[[vendors.article(1, stamp, "ZZTOP")]]],
        ),
        vendors.Jetstream(
            [vendors.skeet("a", "$ZZTOP looks strong", to_micros(datetime.fromisoformat(stamp)))]
        ),
        vendors.XServer([{"data": vendors.x_post(1, "$ZZTOP to 48", stamp)}]),
        vendors.Wire(
            vendors.rss(f"<title>Zed (NYSE: ZZTOP) opens a plant</title><pubDate>{stamp}</pubDate>")
        ),
    )
    async with AsyncExitStack() as stack:
        alpaca, jetstream, x, wire = [await stack.enter_async_context(mock.serving()) for mock in mocks]
        sources = (
            alpaca_at(alpaca),
            ("bluesky", "--bluesky-url", jetstream.ws, "--metrics-port", metrics_port, "--record", tmp_path),
            ("x", "--symbols", "ZZTOP", "--x-url", x.http),
            ("rss", "--url", wire.http),
        )
        shared = *kafka_options(cluster), "--data-dir", tmp_path / "feeds"
        feeds = [await stack.enter_async_context(command("feed", *source, *shared)) for source in sources]
        while not (complete := await asyncio.to_thread(complete_signals, cluster)):
            assert worker.process.poll() is None, worker.log()
            for feed in feeds:
                assert feed.returncode is None, await feed.stderr.read()
            await asyncio.sleep(0.5)
        assert 0 < complete[0]["p_up"] < 1 and complete[0]["sentiment"] is not None

        async with aiohttp.request("GET", f"http://127.0.0.1:{metrics_port}/metrics") as response:
            assert 'tickertide_feed_records_total{feed="bluesky",topic="tweets"} 1.0' in await response.text()
        for feed in feeds:
            feed.terminate()
        assert [await feed.wait() for feed in feeds] == [0] * 4
    assert "looks strong" in next(tmp_path.glob("tweets/*.jsonl")).read_text()
    assert await asyncio.to_thread(read_topic, cluster, "rejects") == []


def complete_signals(cluster):
    """The live ones that have a `p_up` and count all four posts."""
    return [
        signal
        for signal in read_topic(cluster, "signals")
        if (signal["kind"], signal["symbol"], signal["posts"], signal["news"]) == ("live", "ZZTOP", 2, 2)
        and signal["p_up"] is not None
    ]
