"""The marks that the owner sends, so that live days close, and its watch for marks that are missing."""

import logging
import time

from tickertide.operators.market.ledger import Ledger
from tickertide.operators.market.live_marks import due_mark
from tickertide.operators.trading_days import NO_DAY, SECOND, to_date
from tickertide.streams.kafka.control import MARKED, PUBLISHING, STALLED
from tickertide.streams.worker.context import Context
from tickertide.streams.worker.folding import Folding

log = logging.getLogger(__name__)

_CHECK_SECONDS = 1
_SETTLE_SECONDS = 10  # with no history arriving, before the days that it left open are closed
_ABANDONED_SECONDS = 6 * 3600  # after its last sign of life, no one will resume a `publish`


class Closing:
    def __init__(self, context: Context) -> None:
        self._context, self._held_day = context, NO_DAY
        self._checked_at = 0.0
        self._stalled_at: int | None = (
            None  # the last closed day, if the last check found the next mark missing
        )

    async def advance(self, folding: Folding) -> None:
        await self._mark_live_days(folding)
        if time.monotonic() > self._checked_at + _CHECK_SECONDS:
            await self._look_for_a_missing_mark(folding.state.ledger)
            self._checked_at = time.monotonic()

    async def _look_for_a_missing_mark(self, ledger: Ledger) -> None:
        """Annotators must not wait for a close that cannot come. A lost or refused mark of ours is sent again."""
        control, suffix = self._context.control, self._context.cluster.suffix
        sent, stalled = control.day(MARKED), False
        if max([sent, *ledger.marks()]) > ledger.marked:
            lacking = {
                (source, number)
                for source, lanes in enumerate(ledger.lanes)
                for number, lane in enumerate(lanes)
                if lane.mark == ledger.marked
            }
            stalled = bool(lacking & ledger.reached(await self._context.ends()))
        if stalled and self._stalled_at == ledger.marked and sent > ledger.marked:
            await control.publish([sent])
        self._stalled_at = ledger.marked if stalled else None
        newest = to_date(max([sent, *ledger.marks()])) if stalled else None
        if newest != control.get(STALLED, suffix):
            await control.put(STALLED, newest, suffix)

    async def _mark_live_days(self, folding: Folding) -> None:
        """A `publish` that has not finished, even one that was cut off, keeps the days open: they are its to close."""
        control, grace = self._context.control, int(self._context.grace * SECOND)
        settled = time.monotonic() - folding.history_at > _SETTLE_SECONDS
        day = due_mark(folding.state, time.time_ns() // 1000, grace, history_settled=settled)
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
