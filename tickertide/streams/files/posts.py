"""Posts and news in the JSON of Twitter, StockTwits and others, or in tables, as our records."""

import re
from collections.abc import Iterator

import xxhash
from msgspec import Raw, Struct, field, json

from tickertide import limits
from tickertide.errors import InputError, RecordError
from tickertide.operators.decoding import explain, too_deep, too_large
from tickertide.records import News, Source, Tweet
from tickertide.streams.files import tables
from tickertide.streams.files.documents import Document
from tickertide.streams.files.inputs import Ambiguous, Inputs
from tickertide.streams.files.times import Times

Id = str | int | None

SPELLINGS: dict[Source, tables.Spellings] = {
    "tweets": {
        **tables.TIME_SPELLINGS,
        "id": ["idstr", "tweetid", "postid", "messageid", "statusid", "id"],
        "text": [
            "fulltext",
            "text",
            "tweettext",
            "tweet",
            "body",
            "rawcontent",
            "content",
            "message",
            "post",
            "original",
        ],
        "author": ["authorid", "userid", "author", "username", "screenname", "user", "handle", "writer"],
    },
    "news": {
        **tables.TIME_SPELLINGS,
        "id": ["articleid", "newsid", "guid", "uuid", "id"],
        "headline": ["headline", "title", "articletitle", "headlines", "text"],
        "summary": ["summary", "description", "abstract", "snippet", "teaser"],
        "symbols": ["symbols", "tickers", "symbol", "ticker", "stocks", "stock", "stocksymbol", "related"],
    },
}
_ROUNDED_ID = re.compile(r"\d[.,]?\d*[eE]\+\d+|\d{16,}[.,]0+")  # 1.9E+18 stands for many ids
_MOST_VALUES = 1 << 20
_NOTICES = frozenset(
    ("mark", "delete", "limit", "scrub_geo", "status_withheld", "disconnect", "warning", "meta")
)


class _User(Struct, gc=False):
    id: Id = None
    id_str: str | None = None


class _LongText(Struct, gc=False):
    text: str | None = None
    full_text: str | None = None


class _Symbol(Struct, gc=False):
    symbol: str


class Written(Struct, gc=False):
    """The fields that any of the formats uses. X spells some of them in two ways."""

    id: Id = None
    id_str: str | None = None
    edit_history_tweet_ids: list[str] | None = None
    edit_history_post_ids: list[str] | None = None
    time: str | int | float | None = None
    created_at: str | int | float | None = None
    date: str | int | float | None = None
    timestamp: str | int | float | None = None
    text: str | None = None
    full_text: str | None = None
    body: str | None = None
    extended_tweet: _LongText | None = None
    note_tweet: _LongText | None = None
    note_post: _LongText | None = None
    author: Id | _User = None
    author_id: Id = None
    user: Id | _User = None
    headline: str | None = None
    title: str | None = None
    summary: str | None = None
    symbols: list[str | _Symbol] | None = None
    data: Raw = field(default_factory=Raw)
    messages: Raw = field(default_factory=Raw)

    def whole_text(self) -> str | None:
        long = self.extended_tweet or self.note_tweet or self.note_post
        return (long and (long.full_text or long.text)) or self.full_text or self.body or self.text


_WRITTEN = json.Decoder(Written)
_PAGE = json.Decoder(list[Raw] | None)
_OWN_TIMES = Times(Inputs())


def post_record(raw: bytes, source: Source) -> bytes:
    """One JSON line in any of the formats as our record, which has yet to pass `decode`. A mark stays one."""
    posts = split_posts(raw)
    if not posts and b'"mark"' in raw:
        return raw
    if len(posts) != 1:
        raise RecordError(f"the line holds {len(posts)} posts: write one a line")
    return to_record(posts[0], source)


def split_posts(raw: bytes) -> list[Written | bytes]:
    """A line's posts: one, those of a page of results (still to be parsed), or none for a notice or mark."""
    if len(raw) > _MOST_VALUES and raw.count(b",") > _MOST_VALUES:  # each would become an object
        raise too_large()
    post = _parse(raw)
    if post.text is None and post.id is None:
        if inner := bytes(post.data or post.messages):
            page = (_PAGE.decode(inner) or ()) if inner[:1] in b"[n" else [inner]
            if len(page) > limits.POSTS_A_PAGE:
                raise RecordError(
                    f"the page has {len(page):,} posts; the limit is {limits.POSTS_A_PAGE:,}", "limit"
                )
            return list(map(bytes, page))
        if post == Written() and _NOTICES.intersection(json.decode(raw, type=dict[str, Raw])):
            return []
    return [post]


def to_record(post: Written | bytes, source: Source, times: Times = _OWN_TIMES) -> bytes:
    if isinstance(post, bytes):
        post = _parse(post)
    text = post.whole_text() if source == "tweets" else post.title if post.headline is None else post.headline
    if text is None:
        raise RecordError(f"{'text' if source == 'tweets' else 'headline'} is missing")
    stamp = post.time or post.created_at
    time = times.instant(str(stamp or post.timestamp or post.date or ""))
    user = post.author_id or post.user or post.author
    author = user.id_str or user.id if isinstance(user, _User) else user
    # An edit has a new id. Under its first one, it counts as the same post.
    edits = post.edit_history_tweet_ids or post.edit_history_post_ids
    post_id = edits[0] if edits else post.id_str or post.id
    if post_id is None:
        if stamp:  # these formats have ids
            raise RecordError("id is missing")
        post_id = content_id(time.timestamp(), author or "", text)
    if source == "tweets":
        return json.encode(Tweet(str(post_id), time, text, author))
    symbols = [one if isinstance(one, str) else one.symbol for one in post.symbols or ()]
    return json.encode(News(str(post_id), time, text, post.summary or None, symbols or None))


def content_id(*parts: object) -> str:
    """An id for a post that has none, the same wherever the post turns up."""
    return xxhash.xxh3_128_hexdigest("\0".join(map(str, parts)).encode(errors="surrogateescape"))


def _parse(raw: bytes) -> Written:
    try:
        return _WRITTEN.decode(raw)
    except ValueError as error:
        raise explain(error, raw) from None
    except RecursionError:
        raise too_deep() from None


def read_posts(
    document: Document, head: bytes, inputs: Inputs, source: Source
) -> Iterator[tuple[int, bytes, object]]:
    """Each row's line, its record, and None; or a bad row's line, its text, and what is wrong."""
    spellings = tables.with_given(SPELLINGS[source], inputs.columns)
    table = tables.open_table(
        document, head, spellings, ("time", "text" if source == "tweets" else "headline")
    )
    columns = tables.find_columns(table, spellings)
    time_cell, padding = tables.time_cell(columns), [""] * len(table.header)
    times = Times(
        inputs, lambda: (time_cell(row + padding) for _, row in table.rows() if isinstance(row, list))
    )
    for line, cells in table.rows():
        if isinstance(cells, RecordError):
            yield line, b"", cells
            continue
        padded = cells + padding
        row = {name: padded[at] for name, at in columns.items()}
        try:
            yield line, _from_row(row, time_cell(padded), times), None
        except Ambiguous as error:
            raise InputError(f"{table.name}:{line}: {error}") from None
        except (RecordError, UnicodeError) as error:
            yield line, table.delimiter.join(cells).encode(errors="surrogateescape"), error


def _from_row(row: dict[str, str], stamp: str, times: Times) -> bytes:
    time, name = times.instant(stamp), "text" if "text" in row else "headline"
    if not row[name].strip():
        raise RecordError(f"{name} is missing")
    post_id, author = row.get("id", "").strip(), row.get("author", "").strip()
    symbols = re.findall(r"""[^\s,;|"'\[\]]+""", row.get("symbols", ""))
    if not post_id or _ROUNDED_ID.fullmatch(post_id):
        # Tables of news often repeat an item in a row for each of its stocks.
        post_id = content_id(time.timestamp(), author, row[name], *symbols)
    if name == "text":
        return json.encode(Tweet(post_id, time, row[name], author or None))
    return json.encode(News(post_id, time, row[name], row.get("summary") or None, symbols or None))
