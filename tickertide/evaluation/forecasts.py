"""Forecasts of the next day's direction, and their scores against what prices did."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from polars import Series

from tickertide.errors import InputError, RecordError
from tickertide.evaluation.intervals import Estimate, estimate, mean
from tickertide.evaluation.outcomes import Outcomes, is_large
from tickertide.operators.decoding import explain
from tickertide.operators.trading_days import calendar, to_day
from tickertide.records import Kind, canonical_symbol
from tickertide.streams.files.documents import Document

SIDE = 0.2  # of the day's stocks are held long, and as many short
_FEWEST_STOCKS = 5  # for a day's ranking to count


class Forecasts(NamedTuple):
    """In the order of `days`, the days predicted. `p_up` is NaN where there is none."""

    days: np.ndarray
    symbols: np.ndarray
    scores: np.ndarray
    p_up: np.ndarray

    def where(self, chosen: np.ndarray) -> "Forecasts":
        return Forecasts(*(column[chosen] for column in self))

    @classmethod
    def joined(cls, parts: Sequence["Forecasts"]) -> "Forecasts":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Trading(NamedTuple):
    """By day, for a book of 1 long and 1 short."""

    days: np.ndarray
    gross: np.ndarray
    traded: np.ndarray  # 4 when the whole book is replaced

    def net(self, cost: float) -> np.ndarray:
        return self.gross - cost * self.traded


@dataclass(frozen=True)
class Scored:
    """Forecasts whose stocks had a bar on the day predicted and on the day before."""

    forecasts: Forecasts
    moves: np.ndarray  # close to close
    held: np.ndarray  # open to next open

    @classmethod
    def against(cls, forecasts: Forecasts, outcomes: Outcomes) -> "Scored":
        moves = outcomes.moves(forecasts.days, forecasts.symbols)
        known = forecasts.where(~np.isnan(moves))
        return cls(known, moves[~np.isnan(moves)], outcomes.held(known.days, known.symbols))

    @property
    def days(self) -> np.ndarray:
        return self.forecasts.days

    def where(self, chosen: np.ndarray) -> "Scored":
        return Scored(self.forecasts.where(chosen), self.moves[chosen], self.held[chosen])

    def between(self, first: int, last: int) -> "Scored":
        return self.where((self.days >= first) & (self.days <= last))

    def large(self) -> "Scored":
        return self.where(is_large(self.moves))

    def right(self) -> np.ndarray:
        return ((self.forecasts.scores > 0) == (self.moves > 0)).astype(float)

    def accuracy(self) -> Estimate:
        return mean(self.days, self.right())

    def mcc(self) -> Estimate:
        up, rose = self.forecasts.scores > 0, self.moves > 0
        return estimate(self.days, [up & rose, ~up & ~rose, up & ~rose, ~up & rose], _mcc)

    def brier(self) -> Estimate:
        return mean(self.days, (self.forecasts.p_up - (self.moves > 0)) ** 2)

    def rank_ic(self) -> Estimate:
        """The mean over days of Spearman's correlation between scores and returns."""
        correlations = np.full(len(days := np.unique(self.days)), np.nan)
        for number, rows in enumerate(self._by_day()):
            scores, moves = self.forecasts.scores[rows], self.moves[rows]
            if len(scores) >= _FEWEST_STOCKS and np.ptp(scores) and np.ptp(moves):
                correlations[number] = np.corrcoef(Series(scores).rank(), Series(moves).rank())[0, 1]
        return mean(days, correlations)

    @cached_property
    def trading(self) -> Trading:
        """Long the highest scores and short the lowest, from each open to the next. Empty if all are tied."""
        days, rows_by_day = np.unique(self.days), list(self._by_day())
        gross, traded = np.zeros(len(days)), np.zeros(len(days))
        stocks, numbers = np.unique(self.forecasts.symbols, return_inverse=True)
        before = np.zeros(len(stocks))
        for number, rows in enumerate(rows_by_day):
            ranks = (Series(self.forecasts.scores[rows]).rank().to_numpy() - 0.5) / len(self.moves[rows])
            long, short, book = ranks > 1 - SIDE + 1e-9, ranks < SIDE - 1e-9, np.zeros(len(stocks))
            if len(ranks) >= _FEWEST_STOCKS and long.any() and short.any():
                book[numbers[rows]] = long / long.sum() - short / short.sum()
            follows = number and days[number] == calendar().after(days[number - 1])
            traded[number] = np.abs(book - before).sum() if follows else np.abs([book, before]).sum()
            gross[number], before = book[numbers[rows]] @ self.held[rows], book
        return Trading(days, gross, traded) if traded.any() else Trading(days[:0], gross[:0], traded[:0])

    def _by_day(self) -> Iterator[slice]:
        starts = np.unique(self.days, return_index=True)[1].tolist()
        return map(slice, starts, [*starts[1:], len(self.days)])


def _mcc(tp: np.ndarray, tn: np.ndarray, fp: np.ndarray, fn: np.ndarray) -> np.ndarray:
    """0 when only one answer is ever given."""
    return (tp * tn - fp * fn) / np.sqrt(np.maximum((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn), 1))


class _Signal(msgspec.Struct, gc=False):
    symbol: str
    day: date
    kind: Kind = "close"
    status: str = "ok"
    score: float | None = None
    p_up: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None


def read_signals(path: Path) -> tuple[Forecasts, int]:
    """A file's `close` signals, and how many are left out as in sample. Of two for a stock-day, the later wins."""
    decoder, in_sample = msgspec.json.Decoder(_Signal), 0
    found: dict[tuple[int, str], tuple[float, float]] = {}
    for number, line in _lines(path):
        try:
            signal = decoder.decode(line)
            symbol, day = canonical_symbol(signal.symbol), to_day(signal.day)
            if day not in calendar():
                raise RecordError(f"{signal.day} is not a trading day")
        except (ValueError, RecordError) as error:
            cause = explain(error, line) if isinstance(error, ValueError) else error
            raise InputError(f"{path}:{number} is not a signal: {cause}") from None
        if signal.kind == "live" or (signal.score is None and signal.p_up is None):
            continue
        if "in_sample" in signal.status.split(","):
            in_sample += 1
            continue
        p_up = np.nan if signal.p_up is None else signal.p_up
        found[calendar().after(day), symbol] = p_up - 0.5 if signal.score is None else signal.score, p_up
    if not found:
        raise InputError(
            f"all {in_sample:,} scores in {path} are of days that the model was trained on: replay later days"
            if in_sample
            else f"{path} holds no close signal with a score or a p_up"
        )
    rows = ((*key, *found[key]) for key in sorted(found))
    return Forecasts(*map(np.array, zip(*rows, strict=True))), in_sample


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    with Document(str(path), path).open() as file:
        yield from ((number, line) for number, line in enumerate(file, 1) if line.strip())
