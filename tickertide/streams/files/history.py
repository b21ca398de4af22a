"""Gathers the records of all the input files on disk, and hands them back in time order."""

import logging
import sqlite3
from calendar import SATURDAY, SUNDAY
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import groupby, starmap

from msgspec import Struct

from tickertide.errors import InputError, NoTradingError
from tickertide.records import SOURCES, Reject, Source
from tickertide.streams.files.checking import Checked, File, check_files
from tickertide.streams.files.documents import find_documents
from tickertide.streams.files.formats import FIELDS
from tickertide.streams.files.inputs import Ambiguous, Inputs
from tickertide.streams.files.price_tables import symbol_in_name
from tickertide.streams.progress import Progress

log = logging.getLogger(__name__)

_HOPELESS = 20  # rejects, in a file with no valid record
_TABLES = """
    PRAGMA journal_mode = OFF; PRAGMA temp_store = FILE; PRAGMA page_size = 16384; PRAGMA cache_size = -16384;
    CREATE TABLE records (source, day, time, key, value, origin);
    CREATE TABLE rejects (origin, reason, record);
"""
# Files are read in a fixed order, so rowid puts a revised bar last whatever the order of the paths.
_IN_ORDER = """
    SELECT source, day, time, CAST(key AS BLOB), value, origin FROM records
    ORDER BY day, time, source, key, CASE WHEN source != 'bars' THEN value END, rowid
"""
_ACTIONS = """
    SELECT source, day, time, CAST(key AS BLOB), value, origin FROM records WHERE source = 'bars'
    AND (instr(value, '"split"') OR instr(value, '"dividend"') OR instr(value, '"renamed"')) ORDER BY rowid
"""
_SAME_SHORT_ID = """
    WITH short AS (
        SELECT source, day, key, origin, rtrim(origin, '0123456789') AS file,
               json_extract(CAST(value AS TEXT), '$.text', '$.headline') AS text
        FROM records WHERE source != 'bars' AND length(key) <= 6 AND key NOT GLOB '*[^0-9]*' LIMIT -1
    )
    SELECT a.key, a.origin, b.origin FROM short a JOIN short b ON a.source = b.source AND a.key = b.key
    WHERE a.file < b.file AND abs(a.day - b.day) <= 4 AND a.text != b.text LIMIT 2
"""


class Record(Struct, frozen=True, gc=False):
    """`value` is the topic's JSON and has passed `decode`. `key` is a post's id or a bar's symbol."""

    source: Source
    day: int
    time: int
    key: bytes
    value: bytes
    origin: str


class History:
    """`total` counts the valid records and `rejected` the others."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.total: int
        self.rejected: int = database.execute("SELECT count(*) FROM rejects").fetchone()[0]
        self.first_post_day: int | None
        self.last_day: int | None
        self.total, self.first_post_day, self.last_day = database.execute(
            "SELECT count(*), min(CASE WHEN source != 'bars' THEN day END), max(day) FROM records"
        ).fetchone()

    def rejects(self) -> Iterator[Reject]:
        for origin, reason, record in self._database.execute("SELECT * FROM rejects ORDER BY rowid"):
            yield Reject(origin=origin, reason=reason, record=record)

    def chunks(self, size: int) -> Iterator[list[Record]]:
        """All valid records by day and time."""
        cursor = self._database.execute(_IN_ORDER)
        while rows := cursor.fetchmany(size):
            yield list(starmap(Record, rows))

    def actions(self) -> Iterator[Record]:
        """The bars that may hold a split, a dividend or a rename, in the files' order."""
        return starmap(Record, self._database.execute(_ACTIONS))


@contextmanager
def open_history(inputs: Inputs, progress: Progress, processes: int = 1) -> Iterator[History]:
    """Everything has been read when this yields. A file that is unusable as a whole raises InputError."""
    if not (inputs.tweets or inputs.news or inputs.bars):
        raise InputError("there is nothing to read: give --tweets, --news or --bars")
    if unknown := inputs.columns.keys() - FIELDS:
        raise InputError(
            f"--column: no field is called {min(unknown)}; there are {', '.join(sorted(FIELDS))}"
        )
    # With no name, SQLite keeps the database in a temporary file that not even a crash leaves behind.
    with closing(sqlite3.connect("", check_same_thread=False)) as database:
        try:
            database.executescript(_TABLES)
            _load(database, inputs, progress, processes)
            history = History(database)
            if not history.total:
                first = next(history.rejects(), None)
                cause = f"{first.origin}: {first.reason}" if first else "the files are empty"
                raise InputError(f"the input holds no usable record: {cause}")
            yield history
        except sqlite3.OperationalError as error:
            raise InputError(f"cannot sort the input on disk ({error}): point TMPDIR to more room") from None


def _load(database: sqlite3.Connection, inputs: Inputs, progress: Progress, processes: int) -> None:
    valid: Counter[Source] = Counter()
    with ExitStack() as stack:
        found = {source: find_documents(getattr(inputs, source), stack) for source in SOURCES}
        files = []
        for source, documents in found.items():
            for document in documents:
                # Among several files, --bars-symbol is only for those whose names do not give one.
                named = inputs.symbol and len(documents) > 1 and symbol_in_name(document.name)
                files.append(File(document, source, replace(inputs, symbol=None) if named else inputs))
        for number, stretches in groupby(check_files(files, processes), lambda checked: checked.file):
            file, tally = files[number], _Tally()
            for checked in stretches:
                database.executemany("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?)", checked.rows)
                rejects = [(bad.origin, bad.reason, bad.record) for bad, _ in checked.rejects]
                database.executemany("INSERT INTO rejects VALUES (?, ?, ?)", rejects)
                tally.add(checked)
                valid[file.source] += len(checked.rows)
                progress("reading", valid.total(), 0)
            tally.require_usable(file)
    for source, documents in found.items():
        if not valid[source] and 0 < len(documents) < len(files):
            log.warning("--%s holds no usable record", source)
    if len(found["tweets"]) > 1 or len(found["news"]) > 1:
        _check_row_numbers(database)
    database.commit()


class _Tally:
    """What became of one file's records."""

    def __init__(self) -> None:
        self._valid = self._rejected = 0
        self._first = self._ambiguous = ""
        self._weekdays: Counter[int] = Counter()  # of the bars for days without trading

    def add(self, checked: Checked) -> None:
        self._valid += len(checked.rows)
        self._rejected += len(checked.rejects)
        for bad, error in checked.rejects:
            self._first = self._first or f"{bad.origin}: {bad.reason}"
            if isinstance(error, Ambiguous):
                self._ambiguous = self._ambiguous or f"{bad.origin}: {bad.reason}"
            if isinstance(error, NoTradingError) and error.day:
                self._weekdays[error.day.weekday()] += 1

    def require_usable(self, file: File) -> None:
        if self._weekdays[SUNDAY] >= 3 and not self._weekdays[SATURDAY]:
            raise InputError(
                f"{file.document.name} has daily bars on Sundays, so its dates are a day early, as when a "
                "local midnight is saved in UTC: write each bar's trading day as a plain date"
            )
        if not self._valid and self._ambiguous:
            raise InputError(self._ambiguous)
        if not self._valid and self._rejected >= _HOPELESS:
            raise InputError(
                f"{self._first}; none of the file's {self._rejected:,} records is usable as --{file.source}"
            )


def _check_row_numbers(database: sqlite3.Connection) -> None:
    """Files that each number their posts from 1 would pass for duplicates of each other."""
    clashes = database.execute(_SAME_SHORT_ID).fetchall()
    if len(clashes) > 1:
        key, first, second = clashes[0]
        raise InputError(
            f"{first} and {second} are different posts with the id {key}, so one would count as a duplicate: "
            "make the ids unique across files, or remove a table's id column"
        )
