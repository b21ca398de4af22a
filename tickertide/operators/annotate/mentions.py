"""Finds the stocks that a text names: cashtags in any post, and listings and company names in news."""

import re
from collections.abc import Mapping, Sequence

from tickertide.models.spans import Span
from tickertide.operators.annotate.company_names import CompanyNames

# A share class, a future, a coin or an exchange. `$T.TO` is Telus, so it must not count for AT&T.
_EXCHANGES = "TO|CA|CN|NE|DE|PA|AS|MI|MC|SW|ST|OL|CO|HE|HK|AX|NZ|IN|NS|BO|SA|MX|KS|TW|SS|SZ|PK|OB|UN|WS"
_SUFFIX = rf"(?:[._][ABCFKLUVWXabcfklvx]|[-/][ABab]|\.(?:{_EXCHANGES}|(?<=[a-z]\.)(?:to|de|pa|hk|ax|ns)))"
_END = r"(?![0-9A-Za-z_\u00c0-\u024f])"
_CASHTAG = re.compile(rf"\$([A-Za-z]{{1,6}}(?:{_SUFFIX}(?!-[a-z]))?){_END}")
_CUT_SHORT = re.compile(r"(?:\.[A-Za-z]{0,2})?…\s*(?:$|https?:)")
_LISTING = re.compile(
    r"\b(?:NYSE(?: ?(?:American|Arca|ARCA|MKT))?|NASDAQ(?:GS|GM|CM)?|Nasdaq(?:GS|GM|CM)?|AMEX|CBOE|BATS"
    rf"|OTC(?:QX|QB|BB|MKTS)?) ?: ?([A-Z]{{1,6}}(?:[./-][A-C])?){_END}(?![&'\u2019]| [A-Z]{{2}})"
)
_LINK = re.compile(r"(?:https?://|www\.)\S+")
_DOTTED = str.maketrans("-/_", "...")


class MentionFinder:
    """`names` maps a symbol to its company's names and aliases."""

    def __init__(self, names: Mapping[str, Sequence[str]] | None = None) -> None:
        self._names = CompanyNames(names or {})
        self.knows_names = bool(names)

    def in_tweet(self, text: str) -> list[Span]:
        """Every cashtag, in order and without overlap.

        >>> [span.symbol for span in MentionFinder().in_tweet("$brk-a at $100, A$AP, and $AAP…")]
        ['BRK.A']
        """
        spans: list[Span] = []
        previous_end = 0
        for match in _CASHTAG.finditer(text):
            start, end = match.span()
            if start != previous_end and text[start - 1] != " " and _inside_word(text, start):
                continue
            symbol = match[1].upper()
            spans.append(Span(start, end, symbol if symbol.isalpha() else symbol.translate(_DOTTED)))
            previous_end = end
        if spans and "…" in text and _CUT_SHORT.match(text, previous_end):
            spans.pop()
        return spans

    def in_news(self, text: str, symbols: Sequence[str]) -> list[Span]:
        """Every occurrence in order, then an empty span for each stock that has no characters of its own.

        Those are the `symbols` that the text does not spell, and a second listing under the same name.
        """
        spans = self.in_tweet(text)
        if ":" in text:
            spans += [Span(*match.span(1), match[1].translate(_DOTTED)) for match in _LISTING.finditer(text)]
        known = dict.fromkeys([*symbols, *(span.symbol for span in spans)])
        spans += _outside_links(text, self._names.in_news(text, known))
        kept: list[Span] = []
        for span in sorted(spans, key=lambda span: (span.start, -span.end, span.symbol not in known)):
            if not kept or span.start >= kept[-1].end:
                kept.append(span)
            elif span[:2] == kept[-1][:2] and kept[-1].symbol not in symbols:
                known[span.symbol] = None
        found = {span.symbol for span in kept}
        return kept + [Span(0, 0, symbol) for symbol in known if symbol not in found]

    def name_spans(self, text: str, symbol: str) -> list[Span]:
        """Where a post that is known to be about `symbol` spells its company's name, in any letter case."""
        return _outside_links(text, self._names.of(text, symbol))


def _inside_word(text: str, start: int) -> bool:
    before = text[start - 1]
    if before == "$" or (before.isascii() and before.isalnum()):
        return True
    word = text[max(text.rfind(" ", 0, start), text.rfind("\n", 0, start)) + 1 : start]
    return before in "/=?&#" and _LINK.search(word) is not None


def _outside_links(text: str, spans: list[Span]) -> list[Span]:
    if not spans or "/" not in text:
        return spans
    links = [match.span() for match in _LINK.finditer(text)]
    return [span for span in spans if not any(start <= span.start < end for start, end in links)]
