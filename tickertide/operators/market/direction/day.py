"""What SLOT reads of one open day."""

import numpy as np
from msgspec import Struct, field

from tickertide.operators.batch import VOICE
from tickertide.operators.market.direction.candles import CLOSE, Candles
from tickertide.operators.market.sample import Sample

EMBEDDINGS_A_DAY = 16_384  # past this, the queries come from a uniform sample


class DirectionDay(Struct):
    day: int
    tweets: Sample  # across stocks
    candles: Candles = field(default_factory=Candles)

    @classmethod
    def empty(cls, day: int, dimensions: int) -> "DirectionDay":
        embedded = np.dtype(
            [("symbol", np.int64), ("voice", VOICE), ("embedding", np.float32, (dimensions,))]
        )
        return cls(day, Sample(EMBEDDINGS_A_DAY, EMBEDDINGS_A_DAY, np.zeros(0, embedded)))

    def add(self, symbols: np.ndarray, ranks: np.ndarray, voices: np.ndarray, embeddings: np.ndarray) -> None:
        embedded = np.empty(len(symbols), self.tweets.rows.dtype)
        embedded["symbol"], embedded["voice"], embedded["embedding"] = symbols, voices, embeddings
        self.tweets.add(np.zeros(len(symbols), np.int64), ranks, embedded)

    def merge(self, old: int, new: int) -> None:
        symbols = self.tweets.rows["symbol"]
        symbols[symbols == old] = new

    def has_traded(self, symbol: str) -> bool:
        return symbol in self.candles.by_symbol and self.candles.by_symbol[symbol][CLOSE] > 0
