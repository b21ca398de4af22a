"""The prices that the crowd names: targets, stops, and support or resistance."""

import math
import re
from collections.abc import Sequence
from typing import Final

import numpy as np
from numba import njit

from tickertide.operators.batch import LEVELS
from tickertide.operators.market.crowd.repeat_weights import first_with_key
from tickertide.records import Level, Levels, Numeral

NO_LEVELS = (math.nan,) * 4
_FARTHEST = 1.6  # a level is within this factor of the price
_FEWEST_TO_OUTVOTE = 3
_LARGEST_SPLIT = 60
_TARGET, _STOP, _LEVEL = "forecast", "stop_loss", "support_or_resistance"
_BEFORE_THE_FORMER = re.compile(r"\b(?:from|was|prior|previously|prev)\b\W*$", re.IGNORECASE)
_AFTER_THE_FORMER = re.compile(r" ?(?:[-=]+(?:>|&gt;)|→) ?\$?\d")


def named_levels(numerals: Sequence[Numeral], text: str) -> tuple[float, float, float, float] | None:
    """One mention's first target, first stop, and lowest and highest level; NaN for those it lacks."""
    found: dict[str, list[float]] = {}
    for numeral in numerals:
        if (
            numeral.category in (_TARGET, _STOP, _LEVEL)
            and 1e-9 < numeral.value < 1e9
            and "%" not in numeral.text
            and (numeral.category == _LEVEL or not _is_former(numeral, text))
        ):
            found.setdefault(numeral.category, []).append(numeral.value)
    if not found:
        return None
    target, stop, levels = (found.get(category, [math.nan]) for category in (_TARGET, _STOP, _LEVEL))
    return target[0], stop[0], min(levels), max(levels) if max(levels) > min(levels) else math.nan


def _is_former(numeral: Numeral, text: str) -> bool:
    """As 40 is in "target raised from $40 to $65" and in "PT 40 -> 65"."""
    before = _BEFORE_THE_FORMER.search(text, max(numeral.start - 16, 0), numeral.start)
    return bool(before or _AFTER_THE_FORMER.match(text, numeral.end))


def crowd_levels(
    voices: np.ndarray, weights: np.ndarray, price: float | None, adjusted: bool
) -> Levels | None:
    """Medians of the levels that one stock's `voices` name, leaving out values far from its last `price`.

    Posts quote the prices of their day, which lie far above a price that is `adjusted` for a later split.
    If enough voices agree on such a price, or if there is no price at all, their median stands in for it.
    """
    values = voices["levels"].astype(np.float64).ravel()
    order = values.argsort()  # NaN comes last
    found = _levels(voices, weights, values[order], order, price or 0.0, adjusted)
    levels = [Level(float(f"{value:.7g}"), count) if value else None for value, count in found]
    basis: Final = "none" if price is None else "adjusted" if adjusted else "traded"
    return Levels(basis, *levels) if any(levels) else None


@njit(cache=True)
def _levels(
    voices: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    order: np.ndarray,
    price: float,
    adjusted: bool,
) -> tuple:
    """The price and count of the target, stop, support and resistance. A kind is a place in LEVELS."""
    named = voices, weights, values, order
    centre, agreeing = _level(*named, 0.0, np.inf, range(4))[0], 0
    if price and adjusted and _FARTHEST < centre / price < _LARGEST_SPLIT:
        for kind in range(4):
            agreeing = max(
                agreeing, _level(*named, centre / _FARTHEST, centre * _FARTHEST, range(kind, kind + 1))[1]
            )
    if price and agreeing < _FEWEST_TO_OUTVOTE:
        centre = price
    low, high = centre / _FARTHEST, centre * _FARTHEST
    return (
        _level(*named, low, high, range(1)),
        _level(*named, low, high, range(1, 2)),
        _level(*named, low, centre, range(2, 4)),
        _level(*named, np.nextafter(centre, np.inf), high, range(2, 4)),
    )


@njit(cache=True)
def _level(
    voices: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    order: np.ndarray,
    low: float,
    high: float,
    kinds: range,
) -> tuple[float, int]:
    """The weighted median and the count of the sorted `values` from `low` to `high`, of those `kinds`; or zeros.

    Where the weight splits evenly, the median is halfway between the two sides. Repeats count once, but the
    same words with another price, from another account, are no repeat.
    """
    chosen, authors = np.empty(len(values), np.int64), np.empty(len(values), np.uint64)
    count, prices, total, said = 0, 0, 0.0, 0.501
    for place in range(len(values)):
        row, kind = divmod(order[place], len(LEVELS))
        if low <= values[place] <= high and kind in kinds:
            prices += not count or values[place] != values[chosen[count - 1]]
            total, said = total + weights[row], said + weights[row] / voices[row]["share"]
            chosen[count], authors[count], count = place, voices[row]["author"], count + 1
    median, seen = values[chosen[count - 1]] if count else 0.0, 0.0
    for one in range(count - 1):
        seen += weights[order[chosen[one]] // len(LEVELS)]
        if seen >= total / 2 * (1 - 1e-6):
            median = (values[chosen[one]] + values[chosen[one + (seen <= total / 2 * (1 + 1e-6))]]) / 2
            break
    accounts = 0
    for one, first in enumerate(first_with_key(authors[:count], np.array([count]))):
        accounts += one == first
    return median, max(int(said), min(prices, accounts))
