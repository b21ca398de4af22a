"""Saves a whole stream from Kafka to a file, and puts it back with the same offsets.

To record a release's sample, run this with its checkout as the working folder:

    PYTHONPATH=. python PATH/TO/streams.py FOLDER    # FOLDER/model is the model to run
"""

import asyncio
import json
import lzma
import signal
import sys
import tempfile
import time
from pathlib import Path

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import RecordsToDelete

from tests.workers import kafka_options, running_worker, send, tickertide
from tickertide.settings import Cluster
from tickertide.streams.kafka.connection import administering, extent, reading
from tickertide.streams.kafka.local import free_port, running_broker
from tickertide.streams.kafka.sender import sending
from tickertide.streams.kafka.topics import ensure_topics

FIRST_RELEASE = Path(__file__).with_name("0.1.0")
SOURCES = ("tweets", "news", "bars")
PARTS = (
    "snapshotted",
    "journalled",
    "unsent",
)  # of FOLDER/input.json.xz; the open day runs through all three


class Partition(msgspec.Struct):
    topic: str
    number: int
    first: int
    committed: int | None
    records: list[tuple[bytes | None, bytes | None]]


def saved(folder):
    return msgspec.msgpack.decode(lzma.decompress((folder / "stream.xz").read_bytes()), type=list[Partition])


def replayed(folder):
    """The signals that the release gave for all the input."""
    return [
        json.loads(line) for line in lzma.decompress((folder / "replayed.jsonl.xz").read_bytes()).splitlines()
    ]


def given(folder, *parts):
    """The input records of those parts, by source."""
    whole = json.loads(lzma.decompress((folder / "input.json.xz").read_bytes()))
    return {source: [one for part in parts for one in whole[part][source]] for source in SOURCES}


def as_options(records, folder):
    for source, its_records in records.items():
        (folder / f"{source}.jsonl").write_text("".join(json.dumps(one) + "\n" for one in its_records))
    return [part for source in records for part in (f"--{source}", folder / f"{source}.jsonl")]


async def restore(cluster, partitions):
    async with sending(cluster, with_state=True) as sender, administering(cluster) as admin:
        for one in partitions:
            await sender.send_to(one.topic, one.number, [(b"", b"")] * one.first + one.records)
        trimmed = {_place(cluster, one): RecordsToDelete(one.first) for one in partitions if one.first}
        if trimmed:
            await admin.delete_records(trimmed)
    offsets = {_place(cluster, one): one.committed for one in partitions if one.committed}
    async with AIOKafkaConsumer(
        bootstrap_servers=cluster.broker, group_id=cluster.topic("workers"), enable_auto_commit=False
    ) as consumer:
        consumer.assign(list(offsets))
        await consumer.commit(offsets)


def _place(cluster, partition):
    return TopicPartition(cluster.topic(partition.topic), partition.number)


async def _read(cluster):
    async with administering(cluster) as admin:
        committed = await admin.list_consumer_group_offsets(cluster.topic("workers"))
    for topic, count in (await ensure_topics(cluster)).items():
        for number in range(count):
            place, records = TopicPartition(cluster.topic(topic), number), []
            async with reading(cluster, place) as consumer:
                first, end = await extent(consumer, place)
                consumer.seek(place, first)
                while await consumer.position(place) < end:
                    records += [
                        (one.key, one.value)
                        for one in (await consumer.getmany(timeout_ms=200)).get(place, ())
                    ]
            yield Partition(
                topic, number, first, committed[place].offset if place in committed else None, records
            )


def _record(folder, work):
    """A worker is stopped with a day open. A second reads more of that day, and is killed before it saves."""
    cluster, model = (
        Cluster(f"127.0.0.1:{(port := free_port())}", partitions=2),
        ["--model", folder / "model"],
    )
    first, more = given(folder, "snapshotted"), given(folder, "journalled")
    open_day = more["tweets"][0]["id"][:10]
    closed = {
        source: [one for one in its if one["time"] <= _eve(first, open_day)] for source, its in first.items()
    }

    def feed(records, total):
        for source, its_records in records.items():
            send(cluster, source, *its_records)
        worker.wait(lambda: worker.metric("tickertide_records_total") == sum(map(len, total.values())))
        time.sleep(3)  # for the live signals and the commit

    async def read():
        return [partition async for partition in _read(cluster)]

    with running_broker(port, work / "kafka"):
        tickertide("publish", *kafka_options(cluster), *as_options(closed, work))
        with running_worker(cluster, work, *model) as worker:
            feed(
                {source: [one for one in its if one not in closed[source]] for source, its in first.items()},
                first,
            )
            assert worker.stop() == 0
        with running_worker(cluster, work, *model) as worker:
            feed(more, given(folder, "snapshotted", "journalled"))
            worker.stop(signal.SIGKILL)
        (folder / "stream.xz").write_bytes(lzma.compress(msgspec.msgpack.encode(asyncio.run(read()))))
    tickertide("replay", *as_options(given(folder, *PARTS), work), *model, "--out", work / "out")
    (folder / "replayed.jsonl.xz").write_bytes(lzma.compress((work / "out/signals.jsonl").read_bytes()))


def _eve(records, day):
    """The close before `day`, in winter."""
    return max(bar["time"] for bar in records["bars"] if bar["time"] < day) + "T21:00:00Z"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        _record(Path(sys.argv[1]).resolve(), Path(temporary))
