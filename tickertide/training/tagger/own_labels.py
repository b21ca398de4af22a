"""Reads a user's own labels: a CSV with `text`, and a `label` or a `numeral` in each row."""

import re
from pathlib import Path

from tickertide.errors import InputError, RecordError
from tickertide.models.tagger.passages import CATEGORIES, SENTIMENTS, Passage
from tickertide.operators.annotate.mentions import MentionFinder
from tickertide.operators.annotate.numerals import find_figures
from tickertide.records import canonical_symbol
from tickertide.training.tagger.examples import Example, as_post
from tickertide.training.tagger.label_files import read_table

_FINDER = MentionFinder()
_SYNONYMS = {"bullish": "positive", "bearish": "negative"}
_ANSWERS = {"": True, "yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
_TEXT = {"text": ["text", "sentence", "tweet", "headline"]}
_LABELS = {
    "label": ["label", "sentiment"],
    "symbol": ["symbol", "ticker"],
    "numeral": ["numeral"],
    "category": ["category"],
    "attached": ["attached"],
}


def with_cashtags(text: str) -> Passage:
    return as_post(text, _FINDER.in_tweet(text))


def sentiment_of(label: str, origin: str) -> int:
    word = label.strip().lower()
    word = _SYNONYMS.get(word, word)
    if word not in SENTIMENTS:
        raise InputError(f"{origin}: the label is {label[:40]!r}: write positive, neutral or negative")
    return SENTIMENTS.index(word)


def whole_text_example(text: str, label: int) -> Example:
    """The label is also each stock's when there is one stock, or one unbroken list of them."""
    post = with_cashtags(text)
    gaps = [text[left.end : right.start] for left, right in zip(post.spans, post.spans[1:], strict=False)]
    spoken_of_together = len(post.symbols) == 1 or not any(re.search(r"\w", gap) for gap in gaps)
    return Example(post, label, dict.fromkeys(post.symbols, label) if spoken_of_together else {})


def read_own_labels(path: Path) -> list[Example]:
    """Rows with the same text add up to one example."""
    examples: dict[str, Example] = {}
    for origin, row in read_table(path, _TEXT, _LABELS):
        text = row["text"]
        if not text:
            raise InputError(f"{origin}: the text is empty: fill it in or delete the row")
        example = examples.setdefault(text, Example(with_cashtags(text)))
        symbol = _symbol(row["symbol"], example.post, origin) if row["symbol"] else None
        if row["numeral"]:
            _label_numeral(example, symbol, row, origin)
        if row["label"] or not row["numeral"]:
            label = sentiment_of(row["label"], origin)
            if symbol:
                example.mentions[symbol] = label
            else:
                example.sentiment = label
                example.mentions = whole_text_example(text, label).mentions | example.mentions
    if not examples:
        raise InputError(f"{path} has a header and no rows: add labelled texts")
    for example in examples.values():
        if example.sentiment is None and len(example.post.symbols) == 1:
            example.sentiment = example.mentions.get(example.post.symbols[0])
    return list(examples.values())


def _symbol(written: str, post: Passage, origin: str) -> str:
    try:
        symbol = canonical_symbol(written)
    except RecordError as error:
        raise InputError(f"{origin}: {error}") from None
    if symbol not in post.symbols:
        raise InputError(
            f"{origin}: the text has no ${symbol}: write that cashtag in it, or leave symbol empty"
        )
    return symbol


def _label_numeral(example: Example, symbol: str | None, row: dict[str, str], origin: str) -> None:
    places = _places(row["numeral"], example.post, origin)
    category = row["category"].lower().replace(" ", "_")
    if category and category not in CATEGORIES:
        raise InputError(f"{origin}: the category is {row['category'][:40]!r}: use {', '.join(CATEGORIES)}")
    if row["attached"].lower() not in _ANSWERS:
        raise InputError(f"{origin}: attached is {row['attached'][:40]!r}: write yes or no")
    if not (category or symbol):
        raise InputError(f"{origin}: the numeral has no category and no symbol: give one or both")
    for place in places:
        if category:
            example.categories[place] = CATEGORIES.index(category)
        if symbol:
            example.attached[symbol, place] = _ANSWERS[row["attached"].lower()]


def _places(cell: str, post: Passage, origin: str) -> list[int]:
    """The figures that are spelled so, or else have that value: a spreadsheet saves 187.50 as 187.5."""
    spellings = [{post.text[f.start : f.end], post.text[f.digits_start : f.digits_end]} for f in post.figures]
    places = [index for index, spelled in enumerate(spellings) if cell.lstrip("$") in spelled]
    if not places and len(written := find_figures(cell, [])) == 1:
        places = [index for index, figure in enumerate(post.figures) if figure.value == written[0].value]
    if not places:
        found = ", ".join(post.text[figure.start : figure.end] for figure in post.figures[:10])
        raise InputError(
            f"{origin}: the text has no numeral {cell[:40]!r}: "
            + (f"give one a row, of {found}" if found else "it has none, so leave that cell empty")
        )
    return places
