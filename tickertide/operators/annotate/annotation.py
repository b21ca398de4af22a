"""A post's annotation: the stocks that it names, its sentiment on each, and the numerals attached to each."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from tickertide import limits
from tickertide.errors import RecordError
from tickertide.models.spans import Span
from tickertide.operators.annotate.cashtags import cashtags
from tickertide.operators.annotate.mentions import MentionFinder, Mentions
from tickertide.operators.annotate.tagging import Tagging
from tickertide.operators.decoding import Post
from tickertide.operators.trading_days import to_datetime
from tickertide.records import Annotation

_SURELY_FITS = 500  # numerals, over all mentions


class Annotated(NamedTuple):
    annotations: list[Annotation | RecordError]
    spans: list[list[Span]]
    vectors: np.ndarray  # [posts, 64]: unit sentence vectors


def annotate(posts: Sequence[Post], finder: MentionFinder, tagging: Tagging) -> Annotated:
    texts = [post.text for post in posts]
    by_name = _found_by_name(posts, finder)
    spans = [by_name[index].spans if index in by_name else cashtags(text) for index, text in enumerate(texts)]
    refused = {}
    for index, found in enumerate(spans):
        if len(found) > limits.SYMBOLS_A_POST and (error := _too_many(found)):
            refused[index], texts[index], spans[index] = error, "", []
    tagged, vectors = tagging(texts, spans)
    annotations: list[Annotation | RecordError] = []
    for index, (post, tags) in enumerate(zip(posts, tagged, strict=True)):
        tags = refused.get(index, tags)
        if isinstance(tags, RecordError):
            annotations.append(tags)
            continue
        if index in by_name:
            for mention in tags.mentions:
                mention.relevance = by_name[index].relevance.get(mention.symbol, 1.0)
        annotation = Annotation(
            id=post.id,
            source=post.source,
            time=to_datetime(post.time),
            sentiment=tags.sentiment,
            probabilities=tags.probabilities,
            mentions=tags.mentions,
        )
        annotations.append(annotation if len(tags.mentions) < 4 else _if_it_fits(annotation))
    return Annotated(annotations, spans, vectors)


def _found_by_name(posts: Sequence[Post], finder: MentionFinder) -> dict[int, Mentions]:
    """The mentions of the posts in which more than cashtags count, by index."""
    wanted = {at: post for at, post in enumerate(posts) if finder.names_in_tweets or post.source == "news"}
    if not wanted:
        return {}
    texts = [post.text for post in wanted.values()]
    symbols = [post.symbols if post.source == "news" else None for post in wanted.values()]
    return dict(zip(wanted, finder.in_texts(texts, symbols), strict=True))


def _too_many(spans: list[Span]) -> RecordError | None:
    if (symbols := len({span.symbol for span in spans})) > limits.SYMBOLS_A_POST:
        return RecordError(f"post names {symbols} stocks; the limit is {limits.SYMBOLS_A_POST}", "limit")
    if len(spans) > limits.MENTIONS_A_POST:
        return RecordError(
            f"post has {len(spans)} cashtags and names; the limit is {limits.MENTIONS_A_POST}", "limit"
        )
    return None


def _if_it_fits(annotation: Annotation) -> Annotation | RecordError:
    if (
        sum(len(mention.numerals) for mention in annotation.mentions) > _SURELY_FITS
        and len(msgspec.json.encode(annotation)) > limits.ANNOTATION_BYTES
    ):
        return RecordError(
            f"post's annotation would pass the limit of {limits.ANNOTATION_BYTES:,} bytes", "limit"
        )
    return annotation
