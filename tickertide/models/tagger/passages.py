"""A post as the text models read it, and what they say about it."""

import html
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tickertide.models.spans import Span
from tickertide.records import Sentiment

SENTIMENTS: tuple[Sentiment, ...] = ("positive", "neutral", "negative")

# FinNum-1's subcategories.
CATEGORIES = (
    "forecast",
    "buy_price",
    "sell_price",
    "stop_loss",
    "support_or_resistance",
    "quote",
    "change",
    "money",
    "relative_percentage",
    "absolute_percentage",
    "exercise_price",
    "maturity_date",
    "indicator",
    "date",
    "time",
    "quantity",
    "product_number",
)

LINK = r"(?:[Hh][Tt][Tt][Pp][Ss]?:/|www\.|pic\.twitter\.com/|\b(?:[a-z0-9-]{1,30}\.){1,3}[a-z]{2,6}/)\S*"
HANDLE = r"(?<!\w)@(?:[A-Za-z_]|\d\w{0,11}[A-Za-z_]{3})\w*"  # "@48" and "@48k" are prices

# Research sets of tweets write URL and AT_USER in their place.
_LINK = re.compile(LINK + r"|\bURL\b")
_HANDLE = re.compile(HANDLE + "|AT_USER")
_ENTITY = re.compile(r"&#?\w{1,8};")  # html.unescape alone also reads "S&P&gt" and unbounded digits
_INVISIBLE = re.compile("[\ud800-\udfff\u200b-\u200f\ufe0e\ufe0f\ufeff\U0001f3fb-\U0001f3ff]")


class Figure(NamedTuple):
    """Characters `start:end` are a numeral, and `digits_start:digits_end` that without sign or unit."""

    start: int
    end: int
    digits_start: int
    digits_end: int
    value: float


class Passage(NamedTuple):
    text: str
    spans: Sequence[Span]
    figures: Sequence[Figure]

    @property
    def symbols(self) -> list[str]:
        """One a mention, in order of first span."""
        return list({symbol: None for _, _, symbol in self.spans})


class Sentiments(NamedTuple):
    """Probabilities in the order of `SENTIMENTS`. Mentions run post by post, as `Passage.symbols` lists them."""

    texts: np.ndarray  # [posts, 3]
    mentions: np.ndarray  # [mentions, 3]


class Attachments(NamedTuple):
    """Pairs run post by post, then mention by mention, then figure by figure."""

    pairs: np.ndarray  # [pairs], the chance that the figure belongs to the mention
    categories: np.ndarray  # [figures, len(CATEGORIES)]


def clean(text: str) -> str:
    """Decode HTML entities, drop links and invisible characters, and make every handle the same."""
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return _HANDLE.sub("@user", _LINK.sub("", _INVISIBLE.sub("", text)))


def cut(post: Passage, at_figures: bool = True) -> list[str | Span | Figure]:
    """The post in order: stretches of text, with a span or a figure in place of its own characters.

    A stock that the text does not spell comes first, as the cashtag does in "$ACME - Outlook lifted".
    """
    marks: list[tuple[int, int, Span | Figure]] = [(span.start, span.end, span) for span in post.spans]
    if at_figures:
        marks += [(figure.digits_start, figure.digits_end, figure) for figure in post.figures]
    parts: list[str | Span | Figure] = []
    cursor = 0
    for start, end, mark in sorted(marks):
        parts += (post.text[cursor:start], mark)
        cursor = end
    parts.append(post.text[cursor:])
    return parts
