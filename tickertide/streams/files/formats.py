"""Tells JSON lines, whole JSON and tables apart, and reads a file's records with the right reader."""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO

from msgspec import json

from tickertide import limits
from tickertide.errors import InputError, RecordError
from tickertide.records import Source
from tickertide.streams.files import posts, price_tables
from tickertide.streams.files.documents import Document
from tickertide.streams.files.inputs import Inputs
from tickertide.streams.files.tables import LINE_BYTES
from tickertide.streams.files.times import Times

Entry = tuple[int, bytes, object]  # a line, its record and None; or a line, its text and what is wrong

FIELDS = frozenset(price_tables.SPELLINGS).union(*posts.SPELLINGS.values())
_TOO_LARGE = f"record is larger than the limit of {limits.RECORD_BYTES:,} bytes"
_HEAD_BYTES = 1 << 16
_WHOLE_JSON = re.compile(rb'\s*(?:(\[)\s*[{\]]|\{\s*\n\s*")')


@contextmanager
def open_entries(
    document: Document, source: Source, inputs: Inputs
) -> Iterator[tuple[Iterator[Entry], bool]]:
    """The file's unchecked records, and whether they are posts in some vendor's JSON, yet to be `converted`."""
    with document.open() as stream:
        start = stream.read(_HEAD_BYTES)
        head = start.removeprefix(codecs.BOM_UTF8)
        if whole := _WHOLE_JSON.match(head):
            yield _json_values(document, len(start) - len(head), "item" if whole[1] else ""), source != "bars"
        elif _is_json_lines(document.name, head):
            yield _lines(head, stream), source != "bars"
        elif source == "bars":
            yield price_tables.read_prices(document, head, inputs), False
        else:
            yield posts.read_posts(document, head, inputs, source), False


def converted(entries: Iterable[Entry], source: Source, inputs: Inputs) -> Iterator[Entry]:
    """Vendors' posts as our records. Any stretch of a file can be converted by itself."""
    times = Times(inputs)
    for line, raw, problem in entries:
        if problem:
            yield line, raw, problem
            continue
        try:
            found = posts.split_posts(raw)
        except RecordError as error:
            yield line, raw, error
            continue
        for post in found:
            try:
                yield line, posts.to_record(post, source, times), None
            except RecordError as error:
                yield line, post if isinstance(post, bytes) else raw, error


def _entry(line: int, raw: bytes) -> Entry:
    return line, raw, None if len(raw) < LINE_BYTES else _TOO_LARGE


def _is_json_lines(name: str, head: bytes) -> bool:
    if head.lstrip()[:1] in (b"{", b""):
        return True
    if head.startswith(b"PAR1") or b"\0" in head[:4]:
        return False
    return bool(re.search(r"(?i)\.(jsonl|ndjson)\b", name)) or 2 * head.count(b"\n{") >= max(
        head.count(b"\n"), 1
    )


def _lines(head: bytes, stream: IO[bytes]) -> Iterator[Entry]:
    """The numbered lines that are not blank. Of an endless one, only the start is kept."""
    number, rest = 0, head
    for block in iter(partial(stream.read, 1 << 20), None):
        if len(rest) >= LINE_BYTES and b"\n" not in block and block:
            continue
        lines = (rest + block).split(b"\n")
        rest = lines.pop() if block else b""
        for line in lines:
            number += 1
            if line := line.strip():
                yield _entry(number, line.removeprefix(codecs.BOM_UTF8))  # files joined by `cat` have several
        if not block:
            return


def _json_values(document: Document, skip: int, prefix: str) -> Iterator[Entry]:
    """The items of an array, or indented objects, numbered from 1."""
    import ijson

    number = 0
    with document.open() as stream:
        stream.read(skip)
        try:
            for number, value in enumerate(
                ijson.items(stream, prefix, multiple_values=True, use_float=True), 1
            ):
                yield _entry(number, json.encode(value))
        except (ijson.JSONError, UnicodeError, RecursionError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{document.name}: bad JSON in item {number + 1} ({cause}): mend it") from None
