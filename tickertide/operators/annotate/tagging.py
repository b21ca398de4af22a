"""Says what each post thinks of each stock that it names, and which of its numerals belong to which."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from tickertide.errors import RecordError
from tickertide.limits import NUMERALS_A_POST
from tickertide.models.folder import ModelFolder
from tickertide.models.spans import Span
from tickertide.models.tagger.passages import CATEGORIES, SENTIMENTS, Passage
from tickertide.models.tagger.tagger import VECTOR_SIZE, Tagger
from tickertide.operators.annotate.numerals import find_figures
from tickertide.operators.lettering import Legible, legible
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
        as_read = list(map(legible, texts))
        for index, (read, its_spans) in enumerate(zip(as_read, spans, strict=True)):
            if read.places is not None:
                its_spans = [Span(*read.from_sent(start, end), symbol) for start, end, symbol in its_spans]
            figures = find_figures(read.text, its_spans)
            if len(figures) > NUMERALS_A_POST:
                refused[index] = RecordError(
                    f"the text has {len(figures)} numerals: the limit is {NUMERALS_A_POST}", "limit"
                )
                posts.append(Passage("", (), ()))
            else:
                posts.append(Passage(read.text, its_spans, figures))

        tags: list[Tags | RecordError] = []
        vectors = np.empty((len(posts), VECTOR_SIZE), np.float32)
        for some in self._tagger.passes(posts):
            its_tags, vectors[some] = self._tag(posts[some], texts[some], as_read[some])
            tags += its_tags
        for index, error in refused.items():
            tags[index] = error
        return tags, vectors

    def _tag(
        self, posts: list[Passage], texts: Sequence[str], as_read: list[Legible]
    ) -> tuple[list[Tags], np.ndarray]:
        sentiments, attachments, vectors = self._tagger.read(posts)
        if self._sentiment and posts:
            sentiments = self._sentiment.sentiments(posts)
        if self._numerals:
            attachments = self._numerals.attachments(posts)

        of_mentions, chances = _verdicts(sentiments.mentions), _rounded(attachments.pairs)
        categories = [CATEGORIES[best] for best in attachments.categories.argmax(1).tolist()]
        tags = []
        mention = figure = pair = 0  # the next row of each of those
        for index, (post, of_text) in enumerate(zip(posts, _verdicts(sentiments.texts), strict=True)):
            mentions, count = [], len(post.figures)
            spelled = {symbol for _, end, symbol in post.spans if end}
            for symbol in post.symbols:
                # Nothing says which words are about a stock that the text does not spell.
                sentiment, probabilities = of_mentions[mention] if symbol in spelled else of_text
                numerals = []
                for at, (start, end, _, _, value) in enumerate(post.figures):
                    if (p := chances[pair + at]) >= ATTACHED:
                        start, end = as_read[index].to_sent(start, end)
                        numerals.append(
                            Numeral(texts[index][start:end], start, end, value, p, categories[figure + at])
                        )
                mentions.append(Mention(symbol, sentiment, probabilities, numerals))
                mention, pair = mention + 1, pair + count
            figure += count
            tags.append(Tags(*of_text, mentions))
        return tags, vectors


def _verdicts(probabilities: np.ndarray) -> list[tuple[Sentiment, Probabilities]]:
    labels = map(SENTIMENTS.__getitem__, probabilities.argmax(1).tolist())
    return list(zip(labels, map(Probabilities, *_rounded(probabilities.T)), strict=True))


def _rounded(chances: np.ndarray) -> list:
    return chances.astype(np.float64).round(4).tolist()
