"""The market agent: folds the journal, publishes, takes snapshots and closes live days."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from aiokafka import AIOKafkaConsumer, ConsumerRecord
from aiokafka.errors import OffsetOutOfRangeError

from tickertide.errors import StateError
from tickertide.operators.market.live_marks import due_mark
from tickertide.operators.trading_days import NO_DAY, SECOND, to_date
from tickertide.records import SOURCES
from tickertide.streams.kafka.connection import fetch_fresh, patiently, reading
from tickertide.streams.kafka.control import CLOSED, MARKED, OWNER, PUBLISHING
from tickertide.streams.worker.context import Context
from tickertide.streams.worker.folding import Folding
from tickertide.streams.worker.rollout import register
from tickertide.streams.worker.snapshots import SNAPSHOT, Snapshot, Snapshots
from tickertide.streams.worker.succession import Succession

T = TypeVar("T")
log = logging.getLogger(__name__)

_SETTLE_SECONDS = 10  # with no history arriving, before the days that it left open are closed
_ABANDONED_SECONDS = 6 * 3600  # after its last sign of life, no one will resume a `publish`
_SLOW_SECONDS = 1.0  # between live opinions, and between live signals while history or a backlog drains
_REPEAT_SECONDS = 1.5  # of folding, the most that a successor should have to repeat
_SNAPSHOT_SECONDS = 60
_STALL_SECONDS = 3
_BACKLOG = 64  # journal records


class Owner:
    """It needs no fencing: a stalled old owner folds the same journal, and can only repeat outputs."""

    def __init__(self, context: Context, url: str) -> None:
        self.recovered: Snapshot | None = None  # the market as it stands, once it has caught up
        self.stopping = False
        self.moved_at = time.monotonic()
        self._context, self._url = context, url
        self._snapshots = Snapshots(context.cluster, context.sender, context.control)
        self._succession = Succession(context)
        self._thread = ThreadPoolExecutor(1, "market")
        self._saved_offset, self._held_day = 0, NO_DAY
        self._saving: asyncio.Task[None] | None = None
        self._saved_at = self._slow_at = self._unsaved_seconds = self._save_seconds = 0.0

    async def run(self) -> None:
        """Until `stopping`, and then until the journal is folded and saved."""
        try:
            await register(self._context.control, self._context.cluster.reign, self._context.models.id)
            while not self.stopping:
                try:
                    async with reading(self._context.cluster, self._snapshots.journal) as consumer:
                        await self._follow(consumer, await self._snapshots.load(self._context.models.id))
                except OffsetOutOfRangeError:
                    log.warning("another owner has trimmed the journal past this one; loading its snapshot")
                    self.recovered = None
                    await self._finish_saving()
        finally:
            self.recovered = self._context.metrics.market = None
            self._thread.shutdown(wait=False)
            if self._saving:
                self._saving.cancel()

    async def _follow(self, consumer: AIOKafkaConsumer, snapshot: Snapshot) -> None:
        journal, folding = self._snapshots.journal, Folding(self._context, snapshot)
        await self._check_inputs(snapshot)
        _, end = await self._context.control.extent(journal)
        log.info("taking over the market at journal offset %d of %d", snapshot.offset, end)
        self._saved_offset, self._saved_at, last = snapshot.offset, time.monotonic(), None
        consumer.seek(journal, snapshot.offset)
        while last is None or snapshot.offset < last:
            fetched = await patiently(lambda: fetch_fresh(consumer, 100, 16), journal.topic)
            folding.term = self._context.term()
            if fetched:
                await self._fold(folding, fetched[journal])
            if time.monotonic() > self.moved_at + _STALL_SECONDS:  # so that no stale live signal goes out
                _, end = await self._context.control.extent(journal)
            behind = max((consumer.highwater(journal) or end) - snapshot.offset, 0)
            if snapshot.offset >= end:
                self.recovered = snapshot
                await self._publish_live(
                    folding, at_once=folding.waiting_since is not None and behind < _BACKLOG
                )
                await self._mark_live_days(folding)
                await self._succession.advance(snapshot.market)
                self._context.metrics.folded(snapshot.market, snapshot.board, behind)
            await self._announce(snapshot.market.closed)
            if self._saving and self._saving.done():
                await self._finish_saving()
            if snapshot.offset == self._saved_offset:
                self._saved_at = self._context.metrics.saved_at = time.monotonic()
            elif not self._saving and self._snapshot_is_due():
                await self._save(snapshot)
            self.moved_at = time.monotonic()
            if self.stopping and last is None:
                last = min((await self._context.control.extent(journal))[1], snapshot.offset + _BACKLOG)
        await self._publish_live(folding, at_once=True)
        await self._finish_saving()
        if snapshot.offset > self._saved_offset:
            await self._save(snapshot)
            await self._finish_saving()

    async def _fold(self, folding: Folding, records: list[ConsumerRecord]) -> None:
        """Every output is acknowledged before this returns, and so before a snapshot can cover it."""
        started = time.monotonic()
        outboxes = folding.fold([(record.offset, record.value or b"") for record in records])
        while outbox := await self._in_thread(lambda: next(outboxes, None)):
            await outbox.deliver(self._context)
            self.moved_at = time.monotonic()
        self._unsaved_seconds += time.monotonic() - started
        # What had expired before a new model started was read by the old one.
        gaps, folding.gaps = [gap for gap in folding.gaps if gap.start or not self._context.cluster.reign], []
        for source, number in {gap[:2] for gap in gaps}:
            first, _ = await self._context.extent(source, number)
            # Skipped offsets that Kafka still has are a producer's transaction markers, not records.
            gone = [gap for gap in gaps if gap[:2] == (source, number) and gap.start < first]
            if lost := sum(min(gap.end, first) - gap.start for gap in gone):
                self._context.metrics.lost.labels(source).inc(lost)
                origin = self._context.origin(source, number, gone[0].start)
                log.error(
                    "%d records were lost to retention before a worker read them, from %s on", lost, origin
                )

    async def _publish_live(self, folding: Folding, *, at_once: bool) -> None:
        slow = time.monotonic() >= self._slow_at + _SLOW_SECONDS
        if at_once or slow:
            since, folding.waiting_since = folding.waiting_since, None
            await (await self._in_thread(lambda: folding.live(with_opinions=slow))).deliver(self._context)
            if since is not None:
                self._context.metrics.engine_delay.observe(max(time.time() - since / SECOND, 0))
            if slow:
                self._slow_at = time.monotonic()

    async def _mark_live_days(self, folding: Folding) -> None:
        """A `publish` that has not finished, even one that was cut off, keeps the days open: they are its to close."""
        control, grace = self._context.control, int(self._context.grace * SECOND)
        settled = time.monotonic() - folding.history_at > _SETTLE_SECONDS
        day = due_mark(folding.snapshot.market.days, time.time_ns() // 1000, grace, history_settled=settled)
        if day <= control.day(MARKED):
            return
        if control.age(PUBLISHING) > _ABANDONED_SECONDS:
            log.info("closing the days through %s", to_date(day))
            await control.publish([day])
        elif day > self._held_day:
            self._held_day = day
            log.warning(
                "%s waits for a `publish` to finish; if that was cut off, repeat it with --skip-closed",
                to_date(day),
            )

    async def _announce(self, closed: int) -> None:
        """Annotators pace themselves by the closed day. Saying it again mends what an old owner wrote."""
        control = self._context.control
        closed_key, owner_key = map(self._context.cluster.of_reign, (CLOSED, OWNER))
        if closed > control.day(closed_key):
            await control.put(closed_key, to_date(closed))
        if control.get(owner_key, str) != self._url and control.age(owner_key) > _SLOW_SECONDS:
            await control.put(owner_key, self._url)

    def _snapshot_is_due(self) -> bool:
        return (
            self._unsaved_seconds > max(_REPEAT_SECONDS, 4 * self._save_seconds)
            or time.monotonic() > self._saved_at + _SNAPSHOT_SECONDS
        )

    async def _save(self, snapshot: Snapshot) -> None:
        """Only the encoding holds the market up. The bytes go to Kafka in `_saving`."""
        started = time.monotonic()
        with self._context.metrics.timer("snapshot"):
            encoded = await self._in_thread(lambda: SNAPSHOT.encode(snapshot))
        self._unsaved_seconds = 0.0

        async def store(offset: int) -> None:
            await self._snapshots.save(offset, encoded)
            self._saved_offset, self._saved_at = offset, time.monotonic()
            self._save_seconds = min(
                self._saved_at - started, 2.0
            )  # an outage is no reason to save less often
            self._context.metrics.snapshot_bytes = len(encoded)

        self._saving = asyncio.create_task(store(snapshot.offset))

    async def _finish_saving(self) -> None:
        if self._saving:
            saving, self._saving = self._saving, None
            await saving

    async def _check_inputs(self, snapshot: Snapshot) -> None:
        """On a topic that was deleted and made again, new records would pass for ones already counted."""
        for source, lanes in zip(SOURCES, snapshot.market.ledger.lanes, strict=True):
            topic, partitions = self._context.cluster.topic(source), self._context.sender.partitions[source]
            for number, lane in enumerate(lanes):
                if number >= partitions or lane.next > (await self._context.extent(source, number))[1]:
                    raise StateError(
                        f"the snapshot has read {topic}[{number}] to offset {lane.next}, further than it now goes, "
                        "so the topic was made again: start a new stream with another --prefix"
                    )

    async def _in_thread(self, work: Callable[[], T]) -> T:
        async with self._context.market_turn:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
