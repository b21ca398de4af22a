"""Records, and a market to feed them to, with no broker and no clock."""

import itertools
import json
import random
from collections import Counter
from datetime import date, datetime

import msgspec

from tickertide.operators.annotate.annotator import Annotator
from tickertide.operators.batch import Incoming, Refusal
from tickertide.operators.market.market import Closed, Market
from tickertide.operators.trading_days import calendar, to_date, to_day, to_micros
from tickertide.records import SOURCES

NOW = 1_800_000_000_000_000  # January 2027
_ids = itertools.count()
_WORDS = ["".join(random.Random(number).choices("bcdfghjklmnpqrstvwxz", k=5)) + "a" for number in range(2000)]


def tweet(text, time="2025-03-04T15:00:00Z", **more):
    return "tweets", {"id": f"t{next(_ids)}", "time": time, "text": text, **more}


def news(headline, symbols, time="2025-03-04T15:00:00Z"):
    return "news", {"id": f"n{next(_ids)}", "time": time, "headline": headline, "symbols": symbols}


def bar(symbol, time, close, **more):
    prices = {"open": close, "high": close * 1.01, "low": close * 0.99, "close": close}
    return "bars", {"symbol": symbol, "time": str(time), **prices, **more}


def filler(seed, count=8):
    """Words that no other seed shares."""
    return " ".join(random.Random(seed).sample(_WORDS, count))


def micros(time):
    return to_micros(datetime.fromisoformat(time))


def trading_days(count, last="2025-03-03"):
    return [to_date(day) for day in calendar().ending_with(to_day(date.fromisoformat(last)), count)]


def price_history(symbols, count=45, last="2025-03-03"):
    dice = random.Random(0)
    return [
        bar(one, day, round(100 + dice.uniform(-3, 3), 2))
        for day in trading_days(count, last)
        for one in symbols
    ]


def records_of(day):
    """An InventedDay's records."""
    return [(source, record) for source, records in zip(SOURCES, day[1:], strict=True) for record in records]


class Run:
    def __init__(self, models, partitions=(1, 1, 1), watchlist=None):
        self.annotator = Annotator(models, watchlist, {}, partitions)
        self.market = Market(models)
        self.partitions = dict(zip(SOURCES, partitions, strict=True))
        self.offsets = Counter()
        self.signals, self.opinions, self.rejects, self.closes = [], [], [], []

    def numbered(self, records, partition=0, received=NOW):
        incoming = []
        for source, record in records:
            value = record if isinstance(record, bytes) else msgspec.json.encode(record)
            incoming.append(Incoming(source, partition, self.offsets[source, partition], received, value))
            self.offsets[source, partition] += 1
        return incoming

    def feed(self, records, partition=0, received=NOW):
        prepared = self.annotator(self.numbered(records, partition, received))
        self.rejects += [str(refusal.error) for refusal in prepared.refusals]
        self.fold(prepared.batch)
        return self

    def fold(self, batch):
        for made in self.market.fold(batch):
            if isinstance(made, Refusal):
                self.rejects.append(str(made.error))
            elif isinstance(made, Closed):
                self.closes.append(made)
                self.signals += made.signals
                self.opinions += made.opinions

    def close(self, day="2025-03-04"):
        """Mark every partition, and return that day's signals by symbol."""
        for source, count in self.partitions.items():
            for partition in range(count):
                self.feed([(source, json.dumps({"mark": str(day)}).encode())], partition)
        return {signal.symbol: signal for signal in self.signals if str(signal.day) == str(day)}

    def live(self):
        return {signal.symbol: signal for signal in self.market.live_signals(str(next(_ids)))}

    def counts(self, source="tweets"):
        return {
            outcome: count for outcome, count in self.market.state.ledger.totals()[source].items() if count
        }
