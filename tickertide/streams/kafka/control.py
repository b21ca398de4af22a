"""The control topic: a few compacted keys that workers and publishers share."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from datetime import date
from typing import NamedTuple, TypeVar

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition

from tickertide.errors import BrokerError, StateError
from tickertide.operators.codec import Format
from tickertide.operators.trading_days import NO_DAY, to_date, to_day
from tickertide.records import SOURCES, Mark, Source
from tickertide.settings import Cluster
from tickertide.streams.kafka.connection import OUT_OF_RANGE, extent, patiently, reading
from tickertide.streams.kafka.sender import Keyed, Sender

T = TypeVar("T")

MARKED = Format("marked", date)  # the newest day that was marked on every input partition
CLOSED = Format("closed", date)  # the newest day that the market has closed; one a generation
PUBLISHING = Format("publishing", int)  # rewritten while `publish` runs, and deleted when it ends
STALLED = Format("stalled", date)  # the newest mark, while a close waits for a missing one; one a generation
OWNER = Format("owner", str)  # where the market's owner serves HTTP; one a generation


class _Entry(NamedTuple):
    version: int
    value: bytes
    written_at: float


class Control:
    """A key is a format's kind and a suffix. The value is JSON, and a header holds its version, or it is 1.

    `idle` answers questions about offsets, which would queue behind `consumer`'s long polls.
    """

    def __init__(
        self, consumer: AIOKafkaConsumer, idle: AIOKafkaConsumer, partition: TopicPartition, sender: Sender
    ) -> None:
        self._consumer, self._idle = consumer, idle
        self._partition = partition
        self._sender = sender
        self._entries: dict[str, _Entry] = {}
        self._next = 0
        self._polling = asyncio.Lock()

    def get(self, form: Format[T], suffix: str = "") -> T | None:
        entry = self._entries.get(key := form.kind + suffix)
        try:
            return form.read(entry.version, entry.value) if entry else None
        except StateError as error:
            raise StateError(f"{key!r} in {self._partition.topic} is refused: {error}") from None

    def all(self, form: Format[T], start: str = "") -> dict[str, T]:
        """By suffix, of those whose suffix has this `start`."""
        suffixes = [key.removeprefix(form.kind) for key in self._entries if key.startswith(form.kind + start)]
        return {suffix: value for suffix in suffixes if (value := self.get(form, suffix)) is not None}

    def day(self, form: Format[date], suffix: str = "") -> int:
        written = self.get(form, suffix)
        return to_day(written) if written else NO_DAY

    def age(self, form: Format[T], suffix: str = "") -> float:
        """Seconds since the key was written; infinite if it has no value."""
        entry = self._entries.get(form.kind + suffix)
        return time.monotonic() - entry.written_at if entry else math.inf

    async def put(self, form: Format[T], value: T | None, suffix: str = "") -> None:
        """None deletes the key."""
        key, encoded = form.kind + suffix, None if value is None else msgspec.json.encode(value)
        await self._sender.send_to(
            "control", 0, [(key.encode(), encoded)], [("version", b"%d" % form.version)]
        )
        self._store(key, encoded, form.version, 0)

    async def publish(self, records: Iterable[tuple[Source, bytes, bytes] | int]) -> None:
        """Send (source, key, value) to the input topics. A day among them is marked on every partition."""
        sender, marked = self._sender, NO_DAY
        lanes: dict[tuple[str, int], list[Keyed]] = {
            (source, number): [] for source in SOURCES for number in range(sender.partitions[source])
        }
        for record in records:
            if isinstance(record, int):
                marked, mark = record, msgspec.json.encode(Mark(to_date(record)))
                for lane in lanes.values():
                    lane.append((None, mark))
            else:
                source, key, value = record
                lanes[source, sender.partition_of(source, key)].append((key, value))
        await asyncio.gather(*(sender.send_to(*lane, batch) for lane, batch in lanes.items()))
        if marked != NO_DAY:
            await self.catch_up()
            if marked > self.day(MARKED):
                await self.put(MARKED, to_date(marked))

    async def extent(self, partition: TopicPartition) -> tuple[int, int]:
        return await extent(self._idle, partition)

    async def catch_up(self) -> None:
        first, end = await self.extent(self._partition)
        if not self._next:
            self._next = first
            self._consumer.seek(self._partition, first)
        while self._next < end:
            await self.poll(until=end)

    async def poll(self, until: float = math.inf) -> None:
        """Take in what others have written, waiting a moment for it."""
        async with self._polling:
            if self._next >= until:
                return
            try:
                fetched = await patiently(
                    lambda: self._consumer.getmany(timeout_ms=200), self._partition.topic
                )
            except BrokerError as error:
                raise lost_control(self._partition.topic) if error.code == OUT_OF_RANGE else error from None
            for record in fetched.get(self._partition, ()):
                version = int(dict(record.headers).get("version", 1))
                self._store(
                    (record.key or b"").decode(errors="replace"),
                    record.value,
                    version,
                    max(time.time() - record.timestamp / 1000, 0),
                )
                self._next = record.offset + 1

    def _store(self, key: str, value: bytes | None, version: int, age: float) -> None:
        if value is None:
            self._entries.pop(key, None)
        else:
            self._entries[key] = _Entry(version, value, time.monotonic() - age)


def lost_control(topic: str) -> StateError:
    return StateError(
        f"{topic} was deleted, and with it the record of the stream's snapshots and closed days: "
        "publish the history again under a new --prefix"
    )


@asynccontextmanager
async def controlling(cluster: Cluster, sender: Sender) -> AsyncIterator[Control]:
    partition = TopicPartition(cluster.topic("control"), 0)
    async with reading(cluster, partition) as consumer, reading(cluster) as idle:
        control = Control(consumer, idle, partition, sender)
        await control.catch_up()
        yield control
