"""The review file: where step one disagrees with the labels, for a person to settle in a spreadsheet."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

import xxhash

from tickertide.errors import InputError
from tickertide.models.tagger.passages import SENTIMENTS
from tickertide.training.tagger.examples import Example
from tickertide.training.tagger.label_files import read_table
from tickertide.training.tagger.own_labels import sentiment_of
from tickertide.training.tagger.scores import SentimentModel

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", " ")


def write_review(path: Path, model: SentimentModel, examples: Sequence[Example]) -> int:
    """Write the disagreements, the model's surest first, and return their number."""
    said = model.sentiments([example.post for example in examples])
    mention_rows = iter(said.mentions)
    disagreements = []
    for example, whole in zip(examples, said.texts, strict=True):
        chances = {"": whole} | {symbol: next(mention_rows) for symbol in example.post.symbols}
        for symbol, label in _labels(example):
            answer = int(chances[symbol].argmax())
            if answer != label:
                disagreements.append((float(chances[symbol][answer]), answer, label, symbol, example))
    disagreements.sort(key=lambda row: -row[0])
    with path.open("w", newline="", encoding="utf-8-sig") as file:  # Excel needs the mark to read UTF-8
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(["id", "label", "model_label", "model_confidence", "symbol", "text"])
        for chance, answer, label, symbol, example in disagreements:
            cells = _id(example, symbol), SENTIMENTS[label], SENTIMENTS[answer], f"{chance:.2f}"
            writer.writerow([*cells, _as_text(symbol), _as_text(example.post.text)])
    return len(disagreements)


def apply_review(path: Path, examples: Sequence[Example]) -> int:
    """Take each row's `label`, or forget the label where it says `drop`. Return how many changed."""
    places: dict[str, list[tuple[Example, str, int]]] = {}
    for example in examples:
        for symbol, label in _labels(example):
            places.setdefault(_id(example, symbol), []).append((example, symbol, label))
    changed = 0
    for origin, row in read_table(path, {"id": ["id"], "label": ["label"]}):
        if row["id"].lower() not in places:
            raise InputError(
                f"{origin}: no training text has the id {row['id'][:40]!r}: give the same --data"
            )
        verdict = None if row["label"].lower() == "drop" else sentiment_of(row["label"], origin)
        for example, symbol, label in places[row["id"].lower()]:
            if verdict != label:
                _relabel(example, symbol, verdict)
                changed += 1
    return changed


def _labels(example: Example) -> Iterator[tuple[str, int]]:
    """One label for the text, with the empty symbol, unless its stocks differ."""
    if example.sentiment is not None:
        yield "", example.sentiment
    yield from [(symbol, label) for symbol, label in example.mentions.items() if label != example.sentiment]


def _relabel(example: Example, symbol: str, verdict: int | None) -> None:
    followers = (
        [symbol] if symbol else [s for s, label in example.mentions.items() if label == example.sentiment]
    )
    for follower in followers:
        if verdict is None:
            del example.mentions[follower]
        else:
            example.mentions[follower] = verdict
    if not symbol:
        example.sentiment = verdict


def _id(example: Example, symbol: str) -> str:
    """Led by a letter, so that no spreadsheet takes it for a number."""
    return "r" + xxhash.xxh64_hexdigest(f"{symbol}\0{example.post.text}".encode())


def _as_text(cell: str) -> str:
    return "'" + cell if cell.startswith(_FORMULA_STARTS) else cell
