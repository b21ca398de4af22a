"""A market in good health, in which AAPL holds most of the attention, and what follows from one change to it."""

import copy
import pickle
import random
from typing import NamedTuple

from tests.markets import Run, filler, news, trading_days, tweet
from tickertide.operators.market.market import Market

STOCKS = ["AAPL", "AMZN", "BAC", "CVX", "FB", "GE", "GOOG", "JPM", "MSFT", "PFE", "WMT", "XOM"]
DAYS = trading_days(48, "2025-03-06")
TODAY = DAYS[-3]


def _bars():
    """Each stock follows the market, with about a large stock's swings."""
    dice, closes, days = random.Random(1), dict.fromkeys(STOCKS, 100.0), {}
    for day in DAYS:
        gap, drift, days[day] = dice.gauss(0, 0.003), dice.gauss(0, 0.006), {}
        for one in STOCKS:
            first = closes[one] * (1 + gap + dice.gauss(0, 0.003))
            closes[one] = close = first * (1 + drift + dice.gauss(0, 0.007))
            high, low = max(first, close) * dice.uniform(1, 1.008), min(first, close) * dice.uniform(0.992, 1)
            prices = {"open": first, "high": high, "low": low, "close": close, "adj_close": close}
            days[day][one] = {"symbol": one, "time": str(day)} | {k: round(v, 2) for k, v in prices.items()}
    return days


BARS = _bars()


def _posts(day, count):
    dice, posts = random.Random(str(day)), []
    for number, one in enumerate(STOCKS + ["AAPL"] * count):
        words = dice.choice(["looks strong, price target 110", "is weak", "iphone sales", "apple watch"])
        time = f"{day}T{14 + number % 6}:40:00Z"
        posts.append(tweet(f"${one} {words} {filler(dice.random(), 2)}", time, author=str(dice.random())))
    return posts + [news(f"Outlook {filler(dice.random(), 3)}", [one], f"{day}T15:00:00Z") for one in STOCKS]


class Sequel(NamedTuple):
    """From TODAY on. `signals` are by day, kind and symbol, and `sizes` are each day's state in bytes."""

    signals: dict
    totals: dict
    sizes: list[int]


class Healthy:
    def __init__(self, models):
        self._models, self._start = models, Run(models)
        for day in DAYS[:-3]:
            posts = _posts(day, 24) if day >= DAYS[-26] else []
            self._start.feed(posts + [("bars", one) for one in BARS[day].values()]).close(day)
        self._posts = {day: _posts(day, 24) for day in DAYS[-3:]}
        self.undisturbed = self.sequel()

    def sequel(self, *records, without=None):
        """`records` come after TODAY's own, which lack the bar of the stock `without`."""
        run, signals, sizes = copy.copy(self._start), {}, []
        run.market = Market(self._models, copy.deepcopy(run.market.state))
        run.offsets, run.signals, run.opinions, run.closes, run.rejects = run.offsets.copy(), [], [], [], []
        for day, posts in self._posts.items():
            bars = [("bars", bar) for one, bar in BARS[day].items() if (one, day) != (without, TODAY)]
            run.feed(posts + bars + (list(records) if day == TODAY else []))
            live = run.market.live_signals(str(day))
            sizes.append(len(pickle.dumps(run.market.state)))
            signals |= {(one.day, one.kind, one.symbol): one for one in (*live, *run.close(day).values())}
        assert not run.rejects
        return Sequel(signals, run.market.state.ledger.totals(), sizes)

    def others(self, sequel, *named):
        """Each undisturbed signal on a stock that is not `named`, with the one in its place."""
        return [
            (signal, sequel.signals[key])
            for key, signal in self.undisturbed.signals.items()
            if signal.symbol not in named
        ]

    def shift(self, sequel, *named):
        """The furthest that another stock's p_up has moved."""
        return max(abs(was.p_up - now.p_up) for was, now in self.others(sequel, *named))
