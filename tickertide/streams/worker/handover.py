"""The market owner's part in a change of model: a successor begins once it has caught up."""

import logging
import time

from tickertide.operators.market.state import MarketState
from tickertide.operators.trading_days import calendar, to_day
from tickertide.records import SOURCES
from tickertide.streams.worker.context import Context
from tickertide.streams.worker.rollout import begin

log = logging.getLogger(__name__)

_CAUGHT_UP_SECONDS = 5
_TRANSACTION_MARKERS = 1  # a partition may end with one, which no consumer is given


class Succession:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._goals: list[tuple[int, int, int]] | None = None  # source, partition, offset
        self._set_at = 0.0
        self._has_ended = False

    async def advance(self, market: MarketState) -> None:
        context, term = self._context, self._context.term()
        if not term.has_begun and await self._has_caught_up(market):
            newest = max([market.closed, *market.days])
            day = await begin(context.control, context.cluster.reign, context.models.id, newest)
            log.info("caught up: this model's signals start with %s", day)
        replaced = time.time_ns() // 1000 > term.until
        if replaced and not self._has_ended and market.closed >= calendar().before(to_day(term.end_day)):
            self._has_ended = True
            log.info("another model has taken over from %s on: these workers can be stopped", term.end_day)

    async def _has_caught_up(self, market: MarketState) -> bool:
        """Whether it has reached, within seconds, where the input topics ended."""
        if self._goals is not None:
            read = {
                (source, number): lane.next
                for source, lanes in enumerate(market.ledger.lanes)
                for number, lane in enumerate(lanes)
            }
            if any(read.get((source, number), 0) < offset for source, number, offset in self._goals):
                return False
            if time.monotonic() < self._set_at + _CAUGHT_UP_SECONDS:
                return True
        self._goals, self._set_at = [], time.monotonic()
        for index, source in enumerate(SOURCES):
            for number in range(self._context.sender.partitions[source]):
                first, end = await self._context.extent(source, number)
                if first < end - _TRANSACTION_MARKERS:
                    self._goals.append((index, number, end - _TRANSACTION_MARKERS))
        return False
