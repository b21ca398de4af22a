"""The New York Stock Exchange's calendar. A trading day runs from one close to the next.

A day is a count of days, and a time a count of microseconds, since 1970-01-01 UTC.
"""

from bisect import bisect_left, bisect_right
from datetime import UTC, date, datetime, timedelta
from functools import cache, lru_cache

from tickertide.errors import RecordError

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
LIVE_AFTER_CLOSE = HOUR  # a record that arrives later than this is history
NO_DAY = -(2**31)
NO_TIME = -(2**62)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_FIRST, _LAST = "1970-01-01", "2060-12-31"


def to_micros(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


def to_datetime(micros: int) -> datetime:
    return _EPOCH + _MICROSECOND * micros


def to_day(day: date) -> int:
    return day.toordinal() - _EPOCH.toordinal()


@lru_cache(1024)
def to_date(day: int) -> date:
    return date.fromordinal(day + _EPOCH.toordinal())


class TradingDays:
    def __init__(self) -> None:
        import exchange_calendars  # with pandas it takes a second, which tagging alone should not pay

        exchange = exchange_calendars.get_calendar("XNYS", start=_FIRST, end=_LAST)
        self._days: list[int] = (exchange.sessions_nanos // (24 * HOUR * 1000)).tolist()
        self._opens: list[int] = (exchange.opens_nanos // 1000).tolist()
        self._closes: list[int] = (exchange.closes_nanos // 1000).tolist()
        self._index = {day: index for index, day in enumerate(self._days)}

    def __contains__(self, day: int) -> bool:
        return day in self._index

    def day_of(self, time: int) -> int:
        """The trading day that `time` counts for: that of the first close at or after it."""
        if not 0 <= time <= self._closes[-2]:
            raise RecordError(f"time is outside the calendar, {_FIRST} to {_LAST}")
        return self._days[bisect_left(self._closes, time)]

    def open(self, day: int) -> int:
        return self._opens[self._index[day]]

    def close(self, day: int) -> int:
        return self._closes[self._index[day]]

    def after(self, day: int) -> int:
        return self._days[bisect_right(self._days, day)]

    def before(self, day: int) -> int:
        index = bisect_left(self._days, day)
        return self._days[index - 1] if index else NO_DAY

    def last_ended(self, time: int) -> int:
        """The newest trading day whose close came before `time`."""
        return self.before(self.day_of(time))

    def ending_with(self, day: int, count: int) -> list[int]:
        """The last `count` trading days through `day`, padded in front with NO_DAY."""
        end = bisect_right(self._days, day)
        return [NO_DAY] * (count - end) + self._days[max(0, end - count) : end]


@cache
def calendar() -> TradingDays:
    return TradingDays()
