"""Finds a text's numerals and their values."""

import re
from collections.abc import Sequence

from tickertide.models.spans import Span
from tickertide.models.tagger.passages import HANDLE, LINK, Figure
from tickertide.operators.annotate import numeral_senses as senses
from tickertide.operators.lettering import Legible, plain_spaces

_LONGEST = 24  # more characters than this are an id, not a quantity

_DIGIT = re.compile(r"[0-9]")
_WORD_WITH_DIGIT = re.compile(r"[0-9]\S*")
_SPACE = re.compile(r"\s")
_SPACES = re.compile(r"  +")
_NO_NUMERALS = re.compile(rf"{LINK}|{HANDLE}|@[a-z][\w-]{{0,40}}\.[a-z]|&#?\w{{1,8}};")
_MAY_HIDE = re.compile(r"[/@&]|www")
_NUMERAL = re.compile(
    r"""(?P<sign>(?<![\w%$.)+\-/])[-\u2212][$€£]?|(?<=[$€£])-)?
    (?P<digits>
        (?:[0-9]{1,3}(?:,[0-9]{3}(?![0-9]))+|[0-9]+)(?:\.[0-9]+)?
        |(?<![\w.])\.[0-9]+
    )
    (?:\ ?%|\ ?(?:percent|pct)\b
        |(?P<unit>
            [bctk]|mm?|\ [bmk](?![-/'$@])
            |\ ?(?:[mbt]n|[mb]ln|trl?n|[mb]il|¢|cts)|[ -]?(?:thousand|[mb]illion|trillion|lakh|crore|cents?)
        )(?![\w&])
    )?""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_RANGE_JOINTS = frozenset(("-", " - ", "\u2013", " to "))
_BETWEEN = re.compile(r"between \$?$", re.IGNORECASE)
_WIDEST_RANGE = 3  # "2 to 3 million" is a range, and "up 5 to 80 million" is not
_YEAR = re.compile(r"(?:19|20)\d\d")


def find_figures(text: str, spans: Sequence[Span]) -> list[Figure]:
    """Every numeral outside links, handles, HTML entities and `spans`, in order.

    A range is two numerals, which share a unit written once.

    >>> [figure.value for figure in find_figures("$1.2B, -15%, 180-185 and 2-3k", [])]
    [1200000000.0, -15.0, 180.0, 185.0, 2000.0, 3000.0]
    """
    text = plain_spaces(text)
    if "  " not in text or not _DIGIT.search(text):
        return _figures(text, spans)
    places = list(range(len(text)))
    for run in reversed(list(_SPACES.finditer(text))):
        del places[run.start() + 1 : run.end()]
    read = Legible(_SPACES.sub(" ", text), places)
    return [
        Figure(*read.to_sent(one.start, one.end), *read.to_sent(one.digits_start, one.digits_end), one.value)
        for one in _figures(read.text, [Span(*read.from_sent(low, high), name) for low, high, name in spans])
    ]


def _figures(text: str, spans: Sequence[Span]) -> list[Figure]:
    """Of a text whose spaces are plain and single."""
    figures: list[Figure] = []
    cursor = 0
    hidden: bytearray | None = None  # whether each character is in a span, link, handle or entity
    # Most digits in tweets are in links, so only the words that hold a digit meet the costly patterns.
    while word := _WORD_WITH_DIGIT.search(text, cursor):
        first, last = word.span()
        start = max(text.rfind(" ", cursor, first) + 1, cursor)
        cursor = last
        if text.startswith(("http://", "https://"), start) and not _SPACE.search(text, start, first):
            continue
        if hidden is None:
            hidden = bytearray(len(text))
            for low, high, _ in spans:
                hidden[low:high] = b"\1" * (high - low)
        if _MAY_HIDE.search(text, start, last):
            for low, high in map(re.Match.span, _NO_NUMERALS.finditer(text, start, last)):
                hidden[low:high] = b"\1" * (high - low)
        while _DIGIT.search(text, start, last) and (match := _NUMERAL.search(text, start)):
            low, high = match.span("digits")
            start = match.end()
            if high - low <= _LONGEST and hidden.find(1, low, high) < 0:
                _append(figures, text, match, spans)
    return figures


def _append(figures: list[Figure], text: str, match: re.Match[str], spans: Sequence[Span]) -> None:
    sign, digits, unit = match.groups()
    (start, end), (low, high) = match.span(), match.span("digits")
    plain, exponent = digits.replace(",", ""), 0
    if unit:
        glued = text[start - 1 : start].isalpha() and not text.endswith(("USD", "EUR", "GBP"), 0, start)
        if not (glued or sign) and senses.is_the_company_3m(text, start):
            return
        power = senses.exponent_of(text, start, plain, unit, end)
        if power is None:
            end = high
        elif not glued and (power > 0 or float(plain) >= 1):  # "H1B" is no billion, and ".14 cents" is $0.14
            exponent = power
    elif plain != digits and senses.is_a_list_of_prices(text, start, digits):
        for price in digits.split(","):
            figures.append(Figure(low, low + len(price), low, low + len(price), float(price)))
            low += len(price) + 1
        return
    elif (
        text[end - 1] == "%" and text[start - 1 : start] == "-" and any(s.end == start - 1 > 0 for s in spans)
    ):
        sign, start = "-", start - 1  # "$ACME-2.5%"
    figure = Figure(start, end, low, high, float(f"{plain}e{exponent}"))
    if exponent and figures:
        figures[-1] = _with_the_ranges_unit(text, figures[-1], figure, exponent)
    if sign or senses.is_a_loss_in_brackets(text, figure):
        figure = figure._replace(value=-figure.value)
    figures.append(figure)


def _with_the_ranges_unit(text: str, first: Figure, second: Figure, exponent: int) -> Figure:
    """`first` takes the unit of `second` if the two are a range, or the unit below, as in "$950-$1.05B"."""
    joint = text[first.end : second.start].removesuffix("$")
    between = joint == " and " and _BETWEEN.search(text, max(first.start - 9, 0), first.start)
    is_bare = first.end == first.digits_end and not _YEAR.fullmatch(text, first.start, first.end)
    if is_bare and (between or joint in _RANGE_JOINTS):
        for power in (exponent, max(exponent - 3, 0)):
            if (value := float(f"{first.value:f}e{power}")) < second.value <= _WIDEST_RANGE * value:
                return first._replace(value=value)
    return first
