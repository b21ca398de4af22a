"""Reads `--names FILE`: each stock's company names and aliases."""

from pathlib import Path

from tickertide.errors import InputError, RecordError
from tickertide.records import canonical_symbol
from tickertide.streams.tables import find_header, read_text, rows

_SYMBOL_COLUMNS = ("symbol", "ticker", "ticker symbol", "stock symbol")
_NAME_COLUMNS = ("name", "names", "company", "company name", "company_name", "security", "security name")


def read_names(path: Path) -> dict[str, list[str]]:
    """Rows of `symbol,name[,alias...]`, or a table whose header has a symbol and a name or company column.

    Under a header, aliases are the columns called `alias...` and the cells past the last named column.
    """
    text = read_text(path)
    header_line, delimiter, header = find_header(text, [_SYMBOL_COLUMNS, _NAME_COLUMNS]) or (
        0,
        _delimiter(text),
        [],
    )
    symbol_at = next((at for at, cell in enumerate(header) if cell in _SYMBOL_COLUMNS), 0)
    named = max((at for at, cell in enumerate(header) if cell), default=0)
    wanted = {at for at, cell in enumerate(header) if cell in _NAME_COLUMNS or cell.startswith("alias")}
    names: dict[str, list[str]] = {}
    for line, row in rows(path, text, delimiter):
        cells = [" ".join(cell.split()) for cell in row]
        if line <= header_line or cells[0].startswith("#") or [cell.lower() for cell in cells] == header:
            continue
        aliases = [cell for at, cell in enumerate(cells) if cell and (at in wanted or at > named)]
        # "Tesla, Inc." without quotes would make every "Inc." a mention of Tesla.
        aliases = [
            alias
            for alias in aliases
            if alias.lower().rstrip(".") not in ("inc", "ltd", "llc", "l.p", "corp")
        ]
        if not aliases or symbol_at >= len(cells):
            raise InputError(f"{path}:{line}: the row has no name: write symbol,name[,alias...]")
        try:
            known = names.setdefault(canonical_symbol(cells[symbol_at]), [])
        except RecordError as error:
            raise InputError(f"{path}:{line}: {error}: write symbol,name[,alias...]") from None
        known += [alias for alias in dict.fromkeys(aliases) if alias not in known]
    if not names:
        raise InputError(f"{path} names no company: write symbol,name[,alias...] on each line")
    return names


def _delimiter(text: str) -> str:
    """With no header, it is whatever follows the first symbol."""
    lines = (line for line in text.split("\n") if not line.startswith("#"))
    return next((sign for line in lines for sign in line if sign in ",;\t"), ",")
