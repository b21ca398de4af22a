"""What a day's posts say about each stock: sentiment, buzz, novelty and authors."""

from typing import NamedTuple

import numpy as np

from tickertide.operators.day import Day
from tickertide.operators.floods import crowding, flood_weights
from tickertide.operators.trading_days import HOUR
from tickertide.operators.traffic import EDGES, periods

HALF_LIFE = 4 * HOUR


class Crowd(NamedTuple):
    """By the symbol's place in those asked for. NaN where there is no post to tell from."""

    authors: np.ndarray
    sentiment: np.ndarray
    sentiment_tweets: np.ndarray
    sentiment_news: np.ndarray
    sentiment_decayed: np.ndarray
    buzz: np.ndarray
    novelty: np.ndarray
    profile: np.ndarray  # [symbols, 2, periods from 1 on]: buzz, and buzz times sentiment
    levels: dict[int, tuple[np.ndarray, np.ndarray]]  # the prices that posts name, and those posts' weights


def measure(day: Day, wanted: np.ndarray, end: int, *, whole: bool) -> Crowd:
    """`wanted` are symbols' numbers: all of them if `whole`. `profile` covers the 24 hours to `end`."""
    size = len(wanted)
    places = np.zeros(len(day.symbols), np.int64)
    places[wanted] = np.arange(size)
    groups, index = day.voices.kept(None if whole else wanted)
    voices, place = day.voices.rows.take(index), places[groups]
    weights = flood_weights(groups, voices, np.ones(len(index)))
    sentiment, is_news = voices["sentiment"].astype(np.float64), voices["is_news"]

    def total(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(place, values, size)

    def mean(values: np.ndarray, by: np.ndarray) -> np.ndarray:
        weight = total(by)
        return np.divide(total(by * values), weight, out=np.full(size, np.nan), where=weight > 0)

    original = ~voices["is_retweet"]
    copies = crowding(groups, np.ascontiguousarray(voices["keys"]), original.astype(np.float64))
    recency = np.exp2((voices["time"] - day.newest[groups]) / HALF_LIFE)
    unsampled = weights * (day.counts[wanted].sum(1) / np.maximum(total(None), 1))[place]
    cells = place * len(EDGES) + periods(voices["time"], end)
    profile = [np.bincount(cells, one, size * len(EDGES)) for one in (unsampled, unsampled * sentiment)]

    naming = np.flatnonzero(~np.isnan(voices["levels"]).all(1))
    starts = np.flatnonzero(np.diff(groups[naming], prepend=-1))
    levels = {
        int(place[rows[0]]): (voices["levels"][rows], weights[rows]) for rows in np.split(naming, starts)[1:]
    }
    return Crowd(
        _authors(day, None if whole else wanted, places, size),
        mean(sentiment, weights),
        mean(sentiment, weights * ~is_news),
        mean(sentiment, weights * is_news),
        mean(sentiment, weights * recency),
        total(unsampled),
        mean(original / np.maximum(copies, 1), np.ones(len(index))),
        np.stack([one.reshape(size, len(EDGES))[:, 1:] for one in profile], 1),
        levels,
    )


def _authors(day: Day, wanted: np.ndarray | None, places: np.ndarray, size: int) -> np.ndarray:
    """Exact below the sample's size; above it, estimated from how small the smallest hashes are."""
    groups, index = day.authors.kept(wanted)
    counts = np.bincount(places[groups], minlength=size)
    if len(full := np.flatnonzero(counts == day.authors.per_group)):
        largest = np.zeros(size)
        np.maximum.at(largest, places[groups], day.authors.ranks(index))
        counts[full] = np.maximum(counts[full], np.round((counts[full] - 1) / largest[full]))
    return counts
