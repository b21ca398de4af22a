"""Asks the full-size models, or an earlier tagger, about posts. The slow answers are kept for the next run."""

import logging
import random
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
import xxhash

from tickertide.errors import InputError
from tickertide.models.spans import Span
from tickertide.models.tagger.passages import CATEGORIES, SENTIMENTS, Passage
from tickertide.models.tagger.sentence_encoder import SentenceEncoder
from tickertide.models.tagger.tagger import Tagger
from tickertide.models.tagger.teachers import NumeralTeacher, SentimentTeacher
from tickertide.training.tagger.fine_tuning import half_precision
from tickertide.training.tagger.targets import TrainingPost

log = logging.getLogger(__name__)

_CHUNK = 2000
_PAIRS_A_POST = 3  # each costs a pass
_TEMPERATURE = 1.5  # a fine-tuned transformer is surer than it is right


class Answers:
    """Float32 rows by teacher and question, in SQLite. With no path they last for this run."""

    def __init__(self, path: Path | None, device: str) -> None:
        self.device = device
        try:
            self._store = sqlite3.connect(path or ":memory:")
            self._store.execute("create table if not exists answers (question blob primary key, answer blob)")
        except sqlite3.Error as error:
            raise InputError(f"{path} cannot keep the teachers' answers: {error}") from None

    def ask(self, teacher: str, questions: Sequence, answer: Callable[[list], Iterable]) -> list[np.ndarray]:
        keys = [xxhash.xxh128_digest(ascii((teacher, question)).encode()) for question in questions]
        unknown = list({key: q for key, q in zip(keys, questions, strict=True) if not self._row(key)}.items())
        for start in range(0, len(unknown), _CHUNK):
            chunk = unknown[start : start + _CHUNK]
            with half_precision(self.device), torch.no_grad(), self._store:
                rows = (np.asarray(row, np.float32).tobytes() for row in answer([q for _, q in chunk]))
                self._store.executemany(
                    "insert into answers values (?, ?)", zip(dict(chunk), rows, strict=True)
                )
            log.info(f"{teacher}: {start + len(chunk):,} of {len(unknown):,}")
        return [np.frombuffer(self._row(key)[0], np.float32) for key in keys]

    def _row(self, key: bytes) -> tuple[bytes]:
        return self._store.execute("select answer from answers where question = ?", (key,)).fetchone()


def teach_sentiment(items: Sequence[TrainingPost], part: Path, answers: Answers) -> None:
    teacher = cache(lambda: SentimentTeacher.load(part, answers.device))

    def answer(posts: list[Passage]) -> list[torch.Tensor]:
        return teacher().logits([teacher().encode(post) for post in posts])

    rows = answers.ask(_name(part), [item.post for item in items], answer)
    for item, logits in zip(items, rows, strict=True):
        chances = _softened(logits.reshape(-1, len(SENTIMENTS)))
        item.text[:], item.mentions[:] = chances[0], chances[1:]


def teach_numerals(items: Sequence[TrainingPost], part: Path, answers: Answers) -> None:
    """Every figure's category, and the attachment of a few pairs. Each post has a stock and a figure."""
    teacher = cache(lambda: NumeralTeacher.load(part, answers.device))

    def answer(asked: list[tuple[Passage, tuple[str, int]]]) -> list[torch.Tensor]:
        return teacher().logits([next(teacher().encode(post, [pair])) for post, pair in asked])

    questions = []
    for item in items:
        pairs = [(symbol, at) for symbol in item.post.symbols for at in range(len(item.post.figures))]
        chosen = random.Random(ascii(item.post.text)).sample(pairs, min(_PAIRS_A_POST, len(pairs)))
        questions += [(item, pair, len(chosen)) for pair in chosen]
    rows = answers.ask(_name(part), [(item.post, pair) for item, pair, _ in questions], answer)
    for (item, (symbol, figure), passes), row in zip(questions, rows, strict=True):
        logits = row.reshape(-1, 1 + len(CATEGORIES))
        item.pairs[item.post.symbols.index(symbol), figure] = _softened(np.array([0, logits[0, 0]]))
        item.categories += _softened(logits[1:, 1:], temperature=1) / passes


def recall_sentiment(items: Sequence[TrainingPost], tagger: Tagger) -> None:
    said = tagger.sentiments([item.post for item in items])
    mentions = _split(said.mentions, [len(item.mentions) for item in items])
    for item, text, its_mentions in zip(items, said.texts, mentions, strict=True):
        item.text[:], item.mentions[:] = text, its_mentions


def recall_numerals(items: Sequence[TrainingPost], tagger: Tagger) -> None:
    """A post's pairs weigh no more in all than those that a teacher would be asked about."""
    said = tagger.attachments([item.post for item in items])
    pairs = _split(said.pairs, [item.pairs.size // 2 for item in items])
    categories = _split(said.categories, [len(item.categories) for item in items])
    for item, chances, its_categories in zip(items, pairs, categories, strict=True):
        weight = min(_PAIRS_A_POST / len(chances), 1)
        item.pairs[:] = weight * np.column_stack([1 - chances, chances]).reshape(item.pairs.shape)
        item.categories[:] = its_categories


def word_feelings(words: Sequence[str], part: Path, answers: Answers) -> np.ndarray:
    """The sentiment model's state [words, hidden] on "$X word": a start for the rarer words."""
    teacher = cache(lambda: SentimentTeacher.load(part, answers.device))

    def answer(chunk: list[str]) -> np.ndarray:
        passes = [teacher().encode(Passage(f" {word}", [Span(0, 0, "X")], [])) for word in chunk]
        batches = (passes[at : at + 250] for at in range(0, len(passes), 250))
        return torch.cat([teacher().states(batch)[1::2] for batch in batches]).cpu().numpy()

    return np.stack(answers.ask(_name(part) + " on words", words, answer))


def meanings(texts: Sequence[str], source: str, answers: Answers) -> np.ndarray:
    encoder = cache(lambda: SentenceEncoder(source, answers.device))
    return np.stack(answers.ask(source, texts, lambda chunk: encoder()(chunk)))


def _split(rows: np.ndarray, counts: list[int]) -> list[np.ndarray]:
    return np.split(rows, np.cumsum(counts, dtype=np.int64))[:-1]


def _softened(logits: np.ndarray, temperature: float = _TEMPERATURE) -> np.ndarray:
    odds = np.exp((logits - logits.max(-1, keepdims=True)) / temperature)
    return odds / odds.sum(-1, keepdims=True)


def _name(part: Path) -> str:
    """The head is trained with the encoder, so its hash tells one teacher from another."""
    return f"{part.name} {xxhash.xxh32_hexdigest((part / 'head.safetensors').read_bytes())}"
