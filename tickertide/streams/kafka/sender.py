"""Sends records in whole batches, in order, and returns only once Kafka has them."""

import asyncio
import zlib
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaProducer, errors

from tickertide.settings import Cluster
from tickertide.streams.kafka.connection import client_options, let_go, patiently, say_waiting
from tickertide.streams.kafka.topics import ensure_topics

Keyed = tuple[bytes | None, bytes | None]
Headers = list[tuple[str, bytes]] | None
_BATCH_BYTES = 900_000
_RECORD_OVERHEAD = 24
# After a batch has expired in a long outage, or the broker has forgotten it, a producer never recovers.
_SPENT = (errors.OutOfOrderSequenceNumber, errors.UnknownProducerId, errors.InvalidProducerEpoch)


class Sender:
    """Topics go by their names without the prefix. An outage is waited for."""

    def __init__(self, cluster: Cluster, partitions: dict[str, int]) -> None:
        self.partitions = partitions
        self._cluster = cluster
        self._producer: AIOKafkaProducer | None = None
        self._connecting = asyncio.Lock()
        self._turns: defaultdict[tuple[str, int], asyncio.Lock] = defaultdict(asyncio.Lock)

    def partition_of(self, topic: str, key: bytes | None) -> int:
        """CRC-32 of the key, as librdkafka and kcat do."""
        return zlib.crc32(key or b"") % self.partitions[topic]

    async def send(self, topic: str, records: Iterable[Keyed]) -> None:
        """Send (key, value) pairs; those with the same key stay in order."""
        routed = defaultdict(list)
        for record in records:
            routed[self.partition_of(topic, record[0])].append(record)
        await asyncio.gather(*(self.send_to(topic, number, part) for number, part in routed.items()))

    async def send_to(
        self, topic: str, partition: int, records: Sequence[Keyed], headers: Headers = None
    ) -> list[int]:
        """Send to one partition, and return the first offset of each batch that this took."""
        offsets = []
        # One batch at a time: if a batch expired while its successor got through, order would break.
        async with self._turns[topic, partition]:
            for batch in _batches(records):
                offsets.append(await self._deliver(self._cluster.topic(topic), partition, batch, headers))
        return offsets

    async def repartition(self, topic: str, partitions: int) -> None:
        """The topic was made again."""
        if self._producer:
            await self._producer.client.force_metadata_update()
        self.partitions[topic] = partitions

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            await let_go(producer.stop())

    async def _deliver(self, topic: str, partition: int, records: Sequence[Keyed], headers: Headers) -> int:
        async def attempt() -> int:
            producer = self._producer or await self._connect()
            builder = producer.create_batch()
            for key, value in records:
                appended = builder.append(key=key, value=value, timestamp=None, headers=headers)
                assert appended, "_batches keeps a batch under the producer's size"
            try:
                return (await (await producer.send_batch(builder, topic, partition=partition))).offset
            except _SPENT as error:
                if producer is self._producer:
                    await self.close()
                raise errors.KafkaConnectionError(f"starting a new producer after {error}") from None

        # aiokafka retries in silence.
        notice = asyncio.get_running_loop().call_later(10, say_waiting, f"records for {topic}")
        try:
            return await patiently(attempt, f"records for {topic}")
        finally:
            notice.cancel()

    async def _connect(self) -> AIOKafkaProducer:
        async with self._connecting:
            if self._producer is None:
                options = client_options(self._cluster)
                producer = AIOKafkaProducer(
                    **options, enable_idempotence=True, max_batch_size=_BATCH_BYTES + 50_000
                )
                try:
                    await producer.start()
                except BaseException:
                    await let_go(producer.stop())
                    raise
                self._producer = producer
            return self._producer


def _batches(records: Sequence[Keyed]) -> Iterable[Sequence[Keyed]]:
    start = size = 0
    for index, (key, value) in enumerate(records):
        length = len(key or b"") + len(value or b"") + _RECORD_OVERHEAD
        if size and size + length > _BATCH_BYTES:
            yield records[start:index]
            start, size = index, 0
        size += length
    if size:
        yield records[start:]


@asynccontextmanager
async def sending(cluster: Cluster, *, with_state: bool = False) -> AsyncIterator[Sender]:
    """Connect, create the topics that are missing, and yield a Sender."""
    sender = Sender(cluster, await ensure_topics(cluster, with_state=with_state))
    try:
        yield sender
    finally:
        await sender.close()
