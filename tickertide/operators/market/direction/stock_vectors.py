"""Each priced stock's embedding: the trained one, or one made from the stock's own masked mentions."""

import numpy as np
from msgspec import Struct

from tickertide.kernels.cache import njit
from tickertide.models.slot.embedder import Embedder
from tickertide.records import Embedding

_PRIOR_MENTIONS = 3.0  # with this many, a stock is halfway from the average embedding to its own
_EVERYONE = ""


class StockVectors(Struct):
    """`sums` hold the weighted sum of a stock's mentions' embeddings, then the weight. They change at a close."""

    sums: dict[str, np.ndarray] = {}
    former: dict[str, str] = {}  # a renamed stock's first symbol

    def renamed(self, old: str, new: str) -> "StockVectors":
        moved = {new: self.sums[old]} if old in self.sums else {}
        return StockVectors(self.sums | moved, self.former | {new: self.former.get(old, old)})

    def of(self, symbols: list[str], embedder: Embedder) -> tuple[np.ndarray, list[Embedding]]:
        """The embeddings [S, d], and where each comes from."""
        trained = {symbol: row for row, symbol in enumerate(embedder.symbols)}
        trained = {new: trained[old] for new, old in self.former.items() if old in trained} | trained
        rows = np.array([trained.get(symbol, -1) for symbol in symbols], np.int64)
        average = embedder.stocks.mean(0)
        vectors = np.where(rows[:, None] >= 0, embedder.stocks[rows], average)
        kinds: list[Embedding] = [
            "trained" if one in trained else "mentions" if one in self.sums else "average" for one in symbols
        ]
        if learned := [index for index, kind in enumerate(kinds) if kind == "mentions"]:
            sums = np.stack([self.sums[symbols[index]] for index in learned])
            vectors[learned] += _offsets(sums, self.sums[_EVERYONE], embedder.stocks - average)
        return vectors, kinds

    def learn(self, unseen: set[str], symbols: list[str], tweets: np.ndarray, weights: np.ndarray) -> None:
        """Add a day's `tweets`, which number their `symbols`, for the `unseen` stocks; forget the others."""
        self.sums = {one: sums for one, sums in self.sums.items() if one in unseen or one == _EVERYONE}
        self.former = {new: old for new, old in self.former.items() if new in unseen}
        if not len(tweets):
            return
        sums = _sums(tweets, weights, len(symbols))
        self.sums[_EVERYONE] = self.sums.get(_EVERYONE, 0) + sums.sum(0)
        for symbol, its_sums in zip(symbols, sums, strict=True):
            if symbol in unseen and its_sums[-1]:
                self.sums[symbol] = self.sums.get(symbol, 0) + its_sums


@njit(cache=True, nogil=True)
def _sums(tweets: np.ndarray, weights: np.ndarray, symbols: int) -> np.ndarray:
    sums = np.zeros((symbols, len(tweets[0]["embedding"]) + 1))
    for row, weight in enumerate(weights):
        total, embedding = sums[tweets[row]["symbol"]], tweets[row]["embedding"]
        for axis in range(len(embedding)):
            total[axis] += weight * embedding[axis]
        total[-1] += weight
    return sums


def _offsets(sums: np.ndarray, everyone: np.ndarray, trained: np.ndarray) -> np.ndarray:
    """Unseen stocks' offsets from the average embedding, scaled like the `trained` [S, d] offsets.

    Along the usual tweet, an embedding says how often its stock is named; across it, what sets the stock apart.
    """
    weight, usual = sums[:, -1:], everyone[:-1] / everyone[-1]
    own = sums[:, :-1] / weight - usual
    own *= np.linalg.norm(trained, axis=1).mean() / np.maximum(
        np.linalg.norm(own, axis=1, keepdims=True), 0.01
    )
    logits = trained @ usual
    fame = (np.logaddexp.reduce(logits) + np.log(weight / everyone[-1])).clip(logits.min(), logits.max())
    own += (fame - own @ usual[:, None]) * usual / max(usual @ usual, 1e-4)
    return own * weight / (weight + _PRIOR_MENTIONS)
