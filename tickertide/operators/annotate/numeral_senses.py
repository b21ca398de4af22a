"""Settles the spellings that traders use in two senses, by the words around them."""

import re

from tickertide.models.tagger.passages import Figure

_NEAR = 32  # characters
_SCALES = {
    **dict.fromkeys(("c", "¢", "cts", "cent", "cents"), -2),
    **dict.fromkeys(("k", "thousand"), 3),
    **dict.fromkeys(("lakh",), 5),
    **dict.fromkeys(("m", "mm", "mn", "mil", "mln", "million"), 6),
    **dict.fromkeys(("crore",), 7),
    **dict.fromkeys(("b", "bn", "bil", "bln", "billion"), 9),
    **dict.fromkeys(("t", "tn", "trn", "trln", "trillion"), 12),
}
_CHART_PERIODS = frozenset(("1", "2", "3", "5", "6", "10", "12", "15", "30", "45", "60"))


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_MONEY = _words(r"(?:[$€£]|usd|eur|gbp)-?$")
_COUNTED = _words(r" (?:sh(?:are)?s?|vol|volume|float\w*|units|users|usd|dollars|market cap)\b")
_COUNT_OF = _words(r"\b(?:vol|volume|float|rev\w*|sales|cap|cash|debt)\W+(?:of |is )?$")
_EARNINGS = _words(r"\b(?:eps|est|estimates?|consensus|div|dividends?|cents|(?:beat|miss)\w* by)\b")
_A_SHARE = _words(r" ?(?:(?:per|a|/) ?sh(?:are|r)?|(?:\w+ )?(?:eps|est|dividend))\b")
_PROFIT_OR_LOSS = _words(r"\b(?:eps|(?<!stop )loss)\b")
_OPTIONS = _words(r"\b(?:calls?|puts?|strikes?|exp|weekl\w+|bto|stc|bought|sold|my)\b")
_CHARTS = _words(
    r"\b(?:(?:chart|candle|bar|pivot|flag|trend|trendline|breakout|setup|high|low)s?|bullish|bearish|tf|time ?frame"
    r"|rsi|macd|[es]?ma|vwap|bb|support|resistance|price action|hourly)\b|\bon the \d+m\b"
)
_FILINGS = _words(r"\b(?:fil(?:e[sd]?|ings?)|sec|form|report|news)\b")
_LEVELS = _words(r"\b(?:support|resistance|target|tgt|pt|level|stop|strike)s?\W*(?:at |are )?\$?$")
_LIKE_A_NAME = re.compile(r"\W*$|[,':]| [A-Z($-]| (?:to|is|has|and|will|says)\b")
_BEFORE_AN_AMOUNT = _words(r"(?:\b(?:to|from|over|under|about|than) |[-+~<>])$")


def exponent_of(text: str, start: int, digits: str, unit: str, end: int) -> int | None:
    """The power of ten that `unit` stands for after `digits`; None if it is no unit here."""
    name = unit.lstrip(" -").lower()
    if len(name) > 1 or name == "¢":
        return _SCALES[name]
    money = _before(_MONEY, text, start)
    amount = money or _COUNTED.match(text, end) or _before(_COUNT_OF, text, start)
    if name == "c":  # cents, or a call
        of_earnings = _before(_EARNINGS, text, start) and not _near(_OPTIONS, text, start, end)
        is_unit = bool(of_earnings or _A_SHARE.match(text, end)) and not money and float(digits) < 100
    elif unit[0] == " ":  # "$25 B", but not "2 B honest"
        is_unit = bool(amount or ("." in digits and unit.isupper())) and float(digits) < 10_000
    elif name == "m" and digits in _CHART_PERIODS:  # minutes or months
        is_unit = bool(amount or not _near(_CHARTS, text, start, end))
    elif name == "k" and digits in ("8", "10"):
        is_unit = bool(amount or not _near(_FILINGS, text, start, end))
    else:
        is_unit = True
    return _SCALES[name] if is_unit else None


def is_the_company_3m(text: str, start: int) -> bool:
    end = start + 2
    if not (text.startswith("3M", start) and _LIKE_A_NAME.match(text, end)) or _COUNTED.match(text, end):
        return False
    return not any(_before(words, text, start) for words in (_MONEY, _COUNT_OF, _BEFORE_AN_AMOUNT))


def is_a_loss_in_brackets(text: str, figure: Figure) -> bool:
    """Accountants write "EPS ($0.13)" for minus 13 cents."""
    start, end = figure.start, figure.end
    bracketed = text.endswith(("($", "$("), 0, start) and text.startswith(")", end)
    return bracketed and figure.value < 10 and _near(_PROFIT_OR_LOSS, text, start, end)


def is_a_list_of_prices(text: str, start: int, digits: str) -> bool:
    """As in "support 185,180". Round hundreds after the comma are taken for a price in the thousands."""
    first, *others = map(float, digits.split(","))
    alike = first >= 100 and all(0.75 < other / first < 1.33 for other in others)
    return alike and (len(others) > 1 or others[0] % 100 > 0) and _before(_LEVELS, text, start)


def _before(words: re.Pattern[str], text: str, start: int) -> bool:
    return words.search(text, max(start - _NEAR, 0), start) is not None


def _near(words: re.Pattern[str], text: str, start: int, end: int) -> bool:
    return words.search(text, max(start - _NEAR, 0), end + _NEAR) is not None
