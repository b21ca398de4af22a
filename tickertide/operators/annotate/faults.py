"""Tells one record that trips a fault of ours from a fault that hits good input."""

import logging
import traceback
from collections.abc import Callable, Iterator, Sequence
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
_logged: set[tuple[str, int | None]] = set()  # the places in the code whose traceback is in the log


def blame(records: Sequence[Incoming], run: Callable[[Sequence[Incoming]], object]) -> dict[int, RecordError]:
    """The rows on which `run` fails. If it also fails on a plain record with the same fields as one, that is raised.

    So one odd record cannot stop the stream for good, and good input waits, uncommitted, for a mend.
    """
    culprits, tried = {}, set()
    for row, error in _failures(records, run, 0, len(records)):
        twin = _plain_twin(records[row])
        if (twin.source, twin.value) not in tried:
            run([twin])
            tried.add((twin.source, twin.value))
        frame = traceback.extract_tb(error.__traceback__)[-1]
        if (frame.filename, frame.lineno) not in _logged:
            _logged.add((frame.filename, frame.lineno))
            log.error("a record of %s trips this fault and is rejected", twin.source, exc_info=error)
        culprits[row] = RecordError(f"tickertide failed on this record, please report it: {error!r}", "fault")
    return culprits


def _failures(
    records: Sequence[Incoming], run: Callable[[Sequence[Incoming]], object], start: int, end: int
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
