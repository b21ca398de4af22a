"""From sending a post to reading the first live signal that counts it, at a fixed rate (open loop).

    python -m benchmarks.latency TWEETS

The tweets' cashtags are mapped onto 500 stocks with price history. Yesterday is left open with 30,000
posts, and the worker closes it during the run.
"""

import asyncio
import json
import re
import tempfile
import time
import zlib
from collections import Counter, defaultdict, deque
from datetime import UTC, datetime
from itertools import cycle, islice
from pathlib import Path

import msgspec
import numpy as np
from aiokafka import AIOKafkaProducer, TopicPartition

from benchmarks.engine import arguments, local_kafka, on_the_last_core
from benchmarks.workloads import Workload, distinct_tweets, hardware
from tests.workers import Worker
from tickertide.operators.annotate.mentions import MentionFinder
from tickertide.operators.trading_days import HOUR, calendar, to_date, to_datetime
from tickertide.settings import Cluster
from tickertide.streams.invented.market import invented_days
from tickertide.streams.kafka.connection import extent, reading
from tickertide.streams.kafka.control import controlling
from tickertide.streams.kafka.sender import sending

STOCKS, RATE, SECONDS, YESTERDAYS_POSTS = 500, 1000, 40, 30_000


def on_invented_stocks(workload: Workload, symbols: list[str]) -> list[str]:
    def mapped(cashtag: re.Match[str]) -> str:
        return "$" + symbols[zlib.crc32(cashtag[0].upper().encode()) % len(symbols)]

    lines = workload.inputs.tweets[0].read_bytes().splitlines()
    return [re.sub(r"\$[A-Za-z][\w.-]*", mapped, json.loads(line)["text"]) for line in lines]


def post(number: int, text: str, when: datetime) -> tuple[bytes, bytes]:
    record = {"id": str(number), "time": when.isoformat(), "text": text, "author": str(number % 9973)}
    return str(number).encode(), json.dumps(record).encode()


async def send_history(cluster: Cluster, workload: Workload) -> list[str]:
    """Returns the texts that are left for today."""
    yesterday = calendar().before(calendar().day_of(time.time_ns() // 1000))
    first = to_date(calendar().ending_with(yesterday, 60)[0])
    bars = [bar for day in invented_days(stocks=STOCKS, days=60, tweets=1, start=first) for bar in day.bars]
    texts = on_invented_stocks(workload, sorted({bar.symbol for bar in bars}))
    evening = to_datetime(calendar().close(yesterday) - HOUR)
    async with sending(cluster) as sender, controlling(cluster, sender) as control:
        await control.publish(
            [
                *(("bars", bar.symbol.encode(), msgspec.json.encode(bar)) for bar in bars),
                calendar().before(yesterday),
            ]
        )
        await sender.send(
            "tweets",
            [post(-1 - n, text, evening) for n, text in enumerate(islice(cycle(texts), YESTERDAYS_POSTS))],
        )
    return list(islice(cycle(texts), YESTERDAYS_POSTS, YESTERDAYS_POSTS + RATE * SECONDS))


async def delays(cluster: Cluster, texts: list[str]) -> tuple[np.ndarray, float | None]:
    """Each mention's [time due, delay] in seconds, and when yesterday closed."""
    finder, today = MentionFinder(), str(to_date(calendar().day_of(time.time_ns() // 1000)))
    named = [{span.symbol for span in finder.in_tweet(text)} for text in texts]
    waiting, counted, measured, closed_at = defaultdict(deque), Counter(), [], None
    partitions = [TopicPartition(cluster.topic("signals"), number) for number in range(cluster.partitions)]
    async with (
        reading(cluster, *partitions) as consumer,
        AIOKafkaProducer(bootstrap_servers=cluster.broker) as producer,
    ):
        for partition in partitions:
            consumer.seek(partition, (await extent(consumer, partition))[1])
        await asyncio.sleep(4)  # for 3 s after history, the worker holds back the signals of later days
        start = time.perf_counter()

        async def send() -> None:
            for number, text in enumerate(texts):
                due = start + number / RATE  # a delay counts from here, even if the sender falls behind
                if due > time.perf_counter():
                    await asyncio.sleep(due - time.perf_counter())
                for symbol in named[number]:
                    waiting[symbol].append(due)
                key, value = post(number, text, datetime.now(UTC))
                await producer.send(
                    cluster.topic("tweets"), value, partition=zlib.crc32(key) % cluster.partitions
                )

        sending_all = asyncio.create_task(send())
        while not sending_all.done() or any(waiting.values()):
            assert time.perf_counter() < start + 3 * SECONDS, "some posts never got a signal"
            fetched, now = await consumer.getmany(timeout_ms=100), time.perf_counter()
            for signal in (json.loads(record.value) for records in fetched.values() for record in records):
                if signal["kind"] == "close":
                    closed_at = now - start
                while signal["day"] == today and counted[signal["symbol"]] < signal["posts"]:
                    due = waiting[signal["symbol"]].popleft()
                    counted[signal["symbol"]] += 1
                    measured.append((due - start, now - due))
        await sending_all
    return np.array(measured), closed_at


def time_latency(workload: Workload, broker: str, folder: Path, rounds: int = 3) -> str:
    """The median of each figure over the rounds, and the worst round's tail."""
    figures = np.array(
        [_one_round(workload, Cluster(broker, prefix=f"latency{n}."), folder) for n in range(rounds)]
    )
    median, tail, longest = np.median(figures, 0)
    return (
        f"p50 {median:.0f} ms, p99 {tail:.0f} ms ({figures[:, 1].max():.0f} in the worst round); "
        f"the longest around the close {longest:.0f} ms"
    )


def _one_round(workload: Workload, cluster: Cluster, folder: Path) -> list[float]:
    texts = asyncio.run(send_history(cluster, workload))
    with on_the_last_core():
        worker = Worker(cluster, folder, "--device", "cpu", "--grace", "0")
    try:
        worker.wait(lambda: worker.metric("tickertide_records_total", topic="tweets") == YESTERDAYS_POSTS)
        measured, closed_at = asyncio.run(delays(cluster, texts))
    finally:
        worker.stop()
    assert closed_at is not None, "yesterday did not close during the run"
    due, milliseconds = measured[:, 0], 1000 * measured[:, 1]
    return [*np.percentile(milliseconds, [50, 99]), milliseconds[abs(due - closed_at) < 2].max()]


def main() -> None:
    given = arguments(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as temporary, local_kafka(folder := Path(temporary)) as broker:
        workload = distinct_tweets(given.tweets, None, folder / "input", given.most)
        print(f"{hardware()}, {RATE:,} posts/s on {STOCKS} stocks: {time_latency(workload, broker, folder)}")


if __name__ == "__main__":
    main()
