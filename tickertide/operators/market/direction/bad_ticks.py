"""Finds prices that are out of line, and puts likely ones in their place.

A stock's bars reach every other stock's score through the trends, so the trends read the mended bars. On its
own day a bad tick cannot be told from a real surprise, so the stock's own features keep the bars as sent.

A bar here is its open, high, low and close, each over the close before it, adjusted; zeros if there is none.
"""

import math
from typing import NamedTuple

import numpy as np

from tickertide.kernels.cache import njit
from tickertide.operators.market.direction.adjustment import JUMP
from tickertide.operators.market.direction.candles import CLOSE, HIGH, LOW, OPEN

# How far a price may stray, in the stock's usual daily ranges.
_MOVE, _GAP = 3.0, 2.0  # the close and the open, from the market's
_WICK = 1.5  # the high and the low, beyond the open and the close
_OUTSIDE = 0.25  # the open and the close, beyond the high and the low: auction prices may lie there
_ACTION = 0.75  # a split or a dividend that the prices do not show

_LARGE_ACTION = 0.02  # one of this size must show, however wild the stock
_USUAL_WICK = 0.2
_NARROWEST = 0.008  # the least that counts as a usual range
_WIDEST = 0.04  # and the most that the trends take as one
_SLIGHT = 0.01  # a bar that is mended by less is not called suspect
_FAR = math.log(JUMP)
_DECIMAL = math.log(10)


class _Tide(NamedTuple):
    """The median stock's day: its open and close as logarithms, and its range over its usual one."""

    gap: float
    move: float
    turbulence: float


def mend(bars: np.ndarray, actions: np.ndarray, window: int) -> np.ndarray:
    """Mend `bars` [S, days, 4] in place. `actions` [S, days] are the factors that adjusting put into them.

    Returns which stocks are suspect: the last bar is out of line, or one in the `window` is far out.
    """
    with np.errstate(divide="ignore"):  # numpy's logarithm is vectorised, and numba's is not
        return _mend(bars, np.log(bars, dtype=np.float32), np.log(actions, dtype=np.float32), window)


@njit(cache=True, nogil=True)
def _mend(bars: np.ndarray, logs: np.ndarray, actions: np.ndarray, window: int) -> np.ndarray:
    stocks, days = actions.shape
    usual = np.array([_usual_range(logs[stock]) for stock in range(stocks)])
    tides = [_tide(logs[:, day], usual) for day in range(days)]
    suspect = np.zeros(stocks, np.bool_)
    for stock in range(stocks):
        its = logs[stock]
        last, doubted = 0, 0.0  # the last bar, and by how much its close was lowered
        for day in range(days):
            if not bars[stock, day, CLOSE]:
                continue
            tide = tides[day]
            sent = its[day, OPEN], its[day, HIGH], its[day, LOW], its[day, CLOSE]
            swing = usual[stock] * tide.turbulence
            unit = min(swing, _WIDEST)
            action, gap = actions[stock, day], sent[OPEN] - tide.gap
            is_false = abs(action) > min(_ACTION * unit, _LARGE_ACTION) and abs(gap - action) < abs(gap)
            shift = -action if is_false else 0.0
            if abs(gap + shift + doubted) < abs(doubted) / 2:  # the price is back: the last close was wrong
                shift += doubted
            elif 0 < abs(doubted) < _FAR:  # the price has stayed: that close was right
                bars[stock, last] *= math.exp(doubted)
            likely, error = _likely(sent, shift, tide, unit), 0.0
            if likely != sent:
                for column in range(4):
                    bars[stock, day, column] *= math.exp(likely[column] - sent[column])
                    error = max(error, abs(likely[column] - sent[column]))
            slight = min(_SLIGHT + 2 * (swing - unit), _FAR)  # a wild stock's own swings are no fault
            suspect[stock] |= day >= days - window and error > (slight if day == days - 1 else _FAR)
            outside = max(max(sent[OPEN], sent[CLOSE]) - sent[HIGH], sent[LOW] - min(sent[OPEN], sent[CLOSE]))
            suspect[stock] |= day == days - 1 and outside > _SLIGHT + _OUTSIDE * unit  # however wild the day
            last, doubted = day, sent[CLOSE] - likely[CLOSE]
            if abs(doubted + shift) < abs(doubted):  # what the shift mended is not in doubt
                doubted += shift
    return suspect


@njit(cache=True)
def _likely(sent: tuple, shift: float, tide: _Tide, unit: float) -> tuple[float, float, float, float]:
    """One bar's logarithms, moved by `shift`, with each price that strays guessed from the others."""
    reach = 2 * _MOVE * unit
    first, high = _undo_decimal(sent[OPEN] + shift, reach), _undo_decimal(sent[HIGH] + shift, reach)
    low, close = _undo_decimal(sent[LOW] + shift, reach), _undo_decimal(sent[CLOSE] + shift, reach)

    gap, move = first - tide.gap, close - tide.move
    if abs(close - first) < min(abs(gap), abs(move)):  # the whole bar may be off, with its shape right
        off = gap * _doubt(min(abs(gap), abs(move)), _GAP * unit)
        first, high, low, close = first - off, high - off, low - off, close - off

    # Where both lie outside the range, it is the range that is wrong.
    first_outside = _doubt(max(first - high, low - first), _OUTSIDE * unit)
    close_outside = _doubt(max(close - high, low - close), _OUTSIDE * unit)
    doubt = max(_doubt(abs(first - tide.gap), _GAP * unit), first_outside - close_outside)
    first += doubt * (tide.gap - first)

    guess = high + low - first  # a day that has gone far one way tends to end there
    guess += _doubt(abs(guess - tide.move), _MOVE * unit) * (first + tide.move - tide.gap - guess)
    doubt = max(_doubt(abs(close - tide.move), _MOVE * unit), close_outside - first_outside)
    close += doubt * (guess - close)

    top, bottom = max(first, close), min(first, close)
    high += _wick_error(high - top, unit)
    low -= _wick_error(bottom - low, unit)
    return first, high, low, close


@njit(cache=True)
def _doubt(distance: float, allowed: float) -> float:
    """From 0 at what is allowed to 1 at a third more. A sudden step would let any small change tip a bar."""
    return 0.0 if distance <= allowed else min(3 * (distance / allowed - 1), 1.0)


@njit(cache=True)
def _wick_error(wick: float, unit: float) -> float:
    return max(_doubt(wick, _WICK * unit), _doubt(-wick, _OUTSIDE * unit)) * (_USUAL_WICK * unit - wick)


@njit(cache=True)
def _undo_decimal(price: float, reach: float) -> float:
    """A misplaced decimal mark, or cents for dollars, can be undone exactly."""
    if abs(price) < _DECIMAL / 2:
        return price
    undone = price - round(price / _DECIMAL) * _DECIMAL
    return undone if abs(undone) < reach else price


@njit(cache=True)
def _range(high: float, low: float) -> float:
    """It includes the close before, so bars that hold only a close have one too."""
    return max(high, 0.0) - min(low, 0.0)


@njit(cache=True)
def _usual_range(logs: np.ndarray) -> float:
    ranges, count = np.empty(len(logs)), 0
    for day in range(len(logs)):
        if logs[day, LOW] > -np.inf:
            ranges[count], count = _range(logs[day, HIGH], logs[day, LOW]), count + 1
    return max(np.median(ranges[:count]), _NARROWEST) if count else _NARROWEST


@njit(cache=True)
def _tide(logs: np.ndarray, usual: np.ndarray) -> _Tide:
    """Two stocks that stand still are polled as well, so that no one stock decides a small market's median."""
    (gaps, moves, ranges), count = np.zeros((3, len(logs) + 2)), 2
    for stock in range(len(logs)):
        if logs[stock, LOW] > -np.inf:
            gaps[count], moves[count] = logs[stock, OPEN], logs[stock, CLOSE]
            ranges[count] = _range(logs[stock, HIGH], logs[stock, LOW]) / usual[stock]
            count += 1
    return _Tide(np.median(gaps[:count]), np.median(moves[:count]), max(np.median(ranges[:count]), 1.0))
