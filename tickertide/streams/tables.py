"""Reads a table as people save it: any of three delimiters, a title above the header, any letter case."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tickertide.errors import InputError

_DELIMITERS = ",;\t"
_HEADER_WITHIN = 10  # lines


def read_text(path: Path, encoding: str = "utf-8-sig") -> str:
    try:
        return path.read_text(encoding=encoding)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8: save the file as CSV UTF-8") from None


def rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the line that it starts on."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            if any(cell.strip() for cell in row):
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}:{line}: {error}: check the row's quotation marks") from None


def find_header(text: str, required: Sequence[Sequence[str]]) -> tuple[int, str, list[str]] | None:
    """The line, delimiter and lower-case cells of the first row with one spelling of each required column."""
    for line, written in enumerate(text.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN], 1):
        for delimiter in _DELIMITERS:
            cells = [cell.strip().strip('"').strip().lower() for cell in written.split(delimiter)]
            if all(set(spellings) & set(cells) for spellings in required):
                return line, delimiter, cells
    return None


def read_table(
    path: Path, required: Mapping[str, Sequence[str]], optional: Mapping[str, Sequence[str]] | None = None
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's `file:line` and cells. Columns map a name to its spellings; absent cells are empty."""
    text = read_text(path)
    header = find_header(text, list(required.values()))
    if header is None:
        raise InputError(f"{path}:1: no header names the columns {' and '.join(required)}: add one")
    header_line, delimiter, cells = header
    columns = {}
    for name, spellings in {**required, **(optional or {})}.items():
        found = next((spelling for spelling in spellings if spelling in cells), None)
        if found and cells.count(found) > 1:
            raise InputError(f"{path}:{header_line}: two columns are named {found}: rename one")
        columns[name] = cells.index(found) if found else len(cells)
    for line, row in rows(path, text, delimiter):
        if line <= header_line or [cell.strip().lower() for cell in row] == cells:
            continue
        if any(cell.strip() for cell in row[len(cells) :]):
            raise InputError(
                f"{path}:{line}: more cells than the header has: quote text that holds {delimiter!r}"
            )
        row += [""] * (len(cells) + 1 - len(row))
        yield f"{path}:{line}", {name: row[at].strip() for name, at in columns.items()}
