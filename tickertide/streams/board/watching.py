"""Keeps a board current from the topics. It only reads: it joins no group and creates no topic."""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from tickertide.errors import BrokerError
from tickertide.records import SOURCES, Opinion, Signal
from tickertide.settings import Cluster
from tickertide.streams.board.board import Board
from tickertide.streams.kafka.connection import administering, check_reachable, extent, patiently, reading

_SHOWN: dict[str, msgspec.json.Decoder[Any]] = {
    "signals": msgspec.json.Decoder(Signal),
    "opinions": msgspec.json.Decoder(Opinion),
}
_COUNTED = (*SOURCES, "signals", "rejects")
_PAGE, _FARTHEST = 1000, 50_000  # records of a partition
_FRAME_SECONDS = 0.25


async def watching(cluster: Cluster, board: Board) -> AsyncGenerator[bool, None]:
    """Yields whenever the board may be drawn: False while it still reads back, newest first, and then True."""
    topics = await _partitions(cluster)
    shown = [partition for name in _SHOWN for partition in topics.get(name, ())]
    counted = {name: topics[name] for name in _COUNTED if name in topics}
    inputs = [partition for some in counted.values() for partition in some]
    # `idle` answers questions about offsets, which would queue behind `consumer`'s long polls.
    async with reading(cluster, *shown) as consumer, reading(cluster) as idle:
        consumer.pause(*shown)
        extents = {partition: await extent(idle, partition) for partition in shown}
        for partition, (_, end) in extents.items():
            consumer.seek(partition, end)
        async with aclosing(_read_back(consumer, cluster, board, extents)) as pages:
            async for _ in pages:
                yield False
        for partition, (_, end) in extents.items():
            consumer.seek(partition, end)
        consumer.resume(*shown)
        while True:
            yield True
            until = time.monotonic() + _FRAME_SECONDS
            while time.monotonic() < until:
                for partition, records in (await _fetch(consumer)).items():
                    board.add(_decoded(cluster, board, partition, records))
            ends = await patiently(lambda: idle.end_offsets(inputs), "the offsets")
            board.count({name: sum(ends[one] for one in some) for name, some in counted.items()})


async def _partitions(cluster: Cluster) -> dict[str, list[TopicPartition]]:
    """Of the topics that exist. Asking a broker about another by name could create it."""
    await check_reachable(cluster)

    async def attempt() -> dict[str, list[TopicPartition]]:
        async with administering(cluster) as admin:
            described = {one["topic"]: one["partitions"] for one in await admin.describe_topics()}
        return {
            name: [TopicPartition(topic, number) for number in range(len(described[topic]))]
            for name in (*_SHOWN, *_COUNTED)
            if (topic := cluster.topic(name)) in described
        }

    try:
        topics = await asyncio.wait_for(patiently(attempt, "the topics"), 30)
    except TimeoutError:
        raise BrokerError(
            f"Kafka at {cluster.broker} does not answer: check the TLS and SASL options"
        ) from None
    if "signals" not in topics:
        raise BrokerError(
            f"Kafka at {cluster.broker} shows no topic {cluster.topic('signals')}: start a worker, or check --prefix"
        )
    return topics


async def _read_back(
    consumer: AIOKafkaConsumer, cluster: Cluster, board: Board, extents: dict[TopicPartition, tuple[int, int]]
) -> AsyncGenerator[None, None]:
    """A page of each partition at a time, until its records are of three days or it has given _FARTHEST."""
    left = {one: range(max(first, end - _FARTHEST), end) for one, (first, end) in extents.items()}
    days: dict[TopicPartition, set[object]] = {partition: set() for partition in left}
    while left := {one: offsets for one, offsets in left.items() if offsets and len(days[one]) < 3}:
        for partition, offsets in left.items():
            page, left[partition] = offsets[-_PAGE:], offsets[:-_PAGE]
            records: list[ConsumerRecord] = []
            consumer.seek(partition, page.start)
            consumer.resume(partition)
            while await consumer.position(partition) < page.stop:
                records += (await _fetch(consumer)).get(partition, ())
            consumer.pause(partition)
            decoded = _decoded(cluster, board, partition, (one for one in records if one.offset in page))
            board.add(reversed(decoded), older=True)
            days[partition].update(one.day for one in decoded)
        yield


async def _fetch(consumer: AIOKafkaConsumer) -> dict[TopicPartition, list[ConsumerRecord]]:
    async def attempt() -> dict[TopicPartition, list[ConsumerRecord]]:
        try:
            return await consumer.getmany(timeout_ms=100)
        except OffsetOutOfRangeError as error:  # retention has overtaken us
            await consumer.seek_to_beginning(*error.args[0])
            return {}

    return await patiently(attempt, "the signals")


def _decoded(
    cluster: Cluster, board: Board, partition: TopicPartition, records: Iterable[ConsumerRecord]
) -> list[Signal | Opinion]:
    decoder, decoded = _SHOWN[partition.topic.removeprefix(cluster.prefix)], []
    for record in records:
        try:
            decoded.append(decoder.decode(record.value or b""))
        except ValueError:
            board.unreadable += 1
    return decoded
