"""A seeded, invented market: made-up companies whose moods move both their prices and their posts."""

import math
import random
import string
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import NamedTuple

import msgspec

from tickertide.operators.trading_days import HOUR, calendar, to_date, to_datetime, to_day
from tickertide.records import SOURCES, Bar, News, Source, Tweet
from tickertide.staging import replacing_files

_COMPANIES = {
    "ACME": ("Acme", "anvils"),
    "GLBX": ("Globex", "turbines"),
    "INIT": ("Initech", "software"),
    "HOOL": ("Hooli", "phones"),
    "UMBR": ("Umbrella", "vaccines"),
    "WNKA": ("Wonka", "chocolate"),
    "VNDL": ("Vandelay", "latex"),
    "SOYL": ("Soylent", "snacks"),
    "TYRL": ("Tyrell", "robots"),
    "DNDR": ("Dunder", "paper"),
}
_STANCES = {
    1: ("looks strong", "is breaking out", "is a buy", "keeps climbing, very bullish", "is crushing it"),
    -1: ("looks weak", "is breaking down", "is a sell", "keeps bleeding, very bearish", "is falling apart"),
    0: ("reports next month", "is on my watchlist", "holds its annual meeting", "trades flat so far"),
}
_REASONS = {
    1: (
        "demand for {} is soaring",
        "sales of {} beat estimates",
        "margins on {} keep growing",
        "{} orders doubled",
    ),
    -1: (
        "demand for {} is drying up",
        "sales of {} missed badly",
        "margins on {} are shrinking",
        "{} were recalled",
    ),
    0: ("reading up on {}", "a long thread on {}", "any views on {}?", "notes from the {} conference"),
}
_ASIDES = (
    "",
    "this week",
    "this morning",
    "into the close",
    "on the daily chart",
    "after the call",
    "once again",
)
_HEADLINES = {
    1: ("{} raises its outlook as sales of {} jump", "{} profit beats estimates on strong demand for {}"),
    -1: ("{} cuts its forecast as sales of {} slump", "{} warns of a loss on weak demand for {}"),
    0: ("{} to present its range of {} on Tuesday", "{} names a new head of {}"),
}


class InventedDay(NamedTuple):
    day: date
    tweets: list[Tweet]
    news: list[News]
    bars: list[Bar]


class _Stock:
    def __init__(self, number: int, dice: random.Random) -> None:
        known = list(_COMPANIES)
        self.symbol = (
            known[number]
            if number < len(known)
            else "Z" + "".join(string.ascii_uppercase[number // 26**place % 26] for place in range(4))
        )
        self.name, self.product = _COMPANIES[known[number % len(known)]]
        self.fame = 1 / (1 + number) ** 0.7
        self.price, self.mood, self.shock = round(dice.uniform(20, 200), 2), 0.0, 0.0

    def side(self, dice: random.Random) -> int:
        feeling = self.mood + dice.gauss(0, 1)
        return 0 if abs(feeling) < 0.4 else int(math.copysign(1, feeling))


def invented_days(
    seed: int = 0, *, stocks: int = 10, days: int = 70, tweets: int = 150, start: date = date(2025, 1, 2)
) -> Iterator[InventedDay]:
    """About `tweets` a day. Now and then a shock moves one stock and brings a burst of posts."""
    dice, number = random.Random(seed), to_day(start) - 1
    market = [_Stock(index, dice) for index in range(stocks)]
    for _ in range(days):
        number = calendar().after(number)
        day, close, drift = to_date(number), calendar().close(number), dice.gauss(0, 0.006)
        for stock in market:
            stock.shock = dice.choice((-2.5, 2.5)) if dice.random() < 0.03 else 0.0
            stock.mood = 0.6 * stock.mood + dice.gauss(0, 0.5) + stock.shock
        fame = [stock.fame * (5 if stock.shock else 1) for stock in market]
        count = round(tweets * sum(fame) / sum(stock.fame for stock in market))
        made = InventedDay(day, [], [], [])
        times = sorted(close - int(dice.triangular(0.01, 20, 2) * HOUR) for _ in range(count))
        for index, (time, stock) in enumerate(zip(times, dice.choices(market, fame, k=count), strict=True)):
            when = to_datetime(time - time % 1_000_000)
            author = f"trader{dice.randrange(3 * tweets)}"
            made.tweets.append(
                Tweet(f"{day}-{index}", when, _tweet(stock, dice.choice(market), dice), author)
            )
            if index % 15 == 0:
                headline = dice.choice(_HEADLINES[stock.side(dice)]).format(stock.name, stock.product)
                made.news.append(News(f"{day}-{index}", when, headline, symbols=[stock.symbol]))
        made.bars.extend(_bar(stock, day, drift, dice) for stock in market)
        yield made


def write_invented(days: Iterator[InventedDay], folder: Path) -> dict[Source, Path]:
    """As tweets.jsonl, news.jsonl and bars.jsonl."""
    paths = {source: folder / f"{source}.jsonl" for source in SOURCES}
    with replacing_files(paths) as files:
        for day in days:
            for source in SOURCES:
                files[source].write(msgspec.json.Encoder().encode_lines(getattr(day, source)))
    return paths


def _tweet(stock: _Stock, other: _Stock, dice: random.Random) -> str:
    side = stock.side(dice)
    stance, reason = dice.choice(_STANCES[side]), dice.choice(_REASONS[side]).format(stock.product)
    text = f"${stock.symbol} {stance} {dice.choice(_ASIDES)}".strip() + f", {reason}"
    if side and dice.random() < 0.4:
        target, stop = (
            stock.price * (1 + side * dice.uniform(*span)) for span in ((0.05, 0.2), (-0.08, -0.02))
        )
        return f"{text}. Price target {target:.0f}, stop loss {stop:.1f}"
    if other is not stock and dice.random() < 0.2:
        return f"{text} while ${other.symbol} {dice.choice(_STANCES[other.side(dice)])}"
    return text


def _bar(stock: _Stock, day: date, drift: float, dice: random.Random) -> Bar:
    first = stock.price * math.exp(dice.gauss(0, 0.003))
    close = stock.price = max(
        round(first * math.exp(drift + 0.008 * stock.mood + dice.gauss(0, 0.01)), 2), 1.0
    )
    high, low = max(first, close) * (1 + dice.random() / 100), min(first, close) * (1 - dice.random() / 100)
    first, high, low = round(first, 2), round(high, 2), round(low, 2)
    return Bar(stock.symbol, str(day), "1d", first, high, low, close, volume=dice.randrange(10**5, 10**7))
