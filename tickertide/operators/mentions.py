"""Finds the stocks that a text names."""

import re
from collections.abc import Mapping, Sequence

from tickertide.models.spans import Span

_CASHTAG = re.compile(r"\$(?<![\w$]\$)([A-Za-z]{1,6}(?:[.\-_][A-Ca-c])?)(?!\w)")


class MentionFinder:
    """`names` maps a symbol to its company's names and aliases."""

    def __init__(self, names: Mapping[str, Sequence[str]] | None = None) -> None:
        self._names = names or {}

    def in_tweet(self, text: str) -> list[Span]:
        """Every occurrence, in order and without overlap."""
        return [
            Span(match.start(), match.end(), match[1].upper().replace("-", ".").replace("_", "."))
            for match in _CASHTAG.finditer(text)
        ]

    def in_news(self, text: str, symbols: Sequence[str]) -> list[Span]:
        """Every occurrence in order, then an empty span for each of `symbols` that the text does not spell."""
        spans = self.in_tweet(text)
        found = {span.symbol for span in spans}
        return spans + [Span(0, 0, symbol) for symbol in dict.fromkeys(symbols) if symbol not in found]
