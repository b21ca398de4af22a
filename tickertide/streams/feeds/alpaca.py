"""Alpaca live: price history first, then streams of bars and news, and each day's official bar."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import Literal

from aiohttp import ClientWebSocketResponse
from msgspec import Raw, Struct, json

from tickertide.operators.codec import Format
from tickertide.operators.trading_days import HOUR, MINUTE, SECOND, calendar, to_date, to_day, to_micros
from tickertide.records import Bar
from tickertide.streams.feeds.alpaca_history import CHECK_KEYS, DELAY, AlpacaHistory, Article, Prices, keyed
from tickertide.streams.feeds.link import (
    TRANSIENT,
    Dropped,
    FeedError,
    Link,
    Refused,
    frames,
    reading_ahead,
    together,
)

Channel = Literal["bars", "news"]
log = logging.getLogger(__name__)

BACKFILLED_DAYS = 90
_OVERLAP = 3 * MINUTE  # a minute is revised up to a minute and a half after its start
_LONGEST_GAP = 7 * 24 * HOUR
# The first two fall inside the worker's grace time: a closing auction can print minutes late.
_AFTER_CLOSE = (DELAY + SECOND, 18 * MINUTE + 30 * SECOND, 5 * HOUR)
_BEFORE_OPEN = 30 * MINUTE
_MENDS = {
    402: CHECK_KEYS,
    405: "the plan allows fewer stocks: shorten --symbols",
    408: "the account lacks the data API",
    409: "the plan lacks this feed: use --exchanges iex",
    410: "check --alpaca-stream-url",
    411: "the key lacks the data scope",
}
_WORTH_RETRYING = (404, 406, 407, 500)


class _Envelope(Struct):
    T: str = ""
    msg: str = ""
    code: int = 0


class _Cursor(Struct):
    """The time through which each channel's items are in."""

    through: dict[str, int] = {}


CURSOR = Format("Alpaca cursor", _Cursor)


@dataclass
class Alpaca:
    link: Link
    history: AlpacaHistory
    url: str
    with_news: bool = True
    _official: dict[str, str] = field(default_factory=dict)  # each stock's newest day with an official bar
    _refills: list[tuple[int, Channel, int, int]] = field(default_factory=list)

    async def run(self) -> None:
        link, days = self.link, calendar()
        channels: tuple[Channel, ...] = ("bars", "news") if self.with_news else ("bars",)
        with link.cursor(CURSOR) as self._cursor:
            self._settled = link.now()
            await self._persist(partial(self._settle, BACKFILLED_DAYS))
            self.history.report_unpriced(set(self._official))
            # Whatever the cursor says, the running day is fetched whole: the watchlist may have grown.
            last = self.history.last_official_day()
            through = self._cursor.state.through
            for channel, start in (
                ("bars", days.open(days.after(last))),
                ("news", days.close(last) + _OVERLAP),
            ):
                through[channel] = min(through.get(channel, start), start, link.now())
            for channel in channels:
                link.set_working(f"alpaca {channel}", False)
            streams = [link.keep_connected(f"alpaca {one}", partial(self._follow, one)) for one in channels]
            await together(self._keep_schedule(), *streams)

    async def _settle(self, count: int) -> None:
        """Send the last `count` official daily bars, and the actions through today, in time order."""
        days, last = calendar(), self.history.last_official_day()
        first = days.ending_with(last, count)[0]
        coming = days.after(last)
        today = coming if self.link.now() >= days.open(coming) - 9 * HOUR else last
        actions = await self.history.actions(first, today)
        bars = [bar async for page in self.history.days(first, last) for bar in page]
        bars = [bar for bar in bars if bar.time <= str(to_date(last))]
        for bar in bars:
            self._official[bar.symbol] = max(bar.time, self._official.get(bar.symbol, ""))
        await self.link.outlet.put("bars", keyed(sorted(actions + bars, key=lambda bar: bar.time)))

    async def _keep_schedule(self) -> None:
        """Short sleeps against the wall clock, so that a suspended machine catches up when it wakes."""
        days = calendar()
        while True:
            now, last = self.link.now(), days.last_ended(self._settled)
            coming = days.after(last)
            times = [days.close(day) + after for day in (last, coming) for after in _AFTER_CLOSE]
            due = min(time for time in (*times, days.open(coming) - _BEFORE_OPEN) if time > self._settled)
            if now >= due:
                # Some days back too, for corrected bars and for actions that were listed late.
                await self._persist(partial(self._settle, days.day_of(now) - last + 5))
                self._settled = now
            elif self._refills and now >= self._refills[0][0]:
                await self._persist(partial(self._fill, *self._refills.pop(0)[1:]))
            else:
                await self.link.sleep(min(10, (due - now) / SECOND))

    async def _persist(self, job: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                return await job()
            except TRANSIENT as error:
                await self.link.wait("alpaca history", error, 15)

    async def _fill(self, channel: Channel, start: int, end: int) -> None:
        if channel == "news":
            async for articles in self.history.news(start, end):
                await self.link.outlet.put("news", articles)
            return
        # Pages go by stock and the worker by day, so a long gap is taken a day at a time.
        days = calendar()
        while start < end:
            stop = min(end, days.close(days.day_of(start + 1)))
            async for bars in self.history.minutes(start, stop):
                await self.link.outlet.put("bars", keyed(bars))
            start = stop

    async def _follow(self, channel: Channel) -> None:
        link, through = self.link, self._cursor.state.through
        path = f"/v2/{self.history.exchanges}" if channel == "bars" else "/v1beta1/news"
        try:
            async with link.websocket(self.url + path) as socket:
                early = await self._subscribe(socket, channel)
                link.set_working(f"alpaca {channel}", True)
                # What streams in meanwhile waits, so that a revision is never overwritten by history.
                async with reading_ahead(frames(socket)) as batches:
                    now = link.now()
                    if through[channel] < now - _LONGEST_GAP:
                        log.warning("alpaca: only the last 7 days of the gap in %s are filled", channel)
                    start = max(through[channel] - _OVERLAP, now - _LONGEST_GAP)
                    await self._fill(channel, start, now)
                    # The free plan withholds the newest history, so ask for that again later.
                    self._refills.append((now + DELAY, channel, max(start, now - DELAY), now))
                    through[channel] = now
                    self._cursor.save()
                    await self._deliver(channel, early)
                    async for batch in batches:
                        await self._deliver(channel, batch)
        except Refused as error:
            mend = CHECK_KEYS if error.status in (401, 403) else "check --alpaca-stream-url"
            raise FeedError(f"Alpaca refused the {channel} stream ({error}): {mend}") from None

    async def _subscribe(self, socket: ClientWebSocketResponse, channel: Channel) -> list[str]:
        """Log in and subscribe. Returns the frames read on the way, which may hold data."""
        names = ("bars", "updatedBars", "dailyBars") if channel == "bars" else ("news",)
        received: list[str] = []
        incoming: AsyncIterator[str] = frames(socket)

        async def expect(kind: str, message: str) -> None:
            async for frame in incoming:
                received.append(frame)
                for envelope, _ in self._items(frame):
                    self._check(envelope)
                    if (envelope.T, envelope.msg) == (kind, message):
                        return
            raise Dropped("the connection was closed during the login")

        async with asyncio.timeout(30):
            await expect("success", "connected")
            await socket.send_json({"action": "auth", "key": self.history.key, "secret": self.history.secret})
            await expect("success", "authenticated")
            await socket.send_json({"action": "subscribe", **dict.fromkeys(names, self.history.symbols)})
            await expect("subscription", "")
        return received

    def _items(self, frame: str) -> list[tuple[_Envelope, Raw]]:
        try:
            return [(json.decode(item, type=_Envelope), item) for item in json.decode(frame, type=list[Raw])]
        except ValueError as error:
            self.link.outlet.unusable(error)
            return []

    def _check(self, envelope: _Envelope) -> None:
        if envelope.T != "error" or envelope.code == 403:  # "already authenticated"
            return
        said = f"Alpaca says {self.link.quote(envelope.msg)!r} ({envelope.code})"
        if envelope.code in _WORTH_RETRYING:
            raise Dropped(said, "server" if envelope.code in (406, 500) else "network")
        raise FeedError(f"{said}: {_MENDS.get(envelope.code, 'the protocol may have changed')}")

    async def _deliver(self, channel: Channel, batch: list[str]) -> None:
        items = [item for frame in batch for item in self._items(frame)]
        bars: list[Bar] = []
        articles, times = [], []
        for envelope, item in items:
            if envelope.T == "n":
                for article in self.history.parsed([item], Article):
                    articles.append(article.record())
                    times.append(article.created_at)
            elif envelope.T in ("b", "u", "d"):
                for prices in self.history.parsed([item], Prices):
                    bar = prices.bar(prices.symbol, "1d" if envelope.T == "d" else "1m")
                    times.append(prices.t)
                    # A running total that trails in must not replace the official bar.
                    if bar.interval == "1m" or self._is_running(bar):
                        bars.append(bar)
        await self.link.outlet.put("bars", keyed(bars))
        await self.link.outlet.put("news", articles)
        through = self._cursor.state.through
        reached = min(max(map(to_micros, times), default=0), self.link.now())
        if reached > through[channel]:
            through[channel] = reached
            self._cursor.save()
        for envelope, _ in items:
            self._check(envelope)

    def _is_running(self, bar: Bar) -> bool:
        return (
            bar.time > self._official.get(bar.symbol, "")
            and to_day(date.fromisoformat(bar.time)) in calendar()
        )
