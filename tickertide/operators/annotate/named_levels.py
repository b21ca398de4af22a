"""Which of a mention's numerals are its target, its stop, and support or resistance."""

import math
import re
from collections.abc import Sequence

from tickertide.operators.lettering import legible
from tickertide.records import Numeral

NO_LEVELS = (math.nan,) * 4
_TARGET, _STOP, _LEVEL = "forecast", "stop_loss", "support_or_resistance"
_NEAR = 64  # characters as sent, of which some may be invisible
_BEFORE_THE_FORMER = re.compile(r"\b(?:from|was|prior|previously|prev)\b\W*$", re.IGNORECASE)
_AFTER_THE_FORMER = re.compile(r" ?(?:[-=]+(?:>|&gt;)|→) ?\$?\d")


def named_levels(numerals: Sequence[Numeral], text: str) -> tuple[float, float, float, float] | None:
    """One mention's first target, first stop, and lowest and highest level; NaN for those it lacks."""
    found: dict[str, list[float]] = {}
    for numeral in numerals:
        if (
            numeral.category in (_TARGET, _STOP, _LEVEL)
            and 1e-9 < numeral.value < 1e9
            and "%" not in legible(numeral.text).text
            and (numeral.category == _LEVEL or not _is_former(numeral, text))
        ):
            found.setdefault(numeral.category, []).append(numeral.value)
    if not found:
        return None
    target, stop, levels = (found.get(category, [math.nan]) for category in (_TARGET, _STOP, _LEVEL))
    return target[0], stop[0], min(levels), max(levels) if max(levels) > min(levels) else math.nan


def _is_former(numeral: Numeral, text: str) -> bool:
    """As 40 is in "target raised from $40 to $65" and in "PT 40 -> 65"."""
    read = legible(text[max(numeral.start - _NEAR, 0) : numeral.start]).text
    before = _BEFORE_THE_FORMER.search(read, max(len(read) - 16, 0))
    return bool(before or _AFTER_THE_FORMER.match(legible(text[numeral.end : numeral.end + _NEAR]).text))
