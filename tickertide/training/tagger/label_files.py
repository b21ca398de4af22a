"""Opens files of labels. Unlike a stream of posts, they are refused whole at the first bad row."""

from collections.abc import Iterator
from pathlib import Path

from tickertide.errors import InputError, RecordError
from tickertide.streams.files.documents import Document
from tickertide.streams.files.tables import Spellings, find_columns, open_table, plain


def read_bytes(path: Path, count: int = -1) -> bytes:
    with Document(str(path), path).open() as stream:
        return stream.read(count)


def read_table(
    path: Path, required: Spellings, optional: Spellings | None = None
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's `file:line` and its cells by field. A cell that is absent is empty."""
    fields = {name: [plain(one) for one in names] for name, names in {**required, **(optional or {})}.items()}
    head = read_bytes(path, 1 << 16)
    try:
        table = open_table(Document(str(path), path), head, fields, list(required))
    except InputError:
        raise InputError(
            f"{path}:1: no header names {' and '.join(required)}: add one, and save the file as CSV UTF-8"
        ) from None
    columns = find_columns(table, fields)
    for line, cells in table.rows():
        if isinstance(cells, RecordError):
            raise InputError(f"{path}:{line}: {cells}")
        row = dict.fromkeys(fields, "") | {
            name: cells[at].strip() for name, at in columns.items() if at < len(cells)
        }
        try:
            "".join(row.values()).encode()
        except UnicodeEncodeError:
            raise InputError(f"{path}:{line}: this is not UTF-8: save the file as CSV UTF-8") from None
        yield f"{path}:{line}", row
