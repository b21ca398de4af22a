"""Reads `--names FILE`: each stock's company names and aliases."""

import csv
import io
import re
from pathlib import Path

from tickertide.errors import InputError, RecordError
from tickertide.records import canonical_symbol
from tickertide.streams.files.tables import plain

SYMBOL_HEADERS = {"symbol", "ticker", "tickersymbol", "stocksymbol"}
_NAME_HEADERS = {"name", "names", "company", "companyname", "security", "securityname"}
_LEGAL_FORMS = {"inc", "ltd", "llc", "lp", "corp", "plc"}  # what "Tesla, Inc." leaves when it has no quotes
_MEND = "write symbol,name[,alias...]"


def read_names(path: Path) -> dict[str, list[str]]:
    """Rows of `symbol,name[,alias...]`, or a table whose header has a symbol and a name or company column.

    Under a header, aliases are the columns called `alias...` and the cells past the last named column.
    """
    rows = read_rows(path)
    plain_rows = ([plain(cell) for cell in cells] for _, cells in rows)
    headers = (
        (at, row) for at, row in enumerate(plain_rows) if SYMBOL_HEADERS & {*row} and _NAME_HEADERS & {*row}
    )
    header_at, header = next(headers, (-1, []))
    symbol_at = next((at for at, cell in enumerate(header) if cell in SYMBOL_HEADERS), 0)
    last_named = max((at for at, cell in enumerate(header) if cell), default=0)
    wanted = {at for at, cell in enumerate(header) if cell in _NAME_HEADERS or cell.startswith("alias")}
    names: dict[str, list[str]] = {}
    for line, cells in rows[header_at + 1 :]:
        if header and cells == rows[header_at][1]:
            continue
        aliases = [cell for at, cell in enumerate(cells) if at in wanted or at > last_named]
        aliases = [alias for alias in dict.fromkeys(aliases) if alias and plain(alias) not in _LEGAL_FORMS]
        if not aliases or symbol_at >= len(cells):
            raise InputError(f"{path}:{line}: the row has no name: {_MEND}")
        try:
            known = names.setdefault(canonical_symbol(cells[symbol_at]), [])
        except RecordError as error:
            raise InputError(f"{path}:{line}: {error}: {_MEND}") from None
        known += [alias for alias in aliases if alias not in known]
    if not names:
        raise InputError(f"{path} names no company: {_MEND} on each line")
    return names


def read_rows(path: Path) -> list[tuple[int, list[str]]]:
    """All rows but blank ones and comments. The reader of other tables needs a header, so it cannot serve."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8: save the file as CSV UTF-8") from None
    first_signs = re.findall(r"(?m)^(?!#)[^,;\t|\n]*([,;\t|])", text)
    delimiter = max(",;\t|", key=first_signs.count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [" ".join(cell.split()) for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}:{reader.line_num}: {error}: check the quotation marks") from None
    return [(line, cells) for line, cells in rows if any(cells) and not cells[0].startswith("#")]
