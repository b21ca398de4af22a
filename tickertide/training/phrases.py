"""Invents labelled posts from `phrases.toml`: slang, negation, options, contrasts and price levels.

The public sets have few posts that praise one stock and damn another, and 24 stop losses in all.
"""

import random
import re
import string
import tomllib
from collections.abc import Callable
from pathlib import Path

from tickertide.models.posts import CATEGORIES, SENTIMENTS
from tickertide.models.spans import Span
from tickertide.training.examples import Example, as_post

_BOOK = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_CHOICE = re.compile(r"\(([^()]*)\)")
_WORD = re.compile(r"<(\w+)>")
_SLOT = re.compile(r"\{(!?)(\w+)\}")
_WITH_NUMERALS = {
    kind: [phrase for phrase in phrases if any(slot in CATEGORIES for _, slot in _SLOT.findall(phrase))]
    for kind, phrases in _BOOK["phrases"].items()
}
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

    def levels(self) -> None:
        kinds = self.rng.sample(sorted(_BOOK["levels"]), self.rng.randint(1, 3))
        joint = self.rng.choice((", ", " ", ". ", "\n", " | "))
        self.write("{s} " + joint.join(self.rng.choice(_BOOK["levels"][kind]) for kind in kinds), None)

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
                written = _spell(slot, level * rng.uniform(0.85, 1.2), rng)
                where = range(len(self.text), len(self.text) + len(written))
                self.numerals.append((where, slot.removeprefix("count_"), [] if unowned else own))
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
        template = _WORD.sub(lambda name: f"({_BOOK['words'][name[1]]})", template)
        while _CHOICE.search(template):
            template = _CHOICE.sub(lambda choice: self.rng.choice(choice[1].split("|")), template)
        return template


def invent_opinions(count: int, seed: int) -> list[Example]:
    """About half speak of two or three stocks, each in its own way."""

    def compose(draft: _Draft) -> None:
        if draft.rng.random() < 0.1:
            draft.write(draft.rng.choice(_BOOK["phrases"]["comparisons"]), None)
        else:
            _join(draft, lambda: draft.phrase(draft.rng.choices(SENTIMENTS, (3, 2, 3))[0]))

    return _invent(count, seed, compose)


def invent_levels(count: int, seed: int) -> list[Example]:
    """Each holds at least one numeral."""

    def clause(draft: _Draft) -> None:
        if draft.rng.random() < 0.4:
            draft.levels()
        else:
            draft.phrase(draft.rng.choice(SENTIMENTS), numerals_only=True)

    examples = _invent(count, seed, lambda draft: _join(draft, lambda: clause(draft)))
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


def _join(draft: _Draft, clause: Callable[[], None]) -> None:
    clause()
    for _ in range(draft.rng.choices((0, 1, 2), (50, 44, 6))[0]):
        draft.text += draft.rng.choice(_BOOK["joints"])
        clause()


def _spell(slot: str, price: float, rng: random.Random) -> str:
    month = rng.choice(("Jan", "Feb", "March", "April", "June", "Aug", "Sept", "Oct", "Dec"))
    match slot:
        case "relative_percentage" | "absolute_percentage":
            return rng.choice((f"{rng.randint(2, 40)}%", f"{rng.uniform(0.5, 15):.1f}%"))
        case "date" | "maturity_date":
            return rng.choice((f"{month} {rng.randint(1, 28)}", f"{rng.randint(1, 12)}/{rng.randint(1, 28)}"))
        case "count_date":
            return str(rng.randint(2, 9))
        case "time":
            return f"{rng.randint(1, 11)}{rng.choice(('pm', 'am', ':30', ':00 ET'))}"
        case "quantity":
            return rng.choice((f"{rng.randint(1, 60) * 50:,}", f"{rng.randint(2, 90)}k"))
        case "money":
            return f"${rng.uniform(1, 90):.1f}{rng.choice(('B', 'M', ' billion', ' million'))}"
        case "indicator":
            return rng.choice(("20", "50", "100", "200"))
    return rng.choice(("", "", "$")) + f"{price:.{rng.choice((0, 0, 1, 2, 2))}f}"
