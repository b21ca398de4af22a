"""Bluesky's Jetstream: every public post, of which those in English that name a stock are kept."""

import logging
from dataclasses import dataclass, field
from datetime import datetime

from msgspec import Struct, json

from tickertide.operators.annotate.mentions import MentionFinder
from tickertide.operators.codec import Format
from tickertide.operators.trading_days import HOUR, SECOND, to_datetime, to_micros
from tickertide.records import Tweet
from tickertide.streams.feeds.link import Dropped, FeedError, Link, Refused, frames, reading_ahead
from tickertide.streams.feeds.outlet import Keyed

log = logging.getLogger(__name__)

_POSTS = "app.bsky.feed.post"
_REWIND = 5 * SECOND  # the hosts' clocks differ
_KEPT_FOR = 36 * HOUR
_SAVED_EVERY = 2 * SECOND
_SILENT_SECONDS = 120


class _Record(Struct):
    text: str = ""
    langs: list[str] | None = None


class _Event(Struct):
    """Version 1 nests a commit in the event. Version 2 nests the event, commit and all, in `payload`."""

    did: str = ""
    time_us: int | None = None
    time: datetime | None = None
    operation: str = ""
    collection: str = ""
    rkey: str = ""
    record: _Record | None = None
    commit: "_Event | None" = None
    payload: "_Event | None" = None
    error: str | None = None


class _Cursor(Struct):
    time: int = 0


CURSOR = Format("Bluesky cursor", _Cursor)


@dataclass
class Bluesky:
    """`url` picks the protocol: version 2 lives under /xrpc/."""

    link: Link
    url: str
    watchlist: frozenset[str] | None = None
    finder: MentionFinder = field(default_factory=MentionFinder)

    async def run(self) -> None:
        self._decoder = json.Decoder(_Event)
        with self.link.cursor(CURSOR) as self._cursor:
            try:
                await self.link.keep_connected("bluesky", self._follow)
            except Refused as error:
                raise FeedError(f"Jetstream refused the connection ({error}): check --bluesky-url") from None

    async def _follow(self) -> None:
        link, cursor = self.link, self._cursor.state
        params = (
            {"kinds": "commit", "collections": _POSTS}
            if "/xrpc/" in self.url
            else {"wantedCollections": _POSTS}
        )
        if cursor.time:
            params["cursor"] = str(cursor.time - _REWIND)
            if cursor.time < link.now() - _KEPT_FOR:
                log.warning("bluesky: Jetstream keeps 36 hours, so the posts before that are lost")
        saved = 0
        async with (
            link.websocket(self.url, **params) as socket,
            reading_ahead(frames(socket, _SILENT_SECONDS)) as batches,
        ):
            link.set_working("bluesky", True)
            async for batch in batches:
                posts, reached, notice = self._read(batch)
                await link.outlet.put("tweets", posts)
                cursor.time = min(reached, link.now()) or cursor.time
                if link.now() >= saved + _SAVED_EVERY:
                    self._cursor.save()
                    saved = link.now()
                if notice:
                    raise Dropped(f"Jetstream says {notice}")

    def _read(self, batch: list[str]) -> tuple[list[Keyed], int, str | None]:
        """The posts to keep, the last event's time, and the error that the server ended with, if any."""
        posts, reached = [], 0
        for frame in batch:
            try:
                event = self._decoder.decode(frame)
                event = event.payload or event
                # The time that Jetstream saw it: a post's own createdAt is whatever its client claims.
                time = to_micros(event.time) if event.time else event.time_us or 0
                if time and (post := self._post(event, time)):
                    posts.append((str(post.id), json.encode(post)))
            except (ValueError, TypeError, OverflowError, RecursionError) as error:
                self.link.outlet.unusable(error)
                continue
            if event.error:
                return posts, reached, event.error
            reached = max(reached, time)
        return posts, reached, None

    def _post(self, event: _Event, time: int) -> Tweet | None:
        commit = event.commit or event
        record = commit.record
        if record is None or (commit.operation, commit.collection) != ("create", _POSTS):
            return None
        if record.langs and not any(language.lower().partition("-")[0] == "en" for language in record.langs):
            return None
        symbols = {span.symbol for span in self.finder.in_tweet(record.text)}
        if not (symbols & self.watchlist if self.watchlist else symbols):
            return None
        return Tweet(f"at://{event.did}/{_POSTS}/{commit.rkey}", to_datetime(time), record.text, event.did)
