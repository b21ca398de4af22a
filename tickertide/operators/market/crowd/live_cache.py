"""Lets a busy stock's figures serve several live signals, since summing them takes a pass over its day."""

from dataclasses import dataclass

import numpy as np

from tickertide.records import Levels

PATIENCE = 128  # the figures may lack one post in this many
SECONDS = 1.0  # for this long


@dataclass
class Cached:
    figures: np.void
    levels: Levels | None
    posts: int
    at: float
    is_behind: bool = False


class LiveCache:
    """Of one open day. `clock` is in seconds."""

    def __init__(self) -> None:
        self._stocks: dict[str, Cached] = {}

    def overdue(self, clock: float) -> list[str]:
        """The stocks that are owed a signal with all their posts in it."""
        return [symbol for symbol, its in self._stocks.items() if its.is_behind and clock >= its.at + SECONDS]

    def take(self, symbol: str, posts: int, clock: float) -> Cached | None:
        its = self._stocks.get(symbol)
        if not its or clock >= its.at + SECONDS or posts - its.posts > its.posts // PATIENCE:
            return None
        its.is_behind = True
        return its

    def keep(self, symbol: str, figures: np.void, levels: Levels | None, posts: int, clock: float) -> None:
        if posts >= PATIENCE:
            self._stocks[symbol] = Cached(figures.copy(), levels, posts, clock)
