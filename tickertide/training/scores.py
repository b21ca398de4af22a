"""Scores a model on labelled examples, by each public set's own measure."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tickertide.models.posts import SENTIMENTS, Attachments, Post, Sentiments
from tickertide.training.examples import Example

Measure = Callable[[np.ndarray, np.ndarray], float]
POSITIVE, NEGATIVE = SENTIMENTS.index("positive"), SENTIMENTS.index("negative")


class SentimentModel(Protocol):
    def sentiments(self, posts: Sequence[Post]) -> Sentiments: ...


class NumeralModel(Protocol):
    def attachments(self, posts: Sequence[Post]) -> Attachments: ...


@dataclass(frozen=True)
class Score:
    name: str
    measure: Measure
    outcomes: np.ndarray  # [labels, 3]: the post, the label, the prediction

    @property
    def value(self) -> float:
        return self.measure(self.outcomes[:, 1], self.outcomes[:, 2])

    def interval(self, draws: int = 1000) -> tuple[float, float]:
        """95%, by resampling posts, since the labels of one post err together."""
        posts = np.split(self.outcomes, np.flatnonzero(np.diff(self.outcomes[:, 0])) + 1)
        sizes = np.array([len(post) for post in posts])
        rng = np.random.default_rng(0)
        values = []
        for _ in range(draws):
            times = np.bincount(rng.integers(len(posts), size=len(posts)), minlength=len(posts))
            drawn = np.repeat(self.outcomes, np.repeat(times, sizes), axis=0)
            values.append(self.measure(drawn[:, 1], drawn[:, 2]))
        low, high = np.quantile(values, (0.025, 0.975))
        return float(low), float(high)

    def baseline(self) -> float:
        """Always answering the commonest label."""
        labels = self.outcomes[:, 1]
        return self.measure(labels, np.full_like(labels, np.bincount(labels).argmax()))

    def __str__(self) -> str:
        return f"{self.name} {self.value:.3f}"


def accuracy(labels: np.ndarray, predictions: np.ndarray) -> float:
    return float(np.mean(labels == predictions))


def weighted_f1(labels: np.ndarray, predictions: np.ndarray) -> float:
    f1, support = _f1(labels, predictions)
    return float(np.average(f1, weights=support))


def macro_f1(labels: np.ndarray, predictions: np.ndarray) -> float:
    return float(_f1(labels, predictions)[0].mean())


def _f1(labels: np.ndarray, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """F1 and support of each class that occurs among the labels or the predictions."""
    classes = max(labels.max(), predictions.max()) + 1
    support, said = np.bincount(labels, minlength=classes), np.bincount(predictions, minlength=classes)
    right = np.bincount(labels[labels == predictions], minlength=classes)
    occurs = support + said > 0
    return 2 * right[occurs] / (support + said)[occurs], support[occurs]


def sentiment_scores(model: SentimentModel, name: str, examples: Sequence[Example]) -> Iterator[Score]:
    examples = [example for example in examples if example.has_sentiment]
    if not examples:
        return
    said = model.sentiments([example.post for example in examples])
    rows = iter(said.mentions.argmax(1))
    by_symbol = [{symbol: next(rows) for symbol in example.post.symbols} for example in examples]
    mentions = [
        (i, label, by_symbol[i][s]) for i, e in enumerate(examples) for s, label in e.mentions.items()
    ]
    answers = said.texts.argmax(1)
    if name == "stockemotions":
        answers = np.where(said.texts[:, POSITIVE] > said.texts[:, NEGATIVE], POSITIVE, NEGATIVE)
    texts = [(i, e.sentiment, answers[i]) for i, e in enumerate(examples) if e.sentiment is not None]
    if name == "twitter_fin_news":
        yield from _score(f"{name}, weighted F1", weighted_f1, texts)
    elif name == "stockemotions":
        yield from _score(f"{name}, accuracy of the sign", accuracy, texts)
    else:
        conflicting = [row for row in mentions if len(set(examples[row[0]].mentions.values())) > 1]
        yield from _score(f"{name}, accuracy", accuracy, texts if name != "sentfin" else [])
        yield from _score(f"{name}, accuracy per stock", accuracy, mentions)
        yield from _score(f"{name}, the same where labels conflict", accuracy, conflicting)


def numeral_scores(model: NumeralModel, name: str, examples: Sequence[Example]) -> Iterator[Score]:
    """A labelled pair whose numeral or cashtag was not found counts as an answer of "not attached"."""
    examples = [example for example in examples if example.has_numerals]
    if not examples:
        return
    said = model.attachments([example.post for example in examples])
    chances, kinds = iter(said.pairs), iter(said.categories.argmax(1))
    pairs, categories = [], []
    for index, example in enumerate(examples):
        figures = range(len(example.post.figures))
        chance = {(symbol, figure): next(chances) for symbol in example.post.symbols for figure in figures}
        kind = [next(kinds) for _ in figures]
        pairs += [(index, label, chance.get(pair, 0) >= 0.5) for pair, label in example.attached.items()]
        categories += [(index, label, kind[figure]) for figure, label in example.categories.items()]
    yield from _score(f"{name}, attachment macro-F1", macro_f1, pairs)
    yield from _score(f"{name}, category accuracy", accuracy, categories)
    yield from _score(f"{name}, category macro-F1", macro_f1, categories)


def _score(name: str, measure: Measure, outcomes: Sequence[tuple]) -> Iterator[Score]:
    if outcomes:
        yield Score(name, measure, np.array(outcomes, np.int64))
