"""New texts near the labelled ones, for a teacher to judge."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from tickertide.models.spans import Span
from tickertide.models.tagger.passages import Passage, cut
from tickertide.training.tagger.examples import as_post

_COMMON_WORDS, _NEIGHBOURS = 14_000, 12
_KEPT_WORDS = 60  # the very commonest hold a sentence together
_LONGEST = 32  # words


def scrambled(post: Passage, others: Sequence[Passage], rng: random.Random) -> Passage:
    """Crossed with another, cropped, or with some words taken from others."""
    words, other = _words(post), _words(rng.choice(others))
    kind = rng.random()
    if kind < 0.45:
        share = rng.uniform(0.3, 0.7)
        words = words[: max(int(len(words) * share), 1)] + other[int(len(other) * share) :]
    elif kind < 0.7:
        length = max(int(len(words) * rng.uniform(0.35, 0.75)), 3)
        start = rng.randint(0, max(len(words) - length, 0))
        words = words[start : start + length]
    else:
        words = [
            rng.choice(_words(rng.choice(others)) or [word]) if rng.random() < 0.2 else word for word in words
        ]
    return _joined(words)


def reworded(post: Passage, neighbours: Mapping[str, Sequence[str]], rng: random.Random) -> Passage:
    """With related words in place of some, which puts rare words into familiar sentences."""

    def swapped(word: str | Span) -> str | Span:
        if isinstance(word, Span) or word.lower() not in neighbours or rng.random() > 0.4:
            return word
        other = rng.choice(neighbours[word.lower()])
        return other.upper() if word.isupper() else other.title() if word.istitle() else other

    return _joined([swapped(word) for word in _words(post)])


def related_words(
    posts: Iterable[Passage], meanings: Callable[[list[str]], np.ndarray]
) -> dict[str, list[str]]:
    """For each common word of `posts`, the others nearest to it in meaning. Opposites are often near."""
    counts = Counter(word for post in posts for word in post.text.lower().split() if word.isalpha())
    words = [word for word, _ in counts.most_common(_COMMON_WORDS)[_KEPT_WORDS:]]
    if len(words) <= _NEIGHBOURS:
        return {}
    vectors, related = meanings(words), {}
    for word, vector in zip(words, vectors, strict=True):
        nearest = np.argpartition(vectors @ -vector, _NEIGHBOURS)[: _NEIGHBOURS + 1]
        related[word] = sorted(words[at] for at in nearest if words[at] != word)
    return related


def _words(post: Passage) -> list[str | Span]:
    words: list[str | Span] = []
    for part in cut(post, at_figures=False):
        words += part.split() if isinstance(part, str) else [part] if isinstance(part, Span) else []
    return words


def _joined(words: list[str | Span]) -> Passage:
    text, spans = "", []
    for word in words[:_LONGEST]:
        if isinstance(word, Span):
            spans.append(Span(len(text), len(text) + 2, word.symbol))
        text += "$X " if isinstance(word, Span) else word + " "
    return as_post(text.rstrip(), spans)
