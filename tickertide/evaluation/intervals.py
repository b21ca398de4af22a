"""Figures with 95% intervals from resampling groups that err together, such as one day's stocks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

Measure = Callable[..., np.ndarray]
_DRAWS, _AT_ONCE = 2000, 100
_FEWEST_GROUPS = 5  # resampling fewer gives an interval that is far too narrow


class Estimate(NamedTuple):
    """NaN stands for what cannot be told."""

    value: float
    low: float = np.nan
    high: float = np.nan

    def written(self, form: str, times: float = 1) -> str:
        """
        >>> Estimate(0.5312, 0.49, 0.57).written(".1f", 100)
        '53.1 (49.0 to 57.0)'
        """
        value, low, high = (format(one * times, "z" + form) for one in self)
        if np.isnan(self.value):
            return "n/a"
        return value if np.isnan(self.low) else f"{value} ({low} to {high})"


def estimate(groups: np.ndarray, terms: Sequence[np.ndarray], measure: Measure) -> Estimate:
    """`measure` takes the sum of each of `terms` [N]. The rows of one of `groups` [N] are drawn together."""
    distinct, numbers = np.unique(groups, return_inverse=True)
    count = len(distinct)
    if not count:
        return Estimate(np.nan)
    sums = np.stack([np.bincount(numbers, term, count) for term in terms])
    random, even = np.random.default_rng(0), np.full(count, 1 / count)
    drawn = np.hstack([sums @ random.multinomial(count, even, _AT_ONCE).T for _ in range(_DRAWS // _AT_ONCE)])
    with np.errstate(invalid="ignore", divide="ignore"):
        value, values = float(measure(*sums.sum(1))), measure(*drawn)
    if count < _FEWEST_GROUPS or np.isnan(value):
        return Estimate(value)
    return Estimate(value, *np.nanquantile(values, (0.025, 0.975)).tolist())


def mean(groups: np.ndarray, values: np.ndarray) -> Estimate:
    """Of the `values` that are not NaN."""
    known = ~np.isnan(values)
    return estimate(groups[known], [values[known], np.ones(known.sum())], np.divide)
