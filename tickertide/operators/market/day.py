"""One open trading day. Nothing in it depends on the order in which its posts arrived."""

import numpy as np
from msgspec import Struct, field

from tickertide.operators.batch import VOICE, Batch
from tickertide.operators.decoding import Quote
from tickertide.operators.market.crowd.traffic import Traffic
from tickertide.operators.market.direction.candles import Candles
from tickertide.operators.market.opinions import pool as opinions
from tickertide.operators.market.sample import Sample
from tickertide.operators.market.seen_ids import SeenIds
from tickertide.operators.trading_days import NO_TIME

# Past these, a day's statistics come from a uniform sample of its mentions. Its counts stay exact.
MENTIONS_A_STOCK, MENTIONS_A_DAY, EMBEDDINGS_A_DAY = 16_384, 1 << 20, 16_384


def _by_stock(dtype: np.dtype) -> Sample:
    return Sample(MENTIONS_A_STOCK, MENTIONS_A_DAY, np.zeros(0, dtype))


class Day(Struct):
    """A symbol's number is its place in `symbols`, and its row in `counts` and `newest`."""

    day: int
    tweets: Sample  # embeddings, for SLOT
    time: int = NO_TIME  # of its newest record
    is_live: bool = False
    symbols: dict[str, int] = {}
    changed: set[int] = set()  # the symbols that have had no live signal since their last record
    unreviewed: set[int] = set()  # those whose live opinions may be out of date
    shown: dict[int, list[str]] = {}  # the posts last published as live opinions; -1 is the market
    counts: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.int64))  # tweets, news
    newest: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    ids: SeenIds = field(default_factory=SeenIds)
    traffic: Traffic = field(default_factory=Traffic)
    voices: Sample = field(default_factory=lambda: _by_stock(VOICE))
    authors: Sample = field(default_factory=lambda: _by_stock(np.dtype(np.bool_)))
    pool: Sample = field(default_factory=opinions.empty_pool)
    candles: Candles = field(default_factory=Candles)

    @classmethod
    def empty(cls, day: int, dimensions: int) -> "Day":
        embedded = np.dtype(
            [("symbol", np.int64), ("voice", VOICE), ("embedding", np.float32, (dimensions,))]
        )
        return cls(day, Sample(EMBEDDINGS_A_DAY, EMBEDDINGS_A_DAY, np.zeros(0, embedded)))

    def number(self, symbols: list[str]) -> list[int]:
        known = self.symbols
        numbers = [known.setdefault(symbol, len(known)) for symbol in symbols]
        if len(known) > len(self.newest):
            more = len(known) + 64 - len(self.newest)
            self.counts = np.concatenate([self.counts, np.zeros((more, 2), np.int64)])
            self.newest = np.concatenate([self.newest, np.full(more, NO_TIME)])
        self.changed.update(numbers)
        return numbers

    def add_quote(self, quote: Quote) -> bool:
        """Returns whether it replaced a bar."""
        if quote.prices:
            self.number([quote.symbol])
            self.time = max(self.time, quote.time)
        return self.candles.add(quote)

    def add_posts(
        self, batch: Batch, rows: np.ndarray, mentions: np.ndarray, embedding_rows: np.ndarray
    ) -> None:
        """`rows` and `mentions` index the batch's new posts of this day, and their mentions."""
        times = batch.rows["time"][rows]
        self.time = max(self.time, int(times.max()))
        self.traffic.add(self.day, batch.rows["source"][rows], times)
        if not len(mentions):
            return
        symbols = np.array(self.number([batch.symbols[index] for index in mentions.tolist()]))
        table = batch.mentions.take(mentions)
        ranks, voices = table["rank"], table["voice"]
        np.add.at(self.counts, (symbols, voices["is_news"].view(np.int8)), 1)
        np.maximum.at(self.newest, symbols, voices["time"])
        self.voices.add(symbols, ranks, voices)
        signed = voices["is_signed"]
        self.authors.add(symbols[signed], voices["author"][signed], signed[signed])

        if len(tweets := np.flatnonzero(~voices["is_news"])):
            embedded = np.empty(len(tweets), self.tweets.rows.dtype)
            embedded["symbol"], embedded["voice"] = symbols[tweets], voices.take(tweets)
            embedded["embedding"] = batch.embeddings[embedding_rows[mentions[tweets]]]
            self.tweets.add(np.zeros(len(tweets), np.int64), ranks[tweets], embedded)

        places = np.full(len(batch.mentions), -1)
        places[mentions] = np.arange(len(mentions))
        if len(offered := np.flatnonzero(places[batch.candidates["mention"]] >= 0)):
            mine = places[batch.candidates["mention"][offered]]
            rows = opinions.pooled(batch.candidates.take(offered), voices.take(mine))
            opinions.offer(
                self.pool, symbols[mine], ranks[mine], rows, [batch.texts[at] for at in offered.tolist()]
            )
