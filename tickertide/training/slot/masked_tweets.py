"""A history's distinct tweets with the spans that SLOT masks, and how often the masked stock is named."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from tickertide import limits
from tickertide.models.slot.embedder import Embedder
from tickertide.models.spans import Span
from tickertide.operators.annotate.annotator import with_names
from tickertide.operators.annotate.mentions import MentionFinder
from tickertide.operators.decoding import Post, Quote, decode
from tickertide.streams.files.history import History, Record
from tickertide.streams.progress import Progress
from tickertide.training.slot.stock_days import Thinning

MOST_CHARACTERS = 60_000_000  # about 300,000 tweets
_OVERHEAD = 100  # what a text costs beyond its characters
_BATCH = 2048


@dataclass
class MaskedTweets:
    """`spans` are in time order. `days` have a tweet; `priced` stocks and `priced_days` have a bar."""

    spans: dict[str, list[Span]] = field(default_factory=dict)
    days: set[int] = field(default_factory=set)
    priced: set[str] = field(default_factory=set)
    priced_days: set[int] = field(default_factory=set)
    renames: dict[str, Quote] = field(default_factory=dict)  # by the old symbol, unless that traded again

    def companies(self) -> dict[str, str]:
        """Each priced symbol's company, which goes by its last symbol."""
        last = {symbol: symbol for symbol in self.priced}
        for old, quote in sorted(self.renames.items(), key=lambda pair: -pair[1].day):
            if quote.renamed in last:
                last[old] = last[quote.renamed]
        return last

    def mentions(self) -> Counter[str]:
        return Counter(symbol for found in self.spans.values() for symbol in {span.symbol for span in found})


def read_tweets(
    history: History, finder: MentionFinder, last: int, progress: Progress, wanted: range | None = None
) -> MaskedTweets:
    """Through the day `last`, with the texts of the `wanted` days or of all; past MOST_CHARACTERS, a sample."""
    tweets, thinning, size = MaskedTweets(), Thinning(), 0
    for record in _through(history, last, progress):
        if record.source == "bars":
            _note_bar(tweets, record)
        elif record.source == "tweets":
            tweets.days.add(record.day)
            if wanted is not None and record.day not in wanted:
                continue
            post = decode("tweets", record.value, record.time)
            assert isinstance(post, Post)
            if post.text in tweets.spans or not thinning.keeps(post.text):
                continue
            if len(cashtags := finder.in_tweet(post.text)) <= limits.MENTIONS_A_POST:
                tweets.spans[post.text] = with_names(finder, post.text, cashtags)
                size += len(post.text) + _OVERHEAD
            if size > MOST_CHARACTERS:
                thinning = thinning.halved()
                tweets.spans = {text: found for text, found in tweets.spans.items() if thinning.keeps(text)}
                size = sum(len(text) + _OVERHEAD for text in tweets.spans)
    return tweets


def _note_bar(tweets: MaskedTweets, record: Record) -> None:
    symbol = record.key.decode()
    tweets.priced.add(symbol)
    tweets.priced_days.add(record.day)
    if symbol in tweets.renames and record.day > tweets.renames[symbol].day:
        del tweets.renames[symbol]
    if b"renamed" in record.value:
        quote = decode("bars", record.value, record.time)
        if isinstance(quote, Quote) and quote.renamed:
            tweets.renames[symbol] = quote


def _through(history: History, last: int, progress: Progress) -> Iterator[Record]:
    done = 0
    for chunk in history.chunks(8192):
        yield from (record for record in chunk if record.day <= last)
        progress("Finding the cashtags", done := done + len(chunk), history.total)
        if chunk[-1].day > last:
            return


def rank_answers(
    tweets: MaskedTweets, embedder: Embedder, symbols: list[str], vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each mention of one of `symbols`: its stock's number, and how many stocks equation 6 puts ahead of
    that one. `vectors` [S, d] are the stocks' embeddings."""
    numbers = {symbol: number for number, symbol in enumerate(symbols)}
    texts, spans = list(tweets.spans), list(tweets.spans.values())
    targets = [list(dict.fromkeys(one.symbol for one in found if one.symbol in numbers)) for found in spans]
    answers = np.array([numbers[symbol] for named in targets for symbol in named], np.int64)
    ahead: list[int] = []
    for start in range(0, len(texts), _BATCH):
        part = slice(start, start + _BATCH)
        logits = embedder.embed(texts[part], spans[part], targets[part]) @ vectors.T
        own = np.take_along_axis(logits, answers[len(ahead) : len(ahead) + len(logits), None], 1)
        ahead += (logits > own).sum(1).tolist()
    return answers, np.array(ahead, np.int64)
