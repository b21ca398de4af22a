"""The market agent: recovers the market, then folds the journal and publishes what comes of it."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from aiokafka import AIOKafkaConsumer, ConsumerRecord

from tickertide.errors import BrokerError
from tickertide.operators.trading_days import SECOND, to_date
from tickertide.streams.kafka.connection import OUT_OF_RANGE, fetch_fresh, patiently, reading
from tickertide.streams.kafka.control import CLOSED, OWNER
from tickertide.streams.worker.closing import Closing
from tickertide.streams.worker.context import Context
from tickertide.streams.worker.folding import Folding
from tickertide.streams.worker.handover import Handover
from tickertide.streams.worker.losses import count_losses
from tickertide.streams.worker.recovery import recover
from tickertide.streams.worker.saving import Saving
from tickertide.streams.worker.snapshots import Snapshots

T = TypeVar("T")
log = logging.getLogger(__name__)

_SLOW_SECONDS = 1.0  # between live opinions, and between live signals while history or a backlog drains
_STALL_SECONDS = 3
_BACKLOG = 64  # journal records


class Owner:
    """It needs no fencing: a stalled old owner folds the same journal, and can only repeat outputs."""

    def __init__(self, context: Context, url: str) -> None:
        self.recovered: Folding | None = None  # the market as it stands, once it has caught up
        self.stopping = False
        self.moved_at = time.monotonic()
        self._context, self._url = context, url
        self._snapshots = Snapshots(context.cluster, context.sender, context.control)
        self._handover, self._closing = Handover(context), Closing(context)
        self._thread = ThreadPoolExecutor(1, "market")
        self._slow_at = 0.0

    async def run(self) -> None:
        """Until `stopping`, and then until the journal is folded and saved."""
        try:
            await self._handover.register()
            while not self.stopping:
                folding = Folding(self._context, await recover(self._context, self._snapshots))
                encode = partial(self._in_thread, folding.encoded)
                saving = Saving(self._snapshots, self._context.metrics, folding.offset, encode)
                try:
                    async with reading(self._context.cluster, self._snapshots.journal) as consumer:
                        await self._follow(consumer, folding, saving)
                except BrokerError as error:
                    if error.code != OUT_OF_RANGE:
                        raise
                    if folding.offset > (await self._context.control.extent(self._snapshots.journal))[1]:
                        raise self._context.lost_journal() from None
                    log.warning("another owner has trimmed the journal past this one; loading its snapshot")
                finally:
                    self.recovered = None
                    saving.cancel()
        finally:
            self._context.metrics.market = None
            self._thread.shutdown(wait=False)

    async def _follow(self, consumer: AIOKafkaConsumer, folding: Folding, saving: Saving) -> None:
        journal, control = self._snapshots.journal, self._context.control
        (_, end), last = await control.extent(journal), None
        log.info("taking over the market at journal offset %d of %d", folding.offset, end)
        consumer.seek(journal, folding.offset)
        while last is None or folding.offset < last:
            if fetched := await patiently(lambda: fetch_fresh(consumer, 100, 16), journal.topic):
                started = time.monotonic()
                await self._fold(folding, fetched[journal])
                saving.unsaved_seconds += time.monotonic() - started
            await self._announce(folding.state.closed)
            if time.monotonic() > self.moved_at + _STALL_SECONDS:  # so that no stale live signal goes out
                _, end = await control.extent(journal)
            behind = max((consumer.highwater(journal) or end) - folding.offset, 0)
            if folding.offset >= end:
                self.recovered = folding
                await self._publish_live(
                    folding, at_once=folding.waiting_since is not None and behind < _BACKLOG
                )
                await self._closing.advance(folding)
                await self._handover.advance(folding.state)
                self._context.metrics.folded(folding.state, folding.board, behind)
            await saving.if_due(folding.offset)
            self.moved_at = time.monotonic()
            if self.stopping and last is None:
                last = min((await control.extent(journal))[1], folding.offset + _BACKLOG)
        await self._publish_live(folding, at_once=True)
        await saving.now(folding.offset)

    async def _fold(self, folding: Folding, records: list[ConsumerRecord]) -> None:
        """Every output is acknowledged before this returns, and so before a snapshot can cover it."""
        parts = folding.fold([(record.offset, record.value or b"") for record in records])
        while folded := await self._in_thread(lambda: next(parts, None)):
            if folded.closes:
                await self._handover.settle(folded.closes[-1].day)
            encode = partial(folding.outbox, folded, self._context.term(), self._handover.published)
            await (await self._in_thread(encode)).deliver(self._context)
            await count_losses(self._context, folded)
            self.moved_at = time.monotonic()

    async def _publish_live(self, folding: Folding, *, at_once: bool) -> None:
        slow = time.monotonic() >= self._slow_at + _SLOW_SECONDS
        if at_once or slow:
            since, folding.waiting_since = folding.waiting_since, None
            live = partial(folding.live, self._context.term(), with_opinions=slow)
            await (await self._in_thread(live)).deliver(self._context)
            if since is not None:
                self._context.metrics.engine_delay.observe(max(time.time() - since / SECOND, 0))
            if slow:
                self._slow_at = time.monotonic()

    async def _announce(self, closed: int) -> None:
        """Annotators pace themselves by the closed day. Saying it again mends what an old owner wrote."""
        control, suffix = self._context.control, self._context.cluster.suffix
        if closed > control.day(CLOSED, suffix):
            await control.put(CLOSED, to_date(closed), suffix)
        if control.get(OWNER, suffix) != self._url and control.age(OWNER, suffix) > _SLOW_SECONDS:
            await control.put(OWNER, self._url, suffix)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        async with self._context.market_turn:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
