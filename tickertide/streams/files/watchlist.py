"""Reads `--symbols`: a list, or a file that holds one."""

import re
from pathlib import Path

from tickertide.errors import InputError, RecordError
from tickertide.records import canonical_symbol
from tickertide.streams.files.names import SYMBOL_HEADERS, read_rows
from tickertide.streams.files.tables import plain

_LOOKS_LIKE_A_PATH = re.compile(r"(?i)\.(txt|csv|tsv|list)$|^[.~]*/|/\w\w")


def read_watchlist(given: str) -> frozenset[str]:
    """Symbols between commas or spaces. A file may also be a table with a Symbol or Ticker column."""
    if len(given) < 250 and Path(given).is_file():
        listed = _in_file(Path(given))
    elif _LOOKS_LIKE_A_PATH.search(given):
        raise InputError(f"--symbols: there is no file {given}")
    else:
        listed = given
    try:
        watchlist = frozenset(map(canonical_symbol, re.findall(r"[^\s,;]+", listed)))
    except RecordError as error:
        raise InputError(f"--symbols {given[:80]}: {error}") from None
    if not watchlist:
        raise InputError("--symbols names no stock: leave it out to follow all")
    return watchlist


def _in_file(path: Path) -> str:
    rows = [[cell.partition("#")[0] for cell in cells] for _, cells in read_rows(path)]
    for at, row in enumerate(rows):
        if columns := [
            column
            for column, cell in enumerate(row)
            if plain(cell) in SYMBOL_HEADERS | {"symbols", "tickers"}
        ]:
            return " ".join(
                below[columns[0]] for below in rows[at + 1 :] if below != row and len(below) > columns[0]
            )
    listed = " ".join(cell for row in rows for cell in row)
    if word := re.search(r"\b[A-Z][a-z]{2,}|(?<!\S)[\d.]+(?!\S)", listed):
        raise InputError(
            f"--symbols {path}: {word[0]!r} does not look like a symbol: head the column of symbols with Symbol"
        )
    return listed
