"""The control topic: a few compacted keys that workers and publishers share."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import date
from typing import Any, TypeVar

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition

from tickertide.errors import StateError
from tickertide.operators.trading_days import NO_DAY, to_date, to_day
from tickertide.records import SOURCES, Mark
from tickertide.settings import Cluster
from tickertide.streams.kafka.connection import extent, patiently, reading
from tickertide.streams.kafka.sender import Sender

T = TypeVar("T")

MODEL = "model"  # the id of the model that the stream's state was built with
MARKED = "marked"  # the newest day that was marked on every input partition
CLOSED = "closed"  # the newest day that the market has closed
OWNER = "owner"  # where the market's owner serves HTTP


class Control:
    def __init__(self, consumer: AIOKafkaConsumer, partition: TopicPartition, sender: Sender) -> None:
        self._consumer = consumer
        self._partition = partition
        self._sender = sender
        self._values: dict[str, bytes] = {}
        self._next = 0
        self._polling = asyncio.Lock()

    def get(self, key: str, kind: type[T]) -> T | None:
        try:
            return msgspec.json.decode(self._values[key], type=kind) if key in self._values else None
        except ValueError as error:
            raise StateError(f"{self._partition.topic} holds an unreadable {key!r} record: {error}") from None

    def day(self, key: str) -> int:
        written = self.get(key, date)
        return to_day(written) if written else NO_DAY

    def keys(self, prefix: str) -> list[str]:
        return [key for key in self._values if key.startswith(prefix)]

    async def put(self, key: str, value: Any) -> None:
        """None deletes the key."""
        encoded = None if value is None else msgspec.json.encode(value)
        await self._sender.send_to("control", 0, [(key.encode(), encoded)])
        self._store(key, encoded)

    async def mark(self, day: int) -> None:
        """Say on every input partition that everything through `day` is in."""
        record = [(None, msgspec.json.encode(Mark(to_date(day))))]
        lanes = [(source, number) for source in SOURCES for number in range(self._sender.partitions[source])]
        await asyncio.gather(*(self._sender.send_to(source, number, record) for source, number in lanes))
        if day > self.day(MARKED):
            await self.put(MARKED, to_date(day))

    async def catch_up(self) -> None:
        first, end = await extent(self._consumer, self._partition)
        if not self._next:
            self._next = first
            self._consumer.seek(self._partition, first)
        while self._next < end:
            await self.poll()

    async def poll(self) -> None:
        """Take in what others have written, waiting a moment for it."""
        async with self._polling:
            fetched = await patiently(lambda: self._consumer.getmany(timeout_ms=200), self._partition.topic)
            for record in fetched.get(self._partition, ()):
                self._store((record.key or b"").decode(errors="replace"), record.value)
                self._next = record.offset + 1

    def _store(self, key: str, value: bytes | None) -> None:
        if value is None:
            self._values.pop(key, None)
        else:
            self._values[key] = value


@asynccontextmanager
async def controlling(cluster: Cluster, sender: Sender) -> AsyncIterator[Control]:
    partition = TopicPartition(cluster.topic("control"), 0)
    async with reading(cluster, partition) as consumer:
        control = Control(consumer, partition, sender)
        await control.catch_up()
        yield control
