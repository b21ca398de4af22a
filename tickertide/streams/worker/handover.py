"""The owner's part in a change of model: each day gets its close from exactly one generation.

A generation passes no day that an earlier one has yet to close. If that one's workers are gone, it takes the day.
"""

import asyncio
import logging
import time
from datetime import date

from aiokafka import TopicPartition
from msgspec import Struct, json

from tickertide.errors import StateError
from tickertide.operators.market.state import MarketState
from tickertide.operators.trading_days import SECOND, calendar, to_date
from tickertide.streams.kafka.retained import held_records
from tickertide.streams.worker.context import Context
from tickertide.streams.worker.rollout import GENERATION, NEVER, Generation

log = logging.getLogger(__name__)

_CAUGHT_UP_SECONDS = 5
_STALE_SECONDS = 30  # a goal may be out of reach, if its topic was made again
_NOTICE = 10 * SECOND  # for every annotator to hear of the change
_LAST_OUTPUTS = 30_000  # of a partition: a whole close's


class _Output(Struct):
    day: date
    symbol: str | None


class Handover:
    def __init__(self, context: Context) -> None:
        # Closes that the topics hold already, since a killed worker may not have said how far it got.
        self.published: set[tuple[str, date, str | None]] = set()
        self._context, self._number = context, context.cluster.generation
        self._goals: dict[tuple[int, int], int] | None = None
        self._set_at = self._asked_at = 0.0
        self._has_ended = False

    async def register(self) -> None:
        """The group has by now let in the workers of one model only."""
        await self._context.control.catch_up()
        if self._number not in self._context.rollout().generations:
            model = self._context.models.id
            await self._put(Generation(model) if self._number else Generation(model, date.min, 0))
        elif (
            self._number and self._context.rollout().unclosed(self._number) == self._context.term().first_day
        ):
            await self._note_published()

    async def advance(self, market: MarketState) -> None:
        rollout = self._context.rollout()
        term = rollout.term(self._number)
        if term.since == NEVER:
            if await self._has_caught_up(market) and not await self._take_over():
                await self._begin(to_date(calendar().after(max([market.closed, *market.days]))))
        elif time.monotonic() > self._asked_at + 1:
            await self._take_over()
        if time.time_ns() // 1000 > term.until and not (self._has_ended or rollout.unclosed(self._number)):
            self._has_ended = True
            log.info("another model has taken over from %s on: these workers can be stopped", term.end_day)

    async def settle(self, day: int) -> None:
        """Returns once it is certain which generation publishes the closes through `day`."""
        await self._context.control.catch_up()
        while (awaited := self._context.rollout().awaited(self._number)) and awaited[1] <= to_date(day):
            if not await self._take_over():
                await asyncio.sleep(0.1)

    async def _take_over(self) -> bool:
        """From the first day that an earlier generation has left unclosed, if it has no worker any more."""
        context, self._asked_at = self._context, time.monotonic()
        awaited = context.rollout().awaited(self._number)
        if not awaited or context.term().until != NEVER or await context.is_running(awaited[0]):
            return False
        await self._note_published()
        await context.control.catch_up()
        if awaited != context.rollout().awaited(self._number):  # its last words have only now been read
            return await self._take_over()
        log.info("the old model's workers have gone, so these take over the days that they left")
        await self._begin(awaited[1])
        return True

    async def _begin(self, first_day: date) -> None:
        context, since = self._context, self._context.term().since
        if since == NEVER and max(context.rollout().generations) > self._number:
            raise StateError(
                f"another model has been started to replace the running one since {context.models.id} was"
            )
        await self._put(
            Generation(context.models.id, first_day, min(since, time.time_ns() // 1000 + _NOTICE))
        )
        log.info("caught up: this model's signals start with %s", first_day)

    async def _put(self, generation: Generation) -> None:
        await self._context.control.put(GENERATION, generation, str(self._number))

    async def _note_published(self) -> None:
        cluster = self._context.cluster
        for topic in ("signals", "opinions"):
            for number in range(self._context.sender.partitions[topic]):
                partition = TopicPartition(cluster.topic(topic), number)
                async for records in held_records(cluster, partition, slice(-_LAST_OUTPUTS, None)):
                    closes = (
                        json.decode(one.value, type=_Output)
                        for one in records
                        if b'"kind":"close"' in (one.value or b"")
                    )
                    self.published.update((topic, one.day, one.symbol) for one in closes)

    async def _has_caught_up(self, market: MarketState) -> bool:
        """Whether it has reached, within seconds, where the input topics ended."""
        if self._goals is not None and time.monotonic() < self._set_at + _STALE_SECONDS:
            if market.ledger.reached(self._goals) != self._goals.keys():
                return False
            if time.monotonic() < self._set_at + _CAUGHT_UP_SECONDS:
                return True
        self._goals, self._set_at = await self._context.ends(), time.monotonic()
        return False
