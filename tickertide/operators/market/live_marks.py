"""When the worker itself closes days."""

from collections.abc import Mapping

from tickertide.operators.market.day import Day
from tickertide.operators.trading_days import LIVE_AFTER_CLOSE, NO_DAY, calendar


def due_mark(days: Mapping[int, Day], now: int, grace: int, *, history_settled: bool) -> int:
    """The day to mark, or NO_DAY.

    A day whose records arrived live is due `grace` after its close. History is its producer's to mark;
    only once it has stopped arriving, and live records wait behind it, is it marked for them. A day long
    past waits for that too: on a topic with the producer's timestamps, history can pass for live.
    """
    ended = calendar().last_ended(now - grace)
    live = [number for number, day in days.items() if day.is_live]
    if history_settled and live and min(days) <= ended:
        return min(ended, max(live))
    return ended if ended in live and now < calendar().close(ended) + grace + LIVE_AFTER_CLOSE else NO_DAY
