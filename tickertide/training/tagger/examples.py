"""A labelled post, and the fixed split of any text into training, tuning and test."""

import re
from dataclasses import dataclass, field

import xxhash

from tickertide.models.spans import Span
from tickertide.models.tagger.passages import Passage, clean
from tickertide.operators.annotate.numerals import find_figures

_NOT_WORDING = re.compile(r"^(?:rt @user\W*?)?\$[a-z][a-z._]*|^rt @user|[\W_]+")


@dataclass
class Example:
    """Labels index `SENTIMENTS` and `CATEGORIES`, and figures go by their index. Any may be missing."""

    post: Passage
    sentiment: int | None = None
    mentions: dict[str, int] = field(default_factory=dict)
    attached: dict[tuple[str, int], bool] = field(default_factory=dict)
    categories: dict[int, int] = field(default_factory=dict)

    @property
    def has_sentiment(self) -> bool:
        return self.sentiment is not None or bool(self.mentions)

    @property
    def has_numerals(self) -> bool:
        return bool(self.attached or self.categories)


def as_post(text: str, spans: list[Span]) -> Passage:
    return Passage(text, spans, find_figures(text, spans))


def fingerprint(text: str) -> int:
    """The same for texts that differ only in links, handles, an opening cashtag, case or punctuation."""
    lowered = clean(text).lower()
    return xxhash.xxh64_intdigest((_NOT_WORDING.sub("", lowered) or lowered).encode())


def in_test_fifth(text: str) -> bool:
    return fingerprint(text) % 5 == 0


def in_tuning_slice(text: str) -> bool:
    """One training text in sixteen is never learned from, and judges every choice."""
    return fingerprint(text) // 5 % 16 == 0
