"""Each stock's normal buzz and sentiment by time of day, and today's as z-scores against them."""

from functools import reduce
from itertools import combinations, repeat

import numpy as np
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from tickertide.kernels.cache import njit
from tickertide.operators.market.crowd.traffic import EDGES, POST_SOURCES
from tickertide.operators.market.renames import Rename

DAYS = 20
_OLDEST = 90  # calendar days
_FORGOTTEN_AFTER = 30  # calendar days with no signal
_FEWEST_SENTIMENTS = 5
# The least standard deviations, so that a stock that is never mentioned does not spike at its first post.
_BUZZ_FLOOR, _SENTIMENT_FLOOR = 1.0, 0.1


class _ClosedDay(Struct):
    day: int
    sources: list[str]
    symbols: np.ndarray  # sorted hashes, and then the largest there can be
    profile: np.ndarray  # [symbols + 1, 2, periods]; the last row is zeros


class Baselines(Struct):
    """A closed day is kept for each source that was alive, and for both together.

    Today is judged by the most sources that are alive and have a full past, so a feed may come or go.
    """

    days: list[_ClosedDay] = []
    followed: dict[str, tuple[int, int]] = {}  # a symbol's first and last day with a signal

    def z_scores(
        self, day: int, alive: list[str], symbols: list[str], profile: np.ndarray, passed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of buzz and sentiment so far, against the same `passed` share of each period. NaN until DAYS fill."""
        for sources in _subsets(alive):
            if len(past := self._past(sources, day)) == DAYS:
                known, profiles = tuple(one.symbols for one in past), tuple(one.profile for one in past)
                hashes, now = _hashes(symbols), _of(profile, sources).sum(2)
                buzz_z, sentiment_z = _z_scores(hashes, hashes.argsort(), now, known, profiles, passed)
                newcomer = np.array(self._first_days(symbols, day), np.int64) > past[0].day
                buzz_z[newcomer] = sentiment_z[newcomer] = np.nan
                return buzz_z, sentiment_z
        return np.full(len(symbols), np.nan), np.full(len(symbols), np.nan)

    def close(self, day: int, alive: list[str], symbols: list[str], profile: np.ndarray) -> None:
        self.followed.update(zip(symbols, zip(self._first_days(symbols, day), repeat(day)), strict=True))
        if day % 7 == 0:
            self.followed = {
                one: days for one, days in self.followed.items() if day - days[1] <= _FORGOTTEN_AFTER
            }
        spoken = np.flatnonzero(profile[:, :, 0].any((1, 2)))
        hashes, profile = _hashes([symbols[index] for index in spoken.tolist()]), profile[spoken]
        self.days += [_closed(day, sources, hashes, _of(profile, sources)) for sources in _subsets(alive)]
        self.days = [one for sources in _subsets(list(POST_SOURCES)) for one in self._past(sources, day)]

    def rename(self, renames: dict[str, Rename]) -> None:
        """Each stock's days before its rename become its new symbol's, in place of any that that had."""
        moved = {old: (one, self.followed.pop(old)) for old, one in renames.items() if old in self.followed}
        for one, (first, last) in moved.values():
            self.followed[one.new] = first, max(last, self.followed.get(one.new, (0, 0))[1])
        for place, past in enumerate(self.days if moved else ()):
            pairs = [_hashes([old, one.new]) for old, (one, _) in moved.items() if past.day < one.day]
            hashes, profile = past.symbols[:-1].copy(), past.profile[:-1]
            kept = np.isin(hashes, [old for old, _ in pairs]) | ~np.isin(hashes, [new for _, new in pairs])
            for old, new in pairs:
                hashes[past.symbols[:-1] == old] = new
            self.days[place] = _closed(past.day, past.sources, hashes[kept], profile[kept])

    def _past(self, sources: list[str], day: int) -> list[_ClosedDay]:
        return [one for one in self.days if one.sources == sources and one.day >= day - _OLDEST][-DAYS:]

    def _first_days(self, symbols: list[str], day: int) -> list[int]:
        spans = map(self.followed.get, symbols, repeat((day, day)))
        return [first if day - last <= _FORGOTTEN_AFTER else day for first, last in spans]


def _subsets(sources: list[str]) -> list[list[str]]:
    """The largest first."""
    return [list(some) for size in range(len(sources), 0, -1) for some in combinations(sources, size)]


def _of(profile: np.ndarray, sources: list[str]) -> np.ndarray:
    """[symbols, POST_SOURCES, 2, periods] to [symbols, 2, periods]."""
    return reduce(np.add, (profile[:, POST_SOURCES.index(source)] for source in sources))


def _closed(day: int, sources: list[str], hashes: np.ndarray, profile: np.ndarray) -> _ClosedDay:
    order = np.argsort(hashes)
    order = order[profile[order, 0].any(1)]
    rows = np.concatenate([profile[order], np.zeros((1, 2, len(EDGES) - 1))], dtype=np.float32)
    return _ClosedDay(day, sources, np.append(hashes[order], np.uint64(2**64 - 1)), rows)


def _hashes(symbols: list[str]) -> np.ndarray:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, symbols)), np.uint64, len(symbols))


@njit(cache=True, nogil=True, error_model="numpy")
def _z_scores(
    hashes: np.ndarray, order: np.ndarray, now: np.ndarray, known: tuple, profiles: tuple, passed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    history = np.zeros((len(hashes), 2, DAYS))
    for day in range(DAYS):
        its_hashes, its_profile, row = known[day], profiles[day], 0
        for symbol in order:
            while its_hashes[row] < hashes[symbol]:
                row += 1
            if its_hashes[row] == hashes[symbol]:
                for period in range(len(passed)):
                    history[symbol, 0, day] += its_profile[row, 0, period] * passed[period]
                    history[symbol, 1, day] += its_profile[row, 1, period] * passed[period]
    buzz_z, sentiment_z, sentiments = np.empty(len(hashes)), np.full(len(hashes), np.nan), np.empty(DAYS)
    for symbol in range(len(hashes)):
        buzz, spoke = now[symbol, 0], 0
        buzz_z[symbol] = _z_score(buzz, history[symbol, 0], _BUZZ_FLOOR)
        for day in range(DAYS):
            if history[symbol, 0, day] > 0:
                sentiments[spoke], spoke = history[symbol, 1, day] / history[symbol, 0, day], spoke + 1
        if spoke >= _FEWEST_SENTIMENTS:
            sentiment_z[symbol] = _z_score(now[symbol, 1] / buzz, sentiments[:spoke], _SENTIMENT_FLOOR)
    return buzz_z, sentiment_z


@njit(cache=True, error_model="numpy")
def _z_score(value: float, past: np.ndarray, floor: float) -> float:
    mean = squares = 0.0
    for one in past:
        mean += one / len(past)
    for one in past:
        squares += (one - mean) ** 2
    return (value - mean) / max(np.sqrt(squares / (len(past) - 1)), floor)
