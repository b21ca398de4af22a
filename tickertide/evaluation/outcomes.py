"""What prices did next: daily bars, adjusted by the engine's own rules for splits and dividends."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby

import numpy as np

from tickertide.errors import InputError
from tickertide.operators.decoding import Quote, decode
from tickertide.operators.market.direction.candles import CLOSE, DIVIDEND, OPEN, SPLIT, Candles
from tickertide.operators.market.direction.prices import JUMP, move
from tickertide.operators.trading_days import calendar, to_date
from tickertide.streams.files.history import History

log = logging.getLogger(__name__)

RISE, FALL = 0.0055, -0.005  # the paper labels only the moves past these


def is_large(moves: np.ndarray) -> np.ndarray:
    return (moves >= RISE) | (moves <= FALL)


@dataclass(frozen=True)
class Outcomes:
    """`prices` [days, stocks, 4] are open, high, low and close on one scale a stock, or NaN with no bar."""

    days: np.ndarray
    stocks: dict[str, int]
    prices: np.ndarray

    def starting(self, days: np.ndarray, symbols: np.ndarray, count: int, offset: int = 0) -> np.ndarray:
        """Each stock's prices [N, count, 4] on the trading days that start `offset` after its day."""
        rows = np.searchsorted(self.days, days)[:, None] + offset + np.arange(count)
        columns = np.array([self.stocks.get(symbol, -1) for symbol in symbols.tolist()], np.int64)
        covered = (columns >= 0) & np.isin(days, self.days)
        known = covered[:, None] & (rows >= 0) & (rows < len(self.days))
        prices = self.prices[rows.clip(0, len(self.days) - 1), columns[:, None]]
        return np.where(known[..., None], prices, np.nan)

    def moves(self, days: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        """The return from the close before each day to its own."""
        before, close = self.starting(days, symbols, 2, -1)[..., CLOSE].T
        return close / before - 1

    def held(self, days: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        """The return from each day's open to the stock's next open, or to its close if it has no more bars."""
        prices = self.starting(days, symbols, 2)
        exits = prices[:, 1, OPEN].copy()
        for row in np.flatnonzero(np.isnan(exits) & ~np.isnan(prices[:, 0, OPEN])):
            later = self.prices[self.days > days[row], self.stocks[symbols[row]], OPEN]
            exits[row] = next(iter(later[~np.isnan(later)]), prices[row, 0, CLOSE])
        return exits / prices[:, 0, OPEN] - 1


def read_outcomes(history: History, first: int) -> Outcomes:
    """From the trading day `first` on."""
    stocks: dict[str, int] = {}
    pasts: dict[str, _Past] = {}
    found: dict[int, tuple[list[int], np.ndarray]] = {}
    jumps = []
    for day, candles in _daily(history, first):
        for old, quote in candles.renames.items():
            if quote.renamed and old in pasts:  # both symbols now stand for one column
                pasts[quote.renamed] = pasts.pop(old)
                stocks[quote.renamed] = pasts[quote.renamed].column
        columns, rows = [], []
        for symbol, values in candles.by_symbol.items():
            if symbol in candles.renames:
                continue
            if symbol not in pasts:
                pasts[symbol] = _Past(stocks.setdefault(symbol, len(stocks)))
            past, candle = pasts[symbol], np.array(values)
            if not 1 / JUMP < past.advance(candle) < JUMP:
                jumps.append(f"{symbol} on {to_date(day)}")
            if candle[CLOSE]:
                columns.append(past.column)
                rows.append(candle[OPEN : CLOSE + 1] * past.level / candle[CLOSE])
        if rows:
            found[day] = columns, np.array(rows)
    if not found:
        raise InputError(f"there are no --bars from {to_date(first)} on to score against")
    if jumps:
        log.warning("%d split-sized moves have no action and count as real, first %s", len(jumps), jumps[0])
    days = [min(found)]
    while days[-1] < max(found):
        days.append(calendar().after(days[-1]))
    prices = np.full((len(days), len(stocks), 4), np.nan)
    for row, day in enumerate(days):
        if day in found:
            prices[row, found[day][0]] = found[day][1]
    return Outcomes(np.array(days), stocks, prices)


@dataclass
class _Past:
    """A stock's last bar, its adjusted close, and the actions since."""

    column: int
    candle: np.ndarray | None = None
    level: float = 1.0
    split: float = 1.0
    dividend: float = 0.0

    def advance(self, candle: np.ndarray) -> float:
        """Returns the adjusted close's ratio to the last one."""
        self.split *= candle[SPLIT] or 1.0
        self.dividend += candle[DIVIDEND]
        if not candle[CLOSE]:
            return 1.0
        ratio = 1.0 if self.candle is None else move(self.candle, candle, self.split, self.dividend)
        self.candle, self.level, self.split, self.dividend = candle, self.level * ratio, 1.0, 0.0
        return ratio


def _daily(history: History, first: int) -> Iterator[tuple[int, Candles]]:
    bars = (one for one in chain.from_iterable(history.chunks(8192)) if one.source == "bars")
    for day, records in groupby(bars, lambda record: record.day):
        if day >= first:
            candles = Candles()
            for record in records:
                quote = decode("bars", record.value, calendar().close(day))
                assert isinstance(quote, Quote)
                candles.add(quote)
            yield day, candles
