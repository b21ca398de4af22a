"""The market's side of the owner, free of Kafka: journal records in, outboxes out."""

import heapq
import time
import uuid
from collections.abc import Iterator

from tickertide import limits
from tickertide.errors import DamagedError, StateError
from tickertide.operators.batch import Batch, Refusal, RowKind
from tickertide.operators.market.ledger import Gap
from tickertide.operators.market.market import Closed, Market
from tickertide.operators.trading_days import LIVE_AFTER_CLOSE
from tickertide.records import Opinion, Reject, Signal
from tickertide.streams.worker.context import Context
from tickertide.streams.worker.journal import JOURNAL
from tickertide.streams.worker.outbox import Outbox
from tickertide.streams.worker.snapshots import Snapshot

_BOARD = limits.SYMBOLS_A_DAY + limits.PRICED_SYMBOLS
_RECORDS_AN_OUTBOX = 5000
_BACKFILL_SECONDS = 3  # after the last of its records


class Folding:
    """Keeps `snapshot` current, so that it can be saved whenever the outboxes so far are delivered."""

    def __init__(self, context: Context, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.gaps: list[Gap] = []
        self.history_at = time.monotonic()  # when history last came through
        self.waiting_since: int | None = None  # when the oldest live record without a signal reached Kafka
        self.term = context.term()
        self._context = context
        self._market = Market(context.models, snapshot.market, context.metrics.timer)
        self._name, self._editions = uuid.uuid4().hex[:6], 0

    def fold(self, records: list[tuple[int, bytes]]) -> Iterator[Outbox]:
        """Journal records by offset. A backlog of closes comes in several outboxes."""
        timer, outbox = self._context.metrics.timer, Outbox()
        for offset, value in records:
            for made in self._folded(offset, value):
                if isinstance(made, Closed):
                    with timer("encode"):
                        self._add(outbox, made.signals, made.opinions)
                elif isinstance(made, Gap):
                    self.gaps.append(made)
                else:
                    outbox.add(rejects=[made])
                if len(outbox) >= _RECORDS_AN_OUTBOX:
                    yield outbox
                    outbox = Outbox()
            self.snapshot.offset = offset + 1
        if outbox:
            yield outbox

    def live(self, *, with_opinions: bool) -> Outbox:
        # Live records depend on timing, so their ids name the owner: no other will repeat one.
        self._editions += 1
        tag = f"{self._name}-{self._editions}"
        with self._context.metrics.timer("live"):
            backfilling = time.monotonic() < self.history_at + _BACKFILL_SECONDS
            signals = self._market.live_signals(tag, oldest_only=backfilling, clock=time.monotonic())
            return self._add(Outbox(), signals, self._market.live_opinions(tag) if with_opinions else [])

    def _add(self, outbox: Outbox, signals: list[Signal], opinions: list[Opinion]) -> Outbox:
        """Only what falls in this model's term is published."""
        first, end = self.term.first_day, self.term.end_day
        return outbox.add(
            signals=self._shown([one for one in signals if first <= one.day < end]),
            opinions=[one for one in opinions if first <= one.day < end],
        )

    def _folded(self, offset: int, value: bytes) -> Iterator[Reject | Gap | Closed]:
        where = f"{self._context.cluster.topic('journal')}@{offset}"
        try:
            with self._context.metrics.timer("market"):
                batch = JOURNAL.decode(value)
            self._note_arrivals(batch)
            for made in self._market.fold(batch):
                yield made.reject(self._context.origin) if isinstance(made, Refusal) else made
        except DamagedError as error:
            yield Reject(origin=where, reason=str(error), record="")
        except StateError as error:
            raise StateError(f"{where} is refused: {error}") from None

    def _note_arrivals(self, batch: Batch) -> None:
        valid, live = batch.rows["kind"] <= RowKind.BAR, batch.rows["live"]
        live = live & (batch.rows["received"] > time.time_ns() // 1000 - LIVE_AFTER_CLOSE)
        if (valid & ~live & (batch.rows["day"] > self.snapshot.market.closed)).any():
            self.history_at = time.monotonic()
        if self.waiting_since is None and (valid & live).any():
            self.waiting_since = int(batch.rows["received"][valid & live].min())

    def _shown(self, signals: list[Signal]) -> list[Signal]:
        board = self.snapshot.board
        for signal in signals:
            if signal.day >= board.get(signal.symbol, signal).day:
                board[signal.symbol] = signal
        if len(board) > 2 * _BOARD:
            self.snapshot.board = dict(heapq.nlargest(_BOARD, board.items(), lambda item: item[1].time))
        return signals
