"""The topics' formats: UTF-8 JSON, one record a message."""

import re
from datetime import date, datetime
from typing import Literal

from msgspec import Struct

from tickertide.errors import RecordError

Source = Literal["tweets", "news", "bars"]
Sentiment = Literal["positive", "neutral", "negative"]
Embedding = Literal["trained", "mentions", "average"]
Kind = Literal["live", "close"]

SOURCES: tuple[Source, ...] = ("tweets", "news", "bars")
SCHEMA = 1

_SYMBOL = re.compile(r"\^?[A-Z0-9][A-Z0-9.=:&]{0,19}")
_CLASS_SEPARATORS = str.maketrans("-/_", "...")


def canonical_symbol(written: str) -> str:
    """Upper case with a dot for the class: `$brk-a` is `BRK.A`."""
    symbol = written.strip().removeprefix("$").upper().translate(_CLASS_SEPARATORS)
    if not _SYMBOL.fullmatch(symbol):
        raise RecordError(f"{written[:40]!r} is not a symbol")
    return symbol


class Tweet(Struct, omit_defaults=True, gc=False):
    id: str | int
    time: datetime
    text: str
    author: str | int | None = None


class News(Struct, omit_defaults=True, gc=False):
    id: str | int
    time: datetime
    headline: str
    summary: str | None = None
    symbols: list[str] | None = None


class Bar(Struct, omit_defaults=True, gc=False):
    """Prices for a day or a minute, or a split or dividend on its ex-date."""

    symbol: str
    time: str
    interval: Literal["1d", "1m"] | None = None
    open: float | None = None
    high: float | None = None
    low: float | None = None
    close: float | None = None
    adj_close: float | None = None
    volume: float | None = None
    split: float | None = None
    dividend: float | None = None
    renamed: str | None = None  # the stock's new symbol, from this day on


class Mark(Struct, forbid_unknown_fields=True, gc=False):
    """Everything through this trading day is in, on the partition that carries the mark."""

    mark: date


class Probabilities(Struct, gc=False):
    positive: float
    neutral: float
    negative: float


class Numeral(Struct, gc=False):
    """`start` and `end` count characters of the text as sent. `p` is the chance that it is attached."""

    text: str
    start: int
    end: int
    value: float
    p: float
    category: str


class Mention(Struct, gc=False):
    """`relevance` is the chance that the text is about this stock."""

    symbol: str
    sentiment: Sentiment
    probabilities: Probabilities
    numerals: list[Numeral]
    relevance: float = 1.0


class Annotation(Struct, kw_only=True, gc=False):
    schema: int = SCHEMA
    id: str
    source: Source
    time: datetime
    sentiment: Sentiment
    probabilities: Probabilities
    mentions: list[Mention]


class Level(Struct, gc=False):
    """The median of the prices that `count` voices name."""

    price: float
    count: int


class Levels(Struct, gc=False):
    """`basis` says what outliers were judged against: the price as traded, an adjusted one, or none."""

    basis: Literal["traded", "adjusted", "none"]
    target: Level | None
    stop: Level | None
    support: Level | None
    resistance: Level | None


class Signal(Struct, gc=False):
    schema: int
    id: str
    kind: Kind
    symbol: str
    day: date
    time: datetime
    model: str
    status: str
    p_up: float | None
    score: float | None
    attention: float | None
    peers: list[str]
    embedding: Embedding | None
    price: float | None
    price_time: datetime | None
    posts: int
    news: int
    authors: int
    post_time: datetime | None
    sentiment: float | None
    sentiment_tweets: float | None
    sentiment_news: float | None
    sentiment_decayed: float | None
    sentiment_z: float | None
    buzz: float
    buzz_z: float | None
    novelty: float | None
    levels: Levels | None


class Opinion(Struct, kw_only=True, gc=False):
    """One of a stock's top posts, or of the market's when `symbol` is null. `stance` is on `about`."""

    schema: int = SCHEMA
    id: str
    kind: Kind
    day: date
    time: datetime
    symbol: str | None
    rank: int
    post_id: str
    post_time: datetime
    source: Source
    text: str
    about: str
    stance: Literal["bullish", "bearish"]
    quality: float
    group: int


class Reject(Struct, kw_only=True, gc=False):
    schema: int = SCHEMA
    origin: str
    reason: str
    record: str


def reject(origin: str, reason: object, record: bytes) -> Reject:
    """A reject that quotes the start of the record; the whole one stays at its origin."""
    return Reject(origin=origin, reason=str(reason)[:500], record=record[:2000].decode(errors="replace"))
