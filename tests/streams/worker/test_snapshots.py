import asyncio
import json
import signal
from contextlib import asynccontextmanager

import pytest
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import NewTopic, RecordsToDelete
from msgspec.structs import replace

from tests.markets import Run, tweet
from tests.stored.streams import Partition, restore
from tests.workers import read_topic, running_worker, send
from tickertide.errors import BrokerError, StateError
from tickertide.operators.codec import Format
from tickertide.operators.market.state import MarketState
from tickertide.streams.kafka.connection import administering
from tickertide.streams.kafka.control import MARKED, controlling
from tickertide.streams.kafka.sender import sending
from tickertide.streams.kafka.topics import ensure_topics
from tickertide.streams.worker.journal import JOURNAL
from tickertide.streams.worker.snapshots import MANIFEST, SNAPSHOT, Snapshot, Snapshots


def encoded(offset, model="m"):
    padding = {str(number).rjust(20, "X") for number in range(60_000)}  # more than one chunk
    return SNAPSHOT.encode(Snapshot(offset, MarketState(model, priced=padding)))


def in_store(test):
    """Runs an async test with a snapshot store whose journal has 50 records."""

    @asynccontextmanager
    async def store(cluster):
        async with sending(cluster, with_state=True) as sender, controlling(cluster, sender) as control:
            await sender.send_to("journal", 0, [(None, b"")] * 50)
            yield Snapshots(cluster, sender, control), control

    def run(cluster):
        async def inside():
            async with store(cluster) as (snapshots, control):
                await test(snapshots, control)

        asyncio.run(inside())

    return run


@in_store
async def test_two_snapshots_are_kept_and_the_journal_is_trimmed_below_the_older(snapshots, control):
    assert await snapshots.load() is None
    for offset in (10, 20, 30):
        await snapshots.save(offset, encoded(offset))
    assert await control.extent(snapshots.journal) == (20, 50)
    assert len(control.all(MANIFEST)) == 2
    loaded = await snapshots.load()
    assert (loaded.offset, len(loaded.market.priced)) == (30, 60_000)


@in_store
async def test_a_stalled_owners_old_snapshots_delete_nothing_that_is_needed(snapshots, control):
    for offset in (30, 40, 5, 6, 7):
        await snapshots.save(offset, encoded(offset))
    assert (await snapshots.load()).offset == 40
    assert await control.extent(snapshots.journal) == (30, 50)


@in_store
async def test_a_damaged_snapshot_is_passed_over_and_with_none_whole_recovery_is_refused(snapshots, control):
    async def damage_the_newest():
        name, manifest = max(control.all(MANIFEST).items())
        await control.put(MANIFEST, replace(manifest, checksum="0"), name)

    for offset in (10, 20):
        await snapshots.save(offset, encoded(offset))
    await damage_the_newest()
    assert (await snapshots.load()).offset == 10
    await damage_the_newest()
    with pytest.raises(StateError, match=r"starts at offset 10 .* its checksum differs"):
        await snapshots.load()


@in_store
async def test_a_newer_format_is_refused(snapshots, control):
    await snapshots.save(20, b"tickertide snapshot 99\n")
    with pytest.raises(StateError, match=f"snapshot format 99 and this tickertide reads {SNAPSHOT.version}"):
        await snapshots.load()
    await control.put(Format("marked", str, (str,)), "in a later format")
    with pytest.raises(StateError, match="marked format 2 and this tickertide reads 1"):
        control.get(MARKED)


def test_a_journal_that_would_expire_is_refused(cluster):
    async def made_ahead():
        async with administering(cluster) as admin:
            await admin.create_topics([NewTopic(cluster.topic("journal"), 1, 1)])
        await ensure_topics(cluster)

    with pytest.raises(BrokerError, match=r"journal has retention\.ms=\d+, which would lose state"):
        asyncio.run(made_ahead())


def test_the_input_of_an_unreadable_journal_record_is_counted_as_lost(cluster, models, tmp_path):
    run, posts = Run(models, (2, 2, 2)), [tweet(f"$A {number}") for number in range(9)]
    first, second = (
        bytes(JOURNAL.encode(run.annotator(run.numbered(some)).batch)) for some in (posts[:3], posts[3:7])
    )
    records = [(None, json.dumps(post).encode()) for _, post in posts]
    stream = [
        Partition("tweets", 0, 0, 7, records),
        Partition("journal", 0, 0, None, [(None, first), (None, second[:-9])]),
    ]
    asyncio.run(restore(cluster, stream))
    with running_worker(cluster, tmp_path) as worker:
        worker.wait(lambda: worker.metric("tickertide_records_total") == 5)
        assert [
            worker.metric("tickertide_records_lost_total", topic=one) for one in ("tweets", "journal")
        ] == [4, 1]


def test_the_worker_says_what_retention_took_and_outlives_foreign_records(cluster, tmp_path):
    post = b'{"id":"%d","time":"2025-03-04T15:00:00Z","text":"$A"}'

    async def prepare():
        async with administering(cluster) as admin:
            await admin.delete_records({TopicPartition(cluster.topic("tweets"), 0): RecordsToDelete(7)})
        async with AIOKafkaProducer(
            bootstrap_servers=cluster.broker, transactional_id=cluster.prefix
        ) as producer:
            for number, end in enumerate(
                (producer.commit_transaction, producer.abort_transaction, producer.commit_transaction)
            ):
                await producer.begin_transaction()
                await producer.send_and_wait(cluster.topic("tweets"), post % (100 + number), partition=1)
                await end()

    send(cluster, "tweets", *(post % number for number in range(10)))
    send(cluster, "journal", b"not ours")
    asyncio.run(prepare())
    with running_worker(cluster, tmp_path) as worker:
        worker.wait(lambda: worker.metric("tickertide_records_total") == 5)
        assert worker.metric("tickertide_records_lost_total", topic="tweets") == 7
        assert worker.metric("tickertide_records_lost_total", topic="journal") == 1
        assert "7 records were lost to retention" in worker.log()
        assert [one["reason"] for one in read_topic(cluster, "rejects")] == [
            "it is not a tickertide journal record"
        ]
        assert worker.stop(signal.SIGINT) == 0
