"""Says what each post thinks of each stock that it names, and which of its numerals belong to which."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np
from msgspec import Struct

from tickertide.errors import RecordError
from tickertide.limits import NUMERALS_A_POST
from tickertide.models.folder import ModelFolder
from tickertide.models.spans import Span
from tickertide.models.tagger.passages import CATEGORIES, SENTIMENTS, Passage
from tickertide.models.tagger.tagger import Tagger
from tickertide.operators.annotate.numerals import find_figures
from tickertide.records import Mention, Numeral, Probabilities, Sentiment

ATTACHED = 0.5


class Tags(Struct, gc=False):
    """The whole text's sentiment, and one mention for each distinct symbol, in order of first span."""

    sentiment: Sentiment
    probabilities: Probabilities
    mentions: list[Mention]


class Tagging:
    """A full-size `sentiment` or `numerals` part in the folder takes over its job from the `tagger` part."""

    def __init__(self, model: ModelFolder, device: str = "cpu") -> None:
        self._tagger = Tagger(model.part("tagger"), device)
        self._sentiment = self._numerals = None
        if model.parts & {"sentiment", "numerals"}:
            from tickertide.models.tagger.teachers import NumeralTeacher, SentimentTeacher  # takes seconds

            if "sentiment" in model.parts:
                self._sentiment = SentimentTeacher.load(model.part("sentiment"), device)
            if "numerals" in model.parts:
                self._numerals = NumeralTeacher.load(model.part("numerals"), device)

    def __call__(
        self, texts: Sequence[str], spans: Sequence[Sequence[Span]]
    ) -> tuple[list[Tags | RecordError], np.ndarray]:
        """Each post's tags or why it has none, and unit vectors of their meanings, float32 [posts, 64]."""
        posts, refused = [], {}
        for index, (text, its_spans) in enumerate(zip(texts, spans, strict=True)):
            figures = find_figures(text, its_spans)
            if len(figures) > NUMERALS_A_POST:
                refused[index] = RecordError(
                    f"the text has {len(figures)} numerals: the limit is {NUMERALS_A_POST}", "limit"
                )
                posts.append(Passage("", (), ()))
            else:
                posts.append(Passage(text, its_spans, figures))

        sentiments, attachments, vectors = self._tagger.read(posts)
        if self._sentiment and posts:
            sentiments = self._sentiment.sentiments(posts)
        if self._numerals:
            attachments = self._numerals.attachments(posts)

        symbols = [post.symbols for post in posts]
        of_mentions = map(
            Mention, chain.from_iterable(symbols), *_verdicts(sentiments.mentions), iter(list, None)
        )
        chances = iter(_rounded(attachments.pairs))
        categories = iter(attachments.categories.argmax(1).tolist())
        tags: list[Tags | RecordError] = []
        for post, named, sentiment, probabilities in zip(
            posts, symbols, *_verdicts(sentiments.texts), strict=True
        ):
            mentions = list(islice(of_mentions, len(named)))
            if post.spans and not post.spans[-1].end:
                # Nothing says which words are about a stock that the text does not spell.
                for mention in mentions[len({span.symbol for span in post.spans if span.end}) :]:
                    mention.sentiment, mention.probabilities = sentiment, probabilities
            if post.figures:
                kinds = [CATEGORIES[next(categories)] for _ in post.figures]
                for mention in mentions:
                    for (start, end, _, _, value), kind, p in zip(post.figures, kinds, chances, strict=False):
                        if p >= ATTACHED:
                            mention.numerals.append(Numeral(post.text[start:end], start, end, value, p, kind))
            tags.append(Tags(sentiment, probabilities, mentions))
        for index, error in refused.items():
            tags[index] = error
        return tags, vectors


def _verdicts(probabilities: np.ndarray) -> tuple[Iterator[Sentiment], Iterator[Probabilities]]:
    labels = map(SENTIMENTS.__getitem__, probabilities.argmax(1).tolist())
    return labels, map(Probabilities, *_rounded(probabilities.T))


def _rounded(chances: np.ndarray) -> list:
    return chances.astype(np.float64).round(4).tolist()
