"""What the live board knows: each stock's newest signal and its trail, the top opinions, and the rates."""

import time
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Literal

from tickertide.records import Opinion, Signal

Ranking = Literal["buzz", "sentiment", "p_up"]

INVENTED_PREFIX = "invented"  # topics under it hold no real market
_TRAIL = 80
_TRAIL_STEP_SECONDS = 300
_RATE_SECONDS = 10


def age_order(record: Signal | Opinion) -> tuple[int, bool, float]:
    return record.day.toordinal(), record.kind == "close", record.time.timestamp()


class Board:
    """`older` records precede all that were added before, and come newest first."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.signals: dict[str, Signal] = {}
        self.unreadable = 0
        self._trails: dict[str, dict[float, tuple[float | None, float | None]]] = {}
        self._opinions: dict[int, Opinion] = {}
        self._counts: deque[tuple[float, Mapping[str, int]]] = deque()

    def add(self, records: Iterable[Signal | Opinion], *, older: bool = False) -> None:
        for record in records:
            if isinstance(record, Signal):
                self._add_signal(record, older)
            elif record.symbol is None:
                self._add_opinion(record, older)

    def count(self, totals: Mapping[str, int]) -> None:
        """The records so far, by topic."""
        now = time.monotonic()
        self._counts.append((now, totals))
        while len(self._counts) > 2 and self._counts[0][0] < now - _RATE_SECONDS:
            self._counts.popleft()

    def rates(self) -> dict[str, float]:
        """Records a second, by topic."""
        if len(self._counts) < 2:
            return {}
        (start, before), (end, after) = self._counts[0], self._counts[-1]
        return {topic: (count - before[topic]) / max(end - start, 1e-3) for topic, count in after.items()}

    def newest(self) -> Signal | None:
        return max(self.signals.values(), key=age_order, default=None)

    def ranked(self, by: Ranking) -> list[Signal]:
        """Highest first. Stocks whose newest signal is of an earlier day follow the others."""

        def place(signal: Signal) -> tuple[int, bool, float, str]:
            value = getattr(signal, by)
            return -signal.day.toordinal(), value is None, -(value or 0), signal.symbol

        return sorted(self.signals.values(), key=place)

    def trail(self, symbol: str, of: Literal["price", "sentiment"]) -> list[float]:
        """The last value in each five minutes that had a signal, oldest first."""
        values = (pair[of == "sentiment"] for _, pair in sorted(self._trails[symbol].items()))
        return [value for value in values if value is not None]

    def opinions(self) -> list[Opinion]:
        return [self._opinions[rank] for rank in sorted(self._opinions)]

    def _add_signal(self, signal: Signal, older: bool) -> None:
        if _replaces(signal, self.signals.get(signal.symbol), older):
            self.signals[signal.symbol] = signal
        trail, step = (
            self._trails.setdefault(signal.symbol, {}),
            signal.time.timestamp() // _TRAIL_STEP_SECONDS,
        )
        if not (older and step in trail):
            trail[step] = signal.price, signal.sentiment
        if len(trail) > _TRAIL:
            del trail[min(trail)]

    def _add_opinion(self, opinion: Opinion, older: bool) -> None:
        """A list replaces the last one whole. Its ids differ only in the rank that ends them."""
        shown = next(iter(self._opinions.values()), None)
        if shown and shown.id.rpartition(":")[0] == opinion.id.rpartition(":")[0]:
            self._opinions[opinion.rank] = opinion
        elif _replaces(opinion, shown, older):
            self._opinions = {opinion.rank: opinion}


def _replaces(record: Signal | Opinion, shown: Signal | Opinion | None, older: bool) -> bool:
    return shown is None or (age_order(record), not older) > (age_order(shown), False)
