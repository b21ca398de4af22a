"""What the tweets and bars topics still hold, copied to files that read like any other history."""

import logging
from collections.abc import AsyncIterator
from pathlib import Path

import msgspec
from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from tickertide.errors import BrokerError, RecordError
from tickertide.operators.decoding import decode
from tickertide.records import Source
from tickertide.settings import Cluster
from tickertide.streams.files.inputs import Inputs
from tickertide.streams.kafka.connection import administering, check_reachable, extent, reading
from tickertide.streams.progress import Progress

log = logging.getLogger(__name__)


async def copy_retained(
    cluster: Cluster, sources: tuple[Source, ...], folder: Path, progress: Progress
) -> Inputs:
    """Bad records are left out. No topic is made and no offset is committed."""
    await check_reachable(cluster)
    async with administering(cluster) as admin:
        if missing := set(map(cluster.topic, sources)).difference(await admin.list_topics()):
            raise BrokerError(f"Kafka at {cluster.broker} has no topic {min(missing)}: check --prefix")
        described = await admin.describe_topics(list(map(cluster.topic, sources)))
    partitions = {topic["topic"]: len(topic["partitions"]) for topic in described}
    paths: dict[Source, list[Path]] = {}
    copied = bad = 0
    for source in sources:
        topic, path = cluster.topic(source), folder / f"{source}.jsonl"
        with path.open("wb") as file:
            for number in range(partitions[topic]):
                async for records in held_records(cluster, TopicPartition(topic, number)):
                    if not records:
                        await check_reachable(cluster)
                    lines = [line for record in records if (line := _line(source, record))]
                    file.writelines(lines)
                    copied, bad = copied + len(lines), bad + len(records) - len(lines)
                    progress("Reading the topics", copied, 0)
        paths[source] = [path] if path.stat().st_size else []
    if not copied:
        raise BrokerError(f"{' and '.join(partitions)} hold no usable record")
    if bad:
        log.warning("leaving out %d bad records, which a worker reports on %s", bad, cluster.topic("rejects"))
    return Inputs(paths.get("tweets", ()), paths.get("news", ()), paths.get("bars", ()))


def _line(source: Source, record: ConsumerRecord) -> bytes | None:
    """A message may span lines. It is judged as the worker judged it, by when it arrived."""
    try:
        decode(source, record.value or b"", record.timestamp * 1000)
    except RecordError:
        return None
    return msgspec.json.format(record.value, indent=-1) + b"\n"


async def held_records(
    cluster: Cluster, partition: TopicPartition, part: slice = slice(None)
) -> AsyncIterator[list[ConsumerRecord]]:
    """Of that `part` of its offsets, the records that the partition holds now."""
    async with reading(cluster, partition) as consumer:
        first, end = await extent(consumer, partition)
        start, end, _ = part.indices(end)
        consumer.seek(partition, max(first, start))
        while await consumer.position(partition) < end:
            try:
                fetched = await consumer.getmany(timeout_ms=1000)
            except OffsetOutOfRangeError:  # retention overtook the reading
                await consumer.seek_to_beginning(partition)
                continue
            yield [record for record in fetched.get(partition, []) if record.offset < end]
