"""Accounts for every input offset: where each partition stands, its marks, and what became of each record."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from tickertide.operators.batch import Batch, RowKind
from tickertide.operators.trading_days import NO_DAY
from tickertide.records import SOURCES

_MARK = int(RowKind.MARK)
_FORMER_TOPICS = 16


class Outcome(IntEnum):
    APPLIED = 0
    DUPLICATE = 1
    LATE = 2
    REJECTED = 3
    UNCOUNTED = 4  # a mark, or a row that was sent again after a crash


class Gap(NamedTuple):
    """Offsets that never came: deleted by retention, or taken by a producer's transaction markers.

    If it `may_be_lost`, they may also be rows of a batch that never reached the market.
    """

    source: str
    partition: int
    start: int
    end: int
    may_be_lost: bool


class _Lane(Struct, array_like=True):
    next: int = 0
    mark: int = NO_DAY
    may_have_lost: bool = True  # since its last row


class Ledger(Struct):
    lanes: list[list[_Lane]] = field(default_factory=lambda: [[] for _ in SOURCES])  # by source and partition
    counts: np.ndarray = field(default_factory=lambda: np.zeros((len(SOURCES), len(Outcome)), np.int64))
    marked: int = NO_DAY  # the newest day that every partition has marked
    # Whose `lanes` those are, if known.
    topics: list[str] = field(default_factory=lambda: ["" for _ in SOURCES])
    former: dict[str, list[_Lane]] = {}  # of deleted topics, whose last batches may still come

    def admit(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, list[Gap]]:
        """Which rows are new, the mark that stood on each row's partition before it, and the gaps."""
        by_source = [self._lanes_of(source, topic) for source, topic in enumerate(batch.topics)]
        for lanes, count in zip(by_source, batch.partitions, strict=True):
            lanes += [_Lane(mark=self.marked) for _ in range(count - len(lanes))]
        new, marks, gaps = [], [], []
        columns = (batch.rows[name].tolist() for name in ("source", "partition", "offset", "kind", "day"))
        for source, partition, offset, kind, day in zip(*columns, strict=True):
            lane = by_source[source][partition]
            marks.append(lane.mark)
            new.append(offset >= lane.next)
            if offset >= lane.next:
                if offset > lane.next:
                    gaps.append(Gap(SOURCES[source], partition, lane.next, offset, lane.may_have_lost))
                lane.next, lane.may_have_lost = offset + 1, False
                if kind == _MARK:
                    lane.mark = max(lane.mark, day)
        stood = np.maximum(np.array(marks, np.int64), self.marked)
        self.marked = min(self.marks())
        return np.array(new, bool), stood, gaps

    def _lanes_of(self, source: int, topic: str) -> list[_Lane]:
        """A topic that was deleted and made again counts its offsets from 0."""
        if topic in self.former:
            return self.former[topic]
        if topic and self.topics[source] not in ("", topic):
            self.former = dict(
                [*self.former.items(), (self.topics[source], self.lanes[source])][-_FORMER_TOPICS:]
            )
            self.lanes[source] = []
        self.topics[source] = topic or self.topics[source]
        return self.lanes[source]

    def reached(self, offsets: Mapping[tuple[int, int], int]) -> set[tuple[int, int]]:
        """Those of the sources and partitions that have been read up to their offset."""
        read = {
            (source, number): lane.next
            for source, lanes in enumerate(self.lanes)
            for number, lane in enumerate(lanes)
        }
        return {place for place, offset in offsets.items() if read.get(place, 0) >= offset}

    def miss_a_batch(self) -> None:
        for lanes in self.lanes:
            for lane in lanes:
                lane.may_have_lost = True

    def marks(self) -> list[int]:
        return [lane.mark for lanes in self.lanes for lane in lanes]

    def totals(self) -> dict[str, dict[str, int]]:
        """Records by source and outcome."""
        return {
            source: {outcome.name.lower(): counts[outcome] for outcome in list(Outcome)[:-1]}
            for source, counts in zip(SOURCES, self.counts.tolist(), strict=True)
        }
