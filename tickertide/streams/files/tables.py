"""CSV and Parquet files as streams of rows, with their columns found by name."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import IO

from tickertide.errors import InputError, RecordError
from tickertide.limits import FILE_ITEM_BYTES
from tickertide.operators.decoding import too_large
from tickertide.streams.files.documents import Document

Row = tuple[int, list[str] | RecordError]  # the line that it starts on, and its cells or what broke them
Spellings = Mapping[str, Sequence[str]]  # each field's headers, the most telling first

TIME_SPELLINGS: Spellings = {
    "time": [
        "datetime",
        "timestamp",
        "createdat",
        "publishedat",
        "published",
        "publishedutc",
        "publishedon",
        "publishdate",
        "pubdate",
        "timepublished",
        "postedat",
        "postdate",
        "created",
        "createdutc",
        "timestamputc",
        "datetimeutc",
        "dateutc",
        "windowstart",
        "tsevent",
        "date",
        "tradedate",
        "tradingday",
        "day",
        "time",
        "gmttime",
        "ts",
        "t",
    ],
    "clock": ["time"],
}
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 30  # lines
_CLOCK = re.compile(r"\d\d?:\d\d.*|\d{1,6}")


@dataclass(frozen=True)
class Table:
    """`rows` starts again at each call, with the rows that are not blank below the header."""

    name: str
    above: list[str]
    header: list[str]
    line: int
    delimiter: str
    rows: Callable[[], Iterator[Row]]


def plain(header: str) -> str:
    """`Adj. Close`, `<ADJ_CLOSE>` and `5. adjClose (USD)` are one name."""
    return re.sub(r"^\d+\. |\(usd\)|[\W_]", "", header.strip().casefold())


def with_given(spellings: Spellings, given: Mapping[str, str]) -> Spellings:
    return {
        name: [plain(given[name]), *usual] if name in given else usual for name, usual in spellings.items()
    }


def find_columns(table: Table, spellings: Spellings, among: Sequence[int] | None = None) -> dict[str, int]:
    """Each field's position. A column serves the first field that it can."""
    free = {at: plain(table.header[at]) for at in among or range(len(table.header))}
    columns = {}
    for field, names in spellings.items():
        name = next((name for name in names if name in free.values()), None)
        if matching := [at for at in free if free[at] == name]:
            if len(matching) > 1:
                raise InputError(f"{table.name}:{table.line}: two columns are named {name}: rename one")
            columns[field] = matching[0]
            del free[matching[0]]
    return columns


def time_cell(columns: Mapping[str, int]) -> Callable[[list[str]], str]:
    """A row's time, which may be split into a date and a time of day."""
    first, second = columns["time"], columns.get("clock")
    if second is None:
        return lambda cells: cells[first].strip()

    def joined(cells: list[str]) -> str:
        day, clock = cells[first].strip(), cells[second].strip()
        if not _CLOCK.fullmatch(clock):
            return clock or day
        if ":" in day and " 00:00:00" not in day:
            return day
        if clock.isdigit():  # a spreadsheet drops the leading zeros of 093000
            clock = clock.zfill(6 if len(clock) > 4 else 4)
        return f"{day.partition(' 00:00:00')[0]} {clock}"

    return joined


def open_table(document: Document, head: bytes, spellings: Spellings, required: Sequence[str]) -> Table:
    """The header is the first row that names the `required` fields. `head` is the file's start."""

    def missing(cells: list[str]) -> list[str]:
        names = {plain(part) for cell in cells if "\0" not in cell for part in (cell, *_levels(cell))}
        return [field for field in required if names.isdisjoint(spellings[field])]

    fewest = list(required)
    for table in [_parquet(document)] if head.startswith(b"PAR1") else _readings(document, head):
        if not (lacking := missing(table.header)):
            return table
        fewest = min(fewest, lacking, key=len)
    if len(fewest) < len(required):
        raise InputError(f"{document.name}: no column is named {fewest[0]}: set --column {fewest[0]}=HEADER")
    start = head.strip()[:60].decode(errors="replace")
    if re.match(rb"(?i)\s*<(!doctype|html)", head) or b"apikey" in head.lower():
        raise InputError(
            f"{document.name} is a web page or a notice, not data: download it again ({start!r})"
        )
    raise InputError(
        f"{document.name} is not JSON, Parquet or UTF-8 CSV with a header that names {', '.join(required)}: "
        f"save it so, set --column, or move it away (it starts {start!r})"
    )


def _levels(header: str) -> list[str]:
    """pandas writes a column of two levels to Parquet as `('Close', 'ACME')`."""
    found = re.fullmatch(r"\('(.*)', '(.*)'\)", header)
    return list(found.groups()) if found else []


def split_levels(table: Table) -> list[list[str]] | None:
    """The two header rows that a Parquet file's column names stand for, if they do."""
    levels = [_levels(name) or [name, ""] for name in table.header]
    return [list(level) for level in zip(*levels, strict=True)] if any(map(_levels, table.header)) else None


def _readings(document: Document, head: bytes) -> Iterator[Table]:
    """The table that each of the first lines would head, with each delimiter."""
    lines = [line.decode(errors="replace") for line in head.splitlines()[:_HEADER_WITHIN]]
    for number, line in enumerate(lines, 1):
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            above, header = (
                next(csv.reader([one], delimiter=delimiter, skipinitialspace=True), [])
                for one in (lines[number - 2] if number > 1 else "", line)
            )
            while header and not header[-1].strip():
                header.pop()
            rows = partial(_csv_rows, document, number, header, delimiter, f"{delimiter} " in line)
            yield Table(document.name, above, header, number, delimiter, rows)


class _Lines:
    """Feeds the CSV reader, which would let a row grow without end. `room` is what its row may still take."""

    def __init__(self, text: IO[str]) -> None:
        self._text = text
        self.count, self.room = 0, FILE_ITEM_BYTES

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        line = self._text.readline(self.room + 1)
        if not line:
            raise StopIteration
        self.count += 1
        self.room -= len(line)
        if self.room < 0:
            while line and not line.endswith(("\n", "\r")):
                line = self._text.readline(1 << 20)
            raise too_large()
        return line


def _csv_rows(
    document: Document, skip: int, header: list[str], delimiter: str, spaced: bool
) -> Iterator[Row]:
    csv.field_size_limit(FILE_ITEM_BYTES)
    width = len(header)
    with document.open() as stream, io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", "") as text:
        lines = _Lines(text)
        try:
            list(islice(lines, skip))
        except RecordError as error:
            raise InputError(f"{document.name}:{lines.count}: {error}: check the header") from None
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True)
        while True:
            line, lines.room = lines.count + 1, FILE_ITEM_BYTES
            try:
                cells = next(reader)
            except StopIteration:
                return
            except (csv.Error, RecordError) as error:
                problem = f"{error}: check the row's quotation marks"
                if lines.count > line:  # an open quote has swallowed other rows
                    raise InputError(f"{document.name}:{line}: {problem}") from None
                yield line, error if isinstance(error, RecordError) else RecordError(problem)
                continue
            if len(cells) > width and "".join(cells[width:]).strip():
                start = [cell[:500] for cell in cells[:200]]
                yield line, RecordError(f"the row has {len(cells)} cells and the header {width}: {start}")
            elif any(map(str.strip, cells)) and cells[:width] != header:
                yield line, cells


def _parquet(document: Document) -> Table:
    from tickertide.streams.files.parquet import ParquetFile  # loads polars

    file = ParquetFile(document)
    return Table(document.name, [], file.columns, 0, ",", file.rows)
