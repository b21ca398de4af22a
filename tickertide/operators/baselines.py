"""Each stock's normal buzz and sentiment by time of day, and today's as z-scores against them."""

import numpy as np
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from tickertide.operators.traffic import EDGES

DAYS = 20
_OLDEST = 90  # calendar days
_FORGOTTEN_AFTER = 30  # calendar days with no signal
_FEWEST_SENTIMENTS = 5
# The least standard deviations, so that a stock that is never mentioned does not spike at its first post.
_BUZZ_FLOOR, _SENTIMENT_FLOOR = 1.0, 0.1


class _ClosedDay(Struct):
    day: int
    sources: list[str]
    symbols: np.ndarray  # sorted hashes
    profile: np.ndarray  # [symbols + 1, 2, periods]; the last row is zeros


class Baselines(Struct):
    """A day is compared only with days that had the same sources alive, so a dead feed lowers no baseline."""

    days: list[_ClosedDay] = []
    followed: dict[str, tuple[int, int]] = {}  # a symbol's first and last day with a signal

    def z_scores(
        self, day: int, sources: list[str], symbols: list[str], profile: np.ndarray, passed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of buzz and sentiment so far, against the same `passed` share of each period. NaN until DAYS fill."""
        past = [one for one in self.days if one.sources == sources and one.day >= day - _OLDEST]
        if len(past) < DAYS or not sources:
            return np.full(len(symbols), np.nan), np.full(len(symbols), np.nan)
        hashes = _hashes(symbols)
        history = np.empty((DAYS, len(symbols), 2, len(passed)), np.float32)
        for index, one in enumerate(past):
            rows = one.symbols.searchsorted(hashes)
            one.profile.take(np.where(one.symbols[rows] == hashes, rows, -1), 0, history[index], "wrap")
        buzz, weighted = np.moveaxis(history @ passed, 2, 0)
        buzz_now, weighted_now = profile.sum(2).T
        buzz_z = (buzz_now - buzz.mean(0)) / np.maximum(buzz.std(0, ddof=1), _BUZZ_FLOOR)

        with np.errstate(invalid="ignore", divide="ignore"):
            spoke = buzz > 0
            count, sentiment = spoke.sum(0), np.where(spoke, weighted / buzz, 0)
            mean = sentiment.sum(0) / count
            spread = np.sqrt((((sentiment - mean) * spoke) ** 2).sum(0) / (count - 1))
            sentiment_z = (weighted_now / buzz_now - mean) / np.maximum(spread, _SENTIMENT_FLOOR)
        sentiment_z[count < _FEWEST_SENTIMENTS] = np.nan
        newcomer = np.array([self._first_day(symbol, day) > past[0].day for symbol in symbols], bool)
        buzz_z[newcomer] = sentiment_z[newcomer] = np.nan
        return buzz_z, sentiment_z

    def close(self, day: int, sources: list[str], symbols: list[str], profile: np.ndarray) -> None:
        self.followed.update({symbol: (self._first_day(symbol, day), day) for symbol in symbols})
        if day % 7 == 0:
            self.followed = {
                one: days for one, days in self.followed.items() if day - days[1] <= _FORGOTTEN_AFTER
            }
        spoken = np.flatnonzero(profile[:, 0].any(1))
        hashes = _hashes([symbols[index] for index in spoken.tolist()])
        order = np.argsort(hashes)
        rows = np.concatenate([profile[spoken[order]], np.zeros((1, 2, len(EDGES) - 1))], dtype=np.float32)
        closed = _ClosedDay(day, sources, np.append(hashes[order], np.uint64(2**64 - 1)), rows)
        alike = [one for one in self.days if one.sources == sources][1 - DAYS :]
        others = [one for one in self.days if one.sources != sources and one.day >= day - _OLDEST]
        self.days = [*others, *alike, closed]

    def _first_day(self, symbol: str, day: int) -> int:
        first, last = self.followed.get(symbol, (day, day))
        return first if day - last <= _FORGOTTEN_AFTER else day


def _hashes(symbols: list[str]) -> np.ndarray:
    return np.array([xxh3_64_intdigest(symbol.encode()) for symbol in symbols], np.uint64)
