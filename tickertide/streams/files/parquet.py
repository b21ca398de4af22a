"""A Parquet file as rows of text cells, read a slice at a time."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from weakref import finalize

import polars

from tickertide.errors import InputError, RecordError
from tickertide.limits import FILE_ITEM_BYTES
from tickertide.operators.decoding import too_large
from tickertide.streams.files.documents import Document

_FEWEST_ROWS, _MOST_ROWS, _SLICE_BYTES = 16, 50_000, 64 << 20


class ParquetFile:
    def __init__(self, document: Document) -> None:
        self._name = document.name
        with self._reading():
            self._frame = polars.scan_parquet(self._plain(document), glob=False)
            self.columns = self._frame.collect_schema().names()

    def rows(self) -> Iterator[tuple[int, list[str] | RecordError]]:
        """Numbered from 1. A small file may unpack to any size, so each slice is sized by the one before."""
        number, size = 0, _FEWEST_ROWS
        with self._reading():
            while (part := self._frame.slice(number, size).collect()).height:
                weight = 1
                for values in part.iter_rows(buffer_size=_FEWEST_ROWS):
                    cells = [_text(value) for value in values]
                    length = sum(map(len, cells))
                    number, weight = number + 1, weight + length
                    yield number, cells if length <= FILE_ITEM_BYTES else too_large()
                size = min(max(_SLICE_BYTES * part.height // weight, _FEWEST_ROWS), 16 * size, _MOST_ROWS)

    def _plain(self, document: Document) -> Path | IO[bytes]:
        """The file itself, or a copy that is no longer compressed or in an archive."""
        if isinstance(document.stored, Path):
            with document.stored.open("rb") as stored:
                if stored.read(4) == b"PAR1":
                    return document.stored.resolve()
        copy = TemporaryFile()  # noqa: SIM115
        finalize(self, copy.close)
        with document.open() as stream:
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
        return copy

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except polars.exceptions.PolarsError as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{self._name} is damaged Parquet ({cause}): write it again") from None


def _text(value: Any) -> str:
    if isinstance(value, dict):
        value = value.get("id_str", value.get("id"))
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return "" if value is None else ",".join(map(str, value)) if isinstance(value, list) else str(value)
