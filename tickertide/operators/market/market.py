"""The stateful stage: one deterministic machine that folds the annotators' batches into signals."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tickertide.errors import StateError
from tickertide.operators.batch import Batch
from tickertide.operators.loaded_models import Models
from tickertide.operators.market import signals
from tickertide.operators.market.crowd import sentiment as crowd
from tickertide.operators.market.crowd.live_cache import RecentSums
from tickertide.operators.market.crowd.traffic import elapsed, usual_close
from tickertide.operators.market.day import Day
from tickertide.operators.market.direction.direction import NO_PRICES, Call, Direction, Windows
from tickertide.operators.market.intake import Applied, take_in
from tickertide.operators.market.opinions import pool as opinions
from tickertide.operators.market.seen_ids import SeenIds
from tickertide.operators.market.signals import Edition
from tickertide.operators.market.state import MarketState
from tickertide.operators.trading_days import HOUR, NO_DAY, calendar, to_day
from tickertide.records import Kind, Opinion, Signal


class Closed(NamedTuple):
    day: int
    signals: list[Signal]
    opinions: list[Opinion]
    windows: Windows


class Market:
    """After each `apply`, run `close_days` to its end."""

    def __init__(self, models: Models, state: MarketState | None = None) -> None:
        self.state = state or MarketState(models.id)
        self._models = models
        self._direction = Direction(models, self.state.direction)
        self._recent: dict[int, RecentSums] = {}
        self._check_model(self.state.model)

    def apply(self, batch: Batch) -> Applied:
        self._check_model(batch.model)
        return take_in(self.state, batch)

    def close_days(self) -> Iterator[Closed]:
        """Close, in order, each day that every partition has marked."""
        state, marked = self.state, self.state.ledger.marked
        for number in sorted(one for one in {*state.days, *state.late_quotes, marked} if one <= marked):
            day = state.days.pop(number, None)
            closed = self._close(day) if day else None
            if number > state.closed:
                if state.direction.prices.symbols and not (day and day.candles.by_symbol):
                    state.tally("days_without_bars")
                state.closed, state.closed_ids = number, day.ids if day else SeenIds()
                self._direction.skip_to(number)
            if quotes := state.late_quotes.pop(number, None):
                self._direction.revise(quotes)
            # The next day's live signals rest on this one, and must follow its close signals.
            if (day or quotes) and (following := state.days.get(calendar().after(number))):
                following.changed.update(following.symbols.values())
            if closed:
                yield closed

    def live_signals(
        self, tag: str, now: int | None = None, *, oldest_only: bool = False, clock: float | None = None
    ) -> list[Signal]:
        """On each stock with a new record, as of `now` or the day's newest record. `tag` must be new.

        While partitions drain at their own pace, a later day would show only the quickest's records:
        `oldest_only` holds those back. A caller that asks many times a second gives its `clock`, in seconds,
        to allow `RecentSums`.
        """
        made = []
        days = [day for day in self._running_days() if not (oldest_only and day.day > min(self.state.days))]
        self._recent = {
            day.day: self._recent.get(day.day) or RecentSums() for day in days if clock is not None
        }
        for day in days:
            if clock is not None:
                day.number(self._recent[day.day].overdue(clock))
            if not day.changed:
                continue
            names = list(day.symbols)
            symbols = sorted(names[number] for number in day.changed)
            day.unreviewed |= day.changed
            day.changed = set()
            edition, calls = (
                self._edition(day, "live", f"live-{tag}", now or day.time),
                self._live_calls(day, symbols),
            )
            if clock is None:
                made += self._signals(day, edition, symbols, calls, np.zeros(len(symbols), bool))
            else:
                good = self._recent[day.day].still_good(day, symbols, clock)
                made += (some := self._signals(day, edition, symbols, calls, good))
                self._recent[day.day].complete(some, good, clock)
        return made

    def live_opinions(self, tag: str) -> list[Opinion]:
        """The picks that have changed since the last call, among the stocks that had live signals."""
        made = []
        for day in self._running_days():
            if day.unreviewed:
                picks = opinions.picks(day.pool, np.array(sorted(day.unreviewed)))
                day.unreviewed = set()
                edition = self._edition(day, "live", f"live-{tag}", day.time)
                made += signals.opinions(day, edition, opinions.not_yet_shown(picks, day.pool, day.shown))
        return made

    def _close(self, day: Day) -> Closed:
        calls, windows = self._direction.close(day)
        self.state.tally("missing_bars", sum(call.weakness == "no_bar" for call in calls.values()))
        symbols = sorted(day.symbols)
        edition = self._edition(day, "close", "close", calendar().close(day.day))
        made = self._signals(day, edition, symbols, calls, None)
        picks = opinions.picks(day.pool, np.array([day.symbols[symbol] for symbol in symbols], np.int64))
        self.state.traffic.close(day.traffic)
        return Closed(day.day, made, signals.opinions(day, edition, picks), windows)

    def _signals(
        self,
        day: Day,
        edition: Edition,
        symbols: list[str],
        calls: dict[str, Call],
        skipped: np.ndarray | None,
    ) -> list[Signal]:
        if not symbols:
            return []
        final = edition.kind == "close"
        # Z-scores compare the time since 16:00, so that Mondays do not stand out by their weekends.
        end = edition.time + (usual_close(day.day) - edition.time) % (24 * HOUR)
        said = crowd.measure(day, np.array([day.symbols[symbol] for symbol in symbols]), end, skipped)
        baselines, passed = self.state.baselines, elapsed(edition.time, end)
        z_scores = baselines.z_scores(day.day, edition.sources, symbols, said.profile, passed)
        if final:
            baselines.close(day.day, edition.sources, symbols, said.profile)
        unpriced = Call("warming_up")
        ordered = [
            calls.get(one) or (unpriced if not final and one in self.state.priced else NO_PRICES)
            for one in symbols
        ]
        return signals.signals(day, edition, symbols, ordered, said, z_scores)

    def _edition(self, day: Day, kind: Kind, tag: str, time: int) -> Edition:
        alive, silent = self.state.traffic.sources(day.day, day.traffic, time)
        self.state.silent = silent
        in_sample = ["in_sample"] * (day.day <= to_day(self._models.predictor.config.trained_until))
        return Edition(
            kind, time, self._models.id, tag, alive, [f"{one}_silent" for one in silent] + in_sample
        )

    def _running_days(self) -> list[Day]:
        """A day that some partition has marked is history about to close, unless it is the newest."""
        days, history = self.state.days, max(self.state.ledger.marks(), default=NO_DAY)
        newest = max(days, default=NO_DAY)
        return [days[number] for number in sorted(days) if number > history or number == newest]

    def _live_calls(self, day: Day, symbols: list[str]) -> dict[str, Call]:
        """Only the oldest open day has all its past. In its grace time, it speaks for the next day too."""
        oldest = self.state.days[min(self.state.days)]
        if day is oldest or (day.day == calendar().after(oldest.day) and not day.candles.by_symbol):
            return self._direction.live(oldest, symbols)
        return {}

    def _check_model(self, model: str) -> None:
        if model != self._models.id:
            raise StateError(f"it was made with model {model}, and this is model {self._models.id}")
