"""Tells one record that trips a fault of ours from a fault that hits good input."""

import logging
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec import json

from tickertide.errors import RecordError
from tickertide.operators.batch import Incoming

log = logging.getLogger(__name__)

_TEXT = "Apple (NASDAQ: AAPL) and $MSFT look very strong after earnings: target raised to $48, stop 39.5"
_PLAIN = {
    "id": "1",
    "time": "2020-01-02T15:00:00Z",
    **dict.fromkeys(("text", "headline", "summary"), _TEXT),
    "author": "a",
    "symbols": ["A"],
    "symbol": "A",
    **dict.fromkeys(("open", "high", "low", "close", "adj_close", "volume", "split", "dividend"), 2),
    "renamed": "B",
    "mark": "2020-01-02",
}
_MOST_IN_A_ROW = 3
_Run = Callable[[Sequence[Incoming]], object]
_logged: set[tuple[str, int | None]] = set()  # the places in the code whose traceback is in the log


class Faults:
    def __init__(self) -> None:
        self._in_a_row: Counter[str] = Counter()  # by source, since its last good record

    def blame(self, records: Sequence[Incoming], run: _Run) -> dict[int, RecordError]:
        """The rows on which `run` fails, which are to be rejected, so that one odd record cannot stop a stream.

        But good input must wait, uncommitted, for a mend. So the fault is raised if a plain record with the same
        fields trips it too, or if it hits one record of a source after another.
        """
        failures, tried = dict(_failures(records, run, 0, len(records))), set()
        for row, error in failures.items():
            twin = _plain_twin(records[row])
            if (twin.source, twin.value) not in tried:
                run([twin])
                tried.add((twin.source, twin.value))
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if (frame.filename, frame.lineno) not in _logged:
                _logged.add((frame.filename, frame.lineno))
                log.error("a record of %s trips this fault", twin.source, exc_info=error)
        self._in_a_row.update(records[row].source for row in failures)
        self.passed(record for row, record in enumerate(records) if row not in failures)
        for row, error in failures.items():
            if self._in_a_row[records[row].source] >= _MOST_IN_A_ROW:
                raise error
        return {
            row: RecordError(f"tickertide failed on this record, please report it: {error!r}", "fault")
            for row, error in failures.items()
        }

    def passed(self, records: Iterable[Incoming]) -> None:
        for record in records if self._in_a_row else ():
            if not record.value.startswith(b'{"mark"'):
                self._in_a_row.pop(record.source, None)


def _failures(
    records: Sequence[Incoming], run: _Run, start: int, end: int
) -> Iterator[tuple[int, Exception]]:
    try:
        run(records[start:end])
        return
    except MemoryError:
        raise
    except Exception as error:
        failure = error
    if end - start == 1:
        yield start, failure
    else:
        yield from _failures(records, run, start, (start + end) // 2)
        yield from _failures(records, run, (start + end) // 2, end)


def _plain_twin(record: Incoming) -> Incoming:
    fields: dict[str, Any] = {}
    with suppress(ValueError, RecursionError):
        fields = json.decode(record.value, type=dict[str, Any])
    plain = {name: value for name, value in _PLAIN.items() if fields.get(name) is not None}
    if record.source == "bars" and "time" in plain:
        plain["interval"] = "1m" if fields.get("interval") == "1m" else "1d"
    return Incoming(record.source, 0, 0, 2 * 10**15, json.encode(plain))
