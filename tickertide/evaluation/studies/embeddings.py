"""What SLOT's embeddings have learned: naming the masked stock, nearest stocks, and where attention goes."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from tickertide.evaluation import plots
from tickertide.evaluation.forecasts import Scored
from tickertide.evaluation.tables import Table
from tickertide.models.slot.embedder import Embedder
from tickertide.operators.market.direction.direction import DirectionState
from tickertide.operators.market.market import Closed
from tickertide.training.slot.masked_tweets import MaskedTweets, rank_answers

_LISTED, _MAPPED, _NEAREST = 15, 150, 3


class Attention:
    """Watches a replay: the attention on the test days, and the embeddings as they stood just before those."""

    def __init__(self, state: DirectionState, embedder: Embedder, first: int, last: int) -> None:
        self.embedder = embedder
        self.shares: dict[int, dict[str, float]] = {}
        self.symbols: list[str] = []
        self.vectors = embedder.stocks[:0]
        self._state, self._first, self._last = state, first, last

    def watch(self, closed_days: Iterator[Closed]) -> Iterator[Closed]:
        for closed in closed_days:
            if closed.day < self._first:
                vectors, kinds = self._state.vectors.of(closed.windows.symbols, self.embedder)
                own = np.array(kinds) != "average"
                self.symbols = [one for one, has in zip(closed.windows.symbols, own, strict=True) if has]
                self.vectors = vectors[own]
            elif closed.day <= self._last:
                shares = Counter({one.symbol: one.attention for one in closed.signals if one.attention})
                self.shares[closed.day] = dict(shares.most_common(_MAPPED))
            yield closed


def study_embeddings(
    attention: Attention, tweets: MaskedTweets, scored: Scored
) -> tuple[list[Table], list[Callable[[], plots.Plot]]]:
    """Nothing if too few stocks have an embedding of their own."""
    symbols, vectors, mentions = np.array(attention.symbols), attention.vectors, tweets.mentions()
    if len(symbols) <= _NEAREST:
        return [], []
    trained = np.isin(symbols, attention.embedder.symbols)
    order = np.argsort([-mentions[symbol] for symbol in attention.symbols], kind="stable")
    mapped, days = order[:_MAPPED], sorted(attention.shares)
    drawn: Counter[str] = Counter()
    for shares in attention.shares.values():
        drawn.update(shares)
    leaders = [symbol for symbol, _ in drawn.most_common(_LISTED)]
    heat = np.array([[attention.shares[day].get(symbol, 0) for day in days] for symbol in leaders])
    return [
        _masked_table(attention, tweets, trained, scored),
        _nearest_table(symbols, vectors, order[:_LISTED]),
    ], [
        partial(plots.embedding_map, symbols[mapped].tolist(), vectors[mapped], trained[mapped]),
        partial(plots.attention_over_time, np.array(days), leaders, heat),
    ]


def _masked_table(attention: Attention, tweets: MaskedTweets, trained: np.ndarray, scored: Scored) -> Table:
    symbols = np.array(attention.symbols)
    answers, ahead = rank_answers(tweets, attention.embedder, attention.symbols, attention.vectors)
    rows = []
    for name, stocks in (("Trained on", trained), ("Never trained on", ~trained)):
        if (mine := stocks[answers]).any():
            shares = (
                (ahead[mine] == 0).mean(),
                (ahead[mine] < 5).mean(),
                np.bincount(answers[mine]).max() / mine.sum(),
            )
            accuracy = scored.where(np.isin(scored.forecasts.symbols, symbols[stocks])).large().accuracy()
            counts = f"{stocks.sum():,}", f"{mine.sum():,}"
            rows.append(
                [name, *counts, *(f"{100 * one:.1f}" for one in shares), accuracy.written(".1f", 100)]
            )
    return Table(
        "Naming the masked stock",
        f"Each mention in the test period's distinct tweets, among {len(symbols):,} stocks. "
        "Commonest is the share of the row's most named stock.",
        ["Stocks", "Count", "Mentions", "Top-1, %", "Top-5, %", "Commonest, %", "Direction ACC, %"],
        rows,
    )


def _nearest_table(symbols: np.ndarray, vectors: np.ndarray, queries: np.ndarray) -> Table:
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = units[queries] @ units.T
    cosines[np.arange(len(queries)), queries] = -np.inf
    nearest = np.argsort(-cosines, axis=1)[:, :_NEAREST]
    return Table(
        "Nearest stocks",
        "By the cosine of their embeddings, for the most named stocks.",
        ["Stock", "First", "Second", "Third"],
        symbols[np.column_stack([queries, nearest])].tolist(),
    )
