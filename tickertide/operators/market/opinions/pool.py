"""A day's bounded pool of candidates for opinions, and the picks from it."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from tickertide.models.opinions import GROUPS
from tickertide.models.tagger.tagger import VECTOR_SIZE
from tickertide.operators.batch import KEYS
from tickertide.operators.market.crowd.repeat_weights import count_copies, group_ends
from tickertide.operators.market.opinions.dpp import select, select_in_each
from tickertide.operators.market.sample import Sample

A_STOCK, FOR_THE_MARKET = 3, 10
MARKET = -1

_MARKET_POOL = 256
# A stock's pool has a place for each group and each eighth of the authors, and the best post holds it.
# So one account can take only an eighth of the places, and one text only its group's.
_AUTHOR_LOTS = 8
_PLACES = GROUPS * _AUTHOR_LOTS

POOLED = np.dtype(
    [
        ("time", np.int64),
        ("author", np.uint64),
        ("sketch", np.uint64, 4),
        ("keys", np.uint32, KEYS),
        ("vector", np.float32, VECTOR_SIZE),
        ("quality", np.float32),
        ("sentiment", np.float32),
        ("group", np.int32),
        ("is_news", np.int32),
    ]
)


class Pick(NamedTuple):
    """`symbol` indexes the day's symbols; `place` is a row of the pool."""

    symbol: int
    place: int
    quality: float


Picks = Iterator[tuple[int, list[Pick]]]


def empty_pool() -> Sample:
    return Sample(per_group=1, total=50_000, rows=np.zeros(0, POOLED))


def pooled(candidates: np.ndarray, voices: np.ndarray) -> np.ndarray:
    rows = np.empty(len(candidates), POOLED)
    for table, names in (
        (candidates, ("sketch", "vector", "quality", "group")),
        (voices, ("time", "author", "keys", "sentiment", "is_news")),
    ):
        for name in names:
            rows[name] = table[name]
    return rows


def offer(
    pool: Sample, symbols: np.ndarray, ranks: np.ndarray, rows: np.ndarray, texts: Sequence[tuple[str, str]]
) -> None:
    """The best quality takes a place; `ranks`, hashes of the mentions, break ties."""
    places = (
        symbols * _PLACES + rows["group"] * _AUTHOR_LOTS + (rows["author"] % _AUTHOR_LOTS).astype(np.int64)
    )
    shortfall = ((1 - rows["quality"]).clip(0, 1) * 4095).astype(np.uint64)
    pool.add(places, shortfall << np.uint64(52) | ranks >> np.uint64(12), rows, texts)


def picks(pool: Sample, wanted: np.ndarray) -> Picks:
    """The top opinions of each `wanted` symbol that has any, then the market's under MARKET."""
    places, index = pool.kept()
    if not len(index):
        return
    symbols, rows = places // _PLACES, pool.rows
    # Novelty: a text that others posted too is worth a little less.
    copies = count_copies(np.ascontiguousarray(rows["keys"]), group_ends(symbols))
    quality = rows["quality"] * (0.8 + 0.2 / copies)

    def chosen(among: np.ndarray) -> list[Pick]:
        return list(map(Pick, symbols[among].tolist(), among.tolist(), quality[among].tolist()))

    starts, ends = np.searchsorted(symbols, wanted), np.searchsorted(symbols, wanted, "right")
    for symbol, its_picks in groupby(
        chosen(select_in_each(rows, quality, starts, ends, A_STOCK)), attrgetter("symbol")
    ):
        yield symbol, list(its_picks)
    best = np.lexsort((pool.ranks(index), -quality))[:_MARKET_POOL]
    yield MARKET, chosen(best[select(rows.take(best), quality[best], FOR_THE_MARKET)])


class OpinionsDay(Struct):
    pool: Sample = field(default_factory=empty_pool)
    unreviewed: set[int] = set()  # the symbols whose live opinions may be out of date
    shown: dict[int, list[str]] = {}  # the posts last published as live opinions, by symbol or MARKET

    def merge(self, old: int, new: int) -> None:
        self.pool.move(old * _PLACES + np.arange(_PLACES), (new - old) * _PLACES)

    def changed_picks(self) -> Picks:
        """The picks that differ from those last shown, among the `unreviewed`."""
        wanted, self.unreviewed = np.array(sorted(self.unreviewed)), set()
        for symbol, chosen in picks(self.pool, wanted):
            posts = [self.pool.texts[pick.place][0] for pick in chosen]
            if self.shown.get(symbol) != posts:
                self.shown[symbol] = posts
                yield symbol, chosen
