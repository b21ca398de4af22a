"""Writes a day's findings as the records of the `signals` and `opinions` topics."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tickertide.operators.market.crowd.crowd import Said, Stocks
from tickertide.operators.market.day import Day
from tickertide.operators.market.direction.direction import Call
from tickertide.operators.market.opinions.pool import MARKET, Picks
from tickertide.operators.trading_days import NO_TIME, to_date, to_datetime
from tickertide.records import SCHEMA, Kind, Opinion, Signal

_when = lru_cache(4096)(to_datetime)


class Edition(NamedTuple):
    """One moment's records. `tag` ends their ids, and `weaknesses` hold for every stock."""

    kind: Kind
    time: int
    model: str
    tag: str
    weaknesses: list[str]


def signals(day: Day, edition: Edition, stocks: Stocks, calls: list[Call], said: Said) -> list[Signal]:
    date, time = to_date(day.day), _when(edition.time)
    prefix = f"{edition.model}:{date}:{edition.tag}:"
    weaknesses = {call.weakness for call in calls}
    statuses = {one: ",".join(filter(None, [one, *edition.weaknesses])) or "ok" for one in weaknesses}
    posts, news = day.crowd.counts[stocks.numbers].T.tolist()
    newest, authors = day.crowd.newest[stocks.numbers].tolist(), said.figures["authors"].tolist()
    figure = _rounded(said.figures)
    return [
        Signal(
            schema=SCHEMA,
            id=prefix + symbol,
            kind=edition.kind,
            symbol=symbol,
            day=date,
            time=time,
            model=edition.model,
            status=statuses[call.weakness],
            p_up=call.p_up,
            score=call.score,
            attention=call.attention,
            peers=list(call.peers),
            embedding=call.embedding,
            price=call.price,
            price_time=None if call.price_time is None else _when(call.price_time),
            posts=posts[at],
            news=news[at],
            authors=authors[at],
            post_time=None if newest[at] == NO_TIME else _when(newest[at]),
            sentiment=figure["sentiment"][at],
            sentiment_tweets=figure["sentiment_tweets"][at],
            sentiment_news=figure["sentiment_news"][at],
            sentiment_decayed=figure["sentiment_decayed"][at],
            sentiment_z=figure["sentiment_z"][at],
            buzz=figure["buzz"][at],
            buzz_z=figure["buzz_z"][at],
            novelty=figure["novelty"][at],
            levels=said.levels.get(at),
        )
        for at, (symbol, call) in enumerate(zip(stocks.symbols, calls, strict=True))
    ]


def opinions(day: Day, edition: Edition, picks: Picks) -> list[Opinion]:
    names, date, records = list(day.symbols), to_date(day.day), []
    lists = list(picks)  # first, since picking moves the pool's rows
    columns, prefix = (
        day.opinions.pool.rows[["time", "sentiment", "group", "is_news"]],
        f"{edition.model}:{date}:{edition.tag}",
    )
    for number, chosen in lists:
        symbol = None if number == MARKET else names[number]
        for rank, pick in enumerate(chosen, 1):
            (post_id, text), (time, sentiment, group, is_news) = (
                day.opinions.pool.texts[pick.place],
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


def _rounded(figures: np.ndarray) -> dict[str, list[Any]]:
    """Each column by its name, with None for NaN."""
    names = figures.dtype.names or ()
    values = np.array([figures[name] for name in names]).round(6) + 0.0  # and no negative zero
    objects, known = np.empty(values.shape, object), ~np.isnan(values)
    objects[known] = values[known]
    return dict(zip(names, objects.tolist(), strict=True))
