"""What the crowd has said on one open day. A symbol's number is its row in `counts` and `newest`."""

import numpy as np
from msgspec import Struct, field

from tickertide.operators.batch import VOICE
from tickertide.operators.market.crowd.traffic import Traffic
from tickertide.operators.market.sample import Sample
from tickertide.operators.trading_days import NO_TIME

# Past these, a day's statistics come from a uniform sample of its mentions. Its counts stay exact.
MENTIONS_A_STOCK, MENTIONS_A_DAY = 16_384, 1 << 20


def _by_stock(dtype: np.dtype) -> Sample:
    return Sample(MENTIONS_A_STOCK, MENTIONS_A_DAY, np.zeros(0, dtype))


class CrowdDay(Struct):
    counts: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.int64))  # tweets, news
    newest: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    voices: Sample = field(default_factory=lambda: _by_stock(VOICE))
    authors: Sample = field(default_factory=lambda: _by_stock(np.dtype(np.bool_)))
    traffic: Traffic = field(default_factory=Traffic)  # across stocks

    def make_room(self, symbols: int) -> None:
        if symbols > len(self.newest):
            more = symbols + 64 - len(self.newest)
            self.counts = np.concatenate([self.counts, np.zeros((more, 2), np.int64)])
            self.newest = np.concatenate([self.newest, np.full(more, NO_TIME)])

    def add(self, symbols: np.ndarray, ranks: np.ndarray, voices: np.ndarray) -> None:
        np.add.at(self.counts, (symbols, voices["is_news"].view(np.int8)), 1)
        np.maximum.at(self.newest, symbols, voices["time"])
        self.voices.add(symbols, ranks, voices)
        signed = voices["is_signed"]
        self.authors.add(symbols[signed], voices["author"][signed], signed[signed])

    def merge(self, old: int, new: int, flip: int) -> None:
        """`flip` turns the rank of a mention of `old` into that of `new`, so a post that names both counts once."""
        twice = self.voices.move(np.array([old]), new - old, flip)
        self.authors.move(np.array([old]), new - old)
        self.counts[new] += self.counts[old] - np.bincount(twice["is_news"], minlength=2)
        self.newest[new] = self.newest[[old, new]].max()
        self.counts[old], self.newest[old] = 0, NO_TIME
