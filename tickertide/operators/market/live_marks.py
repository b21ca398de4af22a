"""When the worker itself closes days."""

from tickertide.operators.market.day import Day
from tickertide.operators.market.state import MarketState
from tickertide.operators.trading_days import LIVE_AFTER_CLOSE, NO_DAY, calendar

# History has this many days of bars, or of posts, or starts within a fortnight of the last close.
_DAYS_OF_BARS, _DAYS_OF_POSTS, _POSTS_A_DAY, _FORTNIGHT = 5, 20, 20, 14


def due_mark(state: MarketState, now: int, grace: int, *, history_settled: bool) -> int:
    """The day to mark, or NO_DAY.

    A day whose records arrived live is due `grace` after its close. History is its producer's to mark;
    only once it has stopped arriving, and live records wait behind it, is it marked for them. A day long
    past waits for that too: on a topic with the producer's timestamps, history can pass for live.
    """
    ended = calendar().last_ended(now - grace)
    live = [number for number, day in state.days.items() if day.is_live]
    past = [day for number, day in state.days.items() if number <= ended]
    if history_settled and live and _is_history(past, state.closed):
        return min(ended, max(live))
    return ended if ended in live and now < calendar().close(ended) + grace + LIVE_AFTER_CLOSE else NO_DAY


def _is_history(days: list[Day], closed: int) -> bool:
    """A few old-dated records are not, and must not close the days that a `publish` is yet to fill."""
    return (
        sum(bool(day.direction.candles.by_symbol) for day in days) >= _DAYS_OF_BARS
        or sum(day.ids.count >= _POSTS_A_DAY for day in days) >= _DAYS_OF_POSTS
        or any(day.is_live or day.day <= closed + _FORTNIGHT for day in days)
    )
