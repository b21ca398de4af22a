"""Scores a model on labelled examples, by each public set's own measure."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tickertide.evaluation.intervals import Estimate, estimate
from tickertide.models.tagger.passages import SENTIMENTS, Attachments, Passage, Sentiments
from tickertide.operators.annotate.tagging import ATTACHED
from tickertide.training.tagger.examples import Example

Measure = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # of counts by class: right, true, said
POSITIVE, NEGATIVE = SENTIMENTS.index("positive"), SENTIMENTS.index("negative")


class SentimentModel(Protocol):
    def sentiments(self, posts: Sequence[Passage]) -> Sentiments: ...


class NumeralModel(Protocol):
    def attachments(self, posts: Sequence[Passage]) -> Attachments: ...


@dataclass(frozen=True)
class Score:
    name: str
    measure: Measure
    outcomes: np.ndarray  # [labels, 3]: the post, the label, the prediction

    def estimate(self) -> Estimate:
        """Posts are resampled whole, since the labels of one err together."""
        return self._estimate(self.outcomes[:, 2])

    def baseline(self) -> float:
        """Always answering the commonest label."""
        return self._estimate(np.bincount(self.outcomes[:, 1]).argmax(0, keepdims=True)).value

    def _estimate(self, predictions: np.ndarray) -> Estimate:
        posts, labels, _ = self.outcomes.T
        classes = np.arange(self.outcomes[:, 1:].max() + 1)[:, None]
        is_true, is_said = np.broadcast_arrays(labels == classes, predictions == classes)
        terms = [*(is_true & is_said), *is_true, *is_said]
        return estimate(posts, terms, lambda *sums: self.measure(*np.split(np.array(sums), 3)))

    def __str__(self) -> str:
        return f"{self.name} {self.estimate().value:.3f}"


def accuracy(right: np.ndarray, true: np.ndarray, said: np.ndarray) -> np.ndarray:
    return right.sum(0) / said.sum(0)


def weighted_f1(right: np.ndarray, true: np.ndarray, said: np.ndarray) -> np.ndarray:
    return np.nansum(2 * right / (true + said) * true, 0) / true.sum(0)


def macro_f1(right: np.ndarray, true: np.ndarray, said: np.ndarray) -> np.ndarray:
    """Over the classes that occur among the labels or the predictions."""
    return np.nanmean(2 * right / (true + said), 0)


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


def numeral_answers(model: NumeralModel, examples: Sequence[Example]) -> tuple[list[tuple], list[tuple]]:
    """(post, label, answer) for each labelled pair, whose answer is a chance, and for each labelled category.

    A pair whose numeral or cashtag was not found has no chance of being attached.
    """
    examples = [example for example in examples if example.has_numerals]
    if not examples:
        return [], []
    said = model.attachments([example.post for example in examples])
    chances, kinds = iter(said.pairs), iter(said.categories.argmax(1))
    pairs, categories = [], []
    for index, example in enumerate(examples):
        figures = range(len(example.post.figures))
        chance = {(symbol, figure): next(chances) for symbol in example.post.symbols for figure in figures}
        kind = [next(kinds) for _ in figures]
        pairs += [(index, label, chance.get(pair, 0)) for pair, label in example.attached.items()]
        categories += [(index, label, kind[figure]) for figure, label in example.categories.items()]
    return pairs, categories


def numeral_scores(model: NumeralModel, name: str, examples: Sequence[Example]) -> Iterator[Score]:
    pairs, categories = numeral_answers(model, examples)
    decided = [(post, label, chance >= ATTACHED) for post, label, chance in pairs]
    yield from _score(f"{name}, attachment macro-F1", macro_f1, decided)
    yield from _score(f"{name}, category accuracy", accuracy, categories)
    yield from _score(f"{name}, category macro-F1", macro_f1, categories)


def _score(name: str, measure: Measure, outcomes: Sequence[tuple]) -> Iterator[Score]:
    if outcomes:
        yield Score(name, measure, np.array(outcomes, np.int64))
