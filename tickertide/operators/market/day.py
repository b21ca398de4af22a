"""One open trading day. Nothing in it depends on the order in which its posts arrived."""

import numpy as np
from msgspec import Struct, field

from tickertide.operators.batch import Batch, symbol_hash
from tickertide.operators.decoding import Quote
from tickertide.operators.market.crowd.day import CrowdDay
from tickertide.operators.market.direction.day import DirectionDay
from tickertide.operators.market.opinions.pool import OpinionsDay, offer, pooled
from tickertide.operators.market.renames import Renames
from tickertide.operators.market.seen_ids import SeenIds
from tickertide.operators.trading_days import NO_TIME


class Day(Struct):
    """The parts know a symbol by its number, which is its place in `symbols`."""

    day: int
    direction: DirectionDay
    crowd: CrowdDay = field(default_factory=CrowdDay)
    opinions: OpinionsDay = field(default_factory=OpinionsDay)
    time: int = NO_TIME  # of its newest record
    is_live: bool = False
    symbols: dict[str, int] = {}
    changed: set[int] = set()  # the symbols that have had no live signal since their last record
    added_by: dict[int, int] = {}  # how many symbols each author has added since room grew short
    ids: SeenIds = field(default_factory=SeenIds)

    def number(self, symbols: list[str]) -> list[int]:
        known = self.symbols
        numbers = [known.setdefault(symbol, len(known)) for symbol in symbols]
        self.crowd.make_room(len(known))
        self.changed.update(numbers)
        return numbers

    def merge_renamed(self, renames: Renames) -> set[str]:
        """Count the posts so far on each old symbol for its new one. Returns those that have no bar either."""
        for old, rename in renames.by_old_symbol.items():
            if old in self.symbols and self.crowd.counts[self.symbols[old]].any():
                source, [target] = self.symbols[old], self.number([rename.new])
                self.crowd.merge(source, target, symbol_hash(old) ^ symbol_hash(rename.new))
                self.direction.merge(source, target)
                self.opinions.merge(source, target)
        return {old for old in renames.by_old_symbol if not self.direction.has_traded(old)}

    def add_quote(self, quote: Quote) -> bool:
        """Returns whether it replaced a bar."""
        if quote.prices:
            self.number([quote.symbol])
            self.time = max(self.time, quote.time)
        else:  # an action changes the signals of a stock that has some
            self.number([one for one in (quote.symbol, quote.renamed) if one in self.symbols])
        return self.direction.candles.add(quote)

    def add_posts(
        self, batch: Batch, rows: np.ndarray, mentions: np.ndarray, embedding_rows: np.ndarray
    ) -> None:
        """`rows` and `mentions` index the batch's new posts of this day, and their mentions."""
        times = batch.rows["time"][rows]
        self.time = max(self.time, int(times.max()))
        self.crowd.traffic.add(self.day, batch.rows["source"][rows], times)
        if not len(mentions):
            return
        symbols = np.array(self.number([batch.symbols[index] for index in mentions.tolist()]))
        table = batch.mentions.take(mentions)
        ranks, voices = table["rank"], table["voice"]
        self.crowd.add(symbols, ranks, voices)

        if len(tweets := np.flatnonzero(~voices["is_news"])):
            embeddings = batch.embeddings[embedding_rows[mentions[tweets]]]
            self.direction.add(symbols[tweets], ranks[tweets], voices.take(tweets), embeddings)

        places = np.full(len(batch.mentions), -1)
        places[mentions] = np.arange(len(mentions))
        if len(offered := np.flatnonzero(places[batch.candidates["mention"]] >= 0)):
            mine, texts = (
                places[batch.candidates["mention"][offered]],
                [batch.texts[at] for at in offered.tolist()],
            )
            rows = pooled(batch.candidates.take(offered), voices.take(mine))
            offer(self.opinions.pool, symbols[mine], ranks[mine], rows, texts)
