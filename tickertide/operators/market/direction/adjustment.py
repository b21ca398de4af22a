"""A stock's daily moves, adjusted for splits and dividends."""

import math

import numpy as np

from tickertide.kernels.cache import njit
from tickertide.operators.market.direction.candles import ADJUSTED, CLOSE, DIVIDEND, SPLIT

JUMP = 1.45  # a three-for-two split moves the price by 1.5


@njit(cache=True)
def daily_moves(candles: np.ndarray) -> np.ndarray:
    """From one stock's `candles` [days, COLUMNS], each adjusted close over the one before; 1 with no bar."""
    moves, last, split, dividend = np.ones(len(candles)), -1, 1.0, 0.0
    for day in range(len(candles)):
        split *= candles[day, SPLIT] or 1.0
        dividend += candles[day, DIVIDEND]
        if candles[day, CLOSE]:
            if last >= 0:
                moves[day] = _move(candles[last], candles[day], split, dividend)
            last, split, dividend = day, 1.0, 0.0
    return moves


@njit(cache=True, inline="always")
def _move(before: np.ndarray, now: np.ndarray, split: float, dividend: float) -> float:
    """The ratio of the adjusted closes. An action counts unless the prices hold it."""
    traded = _unsplit(now[CLOSE] / before[CLOSE], split)
    adjusted = (
        _unsplit(now[ADJUSTED] / before[ADJUSTED], split) if now[ADJUSTED] and before[ADJUSTED] else traded
    )
    if not 0.85 < adjusted / traded < 1.15:  # a split that only the adjusted closes tell of
        traded = adjusted
    paid = traded * dividend / now[CLOSE]
    if adjusted - traded < paid / 2:
        adjusted += paid
    return min(max(adjusted, 1e-4), 1e4)


@njit(cache=True)
def _unsplit(ratio: float, split: float) -> float:
    return ratio * split if split != 1 and abs(math.log(ratio * split)) < abs(math.log(ratio)) else ratio
