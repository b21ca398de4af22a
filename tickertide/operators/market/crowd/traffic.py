"""How many posts each source brings by time of day, which tells a dead feed from a quiet market."""

import numpy as np
from msgspec import Struct, field

from tickertide.operators.trading_days import HOUR, MINUTE, NO_TIME, calendar

# The periods of a day, in hours to 16:00 in New York. Period 0 is all before them: a weekend, a holiday.
EDGES = (np.array([-24, -16, -12, -9, -7.5, -6.5, -5.5, -4.5, -3.5, -2.5, -1.5, -0.75, 0]) * HOUR).astype(
    np.int64
)
POST_SOURCES = ("tweets", "news")

_DAYS, _FEWEST_DAYS = 20, 5
_LONGEST_GAP = 15 * MINUTE


def usual_close(day: int) -> int:
    """16:00 in New York, on a half day too."""
    return calendar().open(day) + 390 * MINUTE


def periods(times: np.ndarray, end: int) -> np.ndarray:
    """The period of each time, in a day that ends at `end`."""
    return np.minimum(np.searchsorted(EDGES, times - end), len(EDGES) - 1)


def elapsed(time: int, end: int) -> np.ndarray:
    """The share of each period from 1 on that has passed by `time`."""
    return np.clip((time - end - EDGES[:-1]) / np.diff(EDGES), 0, 1)


class Traffic(Struct):
    """One day's posts, watched or not, by source and period."""

    counts: np.ndarray = field(default_factory=lambda: np.zeros((2, len(EDGES)), np.int64))
    newest: np.ndarray = field(default_factory=lambda: np.full(2, NO_TIME))

    def add(self, day: int, sources: np.ndarray, times: np.ndarray) -> None:
        np.add.at(self.counts, (sources, periods(times, usual_close(day))), 1)
        np.maximum.at(self.newest, sources, times)


class UsualTraffic(Struct):
    """Each source's counts [days, periods] on the last days when it brought anything."""

    recent: list[np.ndarray] = field(default_factory=lambda: [np.zeros((0, len(EDGES) - 1), np.int64)] * 2)

    def sources(self, day: int, traffic: Traffic, now: int) -> tuple[list[str], list[str]]:
        """The sources that are alive, and those gone silent. One that is new is alive only when it speaks."""
        alive: list[str] = []
        silent: list[str] = []
        for index, source in enumerate(POST_SOURCES):
            recent, counts = self.recent[index], traffic.counts[index]
            if len(recent) >= _FEWEST_DAYS and _silent(recent, counts[1:], traffic.newest[index], day, now):
                silent.append(source)
            elif len(recent) >= _FEWEST_DAYS or counts.any():
                alive.append(source)
        return alive, silent

    def close(self, traffic: Traffic) -> None:
        for index, counts in enumerate(traffic.counts):
            if counts.any():
                self.recent[index] = np.vstack([self.recent[index], counts[1:]])[-_DAYS:]


def _silent(recent: np.ndarray, counts: np.ndarray, newest: int, day: int, now: int) -> bool:
    """Judged against a slow day, the slowest but a tenth, so that chance and Sunday nights raise no alarm."""
    passed = elapsed(now, usual_close(day))
    slow = len(recent) // 10
    if not counts.any():
        return np.sort(recent @ passed)[slow] >= 3
    expected = np.sort(recent, axis=0)[slow]
    missing = (expected * passed)[counts == 0].sum()
    since_newest = expected @ (passed - elapsed(newest, usual_close(day)))
    return missing >= max(10, 0.3 * (expected @ passed)) or (
        now - newest >= _LONGEST_GAP and since_newest >= 50
    )
