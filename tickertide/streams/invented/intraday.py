"""An invented day as it happens: its records in time order, with minute bars."""

import math
import random
from collections.abc import Iterator
from itertools import accumulate, cycle, pairwise
from typing import NamedTuple, TypeVar

import msgspec

from tickertide.operators.trading_days import HOUR, MINUTE, calendar, to_datetime, to_day, to_micros
from tickertide.records import Bar, News, Source, Tweet
from tickertide.streams.invented.market import InventedDay

PAST_DAYS = 42  # enough for p_up and the z-scores
P = TypeVar("P", Tweet, News)


class Event(NamedTuple):
    """A record, and the time from which it is known."""

    time: int
    source: Source
    key: bytes
    value: bytes


def events(day: InventedDay, *, minutes: bool) -> list[Event]:
    known: list[tuple[int, Source, str, Tweet | News | Bar]] = []
    known += [(to_micros(one.time), "tweets", str(one.id), one) for one in day.tweets]
    known += [(to_micros(one.time), "news", str(one.id), one) for one in day.news]
    for bar in day.bars:
        if minutes:
            known += [(end, "bars", bar.symbol, one) for end, one in _minute_bars(bar, to_day(day.day))]
        known.append((calendar().close(to_day(day.day)), "bars", bar.symbol, bar))
    known.sort(key=lambda one: one[0])
    return [Event(time, source, key.encode(), msgspec.json.encode(one)) for time, source, key, one in known]


def steps(day: InventedDay, length: int) -> Iterator[list[Event]]:
    """All before the open, then the session in steps of `length`."""
    number = to_day(day.day)
    start, close, waiting = calendar().open(number), calendar().close(number), events(day, minutes=True)
    for after, through in pairwise([0, *range(start, close, length), close]):
        yield [one for one in waiting if after < one.time <= through]


def around_the_clock(day: InventedDay) -> InventedDay:
    """With its posts at an even pace from the last close on. Over a weekend or a holiday their texts repeat."""
    number = to_day(day.day)
    start, close = calendar().close(calendar().before(number)), calendar().close(number)

    def paced(posts: list[P]) -> list[P]:
        gap = 24 * HOUR // len(posts)
        return [
            msgspec.structs.replace(post, id=f"{day.day}-{index}", time=to_datetime(time))
            for index, (time, post) in enumerate(zip(range(start + gap, close, gap), cycle(posts)))
        ]

    return day._replace(tweets=paced(day.tweets), news=paced(day.news))


def _minute_bars(daily: Bar, day: int) -> Iterator[tuple[int, Bar]]:
    """A random walk from the day's open to its close, within its range. Each bar comes with its end."""
    first, high, low, close = daily.open, daily.high, daily.low, daily.close
    assert first and high and low and close
    dice = random.Random(f"{daily.symbol} {day} {close}")
    starts = range(calendar().open(day), calendar().close(day), MINUTE)
    walk = list(accumulate((dice.gauss(0, 0.0005) for _ in starts), initial=0.0))
    slope = (math.log(close / first) - walk[-1]) / len(starts)
    free = (first * math.exp(one + slope * at) for at, one in enumerate(walk))
    width = max(high - low, 0.01)
    # It bounces off the edges.
    prices = [round(low + abs(math.remainder(one - low, 2 * width)), 2) for one in free]
    for start, (before, after) in zip(starts, pairwise(prices), strict=True):
        time = to_datetime(start).isoformat()
        yield (
            start + MINUTE,
            Bar(daily.symbol, time, "1m", before, max(before, after), min(before, after), after),
        )
