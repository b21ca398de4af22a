"""The `feed` commands as processes, on the real clock."""

import asyncio
import json
import os
import sys
import time
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest
from aiokafka import AIOKafkaConsumer

from tests.streams.feeds import vendors
from tickertide.errors import InputError
from tickertide.streams.feeds.running import checked_url, key_from
from tickertide.streams.kafka.local import free_port
from tickertide.streams.kafka.topics import ensure_topics

KEYS = {
    "APCA_API_KEY_ID": vendors.KEY,
    "APCA_API_SECRET_KEY": vendors.SECRET,
    "X_BEARER_TOKEN": vendors.TOKEN,
}


@asynccontextmanager
async def command(*arguments, **variables):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "tickertide", *map(str, arguments)),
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


async def test_all_four_feeds_reach_a_live_signal_for_an_unknown_ticker(cluster, tmp_path):
    stamp = f"{datetime.now(UTC) - timedelta(seconds=1):%Y-%m-%dT%H:%M:%SZ}"
    web_port, metrics_port = free_port(), free_port()
    kafka = "--broker", cluster.broker, "--prefix", cluster.prefix, "--partitions", cluster.partitions
    mocks = (
        vendors.AlpacaServer(news=[[[vendors.article(1, stamp, "ZZTOP")]]]),
        vendors.Jetstream([vendors.skeet("a", "$ZZTOP looks strong", time.time_ns() // 1000)]),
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
        commands = [("worker", *kafka, "--data-dir", tmp_path / "worker", "--web-port", web_port)]
        commands += [("feed", *source, *kafka, "--data-dir", tmp_path / "feeds") for source in sources]
        worker, *feeds = [await stack.enter_async_context(command(*one)) for one in commands]
        async with reading(cluster) as consumer:
            signal = await live_signal(consumer, [worker, *feeds])
        assert 0 < signal["p_up"] < 1 and signal["sentiment"] is not None

        async with aiohttp.request("GET", f"http://127.0.0.1:{metrics_port}/metrics") as response:
            assert 'tickertide_feed_records_total{feed="bluesky",topic="tweets"} 1.0' in await response.text()
        for feed in feeds:
            feed.terminate()
        assert [await feed.wait() for feed in feeds] == [0] * 4
    assert "looks strong" in next(tmp_path.glob("tweets/*.jsonl")).read_text()


@asynccontextmanager
async def reading(cluster):
    await ensure_topics(cluster)
    topic = cluster.topic("signals")
    async with AIOKafkaConsumer(
        topic, bootstrap_servers=cluster.broker, auto_offset_reset="earliest"
    ) as consumer:
        yield consumer


async def live_signal(consumer, processes):
    """The first that has a `p_up` and counts all four posts."""
    while True:
        for process in processes:
            assert process.returncode is None, (await process.stderr.read()).decode()
        for records in (await consumer.getmany(timeout_ms=200)).values():
            for signal in (json.loads(record.value) for record in records):
                seen = signal["kind"], signal["symbol"], signal["posts"], signal["news"]
                if seen == ("live", "ZZTOP", 2, 2) and signal["p_up"] is not None:
                    return signal
