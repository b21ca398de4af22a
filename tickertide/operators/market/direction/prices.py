"""Each stock's recent daily prices, and SLOT's 11 features of them (the paper's Table II)."""

from itertools import compress
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from numba import njit

from tickertide.models.slot.predictor import FEATURES, LONGEST_WINDOW
from tickertide.operators.decoding import Quote
from tickertide.operators.market.direction.adjustment import JUMP, daily_moves
from tickertide.operators.market.direction.candles import (
    CLOSE,
    COLUMNS,
    HIGH,
    LOW,
    OPEN,
    TIME,
    Candles,
    upsert,
)
from tickertide.operators.trading_days import NO_DAY, calendar

ADJUSTED_RETURN = 4  # the feature n_adj_close
_LONGEST_MEAN = 30
_MOST_MISSING = 10  # of those 30 days
DAYS = LONGEST_WINDOW + _LONGEST_MEAN - 1 + _MOST_MISSING
_CENTS_DAYS = 10


class Features(NamedTuple):
    """S stocks over the last W trading days."""

    values: np.ndarray  # [S, W, 11]
    usable: np.ndarray  # [S, W]: there was enough history
    traded: np.ndarray  # [S, W]: there was a bar
    jumped: np.ndarray  # [S, W]: the day's features hold a split-sized move that no action explains
    price: np.ndarray  # [S]: the last close, or 0
    price_time: np.ndarray  # [S]
    adjusted: np.ndarray  # [S]: the closes are not whole cents, so they are not the prices as traded


class Prices(Struct):
    """`candles` [stocks, DAYS, COLUMNS] end on trading day `day`. `symbols` are sorted."""

    day: int = NO_DAY
    symbols: list[str] = []
    candles: np.ndarray = field(default_factory=lambda: np.zeros((0, DAYS, COLUMNS)))

    def through(self, day: int, today: Candles) -> "Prices":
        """A copy that ends on a later `day`. A stock with nothing left in it is dropped."""
        kept = sum(one <= self.day for one in calendar().ending_with(day, DAYS))
        candles = np.zeros_like(self.candles)
        candles[:, :kept] = self.candles[:, DAYS - kept :]
        alive = candles[:, :, CLOSE].max(1) > 0
        prices = Prices(day, list(compress(self.symbols, alive)), candles if alive.all() else candles[alive])
        if today.by_symbol:
            rows = prices._rows(list(today.by_symbol))
            prices.candles[rows, -1] = list(today.by_symbol.values())
        return prices

    def revise(self, quotes: list[Quote]) -> None:
        """Take in bars of closed days. Those too old to matter to any later signal are dropped."""
        columns = {day: column for column, day in enumerate(calendar().ending_with(self.day, DAYS))}
        recent = [quote for quote in quotes if quote.day in columns]
        for row, quote in zip(self._rows([quote.symbol for quote in recent]), recent, strict=True):
            upsert(self.candles[row, columns[quote.day]], quote)

    def renamed(self, old: str, new: str, day: int) -> "Prices":
        """A copy in which the prices before `day` belong to `new`."""
        before = sum(one < day for one in calendar().ending_with(self.day, DAYS))
        prices = Prices(self.day, self.symbols, self.candles.copy())
        if old in self.symbols and self.candles[self.symbols.index(old), :before, CLOSE].any():
            source, target = prices._rows([old, new])
            prices.candles[target, :before] = prices.candles[source, :before]
            prices.candles[source, :before] = 0
        return prices

    def features(self, window: int) -> Features:
        return Features(*_features(self.candles, window))

    def _rows(self, symbols: list[str]) -> list[int]:
        """The symbols' rows, added where they are new."""
        if new := sorted(set(symbols).difference(self.symbols)):
            self.candles = np.insert(
                self.candles, np.searchsorted(np.array(self.symbols, str), new), 0, axis=0
            )
            self.symbols = sorted(self.symbols + new)
        rows = {symbol: row for row, symbol in enumerate(self.symbols)}
        return [rows[symbol] for symbol in symbols]


@njit(cache=True, nogil=True)
def _features(candles: np.ndarray, window: int) -> tuple[np.ndarray, ...]:
    """A day with no bar repeats the last close."""
    stocks, first_wanted = len(candles), DAYS - window
    values = np.zeros((stocks, window, FEATURES), np.float32)
    usable, traded = np.zeros((stocks, window), np.bool_), np.zeros((stocks, window), np.bool_)
    jumped, adjusted = np.zeros((stocks, window), np.bool_), np.zeros(stocks, np.bool_)
    price, price_time = np.zeros(stocks), np.zeros(stocks, np.int64)
    levels, bars = np.zeros(DAYS), np.zeros(DAYS + 1, np.int64)  # adjusted closes; bars before each day
    for stock in range(stocks):
        moves, last, level, odd_cents = daily_moves(candles[stock]), -1, 0.0, 0
        for day in range(DAYS):
            candle, ratio = candles[stock, day], moves[day]
            close = candle[CLOSE]
            if close:
                if not 1 / JUMP < ratio < JUMP:
                    since = day - first_wanted
                    jumped[stock, max(since, 0) : max(since + _LONGEST_MEAN, 0)] = True
                odd_cents += (
                    day >= DAYS - _CENTS_DAYS and close > 1 and abs(close * 100 - round(close * 100)) > 0.02
                )
                last, level = day, (level or 1.0) * ratio
            levels[day], bars[day + 1] = level, bars[day] + (close > 0)
            if day < first_wanted:
                continue
            traded[stock, day - first_wanted] = close > 0
            start = day + 1 - _LONGEST_MEAN
            if not levels[start] or bars[day + 1] - bars[start] < _LONGEST_MEAN - _MOST_MISSING:
                continue
            usable[stock, day - first_wanted] = True
            x = values[stock, day - first_wanted]
            if close:
                x[0], x[1], x[2] = candle[OPEN] / close - 1, candle[HIGH] / close - 1, candle[LOW] / close - 1
            x[3] = x[ADJUSTED_RETURN] = ratio - 1  # the paper's n_close would show a dividend as a fall
            total = 0.0
            for count in range(1, _LONGEST_MEAN + 1):
                total += levels[day + 1 - count]
                if count % 5 == 0:
                    x[4 + count // 5] = min(total / count / level - 1, 1e6)
        if last >= 0:
            price[stock], price_time[stock] = candles[stock, last, CLOSE], candles[stock, last, TIME]
            adjusted[stock] = odd_cents >= max(0.3 * (bars[DAYS] - bars[DAYS - _CENTS_DAYS]), 1)
    return values, usable, traded, jumped, price, price_time, adjusted
