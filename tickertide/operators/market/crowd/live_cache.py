"""Lets a busy stock's crowd fields serve several live signals, since summing them takes a pass over its day."""

from dataclasses import dataclass

import numpy as np

from tickertide.operators.market.day import Day
from tickertide.records import Signal

PATIENCE = 128  # the fields may lack one post in this many
SECONDS = 1.0  # for this long
_FIELDS = ("authors", *Signal.__struct_fields__[Signal.__struct_fields__.index("sentiment") :])


@dataclass
class _Sum:
    signal: Signal
    at: float
    is_behind: bool = False


class RecentSums:
    """Of one open day. `clock` is in seconds."""

    def __init__(self) -> None:
        self._sums: dict[str, _Sum] = {}

    def overdue(self, clock: float) -> list[str]:
        """The stocks that are owed a signal with all their posts in it."""
        return [symbol for symbol, its in self._sums.items() if its.is_behind and clock >= its.at + SECONDS]

    def still_good(self, day: Day, symbols: list[str], clock: float) -> np.ndarray:
        good = np.zeros(len(symbols), bool)
        for place, symbol in enumerate(symbols):
            if (its := self._sums.get(symbol)) and clock < its.at + SECONDS:
                summed = its.signal.posts + its.signal.news
                good[place] = day.counts[day.symbols[symbol]].sum() - summed <= summed // PATIENCE
        return good

    def complete(self, signals: list[Signal], good: np.ndarray, clock: float) -> None:
        """Fill in the fields of the signals that were `still_good`, and remember those of the others."""
        for signal, is_good in zip(signals, good.tolist(), strict=True):
            if is_good:
                its = self._sums[signal.symbol]
                its.is_behind = True
                for field in _FIELDS:
                    setattr(signal, field, getattr(its.signal, field))
            elif signal.posts + signal.news >= PATIENCE:
                self._sums[signal.symbol] = _Sum(signal, clock)
