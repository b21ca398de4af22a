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
_MOST_MINUTES = 120


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_MONEY = _words(r"(?:[$€£]|usd|eur|gbp)-?$")
_COUNTED = _words(
    r" (?:sh(?:are)?s?|vol|volume|float\w*|units|users|usd|dollars|market cap"
    r"|(?:buyback|offering|order|deal|contract|loan|block|fine)s?)\b"
)
_COUNT_OF = _words(r"\b(?:vol|volume|float|rev\w*|sales|cap|cash|debt)\W+(?:of |is )?$")
_EARNINGS = _words(r"\b(?:eps|est|estimates?|consensus|div|dividends?|cents|(?:beat|miss)\w* by)\b")
_A_SHARE = _words(r" ?(?:(?:per|a|/) ?sh(?:are|r)?|(?:\w+ )?(?:eps|est|dividend))\b")
_PROFIT_OR_LOSS = _words(r"\b(?:eps|(?<!stop )loss)\b")
_OPTIONS = _words(r"\b(?:calls?|puts?|strikes?|exp|weekl\w+|bto|stc|bought|sold|my)\b")
_CHART = (
    r"(?:chart|candle(?:stick)?|tf|time ?frame|rsi|macd|stoch\w*|[es]?ma|vwap|bb|pivot|trend(?: ?line)?)s?"
)
_PATTERN = (
    r"(?:bar|flag|pennant|wedge|triangle|channel|break(?:out|down)|reversal|setup|support|resistance"
    # Not "low cost" or "high-end".
    r"|(?:high|low)(?!-(?!of|low|high)[a-z]|[ -](?:cost|end|priced|income|margin|quality|grade|yield|tech|speed"
    r"|value|interest|paying|performance|power|carbon|budget|fare|school|net worth)\b))s?"
)
_PERIODS = r"(?:(?:[-/]|, | and | &(?:amp;)? )\d{1,3} ?(?:m|min|h|hr|d)\b){0,3}"  # "5m and 15m charts"
_CHART_AFTER = _words(
    rf"{_PERIODS}\)?[ -](?:(?:\d+|[rs]\d|bull|bear|upper|mid|lower|rejection|opening|intraday|combo) ?)?"
    rf"(?:{_CHART}|{_PATTERN}|price action)\b"
)
_CHART_BEFORE = _words(
    rf"\b(?:{_CHART}[ :(-]{{1,3}}|(?:{_CHART}|{_PATTERN}|bullish|bearish|hourly) (?:on|in) )$"
)
_STANCE_AFTER = _words(
    r" (?:(?:is|looks?|looking|still|turn\w+) ){0,2}(?:bullish|bearish|over(?:bought|sold))\b"
)
_ON_THE = _words(r"\bon the $")
# A chart's title.
_BY_A_CASHTAG = re.compile(r"\$[A-Za-z]{1,6} \(\d+m\)|^\d+m \$[A-Z]{1,6}\b(?= *(?:$|(?!Sh)[\dA-Z]))")
# No noun follows, so the numeral counts nothing.
_ALONE = _words(
    r" ?(?:$|[^\w ]|http|(?:and|but|or|so|then|on|at|as|in|for|from|with|after|before|is|was|it|that|today"
    r"|yesterday|tomorrow|now|again|yet|lol|wow|of trading)\b)"
)
_TIME_BEFORE = _words(
    r"(?:(?:\d ?%|\b(?:points|pts|opens?|close[sd]?|starts?|begins?|halted|earnings)) (?:in|within)"
    r"(?: (?:just|only|under|about|less than))?|\b(?:in|during|within) the (?:last|past|next|first|final)|\bevery) $"
)
_TIME_AFTER = _words(
    r" (?:ago|(?:left |to go )?(?:(?:to|un?till?|till?|before|after|into|from) the|un?till?|till?|before|after)"
    r" (?:market )?(?:close|open|bell)|(?:left in|into) the (?:session|trading day|day))\b(?! of| market|-)"
)
_FILING_AFTER = _words(
    r"(?:(?:/| and | or )(?:8|10)-?[kq])? (?:(?:sec|annual|was|is|just) )?(?:fil(?:e[sd]|ings?)|form|report|news)\b"
    r"| (?:(?:is|was|came|comes) out(?! of)|(?:is |was |just )released|says|states that|reveals|discloses)\b"
)
_FILING_BEFORE = _words(
    r"\b(?:fil(?:e[sd]?|ings?)|sec|form|report)[ :(-]{1,3}(?:(?:an?|its|the|their|new|amended|annual) ){0,2}$"
)
_FILED_THINGS = _words(
    r"(?: \w+(?<!s))? (?:notice|claim|patent|(?:law)?suit|complaint|application|petition|request|case|layoff|job)s\b"
)
_DOCUMENT_BEFORE = _words(
    r"(?:\b(?:its|latest|amended|(?:read|reading|reviewed|per|according to|in) (?:the|their)(?: last| new| recent)?)"
    r"|\b(?:company|year)['\u2019]s) $"
)
_LEVELS = _words(r"\b(?:support|resistance|target|tgt|pt|level|stop|strike)s?\W*(?:at |are )?\$?$")
_COMPANY_AFTER = re.compile(
    r"['\u2019]s\b|[™®]| \(?(?:\$?MMM|NYSE)\b"
    r"| (?i:co|company|corp|inc|ceo|cfo|earnings|says)\b"
)
_COMPANY_BEFORE = _words(
    r"(?:#|\bMMM[ :-]{1,3}|\b(?:(?:up|down)grades|shares of|stake in|position in|sues|against"
    r"|(?:acquired|bought|owned|made|sued|hired) by|(?:deal|partners?|partnership|agreement) with) )$"
)
# Not "3M Phones".
_LIKE_A_NAME = re.compile(r"(?:,| and| &(?:amp;)?) \$?[A-Z]| [A-Z][a-z]+(?<!s)\b| (?i:is|has|will|stock)\b")
_AFTER_A_NAME = re.compile(r"\b[A-Z][\w.]*(?:,|,? and| &(?:amp;)?) $")
_OPENING = re.compile(r"(?:^|[.:;!?\"\n] ?|(?:[A-Z]{2}|UPDATE \d)-)$")
_LIKE_A_HEADLINE = re.compile(r":| [A-Z]| to [A-Za-z]")
_VERBS = r"bought|sold|sells|add(?:s|ed)|rais(?:es|ed)|gain(?:s|ed)|lost|paid|made|traded|shipped|worth"
_TRADED = _words(rf"\b(?:{_VERBS}) (?:another |over |about |nearly )?$")
_BEFORE_AN_AMOUNT = _words(
    rf"(?:\b(?:to|from|(?<!shares )of|over|under|about|than|another|nearly|{_VERBS}) |(?<!\w)-|[+~<>])$"
)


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
    elif name == "m" and digits.isdigit() and int(digits) <= _MOST_MINUTES:  # minutes or months
        on_a_chart = digits in _CHART_PERIODS and _is_a_chart_period(text, start, end)
        is_unit = bool(amount or not (on_a_chart or _is_a_time(text, start, end)))
    elif name == "k" and digits in ("8", "10"):
        is_unit = bool(amount or not _is_a_filing(text, start, end))
    else:
        is_unit = True
    return _SCALES[name] if is_unit else None


def _is_a_chart_period(text: str, start: int, end: int) -> bool:
    if _CHART_AFTER.match(text, end) or _before(_CHART_BEFORE, text, start) or _before(_ON_THE, text, start):
        return True
    if _STANCE_AFTER.match(text, end):
        return not _before(_BEFORE_AN_AMOUNT, text, start)
    title = _BY_A_CASHTAG.search(text, max(start - 9, 0), end + _NEAR)
    return title is not None and title.start() <= start < title.end()


def _is_a_time(text: str, start: int, end: int) -> bool:
    if _TIME_AFTER.match(text, end):  # but "sold 5m before the close"
        return not _before(_TRADED, text, start)
    return _before(_TIME_BEFORE, text, start) and _ALONE.match(text, end) is not None


def _is_a_filing(text: str, start: int, end: int) -> bool:
    if _FILING_AFTER.match(text, end):
        return True
    if _before(_FILING_BEFORE, text, start):
        return not _FILED_THINGS.match(text, end)
    return _before(_DOCUMENT_BEFORE, text, start) and _ALONE.match(text, end) is not None


def is_the_company_3m(text: str, start: int) -> bool:
    end = start + 2
    if not text.startswith("3M", start) or _before(_MONEY, text, start):
        return False
    if _COMPANY_AFTER.match(text, end):
        return True
    if (
        _COUNTED.match(text, end)
        or _before(_COUNT_OF, text, start)
        or _before(_BEFORE_AN_AMOUNT, text, start)
    ):
        return False
    return (
        _LIKE_A_NAME.match(text, end) is not None
        or _before(_COMPANY_BEFORE, text, start)
        or (_before(_AFTER_A_NAME, text, start) and not re.match(" [a-z]", text[end : end + 2]))
        or (_before(_OPENING, text, start) and _LIKE_A_HEADLINE.match(text, end) is not None)
    )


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
