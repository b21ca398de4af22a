"""Reads the public labelled sets as their makers publish them, and keeps their test texts out of training."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tickertide.errors import InputError
from tickertide.models.spans import Span
from tickertide.models.tagger.passages import CATEGORIES, SENTIMENTS, Passage
from tickertide.training.tagger.examples import Example, as_post, fingerprint, in_test_fifth, in_tuning_slice
from tickertide.training.tagger.label_files import read_bytes, read_table
from tickertide.training.tagger.own_labels import (
    read_own_labels,
    sentiment_of,
    whole_text_example,
    with_cashtags,
)

_DECISION = re.compile(r"""['"](.+?)['"]: ['"](positive|neutral|negative)['"](?:, |})""")


@dataclass(frozen=True)
class LabelledSet:
    name: str
    train: list[Example]
    tuning: list[Example]
    test: list[Example]


Split = tuple[list[Example], list[Example]]  # training, test


def load_sets(sources: Sequence[str]) -> list[LabelledSet]:
    """Each source is `NAME=FOLDER` for a public set, or the path of a CSV of the user's own."""
    splits: list[tuple[str, Split]] = []
    for source in sources:
        name, _, folder = source.partition("=")
        if name in READERS:
            splits.append((name, READERS[name](Path(folder).expanduser())))
        elif Path(source).is_file():
            splits.append((Path(source).name, _fifth(read_own_labels(Path(source)))))
        else:
            raise InputError(
                f"{source} is neither a CSV file nor NAME=FOLDER with one of: {', '.join(READERS)}"
            )
    tested = {fingerprint(example.post.text) for _, (_, test) in splits for example in test}
    sets = []
    for name, (train, test) in splits:
        labelled = LabelledSet(name, [], [], test)
        for example in train:
            if fingerprint(example.post.text) not in tested:
                (labelled.tuning if in_tuning_slice(example.post.text) else labelled.train).append(example)
        sets.append(labelled)
    return sets


def _fifth(examples: list[Example]) -> Split:
    split: Split = [], []
    for example in examples:
        split[in_test_fifth(example.post.text)].append(example)
    return split


def _phrasebank(folder: Path) -> Split:
    """Sentences short of unanimous agreement come without a label, as text to distil on."""

    def sentences(name: str) -> dict[str, int]:
        path = folder / name
        lines = enumerate(re.split("\r\n?|\n", read_bytes(path).decode("latin-1")), 1)
        pairs = [(number, line.rpartition("@")) for number, line in lines if line.strip()]
        return {text: sentiment_of(label, f"{path}:{number}") for number, (text, _, label) in pairs}

    unanimous = sentences("Sentences_AllAgree.txt")
    train, test = _fifth([Example(as_post(text, []), label) for text, label in unanimous.items()])
    disputed = [text for text in sentences("Sentences_50Agree.txt") if text not in unanimous]
    return train + [Example(as_post(text, [])) for text in disputed], test


def _twitter_fin_news(folder: Path) -> Split:
    def read(name: str) -> list[Example]:
        labels = {"0": "negative", "1": "positive", "2": "neutral"}
        return [
            whole_text_example(row["text"], sentiment_of(labels.get(row["label"], row["label"]), origin))
            for origin, row in read_table(folder / name, {"text": ["text"], "label": ["label"]})
        ]

    return read("sent_train.csv"), read("sent_valid.csv")


def _stockemotions(folder: Path) -> Split:
    def read(name: str) -> list[Example]:
        columns = {"original": ["original"], "senti_label": ["senti_label"], "ticker": ["ticker"]}
        examples = []
        for origin, row in read_table(folder / name, columns):
            label = sentiment_of(row["senti_label"], origin)
            example = whole_text_example(row["original"], label)
            if row["ticker"] in example.post.symbols:
                example.mentions[row["ticker"]] = label
            examples.append(example)
        return examples

    return read("train.csv"), read("val.csv")


def _sentfin(folder: Path) -> Split:
    examples = []
    for _, row in read_table(folder / "SEntFiN.csv", {"title": ["title"], "decisions": ["decisions"]}):
        title = row["title"]
        # A pattern, since names like Moody's break the column's quoting.
        labels = {name: SENTIMENTS.index(label) for name, label in _DECISION.findall(row["decisions"])}
        spans: list[Span] = []
        for name in sorted(labels, key=len, reverse=True):
            for pattern in (rf"(?<!\w){re.escape(name)}(?!\w)", re.escape(name)):
                found = [Span(*match.span(), name) for match in re.finditer(pattern, title, re.IGNORECASE)]
                free = [new for new in found if all(new.end <= s.start or s.end <= new.start for s in spans)]
                if free:
                    break
            spans += free or [Span(0, 0, name)]
        agreed = set(labels.values())
        examples.append(
            Example(as_post(title, sorted(spans)), agreed.pop() if len(agreed) == 1 else None, labels)
        )
    return _fifth(examples)


class _Pair(msgspec.Struct):
    tweet: str
    target_num: str
    offset: int
    target_cashtag: str
    relation: int


class _Categorised(msgspec.Struct):
    target_num: list[str]
    subcategory: list[str]
    tweet: str = ""


def _finnum2(folder: Path) -> Split:
    def read(name: str) -> list[Example]:
        examples: dict[str, Example] = {}
        for pair in _json(folder / name, list[_Pair]):
            example = examples.setdefault(pair.tweet, Example(with_cashtags(pair.tweet)))
            # A pair whose numeral or cashtag the finders miss is kept, and scored as "not attached".
            figure = _figure_at(example.post, pair.offset, pair.offset + len(pair.target_num))
            example.attached[_symbol_at(example.post, pair.target_cashtag), figure] = bool(pair.relation)
        return list(examples.values())

    return read("train.json"), read("dev.json")


def _finnum1(folder: Path) -> Split:
    def read(name: str) -> list[Example]:
        examples: dict[str, Example] = {}
        for record in _json(folder / name, list[_Categorised]):
            example = examples.setdefault(record.tweet, Example(with_cashtags(record.tweet)))
            post = example.post
            written = [post.text[figure.digits_start : figure.digits_end] for figure in post.figures]
            targets = [target.rstrip(".") for target in record.target_num]
            for digits in set(targets):
                # The set gives no offsets, so a numeral counts only where its place is certain.
                places = [index for index, found in enumerate(written) if found == digits]
                kinds = [kind for at, kind in zip(targets, record.subcategory, strict=True) if at == digits]
                if len(places) == len(kinds):
                    example.categories |= zip(places, map(_category, kinds), strict=True)
        return [example for example in examples.values() if example.categories]

    return read("train.json"), read("dev.json")


def _category(subcategory: str) -> int:
    name = subcategory.lower().replace(" ", "_")
    return CATEGORIES.index(f"{name}_percentage" if name in ("relative", "absolute") else name)


def _figure_at(post: Passage, start: int, end: int) -> int:
    found = (index for index, figure in enumerate(post.figures) if figure.start < end and start < figure.end)
    return next(found, -1 - start)


def _symbol_at(post: Passage, cashtag: str) -> str:
    wanted = re.sub(r"[^A-Z.].*", "", cashtag.upper().replace("_", ".")).rstrip(".")
    if wanted in post.symbols:
        return wanted
    return next((symbol for symbol in post.symbols if symbol.split(".")[0] == wanted.split(".")[0]), wanted)


def _json(path: Path, kind: type) -> list:
    try:
        return msgspec.json.decode(read_bytes(path), type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is not the published file: {error}") from None


READERS: dict[str, Callable[[Path], Split]] = {
    "phrasebank": _phrasebank,
    "twitter_fin_news": _twitter_fin_news,
    "sentfin": _sentfin,
    "stockemotions": _stockemotions,
    "finnum1": _finnum1,
    "finnum2": _finnum2,
}
