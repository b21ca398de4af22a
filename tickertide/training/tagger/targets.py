"""What the one-pass tagger learns from: posts with target distributions, from labels or from teachers."""

import random
from dataclasses import dataclass

import numpy as np

from tickertide.models.spans import Span
from tickertide.models.tagger.passages import CATEGORIES, SENTIMENTS, Passage
from tickertide.models.tagger.tagger import VECTOR_SIZE
from tickertide.training.tagger.examples import Example, as_post
from tickertide.training.tagger.scores import NEGATIVE, POSITIVE

_MIXED = (0.28, 0.44, 0.28)  # the whole of a text that is for one stock and against another
_JOINTS = (" ", ". ", ", ", " while ", " but ", "; ", "\n", ", but ", " and ", " - ")


@dataclass
class TrainingPost:
    """A row's sum is its weight in the loss, so a row of zeros teaches nothing."""

    post: Passage
    text: np.ndarray  # [3]
    mentions: np.ndarray  # [mentions, 3]
    pairs: np.ndarray  # [mentions, figures, 2]: not attached, attached
    categories: np.ndarray  # [figures, len(CATEGORIES)]
    vector: np.ndarray  # [VECTOR_SIZE]

    @classmethod
    def blank(cls, post: Passage) -> "TrainingPost":
        mentions, figures, kinds = len(post.symbols), len(post.figures), len(SENTIMENTS)
        shapes = (
            (kinds,),
            (mentions, kinds),
            (mentions, figures, 2),
            (figures, len(CATEGORIES)),
            (VECTOR_SIZE,),
        )
        return cls(post, *(np.zeros(shape, np.float32) for shape in shapes))

    def take_labels(self, example: Example) -> "TrainingPost":
        """Labels overrule whatever a teacher said."""
        symbols = self.post.symbols
        if example.sentiment is not None:
            _certain(self.text, example.sentiment)
        for symbol, label in example.mentions.items():
            _certain(self.mentions[symbols.index(symbol)], label)
        if example.sentiment is None and {POSITIVE, NEGATIVE} <= set(example.mentions.values()):
            self.text[:] = _MIXED
        for (symbol, figure), attached in example.attached.items():
            if symbol in symbols and figure >= 0:
                _certain(self.pairs[symbols.index(symbol), figure], int(attached))
        for figure, category in example.categories.items():
            _certain(self.categories[figure], category)
        return self


def _certain(row: np.ndarray, label: int) -> None:
    row[:] = 0
    row[label] = 1


def with_a_stock(item: TrainingPost, rng: random.Random) -> TrainingPost:
    """A text that names no stock, with a cashtag put before or behind it, says the same of that stock."""
    text = item.post.text
    if rng.random() < 0.7:
        post = as_post("$X" + rng.choice((" ", " ", " - ", ": ")) + text, [Span(0, 2, "X")])
    else:
        post = as_post(text + " $X", [Span(len(text) + 1, len(text) + 3, "X")])
    named = TrainingPost.blank(post)
    named.text[:] = named.mentions[:] = item.text
    return named


def spliced(left: TrainingPost, right: TrainingPost, rng: random.Random) -> TrainingPost:
    """Two real posts as one, in which each stock keeps its own post's sentiment."""
    opening = left.post.text + rng.choice(_JOINTS)
    shift = len(opening)
    moved = [Span(span.start + shift, span.end + shift, span.symbol + "'") for span in right.post.spans]
    joined = TrainingPost.blank(as_post(opening + right.post.text, [*left.post.spans, *moved]))
    joined.mentions[:] = np.concatenate([left.mentions, right.mentions])
    if {left.mentions.argmax(), right.mentions.argmax()} == {POSITIVE, NEGATIVE}:
        joined.text[:] = _MIXED
    return joined


def can_splice(item: TrainingPost) -> bool:
    """A short post that opens with its only stock, so that where it starts is clear."""
    post = item.post
    short = 10 < len(post.text) < 75
    return (
        short
        and len(post.spans) == 1
        and post.spans[0].start == 0 < post.spans[0].end
        and bool(item.mentions.any())
    )
