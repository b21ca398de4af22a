"""Tables of prices, whoever exported them, as `bars` records."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from itertools import islice, pairwise
from math import gcd
from pathlib import Path
from statistics import median_low
from typing import Any, Literal

from msgspec import json

from tickertide.errors import InputError, RecordError
from tickertide.records import Bar
from tickertide.streams.files import tables
from tickertide.streams.files.documents import Document
from tickertide.streams.files.inputs import Ambiguous, Inputs
from tickertide.streams.files.numbers import absent, decimal_mark, read_number
from tickertide.streams.files.tables import Table, plain
from tickertide.streams.files.times import NEW_YORK, Times

Interval = Literal["1d", "1m"]

SPELLINGS: tables.Spellings = {
    **tables.TIME_SPELLINGS,
    "symbol": ["symbol", "ticker", "tickersymbol", "stock", "sym", "tic", "code", "instrument", "name"],
    "interval": ["interval", "timeframe", "per"],
    "open": ["open", "openprice", "opening", "o"],
    "high": ["high", "highprice", "h"],
    "low": ["low", "lowprice", "l"],
    "close": ["close", "closelast", "closeprice", "closing", "last", "lastprice", "c", "price"],
    "adj_close": ["adjclose", "adjustedclose", "closeadj", "closeadjusted"],
    "volume": ["volume", "vol", "totalvolume", "v"],
    "split": ["split", "stocksplits", "splits", "splitfactor", "splitcoefficient", "splitratio"],
    "dividend": ["dividend", "dividends", "dividendamount", "divcash", "exdividend"],
}
_PRICES = ("open", "high", "low", "close")
_NUMBERS = (*_PRICES, "adj_close", "volume", "split", "dividend")
_INTERVALS: dict[str, Interval] = {
    **dict.fromkeys(("1d", "d", "1day", "day", "daily"), "1d"),
    **dict.fromkeys(("1m", "1", "1min", "minute"), "1m"),
}
_SURVEYED_TIMES = 200
_SUFFIXES = re.compile(r"(?i)(\.(csv|tsv|txt|dat|parquet|pq|gz|bz2|xz|zst))+$")
_FILLER = re.compile(
    r"(?i)[\d-]*|us|d|m|\d+(d|m|y|min|day)|daily|minutes?|intraday|eod|stocks?|prices?|quotes?|data|bars?|"
    r"ohlcv?|hist(ory|orical)?|export|download|table|yahoo|stooq|nasdaq|nyse|bats|raw|adj(usted)?|copy|"
    r"all|file|input|out(put)?|test|train|valid|book|sheet|part|chart|clean|final|new|old|my|stdin|to|max"
)


def read_prices(document: Document, head: bytes, inputs: Inputs) -> Iterator[tuple[int, bytes, object]]:
    """Each bar's line, its record, and None; or a bad row's line, its text, and what is wrong."""
    spellings = tables.with_given(SPELLINGS, inputs.columns)
    table, stocks = _layout(tables.open_table(document, head, spellings, _PRICES), spellings, inputs)
    first = next(iter(stocks.values()))
    time_cell, width = tables.time_cell(first), len(table.header)

    def whole_rows() -> Iterator[list[str]]:
        return (cells for _, cells in table.rows() if isinstance(cells, list) and len(cells) >= width)

    times = Times(inputs, lambda: map(time_cell, whole_rows()))
    places = [columns[name] for columns in stocks.values() for name in _NUMBERS if name in columns]
    line = table.line
    try:
        mark = decimal_mark(
            (row[at] for row in whole_rows() for at in places), inputs.decimal, table.delimiter
        )
        usual = None if "interval" in first else _interval(times, map(time_cell, whole_rows()))
        stamp = _stamper(times, usual)
        for line, cells in table.rows():
            if isinstance(cells, RecordError):
                yield line, b"", cells
                continue
            for symbol, columns in stocks.items():
                try:
                    if len(cells) < width:
                        raise RecordError(f"the row has {len(cells)} cells and the header {width}")
                    numbers = [
                        read_number(name, cells[columns[name]], mark) if name in columns else None
                        for name in _NUMBERS
                    ]
                    if len(stocks) > 1 and not any(numbers):  # joined on date with stocks that did trade
                        continue
                    when = stamp(time_cell(cells), "" if usual else cells[columns["interval"]].strip())
                    fields: tuple[Any, ...] = (*when, *numbers)
                    bar = Bar(_symbol(symbol or cells[columns["symbol"]]), *fields)
                    if bar.split in (0, 1):
                        bar.split = None
                    bar.dividend = bar.dividend or None
                    yield line, json.encode(bar), None
                except Ambiguous:
                    raise
                except (RecordError, UnicodeError) as error:
                    yield line, table.delimiter.join(cells).encode(errors="surrogateescape"), error
    except Ambiguous as error:
        raise InputError(f"{table.name}:{line}: {error}") from None


def symbol_in_name(name: str) -> str | None:
    """`ACME.csv`, `acme_us_d.csv`, `BRK-B 1m (2).csv` or `ACME/2025.csv`, but not `prices.csv`."""
    path = Path(name)
    stem = re.sub(r"(?i)\.us$", "", _SUFFIXES.sub("", path.name))
    stem = re.sub(r"(?i)^(\w{1,5})[-_]([a-c])(?![a-z0-9])", r"\1.\2", stem)
    words = re.split(r"[\s_,()]+|-(?![A-Za-z]$)", stem)
    # D and M are stocks too, as ALL and DATA are in capitals.
    leading = words[0].isalpha() and (len(words[0]) == 1 or (words[0].isupper() and len(words) == 1))
    kept = [word for at, word in enumerate(words) if (leading and not at) or not _FILLER.fullmatch(word)]
    # apple.csv and Ford.csv name companies. Only Stooq writes long tickers in lower case.
    longest = 5 if re.search(r"[._]us[._]", path.name) else 4
    ticker = rf"\^?([A-Z]{{1,5}}|[a-z]{{1,{longest}}})([.-][A-Za-z]{{1,2}})?"
    if len(kept) == 1 and re.fullmatch(ticker, kept[0]):
        return kept[0]
    folder = re.fullmatch(r"(?:(?:symbol|ticker)=)?([A-Z]{1,5}(?:[.-][A-Z])?)", path.parent.name)
    return folder[1] if folder and not kept else None


def _symbol(cell: str) -> str:
    symbol = cell.strip().upper().removesuffix(".US")
    if not symbol:
        raise RecordError("symbol is missing")
    return symbol


def _layout(
    table: Table, spellings: tables.Spellings, inputs: Inputs
) -> tuple[Table, dict[str, dict[str, int]]]:
    """The table without further header rows, and each stock's columns; "" for the one in a row's own cell."""
    table, tickers = _ticker_row(table)
    stocks = {}
    for ticker in dict.fromkeys(filter(None, tickers)) or [""]:
        among = [at for at, one in enumerate(tickers) if one in ("", ticker)]
        columns = tables.find_columns(table, spellings, among)
        if "time" not in columns and (tickers or plain(table.header[0]) in ("", "unnamed0", "index")):
            columns["time"] = 0  # the index of a pandas frame
        for field in ("time", *_PRICES):
            if field not in columns:
                raise InputError(f"{table.name}: no column is named {field}: set --column {field}=HEADER")
        # A column called "name" may hold the company's, so it is the last resort.
        if "symbol" not in columns or plain(table.header[columns["symbol"]]) == "name":
            ticker = ticker or inputs.symbol or symbol_in_name(table.name) or ""
            if not ticker and "symbol" not in columns:
                raise InputError(
                    f"{table.name} does not name its stock: set --bars-symbol, or rename it, such as ACME.csv"
                )
        # When yfinance leaves out Adj Close, the prices hold the dividends that it lists beside them.
        if "adj_close" not in columns and "stocksplits" in map(plain, table.header):
            columns.pop("dividend", None)
        stocks[ticker] = columns
    return table, stocks


def _ticker_row(table: Table) -> tuple[Table, list[str]]:
    """yfinance's download() names each column's stock in a row of its own, above or below the fields."""
    if levels := tables.split_levels(table):
        fields, tickers = sorted(levels, key=lambda level: "close" not in map(plain, level))
        return replace(table, header=fields), tickers
    below = [cells for _, cells in islice(table.rows(), 2) if isinstance(cells, list)]
    index_names = [bool(plain(row[0]) in SPELLINGS["time"] and all(map(absent, row[1:]))) for row in below]
    labels = ("ticker", "tickers", "symbol", "symbols")
    if below and (plain(below[0][0]) in labels or index_names == [False, True]):
        tickers, skip = below[0], 1 + any(index_names)
    elif len(table.above) >= len(table.header) and all(table.above[1 : len(table.header)]):
        tickers, skip = table.above, int(any(index_names))
        if not (skip or plain(tickers[0]) in labels):
            return table, []
    else:
        return table, []
    rows = table.rows
    table = replace(table, header=["", *table.header[1:]], rows=lambda: islice(rows(), skip, None))
    return table, ["", *map(str.strip, tickers[1 : len(table.header)])]


def _interval(times: Times, cells: Iterable[str]) -> Interval:
    """Whether the bars are days or minutes, by the steps between the file's first times."""
    moments: set[datetime] = set()
    parse = lru_cache(_SURVEYED_TIMES)(times.parse)
    for cell in cells:
        with suppress(RecordError):  # each row is judged later
            moment = parse(cell)
            if not isinstance(moment, datetime):
                moment = datetime.combine(moment, time())
            moments.add(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
        if len(moments) == _SURVEYED_TIMES:
            break
    steps = [round((later - earlier).total_seconds()) for earlier, later in pairwise(sorted(moments))]
    if not steps:
        return "1d" if all(map(_is_midnight, moments)) else "1m"
    if median_low(steps) > 12 * 3600:
        if len(steps) >= 4 and median_low(steps) >= 6 * 86_400:
            raise Ambiguous("the bars are a week or more apart: export them by the day or by the minute")
        return "1d"
    if (step := gcd(*steps)) < 60 or (step > 60 and len(steps) >= 4):
        raise Ambiguous(
            f"the bars are {timedelta(seconds=step)} apart: export them by the day or by the minute"
        )
    return "1m"


def _is_midnight(moment: datetime) -> bool:
    return any(moment.astimezone(zone).time() == time() for zone in (moment.tzinfo, UTC, NEW_YORK))


def _stamper(times: Times, usual: Interval | None) -> Callable[[str, str], tuple[str, Interval]]:
    """A function from a row's time and interval cells to its record's `time` and `interval`."""
    stamps: dict[date, datetime] = {}

    @lru_cache(8192)
    def stamp(cell: str, named: str) -> tuple[str, Interval]:
        interval = usual or _INTERVALS.get(named.lower() or "1d")
        if interval is None:
            raise RecordError(f"interval is {named[:40]!r}: export the bars by the day or by the minute")
        moment = times.parse(cell)
        if not isinstance(moment, datetime):
            return moment.isoformat(), "1d"
        if interval == "1m":
            return (moment if moment.tzinfo else times.instant(cell)).isoformat(), "1m"
        day = _trading_date(moment)
        if usual and stamps.setdefault(day, moment) != moment:
            raise Ambiguous(
                f"daily bars have several times on {day}: keep days and minutes in separate files"
            )
        return day.isoformat(), "1d"

    return stamp


def _trading_date(moment: datetime) -> date:
    """Vendors stamp a daily bar at midnight, theirs, UTC's or New York's, or at the open or the close."""
    if moment.tzinfo is None or moment.time() == time():
        return moment.date()
    if (utc := moment.astimezone(UTC)).time() == time():
        return utc.date()
    return (moment.astimezone(NEW_YORK) + timedelta(hours=1)).date()  # some ignore daylight saving
