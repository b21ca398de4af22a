"""What a day's posts say about each stock: sentiment, buzz, novelty and authors."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import njit

from tickertide.operators.market.crowd.repeat_weights import group_ends, repeat_weights
from tickertide.operators.market.crowd.traffic import EDGES
from tickertide.operators.market.day import Day
from tickertide.operators.market.sample import Sample
from tickertide.operators.trading_days import HOUR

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
    levels: dict[int, tuple[np.ndarray, np.ndarray]]  # the voices that name a price, and their weights


def measure(day: Day, wanted: np.ndarray, end: int, skipped: np.ndarray | None) -> Crowd:
    """`wanted` are symbols' numbers, and `profile` covers the 24 hours to `end`.

    While the day runs, the `skipped` ones come out as if they had no posts. For its close, that is None.
    """
    places = np.zeros(len(day.symbols), np.int64)
    places[wanted] = np.arange(len(wanted))
    groups, index = day.voices.kept() if skipped is None else day.voices.held(wanted[~skipped])
    voices, place, posts = day.voices.rows.take(index), places[groups], day.counts[wanted].sum(1)
    if skipped is not None:
        posts[skipped] = 0
    figures, profile, weights, names_a_level = _sums(
        place, group_ends(place), voices, posts, day.newest[wanted], EDGES + end
    )
    authors, naming = figures[0].astype(np.int64), np.flatnonzero(names_a_level)
    if len(sampled := np.flatnonzero(np.bincount(place, minlength=len(wanted)) < posts)):
        authors[sampled] = _authors(day.authors, wanted[sampled])
    starts = np.flatnonzero(np.diff(place[naming], prepend=-1)).tolist()
    named, weights, place = voices.take(naming), weights[naming], place[naming].tolist()
    levels = {place[a]: (named[a:b], weights[a:b]) for a, b in pairwise([*starts, len(naming)])}
    return Crowd(authors, *figures[1:], profile=profile, levels=levels)  # type: ignore[misc]


@njit(cache=True, nogil=True, error_model="numpy")
def _sums(
    place: np.ndarray,
    ends: np.ndarray,
    voices: np.ndarray,
    posts: np.ndarray,
    newest: np.ndarray,
    edges: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Crowd's first seven fields [7, symbols], its profile, each voice's weight, and which name a level."""
    figures, profile = np.full((7, len(posts)), np.nan), np.zeros((len(posts), 2, len(edges) - 1))
    figures[0] = figures[5] = 0
    names_a_level, start = np.zeros(len(voices), np.bool_), 0
    weights, novelty, is_new_author = repeat_weights(voices, np.ones(len(voices)), ends)
    sums = np.empty((3, 2))  # of tweets, of news and by recency: weight, and weight times sentiment
    for end in ends:
        symbol, sums[:], authors, novel = place[start], 0, 0, 0.0
        unsampled = posts[symbol] / (end - start)
        for row in range(start, end):
            voice, weight = voices[row], weights[row]
            authors, novel = authors + is_new_author[row], novel + novelty[row]
            recency = math.exp((voice["time"] - newest[symbol]) * (math.log(2) / HALF_LIFE))
            period = -1
            for edge in range(len(edges) - 1):
                period += voice["time"] > edges[edge]
            for column, value in enumerate((weight, weight * voice["sentiment"])):
                sums[np.int64(voice["is_news"]), column] += value
                sums[2, column] += value * recency
                if period >= 0:
                    profile[symbol, column, period] += value * unsampled
            for level in range(len(voice["levels"])):
                names_a_level[row] |= not math.isnan(voice["levels"][level])
        total = sums[0, 0] + sums[1, 0]
        figures[0, symbol] = authors
        figures[1, symbol] = (sums[0, 1] + sums[1, 1]) / total
        for kind in range(3):
            figures[2 + kind, symbol] = sums[kind, 1] / sums[kind, 0]
        figures[5, symbol], figures[6, symbol] = total * unsampled, novel / (end - start)
        start = end
    return figures, profile, weights, names_a_level


def _authors(authors: Sample, symbols: np.ndarray) -> np.ndarray:
    """Exact below the sample's size; above it, estimated from how small the smallest hashes are."""
    groups, index = authors.kept(symbols)
    ends = np.searchsorted(groups, symbols, "right")
    counts = ends - np.searchsorted(groups, symbols)
    full = counts == authors.per_group
    counts[full] = np.maximum(
        counts[full], np.round((counts[full] - 1) / authors.ranks(index[ends[full] - 1]))
    )
    return counts
