"""Each stock's recent daily prices, and SLOT's 11 features of them (the paper's Table II)."""

from itertools import compress
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from tickertide.kernels.cache import njit
from tickertide.models.slot.predictor import FEATURES, LONGEST_WINDOW
from tickertide.operators.decoding import Quote
from tickertide.operators.market.direction.adjustment import JUMP, daily_moves
from tickertide.operators.market.direction.bad_ticks import mend
from tickertide.operators.market.direction.candles import (
    CLOSE,
    COLUMNS,
    DIVIDEND,
    HIGH,
    LOW,
    OPEN,
    SPLIT,
    TIME,
    Candles,
    upsert,
)
from tickertide.operators.market.direction.us_stocks import is_us_stock
from tickertide.operators.trading_days import NO_DAY, calendar

ADJUSTED_RETURN = 4  # the feature n_adj_close
_LONGEST_MEAN = 30
_MOST_MISSING = 10  # of those 30 days
DAYS = LONGEST_WINDOW + _LONGEST_MEAN - 1 + _MOST_MISSING
_CENTS_DAYS = 10


class Features(NamedTuple):
    """S stocks on the last of W trading days."""

    values: np.ndarray  # [S, 11]
    for_trends: np.ndarray  # [S, 11]: the same, with bad ticks mended
    usable: np.ndarray  # [S, W]: there was enough history
    traded: np.ndarray  # [S, W]: there was a bar
    jumped: np.ndarray  # [S]: the features hold a split-sized move that no action explains
    suspect: np.ndarray  # [S]: today's bar is out of line, or an earlier one is far out


class LastPrices(NamedTuple):
    """Of S stocks. A price that is older than the longest halt that the features bear is none."""

    price: np.ndarray  # the last close, or 0
    time: np.ndarray
    adjusted: np.ndarray  # the closes are not whole cents, so they are not the prices as traded
    split: np.ndarray  # new shares for each old one, by the splits of the last day or since that price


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
        """A copy in which the prices before `day` belong to `new`, which keeps its own where `old` has none."""
        before = sum(one < day for one in calendar().ending_with(self.day, DAYS))
        prices = Prices(self.day, self.symbols, self.candles.copy())
        if old in self.symbols and self.candles[self.symbols.index(old), :before, CLOSE].any():
            source, target = prices._rows([old, new])
            moved, kept = prices.candles[source, :before], prices.candles[target, :before]
            told = np.repeat(moved[:, [CLOSE]] > 0, COLUMNS, axis=1)
            told[:, [SPLIT, DIVIDEND]] = moved[:, [SPLIT, DIVIDEND]] > 0
            kept[told], moved[:] = moved[told], 0
        return prices

    def features(self, window: int) -> Features:
        bars, actions = self._bars()
        values, usable, jumped = _table(bars, window, 1)
        suspect = mend(bars, actions, window)
        return Features(
            values=values[:, 0],
            for_trends=_table(bars, window, 1)[0][:, 0],
            usable=usable,
            traded=self.candles[:, -window:, CLOSE] > 0,
            jumped=jumped,
            suspect=suspect,
        )

    def past(self, window: int) -> np.ndarray:
        """The features [S, window - 1, 11] of the window's days before the last."""
        return _table(self._bars()[0], window, window)[0][:, :-1]

    def past_means(self, window: int) -> np.ndarray:
        """The same days' mean [window - 1, 11] over the stocks that traded, with bad ticks mended."""
        bars, actions = self._bars()
        bars[:, -1] = 0  # so that it stays the same, however much of the last day has arrived
        mend(bars, actions, window)
        values, usable, _ = _table(bars, window, window)
        present = (usable & (bars[:, -window:, CLOSE] > 0))[..., None]
        return ((values * present).sum(0) / np.maximum(present.sum(0), 1).astype(np.float32))[:-1]

    def last(self) -> LastPrices:
        return LastPrices(*_last_prices(self.candles))

    def _bars(self) -> tuple[np.ndarray, np.ndarray]:
        bars, actions = _relative(self.candles)
        bars[[not is_us_stock(symbol) for symbol in self.symbols]] = 0
        return bars, actions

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
def _relative(candles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each bar's prices over the close before [S, DAYS, 4], adjusted, and the factor that adjusting put in."""
    bars, actions = np.zeros((len(candles), DAYS, 4)), np.ones((len(candles), DAYS))
    for stock in range(len(candles)):
        moves, before = daily_moves(candles[stock]), 0.0
        for day in range(DAYS):
            close = candles[stock, day, CLOSE]
            if close:
                scale = moves[day] / close
                for column in (OPEN, HIGH, LOW):
                    bars[stock, day, column] = candles[stock, day, column] * scale
                bars[stock, day, CLOSE] = moves[day]
                if before:
                    actions[stock, day] = scale * before
                before = close
    return bars, actions


@njit(cache=True, nogil=True)
def _table(bars: np.ndarray, window: int, valued: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The last `valued` days' features, `usable` and `jumped`. A day with no bar repeats the last close."""
    stocks, first_wanted = len(bars), DAYS - window
    values = np.zeros((stocks, valued, FEATURES), np.float32)
    usable, jumped = np.zeros((stocks, window), np.bool_), np.zeros(stocks, np.bool_)
    levels, counts = np.zeros(DAYS), np.zeros(DAYS + 1, np.int64)  # adjusted closes; bars before each day
    for stock in range(stocks):
        level = 0.0
        for day in range(DAYS):
            move, start = bars[stock, day, CLOSE], day + 1 - _LONGEST_MEAN
            if move:
                level = (level or 1.0) * move
                jumped[stock] |= day + _LONGEST_MEAN > first_wanted and not 1 / JUMP < move < JUMP
            levels[day], counts[day + 1] = level, counts[day] + (move > 0)
            if day < first_wanted:
                continue
            if not levels[start] or counts[day + 1] - counts[start] < _LONGEST_MEAN - _MOST_MISSING:
                continue
            usable[stock, day - first_wanted] = True
            if day < DAYS - valued:
                continue
            x = values[stock, day + valued - DAYS]
            if move:
                for column in (OPEN, HIGH, LOW):
                    x[column] = bars[stock, day, column] / move - 1
                x[3] = x[ADJUSTED_RETURN] = move - 1  # the paper's n_close would show a dividend as a fall
            total = 0.0
            for count in range(1, _LONGEST_MEAN + 1):
                total += levels[day + 1 - count]
                if count % 5 == 0:
                    x[4 + count // 5] = min(total / count / level - 1, 1e6)
    return values, usable, jumped


@njit(cache=True, nogil=True)
def _last_prices(candles: np.ndarray) -> tuple[np.ndarray, ...]:
    stocks = len(candles)
    price, time = np.zeros(stocks), np.zeros(stocks, np.int64)
    adjusted, split = np.zeros(stocks, np.bool_), np.ones(stocks)
    for stock in range(stocks):
        bars = odd_cents = 0
        for day in range(DAYS - _MOST_MISSING - 1, DAYS):
            close = candles[stock, day, CLOSE]
            split[stock] *= candles[stock, day, SPLIT] or 1.0
            if close:
                price[stock], time[stock] = close, candles[stock, day, TIME]
                if day < DAYS - 1:
                    split[stock] = 1.0
                if day >= DAYS - _CENTS_DAYS:
                    bars += 1
                    odd_cents += close > 1 and abs(close * 100 - round(close * 100)) > 0.02
        adjusted[stock] = odd_cents >= max(0.3 * bars, 1)
    return price, time, adjusted, split
