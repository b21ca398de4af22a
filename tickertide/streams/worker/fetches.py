"""Faust's consumer, changed to hand the agent one event a fetch. All use of its private API is here.

An event a record costs 95 µs, and Faust commits an event whose agent raised. So the next fetch starts
only when the agent has finished the last, and only finished fetches are committed.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Set
from dataclasses import dataclass, field
from typing import Any

import faust
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from faust.app import BootStrategy
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

from tickertide.settings import Cluster
from tickertide.streams.kafka.connection import client_options, fetch_fresh, patiently
from tickertide.streams.worker.assignor import Assignor

logging.getLogger(__name__).setLevel(logging.ERROR)  # Faust's services here log every step under this name

SESSION_SECONDS = 6  # the least that a broker allows by default
_RECORDS = 4096


@dataclass
class Fetch:
    records: dict[TopicPartition, list[ConsumerRecord]]
    _assignment: Any
    _started: bool = False
    _finished: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def is_current(self) -> bool:
        """After a rebalance, reading starts again at the committed offsets."""
        return self._assignment.active

    def start(self) -> bool:
        """Whether the agent should work on it. It may be offered more than once."""
        if self._started or not self.is_current:
            return False
        self._started = True
        return True

    def finish(self) -> None:
        self._finished.set()


@dataclass(frozen=True)
class Group:
    """Kafka admits a member only if its `protocol` is that of the others.

    `held` names partitions to pause. `renewed` names topics to read from their start, and is asked after each fetch.
    """

    cluster: Cluster
    protocol: str
    held: Callable[[], Set[TopicPartition]]
    renewed: Callable[[bool], Awaitable[Set[str]]]
    fail: Callable[[BaseException], None]


class _Thread(driver.AIOKafkaConsumerThread):
    consumer: "FetchConsumer"

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        return AIOKafkaConsumer(
            **client_options(self.consumer.group.cluster),
            group_id=self.app.conf.id,
            partition_assignment_strategy=[
                Assignor(self.consumer.group.cluster, self.consumer.group.protocol)
            ],
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            max_partition_fetch_bytes=1 << 20,
            fetch_max_bytes=16 << 20,
            fetch_max_wait_ms=50,  # Faust's 1,500 lets a quiet partition stall a busy one
            session_timeout_ms=SESSION_SECONDS * 1000,
            heartbeat_interval_ms=500,
            rebalance_timeout_ms=15_000,
            max_poll_interval_ms=2**31 - 1,  # an agent that waits for Kafka is not dead
        )

    async def fetch(self, held: Set[TopicPartition]) -> tuple[dict, Any]:
        consumer = self._ensure_consumer()
        records = await fetch_fresh(consumer, 20 if held else 250, _RECORDS, held)
        return records, consumer._subscription.subscription.assignment

    async def rewind(self, topics: Set[str]) -> dict[TopicPartition, int]:
        """Returns the offsets that must replace those committed for the topics' predecessors."""
        consumer = self._ensure_consumer()
        starts = {partition: 0 for partition in consumer.assignment() if partition.topic in topics}
        for partition in starts:
            consumer.seek(partition, 0)
        consumer._client.force_metadata_update()  # they may have other partitions
        return starts

    async def commit_finished(self, offsets: dict[TopicPartition, int]) -> bool:
        """A commit that fails only means that some records may be read again."""
        consumer = self._ensure_consumer()
        # Kafka would read the commit after the join, refuse its old identity, and so start another rebalance.
        if consumer._coordinator._performed_join_prepare:
            return False
        ours = {partition: offsets[partition] for partition in offsets.keys() & consumer.assignment()}
        commit = asyncio.gather(consumer.commit(ours), return_exceptions=True)
        await asyncio.wait([commit], timeout=3)
        committed = commit.done() and commit.result() == [None]
        commit.cancel()  # or it would go on trying into the next join
        return committed

    async def raise_join_error(self) -> None:
        self._ensure_consumer()._coordinator.check_errors()

    async def leave(self) -> None:
        await self._ensure_consumer()._coordinator._maybe_leave_group()


class FetchConsumer(driver.Consumer):
    group: Group
    _thread: _Thread

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._finished: dict[TopicPartition, int] = {}
        self._in_hand: Fetch | None = None
        self._draining = False
        super().__init__(*args, **kwargs)

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def raise_join_error(self) -> None:
        """Faust waits in silence for a group that refuses it."""
        if self._thread._consumer and self._thread._consumer._coordinator:
            await self._thread.call_thread(self._thread.raise_join_error)

    async def leave(self) -> None:
        """So that the others take over at once, not after a session. The process must end next."""
        if self._thread._consumer and self._thread._consumer._coordinator:
            await self._thread.call_thread(self._thread.leave)

    async def drain(self) -> None:
        """Fetch no more, let the agent finish, and commit."""
        self._draining = True
        await self.wait_empty()

    async def _drain_messages(self, fetcher: Any) -> None:
        try:
            while not (self._draining or self.should_stop):
                records, assignment = await patiently(
                    lambda: self._thread.call_thread(self._thread.fetch, self.group.held()),
                    "the input topics",
                )
                if renewed := await self.group.renewed(bool(records)):
                    records = {one: its for one, its in records.items() if one.topic not in renewed}
                    self._finished = {
                        one: at for one, at in self._finished.items() if one.topic not in renewed
                    }
                    self._finished |= await self._thread.call_thread(self._thread.rewind, renewed)
                    await self.commit()
                if records and not self._draining:
                    await self._hand_over(Fetch(records, assignment))
        except Exception as error:
            if not (self._draining or self.should_stop):
                self.group.fail(error)

    async def _hand_over(self, fetch: Fetch) -> None:
        self._in_hand = fetch
        partition, [first, *_] = next(iter(fetch.records.items()))
        while not fetch._finished.is_set():
            if not fetch._started:  # Faust empties the agent's queue around a rebalance
                if not fetch.is_current or self._draining:
                    return
                message = self._to_message(TP(*partition), first)
                message.value = fetch  # type: ignore[assignment]
                await self.callback(message)
            await _wait(fetch._finished, 0.5)
        self._note_finished()

    def _note_finished(self) -> None:
        if self._in_hand and self._in_hand._finished.is_set():
            self._finished |= {one: records[-1].offset + 1 for one, records in self._in_hand.records.items()}
            self._in_hand = None

    async def wait_empty(self) -> None:
        if self._in_hand and self._in_hand._started:
            await _wait(self._in_hand._finished, 10)
        self._note_finished()
        await self.commit()

    async def commit(self, *args: Any, **kwargs: Any) -> bool:
        offsets, self._finished = self._finished, {}
        if offsets and not await self._thread.call_thread(self._thread.commit_finished, offsets):
            self._finished = offsets | self._finished
        return True

    # Faust's own bookkeeping of offsets is not used, and aiokafka seeks after a rebalance by itself.
    def track_message(self, message: Any) -> None: ...

    def ack(self, message: Any) -> bool:
        return True

    async def perform_seek(self) -> None: ...

    async def verify_all_partitions_active(self) -> None: ...


async def _wait(event: asyncio.Event, seconds: float) -> None:
    try:
        await asyncio.wait_for(event.wait(), seconds)
    except TimeoutError:
        return


class _Boot(BootStrategy):
    enable_kafka_producer = False  # Sender awaits delivery, where Faust's producer only logs a failure
    enable_web = False


def fetching_app(group: Group, data_dir: str) -> tuple[faust.App, FetchConsumer]:
    """A Faust app whose agents get a Fetch as each event's value."""

    class App(faust.App):
        BootStrategy = _Boot

    app = App(
        group.cluster.topic("workers"),
        broker="kafka://" + group.cluster.broker.replace(",", ";kafka://"),
        datadir=data_dir,
        value_serializer="raw",
        topic_allow_declare=False,
        topic_disable_leader=True,
        broker_commit_interval=1.0,
        stream_recovery_delay=0.0,
        stream_processing_timeout=10**9,
    )
    app.finalize()
    app.transport.Consumer = FetchConsumer  # type: ignore[misc]
    consumer = app.consumer
    assert isinstance(consumer, FetchConsumer)
    consumer.group = group
    return app, consumer
