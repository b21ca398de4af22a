"""The marks that the owner sends, so that live days close."""

import logging
import time

from tickertide.operators.market.live_marks import due_mark
from tickertide.operators.trading_days import NO_DAY, SECOND, to_date
from tickertide.streams.kafka.control import MARKED, PUBLISHING
from tickertide.streams.worker.context import Context
from tickertide.streams.worker.folding import Folding

log = logging.getLogger(__name__)

_SETTLE_SECONDS = 10  # with no history arriving, before the days that it left open are closed
_ABANDONED_SECONDS = 6 * 3600  # after its last sign of life, no one will resume a `publish`


class Closing:
    def __init__(self, context: Context) -> None:
        self._context, self._held_day = context, NO_DAY

    async def mark_live_days(self, folding: Folding) -> None:
        """A `publish` that has not finished, even one that was cut off, keeps the days open: they are its to close."""
        control, grace = self._context.control, int(self._context.grace * SECOND)
        settled = time.monotonic() - folding.history_at > _SETTLE_SECONDS
        day = due_mark(folding.state.days, time.time_ns() // 1000, grace, history_settled=settled)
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
