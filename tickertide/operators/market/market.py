"""The market: it takes batches in, and puts its parts in sequence for live signals and for the close."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from tickertide.errors import StateError
from tickertide.operators.batch import Batch, Refusal
from tickertide.operators.loaded_models import Models
from tickertide.operators.market import signals
from tickertide.operators.market.crowd.crowd import Stocks
from tickertide.operators.market.crowd.live_cache import LiveCache
from tickertide.operators.market.day import Day
from tickertide.operators.market.direction.direction import Call, Direction, Windows, unpriced
from tickertide.operators.market.intake import take_in
from tickertide.operators.market.ledger import Gap
from tickertide.operators.market.opinions.pool import picks
from tickertide.operators.market.seen_ids import SeenIds
from tickertide.operators.market.signals import Edition
from tickertide.operators.market.state import MarketState
from tickertide.operators.timing import Timer, timed
from tickertide.operators.trading_days import NO_DAY, calendar, to_day
from tickertide.records import Kind, Opinion, Signal


class Closed(NamedTuple):
    day: int
    signals: list[Signal]
    opinions: list[Opinion]
    windows: Windows


class Market:
    def __init__(self, models: Models, state: MarketState | None = None, timer: Timer = nullcontext) -> None:
        self.state = state or MarketState(models.id)
        self._models, self._timer = models, timer
        self._direction = Direction(models, self.state.direction)
        self._caches: dict[int, LiveCache] = {}
        self._check_model(self.state.model)

    def fold(self, batch: Batch) -> Iterator[Refusal | Gap | Closed]:
        """Apply the batch, and close each day that every partition has then marked. Run it to its end."""
        self._check_model(batch.model)
        with self._timer("market"):
            irregular = take_in(self.state, batch)
        yield from irregular
        yield from timed(self._close_days(), self._timer, "close")

    def live_signals(
        self,
        tag: str,
        now: int | None = None,
        *,
        only: Callable[[Day], bool] | None = None,
        clock: float | None = None,
    ) -> list[Signal]:
        """On each stock with a new record, as of `now` or the day's newest record. `tag` must be new.

        Days that `only` refuses wait for a later call. A caller that asks many times a second gives its
        `clock`, in seconds, to allow a `LiveCache`.
        """
        made, days = [], list(filter(only, self._running_days()))
        self._caches = {
            day.day: self._caches.get(day.day) or LiveCache() for day in days if clock is not None
        }
        for day in days:
            if cache := self._caches.get(day.day):
                day.number(cache.overdue(clock or 0))
            if not day.changed:
                continue
            renames, former = self.state.renames_through(day)
            gone = day.merge_renamed(renames)
            names, time = list(day.symbols), now or day.time
            symbols = sorted({names[number] for number in day.changed} - gone)
            day.opinions.unreviewed |= day.changed
            day.changed = set()
            calls = self._live_calls(day, symbols)
            stocks = _stocks(day, symbols, calls, former)
            said = self.state.crowd.live(day.day, day.crowd, stocks, time, cache, clock or 0)
            made += signals.signals(day, self._edition(day, "live", f"live-{tag}", time), stocks, calls, said)
        return made

    def live_opinions(self, tag: str) -> list[Opinion]:
        """The picks that have changed since the last call, among the stocks that had live signals."""
        made = []
        for day in self._running_days():
            if day.opinions.unreviewed:
                edition = self._edition(day, "live", f"live-{tag}", day.time)
                made += signals.opinions(day, edition, day.opinions.changed_picks())
        return made

    def repeat_live(self) -> None:
        """Have the next live signals and opinions cover every stock of the open days."""
        for day in self.state.days.values():
            day.changed.update(day.symbols.values())
            day.opinions.shown = {}

    def _close_days(self) -> Iterator[Closed]:
        state, marked = self.state, self.state.ledger.marked
        for number in sorted(one for one in {*state.days, *state.late_quotes, marked} if one <= marked):
            day = state.days.pop(number, None)
            closed = self._close(day) if day else None
            if number > state.closed:
                if state.direction.prices.symbols and not (day and day.direction.candles.by_symbol):
                    state.tally("days_without_bars")
                state.closed, state.closed_ids = number, day.ids if day else SeenIds()
                self._direction.skip_to(number)
            if quotes := state.late_quotes.pop(number, None):
                self._direction.revise(quotes)
                self.state.rename(quotes)
            # The next day's live signals rest on this one, and must follow its close signals.
            if (day or quotes) and (following := state.days.get(calendar().after(number))):
                following.changed.update(following.symbols.values())
            if closed:
                yield closed

    def _close(self, day: Day) -> Closed:
        self.state.rename(day.direction.candles.renames.values())
        gone = day.merge_renamed(self.state.renames)
        self.state.renames.close(day.day, self.state.renames.by_old_symbol.keys() - gone)
        priced, windows = self._direction.close(day.direction, list(day.symbols))
        self.state.tally("missing_bars", sum(call.weakness == "no_bar" for call in priced.values()))
        symbols, time = sorted(day.symbols.keys() - gone), calendar().close(day.day)
        calls = [priced.get(symbol) or unpriced(symbol) for symbol in symbols]
        stocks = _stocks(day, symbols, calls, {})
        said = self.state.crowd.close(day.day, day.crowd, stocks, time)
        edition = self._edition(day, "close", "close", time)
        opinions = signals.opinions(day, edition, picks(day.opinions.pool, stocks.numbers))
        return Closed(day.day, signals.signals(day, edition, stocks, calls, said), opinions, windows)

    def _edition(self, day: Day, kind: Kind, tag: str, time: int) -> Edition:
        weaknesses = [f"{source}_silent" for source in self.state.crowd.silent]
        if day.day <= to_day(self._models.predictor.config.trained_until):
            weaknesses.append("in_sample")
        return Edition(kind, time, self._models.id, tag, weaknesses)

    def _running_days(self) -> list[Day]:
        """A day that some partition has marked is history about to close, unless it is the newest."""
        days, history = self.state.days, max(self.state.ledger.marks(), default=NO_DAY)
        newest = max(days, default=NO_DAY)
        return [days[number] for number in sorted(days) if number > history or number == newest]

    def _live_calls(self, day: Day, symbols: list[str]) -> list[Call]:
        """An earlier day that holds nothing but old-dated posts is passed over."""
        earlier = [one for number, one in sorted(self.state.days.items()) if number < day.day]
        days = [one.direction for one in earlier if one.is_live or one.direction.candles.by_symbol]
        return self._direction.live([*days, day.direction], symbols)

    def _check_model(self, model: str) -> None:
        if model != self._models.id:
            raise StateError(f"it was made with model {model}, and this is model {self._models.id}")


def _stocks(day: Day, symbols: list[str], calls: list[Call], former: dict[str, str]) -> Stocks:
    return Stocks(symbols, np.array([day.symbols[symbol] for symbol in symbols], np.int64), calls, former)
