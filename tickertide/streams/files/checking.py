"""Reads files and sorts their records into the valid and the refused, on several cores if asked to."""

import time
from collections.abc import Iterator, Sequence
from copy import copy
from typing import NamedTuple

from tickertide.errors import RecordError
from tickertide.operators.decoding import Post, Quote, decode
from tickertide.operators.trading_days import calendar
from tickertide.records import Reject, Source, reject
from tickertide.streams.files.documents import Document
from tickertide.streams.files.formats import Entry, converted, open_entries
from tickertide.streams.files.inputs import Inputs
from tickertide.streams.forking import in_processes

_PARCEL_BYTES, _ENTRY_BYTES = 1 << 20, 100  # an entry weighs this much more than its text

Row = tuple[Source, int, int, str, bytes, str]  # as `history.Record`


class File(NamedTuple):
    document: Document
    source: Source
    options: Inputs


class Checked(NamedTuple):
    """A stretch of the file with this number. A reject comes with the error behind it, if there is one."""

    file: int
    rows: list[Row]
    rejects: list[tuple[Reject, RecordError | None]]


_Parcel = list[tuple[int, list[Entry], bool]]  # a file's number, and what `open_entries` gives of it


def check_files(files: Sequence[File], processes: int) -> Iterator[Checked]:
    """In the order of the files and their lines."""
    now = time.time_ns() // 1000

    def check(parcel: _Parcel) -> list[Checked]:
        return [
            Checked(number, *_check(files[number], entries, foreign, now))
            for number, entries, foreign in parcel
        ]

    for stretches in in_processes(check, _parcels(files), processes):
        yield from stretches


def _parcels(files: Sequence[File]) -> Iterator[_Parcel]:
    """A large file fills many, and small files share one."""
    parcel: _Parcel = []
    size = 0
    for number, file in enumerate(files):
        entries: list[Entry] = []
        with open_entries(*file) as (all_entries, foreign):
            for entry in all_entries:
                entries.append(entry)
                size += len(entry[1]) + _ENTRY_BYTES
                if size > _PARCEL_BYTES:
                    yield [*parcel, (number, entries, foreign)]
                    parcel, entries, size = [], [], 0
        parcel.append((number, entries, foreign))
    yield parcel


def _check(
    file: File, entries: list[Entry], foreign: bool, now: int
) -> tuple[list[Row], list[tuple[Reject, RecordError | None]]]:
    name, source, day_of = file.document.name, file.source, calendar().day_of
    rows: list[Row] = []
    rejects = []
    for line, raw, problem in converted(entries, source, file.options) if foreign else entries:
        if problem is None:
            try:
                record = decode(source, raw, now)
                if isinstance(record, Post):
                    rows.append((source, day_of(record.time), record.time, record.id, raw, f"{name}:{line}"))
                elif isinstance(record, Quote):
                    rows.append((source, record.day, record.time, record.symbol, raw, f"{name}:{line}"))
                continue
            except RecordError as error:
                problem = error
        reason = "record is not UTF-8" if isinstance(problem, UnicodeError) else str(problem)
        bad = reject(f"{name}:{line}", reason.encode(errors="replace").decode(), raw)
        # A copy, because the error itself holds on to its traceback, and so to the whole record.
        rejects.append((bad, copy(problem) if isinstance(problem, RecordError) else None))
    return rows, rejects
