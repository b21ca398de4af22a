"""RSS and Atom feeds, polled politely, as news with the stocks that each item names."""

import asyncio
import io
import logging
import random
from calendar import timegm
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import feedparser
from msgspec import Struct, json
from yarl import URL

from tickertide import limits
from tickertide.operators.annotate.mentions import MentionFinder
from tickertide.operators.codec import Format
from tickertide.operators.trading_days import SECOND, to_datetime
from tickertide.records import News
from tickertide.streams.feeds.link import (
    TRANSIENT,
    Backoff,
    Dropped,
    FeedError,
    Link,
    Refused,
    read_body,
    together,
)
from tickertide.streams.feeds.markup import html_to_text
from tickertide.streams.feeds.stored import Stored
from tickertide.streams.files.posts import content_id

log = logging.getLogger(__name__)

FEED_BYTES = 8 << 20
_REMEMBERED_ITEMS = 2000  # besides those that the feed still lists
_SUMMARY_CHARACTERS = 2000
_VALIDATORS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


class _Cursor(Struct):
    conditions: dict[str, str] = {}
    seen: list[str] = []


CURSOR = Format("RSS cursor", _Cursor)


@dataclass
class Rss:
    """With a `watchlist`, only the items that name one of its stocks are kept."""

    link: Link
    urls: Sequence[str] = field(repr=False)
    every: float = 60
    watchlist: frozenset[str] | None = None
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    company_list: bool = True

    async def run(self) -> None:
        self._finder = MentionFinder(self.names, self.watchlist, self.company_list)
        self._without_stock = self.link.metrics.counter(
            "items_without_stock", "New items that named no stock."
        )
        self._refusals: list[str] = []
        # Messages name a feed by its number and host, because the rest of a URL may hold a key.
        urls = enumerate(dict.fromkeys(self.urls), 1)
        await together(*(self._follow(f"feed {number} ({URL(url).host})", url) for number, url in urls))
        raise FeedError(f"no feed is left to poll: {'; '.join(self._refusals)}; check --url")

    async def _follow(self, name: str, url: str) -> None:
        link, backoff, has_worked = self.link, Backoff(), False
        link.set_working(name, False)
        with link.cursor(CURSOR, f"-{content_id(url)[:16]}") as cursor:
            while True:
                try:
                    url = await self._poll(name, url, cursor)
                except (Refused, *TRANSIENT) as error:
                    if isinstance(error, Refused) and (error.status == 410 or not has_worked):
                        self._refusals.append(f"{name} answers {error}")
                        log.error("%s, so it is no longer polled", self._refusals[-1])
                        return link.forget(name)
                    link.set_working(name, False)
                    cause = Dropped(str(error), "server") if isinstance(error, Refused) else error
                    await link.wait(name, cause, max(self.every, backoff.wait_after(cause)))
                else:
                    backoff, has_worked = Backoff(), True
                    link.set_working(name, True)
                    await link.sleep(self.every * random.uniform(1, 1.1))

    async def _poll(self, name: str, url: str, cursor: Stored[_Cursor]) -> str:
        """Deliver the new items, and return where the feed now lives."""
        state = cursor.state
        async with self.link.http.get(url, headers=state.conditions, max_redirects=5) as response:
            if response.status not in (200, 304):
                raise self.link.failure(response.status, response.headers)
            body = await read_body(response, FEED_BYTES)
        if response.status == 200:
            content_type = response.headers.get("Content-Type", "")
            items = await asyncio.to_thread(self._items, body, content_type, URL(url).host, set(state.seen))
            await self._deliver(name, [one for one in items.values() if one])
            state.seen = [key for key in state.seen if key not in items][-_REMEMBERED_ITEMS:] + list(items)
            sent = {condition: response.headers.get(name) for name, condition in _VALIDATORS.items()}
            state.conditions = {
                condition: value for condition, value in sent.items() if value and value.isascii()
            }
            cursor.save()
        moved = response.history and all(step.status in (301, 308) for step in response.history)
        return str(response.url) if moved and not URL(url).user else url

    async def _deliver(self, name: str, news: list[News]) -> None:
        kept = [one for one in news if not (self.watchlist and self.watchlist.isdisjoint(one.symbols or ()))]
        await self.link.outlet.put("news", [(str(one.id), json.encode(one)) for one in kept])
        if nameless := sum(not one.symbols for one in news):
            self._without_stock.inc(nameless)
            log.info("%s: %d of %d new items named no stock", name, nameless, len(news))

    def _items(
        self, body: bytes, content_type: str, host: str | None, seen: set[str]
    ) -> dict[str, News | None]:
        """Every listed item by its id, oldest first; None for one that is known or unusable."""
        if b"<!ENTITY" in body.replace(b"\0", b""):
            raise Dropped("the feed declares XML entities, which can expand without bound", "server")
        try:
            # Given bytes, feedparser would first try them as the name of a file.
            feed = feedparser.parse(io.BytesIO(body), response_headers={"content-type": content_type})
        except (ValueError, OverflowError, AssertionError) as error:
            raise Dropped(f"the feed cannot be parsed ({error})", "server") from None
        if not feed.get("version"):
            raise Dropped("the answer is not RSS or Atom: is it the address of a web page?", "server")
        items: dict[str, News | None] = {}
        for entry in reversed(feed.entries):
            identity = (
                entry.get("id") or entry.get("link") or entry.get("title") or entry.get("summary") or ""
            )
            key = "rss-" + content_id("" if "://" in identity else host, identity)
            items[key] = None if key in seen else self._news(key, entry)
        return items

    def _news(self, key: str, entry: Any) -> News | None:
        headline = _text(entry.get("title_detail"))
        summary = _text(entry.get("summary_detail") or next(iter(entry.get("content", ())), None))
        if not (headline or summary):
            self.link.outlet.unusable("it has neither title nor summary")
            return None
        # Wires list their stocks as categories, such as "NYSE:ACME".
        listings = [tag["term"] for tag in entry.get("tags", ()) if ":" in (tag.get("term") or "")]
        spans = self._finder.in_news("\n".join((headline, summary, *listings)), ())
        symbols = list(dict.fromkeys(span.symbol for span in spans))
        if len(summary) > _SUMMARY_CHARACTERS:
            summary = summary[:_SUMMARY_CHARACTERS].rsplit(" ", 1)[0]
        now = self.link.now()
        stamp = entry.get("published_parsed") or ("updated_parsed" in entry and entry["updated_parsed"])
        time = timegm(stamp) * SECOND if stamp else 0
        when = to_datetime(time if 0 < time <= now else now)
        return News(key, when, headline or summary, (summary if headline else None) or None, symbols or None)


def _text(detail: Any) -> str:
    value = detail["value"][: limits.TEXT_CHARACTERS // 2] if detail else ""
    return html_to_text(value) if detail and "html" in detail["type"] else " ".join(value.split())
