"""Finds a text's numerals and their values."""

import re
from collections.abc import Sequence

from tickertide.models.posts import HANDLE, LINK, Figure
from tickertide.models.spans import Span

_SCALES = {
    **dict.fromkeys(("cent", "cents"), -2),
    **dict.fromkeys(("k", "thousand"), 3),
    **dict.fromkeys(("lakh",), 5),
    **dict.fromkeys(("m", "mm", "mn", "mil", "mln", "million"), 6),
    **dict.fromkeys(("crore",), 7),
    **dict.fromkeys(("b", "bn", "bil", "bln", "billion"), 9),
    **dict.fromkeys(("t", "tn", "trn", "trln", "trillion"), 12),
}
_LONGEST = 24  # more characters than this are an id, not a quantity

_DIGIT = re.compile(r"[0-9]")
_WORD_WITH_DIGIT = re.compile(r"[0-9]\S*")
_SPACE = re.compile(r"\s")
_NO_NUMERALS = re.compile(rf"{LINK}|{HANDLE}|@[a-z][\w-]{{0,40}}\.[a-z]|&#?\w{{1,8}};")
_MAY_HIDE = re.compile(r"[/@&]|www")
_NUMERAL = re.compile(
    r"""(?P<sign>(?<![\w%$.)+\-/])[-\u2212][$€£]?|(?<=[$€£])-)?
    (?P<digits>
        (?:[0-9]{1,3}(?:,[0-9]{3}(?![0-9]))+|[0-9]+)(?:\.[0-9]+)?
        |(?<![\w.])\.[0-9]+
    )
    (?:\ ?%|\ ?(?:percent|pct)\b
        |(?P<scale>
            (?:[bt]|k(?!\ (?:filing|form|report))|mm?(?!\ (?:chart|candle|time|tf\b|bar)))
            |\ ?(?:thousand|[mb]illion|trillion|[mbt]n|[mb]ln|trl?n|[mb]il|lakh|crore|cents?)
        )(?![\w&])
    )?""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_RANGE_JOINTS = frozenset(("-", "-$", " - ", "\u2013", " to ", " to $"))
_WIDEST_RANGE = 3  # "2 to 3 million" is a range, and "up 5 to 80 million" is not
_YEAR = re.compile(r"(?:19|20)\d\d")


def find_figures(text: str, spans: Sequence[Span]) -> list[Figure]:
    """Every numeral outside links, handles, HTML entities and `spans`, in order.

    A range is two numerals, which share a unit written once.

    >>> [figure.value for figure in find_figures("$1.2B, -15%, 180-185 and 2-3k", [])]
    [1200000000.0, -15.0, 180.0, 185.0, 2000.0, 3000.0]
    """
    figures: list[Figure] = []
    cursor = 0
    # Most digits in tweets are in links, so only the words that hold a digit meet the costly patterns.
    while word := _WORD_WITH_DIGIT.search(text, cursor):
        first, last = word.span()
        start = max(text.rfind(" ", cursor, first) + 1, cursor)
        cursor = last
        if text.startswith(("http://", "https://"), start) and not _SPACE.search(text, start, first):
            continue
        hidden = [(low, high) for low, high, _ in spans if low < last and high > start]
        if _MAY_HIDE.search(text, start, last):
            hidden += [match.span() for match in _NO_NUMERALS.finditer(text, start, last)]
        while _DIGIT.search(text, start, last) and (match := _NUMERAL.search(text, start)):
            low, high = match.span("digits")
            start = match.end()
            if high - low <= _LONGEST and not (hidden and any(a < high and low < b for a, b in hidden)):
                _append(figures, text, match)
    return figures


def _append(figures: list[Figure], text: str, match: re.Match[str]) -> None:
    sign, digits, scale = match.groups()
    glued = text[match.start() - 1 : match.start()].isalpha() and text[
        match.start() - 3 : match.start()
    ] not in (
        "USD",
        "EUR",
        "GBP",
    )
    exponent = _SCALES[scale.strip().lower()] if scale and not glued else 0  # "H1B" is no billion
    plain = digits.replace(",", "")
    if exponent < 0 and float(plain) < 1:  # traders write ".14 cents" for $0.14
        exponent = 0
    if exponent and figures:
        before = figures[-1]
        opens_range = before.end == before.digits_end and text[before.end : match.start()] in _RANGE_JOINTS
        is_year = _YEAR.fullmatch(text, before.start, before.end)
        if opens_range and not is_year and before.value < float(plain) <= _WIDEST_RANGE * before.value:
            figures[-1] = before._replace(value=float(f"{before.value:f}e{exponent}"))
    value = float(f"{plain}e{exponent}")
    figures.append(Figure(*match.span(), *match.span("digits"), -value if sign else value))
