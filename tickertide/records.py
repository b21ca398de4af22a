"""The topics' formats: UTF-8 JSON, one record a message."""

import re
from datetime import date, datetime
from typing import Literal

from msgspec import Struct

from tickertide.errors import RecordError

Source = Literal["tweets", "news", "bars"]
Sentiment = Literal["positive", "neutral", "negative"]
Status = Literal["ok", "no_prices", "no_bar", "warming_up", "in_sample"]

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
    author: str | int | None = None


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


class Mark(Struct, gc=False):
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
    symbol: str
    sentiment: Sentiment
    probabilities: Probabilities
    numerals: list[Numeral]


class Annotation(Struct, kw_only=True, gc=False):
    schema: int = SCHEMA
    id: str
    source: Source
    time: datetime
    sentiment: Sentiment
    probabilities: Probabilities
    mentions: list[Mention]


class Signal(Struct, kw_only=True, gc=False):
    schema: int = SCHEMA
    id: str
    kind: Literal["live", "close"]
    symbol: str
    day: date
    time: datetime
    model: str
    status: Status
    p_up: float | None
    score: float | None
    posts: int
    news: int
    sentiment: float | None
    attention: float | None
    peers: list[str]


class Reject(Struct, kw_only=True, gc=False):
    schema: int = SCHEMA
    origin: str
    reason: str
    record: str
