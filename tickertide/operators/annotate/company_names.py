"""Matches company names, from the legal form that lists give to the short one that headlines use."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from tickertide.models.spans import Span

_LEGAL_FORM = re.compile(
    r"(?:[ ,&]+(?:inc|incorporated|corp|corporation|company|co|ltd|limited|p\.?l\.?c|s\.?a|n\.?v|sa/nv|ag|se"
    r"|l\.?p|llc|group|holdings?|international|class [a-c]|common stock)\.?|\.com)$",
    re.IGNORECASE,
)
_WORD = re.compile(r"\w+")

# Cut down to one of these, a name is more often the plain word, so it needs the item's `symbols` behind it.
_PLAIN_WORDS = frozenset(
    """advanced air american applied ball banco bank best big block booking china compass crown digital
    dollar first fox gap general global gold home international market match national new news north on
    post public royal snap south southern square standard state steel taiwan target total union united
    universal us west western""".split()  # noqa: SIM905
)


class CompanyNames:
    """A name is *sure* if it alone makes a mention. Shorter ones only place a stock already known."""

    def __init__(self, names: Mapping[str, Sequence[str]]) -> None:
        self._sure: dict[str, set[str]] = {}
        self._possible: dict[str, set[str]] = {}
        self._by_first_word: dict[str, list[str]] = defaultdict(list)
        self._patterns: dict[tuple[str, bool], re.Pattern[str]] = {}
        self._clues: dict[str, set[str]] = {}
        for symbol, aliases in names.items():
            written = {" ".join(alias.split()) for alias in aliases if _WORD.search(alias)}
            short = {form for alias in written for form in _shorter_forms(alias) if _WORD.search(form)}
            sure = written | {form for form in short if len(form) > 1 and form.lower() not in _PLAIN_WORDS}
            leads = {form.split()[0] for form in short | written}
            leads = {lead for lead in leads if len(lead) > 3 and lead.lower() not in _PLAIN_WORDS}
            self._sure[symbol] = sure
            self._possible[symbol] = {form for form in written | short | leads if _WORD.search(form)}
            self._clues[symbol] = set(map(_first_word, self._possible[symbol]))
            for word in set(map(_first_word, sure)):
                self._by_first_word[word].append(symbol)

    def of(self, text: str, symbol: str) -> list[Span]:
        clues = self._clues.get(symbol)
        if not clues or not any(map(text.lower().__contains__, clues)):
            return []
        return [Span(*match.span(), symbol) for match in self._pattern(symbol, known=True).finditer(text)]

    def in_news(self, text: str, known: Collection[str]) -> list[Span]:
        """Spans may overlap. A name keeps its capital: "apple" is fruit, and "Total" is not "TOTAL"."""
        named = set(known)
        if self._by_first_word:
            for word in self._by_first_word.keys() & _WORD.findall(text.lower()):
                named.update(self._by_first_word[word])
        spans = []
        for symbol in sorted(named):
            if self._sure.get(symbol):
                for match in self._pattern(symbol, symbol in known).finditer(text):
                    found, sure = match[0], self._sure[symbol]
                    acronym = symbol not in known and found.upper() in sure and " " not in found
                    if found in sure or not (found[0].islower() or acronym):
                        spans.append(Span(*match.span(), symbol))
            if symbol in known and len(symbol) > 1 and symbol in text:
                bare = re.finditer(rf"(?<![\w$.]){re.escape(symbol)}(?![\w&])", text)
                spans += [Span(*match.span(), symbol) for match in bare]
        return spans

    def _pattern(self, symbol: str, known: bool) -> re.Pattern[str]:
        if (symbol, known) not in self._patterns:
            forms = sorted((self._possible if known else self._sure)[symbol], key=lambda f: (-len(f), f))
            either = "|".join(
                re.escape(form).replace(r"\&", "&(?:amp;)?").replace("'", "['\u2019]") for form in forms
            )
            self._patterns[symbol, known] = re.compile(rf"(?<![\w$@])(?:{either})(?!\w)", re.IGNORECASE)
        return self._patterns[symbol, known]


def _shorter_forms(name: str) -> list[str]:
    """
    >>> _shorter_forms("The Priceline Group Inc.")
    ['Priceline Group Inc.', 'Priceline Group', 'Priceline']
    """
    forms = [name.removeprefix("The ")]
    while (shorter := _LEGAL_FORM.sub("", forms[-1])) != forms[-1]:
        forms.append(shorter)
    return forms


def _first_word(name: str) -> str:
    return _WORD.findall(name.lower())[0]
