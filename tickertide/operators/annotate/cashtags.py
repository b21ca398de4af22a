"""Symbols that a text spells out as such: cashtags, and listings like "(NYSE: ACME)". Texts are `legible`."""

import re
from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

from tickertide.models.spans import Span

_US_VENUE = (
    r"(?:NYSE|Nyse|NASDAQ|Nasdaq|AMEX|ARCA|Arca|CBOE|Cboe|BATS|OTC|New York Stock Exchange)"
    r"(?:[\s-]?(?i:American|Amex|Arca|MKT|MKTS|Markets?|GS|GM|CM|QX|QB|BB|PK|ID|Pink|BZX|Global|Select|Capital)){0,3}"
)
# `$T.TO` is Telus, so it must not count for AT&T. These are Yahoo's suffixes, and the venues that have them.
_ABROAD = "TO|CA|CN|NE|DE|PA|AS|MI|MC|SW|ST|OL|CO|HE|HK|AX|NZ|IN|NS|BO|SA|MX|KS|TW|SS|SZ|PK|OB|UN|WS"
_VENUES_ABROAD = {
    **{"TSX": "TO", "TSE": "TO", "TSXV": "V", "CVE": "V", "CSE": "CN", "LSE": "L", "LON": "L", "ASX": "AX"},
    **{
        "NSE": "NS",
        "BSE": "BO",
        "ETR": "DE",
        "XETR": "DE",
        "FRA": "F",
        "EPA": "PA",
        "AMS": "AS",
        "HKEX": "HK",
        "CRYPTO": "X",
    },
}
_VENUE = rf"(?i:NYSE|NASDAQ|AMEX|ARCA|NYSEARCA|CBOE|BATS|OTC|OTCMKTS|OTCQ[BX])|{'|'.join(_VENUES_ABROAD)}"
_COUNTRY = "CA|CN|LN|GB|AU|DE|GR|FP|FR|JP|HK|SW|CH|NL|SS"  # Bloomberg's and Seeking Alpha's, after a colon
_SUFFIX = (
    rf"\.(?:{_ABROAD}|(?<=[a-z]\.)(?:to|de|pa|hk|ax|ns))"
    r"|[-/.](?i:USD[TC]?|EUR|GBP|JPY|CAD|PERP)"  # a coin or a currency against another
    r"|[-.](?:PR\.?[A-Z]|P[A-SU-Z]?|WTS?|WS|RT|UN|[UW])(?!\.[A-Z]\b)|(?<=[a-z])-(?:p[a-l]|wt|ws)"  # no common share
    # Other vendors' preferred shares. But -I is a word, and -N and -Q also stand for the NYSE and Nasdaq.
    r"|(?<=[A-Z])(?:\^[A-Z]|-[D-HJ-MORST]|/PR[A-Z])(?![-.&][A-Za-z])"
    r"|[._][ABCFKLUVWXabcfklvx]|[-/][ABab]"  # a share class, a future or a coin
)
_END = r"(?![0-9A-Za-z_\u00c0-\u024f])"
_CASHTAG = re.compile(
    rf"\$(?:(?=[A-Za-z]{{3,8}}:)({_VENUE}):(?=[A-Za-z]))?"
    r"([A-Za-z]{1,6})"
    rf"(?:(?=[-./_:^])(?:({_SUFFIX})(?!-[a-z])|:({_COUNTRY}|{'|'.join(_VENUES_ABROAD)})))?{_END}"
)
# In "$ACME-a great buy" the letter is a word, unless the company is known to have such a class.
_WITH_CLASS_A = frozenset("AGM AKO BF BH BRK CBS CRD CWEN GTN HEI HVT JW LGF MOG PBR RDS".split())  # noqa: SIM905
_ARTICLE = re.compile(r"[-./]a\s+[A-Za-z]")
_CUT_SHORT = re.compile(r"(?:\.[A-Za-z]{0,2})?…\s*(?:$|https?:)")

_FILLER = r"(?:[^\S\n]|&(?:nbsp|#160|#xa0|#xA0);|</?[a-z][^<>]{0,400}>|[\[*$\"“])"
# Searching from the colon is many times quicker than from the exchange.
_AFTER_COLON = re.compile(
    rf":{_FILLER}{{0,16}}+([A-Z]{{1,6}}(?:(?=[-./^ ])(?:{_SUFFIX}|[-/]C| PR ?[A-Z])(?<![a-z]))?)"
    rf"{_END}(?![&'\u2019]| [A-Z]{{2}})"
)
_BEFORE_COLON = re.compile(
    rf"(?:\b(?P<us>{_US_VENUE})(?:\s?(?:[/,&|]|and)\s?[A-Z][A-Z-]{{1,7}}){{0,3}}"
    rf"|(?:(?<=\()|(?<=\( ))[A-Z][A-Za-z-]{{1,11}}|\b(?:{'|'.join(_VENUES_ABROAD)})){_FILLER}{{0,4}}$"
)
_FARTHEST_VENUE = 48  # characters before the colon
_LINK = re.compile(r"(?:https?://|www\.)\S+")
_CANONICAL = str.maketrans({**dict.fromkeys("-/_ ", "."), "^": ".P"})


class Listing(NamedTuple):
    """`start` is where its exchange is named. A listing abroad has no `span`, and is no US ticker either."""

    start: int
    end: int
    span: Span | None


def cashtags(text: str) -> list[Span]:
    """In order and without overlap.

    >>> [span.symbol for span in cashtags("$brk-a at $100, A$AP, $NYSE:F, $T:CA and $AAP…")]
    ['BRK.A', 'F', 'T.CA']
    """
    spans: list[Span] = []
    previous_end, in_link = 0, None
    for match in _CASHTAG.finditer(text):
        start, end = match.span()
        if start != previous_end and (before := text[start - 1]) != " ":
            if before == "$" or (before.isascii() and before.isalnum()):
                continue
            if before in "/=?&#" and (in_link := in_link or link_test(text))(start):
                continue
        symbol = match[2].upper()
        if end - start != len(symbol) + 1 or not symbol.isalpha():
            symbol, end = _qualified(match)
        spans.append(Span(start, end, symbol))
        previous_end = end
    if spans and "…" in text and _CUT_SHORT.match(text, previous_end):
        spans.pop()
    return spans


def _qualified(match: re.Match[str]) -> tuple[str, int]:
    """The symbol of a cashtag that has more than letters, and where it ends."""
    venue, root, suffix, place = match.groups("")
    root = root.upper()
    if root not in _WITH_CLASS_A and _ARTICLE.match(match.string, match.end(2)):
        return root, match.end(2)
    abroad = _VENUES_ABROAD.get(venue or place, place)
    return root + suffix.upper().translate(_CANONICAL) + (f".{abroad}" if abroad else ""), match.end()


def listings(text: str) -> list[Listing]:
    """
    >>> [one.span and one.span.symbol for one in listings("Acme (NYSE/TSX:  ACME) and Telus (TSX: T)")]
    ['ACME', None]
    """
    found = []
    for match in _AFTER_COLON.finditer(text):
        colon = match.start()
        if venue := _BEFORE_COLON.search(text, max(colon - _FARTHEST_VENUE, 0), colon):
            span = Span(*match.span(1), match[1].translate(_CANONICAL)) if venue["us"] else None
            found.append(Listing(venue.start(), match.end(), span))
    return found


def link_test(text: str) -> Callable[[int], bool]:
    """Tells whether a place in the text lies in a link."""
    edges = [edge for link in _LINK.finditer(text) for edge in link.span()]
    return lambda place: bisect_right(edges, place) % 2 == 1
