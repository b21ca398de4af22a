"""A worker's Prometheus metrics. Every label has a bounded set of values."""

import heapq
import time
from collections import Counter as Tally
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, get_args

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from tickertide.errors import Cause
from tickertide.operators.batch import Refusal, RowKind
from tickertide.operators.market.crowd.traffic import POST_SOURCES
from tickertide.operators.market.state import MarketState
from tickertide.operators.trading_days import NO_DAY, SECOND, calendar
from tickertide.records import SOURCES, Signal

STOCKS = 50  # that have gauges
_SECONDS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 1200)
_STAGES = ("decode", "tag", "describe", "embed", "encode", "market", "live", "close", "snapshot")
_TALLIES = {
    "revised_bars": "Bars that replaced an earlier one, or came for a closed day.",
    "missing_bars": "Stocks with recent prices that had no bar at a close.",
    "days_without_bars": "Trading days that closed with no bar at all, as when the exchange shuts unplanned.",
}
_STOCK_FIELDS = ("p_up", "sentiment", "buzz", "buzz_z", "sentiment_z", "attention", "price", "posts")


class MarketView(NamedTuple):
    """What the market's metrics are made from, copied between folds so that a scrape sees one moment."""

    totals: dict[str, dict[str, int]]
    tallies: dict[str, int]
    marks: list[list[int]]
    closed: int
    open_days: list[int]
    behind: int
    silent: list[str]
    board: Mapping[str, Signal]


class Metrics:
    def __init__(self, model: str) -> None:
        self.registry = registry = CollectorRegistry()
        self.market: MarketView | None = None  # only on the market's owner
        self._newest: dict[tuple[int, int], int] = {}
        self.saved_at, self._snapshot_bytes = time.monotonic(), 0
        ProcessCollector(registry=registry)
        registry.register(self)
        Info("tickertide_model", "The model that this worker runs.", registry=registry).info({"model": model})

        def counter(name: str, text: str, label: str, values: tuple[str, ...] = ()) -> Counter:
            made = Counter(f"tickertide_{name}", text, [label], registry=registry)
            for value in values:
                made.labels(value)
            return made

        def histogram(name: str, text: str, buckets: tuple[float, ...] = _SECONDS) -> Histogram:
            return Histogram(f"tickertide_{name}", text, buckets=buckets, registry=registry)

        def by_partition(name: str, text: str) -> Gauge:
            return Gauge(f"tickertide_{name}", text, ["topic", "partition"], registry=registry)

        outputs = ("annotations", "signals", "opinions", "rejects", "journal")
        self._read = counter("records_in", "Records that this worker read.", "topic", SOURCES)
        self.sent = counter("records_out", "Records that this worker published.", "topic", outputs)
        self.lost = counter(
            "records_lost", "Records that never reached the market.", "topic", (*SOURCES, "journal")
        )
        self._unordered = counter("out_of_order", "Posts older than one before them.", "topic", POST_SOURCES)
        self._rejects = counter("rejects", "Records that this worker rejected.", "cause", get_args(Cause))
        self._stages = counter("stage_seconds", "Time spent in each stage.", "stage", _STAGES)
        self._batches = histogram("batch_records", "Records in a fetch.", (1, 4, 16, 64, 256, 1024, 4096))
        self._source_delay = histogram(
            "source_delay_seconds", "From a live post's time to Kafka: a fetch's median."
        )
        self.engine_delay = histogram(
            "engine_delay_seconds", "From Kafka to a live signal: the longest in each."
        )
        self.lag = by_partition("consumer_lag_records", "Records that wait on this worker's partitions.")
        self._arrived = by_partition("last_record_timestamp_seconds", "When the last record reached Kafka.")

    @property
    def snapshot_bytes(self) -> int:
        return self._snapshot_bytes

    @snapshot_bytes.setter
    def snapshot_bytes(self, size: int) -> None:
        """A snapshot has just been saved."""
        self._snapshot_bytes, self.saved_at = size, time.monotonic()

    @contextmanager
    def timer(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self._stages.labels(stage).inc(time.perf_counter() - start)

    def annotated(self, rows: np.ndarray, refusals: list[Refusal]) -> None:
        """A partition's rows stand together."""
        self._batches.observe(len(rows))
        rows = rows[rows["kind"] != RowKind.MARK]
        starts = np.flatnonzero(
            np.diff(rows["source"].astype(np.int64) << 32 | rows["partition"], prepend=-1)
        )
        for lane in np.split(rows, starts)[1:]:
            source, partition = lane[["source", "partition"]].item(0)
            self._read.labels(SOURCES[source]).inc(len(lane))
            self._arrived.labels(SOURCES[source], partition).set(lane["received"][-1] / SECOND)
            if len(times := lane["time"][lane["kind"] == RowKind.POST]):
                newest = np.maximum(np.maximum.accumulate(times), self._newest.get((source, partition), 0))
                self._unordered.labels(SOURCES[source]).inc(int((times < newest).sum()))
                self._newest[source, partition] = newest[-1]
        if len(delays := (rows["received"] - rows["time"])[rows["live"] & (rows["kind"] == RowKind.POST)]):
            self._source_delay.observe(max(np.sort(delays)[len(delays) // 2], 0) / SECOND)
        for cause, count in Tally(one.error.cause for one in refusals).items():
            self._rejects.labels(cause).inc(count)

    def unassigned(self) -> None:
        self.lag.clear()
        self._arrived.clear()
        self._newest = {}

    def folded(self, state: MarketState, board: Mapping[str, Signal], behind: int) -> None:
        if self.market is None:  # the time before a takeover was another owner's
            self.saved_at = time.monotonic()
        marks = [[lane.mark for lane in lanes] for lanes in state.ledger.lanes]
        self.market = MarketView(
            state.ledger.totals(),
            dict(state.tallies),
            marks,
            state.closed,
            sorted(state.days),
            behind,
            state.crowd.silent,
            board,
        )

    def collect(self) -> Iterator[Metric]:
        market = self.market
        yield _gauge("market_owner", "1 on the worker that runs the market.", market is not None)
        yield _gauge("exchange_open", "1 in the exchange's regular hours.", is_open(time.time_ns() // 1000))
        if market is None:
            return
        records = CounterMetricFamily(
            "tickertide_records",
            "Input records since the stream began, by outcome.",
            labels=["topic", "outcome"],
        )
        for source, outcomes in market.totals.items():
            for outcome, count in outcomes.items():
                records.add_metric([source, outcome], count)
        yield records
        for name, text in _TALLIES.items():
            yield CounterMetricFamily(f"tickertide_{name}", text, market.tallies.get(name, 0))
        yield _gauge("journal_lag_records", "Journal records that the market has yet to fold.", market.behind)
        yield _gauge("open_days", "Trading days with records that are not closed.", len(market.open_days))
        if market.open_days:
            oldest = _close(market.open_days[0])
            yield _gauge("open_day_close_timestamp_seconds", "The close of the oldest open day.", oldest)
        yield _gauge(
            "watermark_timestamp_seconds", "The close of the last closed day.", _close(market.closed)
        )
        marks = {
            (source, str(number)): _close(day)
            for source, days in zip(SOURCES, market.marks, strict=True)
            for number, day in enumerate(days)
        }
        yield _gauges(
            "mark_timestamp_seconds", "The close of the last marked day.", ["topic", "partition"], marks
        )
        silent = {(source,): float(source in market.silent) for source in POST_SOURCES}
        yield _gauges("source_silent", "1 while a source brings far less than usual.", ["topic"], silent)
        unsaved = time.monotonic() - self.saved_at
        yield _gauge(
            "snapshot_age_seconds", "How long the market has had state that is in no snapshot.", unsaved
        )
        yield _gauge("snapshot_bytes", "The size of this owner's last snapshot.", self.snapshot_bytes)
        loudest = heapq.nlargest(
            STOCKS, list(market.board.values()), lambda signal: (signal.day, signal.buzz)
        )
        for name in _STOCK_FIELDS:
            values = {(one.symbol,): value for one in loudest if (value := getattr(one, name)) is not None}
            yield _gauges(
                f"stock_{name}", f"The newest {name} of the {STOCKS} stocks of most buzz.", ["symbol"], values
            )


def is_open(now: int) -> bool:
    return calendar().open(calendar().day_of(now)) <= now


def _close(day: int) -> float:
    return 0 if day == NO_DAY else calendar().close(day) / SECOND


def _gauge(name: str, text: str, value: float) -> Metric:
    return GaugeMetricFamily(f"tickertide_{name}", text, float(value))


def _gauges(name: str, text: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"tickertide_{name}", text, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family
