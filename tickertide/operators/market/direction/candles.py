"""One stock-day of prices as a row of numbers, and how bars and corporate actions update it."""

from typing import Any

import numpy as np
from msgspec import Struct

from tickertide.operators.decoding import DAILY, Quote

# 0 means not known. FIRST and LAST are the minutes that OPEN and CLOSE came from, DAILY after a daily bar.
OPEN, HIGH, LOW, CLOSE, ADJUSTED, SPLIT, DIVIDEND, FIRST, LAST, TIME = range(COLUMNS := 10)
_MINUTES = 450  # the longest session in the calendar has fewer


def upsert(candle: Any, quote: Quote) -> None:
    """`candle` is a list or an array row. A daily bar overrides the minutes, before it and after it."""
    if quote.split:
        candle[SPLIT] = quote.split
    if quote.dividend:
        candle[DIVIDEND] = quote.dividend
    if quote.prices is None:
        return
    if quote.minute == DAILY or not candle[CLOSE]:
        candle[OPEN : ADJUSTED + 1] = quote.prices
        candle[FIRST] = candle[LAST] = quote.minute
        candle[TIME] = quote.time
    elif candle[FIRST] != DAILY:
        first, high, low, close, adjusted = quote.prices
        candle[HIGH], candle[LOW] = max(candle[HIGH], high), min(candle[LOW], low)
        if quote.minute <= candle[FIRST]:
            candle[OPEN], candle[FIRST] = first, quote.minute
        if quote.minute >= candle[LAST]:
            candle[CLOSE], candle[ADJUSTED] = close, adjusted
            candle[LAST], candle[TIME] = quote.minute, quote.time


class Candles(Struct):
    """An open day's prices. Each minute's high and low are kept, since a revision may take one back."""

    by_symbol: dict[str, list[float]] = {}
    minutes: dict[str, np.ndarray] = {}
    renames: dict[str, Quote] = {}  # by the old symbol
    version: int = 0

    def add(self, quote: Quote) -> bool:
        """Returns whether it replaced a bar."""
        candle = self.by_symbol.setdefault(quote.symbol, [0.0] * COLUMNS)
        revised = bool(quote.prices) and quote.minute == candle[FIRST] == DAILY
        upsert(candle, quote)
        self.version += 1
        if quote.renamed:
            self.renames[quote.symbol] = quote
        if candle[FIRST] == DAILY:
            self.minutes.pop(quote.symbol, None)
        elif quote.prices:
            if quote.symbol not in self.minutes:
                self.minutes[quote.symbol] = np.zeros((_MINUTES, 2))
            ranges = self.minutes[quote.symbol]
            revised = bool(ranges[quote.minute, 0])
            ranges[quote.minute] = quote.prices[HIGH : LOW + 1]
            if revised:
                known = ranges[ranges[:, 0] > 0]
                candle[HIGH], candle[LOW] = float(known[:, 0].max()), float(known[:, 1].min())
        return revised
