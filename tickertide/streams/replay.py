"""History through the engine, in process."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain, groupby, takewhile
from typing import NamedTuple

from msgspec import json, msgpack

from tickertide.errors import RecordError
from tickertide.operators.annotate.annotator import Annotator, Incoming, Timer
from tickertide.operators.batch import Batch
from tickertide.operators.loaded_models import Models
from tickertide.operators.market.market import Closed, Market
from tickertide.operators.trading_days import SECOND, calendar, to_date
from tickertide.records import reject
from tickertide.settings import EngineSettings
from tickertide.streams.engine import ONE_PARTITION_EACH, Numbering, marks
from tickertide.streams.files.history import History, Record
from tickertide.streams.forking import in_processes
from tickertide.streams.progress import Progress
from tickertide.streams.runtime import timed
from tickertide.streams.slicing import light_runs

_CHUNK = 2048
encode_lines = json.Encoder().encode_lines


class Lines(NamedTuple):
    """JSON lines for the output of this name."""

    output: str
    text: bytes


class Replay:
    """Iterating runs it. `every`, in seconds of event time, adds live signals."""

    def __init__(
        self,
        history: History,
        models: Models,
        settings: EngineSettings,
        progress: Progress,
        every: int = 0,
        timer: Timer = nullcontext,
    ) -> None:
        self.market = Market(models)
        self._history, self._progress, self._every, self._timer = history, progress, every * SECOND, timer
        self._annotator = Annotator(models, settings.symbols, settings.names, ONE_PARTITION_EACH, timer)
        self._processes = settings.processes if models.device == "cpu" else 1
        self._tick = 0

    def __iter__(self) -> Iterator[Lines | Closed]:
        for rejected in self._history.rejects():
            yield Lines("rejects", encode_lines([rejected]))
        numbering, done = Numbering(), 0
        handed_out: deque[list[Record]] = deque()

        def numbered() -> Iterator[bytes]:
            for chunk in chain.from_iterable(map(light_runs, self._chunks())):
                handed_out.append(chunk)
                yield msgpack.encode(list(numbering((one.source, one.value) for one in chunk)))

        for batch, annotations, errors in in_processes(self._annotate, numbered(), self._processes):
            chunk = handed_out.popleft()
            with self._timer("write"):
                yield Lines("annotations", annotations)
            for row, error in errors:
                yield _rejected(chunk[row], error)
            yield from self._fold(batch, chunk)
            done += sum(bool(record.origin) for record in chunk)
            self._progress("replaying", done, self._history.total)
        yield from self._live(0)
        still_running = self.market.live_signals("last")
        yield Lines("signals", encode_lines(still_running))

    def _annotate(self, records: bytes) -> tuple[Batch, bytes, list[tuple[int, RecordError]]]:
        """The records come as MessagePack, which passes to another process ten times as fast as a pickle."""
        batch, annotations, errors = self._annotator(msgpack.decode(records, type=list[Incoming]))
        with self._timer("write"):
            return batch, encode_lines(annotations), errors

    def _chunks(self) -> Iterator[list[Record]]:
        """The records, with each day's marks after it. A post's repeats stay in one chunk, to be annotated once."""
        day = 0
        chunk: list[Record] = []
        for records in timed(self._history.chunks(_CHUNK), self._timer, "read"):
            repeats = _repeats(chunk[-1], records) if chunk else 0
            if chunk:
                yield chunk + records[:repeats]
            chunk = []
            for number, of_the_day in groupby(records[repeats:], lambda record: record.day):
                chunk += _marks(day) if number != day and day else []
                chunk += of_the_day
                day = number
        yield chunk + _marks(day)

    def _fold(self, batch: Batch, chunk: list[Record]) -> Iterator[Lines | Closed]:
        start = 0
        for tick, records in groupby(chunk, self._tick_of) if self._every else [(0, chunk)]:
            yield from self._live(tick)
            end = start + len(list(records))
            with self._timer("market"):
                refusals = self.market.apply(batch.part(start, end) if self._every else batch).refusals
            for refusal in refusals:
                yield _rejected(chunk[start + refusal.row], refusal.reason)
            for closed in timed(self.market.close_days(), self._timer, "close"):
                with self._timer("write"):
                    yield closed
            start = end

    def _tick_of(self, record: Record) -> int:
        """The first tick that knows the record; 0 where the day's close comes first."""
        tick = -(-record.time // self._every) * self._every
        return tick if record.origin and tick < calendar().close(record.day) else 0

    def _live(self, tick: int) -> Iterator[Lines]:
        """Before the records of another tick, the live signals of the last."""
        if self._tick and tick != self._tick:
            yield Lines(
                "signals", encode_lines(self.market.live_signals(str(self._tick // SECOND), self._tick))
            )
        self._tick = tick


def _repeats(record: Record, following: list[Record]) -> int:
    return len(list(takewhile(lambda one: one.value == record.value, following)))


def _marks(day: int) -> list[Record]:
    """A day that is still running is left open."""
    through = marks(to_date(min(day, calendar().last_ended(time.time_ns() // 1000))))
    return [Record(source, day, 0, b"", value, "") for source, value in through]


def _rejected(record: Record, reason: object) -> Lines:
    return Lines("rejects", encode_lines([reject(record.origin, reason, record.value)]))
