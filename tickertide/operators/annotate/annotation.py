"""A post's annotation: the stocks that it names, its sentiment on each, and the numerals attached to each."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from tickertide import limits
from tickertide.errors import RecordError
from tickertide.models.spans import Span
from tickertide.operators.annotate.mentions import MentionFinder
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
    spans, relevances = _mentions(posts, finder)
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
        if relevance := relevances.get(index):
            for mention in tags.mentions:
                mention.relevance = relevance.get(mention.symbol, 1.0)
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


def _mentions(
    posts: Sequence[Post], finder: MentionFinder
) -> tuple[list[list[Span]], dict[int, dict[str, float]]]:
    """Each post's spans, and by index the relevances in those where more than cashtags count."""
    wanted = [at for at, post in enumerate(posts) if finder.names_in_tweets or post.source == "news"]
    symbols = [posts[at].symbols if posts[at].source == "news" else None for at in wanted]
    found = finder.in_texts([posts[at].text for at in wanted], symbols) if wanted else []
    by_name = dict(zip(wanted, found, strict=True))
    spans = [
        by_name[at].spans if at in by_name else finder.in_tweet(post.text) for at, post in enumerate(posts)
    ]
    return spans, {at: one.relevance for at, one in by_name.items()}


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
