"""What prices did next: daily bars, adjusted by the engine's own rules for splits and dividends."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby

import numpy as np

from tickertide.errors import InputError
from tickertide.operators.decoding import Quote, decode
from tickertide.operators.market.direction.adjustment import JUMP, daily_moves
from tickertide.operators.market.direction.candles import CLOSE, COLUMNS, OPEN, Candles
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
    found: dict[int, tuple[list[int], np.ndarray]] = {}
    for day, today in _daily(history, first):
        for old, quote in today.renames.items():
            if quote.renamed and old in stocks:  # both symbols now stand for one column
                stocks[quote.renamed] = stocks[old]
        if named := {one: candle for one, candle in today.by_symbol.items() if one not in today.renames}:
            found[day] = [stocks.setdefault(one, len(stocks)) for one in named], np.array([*named.values()])
    traded = [day for day, (_, rows) in found.items() if rows[:, CLOSE].any()]
    if not traded:
        raise InputError(f"there are no --bars from {to_date(first)} on to score against")
    days = [min(traded)]
    while days[-1] < max(traded):
        days.append(calendar().after(days[-1]))
    candles = np.zeros((len(stocks), len(days), COLUMNS))
    for place, day in enumerate(days):
        if day in found:
            columns, rows = found.pop(day)
            candles[columns, place] = rows
    moves = np.array([daily_moves(one) for one in candles])
    if len(jumps := np.argwhere((moves.T <= 1 / JUMP) | (moves.T >= JUMP))):
        place, column = jumps[0]
        earliest = f"{next(one for one in stocks if stocks[one] == column)} on {to_date(days[place])}"
        log.warning("%d split-sized moves have no action and count as real, first %s", len(jumps), earliest)
    closes = np.where(candles[..., CLOSE] > 0, candles[..., CLOSE], np.nan)
    prices = candles[..., OPEN : CLOSE + 1] * moves.cumprod(1)[..., None] / closes[..., None]
    return Outcomes(np.array(days), stocks, prices.swapaxes(0, 1))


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
