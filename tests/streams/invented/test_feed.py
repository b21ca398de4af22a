import asyncio
import json
from datetime import date, datetime

import pytest

from tickertide.errors import InputError
from tickertide.operators.decoding import decode
from tickertide.operators.trading_days import HOUR, NO_DAY, calendar, to_date, to_day, to_micros
from tickertide.settings import Cluster
from tickertide.streams.feeds.metrics import FeedMetrics
from tickertide.streams.invented.feed import Recipe, due, feed_invented
from tickertide.streams.invented.intraday import PAST_DAYS, events
from tickertide.streams.invented.market import invented_days


def until_idle(steps):
    """The records and the marked days that are due."""
    records, days = [], []
    while (step := next(steps)) != []:
        days.append(step) if isinstance(step, int) else records.extend(step)
    return records, days


@pytest.mark.parametrize(
    ("start", "minute_bars", "closes"),
    [
        ("2025-03-04T15:00:00Z", True, []),
        ("2025-03-04T20:30:00Z", True, [date(2025, 3, 4)]),
        ("2025-03-05T04:00:00Z", False, []),  # night
        ("2025-03-09T06:30:00Z", False, []),  # a Sunday, as the clocks change
        ("2025-07-03T16:30:00Z", True, [date(2025, 7, 3)]),  # a half day
        ("2025-07-04T15:00:00Z", False, []),  # a holiday
    ],
)
def test_feed_sends_its_past_and_then_keeps_to_the_clock_at_any_hour(start, minute_bars, closes):
    now = to_micros(datetime.fromisoformat(start))
    steps = due(Recipe.new(0, 100, now), NO_DAY, lambda: now)
    past, marked = until_idle(steps)
    assert marked == calendar().ending_with(calendar().last_ended(now), PAST_DAYS)
    assert max(one.time for one in past) <= now

    now += HOUR
    records, marked = until_idle(steps)
    assert list(map(to_date, marked)) == closes
    assert any(one.source == "tweets" for one in records)
    assert any(b'"1m"' in one.value for one in records) == minute_bars
    assert all(now - 1.01 * HOUR < decode(one.source, one.value, now).time <= now for one in records)


def test_restart_goes_on_with_the_same_market_and_sends_no_closed_day():
    now = to_micros(datetime.fromisoformat("2025-03-04T15:00:00Z"))
    recipe, closed = Recipe.new(3, 50, now), to_day(date(2025, 3, 3))
    first, _ = until_idle(due(recipe, NO_DAY, lambda: now))
    again, marked = until_idle(due(recipe, closed, lambda: now))
    assert again and not marked
    assert again == [one for one in first if one.time > calendar().close(closed)]


def test_minute_bars_run_from_the_days_open_to_its_close():
    [day] = invented_days(stocks=1, days=1)
    *minutes, daily = (json.loads(one.value) for one in events(day, minutes=True) if one.source == "bars")
    assert (len(minutes), minutes[0]["open"], minutes[-1]["close"]) == (390, daily["open"], daily["close"])
    assert all(daily["low"] <= one["low"] <= one["high"] <= daily["high"] for one in minutes)


def test_feed_refuses_a_real_streams_prefix(cluster):
    with pytest.raises(InputError, match="--prefix invented"):
        asyncio.run(feed_invented(Cluster(cluster.broker), 0, 100, FeedMetrics("invented")))
