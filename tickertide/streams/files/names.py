"""Reads `--names FILE`: each stock's company names and aliases."""

import csv
import io
import re
from pathlib import Path
from typing import NamedTuple

import msgspec

from tickertide.errors import InputError, RecordError
from tickertide.records import canonical_symbol
from tickertide.streams.files.documents import Document
from tickertide.streams.files.tables import plain

SYMBOL_HEADERS = {"symbol", "ticker", "tickersymbol", "stocksymbol", "actsymbol"}
_NAME_HEADERS = {"name", "names", "company", "companyname", "security", "securityname"}
_LEGAL_FORMS = {"inc", "ltd", "llc", "lp", "corp", "plc"}  # what "Tesla, Inc." leaves when it has no quotes
_MEND = "write symbol,name[,alias...]"
_SEC_MEND = "the JSON that is read is the SEC's company_tickers.json or company_tickers_exchange.json"
_NASDAQ_FOOTER = "File Creation Time"
# An exchange's list has these beside the common shares, under the same company's name.
_OTHER_SECURITY = re.compile(
    r"\b(?:warrants?|rights?|debentures?|notes? due|(?:senior|subordinated) notes?"
    r"|preferred (?:stock|shares?|units?|series)"
    r"|preference shares?|pfd)\b(?! to receive)|\d%|(?<!common)(?<!partner)(?<!partnership) units?(?:$|,| each)",
    re.IGNORECASE,
)
_DEPOSITARY = re.compile(r"American Deposit[ao]ry|\bAD[RS]s?\b", re.IGNORECASE)


class SecRow(NamedTuple):
    cik: int
    name: str
    symbol: str
    exchange: str | None


def read_names(path: Path) -> dict[str, list[str]]:
    """Rows of `symbol,name[,alias...]`, or a table whose header has a symbol and a name or company column.

    Under a header, aliases are the columns called `alias...` and the cells past the last named column.
    The SEC's JSON is read too.
    """
    text = _read_text(path)
    if not text.lstrip().startswith(("{", "[")):
        return _in_table(path, _rows(path, text))
    return {row.symbol: [row.name] for row in _sec_rows(path, text)}


def read_sec_list(path: Path) -> list[SecRow]:
    return _sec_rows(path, _read_text(path))


def _sec_rows(path: Path, text: str) -> list[SecRow]:
    try:
        listed = msgspec.json.decode(text, type=dict)
        if "fields" in listed:
            rows = [dict(zip(listed["fields"], row, strict=True)) for row in listed["data"]]
        else:
            rows = [{"cik": row["cik_str"], "name": row["title"], **row} for row in listed.values()]
        companies = [
            SecRow(int(row["cik"]), row["name"].strip(), canonical_symbol(row["ticker"]), row.get("exchange"))
            for row in rows
            if row["ticker"] and row["name"]
        ]
    except KeyError as error:
        raise InputError(f"{path} has no {error}: {_SEC_MEND}") from None
    except (ValueError, TypeError, AttributeError, RecursionError, RecordError) as error:
        raise InputError(f"{path}: {error}: {_SEC_MEND}") from None
    if not companies:
        raise InputError(f"{path} names no company: {_SEC_MEND}")
    return companies


def _in_table(path: Path, rows: list[tuple[int, list[str]]]) -> dict[str, list[str]]:
    plain_rows = ([plain(cell) for cell in cells] for _, cells in rows)
    headers = (
        (at, row) for at, row in enumerate(plain_rows) if SYMBOL_HEADERS & {*row} and _NAME_HEADERS & {*row}
    )
    header_at, header = next(headers, (-1, []))
    symbol_at = next((at for at, cell in enumerate(header) if cell in SYMBOL_HEADERS), 0)
    last_named = max((at for at, cell in enumerate(header) if cell), default=0)
    wanted = {at for at, cell in enumerate(header) if cell in _NAME_HEADERS or cell.startswith("alias")}
    if "securityname" in header:  # a company column beside it is the same name, cut at its first hyphen
        wanted -= {at for at, cell in enumerate(header) if cell == "companyname"}
    names: dict[str, list[str]] = {}
    for line, cells in rows[header_at + 1 :]:
        if header and cells == rows[header_at][1]:
            continue
        if header and _is_no_stock(dict(zip(header, cells, strict=False)), header[symbol_at]):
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


def _is_no_stock(row: dict[str, str], symbol_header: str) -> bool:
    """Test issues, and the preferred shares, notes and warrants that an exchange's list or a screener has."""
    described = row.get("securityname") or (row.get("name", "") if "lastsale" in row else "")
    is_other = _OTHER_SECURITY.search(described) and not _DEPOSITARY.search(described)
    is_preferred = re.search(r"\w[$^]", row.get(symbol_header, ""))  # "BAC$L", "BAC^L"
    return bool(is_other or is_preferred or row.get("testissue") == "Y")


def read_rows(path: Path) -> list[tuple[int, list[str]]]:
    """All rows but blank ones and comments. The reader of other tables needs a header, so it cannot serve."""
    return _rows(path, _read_text(path))


def _read_text(path: Path) -> str:
    with Document(str(path), path).open() as file:
        content = file.read()
    try:
        return re.sub("\r\n?", "\n", content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8: save the file as CSV UTF-8") from None


def _rows(path: Path, text: str) -> list[tuple[int, list[str]]]:
    first_signs = re.findall(r"(?m)^(?!#)[^,;\t|\n]*([,;\t|])", text)
    delimiter = max(",;\t|", key=first_signs.count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [" ".join(cell.split()) for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}:{reader.line_num}: {error}: check the quotation marks") from None
    return [
        (line, cells) for line, cells in rows if any(cells) and not cells[0].startswith(("#", _NASDAQ_FOOTER))
    ]
