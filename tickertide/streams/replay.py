"""History through the engine, in process."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import cache
from itertools import chain, groupby, takewhile
from typing import NamedTuple

from msgspec import json, msgpack, structs

from tickertide.operators.annotate.annotator import Annotator
from tickertide.operators.annotate.slicing import light_runs
from tickertide.operators.batch import Batch, Incoming, Refusal
from tickertide.operators.decoding import Quote, decode
from tickertide.operators.loaded_models import Models
from tickertide.operators.market.ledger import Gap
from tickertide.operators.market.market import Closed, Market
from tickertide.operators.timing import Timer, timed
from tickertide.operators.trading_days import SECOND, calendar, to_date
from tickertide.records import SOURCES, Source
from tickertide.settings import EngineSettings
from tickertide.streams.engine import ONE_PARTITION_EACH, Numbering, marks
from tickertide.streams.files.history import History, Record
from tickertide.streams.forking import in_processes
from tickertide.streams.progress import Progress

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
        self.market = Market(models, timer=timer)
        self._history, self._progress, self._every, self._timer = history, progress, every * SECOND, timer
        self._annotator = Annotator.of(models, settings, ONE_PARTITION_EACH, timer)
        self._processes = settings.processes if models.device == "cpu" else 1
        self._tick = 0
        self._actions = _actions(history) if every else {}

    def __iter__(self) -> Iterator[Lines | Closed]:
        for rejected in self._history.rejects():
            yield Lines("rejects", encode_lines([rejected]))
        numbering, done = Numbering(), 0
        handed_out: deque[list[Record]] = deque()

        def numbered() -> Iterator[bytes]:
            for chunk in chain.from_iterable(map(light_runs, self._chunks())):
                handed_out.append(chunk)
                yield msgpack.encode(list(numbering((one.source, one.value) for one in chunk)))

        for batch, annotations, refusals in in_processes(self._annotate, numbered(), self._processes):
            chunk = handed_out.popleft()
            with self._timer("write"):
                yield Lines("annotations", annotations)
            origin = _origins(batch, chunk)
            for made in chain(refusals, self._fold(batch, chunk)):
                if isinstance(made, Refusal):
                    yield Lines("rejects", encode_lines([made.reject(origin)]))
                elif not isinstance(made, Gap):
                    with self._timer("write"):
                        yield made
            done += sum(bool(record.origin) for record in chunk)
            self._progress("replaying", done, self._history.total)
        yield from self._live(0)
        still_running = self.market.live_signals("last")
        yield Lines("signals", encode_lines(still_running))

    def _annotate(self, records: bytes) -> tuple[Batch, bytes, list[Refusal]]:
        """The records come as MessagePack, which passes to another process ten times as fast as a pickle."""
        batch, annotations, refusals = self._annotator(msgpack.decode(records, type=list[Incoming]))
        with self._timer("write"):
            return batch, encode_lines(annotations), refusals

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

    def _fold(self, batch: Batch, chunk: list[Record]) -> Iterator[Lines | Refusal | Gap | Closed]:
        start = 0
        for tick, records in groupby(chunk, self._tick_of) if self._every else [(0, chunk)]:
            yield from self._live(tick)
            end = start + len(list(records))
            yield from self.market.fold(batch.part(start, end) if self._every else batch)
            start = end

    def _tick_of(self, record: Record) -> int:
        """The first tick that knows the record; 0 where the day's close comes first."""
        tick = -(-record.time // self._every) * self._every
        return tick if record.origin and tick < calendar().close(record.day) else 0

    def _live(self, tick: int) -> Iterator[Lines]:
        """Before the records of another tick, the live signals of the last."""
        if self._tick and tick != self._tick:
            self._announce_actions()
            yield Lines(
                "signals", encode_lines(self.market.live_signals(str(self._tick // SECOND), self._tick))
            )
        self._tick = tick

    def _announce_actions(self) -> None:
        """An action is known before its day's minutes, but a history has it with the daily bar, at the close.

        Its record still comes and is counted there, and applying it twice changes nothing.
        """
        state = self.market.state
        for number, day in state.days.items():
            for action in self._actions.pop(number, ()):
                if action.symbol in state.priced:
                    day.add_quote(action)


def _actions(history: History) -> dict[int, list[Quote]]:
    """The splits, dividends and renames by day, without the prices that came with them."""
    actions: dict[int, list[Quote]] = {}
    for record in history.actions():
        quote = decode("bars", record.value, calendar().close(record.day))
        if isinstance(quote, Quote) and (quote.split or quote.dividend or quote.renamed):
            actions.setdefault(quote.day, []).append(structs.replace(quote, prices=None))
    return actions


def _repeats(record: Record, following: list[Record]) -> int:
    return len(list(takewhile(lambda one: one.value == record.value, following)))


def _marks(day: int) -> list[Record]:
    """A day that is still running is left open."""
    through = marks(to_date(min(day, calendar().last_ended(time.time_ns() // 1000))))
    return [Record(source, day, 0, b"", value, "") for source, value in through]


def _origins(batch: Batch, chunk: list[Record]) -> Callable[[Source, int, int], str]:
    """Names the file and line of the chunk's record with an offset."""
    places = cache(lambda: dict(zip(batch.rows[["source", "offset"]].tolist(), chunk, strict=True)))
    return lambda source, _, offset: places()[SOURCES.index(source), offset].origin
