"""X's filtered stream, with gaps filled from recent search, under a spending cap."""

import logging
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

import aiohttp
from msgspec import Raw, Struct, json

from tickertide.errors import RecordError
from tickertide.operators.annotate.mentions import MentionFinder
from tickertide.operators.codec import Format
from tickertide.operators.trading_days import MINUTE, SECOND, calendar
from tickertide.records import Tweet
from tickertide.streams.feeds import x_rules
from tickertide.streams.feeds.link import (
    BODY_BYTES,
    Dropped,
    FeedError,
    Link,
    Refused,
    read_body,
    reading_ahead,
    together,
)
from tickertide.streams.feeds.outlet import Keyed
from tickertide.streams.feeds.stored import holding
from tickertide.streams.feeds.x_spending import SPENT, Spending
from tickertide.streams.files.posts import Written, to_record

log = logging.getLogger(__name__)

TOKEN_VARIABLE = "X_BEARER_TOKEN"
_FIELDS = "created_at,author_id,note_tweet,referenced_tweets"
_OUT_OF_ORDER = 10 * SECOND  # how late X delivers a post, and how long until search finds it
_GRACE = 20 * MINUTE
_ID_EPOCH_MS = 1_288_834_974_657
_MENDS = {
    401: f"check {TOKEN_VARIABLE}",
    402: "the account has no credits left",
    403: f"the app of {TOKEN_VARIABLE} has no access to the filtered stream",
    429: "the account's own usage cap is reached",
}


class _Reference(Struct):
    type: str
    id: str


class _Post(Written):
    referenced_tweets: list[_Reference] | None = None
    referenced_posts: list[_Reference] | None = None


class _Includes(Struct):
    tweets: list[Written] = []
    posts: list[Written] = []


class _Message(Struct):
    """A line of the stream, or a page of search."""

    data: _Post | list[_Post] | None = None
    includes: _Includes | None = None
    matching_rules: list[x_rules.Rule] | None = None
    errors: list[Raw] | None = None
    meta: x_rules.Meta | None = None

    def posts(self) -> list[_Post]:
        return self.data if isinstance(self.data, list) else [self.data] if self.data else []

    def originals(self) -> list[Written]:
        return self.includes.tweets + self.includes.posts if self.includes else []


class _Cursor(Struct):
    """The newest id streamed and when, and the same for the start of a gap that is not yet filled."""

    newest: tuple[int, int] | None = None
    gap: tuple[int, int] | None = None


CURSOR = Format("X cursor", _Cursor)


def _id_at(time: int) -> int:
    """Ids start with the millisecond of their making."""
    return (time // 1000 - _ID_EPOCH_MS) << 22


@dataclass
class X:
    link: Link
    url: str
    token: str = field(repr=False)
    watchlist: frozenset[str]
    cap: float
    price: float
    retweets: bool = False
    silent_seconds: float = 30  # X sends an empty line every 20

    async def run(self) -> None:
        link = self.link
        self._headers = {"Authorization": f"Bearer {self.token}"}
        self._queries = x_rules.queries(self.watchlist, self.retweets)
        self._finder, self._has_rules = MentionFinder(), False
        # The bill is the account's, whichever destination the posts go to.
        with (
            holding(link.stem.with_name("x-spending.json"), SPENT) as spent,
            link.cursor(CURSOR) as self._cursor,
        ):
            self._spending = Spending(link, spent, self.cap, self.price)
            self._spending.require()
            log.info("x: the spending cap leaves %s posts this month", f"{self._spending.posts_left():,}")
            try:
                await link.keep_connected("x", self._follow)
            except Refused as error:
                raise FeedError(f"X refused ({error}): {_MENDS.get(error.status, 'check --x-url')}") from None

    def _params(self, fields: str = "tweet.fields") -> dict[str, str]:
        return {fields: _FIELDS} | ({"expansions": "referenced_tweets.id"} if self.retweets else {})

    async def _follow(self) -> None:
        link, cursor, stream = self.link, self._cursor.state, f"{self.url}/2/tweets/search/stream"
        self._spending.require()
        if not self._has_rules:
            await x_rules.install(link, f"{stream}/rules", self._headers, self._queries)
            self._has_rules = True
        timeout = aiohttp.ClientTimeout(connect=30, sock_read=self.silent_seconds)
        async with link.http.get(
            stream, params=self._params(), headers=self._headers, timeout=timeout, allow_redirects=False
        ) as response:
            if response.status != 200:
                raise self._failure(response, await read_body(response, BODY_BYTES))
            link.set_working("x", True)
            cursor.gap = cursor.gap or cursor.newest
            cursor.newest = _id_at(link.now()), link.now()
            self._cursor.save()
            await together(self._stream(response), self._fill())

    def _failure(self, response: aiohttp.ClientResponse, body: bytes) -> Exception:
        if response.status == 409:
            self._has_rules = False
            return Dropped("X has lost the rules", "server")
        if b"usage-capped" in body:
            return Refused(f"HTTP {response.status} {self.link.quote(body)}", 429)
        if b"TooManyConnections" in body:
            return Dropped("another program holds this app's one connection", "limit")
        return self.link.failure(response.status, response.headers, body)

    async def _stream(self, response: aiohttp.ClientResponse) -> None:
        async with reading_ahead(self._messages(response)) as batches:
            async for batch in batches:
                await self.link.outlet.put(
                    "tweets", [one for message in batch for one in self._records(message)]
                )
                ids = [str(post.id) for message in batch for post in message.posts()]
                if numbers := [int(one) for one in ids if re.fullmatch("[0-9]{1,19}", one)]:
                    self._cursor.state.newest = max(numbers), self.link.now()
                    self._cursor.save()
        raise Dropped("the stream ended")

    async def _messages(self, response: aiohttp.ClientResponse) -> AsyncIterator[_Message]:
        """Each post is charged as it is read, so that nothing waiting for Kafka escapes the cap."""
        async for line in response.content:
            if not line.strip():
                continue
            try:
                message = json.decode(line, type=_Message)
            except (ValueError, RecursionError) as error:
                self._spending.charge(int(b'"data"' in line))
                self.link.outlet.unusable(error)
            else:
                if message.data:
                    self._spending.charge(len(message.posts()) + len(message.originals()))
                    yield message
                elif message.errors:
                    log.warning("x: notice: %s", self.link.quote(bytes(message.errors[0])))
            self._spending.require()

    def _records(self, message: _Message) -> list[Keyed]:
        ours = any(rule.tag == x_rules.TAG for rule in message.matching_rules or ())
        originals = {original.id: original.whole_text() for original in message.originals()}
        records = []
        for post in message.posts():
            for reference in post.referenced_tweets or post.referenced_posts or ():
                # A retweet's own text is cut short, often before its cashtags.
                prefix = re.match(r"RT @\w+: ", post.text or "")
                if reference.type == "retweeted" and prefix and (whole := originals.get(reference.id)):
                    post.full_text = prefix[0] + whole
            post.created_at = post.created_at or self.link.now()
            try:
                record = to_record(post, "tweets")
            except RecordError as error:
                self.link.outlet.unusable(error)
                continue
            tweet = json.decode(record, type=Tweet)
            if ours or any(span.symbol in self.watchlist for span in self._finder.in_tweet(tweet.text)):
                records.append((str(tweet.id), record))
        return records

    async def _fill(self) -> None:
        cursor, days = self._cursor.state, calendar()
        if cursor.gap is None:
            return
        await self.link.sleep(_OUT_OF_ORDER / SECOND)
        last_id, last_time = cursor.gap
        # Posts for a closed day would be paid for and then dropped as late.
        closed = days.close(days.last_ended(self.link.now() - _GRACE))
        since = _id_at(closed) if last_time < closed else last_id - (_OUT_OF_ORDER // 1000 << 22)
        try:
            for query in self._queries:
                try:
                    await self._search(query, since, "tweet.fields")
                except Refused as error:
                    if error.status != 400:
                        raise
                    await self._search(query, since, "post.fields")  # the specification's name for it
        except Refused as error:
            log.warning("x: search refused (%s), so the gap in the posts stays", error)
        cursor.gap = None
        self._cursor.save()

    async def _search(self, query: str, since: int, fields: str) -> None:
        params = {"query": query, "since_id": str(max(since, 1)), **self._params(fields)}
        reads_a_result = 3 if self.retweets else 1  # with the posts that it quotes and replies to
        while True:
            affordable = self._spending.posts_left() // reads_a_result
            if affordable < 10:  # the smallest page
                log.warning("x: the spending cap leaves too little to fill the gap in the posts")
                return
            params["max_results"] = str(min(affordable, 100))
            page = await self.link.call(
                f"{self.url}/2/tweets/search/recent", _Message, self._headers, params=params
            )
            self._spending.charge(len(page.posts()) + len(page.originals()))
            await self.link.outlet.put("tweets", self._records(page))
            self._spending.require()
            if not (page.meta and page.meta.next_token):
                return
            params["next_token"] = page.meta.next_token
