"""The day's few posts worth reading: their quality, a bounded pool of candidates, and the picks."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from tickertide.models.opinions import GROUPS
from tickertide.models.tagger.tagger import VECTOR_SIZE
from tickertide.operators.annotate.fingerprints import KEYS
from tickertide.operators.market.crowd.repeat_weights import count_copies, group_ends
from tickertide.operators.market.opinions.dpp import select, select_in_each
from tickertide.operators.market.sample import Sample
from tickertide.records import Mention

A_STOCK, FOR_THE_MARKET = 3, 10
QUOTED_CHARACTERS = 1000
MARKET = -1

_CLEAREST_NEUTRAL = 0.3  # of positive minus negative
_FEWEST_WORDS = 5
_MOST_STOCKS = 3
_MARKET_POOL = 256
# A stock's pool has a place for each group and each eighth of the authors, and the best post holds it.
# So one account can take only an eighth of the places, and one text only its group's.
_AUTHOR_LOTS = 8
_PLACES = GROUPS * _AUTHOR_LOTS
_REASON = re.compile(
    r"\b(?:because|due to|after|since|despite|amid|thanks to|so that|given|driven|earnings|eps|revenues?|sales|"
    r"guidance|outlook|forecasts?|margins?|profits?|growth|demand|valuation|cash|debt|dividends?|buybacks?|"
    r"upgraded?|downgraded?|approval|lawsuit|merger|deal|support|resistance|breakout|volume|oversold|overbought)\b"
)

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


def qualities(
    voices: np.ndarray, words: np.ndarray, mentions: Sequence[Mention], texts: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Which mentions are opinions, and their quality from 0 to 1: a clear stance, a reason and numbers."""
    stance = np.abs(voices["sentiment"])
    chosen = np.flatnonzero(
        (stance > _CLEAREST_NEUTRAL) & (words >= _FEWEST_WORDS) & (voices["share"] * _MOST_STOCKS > 0.99)
    )
    reasons = np.array(
        [len(_REASON.findall(texts[at][:QUOTED_CHARACTERS].lower())) for at in chosen.tolist()]
    )
    numbers = np.array([len(mentions[at].numerals) for at in chosen.tolist()])
    substance = (
        0.25
        + 0.35 * np.minimum(reasons / 2, 1)
        + 0.2 * np.minimum(numbers / 2, 1)
        + 0.2 * np.minimum(words[chosen] / 20, 1)
    )
    second_hand = (voices["is_retweet"] | voices["is_news"])[chosen]
    return chosen, stance[chosen] * substance * np.sqrt(voices["share"][chosen]) * np.where(
        second_hand, 0.6, 1
    )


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


def not_yet_shown(picks: Picks, pool: Sample, shown: dict[int, list[str]]) -> Picks:
    """Those `picks` that differ from the `shown` post ids, which are brought up to date."""
    for symbol, chosen in picks:
        posts = [pool.texts[pick.place][0] for pick in chosen]
        if shown.get(symbol) != posts:
            shown[symbol] = posts
            yield symbol, chosen
