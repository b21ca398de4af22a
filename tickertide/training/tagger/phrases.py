"""Invents labelled posts from `phrases.toml` and `headlines.toml`: slang, negation, options, contrasts, price
levels and company news.

The public sets have few posts that praise one stock and damn another, and 24 stop losses in all.
"""

import random
import re
import string
import tomllib
from collections.abc import Callable
from pathlib import Path

from tickertide.models.spans import Span
from tickertide.models.tagger.passages import CATEGORIES, SENTIMENTS
from tickertide.training.tagger.examples import Example, as_post

_CHOICE = re.compile(r"\(([^()]*)\)")
_WORD = re.compile(r"<(\w+)>")
_SLOT = re.compile(r"\{(!?)([\w:]+)\}")
_BOOK, _NEWS = (
    tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))
    for name in ("phrases.toml", "headlines.toml")
)
_WORDS = _BOOK["words"] | _NEWS["words"]
_WITH_NUMERALS = {
    kind: [one for one in phrases + _NEWS["phrases"][kind] if any(f"{name}}}" in one for name in CATEGORIES)]
    for kind, phrases in _BOOK["phrases"].items()
}
_MONTHS = ("Jan", "Feb", "March", "April", "June", "Aug", "Sept", "Oct", "Dec")
_AMOUNTS = ("B", "M", " billion", " million", " bln")
_STOCKS = {"up": "positive", "flat": "neutral", "down": "negative"}


class _Draft:
    """One post, written left to right, with the labels of what it holds so far."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.text = ""
        self.spans: list[Span] = []
        self.mentions: dict[str, int] = {}
        self.numerals: list[tuple[range, str, list[str]]] = []  # characters, category, owners

    def phrase(self, sentiment: str, numerals_only: bool = False) -> None:
        rng = self.rng
        template = self._choose(
            rng.choice((_WITH_NUMERALS if numerals_only else _BOOK["phrases"])[sentiment])
        )
        emoji = rng.choice(_BOOK["emoji"][sentiment]) * rng.choice((1, 1, 2, 3))
        if not numerals_only and rng.random() < 0.07:
            template = "{s} " + emoji
        elif "{s}" not in template:
            template = "{s} " + template if rng.random() < 0.75 else template + " {s}"
        if rng.random() < 0.12:
            template += " " + rng.choice(_BOOK["closers"])
        self.write(template + (" " + emoji if rng.random() < 0.12 else ""), sentiment)

    def headline(self, sentiment: str) -> None:
        self.write(self.rng.choice(_NEWS["phrases"][sentiment]), sentiment)

    def levels(self) -> None:
        kinds = self.rng.sample(sorted(_BOOK["levels"]), self.rng.randint(1, 3))
        joint = self.rng.choice((", ", " ", ". ", "\n", " | "))
        self.write("{s} " + joint.join(self.rng.choice(_BOOK["levels"][kind]) for kind in kinds), None)

    def quotes(self) -> None:
        """A list of stocks, each with a number of its own."""
        entry, joint = self.rng.choice(_BOOK["listings"]), self.rng.choice((" ", " ", ", ", "\n", " | "))
        for place in range(self.rng.randint(2, 5)):
            self.write(joint * bool(place) + entry, None)

    def numbers_first(self) -> None:
        first, other = self.rng.choice(_BOOK["leading"])
        joint = self.rng.choice((", ", " and ", "; ", " ", " & "))
        for entry in [first, *[joint + other] * self.rng.randint(0, 2)]:
            self.write(entry, None)

    def write(self, template: str, sentiment: str | None) -> None:
        rng = self.rng
        own: list[str] = []
        level = 10 ** rng.uniform(0, 3.1)
        pieces = _SLOT.split(self._choose(template))
        self.text += pieces[0]
        for unowned, slot, after in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
            if slot == "s":
                own.append(self._stock(sentiment))
                if rng.random() < 0.08:
                    self.text += rng.choice((" ", " and ", ", ", " & "))
                    own.append(self._stock(sentiment))
            elif slot in _STOCKS:
                self._stock(_STOCKS[slot])
            else:
                written = _spell(slot, level, rng)
                where = range(len(self.text), len(self.text) + len(written))
                self.numerals.append((where, slot.rpartition(":")[2], [] if unowned else own))
                self.text += written
            self.text += after

    def example(self) -> Example:
        post = as_post(self.text, self.spans)
        leanings = {SENTIMENTS[label] for label in self.mentions.values()}
        leanings = leanings - {"neutral"} or leanings
        example = Example(
            post, SENTIMENTS.index(min(leanings)) if len(leanings) == 1 else None, self.mentions
        )
        for index, figure in enumerate(post.figures):
            for where, category, owners in self.numerals:
                if figure.digits_start in where:
                    example.categories[index] = CATEGORIES.index(category)
                    example.attached |= {(symbol, index): symbol in owners for symbol in post.symbols}
        return example

    def _stock(self, sentiment: str | None) -> str:
        symbol = "".join(self.rng.choices(string.ascii_uppercase, k=self.rng.choice((3, 4, 4))))
        self.spans.append(Span(len(self.text), len(self.text) + len(symbol) + 1, symbol))
        self.text += "$" + symbol
        if sentiment:
            self.mentions[symbol] = SENTIMENTS.index(sentiment)
        return symbol

    def _choose(self, template: str) -> str:
        template = _WORD.sub(lambda name: f"({_WORDS[name[1]]})", template)
        while _CHOICE.search(template):
            template = _CHOICE.sub(lambda choice: self.rng.choice(choice[1].split("|")), template)
        return template


def invent_opinions(count: int, seed: int) -> list[Example]:
    """Many speak of two or three stocks, each in its own way."""

    def compose(draft: _Draft) -> None:
        is_news = draft.rng.random() < 0.35
        clause = draft.headline if is_news else draft.phrase
        if draft.rng.random() < 0.1:
            draft.write(draft.rng.choice((_NEWS if is_news else _BOOK)["phrases"]["comparisons"]), None)
        else:
            _join(draft, lambda: clause(draft.rng.choices(SENTIMENTS, (3, 2, 3))[0]), 0.2 if is_news else 0.5)

    return _invent(count, seed, compose)


def invent_levels(count: int, seed: int) -> list[Example]:
    """Each holds at least one numeral."""

    def clause(draft: _Draft) -> None:
        if draft.rng.random() < 0.45:
            draft.levels()
        else:
            draft.phrase(draft.rng.choice(SENTIMENTS), numerals_only=True)

    def compose(draft: _Draft) -> None:
        rng = draft.rng
        if rng.random() < 0.08:
            draft.quotes()
        elif rng.random() < 0.1:
            draft.numbers_first()
        elif rng.random() < 0.18:
            draft.phrase(rng.choice(SENTIMENTS))
            draft.write(
                rng.choice((" while ", " as ", " with ", ". ", ", ")) + rng.choice(_BOOK["asides"]), None
            )
        else:
            _join(draft, lambda: clause(draft), 0.5)

    examples = _invent(count, seed, compose)
    return [example for example in examples if example.has_numerals]


def _invent(count: int, seed: int, compose: Callable[[_Draft], None]) -> list[Example]:
    rng = random.Random(seed)
    examples = []
    for _ in range(count):
        draft = _Draft(rng)
        if rng.random() < 0.12:
            draft.text = rng.choice(_BOOK["openers"]) + " "
        compose(draft)
        draft.text += rng.choice(("", "", "", "", ".", ".", "!", "!!!", "..."))
        examples.append(draft.example())
    return examples


def _join(draft: _Draft, clause: Callable[[], None], several: float) -> None:
    clause()
    for _ in range(draft.rng.choices((0, 1, 2), (1 - several, 0.88 * several, 0.12 * several))[0]):
        draft.text += draft.rng.choice(_BOOK["joints"])
        clause()


def _spell(slot: str, level: float, rng: random.Random) -> str:
    *manner, category = slot.split(":")
    low, high = (1.05, 1.3) if "high" in manner else (0.7, 0.95) if "low" in manner else (0.85, 1.2)
    factor = rng.uniform(low, high)
    if "count" in manner:
        return str(rng.randint(1, 4))
    if "cents" in manner:
        return f"{rng.randint(2, 99)}{rng.choice(('c', 'c', '¢', ' cents'))}"
    if "eps" in manner:
        return f"{'$' * (level % 1 < 0.8)}{(level % 4 + 0.2) * factor:.2f}"
    match category:
        case "relative_percentage" | "absolute_percentage":
            return rng.choice((f"{rng.randint(2, 40)}%", f"{rng.uniform(0.5, 15):.1f}%"))
        case "date" | "maturity_date":
            day = rng.randint(1, 28)
            return rng.choice((f"{rng.choice(_MONTHS)} {day}", f"{rng.randint(1, 12)}/{day}"))
        case "time":
            return f"{rng.randint(1, 11)}{rng.choice(('pm', 'am', ':30', ':00 ET'))}"
        case "quantity":
            return rng.choice((f"{rng.randint(1, 60) * 50:,}", f"{rng.randint(2, 90)}k"))
        case "money":
            return f"${(level % 90 + 1) * factor:.1f}{_AMOUNTS[int(100 * level) % len(_AMOUNTS)]}"
        case "indicator":
            return rng.choice(("20", "50", "100", "200"))
        case "exercise_price":
            return rng.choice(("", "", "$")) + str(5 * round(level * factor / 5 + 1))
    if 20 < level < 100 and round(level * 100) % 8 == 0:  # a coin's price
        return f"{level * factor:.0f}k"
    return (
        rng.choice(("", "", "$"))
        + f"{level * factor:.{2 if manner and level < 12 else rng.choice((0, 0, 1, 2, 2))}f}"
    )
