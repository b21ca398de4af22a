"""Writes a day's findings as the records of the `signals` and `opinions` topics."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

import numpy as np

from tickertide.operators.market.crowd.levels import crowd_levels
from tickertide.operators.market.crowd.sentiment import Crowd
from tickertide.operators.market.day import Day
from tickertide.operators.market.direction.direction import Call
from tickertide.operators.market.opinions.pool import MARKET, Picks
from tickertide.operators.trading_days import NO_TIME, to_date, to_datetime
from tickertide.records import SCHEMA, Kind, Opinion, Signal

_when = lru_cache(4096)(to_datetime)


class Edition(NamedTuple):
    """One moment's records. `tag` ends their ids; `sources` are alive; `weaknesses` hold for every stock."""

    kind: Kind
    time: int
    model: str
    tag: str
    sources: list[str]
    weaknesses: list[str]


def signals(
    day: Day,
    edition: Edition,
    symbols: list[str],
    calls: list[Call],
    crowd: Crowd,
    z_scores: tuple[np.ndarray, np.ndarray],
) -> list[Signal]:
    numbers, date = [day.symbols[symbol] for symbol in symbols], to_date(day.day)
    weaknesses, p_up, score, attention, peers, price, price_time, _, embedding = zip(*calls, strict=True)
    statuses = {one: ",".join(filter(None, [one, *edition.weaknesses])) or "ok" for one in set(weaknesses)}
    levels = {
        index: crowd_levels(named, weights, calls[index].price, calls[index].adjusted)
        for index, (named, weights) in crowd.levels.items()
    }
    prefix = f"{edition.model}:{date}:{edition.tag}:"
    buzz_z, sentiment_z = z_scores
    columns: list[Iterable[object]] = [
        repeat(SCHEMA),
        [prefix + symbol for symbol in symbols],
        repeat(edition.kind),
        symbols,
        repeat(date),
        repeat(_when(edition.time)),
        repeat(edition.model),
        [statuses[one] for one in weaknesses],
        p_up,
        score,
        attention,
        map(list, peers),
        embedding,
        price,
        [None if time is None else _when(time) for time in price_time],
        *day.counts[numbers].T.tolist(),
        crowd.authors.tolist(),
        [None if time == NO_TIME else _when(time) for time in day.newest[numbers].tolist()],
        *_rounded(
            crowd.sentiment,
            crowd.sentiment_tweets,
            crowd.sentiment_news,
            crowd.sentiment_decayed,
            sentiment_z,
            crowd.buzz,
            buzz_z,
            crowd.novelty,
        ),
        map(levels.get, range(len(symbols))),
    ]
    return list(map(Signal, *columns))  # by position: twice as fast as by name


def opinions(day: Day, edition: Edition, picks: Picks) -> list[Opinion]:
    names, date, records = list(day.symbols), to_date(day.day), []
    lists = list(picks)  # first, since picking moves the pool's rows
    columns, prefix = (
        day.pool.rows[["time", "sentiment", "group", "is_news"]],
        f"{edition.model}:{date}:{edition.tag}",
    )
    for number, chosen in lists:
        symbol = None if number == MARKET else names[number]
        for rank, pick in enumerate(chosen, 1):
            (post_id, text), (time, sentiment, group, is_news) = (
                day.pool.texts[pick.place],
                columns.item(pick.place),
            )
            records.append(
                Opinion(
                    id=f"{prefix}:{symbol or '*'}:{rank}",
                    kind=edition.kind,
                    day=date,
                    time=_when(edition.time),
                    symbol=symbol,
                    rank=rank,
                    post_id=post_id,
                    post_time=_when(time),
                    source="news" if is_news else "tweets",
                    text=text,
                    about=names[pick.symbol],
                    stance="bullish" if sentiment > 0 else "bearish",
                    quality=round(pick.quality, 6),
                    group=group,
                )
            )
    return records


def _rounded(*columns: np.ndarray) -> list[list[float | None]]:
    values = np.array(columns).round(6) + 0.0  # and no negative zero
    objects, known = np.empty(values.shape, object), ~np.isnan(values)
    objects[known] = values[known]
    return objects.tolist()
