"""The prices that the crowd names: targets, stops, and support or resistance."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tickertide.records import Level, Levels, Numeral

NO_LEVELS = (math.nan,) * 4
_FARTHEST = 1.6  # a level is within this factor of the price
_FEWEST_TO_OUTVOTE = 3
_LARGEST_SPLIT = 60
_TARGET, _STOP, _LEVEL = "forecast", "stop_loss", "support_or_resistance"
_FORMER = re.compile(
    r"\b(?:from|was|prior|previously|prev)\b\W*$", re.IGNORECASE
)  # "target raised from $40 to $65"


class _Named(NamedTuple):
    value: float
    weight: float
    voice: float  # 1, or less for a post among repeats
    author: int
    kind: int  # its place in batch.LEVELS


def named_levels(numerals: Sequence[Numeral], text: str) -> tuple[float, float, float, float] | None:
    """One mention's first target, first stop, and lowest and highest level; NaN for those it lacks."""
    found: dict[str, list[float]] = {}
    for numeral in numerals:
        if (
            numeral.category in (_TARGET, _STOP, _LEVEL)
            and 0 < numeral.value < 1e9
            and "%" not in numeral.text
            and (
                numeral.category == _LEVEL
                or not _FORMER.search(text, max(numeral.start - 16, 0), numeral.start)
            )
        ):
            found.setdefault(numeral.category, []).append(numeral.value)
    if not found:
        return None
    target, stop, levels = (found.get(category, [math.nan]) for category in (_TARGET, _STOP, _LEVEL))
    return target[0], stop[0], min(levels), max(levels) if max(levels) > min(levels) else math.nan


def crowd_levels(
    voices: np.ndarray, weights: np.ndarray, price: float | None, adjusted: bool
) -> Levels | None:
    """Medians of the levels that one stock's `voices` name, leaving out values far from its last `price`.

    Posts quote the prices of their day, which lie far above a price that is `adjusted` for a later split.
    If enough voices agree on such a price, or if there is no price at all, their median stands in for it.
    """
    columns = (voices[name].tolist() for name in ("levels", "share", "author"))
    values = sorted(
        _Named(value, weight, weight / share, author, kind)
        for levels, share, author, weight in zip(*columns, weights.tolist(), strict=True)
        for kind, value in enumerate(levels)
        if not math.isnan(value)
    )
    centre = _median(values)
    if price is not None:
        agreeing = max(
            _voices([one for one in values if one.kind == kind and _near(one.value, centre)])
            for kind in range(4)
        )
        if not (adjusted and _FARTHEST < centre / price < _LARGEST_SPLIT and agreeing >= _FEWEST_TO_OUTVOTE):
            centre = price
    near = [one for one in values if _near(one.value, centre)]
    if not near:
        return None
    return Levels(
        "none" if price is None else "adjusted" if adjusted else "traded",
        target=_level([one for one in near if one.kind == 0]),
        stop=_level([one for one in near if one.kind == 1]),
        support=_level([one for one in near if one.kind > 1 and one.value <= centre]),
        resistance=_level([one for one in near if one.kind > 1 and one.value > centre]),
    )


def _near(value: float, centre: float) -> bool:
    return 1 / _FARTHEST <= value / centre <= _FARTHEST


def _voices(values: list[_Named]) -> int:
    """Repeats count once, but the same words with another price, from another account, are no repeat."""
    different = min(len({one.value for one in values}), len({one.author for one in values}))
    return max(int(sum(one.voice for one in values) + 0.501), different)


def _level(values: list[_Named]) -> Level | None:
    return Level(float(f"{_median(values):.7g}"), _voices(values)) if values else None


def _median(values: list[_Named]) -> float:
    """Of sorted values. Where the weight splits evenly, halfway between the two sides."""
    half, seen = sum(one.weight for one in values) / 2, 0.0
    for one, following in pairwise(values):
        seen += one.weight
        if math.isclose(seen, half, rel_tol=1e-6):
            return (one.value + following.value) / 2
        if seen > half:
            return one.value
    return values[-1].value
