"""Runs a history through the engine and keeps what SLOT's predictor was given at each close."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from tickertide.errors import InputError, RecordError
from tickertide.evaluation.forecasts import Forecasts
from tickertide.kernels.arrays import to_numpy
from tickertide.models.folder import ModelFolder
from tickertide.models.opinions import Grouper
from tickertide.models.slot.embedder import Embedder
from tickertide.models.slot.predictor import Predictor
from tickertide.models.spans import Span
from tickertide.models.tagger.tagger import VECTOR_SIZE
from tickertide.operators.annotate.tagging import Tagging, Tags
from tickertide.operators.loaded_models import Models
from tickertide.operators.market.direction.prices import ADJUSTED_RETURN
from tickertide.operators.market.market import Closed
from tickertide.operators.trading_days import calendar, to_date
from tickertide.records import Mention, Probabilities
from tickertide.streams.replay import Replay

log = logging.getLogger(__name__)

MOST_STOCK_DAYS = 400_000  # about 0.5 GB


@dataclass(frozen=True)
class StockDays:
    """In time order: the window at a close, and the adjusted return of the next trading day, `days`."""

    days: np.ndarray  # [N]
    symbols: np.ndarray  # [N]
    windows: np.ndarray  # [N, window, 33]
    moves: np.ndarray  # [N]

    def __len__(self) -> int:
        return len(self.days)

    def where(self, chosen: np.ndarray | slice) -> "StockDays":
        return StockDays(self.days[chosen], self.symbols[chosen], self.windows[chosen], self.moves[chosen])

    def between(self, first: int, last: int) -> "StockDays":
        """A view of those that predict the days from `first` through `last`."""
        return self.where(slice(*np.searchsorted(self.days, [first, last + 1])))

    def through(self, last: int) -> "StockDays":
        return self.between(0, last)

    def seed_scores(self, predictor: Predictor) -> np.ndarray:
        """Each seed's scores [K, N]."""
        on_cpu = Predictor(predictor.config, {name: to_numpy(one) for name, one in predictor.weights.items()})
        return np.hstack([on_cpu(self.windows[at : at + 512]) for at in range(0, len(self), 512)])

    def forecast(self, predictor: Predictor) -> Forecasts:
        scores = self.seed_scores(predictor).mean(0).astype(float)
        return Forecasts(self.days, self.symbols, scores, predictor.p_up(scores))


class Thinning(NamedTuple):
    """Keeps one name in `step`, by its hash. Each halving keeps a part of what the one before kept."""

    step: int = 1

    def keeps(self, name: str) -> bool:
        return self.step == 1 or xxh3_64_intdigest(name.encode()) % self.step == 0

    def halved(self) -> "Thinning":
        return Thinning(2 * self.step)


class _Untagged(Tagging):
    """Calls every mention neutral. SLOT reads no tags, and tagging is most of the engine's work."""

    def __init__(self) -> None:
        self._neutral = Probabilities(0, 1, 0)

    def __call__(
        self, texts: Sequence[str], spans: Sequence[Sequence[Span]]
    ) -> tuple[list[Tags | RecordError], np.ndarray]:
        tags: list[Tags | RecordError] = []
        for found in spans:
            symbols = dict.fromkeys(span.symbol for span in found)
            mentions = [Mention(symbol, "neutral", self._neutral, []) for symbol in symbols]
            tags.append(Tags("neutral", self._neutral, mentions))
        return tags, np.zeros((len(texts), VECTOR_SIZE), np.float32)


def slot_alone(base: ModelFolder, device: str, embedder: Embedder, predictor: Predictor) -> Models:
    return Models(base.id, device, _Untagged(), Grouper(base.part("opinions")), embedder, predictor)


def closes(replay: Replay, last: int) -> Iterator[Closed]:
    for made in replay:
        if isinstance(made, Closed):
            if made.day > last:
                return
            yield made


def collect_stock_days(closed_days: Iterator[Closed], first: int, last: int) -> StockDays:
    """Those whose close is from `first` on. Past MOST_STOCK_DAYS, only some of the stocks are kept."""
    parts: list[StockDays] = []
    before, thinning, size = None, Thinning(), 0

    def thinned(part: StockDays) -> StockDays:
        return part.where(np.array([thinning.keeps(symbol) for symbol in part.symbols], bool))

    for closed in closed_days:
        if before and before.day >= first and closed.day == calendar().after(before.day):
            then, now = before.windows, closed.windows
            symbols, rows, later = np.intersect1d(then.symbols, now.symbols, True, return_indices=True)
            moves = now.inputs[later, -1, ADJUSTED_RETURN]
            both = StockDays(np.full(len(rows), closed.day), symbols, then.inputs[rows], moves)
            parts.append(thinned(both.where(then.scored[rows] & now.scored[later])))
            size += len(parts[-1])
            while size > MOST_STOCK_DAYS:
                thinning = thinning.halved()
                parts = list(map(thinned, parts))
                size = sum(map(len, parts))
        before = closed
    if not size:
        raise InputError(
            f"from {to_date(first)} through {to_date(last)}, the days of the tweets, no stock has a bar with "
            "39 trading days of bars behind it: give daily bars for those days and the two months before"
        )
    if thinning.step > 1:
        log.warning("to bound memory, one stock in %d is kept; all take part in the attention", thinning.step)
    return StockDays(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
