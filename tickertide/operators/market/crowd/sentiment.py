"""What a day's posts say about each stock: sentiment, buzz, novelty and authors."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tickertide.kernels.cache import njit
from tickertide.operators.market.crowd.day import CrowdDay
from tickertide.operators.market.crowd.repeat_weights import group_ends, repeat_weights
from tickertide.operators.market.crowd.traffic import EDGES
from tickertide.operators.market.sample import Sample
from tickertide.operators.trading_days import HOUR

HALF_LIFE = 4 * HOUR
# NaN where there is no post to tell from.
FIGURES = np.dtype(
    [
        ("authors", np.int64),
        ("sentiment", np.float64),
        ("sentiment_tweets", np.float64),
        ("sentiment_news", np.float64),
        ("sentiment_decayed", np.float64),
        ("sentiment_z", np.float64),
        ("buzz", np.float64),
        ("buzz_z", np.float64),
        ("novelty", np.float64),
    ]
)
_TWEETS, _NEWS, _DECAYED = range(3)


class Sums(NamedTuple):
    """By the symbol's place in those asked for."""

    figures: np.ndarray  # of FIGURES, but for the z-scores
    profile: np.ndarray  # [symbols, sources, 2, periods from 1 on]: buzz, and buzz times sentiment
    levels: dict[int, tuple[np.ndarray, np.ndarray]]  # the voices that name a price, and their weights


def measure(day: CrowdDay, wanted: np.ndarray, end: int, *, final: bool) -> Sums:
    """`wanted` are symbols' numbers, all of them if `final`. `profile` covers the 24 hours to `end`."""
    places = np.zeros(len(day.newest), np.int64)
    places[wanted] = np.arange(len(wanted))
    groups, index = day.voices.kept() if final else day.voices.held(wanted)
    voices, place, posts = day.voices.rows.take(index), places[groups], day.counts[wanted].sum(1)
    figures = np.zeros(len(wanted), FIGURES)
    profile, weights, names_a_level = _sum_up(
        figures, place, group_ends(place), voices, posts, day.newest[wanted], EDGES + end
    )
    if len(sampled := np.flatnonzero(np.bincount(place, minlength=len(wanted)) < posts)):
        figures["authors"][sampled] = _authors(day.authors, wanted[sampled])
    naming = np.flatnonzero(names_a_level)
    starts = np.flatnonzero(np.diff(place[naming], prepend=-1)).tolist()
    named, weights, place = voices.take(naming), weights[naming], place[naming].tolist()
    levels = {place[a]: (named[a:b], weights[a:b]) for a, b in pairwise([*starts, len(naming)])}
    return Sums(figures, profile, levels)


@njit(cache=True, nogil=True, error_model="numpy")
def _sum_up(
    figures: np.ndarray,
    place: np.ndarray,
    ends: np.ndarray,
    voices: np.ndarray,
    posts: np.ndarray,
    newest: np.ndarray,
    edges: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fills `figures` in. Returns the profile, each voice's weight, and which voices name a level."""
    for its in figures:
        its["sentiment"] = its["sentiment_tweets"] = its["sentiment_news"] = np.nan
        its["sentiment_decayed"] = its["novelty"] = np.nan
    profile = np.zeros((len(posts), 2, 2, len(edges) - 1))
    names_a_level, start = np.zeros(len(voices), np.bool_), 0
    weights, novelty, is_new_author = repeat_weights(voices, np.ones(len(voices)), ends)
    sums = np.empty((2, 3))
    buzz, tone = sums[0], sums[1]  # weight, and weight times sentiment
    for end in ends:
        symbol, sums[:], novel = place[start], 0, 0.0
        its, unsampled = figures[symbol], posts[symbol] / (end - start)
        for row in range(start, end):
            voice, weight = voices[row], weights[row]
            its["authors"] += is_new_author[row]
            novel += novelty[row]
            recency = math.exp((voice["time"] - newest[symbol]) * (math.log(2) / HALF_LIFE))
            source, period = _NEWS if voice["is_news"] else _TWEETS, -1
            for edge in range(len(edges) - 1):
                period += voice["time"] > edges[edge]
            for column, value in enumerate((weight, weight * voice["sentiment"])):
                sums[column, source] += value
                sums[column, _DECAYED] += value * recency
                if period >= 0:
                    profile[symbol, source, column, period] += value * unsampled
            for level in range(len(voice["levels"])):
                names_a_level[row] |= not math.isnan(voice["levels"][level])
        total = buzz[_TWEETS] + buzz[_NEWS]
        its["sentiment"] = (tone[_TWEETS] + tone[_NEWS]) / total
        its["sentiment_tweets"] = tone[_TWEETS] / buzz[_TWEETS]
        its["sentiment_news"] = tone[_NEWS] / buzz[_NEWS]
        its["sentiment_decayed"] = tone[_DECAYED] / buzz[_DECAYED]
        its["buzz"], its["novelty"] = total * unsampled, novel / (end - start)
        start = end
    return profile, weights, names_a_level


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
