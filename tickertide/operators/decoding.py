"""Turns an input record's bytes into a checked post, quote or mark, or raises RecordError with the cause."""

import re
from datetime import date, datetime
from itertools import accumulate
from typing import Any

import msgspec

from tickertide import limits
from tickertide.errors import NoTradingError, RecordError
from tickertide.operators.trading_days import HOUR, MINUTE, SECOND, calendar, to_day, to_micros
from tickertide.records import Bar, Mark, News, Source, Tweet, canonical_symbol

DAILY = -1
_SKEW = limits.CLOCK_SKEW_SECONDS * SECOND
_LOWEST, _HIGHEST = 1e-8, 1e9
_STRAY = 5  # vendors let auction prices stray from the range, but a lost decimal mark is tenfold

_DECODERS: dict[Source, msgspec.json.Decoder[Any]] = {
    "tweets": msgspec.json.Decoder(Tweet),
    "news": msgspec.json.Decoder(News),
    "bars": msgspec.json.Decoder(Bar),
}
_MARK = msgspec.json.Decoder(Mark)
_STRINGS = re.compile(rb'"(?:[^"\\]|\\.)*+"?', re.DOTALL)
_HALF_A_PAIR = re.compile(
    rb"(?i)\\ud[89ab][0-9a-f]{2}(?!\\ud[c-f])|(?<!\\ud[89ab][0-9a-f]{2})\\ud[c-f][0-9a-f]{2}"
)
_NOT_FINITE = re.compile(rb'"(\w{1,40})"\s{0,8}:\s{0,8}(NaN|-?Infinity)')


class Unencodable(bytes):
    """Describes a record that has no JSON, so that `decode` refuses it in its turn, with `error`."""

    error: RecordError


class Post(msgspec.Struct, frozen=True, gc=False):
    """A tweet, or a news item whose `text` is its headline, a line feed and its summary."""

    source: Source
    id: str
    time: int
    text: str
    author: str | None = None
    symbols: tuple[str, ...] = ()


class Quote(msgspec.Struct, array_like=True, gc=False):
    """A bar or a corporate action. `time` is when it became known; `minute` counts from the open.

    `prices` are open, high, low, close and adjusted close (0 if not given). They are None for an
    action alone and for a minute outside regular hours.
    """

    symbol: str
    day: int
    time: int
    minute: int
    prices: tuple[float, float, float, float, float] | None
    split: float | None
    dividend: float | None
    renamed: str | None = None


def decode(source: Source, raw: bytes, received: int) -> Post | Quote | Mark:
    """`received` is when the record arrived: what lies further ahead than clocks differ is refused."""
    record = _parse(source, raw)
    if isinstance(record, Mark):
        if to_day(record.mark) >= calendar().day_of(received):
            raise RecordError(f"mark {record.mark} is in the future: that day has not closed", "future")
        return record
    if isinstance(record, Bar):
        return _quote(record, received)
    time = _instant(record.time, received)
    post_id = str(record.id)
    if not 0 < len(post_id) <= limits.ID_CHARACTERS:
        raise RecordError(f"id must have 1 to {limits.ID_CHARACTERS} characters")
    if isinstance(record, Tweet):
        post = Post(source, post_id, time, record.text, None if record.author is None else str(record.author))
    else:
        text = f"{record.headline}\n{record.summary}" if record.summary else record.headline
        post = Post(source, post_id, time, text, None, tuple(map(canonical_symbol, record.symbols or ())))
    if len(post.text) > limits.TEXT_CHARACTERS:
        raise RecordError(
            f"text has {len(post.text):,} characters; the limit is {limits.TEXT_CHARACTERS:,}", "limit"
        )
    return post


def check_size(raw: bytes) -> None:
    """Refuse a record that is too large or too deeply nested, before it is parsed."""
    if len(raw) > limits.RECORD_BYTES:
        raise RecordError(f"record has {len(raw):,} bytes; the limit is {limits.RECORD_BYTES:,}", "limit")
    if (b"[" in raw or raw.rfind(b"{") > 0) and raw.count(b"{") + raw.count(b"[") > limits.NESTING:
        brackets = re.findall(rb"[][{}]", _STRINGS.sub(b"", raw))
        if max(accumulate(1 if one in b"[{" else -1 for one in brackets), default=0) > limits.NESTING:
            raise too_deep()


def too_deep() -> RecordError:
    return RecordError(f"record is nested deeper than the limit of {limits.NESTING}", "limit")


def too_large() -> RecordError:
    """For a record that was not read to its end."""
    return RecordError(f"record is larger than the limit of {limits.RECORD_BYTES:,} bytes", "limit")


def half_a_character(escape: str) -> RecordError:
    return RecordError(f"a text holds {escape}, half of a character: it was cut inside an emoji")


def explain(error: ValueError, raw: bytes) -> RecordError:
    """msgspec's complaint about `raw`, in the record's own terms."""
    if isinstance(error, UnicodeDecodeError) or "UTF-8" in str(error):
        return RecordError("record is not UTF-8", "json")
    if found := re.fullmatch(r"Object missing required field `(\w+)`", str(error)):
        return RecordError(f"{found[1]} is missing")
    if found := re.fullmatch(r"(.*) - at `\$\.(.*)`", str(error)):
        return RecordError(f"{found[2]}: {found[1]}")
    if not raw.strip():
        return RecordError("record is empty")
    if half := _HALF_A_PAIR.search(raw):
        return half_a_character(half[0].decode())
    if number := _NOT_FINITE.search(raw):
        return RecordError(f"{number[1].decode()} is {number[2].decode()}, not a finite number")
    if isinstance(error, msgspec.ValidationError):
        return RecordError(f"record is not a JSON object: {error}", "json")
    return RecordError(f"bad JSON: {str(error).removeprefix('JSON is malformed: ')}", "json")


def _parse(source: Source, raw: bytes) -> Tweet | News | Bar | Mark:
    if isinstance(raw, Unencodable):
        raise raw.error
    check_size(raw)
    try:
        return _DECODERS[source].decode(raw)
    except ValueError as error:
        try:
            return _MARK.decode(raw)
        except ValueError as mark_error:
            raise explain(mark_error if "`$.mark`" in str(mark_error) else error, raw) from None


def _instant(time: datetime, received: int) -> int:
    if time.tzinfo is None:
        raise RecordError("time has no zone: end it with Z or an offset such as -05:00")
    micros = to_micros(time)
    if micros > received + _SKEW:
        raise RecordError(f"time {time.isoformat()} is in the future", "future")
    if micros < 0:
        raise RecordError(f"time {time.isoformat()} is before 1970")
    return micros


def _quote(bar: Bar, received: int) -> Quote:
    symbol = canonical_symbol(bar.symbol)
    split = _checked("split", bar.split) if bar.split else None
    dividend = _checked("dividend", bar.dividend) if bar.dividend else None
    renamed = canonical_symbol(bar.renamed) if bar.renamed else None
    if renamed and (renamed == symbol or bar.interval == "1m"):
        raise RecordError("a rename needs another symbol, and the first day under it as its time")
    prices = None
    if (bar.open, bar.high, bar.low, bar.close) != (None,) * 4 or not (split or dividend or renamed):
        prices = _prices(bar)
    days = calendar()
    try:
        start = msgspec.convert(bar.time, datetime) if len(bar.time) > 10 else None
        written = msgspec.convert(bar.time[:10], date)
    except msgspec.ValidationError:
        raise RecordError(f"time {bar.time[:40]!r} is neither a date nor an RFC 3339 time") from None
    if bar.interval == "1m":
        if start is None:
            raise RecordError("a minute bar's time needs a time of day")
        time = _instant(start, received)
        day = days.day_of(time + 1)
        minute = (time - days.open(day)) // MINUTE
        known = min(time + MINUTE, received, days.close(day))
        return Quote(symbol, day, known, max(minute, 0), prices if minute >= 0 else None, split, dividend)
    if start and prices and bar.interval is None:
        raise RecordError("interval is missing: with a time of day it may be 1m or 1d")
    day = to_day(written)
    if day * 24 * HOUR > received + _SKEW:
        raise RecordError(f"time {written} is in the future", "future")
    if day not in days:
        raise NoTradingError(f"{written} is not a trading day", written)
    return Quote(symbol, day, min(days.close(day), received), DAILY, prices, split, dividend, renamed)


def _prices(bar: Bar) -> tuple[float, float, float, float, float]:
    first, high, low = _checked("open", bar.open), _checked("high", bar.high), _checked("low", bar.low)
    close = _checked("close", bar.close)
    if high < low:
        raise RecordError(f"high {high} is below low {low}")
    for name, price in (("open", first), ("close", close)):
        if not low / _STRAY <= price <= high * _STRAY:
            raise RecordError(f"{name} {price} is far outside low {low} and high {high}")
    if bar.volume is not None and bar.volume < 0:
        raise RecordError(f"volume is {bar.volume}; it cannot be negative")
    return first, high, low, close, 0.0 if bar.adj_close is None else _checked("adj_close", bar.adj_close)


def _checked(name: str, value: float | None) -> float:
    if value is None:
        raise RecordError(f"{name} is missing")
    if not _LOWEST <= value <= _HIGHEST:
        raise RecordError(f"{name} is {value}; it must be positive, from {_LOWEST:g} to {_HIGHEST:g}")
    return value
