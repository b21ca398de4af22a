"""The crowd's part of the market: what it remembers of closed days, and its fields of a signal."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from tickertide.operators.market.crowd.day import CrowdDay
from tickertide.operators.market.crowd.levels import Priced, crowd_levels
from tickertide.operators.market.crowd.live_cache import LiveCache
from tickertide.operators.market.crowd.sentiment import FIGURES, measure
from tickertide.operators.market.crowd.traffic import UsualTraffic, elapsed, usual_close
from tickertide.operators.market.crowd.z_scores import Baselines
from tickertide.operators.trading_days import HOUR
from tickertide.records import Levels


class Stocks(NamedTuple):
    """Those that signals are wanted on, with their numbers in the day."""

    symbols: list[str]
    numbers: np.ndarray
    prices: Sequence[Priced]
    former: Mapping[str, str]  # for those renamed on an open day, the symbol that the closed days have

    def at(self, places: list[int]) -> "Stocks":
        symbols, prices = [self.symbols[at] for at in places], [self.prices[at] for at in places]
        return Stocks(symbols, self.numbers[places], prices, self.former)


class Said(NamedTuple):
    """By the stock's place in those asked for."""

    figures: np.ndarray  # of FIGURES
    levels: dict[int, Levels | None]


class Crowd(Struct):
    baselines: Baselines = field(default_factory=Baselines)  # by stock
    traffic: UsualTraffic = field(default_factory=UsualTraffic)
    silent: list[str] = []  # the sources that the newest signals found silent

    def live(
        self, day: int, today: CrowdDay, stocks: Stocks, time: int, cache: LiveCache | None, clock: float
    ) -> Said:
        if cache is None:
            return self._said(day, today, stocks, time, final=False)
        said, stale = Said(np.empty(len(stocks.symbols), FIGURES), {}), []
        posts = today.counts[stocks.numbers].sum(1).tolist()
        for at, symbol in enumerate(stocks.symbols):
            if cached := cache.take(symbol, posts[at], clock):
                said.figures[at], said.levels[at] = cached.figures, cached.levels
            else:
                stale.append(at)
        fresh = self._said(day, today, stocks.at(stale), time, final=False)
        said.figures[stale] = fresh.figures
        for place, at in enumerate(stale):
            said.levels[at] = fresh.levels.get(place)
            cache.keep(stocks.symbols[at], said.figures[at], said.levels[at], posts[at], clock)
        return said

    def close(self, day: int, today: CrowdDay, stocks: Stocks, time: int) -> Said:
        """`stocks` are all of the day's."""
        said = self._said(day, today, stocks, time, final=True)
        self.traffic.close(today.traffic)
        return said

    def _said(self, day: int, today: CrowdDay, stocks: Stocks, time: int, *, final: bool) -> Said:
        alive, self.silent = self.traffic.sources(day, today.traffic, time)
        if not stocks.symbols:
            return Said(np.empty(0, FIGURES), {})
        # Z-scores compare the time since 16:00, so that Mondays do not stand out by their weekends.
        end = time + (usual_close(day) - time) % (24 * HOUR)
        figures, profile, naming = measure(today, stocks.numbers, end, final=final)
        known_as = (
            [stocks.former.get(one, one) for one in stocks.symbols] if stocks.former else stocks.symbols
        )
        figures["buzz_z"], figures["sentiment_z"] = self.baselines.z_scores(
            day, alive, known_as, profile, elapsed(time, end)
        )
        if final:
            self.baselines.close(day, alive, stocks.symbols, profile)
        levels = {
            at: crowd_levels(voices, weights, stocks.prices[at].price, stocks.prices[at].adjusted)
            for at, (voices, weights) in naming.items()
        }
        return Said(figures, levels)
