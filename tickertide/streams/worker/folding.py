"""The market's side of the owner, free of Kafka: journal records in, outboxes out."""

import heapq
import time
import uuid
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from datetime import date

from msgspec import json

from tickertide import limits
from tickertide.errors import DamagedError, StateError
from tickertide.operators.batch import Batch, Refusal, RowKind
from tickertide.operators.listed import listed_symbols
from tickertide.operators.market.day import Day
from tickertide.operators.market.ledger import Gap
from tickertide.operators.market.market import Closed, Market
from tickertide.operators.trading_days import LIVE_AFTER_CLOSE
from tickertide.records import Opinion, Reject, Signal
from tickertide.streams.worker.context import Context
from tickertide.streams.worker.journal import JOURNAL
from tickertide.streams.worker.outbox import Outbox
from tickertide.streams.worker.rollout import Term
from tickertide.streams.worker.snapshots import SNAPSHOT, Snapshot

_BOARD = limits.SYMBOLS_A_DAY + limits.PRICED_SYMBOLS + len(listed_symbols())  # the most in a day
_RECORDS_AN_OUTBOX = 5000
_BACKFILL_SECONDS = 3  # after the last of its records


@dataclass
class Folded:
    closes: list[Closed] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    unreadable: list[Reject] = field(default_factory=list)  # journal records


class Folding:
    """It may be saved whenever all that it has folded is delivered."""

    def __init__(self, context: Context, snapshot: Snapshot) -> None:
        self.offset, self.state = snapshot.offset, snapshot.market
        self.board = json.decode(snapshot.board, type=dict[str, Signal])
        # When records of old days, or long unread, last came.
        self.history_at = self._backlog_at = time.monotonic()
        self.waiting_since: int | None = None  # when the oldest live record without a signal reached Kafka
        self._context, self._first_day = context, context.term().first_day
        self._market = Market(context.models, snapshot.market, context.metrics.timer)
        self._name, self._editions = uuid.uuid4().hex[:6], 0

    def fold(self, records: list[tuple[int, bytes]]) -> Iterator[Folded]:
        """Journal records by offset. A backlog of closes comes in several parts."""
        folded = Folded()
        for offset, value in records:
            where = f"{self._context.cluster.topic('journal')}@{offset}"
            try:
                for made in self._market.fold(self._batch(value)):
                    if isinstance(made, Gap):
                        folded.gaps.append(made)
                    elif isinstance(made, Refusal):
                        folded.rejects.append(made.reject(self._context.origin))
                    else:
                        folded.closes.append(made)
                        if sum(len(one.signals) for one in folded.closes) >= _RECORDS_AN_OUTBOX:
                            yield folded
                            folded = Folded()
            except DamagedError as error:
                folded.unreadable.append(Reject(origin=where, reason=str(error), record=""))
                self.state.ledger.miss_a_batch()
            except StateError as error:
                raise StateError(f"{where} is refused: {error}") from None
            self.offset = offset + 1
        if any(vars(folded).values()):
            yield folded

    def outbox(self, folded: Folded, term: Term, published: Set[tuple[str, date, str | None]]) -> Outbox:
        signals = [one for closed in folded.closes for one in closed.signals]
        opinions = [one for closed in folded.closes for one in closed.opinions]
        if published:
            signals = [one for one in signals if ("signals", one.day, one.symbol) not in published]
            opinions = [one for one in opinions if ("opinions", one.day, one.symbol) not in published]
        with self._context.metrics.timer("encode"):
            return self._outbox(term, signals, opinions).add(rejects=folded.rejects + folded.unreadable)

    def live(self, term: Term, *, with_opinions: bool) -> Outbox:
        if term.first_day < self._first_day:  # it has taken over days on which it was silent
            self._first_day = term.first_day
            self._market.repeat_live()
        # Live records depend on timing, so their ids name the owner: no other will repeat one.
        self._editions += 1
        tag = f"{self._name}-{self._editions}"
        with self._context.metrics.timer("live"):
            signals = self._market.live_signals(tag, only=self._is_whole, clock=time.monotonic())
            return self._outbox(term, signals, self._market.live_opinions(tag) if with_opinions else [])

    def encoded(self) -> bytearray:
        with self._context.metrics.timer("snapshot"):
            return SNAPSHOT.encode(Snapshot(self.offset, self.state, json.encode(self.board)))

    def _is_whole(self, day: Day) -> bool:
        """While partitions drain at their own pace, a later day would show only the quickest's records."""
        drained_at = self._backlog_at if day.is_live else self.history_at
        return day.day == min(self.state.days) or time.monotonic() > drained_at + _BACKFILL_SECONDS

    def _outbox(self, term: Term, signals: list[Signal], opinions: list[Opinion]) -> Outbox:
        """Only what falls in this generation's term is published."""
        first, end = term.first_day, term.end_day
        signals = [one for one in signals if first <= one.day < end]
        for signal in signals:
            if signal.day >= self.board.get(signal.symbol, signal).day:
                self.board[signal.symbol] = signal
        if len(self.board) > 2 * _BOARD:
            self.board = dict(heapq.nlargest(_BOARD, self.board.items(), lambda item: item[1].time))
        return Outbox().add(signals=signals, opinions=[one for one in opinions if first <= one.day < end])

    def _batch(self, value: bytes) -> Batch:
        with self._context.metrics.timer("market"):
            batch = JOURNAL.decode(value)
        rows = batch.rows
        valid, fresh = (
            rows["kind"] <= RowKind.BAR,
            rows["received"] > time.time_ns() // 1000 - LIVE_AFTER_CLOSE,
        )
        live, unclosed = rows["live"] & fresh, valid & (rows["day"] > self.state.closed)
        if (unclosed & ~live).any():
            self.history_at = time.monotonic()
        if (unclosed & ~fresh).any():
            self._backlog_at = time.monotonic()
        if self.waiting_since is None and (valid & live).any():
            self.waiting_since = int(batch.rows["received"][valid & live].min())
        return batch
