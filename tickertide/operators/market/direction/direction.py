"""SLOT, a day at a time: prices and the day's tweets in, each stock's score and chance to rise out."""

from collections.abc import Iterable
from copy import copy
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from tickertide.kernels.arrays import to_device, to_numpy
from tickertide.kernels.attention import Readout, readout
from tickertide.operators.decoding import Quote
from tickertide.operators.loaded_models import Models
from tickertide.operators.market.direction.candles import Candles
from tickertide.operators.market.direction.day import DirectionDay
from tickertide.operators.market.direction.frame import PEERS, Frame, Trends
from tickertide.operators.market.direction.prices import Features, Prices
from tickertide.operators.market.direction.queries import tweet_weights
from tickertide.operators.market.direction.stock_vectors import StockVectors
from tickertide.operators.trading_days import calendar
from tickertide.records import Embedding


class Call(Struct, frozen=True, gc=False):
    """SLOT on one stock. `weakness` names what is wrong with its prices, if anything."""

    weakness: str | None
    p_up: float | None = None
    score: float | None = None
    attention: float | None = None
    peers: tuple[str, ...] = ()
    price: float | None = None
    price_time: int | None = None
    adjusted: bool = False
    embedding: Embedding | None = None


NO_PRICES = Call("no_prices")


class Windows(NamedTuple):
    """What the predictor was given at a close, which is also what it is trained on."""

    symbols: list[str]
    inputs: np.ndarray  # [S, window, 33]
    scored: np.ndarray  # [S]


class DirectionState(Struct):
    prices: Prices = field(default_factory=Prices)
    vectors: StockVectors = field(default_factory=StockVectors)
    trends: dict[int, Trends] = {}  # of the window's closed days
    last: dict[str, tuple[float, float]] = {}  # p_up and score at the last close

    def rename(self, quotes: Iterable[Quote]) -> None:
        """Hand each renamed stock's past to its new symbol. Fields are replaced, so a shallow copy may do it."""
        for old, new, day in sorted((one.symbol, one.renamed, one.day) for one in quotes if one.renamed):
            self.prices, self.vectors = self.prices.renamed(old, new, day), self.vectors.renamed(old, new)
            self.trends = self.trends | {
                when: Trends([new if one == old else one for one in its.symbols], its.local, its.overall)
                for when, its in self.trends.items()
                if when < day
            }


class _Today(NamedTuple):
    version: tuple[int, int]  # the day, and its candles'
    prices: Prices
    features: Features
    frame: Frame


class Direction:
    def __init__(self, models: Models, state: DirectionState) -> None:
        self._models = models
        self._state = state
        self._today: _Today | None = None

    def live(self, day: DirectionDay, symbols: list[str]) -> dict[str, Call]:
        """Provisional calls. A stock with no bar yet counts as unchanged, and repeats its last close's."""
        today = self._prepare(day)
        rows = np.array([today.frame.rows[one] for one in symbols if one in today.frame.rows], np.int64)
        return self._calls(day, today, rows, final=False)[0]

    def close(self, day: DirectionDay, named: list[str]) -> tuple[dict[str, Call], Windows]:
        """`named` are the symbols that the day's tweets give by number."""
        state, today = self._state, self._prepare(day)
        state.rename(day.candles.renames.values())
        symbols, features = today.prices.symbols, today.features
        calls, inputs = self._calls(day, today, np.arange(len(symbols)), final=True)
        present = (features.usable & features.traded)[:, -1]
        if present.any():
            _, overall, local = np.split(inputs[present], 3, axis=1)
            state.trends[day.day] = Trends(
                [symbols[row] for row in np.flatnonzero(present)], local, overall[0]
            )
        oldest = calendar().ending_with(day.day, self._models.predictor.config.window)[0]
        state.trends = {one: trends for one, trends in state.trends.items() if one > oldest}
        tweets = day.tweets.rows[: day.tweets.size]
        unseen = set(symbols).difference(self._models.embedder.symbols)
        state.vectors.learn(unseen, named, tweets, tweet_weights(tweets))
        state.last = {
            one: (call.p_up, call.score)
            for one, call in calls.items()
            if not (call.p_up is None or call.score is None)
        }
        state.prices, self._today = today.prices, None
        windows = np.concatenate([today.frame.past, inputs[:, None]], 1)
        return calls, Windows(symbols, windows, features.usable.all(1) & present)

    def skip_to(self, day: int) -> None:
        """Pass over days that had no record."""
        if day > self._state.prices.day:
            self._state.prices = self._state.prices.through(day, Candles())
            self._state.last, self._today = {}, None

    def revise(self, quotes: list[Quote]) -> None:
        self._state.prices.revise(quotes)
        self._state.rename(quotes)
        self._today = None

    def _prepare(self, day: DirectionDay) -> _Today:
        before, version = self._today, (day.day, day.candles.version)
        if before and before.version == version:
            return before
        state = copy(self._state)  # until the close, a rename is provisional
        state.rename(day.candles.renames.values())
        prices = state.prices.through(day.day, day.candles)
        features = prices.features(self._models.predictor.config.window)
        same = before and before.version[0] == day.day and before.frame.symbols == prices.symbols
        kept = before and same and not day.candles.renames
        frame = (
            before.frame
            if before and kept
            else Frame(self._models, state.vectors, state.trends, prices, features)
        )
        self._today = _Today(version, prices, features, frame)
        return self._today

    def _calls(
        self, day: DirectionDay, today: _Today, rows: np.ndarray, *, final: bool
    ) -> tuple[dict[str, Call], np.ndarray]:
        """The calls on the stocks in `rows`, and their inputs [rows, 33] for today."""
        frame, features, device = today.frame, today.features, self._models.device
        # A jump may be a split that nobody told of, which must not reach the other stocks' trends.
        attended = features.usable[:, -1] & (features.traded[:, -1] | (not final)) & ~features.jumped[:, -1]
        wanted, values, mask = (to_device(one, device) for one in (rows, features.values[:, -1], attended))
        whole = frame.queries.exact(day.tweets) if final else frame.queries.so_far(day.tweets)
        trends = Readout(*map(to_numpy, readout(whole.of(wanted), frame.vectors, values, mask, PEERS + 1)))
        inputs = np.hstack(
            np.broadcast_arrays(features.values[rows, -1], trends.global_trend, trends.local_trends)
        )
        predictor = self._models.predictor
        scores = to_numpy(predictor.score(frame.memory.of(wanted), to_device(inputs, device))).mean(0, float)

        p_ups, rounded = predictor.p_up(scores).round(6).tolist(), scores.round(6).tolist()
        attention, nearest = (
            trends.global_weights[rows].astype(float).round(6).tolist(),
            trends.peers.tolist(),
        )
        ready, jumped = features.usable[rows].all(1).tolist(), features.jumped[rows].any(1).tolist()
        traded, attends = features.traded[rows, -1].tolist(), attended[rows].tolist()
        prices, times = features.price[rows].tolist(), features.price_time[rows].tolist()
        adjusted, has_tweets = features.adjusted[rows].tolist(), bool(day.tweets.size)
        last = self._state.last if not final and self._state.prices.day == calendar().before(day.day) else {}
        calls = {}
        for at, row in enumerate(rows.tolist()):
            if not prices[at]:
                continue
            symbol = frame.symbols[row]
            p_up, score = (p_ups[at], rounded[at]) if traded[at] else last.get(symbol, (None, None))
            weakness = "no_bar" if p_up is None else "price_jump" if jumped[at] else None
            if not ready[at]:
                weakness, p_up, score = "warming_up", None, None
            calls[symbol] = Call(
                weakness=weakness,
                p_up=p_up,
                score=score,
                attention=attention[at] if attends[at] else None,
                peers=frame.peers(row, nearest[at]) if attends[at] and has_tweets else (),
                price=prices[at],
                price_time=times[at],
                adjusted=adjusted[at],
                embedding=frame.embeddings[row],
            )
        return calls, inputs
