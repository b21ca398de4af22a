"""Alpaca's REST history of bars, corporate actions and news, and its items as our records."""

import html
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Literal, TypeVar

from msgspec import Meta, Raw, Struct, json

from tickertide import limits
from tickertide.errors import RecordError
from tickertide.operators.trading_days import HOUR, MINUTE, SECOND, calendar, to_date, to_datetime, to_day
from tickertide.records import Bar, News, canonical_symbol
from tickertide.streams.feeds.link import Dropped, FeedError, Link, Refused
from tickertide.streams.feeds.markup import html_to_text
from tickertide.streams.feeds.outlet import Keyed
from tickertide.streams.progress import Progress

T = TypeVar("T")
_Instant = Annotated[datetime, Meta(tz=True)]
log = logging.getLogger(__name__)

KEY_VARIABLES = ("APCA_API_KEY_ID", "APCA_API_SECRET_KEY")
CHECK_KEYS = f"check {' and '.join(KEY_VARIABLES)}"
DELAY = 16 * MINUTE  # the free plan's history ends 15 minutes ago
_SYMBOLS_A_CALL = 200
_PROCESSED_WITHIN = timedelta(days=90)  # actions are listed by a date that may be weeks after the ex-date


class _Forbidden(FeedError):
    """The key is wrong, or the plan lacks what was asked for."""


class Prices(
    Struct, rename={"symbol": "S", "open": "o", "high": "h", "low": "l", "close": "c", "volume": "v"}
):
    t: _Instant
    open: float
    high: float
    low: float
    close: float
    volume: float | None = None
    symbol: str = ""

    def bar(self, symbol: str, interval: Literal["1d", "1m"]) -> Bar:
        # A daily bar is stamped near New York's midnight, which is the same date in UTC.
        start = self.t.astimezone(UTC)
        time = (start.date() if interval == "1d" else start).isoformat()
        return Bar(symbol, time, interval, self.open, self.high, self.low, self.close, volume=self.volume)


class Article(Struct):
    id: int | str
    created_at: _Instant
    headline: str
    summary: str | None = None
    symbols: list[str] | None = None

    def record(self) -> Keyed:
        symbols = []
        for written in self.symbols or ():
            with suppress(RecordError):
                symbols.append(canonical_symbol(written))
        summary = html_to_text((self.summary or "")[: limits.TEXT_CHARACTERS // 2])
        news = News(
            f"alpaca-{self.id}", self.created_at, html.unescape(self.headline), summary or None, symbols
        )
        return str(news.id), json.encode(news)


class _Action(Struct):
    symbol: str
    ex_date: date
    id: str | None = None
    rate: float = 0
    old_rate: float = 1
    new_rate: float = 1


class _Page(Struct):
    bars: dict[str, list[Raw]] | None = None
    news: list[Raw] | None = None
    corporate_actions: dict[str, list[Raw]] | None = None
    next_page_token: str | None = None


def keyed(bars: Iterable[Bar]) -> list[Keyed]:
    return [(bar.symbol, json.encode(bar)) for bar in bars]


@dataclass
class AlpacaHistory:
    """Prices are as traded. The engine adjusts them by the actions."""

    link: Link
    url: str
    key: str = field(repr=False)
    secret: str = field(repr=False)
    symbols: Sequence[str]
    exchanges: str = "iex"
    _daily_exchanges: str = "sip"

    def last_official_day(self) -> int:
        return calendar().last_ended(self.link.now() - DELAY)

    def parsed(self, items: Iterable[Raw], kind: type[T]) -> list[T]:
        good = []
        for item in items:
            try:
                good.append(json.decode(item, type=kind))
            except ValueError as error:
                self.link.outlet.unusable(error)
        return good

    async def days(self, first: int, last: int) -> AsyncIterator[list[Bar]]:
        """Official daily bars, a page at a time: those of all exchanges, which the free plan has too."""
        start, end = first * 24 * HOUR, min((last * 24 + 23) * HOUR, self.link.now() - DELAY)
        try:
            async for page in self._bars("1d", self._daily_exchanges, start, end):
                yield page
        except _Forbidden:
            if self._daily_exchanges == "iex":
                raise
            self._daily_exchanges = "iex"
            async for page in self._bars("1d", "iex", start, end):
                yield page
            log.warning("alpaca: this plan has no history of all exchanges, so daily bars are IEX's")

    async def minutes(self, start: int, end: int) -> AsyncIterator[list[Bar]]:
        try:
            async for page in self._bars("1m", self.exchanges, start, end):
                yield page
        except _Forbidden:
            if end <= (allowed := self.link.now() - DELAY):
                raise
            async for page in self._bars("1m", self.exchanges, start, allowed):
                yield page

    async def _bars(
        self, interval: Literal["1d", "1m"], exchanges: str, start: int, end: int
    ) -> AsyncIterator[list[Bar]]:
        if start > end:
            return
        query = {"timeframe": "1Day" if interval == "1d" else "1Min", "feed": exchanges, "adjustment": "raw"}
        async for page in self._pages("/v2/stocks/bars", _stamp(start), _stamp(end), limit="10000", **query):
            yield [
                prices.bar(symbol, interval)
                for symbol, items in (page.bars or {}).items()
                for prices in self.parsed(items, Prices)
            ]

    async def news(self, start: int, end: int) -> AsyncIterator[list[Keyed]]:
        async for page in self._pages("/v1beta1/news", _stamp(start), _stamp(end), limit="50", sort="asc"):
            yield [article.record() for article in self.parsed(page.news or (), Article)]

    async def actions(self, first: int, last: int) -> list[Bar]:
        """One record for each stock and ex-date, with that day's splits and dividends combined."""
        start, end = to_date(first) - _PROCESSED_WITHIN, to_date(last) + _PROCESSED_WITHIN
        types = ("forward_split", "reverse_split", "stock_dividend", "cash_dividend")
        found: defaultdict[tuple[str, date], dict[object, tuple[str, _Action]]] = defaultdict(dict)
        pages = self._pages(
            "/v1/corporate-actions", str(start), str(end), limit="1000", types=",".join(types)
        )
        async for page in pages:
            for kind in types:
                for one in self.parsed((page.corporate_actions or {}).get(f"{kind}s", ()), _Action):
                    if first <= to_day(one.ex_date) <= last and one.old_rate > 0:
                        found[one.symbol, one.ex_date][one.id or repr(one)] = kind, one
        records = []
        for (symbol, ex_date), actions in found.items():
            split, dividend = 1.0, 0.0
            for kind, one in actions.values():
                if kind == "cash_dividend":
                    dividend += one.rate
                else:
                    split *= 1 + one.rate if kind == "stock_dividend" else one.new_rate / one.old_rate
            if split != 1 or dividend:
                # An ex-date on which the exchange stayed shut takes effect at the next open.
                day = to_date(calendar().after(to_day(ex_date) - 1))
                records.append(
                    Bar(symbol, str(day), split=None if split == 1 else split, dividend=dividend or None)
                )
        return records

    async def save(self, first: date, last: date | None, with_news: bool, progress: Progress) -> None:
        """Daily bars, actions and news for training."""
        outlet, start = self.link.outlet, max(to_day(first), calendar().after(2))
        end = min(self.last_official_day(), to_day(last or date.max))
        if start > end:
            raise FeedError(f"no trading day from {first} to {to_date(end)} has ended: check --from and --to")
        priced: set[str] = set()
        async for bars in self.days(start, end):
            await outlet.put("bars", keyed(bars))
            priced.update(bar.symbol for bar in bars)
            progress("saving bars", outlet.delivered, 0)
        self.report_unpriced(priced)
        await outlet.put("bars", keyed(await self.actions(start, end)))
        if not with_news:
            return
        # A trading day's news starts at the close before it.
        days = calendar()
        since, until = days.close(days.before(start)), days.close(days.before(end + 1))
        async for articles in self.news(since + SECOND, until):
            await outlet.put("news", articles)
            progress("saving news", outlet.delivered, 0)

    def report_unpriced(self, priced: set[str]) -> None:
        if unknown := [symbol for symbol in self.symbols if symbol not in priced]:
            log.warning(
                "alpaca has no daily bars for %d of the symbols: %s", len(unknown), ", ".join(unknown[:20])
            )

    async def _pages(self, path: str, start: str, end: str, **query: str) -> AsyncIterator[_Page]:
        headers = {"APCA-API-KEY-ID": self.key, "APCA-API-SECRET-KEY": self.secret}
        for at in range(0, len(self.symbols), _SYMBOLS_A_CALL):
            params = {
                "symbols": ",".join(self.symbols[at : at + _SYMBOLS_A_CALL]),
                "start": start,
                "end": end,
            }
            while True:
                try:
                    page = await self.link.call(self.url + path, _Page, headers, params=params | query)
                except Refused as error:
                    mend = (
                        CHECK_KEYS if error.status in (401, 403) else "check --symbols and --alpaca-api-url"
                    )
                    refusal = _Forbidden if error.status == 403 else FeedError
                    raise refusal(f"Alpaca refused {path} ({error}): {mend}") from None
                yield page
                if not page.next_page_token:  # a short or empty page is not the end
                    break
                if page.next_page_token == params.get("page_token"):
                    raise Dropped(f"{path} repeats a page", "server")
                params["page_token"] = page.next_page_token


def _stamp(time: int) -> str:
    return f"{to_datetime(time):%Y-%m-%dT%H:%M:%SZ}"
