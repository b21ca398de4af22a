"""The prices that the crowd names: targets, stops, and support or resistance."""

import math
from collections.abc import Sequence

import numpy as np

from tickertide.records import Level, Levels, Numeral

NO_LEVELS = (math.nan,) * 4
_FARTHEST = 1.6  # a level is within this factor of the price
_FEWEST_TO_OUTVOTE = 3
_TARGET, _STOP, _LEVEL = "forecast", "stop_loss", "support_or_resistance"


def named_levels(numerals: Sequence[Numeral]) -> tuple[float, float, float, float] | None:
    """One mention's first target, first stop, and lowest and highest level; NaN for those it lacks."""
    found: dict[str, list[float]] = {}
    for numeral in numerals:
        if (
            numeral.category in (_TARGET, _STOP, _LEVEL)
            and 0 < numeral.value < 1e9
            and "%" not in numeral.text
        ):
            found.setdefault(numeral.category, []).append(numeral.value)
    if not found:
        return None
    target, stop, levels = (found.get(category, [math.nan]) for category in (_TARGET, _STOP, _LEVEL))
    return target[0], stop[0], min(levels), max(levels) if max(levels) > min(levels) else math.nan


def crowd_levels(
    named: np.ndarray, weights: np.ndarray, price: float | None, adjusted: bool
) -> Levels | None:
    """Medians of one stock's `named` [posts, 4], leaving out values far from its last `price`.

    Posts quote the prices of their day, which an `adjusted` price need not be near. Then, and with no
    price at all, the crowd's own median stands in for it.
    """
    posts, kinds = np.nonzero(~np.isnan(named))
    values = sorted(zip(named[posts, kinds].tolist(), weights[posts].tolist(), kinds.tolist(), strict=True))
    centre = _median(values)
    outvotes = adjusted and len(set(posts.tolist())) >= _FEWEST_TO_OUTVOTE
    if price is not None and (_near(centre, price) or not outvotes):
        centre = price
    near = [one for one in values if _near(one[0], centre)]
    if not near:
        return None
    return Levels(
        "none" if price is None else "adjusted" if adjusted else "traded",
        target=_level([one for one in near if one[2] == 0]),
        stop=_level([one for one in near if one[2] == 1]),
        support=_level([one for one in near if one[2] > 1 and one[0] <= centre]),
        resistance=_level([one for one in near if one[2] > 1 and one[0] > centre]),
    )


def _near(value: float, centre: float) -> bool:
    return 1 / _FARTHEST <= value / centre <= _FARTHEST


def _level(values: list[tuple[float, float, int]]) -> Level | None:
    return Level(float(f"{_median(values):.7g}"), len(values)) if values else None


def _median(values: list[tuple[float, float, int]]) -> float:
    """Of sorted (value, weight, kind). Where the weight splits evenly, halfway between the two sides."""
    half, seen = sum(one[1] for one in values) / 2, 0.0
    for index, (value, weight, _) in enumerate(values[:-1]):
        seen += weight
        if math.isclose(seen, half, rel_tol=1e-6):
            return (value + values[index + 1][0]) / 2
        if seen > half:
            return value
    return values[-1][0]
