"""The part of SLOT's work that is done once a day: the stocks' embeddings and the window's closed days."""

import numpy as np
from msgspec import Struct

from tickertide.kernels.arrays import to_device
from tickertide.operators.loaded_models import Models
from tickertide.operators.market.direction.prices import Features, Prices
from tickertide.operators.market.direction.queries import Queries
from tickertide.operators.market.direction.stock_vectors import StockVectors
from tickertide.operators.trading_days import calendar

PEERS = 3


class Trends(Struct):
    symbols: list[str]
    local: np.ndarray  # [symbols, 11]
    overall: np.ndarray  # [11]


class Frame:
    """What stays fixed for an open day until a stock is added or a past price changes."""

    def __init__(
        self,
        models: Models,
        learned: StockVectors,
        trends: dict[int, Trends],
        prices: Prices,
        features: Features,
    ) -> None:
        self.symbols = prices.symbols
        self.rows = {symbol: row for row, symbol in enumerate(prices.symbols)}
        vectors, self.embeddings = learned.of(prices.symbols, models.embedder)
        self.vectors = to_device(vectors, models.device)
        self.queries = Queries(self.vectors, models.device)

        values = features.values[:, :-1]
        present = (features.usable & features.traded & ~features.jumped)[:, :-1]
        # Days whose prices came late have no trends. They get a tweetless day's: the mean of all stocks.
        counts = np.maximum(present.sum(0), 1).astype(np.float32)
        overall = (values * present[..., None]).sum(0) / counts[:, None]
        local = np.empty_like(values)
        for column, day in enumerate(calendar().ending_with(prices.day, values.shape[1] + 1)[:-1]):
            known = trends.get(day)
            local[:, column] = overall[column] = known.overall if known else overall[column]
            if known:
                rows = np.array([self.rows.get(symbol, -1) for symbol in known.symbols])
                local[rows[rows >= 0], column] = known.local[rows >= 0]
        self.past = np.concatenate([values, np.broadcast_to(overall, values.shape), local], 2)
        self.memory = models.predictor.remember(to_device(self.past, models.device))

    def peers(self, row: int, nearest: list[int]) -> tuple[str, ...]:
        """A stock with no embedding of its own is like no other."""
        kinds = self.embeddings
        others = [self.symbols[one] for one in nearest if one >= 0 and one != row and kinds[one] != "average"]
        return () if kinds[row] == "average" else tuple(others[:PEERS])
