"""The prices that the crowd names: targets, stops, and support or resistance."""

from typing import Final, Protocol

import numpy as np

from tickertide.kernels.cache import njit
from tickertide.operators.batch import LEVELS
from tickertide.operators.market.crowd.repeat_weights import first_with_key
from tickertide.records import Level, Levels

_FARTHEST = 1.6  # a level is within this factor of the price
_SAME_BASIS = 1.15  # less than a five-for-four split
_OUTVOTED = 4  # more voices than this for each near the price: it may be adjusted, and rounded to cents


class Priced(Protocol):
    """A stock's last price, whether it seems adjusted for later splits, and the split that is under way."""

    @property
    def price(self) -> float | None: ...
    @property
    def adjusted(self) -> bool: ...
    @property
    def split(self) -> float: ...


def crowd_levels(
    voices: np.ndarray, weights: np.ndarray, price: float | None, adjusted: bool, split: float = 1.0
) -> Levels | None:
    """Medians of the levels that one stock's `voices` name, leaving out values far from its last `price`.

    With no price, their own median stands in for it. There are none where they may be in other units than the
    price: posts quote the prices of their day, which an `adjusted` price may not be, and on the day of a
    `split` they quote both the old and the new.
    """
    if price and split != 1 and _FARTHEST**-2 < split < _FARTHEST**2:  # a larger one keeps the two apart
        return None
    values = voices["levels"].astype(np.float64).ravel()
    order = values.argsort()  # NaN comes last
    found = _levels(voices, weights, values[order], order, price or 0.0, adjusted, split != 1)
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
    splitting: bool,
) -> tuple:
    """The price and count of the target, stop, support and resistance. A kind is a place in LEVELS."""
    named = voices, weights, values, order
    median, everyone = _level(*named, 0.0, np.inf, range(4))
    centre = price or median
    low, high = centre / _FARTHEST, centre * _FARTHEST
    if price and adjusted:
        other_units = not 1 / _SAME_BASIS < median / price < _SAME_BASIS
    else:
        other_units = not splitting and everyone > _OUTVOTED * _level(*named, low, high, range(4))[1]
    if price and other_units:
        return (0.0, 0), (0.0, 0), (0.0, 0), (0.0, 0)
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
